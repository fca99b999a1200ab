"""Turns the inputs of Volume Guidance into anchors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from comfy_api.latest import InputImpl
from torch import Tensor

from ..macs_core.audio.decode import open_media
from ..macs_core.embeddings import Embeddings
from ..macs_core.errors import MACSError
from ..macs_core.guidance.encoder import JointEncoder
from ..macs_core.guidance.stems import stems_of
from ..macs_core.guidance.volume import Anchors
from ..macs_core.pictures import read_frame
from ..macs_core.sources import Sources
from . import host
from .audio import recordings_of


def anchors_of(
    encoder: JointEncoder,
    sound: bool,
    text: str,
    video: Any,
    image: Tensor | None,
    audio: Mapping[str, Any] | None,
    sources: Sources | Embeddings | None,
) -> list[Anchors]:
    """One for each recording, or else one for all. They steer a `sound`, or else a picture."""
    if audio is not None and sources is not None:
        raise MACSError("Connect either audio or sources to Volume Guidance.")
    shared = [] if video is None else [encoder.video(_frames_of(video, encoder))]
    shared += [] if image is None else [encoder.video(_channels_first(image))]
    shared += [encoder.text(text.strip(), sound)] if text.strip() else []
    if sources is not None:
        items = stems_of(sources)
    elif audio is not None:
        items = [([x], torch.ones(1)) for x in recordings_of(audio, encoder.ear.rate)]
    else:
        return [Anchors.of(shared)]
    anchors, progress = [], host.progress()
    for index, (recordings, weights) in enumerate(items):
        progress(index, len(items))
        heard = torch.stack([encoder.sound(recording) for recording in recordings])
        anchors.append(Anchors.of(shared, heard, weights))
    return anchors


def duration_of(video: Any) -> float:
    if file := _file_of(video):
        with open_media(file):  # ComfyUI's reader would follow a playlist in disguise
            pass
    return video.get_duration()


def _file_of(video: Any) -> Path | None:
    source = video.get_stream_source() if isinstance(video, InputImpl.VideoFromFile) else None
    return Path(source) if isinstance(source, str) else None


def _channels_first(image: Tensor) -> Tensor:
    return image[..., :3].movedim(-1, 1).expand(-1, 3, -1, -1)


def _frames_of(video: Any, encoder: JointEncoder) -> Tensor:
    """[T, 3, H, W]. Of a file, only those frames are held: all of ten seconds can take 7 GB."""
    if not (file := _file_of(video)):
        return _channels_first(video.get_components().images)
    start = video.get_active_trim_window()[0] if hasattr(video, "get_active_trim_window") else 0
    seconds, count, frames, progress = video.get_duration(), encoder.eye.frames, [], host.progress()
    for part in range(count):
        progress(part, count)
        picture = read_frame(file, start + seconds * (part + 0.5) / count)
        frames.append(encoder.eye.fit(_channels_first(host.as_image(picture))))
    return torch.cat(frames)
