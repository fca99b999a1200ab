"""The sounds on which a miniature is scored: single clips, and pairs at equal level."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor

from macs_core import MACS, Recording
from macs_core.audio.windows import choose

from ..data.manifest import Clip
from ..digests import seed_of
from ..stage1.excerpts import at_common_level


@dataclass(frozen=True)
class Trial:
    sounds: tuple[str, ...]  # the true classes
    parts: Tensor  # [len(sounds), T], one window of the separator's
    rate: int
    seed: int  # of its picture

    @property
    def recording(self) -> Recording:
        return Recording(self.parts.sum(dim=0), self.rate, " + ".join(self.sounds))


def singles(clips: Sequence[Clip], macs: MACS, seed: int) -> list[Trial]:
    """Each clip's most representative window, which is what `macs generate` hears of it."""
    config = macs.separator.config
    windows = (choose(macs.read(clip.audio), config.samples)[0] for clip in clips)
    return [
        Trial(clip.labels, window[None], config.rate, seed_of(seed, clip.origin))
        for clip, window in zip(clips, windows, strict=True)
    ]


def pairs(trials: Sequence[Trial], most: int, seed: int) -> list[Trial]:
    """Up to `most` random pairs of single `trials` of different classes, none twice."""
    random = torch.Generator().manual_seed(seed_of(seed, "pairs"))
    # Of a large table, a sample has pairs enough.
    pool = [trials[x] for x in torch.randperm(len(trials), generator=random)[: max(most, 1000)]]
    possible = [(a, b) for a, b in combinations(pool, 2) if a.sounds != b.sounds]
    return [
        _mix(*possible[x]) for x in torch.randperm(len(possible), generator=random)[:most].tolist()
    ]


def _mix(first: Trial, second: Trial) -> Trial:
    parts = at_common_level(torch.cat([first.parts, second.parts]))
    return Trial(first.sounds + second.sounds, parts, first.rate, seed_of(first.seed, second.seed))
