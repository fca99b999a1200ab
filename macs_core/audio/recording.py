"""A recording as the models hear it: one channel, at the separator's sample rate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import torch
from torch import Tensor

from ..errors import RecordingError
from ..progress import Progress, no_progress
from . import limits
from .decode import Block, read_blocks
from .frames import BLOCK

# Unrelated channels sum to their total power. A sum this far below it has cancelled (-10 dB).
_CANCELLED = 0.1


@dataclass(frozen=True)
class Recording:
    samples: Tensor  # [T], float32, on the CPU
    rate: int
    name: str

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    @classmethod
    def from_file(
        cls,
        path: str | Path,
        rate: int,
        start: float = 0.0,
        duration: float = 0.0,
        progress: Progress = no_progress,
    ) -> "Recording":
        """Read an audio or video file from `start`, for `duration` seconds (0: to the end)."""
        file = Path(path)
        samples = _mix_down(lambda: read_blocks(file, start, duration, progress), rate, file.name)
        return cls(samples, rate, file.name)

    @classmethod
    def from_waveform(
        cls, waveform: Tensor, waveform_rate: int, rate: int, name: str = "audio"
    ) -> "Recording":
        """`waveform` is [channels, T] or [T], floating point with full scale at 1."""
        if waveform.ndim not in (1, 2) or not waveform.is_floating_point():
            raise RecordingError(
                f"{name}: expected floating-point [channels, samples], "
                f"got {waveform.dtype} {list(waveform.shape)}."
            )
        channels = torch.atleast_2d(waveform.detach())
        limits.check_format(name, waveform_rate, len(channels))
        limits.check_duration(name, channels.shape[1] / waveform_rate)
        return cls(
            _mix_down(lambda: waveform_blocks(channels, waveform_rate), rate, name), rate, name
        )


def waveform_blocks(channels: Tensor, rate: int) -> Iterator[Block]:
    """[channels, T] as a file's decoder would give it."""
    for at in range(0, channels.shape[1], BLOCK):
        yield Block(channels[:, at : at + BLOCK].cpu().float().numpy(), rate)


def read_waveform(
    path: Path, start: float = 0.0, duration: float = 0.0, progress: Progress = no_progress
) -> tuple[Tensor, int]:
    """A file's sound as [channels, T] and its own rate. Surround is mixed down to one channel."""
    meter = limits.Meter(path.name)
    parts = []
    for samples, rate in read_blocks(path, start, duration, progress):
        if len(samples) > 2:
            return Recording.from_file(path, rate, start, duration, progress).samples[None], rate
        meter.add(samples)
        _check_size(path.name, meter.length / rate, rate * len(samples))
        parts.append(samples)
    meter.finish()
    return torch.from_numpy(np.concatenate(parts, axis=1)), rate


def _check_size(name: str, seconds: float, values_per_second: int) -> None:
    limits.check_duration(name, seconds, limits.MAX_VALUES / values_per_second)


def _mix_down(blocks: Callable[[], Iterable[Block]], rate: int, name: str) -> Tensor:
    """The mean of the channels at `rate` or, if that cancels them, the loudest one: [T]."""
    meter = limits.Meter(name)
    channel_power: np.ndarray | float = 0.0
    sum_power = 0.0

    def means() -> Iterator[Block]:
        nonlocal channel_power, sum_power
        for samples, source_rate in blocks():
            meter.add(samples)
            _check_size(name, meter.length / source_rate, rate)
            mean = samples.mean(axis=0, keepdims=True)
            if len(samples) > 1:
                channel_power += samples.var(axis=1).astype(np.float64) * mean.size
                sum_power += float(mean.var()) * len(samples) ** 2 * mean.size
            yield Block(mean, source_rate)
        meter.finish()

    mono = _resample(means(), rate)
    if sum_power >= _CANCELLED * np.sum(channel_power):
        return mono
    del mono
    loudest = int(np.argmax(channel_power))
    return _resample((Block(b.samples[loudest, None], b.rate) for b in blocks()), rate)


def _resample(blocks: Iterable[Block], rate: int) -> Tensor:
    """Join mono blocks at `rate` with FFmpeg's resampler, which made the training data too."""
    resampler = av.AudioResampler("flt", "mono", rate)
    output = bytearray()  # grows in place, where a list of parts would be held twice
    length = 0

    def push(samples: np.ndarray, source_rate: int) -> None:
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(samples), "flt", "mono")
        frame.sample_rate = source_rate
        for resampled in resampler.resample(frame):
            output.extend(resampled.to_ndarray().data)

    for samples, source_rate in blocks:
        push(samples, source_rate)
        length += samples.shape[1]
    # Silence pushes the end through the filter, even of a recording shorter than the filter.
    push(np.zeros((1, source_rate // 10), np.float32), source_rate)
    return torch.frombuffer(output, dtype=torch.float32)[
        : max(round(length * rate / source_rate), 1)
    ]
