"""Stable Diffusion 1.x checkpoints with random weights, at three sizes."""

import json
from dataclasses import dataclass

import torch
from diffusers import AutoencoderKL, PNDMScheduler, UNet2DConditionModel
from safetensors.torch import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from .random_models import randomise

CROSS_ATTENTION_LEVELS = [0, 0, 1, 1, 2, 2, 3, 2, 2, 2, 1, 1, 1, 0, 0, 0]  # in running order


@dataclass(frozen=True)
class Size:
    unet: tuple
    vae: tuple
    context: int
    text_layers: int
    pixels: int

    @property
    def adapter(self):
        return [self.unet[level] for level in CROSS_ATTENTION_LEVELS], self.context


TINY = Size((32, 64, 64, 96), (32, 32, 32, 32), 48, 1, 64)
# The smallest with all 16 layers that a stock ComfyUI recognises.
STOCK = Size((320, 320, 320, 320), (128, 256, 512, 512), 768, 12, 64)
FULL = Size((320, 640, 1280, 1280), (128, 256, 512, 512), 768, 12, 512)


def _filled(build, state=None):
    with torch.device("meta"):
        model = build()
    model.load_state_dict(state or randomise(model.state_dict()), assign=True)
    return model.eval()


def unet(size, state=None, **changes):
    config = {
        "sample_size": size.pixels // 8,
        "block_out_channels": size.unet,
        "cross_attention_dim": size.context,
    }
    return _filled(lambda: UNet2DConditionModel(**config | changes), state)


def write_folder(folder, size, unet_state=None, tokenizer=None):
    """A diffusers folder. Unless `tokenizer` names one to copy, text is read letter by letter."""
    unet(size, unet_state).save_pretrained(folder / "unet")
    vae = {
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "block_out_channels": size.vae,
        "layers_per_block": 2,
    }
    _filled(lambda: AutoencoderKL(**vae)).save_pretrained(folder / "vae")
    text = CLIPTextConfig(
        hidden_size=size.context,
        intermediate_size=4 * size.context,
        num_hidden_layers=size.text_layers,
        num_attention_heads=12,
    )
    _filled(lambda: CLIPTextModel(text)).save_pretrained(folder / "text_encoder")
    if tokenizer is None:
        tokenizer = folder / "tokenizer"
        tokenizer.mkdir()
        letters = sorted(ByteLevel.alphabet())
        words = [*letters, *(x + "</w>" for x in letters), "<|startoftext|>", "<|endoftext|>"]
        (tokenizer / "vocab.json").write_text(json.dumps({x: i for i, x in enumerate(words)}))
        (tokenizer / "merges.txt").write_text("#version: 0.2\n")
    CLIPTokenizer.from_pretrained(tokenizer, model_max_length=77).save_pretrained(
        folder / "tokenizer"
    )
    PNDMScheduler(
        beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear", steps_offset=1
    ).save_pretrained(folder / "scheduler")
    index = {
        "_class_name": "StableDiffusionPipeline",
        "unet": ["diffusers", "UNet2DConditionModel"],
        "vae": ["diffusers", "AutoencoderKL"],
        "scheduler": ["diffusers", "PNDMScheduler"],
        "text_encoder": ["transformers", "CLIPTextModel"],
        "tokenizer": ["transformers", "CLIPTokenizer"],
    }
    (folder / "model_index.json").write_text(json.dumps(index))
    return folder


def comfy_unet_config(size, **changes):
    return {
        "use_checkpoint": False,
        "image_size": 32,
        "in_channels": 4,
        "out_channels": 4,
        "use_spatial_transformer": True,
        "legacy": False,
        "adm_in_channels": None,
        "model_channels": size.unet[0],
        "num_res_blocks": [2, 2, 2, 2],
        "transformer_depth": [1, 1, 1, 1, 1, 1, 0, 0],
        "transformer_depth_middle": 1,
        "transformer_depth_output": [1] * 9 + [0] * 3,
        "channel_mult": [width // size.unet[0] for width in size.unet],
        "use_linear_in_transformer": False,
        "context_dim": size.context,
    } | changes


def comfy_unet_state(state, size):
    """A diffusers UNet's state under ComfyUI's names. ComfyUI must be importable."""
    import comfy.utils

    renamed = comfy.utils.unet_to_diffusers(comfy_unet_config(size))
    return {renamed[key]: tensor for key, tensor in state.items()}


def write_single_file(path, folder, size):
    """The weights of a diffusers `folder` in CompVis's layout. ComfyUI must be importable."""
    from comfy.diffusers_convert import convert_vae_state_dict

    def part(name):
        return load_file(next((folder / name).glob("*.safetensors")))

    text = {key.removeprefix("text_model."): x for key, x in part("text_encoder").items()}
    parts = {
        "model.diffusion_model.": comfy_unet_state(part("unet"), size),
        "first_stage_model.": convert_vae_state_dict(part("vae")),
        "cond_stage_model.transformer.text_model.": text,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({at + key: x for at, state in parts.items() for key, x in state.items()}, path)
    return path


def write_lora(path, size):
    """A LoRA for the middle block's queries, named as kohya's trainer names them."""
    layer = "lora_unet_mid_block_attentions_0_transformer_blocks_0_attn2_to_q"
    shapes = {"lora_down": (4, size.unet[-1]), "lora_up": (size.unet[-1], 4)}
    state = randomise({f"{layer}.{x}.weight": torch.empty(shape) for x, shape in shapes.items()})
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(state | {f"{layer}.alpha": torch.tensor(16.0)}, path)
    return path


def without_adapter(path):
    """The plain UNet's state in one of the authors' `X_unet.pt`."""
    state = torch.load(path, weights_only=True, mmap=True)
    return {key: tensor for key, tensor in state.items() if "_ip." not in key}


def comfy_model(size, state=None, **changes):
    """ComfyUI's own SD1.x model at `size`, as a MODEL. `state` has diffusers' names."""
    import comfy.supported_models

    config = comfy.supported_models.SD15(comfy_unet_config(size, **changes))
    config.set_inference_dtype(torch.float32, None)
    model = config.get_model({}).eval().requires_grad_(False)
    network = model.diffusion_model
    state = comfy_unet_state(state, size) if state else randomise(network.state_dict())
    network.load_state_dict(state, assign=True)
    return managed(model)


def managed(model):
    """For ComfyUI to move between the device that it runs on and the CPU."""
    from comfy.model_management import get_torch_device
    from comfy.model_patcher import ModelPatcher

    return ModelPatcher(model, get_torch_device(), torch.device("cpu"))


def write_full_size(base, unet_file, host):
    """`base/diffusers` and ComfyUI's `full.safetensors`, around one of the authors' UNets."""
    tokenizer = host / "comfy" / "sd1_tokenizer"
    folder = write_folder(base / "diffusers", FULL, without_adapter(unet_file), tokenizer)
    write_single_file(base / "models" / "checkpoints" / "full.safetensors", folder, FULL)
