"""Loads Stable Diffusion 1.x from the hub, a diffusers folder or a single file, with LoRAs."""

from collections.abc import Iterator, Sequence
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
from transformers import CLIPTextModel, CLIPTokenizer

from ..errors import WeightsError
from ..models.adapter import Adapter
from ..models.attention import running_order
from ..weights.foreign import SUFFIXES, ignoring_leftovers, read_tensors
from ..weights.store import under
from .attach import layer_shapes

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
    source: str | Path, adapter: Adapter, dtype: torch.dtype, config: str | Path | None = None
) -> Any:
    """A `StableDiffusionPipeline` that `adapter` fits, with the authors' sampler.

    A single file has no configs or tokenizer. They come from the diffusers folder or repository
    `config` or, by default, from the repository that diffusers picks.
    """
    path = Path(source)
    if path.is_file():
        pipe = _from_file(path, adapter, dtype, config)
    elif not path.is_dir() and (path.suffix.lower() in SUFFIXES or len(path.parts) != 2):
        raise WeightsError(f"The checkpoint {source} does not exist.")
    else:
        pipe = _from_folder(str(source), adapter, dtype)
    if pipe.unet.config.in_channels != pipe.vae.config.latent_channels:
        raise WeightsError(f"{source} is an inpainting or editing model, which needs a picture.")
    # Only the noise schedule is the model's. Other settings would change the paper's sampler.
    schedule = {key: x for key, x in pipe.scheduler.config.items() if key in _NOISE_SCHEDULE}
    pipe.scheduler = DPMSolverMultistepScheduler(**schedule)
    return pipe


def load_loras(pipe: Any, loras: Sequence[tuple[str | Path, float]]) -> None:
    """Merge LoRA files, each at its strength, into the weights, where they cost no time."""
    for file, strength in loras:
        if not Path(file).is_file():
            raise WeightsError(f"The LoRA {file} does not exist.")
        with _loading(f"{file} as a LoRA for this model"):
            pipe.load_lora_weights(read_tensors(Path(file)))
            if not pipe.get_list_adapters():
                raise ValueError("none of its weights belongs to a layer of the model")
            pipe.fuse_lora(lora_scale=strength)
            pipe.unload_lora_weights()


def _from_file(path: Path, adapter: Adapter, dtype: torch.dtype, config: str | Path | None) -> Any:
    unet = under(read_tensors(path), "model.diffusion_model.")
    if not unet:
        raise WeightsError(f"{path} is not a single-file Stable Diffusion checkpoint.")
    keys = sorted((key for key in unet if key.endswith(".attn2.to_k.weight")), key=running_order)
    adapter.check_fit([unet[key].shape for key in keys])
    advice = (
        "A single file needs configs and a tokenizer from the hub, once. Offline, name a diffusers "
        "folder that has them with --checkpoint-config."
    )
    with _loading(str(path), advice), ignoring_leftovers():
        return StableDiffusionPipeline.from_single_file(
            str(path),
            config=config and str(config),
            torch_dtype=dtype,
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )


def _from_folder(source: str, adapter: Adapter, dtype: torch.dtype) -> Any:
    def load(model_class: Any, part: str) -> Any:
        weights = [p.name for p in Path(source, part).glob("*") if p.suffix in SUFFIXES]
        variant = "fp16" if weights and all(".fp16." in name for name in weights) else None
        return model_class.from_pretrained(
            source, subfolder=part, torch_dtype=dtype, variant=variant
        )

    advice = "Offline, name a diffusers folder or a single file with --checkpoint."
    with _loading(f"the checkpoint {source}", advice):
        unet = load(UNet2DConditionModel, "unet")
        adapter.check_fit(layer_shapes(unet))
        return StableDiffusionPipeline(
            unet=unet,
            vae=load(AutoencoderKL, "vae"),
            text_encoder=load(CLIPTextModel, "text_encoder"),
            tokenizer=CLIPTokenizer.from_pretrained(source, subfolder="tokenizer"),
            scheduler=DPMSolverMultistepScheduler.from_pretrained(source, subfolder="scheduler"),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )


@contextmanager
def _loading(what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except WeightsError:
        raise
    except Exception as error:  # four libraries take part, each with errors of its own
        cause = " ".join(str(error).split())[:400]
        raise WeightsError(f"Could not load {what}: {cause}\n{advice}".strip()) from error
