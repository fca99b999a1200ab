"""`macs generate`."""

import json
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..diffusion import defaults
from ..files import new_files
from ..weights.names import adapter_name
from . import options
from .batch import Result, listen, open_models, progress_bar, run

if TYPE_CHECKING:
    from ..diffusion.pipeline import MACSPipeline


def _multiple_of_8(context: click.Context, option: click.Parameter, side: int | None) -> int | None:
    if side and side % 8:
        raise click.BadParameter(f"{side} is not a multiple of 8.")
    return side


_SIDE: dict[str, Any] = {
    "type": click.IntRange(8, defaults.MAX_SIDE),
    "callback": _multiple_of_8,
    "help": "In pixels.  [default: the model's, 512]",
}


@click.command()
@options.recordings
@options.listening
@click.option("--prompt", default="", help="Text to draw beside the sound.")
@click.option("--negative-prompt", default="", help="Text to steer away from.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), default=0, help="The first seed.")
@click.option("--count", type=click.IntRange(1, 10_000), default=1, help="Pictures per input.")
@click.option("--strength", type=options.Number(min=0), default=1.0, help="0 ignores the sound.")
@click.option("--keep", type=click.IntRange(min=1), help="Use only this many of the sources.")
@click.option("--steps", type=click.IntRange(1, defaults.MAX_STEPS), default=defaults.STEPS)
@click.option("--guidance", type=options.Number(min=1), default=defaults.GUIDANCE)
@click.option("--width", **_SIDE)
@click.option("--height", **_SIDE)
@click.option(
    "--checkpoint",
    help=defaults.CHECKPOINT_HELP,
)
@click.option("--checkpoint-config", help="A diffusers folder with a single file's configs.")
@click.option("--lora", "loras", multiple=True, help="A LoRA file; repeat it for more.")
@click.option(
    "--lora-strength",
    "lora_strengths",
    type=options.Number(-10, 10),
    multiple=True,
    help="One for each --lora.  [default: 1]",
)
@click.option(
    "--precision",
    type=click.Choice(list(defaults.PRECISIONS)),
    help="Of Stable Diffusion.  [default: fp16 on CUDA, else fp32]",
)
def generate(
    inputs: tuple[str, ...],
    output: Path,
    models: Path | None,
    start: float,
    duration: float,
    device: str | None,
    as_json: bool,
    adapter: str | None,
    window: float | None,
    seed: int,
    count: int,
    keep: int | None,
    checkpoint: str | None,
    checkpoint_config: str | None,
    loras: tuple[str, ...],
    lora_strengths: tuple[float, ...],
    precision: str | None,
    **sampling: Any,
) -> None:
    """Draw a picture of each recording."""
    if lora_strengths and len(lora_strengths) != len(loras):
        raise click.UsageError("Give one --lora-strength for each --lora, or none.")
    weighted = list(zip(loras, lora_strengths or [1.0] * len(loras), strict=True))

    from PIL.PngImagePlugin import PngInfo

    from ..ranking import rank

    macs = open_models(models, adapter, device)

    @cache
    def pipeline() -> "MACSPipeline":
        from ..diffusion.pipeline import MACSPipeline

        return MACSPipeline(macs, checkpoint, weighted, precision, checkpoint_config)

    def work(name: str) -> Result:
        embeddings = rank(listen(macs, name, start, duration, window), keep)
        heard, draw = embeddings.windows[0], pipeline()
        settings = {
            "audio": heard.name,
            "start": start,
            "duration": duration,
            "window": heard.start,
            "adapter": adapter_name(macs.adapter_path),
            "keep": keep,
            "checkpoint": _public_name(checkpoint or macs.checkpoint),
            "loras": [[_public_name(file), strength] for file, strength in weighted],
            "precision": draw.precision,
            "sampler": "DPM-Solver++ 2M",
            **sampling,
        }
        outputs = []
        for picture_seed in range(seed, seed + count):
            # The file is opened first, so that a folder that cannot be written costs no sampling.
            with new_files(output, Path(name).stem, [f"-{picture_seed}.png"]) as paths:
                paths[0].touch()
                with progress_bar(heard.name, "step") as progress:
                    image = draw(embeddings, seed=picture_seed, progress=progress, **sampling)
                settings |= {"seed": picture_seed, "width": image.width, "height": image.height}
                info = PngInfo()
                info.add_text("macs", json.dumps(settings))
                image.save(paths[0], "PNG", pnginfo=info)
            outputs.append(str(paths[0]))
        return {"outputs": outputs, "window": [heard.start, heard.end]}

    run(inputs, work, as_json)


def _public_name(source: str) -> str:
    """Pictures get shared, so they name a local file without the folders that lead to it."""
    path = Path(source)
    return path.resolve().name if path.is_dir() else path.name if path.exists() else source
