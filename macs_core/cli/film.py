"""`macs generate --fps`: a video of a whole recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..desk import limits
from .batch import progress_bar
from .options import Number, together

if TYPE_CHECKING:
    from PIL.Image import Image

    from ..desk.frames import Frames
    from ..diffusion.pipeline import MACSPipeline

_LATENTS_AT_ONCE = 64 * 64  # one picture of 512 pixels, or many small ones

film_options = together(
    click.option("--fps", type=Number(*limits.FPS), help="Make a video with this frame rate."),
    click.option(
        "--smoothing",
        type=Number(*limits.SMOOTHING),
        default=limits.USUAL_SMOOTHING,
        help="Of a video: higher values change more slowly.",
    ),
    click.option(
        "--pulse",
        type=Number(0, 1),
        default=0.0,
        help="Of a video: how far each source's weight follows its loudness.",
    ),
    click.option(
        "--drift",
        type=Number(*limits.DRIFT),
        default=0.0,
        help="Of a video: how often in a second its noise is renewed. 0 keeps one.",
    ),
)


@dataclass(frozen=True)
class Film:
    draw: "MACSPipeline"
    audio: Path
    start: float
    duration: float
    sampling: dict[str, Any]
    mixing: Any  # what was done to the timeline, as JSON

    def render(self, frames: "Frames", output: Path) -> Path:
        from ..audio.decode import read_blocks
        from ..desk.video import render

        shape = self.draw.latent_shape(self.sampling["width"], self.sampling["height"])

        def draw(span: range) -> "list[Image]":
            noise = frames.noise(span, shape)
            return self.draw.batch(frames.embeddings(span), noise, **self.sampling)

        sound = read_blocks(self.audio, self.start, self.duration)
        target = output / f"{self.audio.stem}-{frames.seed}.mp4"
        at_once = max(_LATENTS_AT_ONCE // (shape[1] * shape[2]), 1)
        with progress_bar(self.audio.name, "frame") as progress:
            return render(frames, draw, self._identity(), sound, target, at_once, progress)

    def _identity(self) -> list[Any]:
        from ..digests import file_digest

        settings = [self.start, self.duration, self.sampling, self.mixing]
        return [file_digest(self.audio), self.draw.identity, settings]
