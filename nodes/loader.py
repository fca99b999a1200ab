"""The node that loads the three models."""

from typing import Any

from comfy_api.latest import io

from ..macs_core.weights import names
from . import model_files, sockets


class MACSLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSLoader",
            display_name="MACS Loader",
            category=sockets.CATEGORY,
            description="Loads the separator, CLAP and an adapter from models/macs. "
            "The published weights are downloaded on first use.",
            inputs=[
                io.Combo.Input(
                    "separator",
                    options=model_files.file_choices(names.SEPARATOR),
                    tooltip="Splits a recording into its sources.",
                ),
                io.Combo.Input(
                    "clap",
                    options=model_files.file_choices(names.CLAP),
                    tooltip="Embeds each source. It must be the one the adapter was trained with.",
                ),
                sockets.adapter_input(may_lack=True),
                sockets.device_input(),
            ],
            outputs=[
                sockets.SeparatorSocket.Output(
                    display_name="separator", tooltip="For MACS Separate."
                ),
                sockets.ClapSocket.Output(display_name="clap", tooltip="For CLAP Embed."),
                sockets.AdapterSocket.Output(
                    display_name="adapter", tooltip="For Audio Adapter Apply."
                ),
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> object:
        return model_files.fingerprint()

    @classmethod
    def execute(
        cls, separator: str, clap: str, adapter: str, device: str = "default"
    ) -> io.NodeOutput:
        return io.NodeOutput(*model_files.load_models(adapter, device, separator, clap))
