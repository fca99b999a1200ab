"""Reads pictures, and frames of videos, the way that a viewer shows them."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageOps

from .audio.decode import open_media
from .errors import RecordingError

# Pillow refuses HEIC, which is better than FFmpeg taking one of its tiles for the picture.
SUFFIXES = ".avif .bmp .gif .heic .heif .jfif .jpeg .jpg .png .tif .tiff .webp".split()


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


def _upright(path: Path) -> Image.Image:
    try:
        with Image.open(path) as opened:
            return ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise RecordingError(
            f"{path.name}: cannot be read as an image ({error}). Save it as JPEG or PNG."
        ) from error


def read_mask(path: Path) -> np.ndarray:
    """[H, W] from 0 to 1, upright, and black where it is transparent."""
    image = _upright(path)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        return np.array(image, np.float32) / 65535
    return (np.array(image.convert("LA"), np.float32) / 255).prod(axis=2)


def read_image(path: Path) -> Image.Image:
    """RGB, upright, and on white where it is transparent."""
    image = _upright(path)
    if image.mode.startswith("I"):  # 16-bit grey, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")


def read_frame(path: Path, seconds: float) -> Image.Image:
    """The frame on show at `seconds` from the start of the video."""
    # In formats without an index, a seek can fail, or land past the key frame that it needs.
    lead = 0.0
    while (image := _decode_frame(path, seconds - lead, seconds)) is None:
        if lead >= seconds:
            raise RecordingError(f"{path.name}: has no readable frame at {seconds:g} s.")
        lead = 4 * lead + 2
    return image


def _decode_frame(path: Path, start: float, seconds: float) -> Image.Image | None:
    with open_media(path) as container:
        stream = next(iter(_video_streams(container)), None)
        if stream is None:
            raise RecordingError(f"{path.name}: has no video track that can be decoded.")
        origin = (container.start_time or 0) / av.time_base
        shown = None
        with suppress(av.FFmpegError) if start > 0 else nullcontext():
            if start > 0:
                container.seek(int((origin + start) * av.time_base))
            for frame in container.decode(stream):
                if frame.time is None or frame.time > origin + seconds:
                    shown = shown or (None if start > 0 else frame)
                    break
                shown = frame
        if shown is None:
            return None
        width = max(round(shown.width * float(stream.sample_aspect_ratio or 1)), 1)
        return shown.to_image().resize((width, shown.height)).rotate(shown.rotation, expand=True)


def _video_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    cover = av.stream.Disposition.attached_pic
    return [x for x in container.streams.video if x.codec_context and not x.disposition & cover]
