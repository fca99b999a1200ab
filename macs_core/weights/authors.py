"""Converts the separator and adapters that the MACS authors' scripts save."""

import re
from collections.abc import Mapping
from dataclasses import asdict

from torch import Tensor

from ..models.adapter import AdapterConfig
from ..models.attention import running_order
from ..models.separator import SeparatorConfig
from .loading import build_adapter, build_separator
from .store import Stored, as_float, under

SEPARATOR_KEY = "model.unet.in_conv.1.row_embed"
MLP_KEY = "pe"
UNET_KEY_ENDING = ".attn2.processor.to_k_ip.weight"

_SEPARATOR_NAMES = {
    "in_conv.0.": "entry.",
    "in_conv.1.row_embed": "bin_position",
    "in_conv.1.col_embed": "frame_position",
    "in_conv.2.": "entry_norm.",
    "in_conv.4.": "widen.conv.",
    "in_conv.5.": "widen.norm.",
    "out_conv.0.": "narrow.conv.",
    "out_conv.1.": "narrow.norm.",
    "out_conv.3.": "refine.conv.",
    "out_conv.4.": "refine.norm.",
    "out_conv.6.": "exit.",
    "downconv.": "down.conv.",
    "downnorm.": "down.norm.",
    "upconv.": "up.conv.",
    "upnorm.": "up.norm.",
    "resblock.": "_block.",
    "layers.0.": "first.conv.",
    "layers.1.": "first.norm.",
    "layers.3.": "second.conv.",
    "layers.4.": "second.norm.",
    "senet.": "gate.",
    "fc.0.": "squeeze.",
    "fc.2.": "excite.",
}


def convert_separator(state: Mapping[str, Tensor], clap: str | None) -> Stored:
    tensors = {_separator_name(key): x for key, x in under(state, "model.unet.").items()}
    sources, frames = tensors["frame_position"].shape
    fft_size = len(state["model.stft.window"])
    depth = sum(key.endswith("down.conv.weight") for key in tensors)
    squeezed, deepest = tensors["bottleneck.squeeze.weight"].shape
    config = SeparatorConfig(
        sources=sources,
        samples=(frames - 1) * (fft_size // 2),
        fft_size=fft_size,
        hop=fft_size // 2,
        width=len(tensors["widen.conv.weight"]),
        level_widths=tuple(len(tensors[f"levels.{i}.down.conv.weight"]) for i in range(depth)),
        squeeze_ratio=deepest // squeezed,
        clap=clap,
    )
    stored = Stored("separator", asdict(config), as_float(tensors, copy=True))
    build_separator(stored)  # checks every name and shape
    return stored


def _separator_name(key: str) -> str:
    # The authors nest each level in the one above it, and the bottleneck in the last.
    if nested := re.fullmatch(r"unet\.((?:submodule\.)*)(.*)", key):
        depth, rest = nested[1].count("."), nested[2]
        key = f"bottleneck.{rest}" if rest.startswith("fc.") else f"levels.{depth}.{rest}"
    for theirs, ours in _SEPARATOR_NAMES.items():
        key = key.replace(theirs, ours)
    return key


def convert_adapter(
    mlp: Mapping[str, Tensor], unet: Mapping[str, Tensor], clap: str | None
) -> Stored:
    """Of `unet`, only the audio keys and values are read. The rest is Stable Diffusion 1.4."""
    layers = sorted((key for key in unet if key.endswith(UNET_KEY_ENDING)), key=running_order)
    tensors = {"position": mlp[MLP_KEY]}
    tensors |= {f"mlp.{key}": x for key, x in under(mlp, "adapter.").items()}
    for index, key in enumerate(layers):
        tensors[f"keys.{index}.weight"] = unet[key]
        tensors[f"values.{index}.weight"] = unet[key.replace("to_k_ip", "to_v_ip")]
    if missing := [
        key
        for key in unet
        if key.endswith(".attn2.to_k.weight")
        and key.replace(".attn2.to_k.weight", UNET_KEY_ENDING) not in unet
    ]:
        raise ValueError(f"no audio keys beside {missing[0]}")
    sources, embedding_width = mlp[MLP_KEY].shape
    token_width, hidden_width = mlp["adapter.4.weight"].shape
    config = AdapterConfig(
        layer_widths=tuple(len(unet[key]) for key in layers),
        sources=sources,
        embedding_width=embedding_width,
        hidden_width=hidden_width,
        token_width=token_width,
        clap=clap,
    )
    stored = Stored("adapter", asdict(config), as_float(tensors, copy=True))
    build_adapter(stored)  # checks every name and shape
    return stored
