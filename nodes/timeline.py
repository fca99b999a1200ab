"""The nodes that follow a recording through time."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..macs_core.desk import limits
from ..macs_core.desk.frames import Frames
from ..macs_core.desk.timeline import timeline
from ..macs_core.embeddings import Embeddings
from ..macs_core.errors import MACSError
from ..macs_core.models.clap import ClapAudio
from ..macs_core.models.separator import Separator
from ..macs_core.sources import MAX_BATCH
from . import host, sockets
from .audio import recordings_of
from .host import Managed


def _loudness_output() -> io.Output:
    return io.Float.Output(
        display_name="loudness",
        tooltip="Of the source chosen in MACS Frames: a list with a number from 0 to 1 for each "
        "frame. It can drive a strength.",
    )


class MACSTimeline(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSTimeline",
            display_name="MACS Timeline",
            category=sockets.CATEGORY,
            description="Separates and embeds a whole recording, window by window.",
            inputs=[
                sockets.audio_input("One recording, of any length."),
                sockets.SeparatorSocket.Input("separator", tooltip="From MACS Loader."),
                sockets.ClapSocket.Input("clap", tooltip="From MACS Loader."),
                io.Boolean.Input(
                    "keep_sound",
                    default=False,
                    tooltip="For MACS Source Audio and for spectrograms. It takes 46 MB a minute.",
                ),
            ],
            outputs=[
                sockets.embeddings_output("For MACS Frames. It can be named and mixed first.")
            ],
        )

    @classmethod
    def execute(
        cls,
        audio: Mapping[str, Any],
        separator: Managed[Separator],
        clap: Managed[ClapAudio],
        keep_sound: bool = False,
    ) -> io.NodeOutput:
        recording, *others = recordings_of(audio, separator.module.config.rate)
        if others:
            raise MACSError(f"A timeline follows one recording, not a batch of {len(others) + 1}.")
        with separator.loaded(clap):
            line = timeline(separator.module, clap.module, recording, keep_sound, host.progress())
        return io.NodeOutput(line)


class MACSFrames(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        def number(name: str, bounds: tuple[float, float], step: float, tooltip: str) -> io.Input:
            default, (least, most) = getattr(Frames, name), bounds
            return io.Float.Input(
                name, default=default, min=least, max=most, step=step, round=0.001, tooltip=tooltip
            )

        return io.Schema(
            node_id="MACSFrames",
            display_name="MACS Frames",
            category=sockets.CATEGORY,
            description="Divides a timeline into frames. Changing it repeats no analysis.",
            inputs=[
                sockets.embeddings_input(tooltip="From MACS Timeline, or any node after it."),
                number("fps", limits.FPS, 0.01, "Frames per second."),
                number("smoothing", limits.SMOOTHING, 0.1, "Higher values change more slowly."),
                number("pulse", (0, 1), 0.05, "How far each source's weight follows its loudness."),
                number("drift", limits.DRIFT, 0.01, "How often in a second the noise is renewed."),
                io.Int.Input(
                    "seed",
                    default=0,
                    min=0,
                    max=2**63 - 1,
                    control_after_generate=False,
                    tooltip="Of the frames' noise. Keep it, to resume a video.",
                ),
                sockets.source_input("all"),
            ],
            outputs=[
                sockets.FramesSocket.Output(
                    display_name="frames", tooltip="For MACS Render Video or MACS Frame Batch."
                ),
                io.Int.Output(display_name="count", tooltip="The duration times the frame rate."),
                io.Float.Output(display_name="fps", tooltip="For Create Video."),
                _loudness_output(),
            ],
        )

    @classmethod
    def execute(cls, embeddings: Embeddings, **settings: Any) -> io.NodeOutput:
        frames = Frames(embeddings, **settings)
        return io.NodeOutput(frames, len(frames), frames.fps, frames.loudness().tolist())


class MACSFrameBatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSFrameBatch",
            display_name="MACS Frame Batch",
            category=sockets.CATEGORY,
            description="Gives frames as one batch, for KSampler, AnimateDiff and other packs.",
            inputs=[
                sockets.FramesSocket.Input("frames", tooltip="From MACS Frames."),
                io.Latent.Input("latent", tooltip="Gives the size. It is repeated for each frame."),
                io.Int.Input("first", default=0, min=0, max=2**24, tooltip="Counted from 0."),
                io.Int.Input(
                    "count", default=0, min=0, max=MAX_BATCH, tooltip="0 takes all that are left."
                ),
            ],
            outputs=[
                sockets.embeddings_output("One for each frame. For Audio Adapter Apply."),
                io.Latent.Output(tooltip="KSampler gives all of its frames the same noise."),
                io.Noise.Output(tooltip="With the drift, for SamplerCustomAdvanced."),
                _loudness_output(),
            ],
        )

    @classmethod
    def execute(
        cls,
        frames: Frames,
        latent: Mapping[str, Any],
        first: int = 0,
        count: int = 0,
    ) -> io.NodeOutput:
        span = frames.span(first, count)
        embeddings, loudness = frames.embeddings(span), frames.loudness()[first : span.stop]
        return io.NodeOutput(
            embeddings, latents(latent, span), _Noise(frames, span), loudness.tolist()
        )


def latents(latent: Mapping[str, Any], span: range) -> dict[str, Any]:
    """Frame i takes latent i, starting over when they run out. All are marked for one noise."""
    batch = {**latent, "batch_index": [0] * len(span)}
    for key in {"samples", "noise_mask"} & latent.keys():
        batch[key] = latent[key][[number % len(latent[key]) for number in span]]
    return batch


@dataclass(frozen=True)
class _Noise:
    """ComfyUI's NOISE."""

    frames: Frames
    span: range

    @property
    def seed(self) -> int:
        return self.frames.seed

    def generate_noise(self, latent: Mapping[str, Any]) -> Tensor:
        count, *shape = latent["samples"].shape
        if count != len(self.span):
            raise MACSError(
                f"The noise is for {len(self.span)} frames, and the latent has {count}."
            )
        return self.frames.noise(self.span, tuple(shape))
