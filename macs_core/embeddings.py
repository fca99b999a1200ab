"""What CLAP hears in each source."""

from dataclasses import dataclass

import torch
from torch import Tensor

from .audio.windows import Window
from .errors import WeightsError
from .models.clap import ClapAudio
from .progress import Progress, no_progress
from .sources import Sources


@dataclass(frozen=True)
class Embeddings:
    sources: Tensor  # [B, M, D], unit length, one per slot
    mixture: Tensor  # [B, D], unit length
    levels: Tensor  # [B, M], each source's power in dB against the mixture's
    weights: Tensor  # [B, M]; 0 removes a source from the picture
    windows: tuple[Window, ...]
    clap: str  # the id of the CLAP that made them
    separator: str | None = None  # and of the separator, if known


def check_fit(clap: ClapAudio, rate: int, samples: int) -> None:
    """Refuse a separator whose windows, of `samples` at `rate`, `clap` cannot take."""
    front_end = clap.config.front_end
    longest = front_end.samples // front_end.upsampling
    if rate != front_end.input_rate or samples > longest:
        raise WeightsError(
            f"This CLAP takes up to {longest} samples at {front_end.input_rate} Hz, but the "
            f"separator gave {samples} at {rate} Hz."
        )


def embed(clap: ClapAudio, sources: Sources, progress: Progress = no_progress) -> Embeddings:
    check_fit(clap, sources.rate, sources.mixture.shape[1])
    embedded, levels = [], []
    count = len(sources.windows)
    for index in range(count):
        progress(index, count)
        clips = torch.cat([sources.waveforms[index], sources.mixture[index, None]])
        embedded.append(clap(clips).cpu())
        decibels = 10 * clips.var(dim=1).clamp(min=1e-20).log10()
        levels.append(decibels[:-1] - decibels[-1])
    progress(count, count)
    vectors, level = torch.stack(embedded), torch.stack(levels)
    weights = torch.ones_like(level)
    makers = clap.config.id, sources.separator
    return Embeddings(vectors[:, :-1], vectors[:, -1], level, weights, sources.windows, *makers)
