"""The node that renders a whole recording to a video, a few frames at a time."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import comfy.sample
import folder_paths
from comfy.model_patcher import ModelPatcher
from comfy_api.latest import io, ui
from PIL import Image
from torch import Tensor

from ..macs_core.audio.recording import waveform_blocks
from ..macs_core.desk.frames import Frames
from ..macs_core.desk.video import render
from ..macs_core.digests import tensor_digest
from ..macs_core.errors import MACSError
from ..macs_core.models.adapter import Adapter
from . import folders, host, sockets
from .apply import apply
from .audio import waveform_of
from .host import Managed
from .timeline import latents

_MODEL_FOLDERS = {"ckpt_name": "checkpoints", "lora_name": "loras", "vae_name": "vae"}


class MACSRenderVideo(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSRenderVideo",
            display_name="MACS Render Video",
            category=sockets.CATEGORY,
            description="Draws every frame and saves them as an MP4 with the sound. If it is "
            "stopped, the same workflow goes on where it was.",
            inputs=[
                sockets.FramesSocket.Input("frames", tooltip="From MACS Frames."),
                sockets.audio_input("The video's sound: usually that of the timeline."),
                sockets.model_input(),
                sockets.AdapterSocket.Input("adapter", tooltip="From MACS Loader."),
                io.Conditioning.Input("positive", tooltip="The prompt, which may be empty."),
                io.Conditioning.Input("negative", tooltip="What to steer away from."),
                io.Latent.Input(
                    "latent", tooltip="Gives the size. Its batch size is the frames drawn at once."
                ),
                io.Vae.Input("vae", tooltip="The checkpoint's."),
                io.Sampler.Input("sampler", tooltip="From KSamplerSelect. Ancestral ones flicker."),
                io.Sigmas.Input("sigmas", tooltip="From BasicScheduler."),
                io.Float.Input("cfg", default=7.5, min=0.0, max=100.0, tooltip="As in KSampler."),
                sockets.strength_input(),
                sockets.prefix_input("video/MACS"),
            ],
            hidden=[io.Hidden.prompt, io.Hidden.unique_id],
            is_output_node=True,
        )

    @classmethod
    def execute(
        cls,
        frames: Frames,
        audio: Mapping[str, Any],
        model: ModelPatcher,
        adapter: Managed[Adapter] | None,
        positive: Any,
        negative: Any,
        latent: Mapping[str, Any],
        vae: Any,
        sampler: Any,
        sigmas: Tensor,
        cfg: float,
        strength: float | list[float],
        filename_prefix: str,
    ) -> io.NodeOutput:
        target, progress = folders.output(filename_prefix, ".mp4"), host.progress()
        waveform = waveform_of(audio)[0]
        sound = waveform_blocks(waveform, int(audio["sample_rate"]))

        strengths = strength if isinstance(strength, list) else [strength] * len(frames)
        if len(strengths) != len(frames):
            raise MACSError(f"There are {len(strengths)} strengths for {len(frames)} frames.")

        def draw(span: range) -> list[Image.Image]:
            batch = latents(latent, span)
            empty = comfy.sample.fix_empty_latent_channels(model, batch["samples"])
            samples = comfy.sample.sample_custom(
                apply(model, adapter, frames.embeddings(span), strengths[span.start : span.stop]),
                frames.noise(span, tuple(empty.shape[1:])),
                cfg,
                sampler,
                sigmas,
                positive,
                negative,
                empty,
                noise_mask=batch.get("noise_mask"),
                callback=lambda *_: progress(span.start, len(frames)),
                disable_pbar=True,
                seed=frames.seed,
            )
            pixels = (255 * vae.decode(samples).float().cpu()).round().clamp(0, 255).byte()
            return [Image.fromarray(x) for x in pixels.numpy()]

        # A list makes one graph run several times, so the values count beside the graph.
        line, texts = frames.timeline, [tensor for tensor, _ in [*positive, *negative]]
        values = tensor_digest([waveform, line.weights, sigmas, latent["samples"], *texts])
        models = line.clap, line.separator, adapter and host.stamp(adapter.path)
        graph = _ancestors(cls.hidden.prompt, str(cls.hidden.unique_id))
        identity = graph, models, values, strength, cfg
        path = render(frames, draw, identity, sound, target, len(latent["samples"]), progress)
        return io.NodeOutput(ui=ui.PreviewVideo([folders.saved(path)]))


def _ancestors(prompt: Mapping[str, Any], last: str) -> dict[str, Any]:
    """The nodes that lead to `last`, with their settings and the stamps of the files they read."""
    found: dict[str, Any] = {}
    waiting = [last]
    while waiting:
        if (key := waiting.pop()) in prompt and key not in found:
            node = prompt[key]
            # Our loader's fingerprint covers its whole folder, and changes with a first download.
            stamps = None if node["class_type"] == "MACSLoader" else node.get("is_changed")
            found[key] = node["class_type"], node["inputs"], repr(stamps), _models(node["inputs"])
            waiting += [str(x[0]) for x in node["inputs"].values() if isinstance(x, list) and x]
    return found


def _models(inputs: Mapping[str, Any]) -> list[object]:
    """The stamps of the files that ComfyUI's own loaders name, as those have no fingerprint."""
    named = ((folder, inputs.get(name)) for name, folder in _MODEL_FOLDERS.items())
    paths = (folder_paths.get_full_path(folder, x) for folder, x in named if isinstance(x, str))
    return [host.stamp(Path(path)) for path in paths if path]
