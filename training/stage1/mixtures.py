"""Mixtures of two clips, and how well a separator undoes them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from macs_core.audio.recording import Recording
from macs_core.audio.windows import cut
from macs_core.errors import MACSError
from macs_core.models.separator import Separator, SeparatorConfig

from ..data.manifest import Clip
from ..digests import seed_of
from ..engine.feed import Batch, below
from .losses import best_si_sdr, unseparated_si_sdr

_TRIES = 16  # to find a partner from another recording, or a crop that is no pause
_PAUSE = 0.01  # of the clip's mean power


@dataclass(frozen=True)
class Mixtures:
    clips: Sequence[Clip]
    config: SeparatorConfig

    def __post_init__(self) -> None:
        if len(self.clips) < 2:
            raise MACSError("A mixture needs two clips, and the split has fewer.")

    def __len__(self) -> int:
        return len(self.clips)

    def draw(self, index: int, random: torch.Generator) -> Batch:
        """Clip `index` and a partner: their "numbers" [2], and "clips" [2, T] to be summed."""
        for _ in range(_TRIES):
            partner = (index + 1 + below(len(self) - 1, random)) % len(self)
            if self.clips[partner].group != self.clips[index].group:
                break
        pair = torch.stack([self._window(self.clips[x], random) for x in (index, partner)])
        _, gain = cut(pair.sum(dim=0), 0, self.config.samples)  # the level that inference gives
        return {"clips": pair * gain, "numbers": torch.tensor([index, partner])}

    def fixed(self, count: int, seed: int) -> Iterator[Tensor]:
        """`count` pairs [2, T], which are the same at every call."""
        random = torch.Generator().manual_seed(seed_of(seed, "fixed mixtures"))
        order = torch.randperm(len(self), generator=random)
        for number in range(count):
            yield self.draw(int(order[number % len(self)]), random)["clips"]

    def _window(self, clip: Clip, random: torch.Generator) -> Tensor:
        """A random part of a long clip, or a short one at a random place in silence."""
        samples = Recording.from_file(clip.audio, self.config.rate).samples
        spare, power = self.config.samples - len(samples), samples.var()
        for _ in range(_TRIES):
            before = below(abs(spare) + 1, random) * (1 if spare > 0 else -1)
            window = F.pad(samples, (before, spare - before))  # negative padding crops
            if window.var() >= _PAUSE * min(len(samples) / len(window), 1) * power:
                break
        return window


def si_sdr_gain(separator: Separator, pairs: Iterable[Tensor]) -> float:
    """The mean rise in dB from the mixture to the best grouping of its sources."""
    gains = []
    for pair in pairs:
        sources = separator(pair.sum(dim=0)[None]).cpu()
        gains.append((best_si_sdr(sources, pair[None]) - unseparated_si_sdr(pair[None])).mean())
    return float(torch.stack(gains).mean())
