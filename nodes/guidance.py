"""The nodes of volume guidance."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import comfy.model_management as management
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io
from torch import Tensor

from ..macs_core.embeddings import Embeddings
from ..macs_core.errors import MACSError
from ..macs_core.guidance.encoder import JointEncoder, check_support
from ..macs_core.guidance.towers import SECONDS
from ..macs_core.guidance.volume import LOSSES
from ..macs_core.sources import Sources
from ..macs_core.weights import encoders
from . import decoder, host, model_files, sockets
from .anchors import anchors_of, duration_of
from .steer import steer


class MACSGuidanceLoader(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        here = encoders.installed(model_files.model_folder())
        return io.Schema(
            node_id="MACSGuidanceLoader",
            display_name="MACS Guidance Loader",
            category=sockets.CATEGORY,
            description="Loads PE-AV, which embeds sound, pictures and text in one space.",
            inputs=[
                io.Combo.Input(
                    "encoder",
                    options=list(dict.fromkeys([*encoders.PUBLISHED, *here])),
                    tooltip="A folder in models/macs. The published ones are downloaded on first "
                    "use: 3.4 GB for small, 4.1 for base and 8.9 for large.",
                ),
                sockets.device_input("Where the encoder and its decoding run. cpu is slow."),
            ],
            outputs=[
                sockets.EncoderSocket.Output(
                    display_name="encoder", tooltip="For MACS Volume Guidance."
                )
            ],
        )

    @classmethod
    def fingerprint_inputs(cls, encoder: str = "", **inputs: Any) -> object:
        folder = encoders.installed(model_files.model_folder()).get(encoder)
        return folder and [host.stamp(path) for path in sorted(folder.iterdir()) if path.is_file()]

    @classmethod
    def execute(cls, encoder: str, device: str = "default") -> io.NodeOutput:
        check_support()  # before gigabytes are downloaded
        folder = encoders.require(model_files.model_folder(), encoder, host.progress())
        place, _ = host.places(device)
        if place.type == "cpu":
            return io.NodeOutput(JointEncoder(folder))
        make_room = partial(management.free_memory, device=place)
        return io.NodeOutput(JointEncoder(folder, place, make_room))


class MACSVolumeGuidance(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSVolumeGuidance",
            display_name="MACS Volume Guidance",
            category=sockets.CATEGORY,
            description="Steers any image or audio model towards a sound, a video, a picture or "
            "text, with no adapter and no training.",
            inputs=[
                io.Model.Input("model", tooltip="Any image model, or an audio model."),
                sockets.EncoderSocket.Input("encoder", tooltip="From MACS Guidance Loader."),
                io.Vae.Input(
                    "vae", tooltip="The model's own, or its far quicker preview VAE, such as taesd."
                ),
                sockets.strength_input(
                    "How far each step is steered; 0 turns it off. The default has not been tuned "
                    "on real weights."
                ),
                sockets.share_input("start", 0.2, "guidance begins"),
                sockets.share_input("end", 1.0, "it stops. Each guided step takes extra time"),
                io.Combo.Input(
                    "loss",
                    options=list(LOSSES),
                    optional=True,
                    tooltip="volume judges the anchors together, and cosine each by itself.",
                ),
                io.String.Input(
                    "text", multiline=True, optional=True, tooltip="An anchor: what it should be."
                ),
                io.Video.Input("video", optional=True, tooltip="An anchor. Its sound is not used."),
                io.Image.Input(
                    "image", optional=True, tooltip="An anchor. A batch is one video's frames."
                ),
                io.Audio.Input(
                    "audio", optional=True, tooltip="An anchor. A batch steers a batch of latents."
                ),
                io.MultiType.Input(
                    "sources",
                    [sockets.SourcesSocket, sockets.EmbeddingsSocket],
                    optional=True,
                    tooltip="In place of audio, from MACS Separate or, with weights, from MACS Mix "
                    "Sources. Each source is steered towards by itself.",
                ),
            ],
            outputs=[
                io.Model.Output(tooltip="The guided model. Connect it to a sampler."),
                io.Float.Output(
                    display_name="seconds",
                    tooltip="For Empty Latent Audio: the least that covers the video, or 10.",
                ),
            ],
        )

    @classmethod
    def execute(
        cls,
        model: ModelPatcher,
        encoder: JointEncoder,
        vae: Any,
        strength: float = 1.0,
        start: float = 0.2,
        end: float = 1.0,
        loss: str = LOSSES[0],
        text: str = "",
        video: Any = None,
        image: Tensor | None = None,
        audio: Mapping[str, Any] | None = None,
        sources: Sources | Embeddings | None = None,
    ) -> io.NodeOutput:
        if vae is None or vae.first_stage_model is None:
            raise MACSError("This checkpoint has no VAE. Connect one from Load VAE.")
        sigmas, sound = host.sigma_range(model, start, end), decoder.makes_sound(vae)
        seconds = SECONDS if video is None else duration_of(video)
        if sound:
            seconds = decoder.latents_for(vae, seconds) / decoder.latents_per_second(vae)
        if not strength or start == end:
            return io.NodeOutput(model.clone(), seconds)
        anchors = anchors_of(encoder, sound, text, video, image, audio, sources)
        return io.NodeOutput(steer(model, encoder, vae, anchors, strength, sigmas, loss), seconds)
