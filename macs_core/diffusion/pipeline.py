"""The library's front door for pictures."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from ..embeddings import Embeddings
from ..errors import MACSError
from ..listener import MACS, Audio
from ..models.cpu import use_pointwise_linears
from ..progress import Progress, no_progress
from . import defaults
from .attach import hearing
from .checkpoint import load_checkpoint
from .lora import load_loras


class MACSPipeline:
    """Stable Diffusion 1.x that hears. `pipe` is the plain diffusers pipeline inside.

    `checkpoint` is a hub repository, a diffusers folder or a single file; by default that of
    `macs`. `loras` are files with their strengths. `precision` is "fp32", "fp16" or "bf16"; by
    default fp16 on CUDA, else fp32.
    """

    def __init__(
        self,
        macs: MACS | None = None,
        checkpoint: str | Path | None = None,
        loras: Sequence[tuple[str | Path, float]] = (),
        precision: str | None = None,
        checkpoint_config: str | Path | None = None,
    ) -> None:
        self.macs = macs or MACS()
        device = self.macs.device
        self.precision = precision or ("fp16" if device.type == "cuda" else "fp32")
        if self.precision not in defaults.PRECISIONS:
            raise MACSError(f"The precision must be one of {', '.join(defaults.PRECISIONS)}.")
        dtype = getattr(torch, defaults.PRECISIONS[self.precision])
        checkpoint = checkpoint or self.macs.checkpoint
        self.pipe = load_checkpoint(checkpoint, self.macs.adapter, dtype, checkpoint_config)
        load_loras(self.pipe, loras)
        use_pointwise_linears(self.pipe.unet)
        self.pipe.to(device).set_progress_bar_config(disable=True)

    def __call__(
        self,
        audio: Audio | Embeddings,
        prompt: str = "",
        negative_prompt: str = "",
        *,
        seed: int = 0,
        **settings: Any,
    ) -> Image.Image:
        """One picture of one recording. `settings` are those of `batch`."""
        return self.batch(audio, [seed], prompt, negative_prompt, **settings)[0]

    def batch(
        self,
        audio: Audio | Sequence[Audio] | Embeddings,
        seeds: Sequence[int],
        prompt: str = "",
        negative_prompt: str = "",
        *,
        strength: float = 1.0,
        steps: int = defaults.STEPS,
        guidance: float = defaults.GUIDANCE,
        width: int | None = None,
        height: int | None = None,
        progress: Progress = no_progress,
    ) -> list[Image.Image]:
        """A picture per seed, of one recording or of one each, by default at the model's size."""
        pipe, scale = self.pipe, self.pipe.vae_scale_factor
        native = pipe.unet.config.sample_size * scale
        width, height = width or native, height or native
        _check_settings(steps, guidance, width, height)
        embeddings = audio if isinstance(audio, Embeddings) else self.macs.embed(audio)
        condition = self.macs.adapter.condition(embeddings, strength)
        count = len(seeds)
        if not count or len(condition) not in (1, count):
            raise MACSError(f"Give one seed for each recording: {len(condition)}, not {count}.")

        # Float32 noise from the CPU: a seed means the same on every device, and in ComfyUI.
        shape = pipe.unet.config.in_channels, height // scale, width // scale
        generators = (torch.Generator().manual_seed(seed) for seed in seeds)
        noise = torch.stack([torch.randn(shape, generator=x) for x in generators])

        def on_step(_pipe: object, step: int, _timestep: object, tensors: dict) -> dict:
            progress(step + 1, steps)
            return tensors

        progress(0, steps)
        with hearing(pipe.unet, condition, [True, False] if guidance > 1 else [False], count):
            pixels = pipe(
                prompt=prompt,
                negative_prompt=negative_prompt,
                num_inference_steps=steps,
                guidance_scale=guidance,
                width=width,
                height=height,
                latents=noise.to(pipe.unet.dtype),
                num_images_per_prompt=count,
                callback_on_step_end=on_step,
                output_type="pt",
            ).images
        if not pixels.isfinite().all():
            raise MACSError("The picture overflowed. Lower the strength, or use precision fp32.")
        return pipe.image_processor.numpy_to_pil(pipe.image_processor.pt_to_numpy(pixels))


def _check_settings(steps: int, guidance: float, width: int, height: int) -> None:
    if not 1 <= steps <= defaults.MAX_STEPS:
        raise MACSError(f"Steps must be 1 to {defaults.MAX_STEPS}, not {steps}.")
    if not 1 <= guidance < math.inf:
        raise MACSError(f"Guidance must be 1 or more, not {guidance}.")
    if any(side % 8 or not 8 <= side <= defaults.MAX_SIDE for side in (width, height)):
        raise MACSError(
            f"Width and height must be multiples of 8 up to {defaults.MAX_SIDE}, "
            f"not {width} and {height}."
        )
