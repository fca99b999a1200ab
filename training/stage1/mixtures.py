"""Mixtures of two clips, and how well a separator undoes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from macs_core.audio.windows import cut
from macs_core.errors import MACSError
from macs_core.models.separator import Separator, SeparatorConfig

from ..data.manifest import Clip
from ..digests import seed_of
from ..engine.feed import Batch, below
from .excerpts import Excerpts, Variety
from .losses import best_si_sdr, unseparated_si_sdr

_TRIES = 16  # to find a partner from another recording


@dataclass(frozen=True)
class Mixtures:
    clips: Sequence[Clip]
    config: SeparatorConfig
    variety: Variety = field(default_factory=Variety)

    def __post_init__(self) -> None:
        if len(self.clips) < 2:
            raise MACSError("A mixture needs two clips, and the split has fewer.")

    @cached_property
    def _excerpts(self) -> Excerpts:
        return Excerpts(self.config.rate, self.config.samples, self.variety)

    def __len__(self) -> int:
        return len(self.clips)

    def draw(self, index: int, random: torch.Generator) -> Batch:
        """Clip `index` and a partner: their "numbers" [2], and "clips" [2, T] to be summed."""
        for _ in range(_TRIES):
            partner = (index + 1 + below(len(self) - 1, random)) % len(self)
            if self.clips[partner].group != self.clips[index].group:
                break
        pair = torch.stack([self._excerpts(self.clips[x], random) for x in (index, partner)])
        _, gain = cut(pair.sum(dim=0), 0, self.config.samples)  # the level that inference gives
        return {"clips": pair * gain, "numbers": torch.tensor([index, partner])}

    def fixed(self, count: int, seed: int) -> Iterator[Tensor]:
        """`count` pairs [2, T], which are the same at every call."""
        random = torch.Generator().manual_seed(seed_of(seed, "fixed mixtures"))
        order = torch.randperm(len(self), generator=random)
        for number in range(count):
            yield self.draw(int(order[number % len(self)]), random)["clips"]


def si_sdr_gain(separator: Separator, pairs: Iterable[Tensor]) -> float:
    """The mean rise in dB from the mixture to the best grouping of its sources."""
    gains = [si_sdr_gains(separator(pair.sum(dim=0)[None]).cpu(), pair[None]) for pair in pairs]
    return float(torch.cat(gains).mean())


def si_sdr_gains(sources: Tensor, clips: Tensor) -> Tensor:
    """That rise [B, 2] for `sources` [B, M, T] of the sum of `clips` [B, 2, T]."""
    return best_si_sdr(sources, clips) - unseparated_si_sdr(clips)
