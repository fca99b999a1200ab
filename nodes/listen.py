"""The nodes that take a recording to ranked embeddings."""

from collections.abc import Mapping
from typing import Any

import torch
from comfy_api.latest import io, ui

from ..macs_core import ranking
from ..macs_core.desk.sheet import sheet
from ..macs_core.embeddings import Embeddings, embed, embed_whole, with_sound
from ..macs_core.errors import MACSError
from ..macs_core.models.clap import ClapAudio
from ..macs_core.models.separator import Separator
from ..macs_core.sources import Sources, separate
from . import host, sockets
from .audio import recordings_of
from .host import Managed

_SHEETS = 8  # the most, spread over a batch or a timeline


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
        recordings = recordings_of(audio, separator.module.config.rate)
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
                sockets.SourcesSocket.Input(
                    "sources", tooltip="From MACS Separate.", optional=True
                ),
                sockets.ClapSocket.Input("clap", tooltip="From MACS Loader."),
                io.Audio.Input(
                    "audio",
                    optional=True,
                    tooltip="In place of sources: an unseparated recording, to name or to turn "
                    "into a prompt.",
                ),
            ],
            outputs=[
                sockets.EmbeddingsSocket.Output(
                    display_name="embeddings", tooltip="For Rank Sources or Audio Adapter Apply."
                )
            ],
        )

    @classmethod
    def execute(
        cls,
        clap: Managed[ClapAudio],
        sources: Sources | None = None,
        audio: Mapping[str, Any] | None = None,
    ) -> io.NodeOutput:
        if (sources is None) == (audio is None):
            raise MACSError("Connect either sources or audio to CLAP Embed.")
        with clap.loaded() as model:
            if sources:
                return io.NodeOutput(with_sound(embed(model, sources, host.progress()), sources))
            recordings = recordings_of(audio, model.config.front_end.input_rate)
            return io.NodeOutput(embed_whole(model, recordings, progress=host.progress()))


class RankSources(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="RankSources",
            display_name="Rank Sources (MACS)",
            category=sockets.CATEGORY,
            description="Shows the sources by their likeness to the whole, and keeps the top ones.",
            inputs=[
                sockets.embeddings_input(),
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
                io.Image.Output(display_name="sheet", tooltip="The sheet that the node shows."),
            ],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, embeddings: Embeddings, keep: int = 0, reorder: bool = False) -> io.NodeOutput:
        ranked = ranking.rank(embeddings, keep or None, reorder)
        count = len(ranked.windows)
        shown = range(0, count, -(-count // _SHEETS))
        sheets = torch.cat([host.as_image(sheet(ranked, item)) for item in shown])
        return io.NodeOutput(ranked, ranking.report(ranked), sheets, ui=ui.PreviewImage(sheets))
