"""The nodes that make a model hear."""

from collections.abc import Mapping, Sequence
from typing import Any

from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from torch import Tensor

from ..macs_core.embeddings import Embeddings, embed
from ..macs_core.errors import MACSError
from ..macs_core.models.adapter import Adapter
from ..macs_core.ranking import report
from . import host, model_files, sockets
from .host import Managed
from .listen import MACSSeparate
from .patch import cross_attention_layers, patch_model


def apply(
    model: ModelPatcher,
    adapter: Managed[Adapter] | None,
    embeddings: Embeddings,
    strength: float | Sequence[float],
    start: float = 0.0,
    end: float = 1.0,
    mask: Tensor | None = None,
) -> ModelPatcher:
    if adapter is None:
        raise MACSError("The adapter is set to none. Choose one in MACS Loader.")
    layers = cross_attention_layers(model)
    adapter.module.check_fit(list(layers.values()))
    with adapter.loaded() as module:
        condition = module.condition(embeddings, strength)
    return patch_model(model, list(layers), condition, start, end, mask)


class AudioAdapterApply(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="AudioAdapterApply",
            display_name="Audio Adapter Apply (MACS)",
            category=sockets.CATEGORY,
            description="Feeds a recording's sources to a Stable Diffusion 1.x model, beside the "
            "prompt. Chain several to combine recordings.",
            inputs=[
                sockets.model_input(),
                sockets.AdapterSocket.Input("adapter", tooltip="From MACS Loader."),
                sockets.embeddings_input(),
                sockets.strength_input(),
                sockets.share_input("start", 0.0, "the sound begins to count"),
                sockets.share_input("end", 1.0, "it stops counting"),
                io.Mask.Input(
                    "mask", optional=True, tooltip="Where the sound counts. Black is left to text."
                ),
            ],
            outputs=[sockets.model_output()],
        )

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        adapter: Managed[Adapter] | None,
        embeddings: Embeddings,
        strength: float | Sequence[float] = 1.0,
        start: float = 0.0,
        end: float = 1.0,
        mask: Tensor | None = None,
    ) -> io.NodeOutput:
        return io.NodeOutput(apply(model, adapter, embeddings, strength, start, end, mask))


class MACSApply(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSApply",
            display_name="MACS Apply",
            category=sockets.CATEGORY,
            description="Sound to image in one node: separates a recording, embeds its sources and "
            "feeds them to a Stable Diffusion 1.x model. Downloads its weights on first use.",
            inputs=[
                sockets.model_input(),
                sockets.audio_input(),
                sockets.adapter_input(),
                sockets.strength_input(),
                sockets.window_input(),
                sockets.device_input(),
            ],
            outputs=[sockets.model_output(), sockets.report_output()],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> object:
        return model_files.fingerprint()

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        audio: Mapping[str, Any],
        adapter: str,
        strength: float = 1.0,
        window: float = -1.0,
        device: str = "default",
    ) -> io.NodeOutput:
        separator, clap, loaded_adapter = model_files.load_models(adapter, device)
        sources = MACSSeparate.execute(audio, separator, window).args[0]
        with clap.loaded() as module:
            embeddings = embed(module, sources, host.progress())
        patched = apply(model, loaded_adapter, embeddings, strength)
        return io.NodeOutput(patched, report(embeddings))
