"""Puts the sources of several recordings side by side, or averages them."""

from collections.abc import Sequence
from dataclasses import replace
from operator import add

import torch
import torch.nn.functional as F
from torch import Tensor

from ..embeddings import Embeddings, Parts
from ..errors import MACSError
from ..models.attention import Place

MAX_SOURCES = 192  # tokens, counting each part of an average


def combine(first: Embeddings, second: Embeddings) -> Embeddings:
    """One recording with the sources of both."""
    a, b = _paired(first, second)
    depth = max(x.token_parts().shares.shape[2] for x in (a, b))
    parts = [_deepened(x.token_parts(), depth) for x in (a, b)]
    counts = a.weights.shape[1], b.weights.shape[1]
    places = [Place(F.pad(x.shares, (0, counts[1])), x.masks) for x in a.places]
    places += [Place(F.pad(x.shares, (counts[0], 0)), x.masks) for x in b.places]
    sound = None
    if a.sound is not None and b.sound is not None and a.sound.shape[2] == b.sound.shape[2]:
        sound = torch.cat([a.sound, b.sound], dim=1)
    return replace(
        _joined(a, b),
        sources=torch.cat([a.sources, b.sources], dim=1),
        mixture=F.normalize(a.mixture + b.mixture, dim=-1),
        levels=torch.cat([a.levels, b.levels], dim=1),
        weights=torch.cat([a.weights, b.weights], dim=1),
        names=a.names and b.names and tuple(map(add, a.names, b.names)),
        places=tuple(places),
        parts=_concatenated(parts, dim=1),
        sound=sound,
    )


def blend(first: Embeddings, second: Embeddings, amount: float = 0.5) -> Embeddings:
    """From `first` at 0 to `second` at 1. Each source turns into the one most like it."""
    from scipy.optimize import linear_sum_assignment

    if not (isinstance(amount, int | float) and 0 <= amount <= 1):
        raise MACSError(f"A blend's amount must be one number from 0 to 1, not {amount!r:.40}.")
    a, b = _paired(first, second)
    if a.weights.shape != b.weights.shape:
        counts = f"{a.weights.shape[1]} and {b.weights.shape[1]}"
        raise MACSError(f"A blend needs equally many sources on both sides, not {counts}.")
    likeness = (a.sources @ b.sources.mT).numpy()
    partners = [linear_sum_assignment(x, maximize=True)[1].tolist() for x in likeness]
    b = b.pick(torch.arange(len(partners)), torch.tensor(partners))
    shares = torch.tensor([1 - amount, amount]).expand(len(partners), 2)
    return average([_joined(a, b), b], shares)


def average(layers: Sequence[Embeddings], shares: Tensor) -> Embeddings:
    """Source by source, the mean of K `layers` by `shares` [B, K]. A muted source adds no token."""
    weights = torch.stack([x.weights for x in layers], dim=2) * shares[:, None]  # [B, M, K]
    total = weights.sum(dim=2)
    say = torch.where(total[..., None] > 0, weights / total[..., None], shares[:, None])

    def mean(values: Sequence[Tensor]) -> Tensor:
        return torch.einsum("bmk,bmk...->bm...", say, torch.stack(list(values), dim=2))

    parts = [x.token_parts() for x in layers]
    parts = [replace(x, shares=x.shares * say[..., k, None]) for k, x in enumerate(parts)]
    places: dict[tuple[int, ...], Place] = {}
    for k, layer in enumerate(layers):
        for place in layer.places:
            before = places[key].shares if (key := tuple(map(id, place.masks))) in places else 0
            places[key] = Place(before + place.shares * say[..., k], place.masks)
    names = None
    if all(named := [x.names for x in layers]):
        leaders = enumerate(say.argmax(dim=2).tolist())
        names = tuple(
            tuple((named[k] or ())[b][m] for m, k in enumerate(row)) for b, row in leaders
        )
    mixture = torch.einsum("bk,kbd->bd", shares, torch.stack([x.mixture for x in layers]))
    return replace(
        layers[0],
        sources=F.normalize(mean([x.sources for x in layers]), dim=-1),
        mixture=F.normalize(mixture, dim=-1),
        levels=10 * mean([10 ** (x.levels / 10) for x in layers]).log10(),
        weights=total,
        names=names,
        places=tuple(places.values()),
        parts=_concatenated(parts, dim=2),
        sound=None,
        envelope=None,
    )


def _paired(first: Embeddings, second: Embeddings) -> tuple[Embeddings, Embeddings]:
    """Both at the larger batch size."""
    both = first, second
    if any(x.envelope is not None for x in both):
        raise MACSError("A timeline cannot be combined or blended, but a batch of its frames can.")
    if (first.clap, first.separator) != (second.clap, second.separator):
        raise MACSError("Both recordings must have gone through the same separator and CLAP.")
    shapes = [x.token_parts().shares.shape for x in both]
    if sum(x[1] for x in shapes) * max(x[2] for x in shapes) > MAX_SOURCES:
        raise MACSError(f"A picture takes up to {MAX_SOURCES} sources, blended ones included.")
    size = max(x[0] for x in shapes)
    if any(x[0] not in (1, size) for x in shapes):
        raise MACSError(f"Batches of {shapes[0][0]} and {shapes[1][0]} cannot be paired.")
    a, b = (x.pick(torch.arange(size) % len(x.weights)) for x in both)
    return a, b


def _joined(a: Embeddings, b: Embeddings) -> Embeddings:
    """`a`, with the titles and vocabularies of both."""
    windows = (
        replace(x, name=f"{x.name} + {y.name}", start=0.0, end=seconds, total=seconds)
        for x, y in zip(a.windows, b.windows, strict=True)
        for seconds in [max(x.end - x.start, y.end - y.start)]
    )
    vocabulary = tuple(dict.fromkeys(a.vocabulary + b.vocabulary))
    return replace(a, windows=tuple(windows), vocabulary=vocabulary)


def _deepened(parts: Parts, depth: int) -> Parts:
    more = 0, depth - parts.shares.shape[2]
    return Parts(
        F.pad(parts.embeddings, (0, 0, *more)), F.pad(parts.slots, more), F.pad(parts.shares, more)
    )


def _concatenated(parts: Sequence[Parts], dim: int) -> Parts:
    return Parts(
        torch.cat([x.embeddings for x in parts], dim),
        torch.cat([x.slots for x in parts], dim),
        torch.cat([x.shares for x in parts], dim),
    )
