"""Small MACS models with random weights, in our format and in the authors'."""

import re
import zlib
from dataclasses import asdict

import torch
from transformers import ClapConfig, ClapModel

from macs_core.models.adapter import Adapter, AdapterConfig
from macs_core.models.separator import Separator, SeparatorConfig
from macs_core.weights import laion, names
from macs_core.weights.store import Stored

SEPARATOR = SeparatorConfig(width=4, level_widths=(4, 8), squeeze_ratio=2)
EMBEDDING_WIDTH = 24


def randomise(state, seed=0):
    """Random values, scaled to keep activations in range, for every float tensor of `state`."""
    filled = {}
    for key, tensor in state.items():
        if not tensor.is_floating_point():
            filled[key] = tensor
            continue
        generator = torch.Generator().manual_seed(zlib.crc32(f"{seed} {key}".encode()))
        noise = torch.empty(tensor.shape).uniform_(-(3**0.5), 3**0.5, generator=generator)
        if tensor.ndim > 1:
            filled[key] = noise.div_(tensor[0].numel() ** 0.5)
        else:
            filled[key] = 0.05 * noise + key.endswith(("weight", "running_var"))
    return filled


def separator_state(config=SEPARATOR, seed=0):
    state = randomise(Separator(config).state_dict(), seed)
    state["entry.weight"] *= 0.03  # its input is raw power
    return state


def clap_model(seed=0, text_heads=1):
    audio = {
        "patch_embeds_hidden_size": 8,
        "hidden_size": 16,
        "depths": [2, 1],
        "num_attention_heads": [1, 2],
        "patch_size": 16,
        "patch_stride": [16, 16],
    }
    text = {
        "vocab_size": 8,
        "hidden_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": text_heads,
        "intermediate_size": 16,
        "max_position_embeddings": 80,
    }
    model = ClapModel(
        ClapConfig(text_config=text, audio_config=audio, projection_dim=EMBEDDING_WIDTH)
    )
    state = randomise(model.state_dict(), seed)
    state["audio_model.audio_encoder.batch_norm.running_mean"] -= 25  # decibels
    state["audio_model.audio_encoder.batch_norm.running_var"] *= 250
    model.load_state_dict(state)
    return model.eval()


def tokenizer_json():
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<s>", "<pad>", "</s>", "<unk>", "dog", "rain", "a", "barks"]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    return tokenizer.to_str()


def adapter(layer_widths, token_width, seed=0, clap=None, sources=6):
    config = AdapterConfig(
        tuple(layer_widths), sources, EMBEDDING_WIDTH, 32, token_width, clap=clap
    )
    return Stored("adapter", asdict(config), randomise(Adapter(config).state_dict(), seed))


def write_models(folder, adapters, separator=SEPARATOR):
    """A models folder. `adapters` maps each name to its layer widths and token width."""
    model = clap_model()
    clap = laion.convert_clap(model.state_dict(), model.config.to_dict())
    clap.save(folder / names.CLAP)
    Stored("separator", asdict(separator), separator_state(separator)).save(
        folder / names.SEPARATOR
    )
    for name, shapes in adapters.items():
        stored = adapter(*shapes, clap=clap.config["id"], sources=separator.sources)
        stored.save(folder / names.adapter_file(name))
    return folder


def their_separator(seed=0):
    """The state of a small `separator_*.pt`. The real layout is tested on the reference files."""
    outer = {
        "entry.": "in_conv.0.",
        "bin_position": "in_conv.1.row_embed",
        "frame_position": "in_conv.1.col_embed",
        "entry_norm.": "in_conv.2.",
        "widen.conv.": "in_conv.4.",
        "widen.norm.": "in_conv.5.",
        "narrow.conv.": "out_conv.0.",
        "narrow.norm.": "out_conv.1.",
        "refine.conv.": "out_conv.3.",
        "refine.norm.": "out_conv.4.",
        "exit.": "out_conv.6.",
        "levels.0.": "unet.",
        "levels.1.": "unet.submodule.",
        "bottleneck.": "unet.submodule.submodule.",
    }
    inner = {
        "_block": "resblock",
        "first.conv": "layers.0",
        "first.norm": "layers.1",
        "second.conv": "layers.3",
        "second.norm": "layers.4",
        "gate": "senet",
        "squeeze": "fc.0",
        "excite": "fc.2",
    }
    state = {"model.stft.window": torch.hann_window(400)}
    for key, tensor in separator_state(seed=seed).items():
        for ours, theirs in (outer | inner).items():
            key = key.replace(ours, theirs)
        state["model.unet." + re.sub(r"(down|up)\.(conv|norm)", r"\1\2", key)] = tensor
    clap = clap_model(seed).state_dict()
    return state | {f"clap.model.{key}": x for key, x in clap.items()}


def their_adapter(seed=0):
    """The states of a small `X_mlp.pt` and `X_unet.pt`."""
    tensors = adapter([32, 64, 32], 32, seed).tensors
    mlp = {"pe": tensors["position"]}
    mlp |= {k.replace("mlp.", "adapter."): x for k, x in tensors.items() if k.startswith("mlp.")}
    unet = {"conv_in.weight": torch.ones(2**18)}
    for index, block in [(0, "down_blocks.0"), (2, "up_blocks.1"), (1, "mid_block")]:
        layer = f"{block}.attentions.0.transformer_blocks.0.attn2.processor"
        unet[f"{layer}.to_k_ip.weight"] = tensors[f"keys.{index}.weight"]
        unet[f"{layer}.to_v_ip.weight"] = tensors[f"values.{index}.weight"]
    return mlp, unet
