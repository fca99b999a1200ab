"""The options of `macs generate` that choose the image model and its sampling."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from ..diffusion import defaults
from ..weights.names import adapter_name
from .options import Number, together
from .png import public_name

if TYPE_CHECKING:
    from ..diffusion.pipeline import MACSPipeline
    from ..listener import MACS


def _multiple_of_8(context: click.Context, option: click.Parameter, side: int | None) -> int | None:
    if side and side % 8:
        raise click.BadParameter(f"{side} is not a multiple of 8.")
    return side


_SIDE: dict[str, Any] = {
    "type": click.IntRange(8, defaults.MAX_SIDE),
    "callback": _multiple_of_8,
    "help": "In pixels.  [default: the model's, 512]",
}

drawing_options = together(
    click.option("--prompt", default="", help="Text to draw beside the sound."),
    click.option("--negative-prompt", default="", help="Text to steer away from."),
    click.option("--strength", type=Number(min=0), default=1.0, help="0 ignores the sound."),
    click.option(
        "--steps",
        type=click.IntRange(1, defaults.MAX_STEPS),
        help=f"[default: {defaults.STEPS}, or {defaults.FAST_STEPS} with --fast]",
    ),
    click.option("--fast", is_flag=True, help="Take fewer steps, and guide only their first half."),
    click.option("--guidance", type=Number(min=1), default=defaults.GUIDANCE),
    click.option("--width", **_SIDE),
    click.option("--height", **_SIDE),
    click.option("--checkpoint", help=defaults.CHECKPOINT_HELP),
    click.option("--checkpoint-config", help="A diffusers folder with a single file's configs."),
    click.option("--lora", "loras", multiple=True, help="A LoRA file; repeat it for more."),
    click.option(
        "--lora-strength",
        "lora_strengths",
        type=Number(-10, 10),
        multiple=True,
        help="One for each --lora.  [default: 1]",
    ),
    click.option(
        "--precision",
        type=click.Choice(list(defaults.PRECISIONS)),
        help="Of Stable Diffusion.  [default: fp16 on CUDA, else fp32]",
    ),
)


class Drawing:
    """The values of `drawing_options`. Those in `sampling` go to each call of the pipeline."""

    def __init__(
        self,
        checkpoint: str | None,
        checkpoint_config: str | None,
        loras: Sequence[str],
        lora_strengths: Sequence[float],
        precision: str | None,
        fast: bool,
        **sampling: Any,
    ) -> None:
        if lora_strengths and len(lora_strengths) != len(loras):
            raise click.UsageError("Give one --lora-strength for each --lora, or none.")
        self.checkpoint, self.config, self.precision = checkpoint, checkpoint_config, precision
        self.loras = list(zip(loras, lora_strengths or [1.0] * len(loras), strict=True))
        sampling["steps"] = defaults.steps(sampling["steps"], fast)
        if fast:  # only then, as these settings name a video that is under way
            sampling["fast"] = True
        self.sampling = sampling

    def load(self, macs: "MACS") -> "MACSPipeline":
        from ..diffusion.pipeline import MACSPipeline

        return MACSPipeline(macs, self.checkpoint, self.loras, self.precision, self.config)

    def record(self, draw: "MACSPipeline") -> dict[str, Any]:
        """For a picture to carry."""
        return {
            "adapter": adapter_name(draw.macs.adapter_path),
            "checkpoint": public_name(self.checkpoint or draw.macs.checkpoint),
            "loras": [[public_name(file), strength] for file, strength in self.loras],
            "precision": draw.precision,
            "sampler": "DPM-Solver++ 2M",
            **self.sampling,
        }
