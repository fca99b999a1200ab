"""Random windows of clips, varied in ways that leave a sound what it is."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy import fft
from torch import Tensor

from macs_core.audio.recording import Recording

from ..data.manifest import Clip
from ..engine.feed import below

_TRIES = 16  # to find a crop that is no pause
_PAUSE = 0.01  # of the clip's mean power
_KEPT_SAMPLES = 2**25  # 128 MiB, or 35 minutes at 16 kHz: a small set is decoded only once
_RMS = 0.05
_OCTAVES = 8


@dataclass(frozen=True)
class Variety:
    """The most by which each moves up or down. At 0 it stays as it was recorded."""

    level: float = 0.0  # dB, from a power that all excerpts share
    pitch: float = 0.0  # semitones; the speed changes with it
    tone: float = 0.0  # dB, in each octave


@dataclass
class Excerpts:
    rate: int
    length: int
    variety: Variety
    room: int = _KEPT_SAMPLES  # for more decoded samples
    _kept: dict[Path, tuple[Tensor, float]] = field(default_factory=dict)

    def __call__(self, clip: Clip, random: torch.Generator) -> Tensor:
        """[length]: a random part of a long clip, or a short one at a random place in silence."""
        variety = self.variety
        if variety.pitch or variety.tone:
            played = fft.next_fast_len(self.length, real=True)
            speed = 2 ** (_uniform(variety.pitch, random) / 12)
            longest = int(played * 2 ** (variety.pitch / 12))
            span = min(fft.next_fast_len(round(played * speed), real=True), longest)
            window = self._crop(clip, span, random)
            # SciPy keeps its plans for many lengths, which makes it several times as fast as torch.
            spectrum = fft.rfft(window.numpy(), norm="forward")
            spectrum *= _equaliser(len(spectrum), variety.tone, random)
            window = torch.from_numpy(fft.irfft(spectrum, played, norm="forward")[: self.length])
        else:
            window = self._crop(clip, self.length, random)
        if variety.level:
            window = at_common_level(window) * 10 ** (_uniform(variety.level, random) / 20)
        return window

    def _crop(self, clip: Clip, length: int, random: torch.Generator) -> Tensor:
        samples, power = self._decode(clip.audio)
        spare = length - len(samples)
        for _ in range(_TRIES):
            before = below(abs(spare) + 1, random) * (1 if spare > 0 else -1)
            window = F.pad(samples, (before, spare - before))  # negative padding crops
            if window.var() >= _PAUSE * min(len(samples) / length, 1) * power:
                return window
        # The clip is nearly all pause, so its loudest moment is put in the middle.
        before = length // 2 - int(samples.abs().argmax())
        return F.pad(samples, (before, spare - before))

    def _decode(self, path: Path) -> tuple[Tensor, float]:
        """The samples and their power."""
        if path in self._kept:
            return self._kept[path]
        samples = Recording.from_file(path, self.rate).samples
        decoded = samples, float(samples.var())
        if len(samples) <= self.room:
            self._kept[path] = decoded
            self.room -= len(samples)
        return decoded


def at_common_level(samples: Tensor) -> Tensor:
    """[..., T], each at the same power. Silence stays silent."""
    return samples * (_RMS / samples.std(dim=-1, keepdim=True).clamp(min=1e-7))


def _uniform(spread: float, random: torch.Generator) -> float:
    return spread * (2 * float(torch.rand((), generator=random)) - 1)


def _equaliser(bins: int, decibels: float, random: torch.Generator) -> np.ndarray:
    """[bins] gains, on straight lines between a random one for each octave."""
    gains = [10 ** (_uniform(decibels, random) / 20) for _ in range(_OCTAVES)]
    return np.interp(np.arange(bins), bins / 2.0 ** np.arange(_OCTAVES)[::-1], gains)
