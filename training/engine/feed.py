"""Batches as a function of the step. So any run resumes exactly, on any number of processes."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from ..digests import seed_of
from ..settings import LoopSettings

Batch = dict[str, Tensor]


class Examples(Protocol):
    def __len__(self) -> int: ...

    def draw(self, index: int, random: torch.Generator) -> Batch:
        """One example of clip `index`, with every choice made by `random`."""
        ...


def below(limit: int, random: torch.Generator) -> int:
    return int(torch.randint(limit, (), generator=random))


@dataclass(frozen=True)
class Feed(Dataset[list[Batch]]):
    examples: Examples
    settings: LoopSettings
    process: int = 0
    processes: int = 1

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.settings.batch_size)

    def __len__(self) -> int:
        return self.settings.epochs * self.steps_per_epoch

    def __getitem__(self, step: int) -> list[Batch]:
        """This process's micro-batches. Each example's "seed" is for the model's own draws."""
        seed, size, most = self.settings.seed, self.settings.batch_size, self.settings.micro_batch
        epoch, place = divmod(step, self.steps_per_epoch)
        random = torch.Generator().manual_seed(seed_of(seed, "order", epoch))
        order = torch.randperm(len(self.examples), generator=random)
        by_shape = defaultdict(list)
        for slot in range(self.process, size, self.processes):
            random.manual_seed(seed_of(seed, "example", step, slot))
            # An epoch's last batch is filled up from the start of its order.
            example = self.examples.draw(int(order[(place * size + slot) % len(order)]), random)
            example["seed"] = torch.tensor(below(2**62, random))
            by_shape[tuple(x.shape for x in example.values())].append(example)
        return [
            default_collate(alike[first : first + most])
            for alike in by_shape.values()
            for first in range(0, len(alike), most)
        ]
