"""Separates a recording of any length, following each source across the windows' joins."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from ..progress import Progress, no_progress
from .limits import SILENCE
from .windows import cut, window_starts


def stream_stems(
    samples: Tensor,
    separate: Callable[[Tensor], Tensor],
    length: int,
    progress: Progress = no_progress,
) -> Iterator[Tensor]:
    """Consecutive pieces [M, t] of the stems of `samples` [T]. They sum to `samples`.

    `separate` takes windows [B, length] to sources [B, M, length]. Stems are in the order of the
    first window's slots.
    """
    starts = window_starts(len(samples), length)
    tail = order = None
    for index, start in enumerate(starts):
        progress(index, len(starts))
        mixture, gain = cut(samples, start, length)
        sources = separate(mixture[None])[0, :, : len(samples) - start].cpu() / gain
        if tail is not None:
            shared = tail.shape[1]
            order = _match(tail, sources[:, :shared], order)
            sources = sources[order]
            fade = torch.linspace(0, 1, shared + 2)[1:-1]
            sources[:, :shared] = torch.lerp(tail, sources[:, :shared], fade)
        step = starts[index + 1] - start if index + 1 < len(starts) else length
        yield sources[:, :step]
        tail = sources[:, step:]
    progress(len(starts), len(starts))


def _match(stems: Tensor, sources: Tensor, previous: Tensor | None) -> Tensor:
    """For each stem [M, t], the slot of `sources` [M, t] that continues it: [M]."""
    from scipy.optimize import linear_sum_assignment

    slots = torch.arange(len(stems))
    # The largest total inner product is the smallest total squared difference.
    agreement = stems.double() @ sources.double().T
    # Stems that are silent at the join tell nothing, so they keep the slots they had.
    agreement[slots, slots if previous is None else previous] += SILENCE**2 * stems.shape[1]
    return torch.from_numpy(linear_sum_assignment(agreement.numpy(), maximize=True)[1])
