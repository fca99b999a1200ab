"""The nodes that weight, place, play and combine sources."""

from comfy_api.latest import io
from torch import Tensor

from ..macs_core.desk import combining, mixing
from ..macs_core.embeddings import Embeddings
from . import sockets


class MACSMixSources(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSMixSources",
            display_name="MACS Mix Sources",
            category=sockets.CATEGORY,
            description="Mutes, solos, weights or places a source. Chain one for each.",
            inputs=[
                sockets.embeddings_input(),
                sockets.source_input(),
                io.Float.Input(
                    "weight",
                    default=1.0,
                    min=0.0,
                    max=mixing.MAX_WEIGHT,
                    step=0.05,
                    round=0.01,
                    tooltip="Multiplies the source's weight. 0 mutes it.",
                ),
                io.Boolean.Input("solo", default=False, tooltip="Mute all other sources."),
                io.Mask.Input("mask", optional=True, tooltip="Where the source counts."),
            ],
            outputs=[sockets.embeddings_output()],
        )

    @classmethod
    def execute(
        cls,
        embeddings: Embeddings,
        source: str,
        weight: float = 1.0,
        solo: bool = False,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        return io.NodeOutput(mixing.mix(embeddings, source, weight, solo, mask))


class MACSSourceAudio(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSSourceAudio",
            display_name="MACS Source Audio",
            category=sockets.CATEGORY,
            description="Gives a source, or the mix that you have made, as ordinary AUDIO.",
            inputs=[sockets.embeddings_input(), sockets.source_input()],
            outputs=[io.Audio.Output(tooltip="Mono. For Preview Audio or Save Audio.")],
        )

    @classmethod
    def execute(cls, embeddings: Embeddings, source: str) -> io.NodeOutput:
        waveform = mixing.sound_of(embeddings, source)[:, None]
        return io.NodeOutput({"waveform": waveform, "sample_rate": embeddings.rate})


class MACSCombineSources(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSCombineSources",
            display_name="MACS Combine Sources",
            category=sockets.CATEGORY,
            description="Puts the sources of two recordings into one picture, or blends them.",
            inputs=[
                sockets.embeddings_input("first"),
                sockets.embeddings_input("second"),
                io.Combo.Input(
                    "mode",
                    options=["combine", "blend"],
                    tooltip="combine keeps every source of both. blend turns one into the other.",
                ),
                io.Float.Input(
                    "amount",
                    default=0.5,
                    min=0.0,
                    max=1.0,
                    step=0.01,
                    tooltip="Of a blend: 0 is the first recording, and 1 the second.",
                ),
            ],
            outputs=[sockets.embeddings_output()],
        )

    @classmethod
    def execute(
        cls, first: Embeddings, second: Embeddings, mode: str = "combine", amount: float = 0.5
    ) -> io.NodeOutput:
        if mode == "blend":
            return io.NodeOutput(combining.blend(first, second, amount))
        return io.NodeOutput(combining.combine(first, second))
