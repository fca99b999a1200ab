"""Embeddings whose names, ranks and levels are known."""

import torch
import torch.nn.functional as F

from macs_core.audio.windows import Window
from macs_core.embeddings import Embeddings, Term

DOG, RAIN = Term("barking", "a dog"), Term("heavy rain", "a downpour")
TRAFFIC, THUNDER = Term("traffic", "a busy street"), Term("thunder", "lightning over rain")


def heard(seed=0, count=1, width=24):
    """By rank: traffic, barking, traffic, heavy rain, noise, and a near-silent one."""
    random = torch.Generator().manual_seed(seed)
    axes = torch.linalg.qr(torch.randn(count, width, 7, generator=random)).Q.mT
    cosines = torch.tensor([0.8, 0.9, 0.99, 0.6, 0.7, 0.5])[:, None]
    sources = cosines * axes[:, :1] + (1 - cosines**2).sqrt() * axes[:, 1:]
    return Embeddings(
        F.normalize(sources, dim=-1),
        axes[:, 0],
        torch.tensor([-3.0, -4, -45, -9, -8, -12]).repeat(count, 1),
        torch.ones(count, 6),
        (Window(f"take {seed}", 0.0, 8.0, 8.0),) * count,
        "clap",
        names=(((DOG,), (TRAFFIC,), (), (RAIN,), (TRAFFIC,), ()),) * count,
        vocabulary=(DOG, RAIN, TRAFFIC, THUNDER),
    )
