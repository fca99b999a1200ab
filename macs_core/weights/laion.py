"""Converts CLAP from LAION's checkpoints and from transformers' folders."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
from torch import Tensor

from ..models.clap import ClapConfig
from ..models.logmel import LogMelConfig, front_end_weights
from .loading import build_clap, build_text_tower
from .store import Stored, as_float

LAION_KEY = "audio_branch.patch_embed.proj.weight"
_ENCODER = "audio_model.audio_encoder."
TRANSFORMERS_KEY = _ENCODER + "patch_embed.proj.weight"

_UNUSED = re.compile(r"_extractor\.|\.tscam_conv\.|\.head\.|_transform\.|\.attn_mask$")
_AUDIO_NAMES = {
    "audio_branch.": _ENCODER,
    ".bn0.": ".batch_norm.",
    ".norm1.": ".layernorm_before.",
    ".norm2.": ".layernorm_after.",
    ".mlp.fc1.": ".intermediate.dense.",
    ".mlp.fc2.": ".output.dense.",
    ".attn.proj.": ".attention.output.dense.",
    ".attn.": ".attention.self.",
}
_OTHER_NAMES = {
    "text_branch.": "text_model.",
    "_projection.0.": "_projection.linear1.",
    "_projection.2.": "_projection.linear2.",
}


def convert_clap(state: Mapping[str, Tensor], settings: Mapping[str, Any] | None = None) -> Stored:
    """`state` has LAION's names or transformers'. `settings` is the latter's config.json."""
    if any(".fusion_model." in key for key in state):
        raise ValueError("it is a fused CLAP, and MACS needs an unfused one")
    if LAION_KEY in state:
        state = _rename(state)
    learned = {key: x for key, x in state.items() if x.is_floating_point()}
    tensors = as_float(learned, copy=True)
    front_end = LogMelConfig(bands=len(tensors[_ENCODER + "batch_norm.weight"]))
    config = ClapConfig(
        identify(tensors),
        front_end,
        _overlay(_audio_config(tensors), (settings or {}).get("audio_config", {}), "spec_size"),
        _overlay(
            _text_config(tensors), (settings or {}).get("text_config", {}), "num_attention_heads"
        ),
    )
    tensors |= {f"front_end.{key}": x for key, x in front_end_weights(front_end).items()}
    stored = Stored("clap", asdict(config), tensors)
    for build in (build_clap, build_text_tower):
        build(stored)  # checks every name and shape
    return stored


def _rename(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    renamed = {}
    for key, tensor in state.items():
        if _UNUSED.search(key):
            continue
        for theirs, ours in (_AUDIO_NAMES if "audio_branch." in key else _OTHER_NAMES).items():
            key = key.replace(theirs, ours)
        if ".qkv." in key:
            for name, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                renamed[key.replace("qkv", name)] = third
        else:
            renamed[key] = tensor
    return renamed


def identify(tensors: Mapping[str, Tensor]) -> str:
    """A hash of the signs of the audio tower's matrices, which no change of precision alters."""
    digest = hashlib.sha256()
    for key in sorted(tensors):
        if key.startswith("audio_") and tensors[key].ndim > 1:
            digest.update(np.packbits(np.signbit(tensors[key].numpy())).tobytes())
    return digest.hexdigest()[:16]


def _overlay(config: dict[str, Any], settings: Mapping[str, Any], key: str) -> dict[str, Any]:
    """Take from `settings` the one size that no tensor's shape shows."""
    return {**config, key: settings.get(key, config[key])}


def _count(tensors: Mapping[str, Tensor], prefix: str) -> int:
    """How many numbered children `prefix` has."""
    return len(
        {key.removeprefix(prefix).split(".")[0] for key in tensors if key.startswith(prefix)}
    )


def _audio_config(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    stages = [f"{_ENCODER}layers.{i}.blocks." for i in range(_count(tensors, _ENCODER + "layers."))]
    tables = [tensors[f"{stage}0.attention.self.relative_position_bias_table"] for stage in stages]
    width, _, patch, _ = tensors[TRANSFORMERS_KEY].shape
    projection, hidden = tensors["audio_projection.linear1.weight"].shape
    return {
        "num_mel_bins": len(tensors[_ENCODER + "batch_norm.weight"]),
        "spec_size": 256,
        "patch_size": patch,
        "patch_stride": [patch, patch],
        "patch_embeds_hidden_size": width,
        "window_size": round((len(tables[0]) ** 0.5 + 1) / 2),
        "depths": [_count(tensors, stage) for stage in stages],
        "num_attention_heads": [table.shape[1] for table in tables],
        "hidden_size": hidden,
        "projection_dim": projection,
    }


def _text_config(tensors: Mapping[str, Tensor]) -> dict[str, Any]:
    words, width = tensors["text_model.embeddings.word_embeddings.weight"].shape
    return {
        "vocab_size": words,
        "hidden_size": width,
        "num_hidden_layers": _count(tensors, "text_model.encoder.layer."),
        "num_attention_heads": width // 64,
        "intermediate_size": len(tensors["text_model.encoder.layer.0.intermediate.dense.weight"]),
        "max_position_embeddings": len(tensors["text_model.embeddings.position_embeddings.weight"]),
        "projection_dim": len(tensors["text_projection.linear1.weight"]),
        "pad_token_id": 1,
        "layer_norm_eps": 1e-5,  # RoBERTa's, which LAION trained with; transformers' CLAP has 1e-12
    }
