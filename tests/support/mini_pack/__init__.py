"""A node pack for tests. It loads the miniature's generator into ComfyUI's own model classes.

The stock loaders know only Stable Diffusion's sizes. The generator lies in `models/macs`.
"""

import copy
import json
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import comfy.model_patcher
import comfy.sd
import comfy.supported_models
import comfy.utils
import folder_paths
import torch
from comfy import model_base, sd1_clip
from comfy.model_management import get_torch_device

from .preview import Preview


def _part(folder):
    config = json.loads((folder / "config.json").read_text())
    return config, comfy.utils.load_torch_file(str(next(folder.glob("*.safetensors"))))


def _model(folder):
    config, state = _part(folder / "unet")
    widths, layers = config["block_out_channels"], config["layers_per_block"]
    attends = [int("CrossAttn" in kind) for kind in config["down_block_types"]]
    unet = {
        "use_checkpoint": False,
        "image_size": config["sample_size"],
        "in_channels": 4,
        "out_channels": 4,
        "use_spatial_transformer": True,
        "legacy": False,
        "adm_in_channels": None,
        "model_channels": widths[0],
        "num_res_blocks": [layers] * len(widths),
        "transformer_depth": [x for x in attends for _ in range(layers)],
        "transformer_depth_middle": 1,
        "transformer_depth_output": [x for x in attends for _ in range(layers + 1)],
        "channel_mult": [width // widths[0] for width in widths],
        "use_linear_in_transformer": False,
        "context_dim": config["cross_attention_dim"],
    }
    renamed = comfy.utils.unet_to_diffusers(unet)
    described = comfy.supported_models.SD15(unet)
    described.unet_config["num_heads"] = config["attention_head_dim"]
    described.latent_format.scale_factor = _part(folder / "vae")[0]["scaling_factor"]
    described.set_inference_dtype(torch.float32, None)
    model = model_base.BaseModel(described, model_base.ModelType.V_PREDICTION).eval()
    model.diffusion_model.load_state_dict({renamed[key]: x for key, x in state.items()})
    return comfy.model_patcher.ModelPatcher(model, get_torch_device(), torch.device("cpu"))


def _clip(folder):
    config, state = _part(folder / "text_encoder")
    length = config["max_position_embeddings"]
    special = {"start": config["bos_token_id"]} | dict.fromkeys(
        ["end", "pad"], config["eos_token_id"]
    )
    encoder = partial(
        sd1_clip.SDClipModel,
        max_length=length,
        textmodel_json_config=config,
        special_tokens=special,
        return_projected_pooled=False,
    )
    tokenizer = partial(sd1_clip.SDTokenizer, str(folder / "tokenizer"), length)
    target = SimpleNamespace(
        clip=sd1_clip.SD1ClipModel,
        tokenizer=partial(sd1_clip.SD1Tokenizer, tokenizer=tokenizer),
        params={"clip_model": encoder},
    )
    clip = comfy.sd.CLIP(target, model_options={"dtype": torch.float32})
    inner = clip.cond_stage_model.clip_l.transformer.text_model
    state = {key.removeprefix("text_model."): x.float() for key, x in state.items()}
    words = torch.nn.Parameter(state["embeddings.token_embedding.weight"], False)
    inner.embeddings.token_embedding.weight = words  # ComfyUI's always has CLIP's 49,408
    inner.load_state_dict(state)
    return clip


def _vae(folder):
    config, state = _part(folder / "vae")
    widths = config["block_out_channels"]
    shape = {
        "double_z": True,
        "z_channels": 4,
        "resolution": config["sample_size"],
        "in_channels": 3,
        "out_ch": 3,
        "ch": widths[0],
        "ch_mult": [width // widths[0] for width in widths],
        "num_res_blocks": config["layers_per_block"],
        "attn_resolutions": [],
    }
    build = torch.nn.GroupNorm.__init__

    def fewer_groups(self, num_groups, num_channels, **options):  # ComfyUI's are always 32
        build(self, config["norm_num_groups"], num_channels, **options)

    with patch.object(torch.nn.GroupNorm, "__init__", fewer_groups):
        vae = comfy.sd.VAE(state, config={"params": {"ddconfig": shape, "embed_dim": 4}})
    for half in (vae.first_stage_model.encoder, vae.first_stage_model.decoder):
        half.mid.attn_1 = torch.nn.Identity()
    return vae


class MiniGenerator:
    RETURN_TYPES, FUNCTION, CATEGORY = ("MODEL", "CLIP", "VAE"), "load", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {}}

    def load(self):
        folder = Path(folder_paths.models_dir, "macs", "generator")
        return _model(folder), _clip(folder), _vae(folder)


class _ClapEar(torch.nn.Module):
    def __init__(self, clap):
        super().__init__()
        self.clap, self.rate = clap, clap.config.front_end.input_rate

    def forward(self, sound, rate):
        return self.clap(sound)


class MiniEar:
    """Gives a joint encoder the miniature's CLAP for its audio tower."""

    RETURN_TYPES, FUNCTION, CATEGORY = ("MACS_ENCODER",), "swap", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"encoder": ("MACS_ENCODER",), "clap": ("MACS_CLAP",)}}

    def swap(self, encoder, clap):
        swapped = copy.copy(encoder)
        swapped.ear = _ClapEar(clap.module)
        return (swapped,)


class MiniPreview:
    RETURN_TYPES, FUNCTION, CATEGORY = ("VAE",), "swap", "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"vae": ("VAE",)}}

    def swap(self, vae):
        swapped, path = copy.copy(vae), Path(folder_paths.models_dir, "macs", "preview.safetensors")
        swapped.first_stage_model = Preview()
        swapped.first_stage_model.load_state_dict(comfy.utils.load_torch_file(str(path)))
        return (swapped,)


NODE_CLASS_MAPPINGS = {x.__name__: x for x in (MiniGenerator, MiniEar, MiniPreview)}
