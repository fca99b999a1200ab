"""The nodes that take a recording to ranked embeddings."""

from collections.abc import Mapping
from typing import Any

from comfy_api.latest import io
from torch import Tensor

from ..macs_core import ranking
from ..macs_core.audio.recording import Recording
from ..macs_core.embeddings import Embeddings, embed
from ..macs_core.errors import RecordingError
from ..macs_core.models.clap import ClapAudio
from ..macs_core.models.separator import Separator
from ..macs_core.sources import Sources, check_batch, separate
from . import host, sockets
from .host import Managed


class MACSSeparate(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSSeparate",
            display_name="MACS Separate",
            category=sockets.CATEGORY,
            description="Splits one window of a recording into its sources.",
            inputs=[
                sockets.audio_input(),
                sockets.SeparatorSocket.Input("separator", tooltip="From MACS Loader."),
                sockets.window_input(),
            ],
            outputs=[
                sockets.SourcesSocket.Output(display_name="sources", tooltip="For CLAP Embed."),
                sockets.report_output(),
            ],
        )

    @classmethod
    def execute(
        cls, audio: Mapping[str, Any], separator: Managed[Separator], window: float = -1.0
    ) -> io.NodeOutput:
        progress = host.progress()
        recordings = _recordings(audio, separator.module.config.rate)
        with separator.loaded() as model:
            sources = separate(model, recordings, None if window < 0 else window, progress)
        return io.NodeOutput(sources, "\n".join(map(str, sources.windows)))


class CLAPEmbed(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="CLAPEmbed",
            display_name="CLAP Embed (MACS)",
            category=sockets.CATEGORY,
            description="Embeds each source, and their mixture, with CLAP.",
            inputs=[
                sockets.SourcesSocket.Input("sources", tooltip="From MACS Separate."),
                sockets.ClapSocket.Input("clap", tooltip="From MACS Loader."),
            ],
            outputs=[
                sockets.EmbeddingsSocket.Output(
                    display_name="embeddings", tooltip="For Rank Sources or Audio Adapter Apply."
                )
            ],
        )

    @classmethod
    def execute(cls, sources: Sources, clap: Managed[ClapAudio]) -> io.NodeOutput:
        with clap.loaded() as model:
            return io.NodeOutput(embed(model, sources, host.progress()))


class RankSources(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RankSources",
            display_name="Rank Sources (MACS)",
            category=sockets.CATEGORY,
            description="Ranks sources by their likeness to the whole, and keeps the top ones.",
            inputs=[
                sockets.EmbeddingsSocket.Input("embeddings", tooltip="From CLAP Embed."),
                io.Int.Input(
                    "keep",
                    default=0,
                    min=0,
                    max=64,
                    tooltip="How many of the most significant sources reach the picture; "
                    "0 keeps all, as the paper does.",
                ),
                io.Boolean.Input(
                    "reorder",
                    default=False,
                    optional=True,
                    tooltip="Move sources into slots by rank. The adapter never trained on that.",
                ),
            ],
            outputs=[
                sockets.EmbeddingsSocket.Output(
                    display_name="embeddings", tooltip="For Audio Adapter Apply."
                ),
                sockets.report_output(),
            ],
        )

    @classmethod
    def execute(cls, embeddings: Embeddings, keep: int = 0, reorder: bool = False) -> io.NodeOutput:
        ranked = ranking.rank(embeddings, keep or None, reorder)
        return io.NodeOutput(ranked, ranking.report(ranked))


def _recordings(audio: Mapping[str, Any] | None, rate: int) -> list[Recording]:
    """Each item of an AUDIO, whose waveform is [batch, channels, samples]."""
    if audio is None:
        raise RecordingError("No audio arrived. If it comes from a video, that has no audio track.")
    waveform, name = audio["waveform"], audio.get("name", "audio")
    if not isinstance(waveform, Tensor) or waveform.ndim != 3:
        raise RecordingError(f"{name}: an AUDIO's waveform must be [batch, channels, samples].")
    check_batch(len(waveform))
    progress = host.progress()
    recordings = []
    for index, item in enumerate(waveform):
        progress(index, len(waveform))
        label = name if len(waveform) == 1 else f"{name}, item {index + 1}"
        recordings.append(Recording.from_waveform(item, int(audio["sample_rate"]), rate, label))
    return recordings
