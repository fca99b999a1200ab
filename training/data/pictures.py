"""Reads pictures, and frames of videos, the way that a viewer shows them."""

from collections.abc import Generator, Iterable
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from macs_core.audio.decode import open_media
from macs_core.errors import RecordingError

SUFFIXES = (".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class Probe:
    sound: bool
    video: bool
    seconds: float  # as the header claims; 0 if it does not say


def is_image(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES


def probe(path: Path) -> Probe:
    """What a file holds. An unreadable one counts as sound, so that reading it names its fault."""
    if is_image(path):
        return Probe(False, False, 0.0)
    try:
        with open_media(path) as container:
            seconds = (container.duration or 0) / av.time_base
            video = bool(_video_streams(container))
            return Probe(bool(container.streams.audio) or not video, video, seconds)
    except RecordingError:
        return Probe(True, False, 0.0)


def read_image(path: Path) -> Image.Image:
    """RGB, upright, and on white where it is transparent."""
    try:
        with Image.open(path) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise RecordingError(f"{path.name}: cannot be read as a picture ({error}).") from error
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def read_frames(path: Path, times: Iterable[float]) -> Generator[Image.Image, None, None]:
    """The frames on show at `times`, in seconds from the start of the video."""
    with open_media(path) as container:
        streams = _video_streams(container)
        if not streams:
            raise RecordingError(f"{path.name}: has no video track that can be decoded.")
        stream = streams[0]
        for seconds in times:
            frame = _frame_at(container, stream, seconds)
            if frame is None:
                raise RecordingError(f"{path.name}: has no readable frame at {seconds:g} s.")
            width = round(frame.width * (stream.sample_aspect_ratio or 1))
            image = frame.to_image().resize((max(width, 1), frame.height))
            yield image.rotate(frame.rotation, expand=True)


def _video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    cover = av.stream.Disposition.attached_pic
    return [x for x in container.streams.video if x.codec_context and not x.disposition & cover]


def _frame_at(
    container: av.container.InputContainer, stream: av.VideoStream, seconds: float
) -> av.VideoFrame | None:
    origin = (container.start_time or 0) / av.time_base
    lead = 0.0
    while True:
        # Broadcast formats have no index, so a seek can land past the key frame that it needs.
        container.seek(int((origin + seconds - lead) * av.time_base))
        shown = later = None
        for frame in container.decode(stream):
            if frame.time is None or frame.time > origin + seconds:
                later = frame
                break
            shown = frame
        if shown or lead > seconds:
            return shown or later
        lead = 4 * lead + 2
