"""Loads Stable Diffusion 1.x from the hub, a diffusers folder or a single file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from diffusers import (
    AutoencoderKL,
    DPMSolverMultistepScheduler,
    StableDiffusionPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from ..errors import WeightsError
from ..models.adapter import Adapter
from ..models.attention import running_order
from ..weights.foreign import SUFFIXES, read_tensors
from ..weights.store import under
from . import defaults
from .attach import layer_shapes

# Empty tensors by which trainers mark a single file's noise schedule.
_MARKS = {"v_pred": ("prediction_type", "v_prediction"), "ztsnr": ("rescale_betas_zero_snr", True)}
_OTHER_TEXT_ENCODERS = ("cond_stage_model.model.", "conditioner.")  # SD2's and SDXL's
_NOISE_SCHEDULE = (
    "num_train_timesteps",
    "beta_start",
    "beta_end",
    "beta_schedule",
    "trained_betas",
    "prediction_type",
    "rescale_betas_zero_snr",
)


def load_checkpoint(
    source: str | Path,
    adapter: Adapter | None,
    dtype: torch.dtype,
    config: str | Path | None = None,
) -> Any:
    """A `StableDiffusionPipeline` that `adapter`, if any, fits, with the authors' sampler.

    A single file has no configs or tokenizer. They come from the diffusers folder or repository
    `config`, by default Stable Diffusion 1.4's.
    """
    path = Path(source)
    if path.is_file():
        parts = _from_file(path, adapter, dtype, str(config or defaults.CHECKPOINT))
    elif not path.is_dir() and (path.suffix.lower() in SUFFIXES or len(path.parts) != 2):
        raise WeightsError(f"The checkpoint {source} does not exist.")
    else:
        parts = _from_folder(path, adapter, dtype)
    return StableDiffusionPipeline(
        **parts, safety_checker=None, feature_extractor=None, requires_safety_checker=False
    )


def _from_file(
    path: Path, adapter: Adapter | None, dtype: torch.dtype, config: str
) -> dict[str, Any]:
    state = read_tensors(path)
    unet = under(state, "model.diffusion_model.")
    if not unet:
        raise WeightsError(f"{path} is not a single-file Stable Diffusion checkpoint.")
    keys = sorted((key for key in unet if key.endswith(".attn2.to_k.weight")), key=running_order)
    if adapter:
        adapter.check_fit([unet[key].shape for key in keys])
    if any(key.startswith(_OTHER_TEXT_ENCODERS) for key in state):
        raise WeightsError(f"{path} is not a Stable Diffusion 1.x checkpoint.")
    text = {
        "text_model." + key.removeprefix("text_model."): tensor
        for key, tensor in under(state, "cond_stage_model.transformer.").items()
        if not key.endswith("position_ids")
    }
    for name, part in {"VAE": under(state, "first_stage_model."), "text encoder": text}.items():
        if not part:
            raise WeightsError(f"{path} has no {name}. Use a checkpoint that has it built in.")

    advice = (
        "A single file takes its configs and tokenizer from the hub, once. Offline, name a "
        "diffusers folder that has them with --checkpoint-config."
    )
    marks = {key: value for mark, (key, value) in _MARKS.items() if mark in state}
    with loading(f"configs from {config}", advice):
        parts = _weightless_parts(config, **marks)
        text_config = CLIPTextConfig.from_pretrained(config, subfolder="text_encoder")
    with loading(str(path)):
        _check_channels(path, unet["input_blocks.0.0.weight"].shape[1], len(unet["out.2.weight"]))
        for name, model in {"unet": UNet2DConditionModel, "vae": AutoencoderKL}.items():
            parts[name] = model.from_single_file(
                dict(state), config=config, subfolder=name, torch_dtype=dtype
            )
        parts["text_encoder"], report = CLIPTextModel.from_pretrained(
            None, config=text_config, state_dict=text, torch_dtype=dtype, output_loading_info=True
        )
        if report["missing_keys"]:
            raise ValueError(f"its text encoder lacks {min(report['missing_keys'])}")
    return parts


def _from_folder(path: Path, adapter: Adapter | None, dtype: torch.dtype) -> dict[str, Any]:
    source = path.as_posix()

    def load(model_class: Any, part: str) -> Any:
        weights = [file.name for file in (path / part).glob("*") if file.suffix in SUFFIXES]
        variant = "fp16" if weights and all(".fp16." in name for name in weights) else None
        return model_class.from_pretrained(
            source, subfolder=part, torch_dtype=dtype, variant=variant
        )

    what = f"{source} as a diffusers folder"
    if not path.is_dir():
        what = f"{source}, which is no folder here, from the hub"
    with loading(what, "--checkpoint takes a hub repository, a diffusers folder or a single file."):
        unet = load(UNet2DConditionModel, "unet")
        if adapter:
            adapter.check_fit(layer_shapes(unet))
        if unet.config.addition_embed_type:
            raise WeightsError(f"{source} is not a Stable Diffusion 1.x checkpoint.")
        _check_channels(path, unet.config.in_channels, unet.config.out_channels)
        return _weightless_parts(source) | {
            "unet": unet,
            "vae": load(AutoencoderKL, "vae"),
            "text_encoder": load(CLIPTextModel, "text_encoder"),
        }


def _weightless_parts(source: str, **marks: Any) -> dict[str, Any]:
    stored = DPMSolverMultistepScheduler.load_config(source, subfolder="scheduler")
    # Only the noise schedule is the model's. Other settings would change the paper's sampler.
    schedule = {key: value for key, value in stored.items() if key in _NOISE_SCHEDULE}
    return {
        "scheduler": DPMSolverMultistepScheduler(**schedule | marks, steps_offset=1),
        "tokenizer": CLIPTokenizer.from_pretrained(source, subfolder="tokenizer"),
    }


def _check_channels(path: Path, inputs: int, outputs: int) -> None:
    if inputs != outputs:
        raise WeightsError(f"{path} is an inpainting or editing model, which needs a picture.")


@contextmanager
def loading(what: str, advice: str = "") -> Iterator[None]:
    """Turn any failure to load `what` into a message."""
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:  # four libraries take part, each with errors of its own
        cause = " ".join(str(error).split())[:400]
        raise WeightsError(f"Could not load {what}: {cause}\n{advice}".strip()) from error
