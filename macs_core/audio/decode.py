"""Reads the sound of any audio or video file with PyAV, a block at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from ..errors import RecordingError
from ..progress import Progress, no_progress
from . import limits
from .frames import float_frames

# Before version 19, which dropped this argument, PyAV refuses files whose tags are not UTF-8.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


class Block(NamedTuple):
    samples: np.ndarray  # [channels, samples], float32
    rate: int


def read_blocks(
    path: Path, start: float = 0.0, duration: float = 0.0, progress: Progress = no_progress
) -> Iterator[Block]:
    """The file's sound from `start` for `duration` seconds (0: to the end), at its own rate."""
    if not (0 <= start < math.inf and 0 <= duration < math.inf):
        raise RecordingError(f"{path.name}: start and duration must be 0 or more seconds.")
    with _open_track(path) as (container, track):
        claimed = max((container.duration or 0) / av.time_base - start, 0)
        expected = min(claimed, duration or math.inf)
        if expected > limits.MAX_SECONDS:
            _check_true_duration(path, start)

        position = rate = 0
        for frame in float_frames(container, track, path.name):
            rate = frame.sample_rate
            first = round(start * rate)
            last = first + max(round(duration * rate), 1) if duration else None
            samples = frame.to_ndarray().reshape(frame.samples, -1).T
            kept = samples[:, max(first - position, 0) : None if last is None else last - position]
            position += frame.samples
            limits.check_duration(path.name, (position - first) / rate)
            progress(position // rate, math.ceil(start + expected) if expected else 0)
            if kept.size:
                yield Block(np.ascontiguousarray(kept), rate)
            if last is not None and position >= last:
                return
        if position and position <= first:
            raise RecordingError(
                f"{path.name}: start is {start:g} s, but it lasts only {position / rate:.2f} s."
            )


@contextmanager
def open_media(path: Path) -> Iterator[av.container.InputContainer]:
    """Open any audio or video file. FFmpeg's errors within the block become messages."""
    try:
        if not path.is_file():
            raise RecordingError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
        if not path.stat().st_size:
            raise RecordingError(f"{path.name}: empty file (0 bytes).")
        # A file object and no protocols: a playlist in disguise can open no other file or address.
        with (
            path.open("rb") as file,
            av.open(file, "r", options={"protocol_whitelist": "none"}, **_ANY_TAGS) as container,
        ):
            yield container
    except PermissionError as error:
        raise RecordingError(f"{path.name}: permission to read it was denied.") from error
    except (av.FFmpegError, OSError) as error:
        raise RecordingError(
            f"{path.name}: damaged or incomplete, or not an audio or video file ({error.strerror})."
        ) from error


@contextmanager
def _open_track(path: Path) -> Iterator[tuple[av.container.InputContainer, av.AudioStream]]:
    with open_media(path) as container:
        if not container.streams.audio:
            raise RecordingError(f"{path.name}: has no audio track.")
        tracks = [track for track in container.streams.audio if track.codec_context]
        if not tracks:
            raise RecordingError(f"{path.name}: its audio codec is not supported.")
        # As players do, prefer the track that the file marks as its default.
        default = av.stream.Disposition.default
        yield container, max(tracks, key=lambda track: bool(track.disposition & default))


def check_file(path: Path) -> None:
    """Refuse a file that cannot be opened or has no audio track, without decoding it."""
    with _open_track(path):
        pass


def _check_true_duration(path: Path, start: float) -> None:
    """Headers can be guesses, so add up the packets, without decoding them, before refusing."""
    seconds = -start
    with _open_track(path) as (container, track):
        for packet in container.demux(track):
            seconds += (packet.duration or 0) * float(track.time_base or 0)
            limits.check_duration(path.name, seconds)
