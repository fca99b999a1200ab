"""A picture's starting noise."""

import math

import torch
from torch import Tensor


def seeded_noise(shape: tuple[int, ...], seed: int) -> Tensor:
    """Float32 from the CPU: a seed means the same on every device, and in ComfyUI."""
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed % 2**64))


def drifting_noise(shape: tuple[int, ...], seed: int, turns: float) -> Tensor:
    """After each whole turn, the noise of the next seed. In between, it keeps its variance."""
    whole, part = divmod(turns, 1)
    noise, angle = seeded_noise(shape, seed + int(whole)), part * math.pi / 2
    if not part:
        return noise
    return math.cos(angle) * noise + math.sin(angle) * seeded_noise(shape, seed + int(whole) + 1)
