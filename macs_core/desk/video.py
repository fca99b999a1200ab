"""Draws frames a few at a time, keeps them on disk, and joins them with their sound."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields
from fractions import Fraction
from heapq import merge
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image

from ..audio.decode import Block
from ..digests import digest
from ..files import new_files, replacing
from ..locks import owning
from ..progress import Progress, no_progress
from .frames import Frames

_RATE = 48_000
_BT601 = 6  # the matrix that FFmpeg converts with; untagged, players would guess


def render(
    frames: Frames,
    draw: Callable[[range], Sequence[Image.Image]],
    identity: Any,
    sound: Iterable[Block],
    target: Path,
    at_once: int = 1,
    progress: Progress = no_progress,
) -> Path:
    """Write an MP4 called `target`, or as `new_files` renames it. The same call resumes it.

    `identity` is any JSON value that changes whenever `draw` would give other pictures.
    """
    settings = [getattr(frames, x.name) for x in fields(frames) if x.name != "timeline"]
    # Tokens differ in their last bits between runs on a GPU, so what they came from names the job.
    folder = target.parent / f".macs-frames-{digest(identity, settings, len(frames))}"
    with owning(folder, "rendering the same video"):
        for first in range(0, len(frames), at_once):
            progress(first, len(frames))
            span = frames.span(first, at_once)
            if not all((folder / f"{number}.png").exists() for number in span):
                for number, picture in zip(span, draw(span), strict=True):
                    with replacing(folder / f"{number}.png") as draft:
                        picture.save(draft, "PNG", compress_level=1)

        def pictures() -> Iterator[Image.Image]:
            for number in range(len(frames)):
                progress(len(frames), len(frames))
                with Image.open(folder / f"{number}.png") as picture:
                    yield picture

        with new_files(target.parent, target.stem, [target.suffix]) as paths:
            _encode(paths[0], pictures(), frames.fps, sound)
    shutil.rmtree(folder, ignore_errors=True)
    return paths[0]


def _encode(
    path: Path, pictures: Iterator[Image.Image], fps: float, sound: Iterable[Block]
) -> None:
    rate = Fraction(fps).limit_denominator(1001)
    try:
        with av.open(str(path), "w", "mp4", options={"movflags": "faststart"}) as container:
            video: Any = container.add_stream("h264", rate, options={"crf": "16"})
            audio: Any = container.add_stream("aac", _RATE, layout="stereo")
            audio.codec_context.bit_rate, encoder = 256_000, video.codec_context
            encoder.colorspace, encoder.pix_fmt = _BT601, "yuv420p"
            shown = (_video_frame(x, number, rate) for number, x in enumerate(pictures))
            first = next(shown)
            encoder.width, encoder.height = first.width, first.height
            container.mux(video.encode(first))
            # In order of time, or the muxer would hold one stream in memory until the other came.
            both: Any = merge(shown, _audio_frames(sound), key=lambda frame: frame.time)
            for frame in both:
                container.mux((video if isinstance(frame, av.VideoFrame) else audio).encode(frame))
            container.mux([*video.encode(None), *audio.encode(None)])
    except av.FFmpegError as error:
        raise OSError(f"Could not write a video to {path.parent}: {error.strerror}") from error


def _video_frame(picture: Image.Image, number: int, rate: Fraction) -> Any:
    frame = av.VideoFrame.from_image(picture)
    frame.pts, frame.time_base = number, 1 / rate
    return frame


def _audio_frames(sound: Iterable[Block]) -> Iterator[Any]:
    """Stereo at one rate. Mono plays on both sides, and surround is mixed down."""
    position = 0
    for rate, blocks in groupby(sound, key=lambda block: block.rate):
        resampler = av.AudioResampler("fltp", "stereo", _RATE)
        for frame in chain((_stereo(block.samples, rate) for block in blocks), [None]):
            for resampled in resampler.resample(frame):
                resampled.pts, resampled.time_base = position, Fraction(1, _RATE)
                position += resampled.samples
                yield resampled


def _stereo(samples: np.ndarray, rate: int) -> Any:
    if len(samples) != 2:
        samples = samples.mean(axis=0, keepdims=True).repeat(2, axis=0)
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "fltp", "stereo")
    frame.sample_rate = rate
    return frame
