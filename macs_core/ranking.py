"""Ranks sources by significance: how alike CLAP finds a source and the whole mixture."""

from dataclasses import replace

import torch
from torch import Tensor

from .embeddings import Embeddings
from .errors import MACSError

NEAR_SILENT_DB = -30.0  # against the mixture


def significance(embeddings: Embeddings) -> Tensor:
    """[B, M] cosines between each source and its mixture."""
    return torch.cosine_similarity(embeddings.sources, embeddings.mixture[:, None], dim=-1)


def order(embeddings: Embeddings) -> Tensor:
    """[B, M] slots, most significant first.

    A faint leak of the mixture sounds just like it, so near-silent sources come after the others.
    Sources that were already removed come last.
    """
    demotion = (embeddings.levels < NEAR_SILENT_DB) + 2 * (embeddings.weights == 0)
    scores = significance(embeddings) - 3 * demotion  # cosines span less than 3
    return scores.argsort(dim=1, descending=True, stable=True)


def rank(embeddings: Embeddings, keep: int | None = None, reorder: bool = False) -> Embeddings:
    """Remove all but the `keep` most significant sources. Only `reorder` changes their slots."""
    if keep is not None and keep < 1:
        raise MACSError(f"Keep at least one source, not {keep}.")
    slots = order(embeddings)
    weights = embeddings.weights
    if keep is not None:
        weights = weights.scatter(1, slots[:, keep:], 0.0)
    if not reorder:
        return replace(embeddings, weights=weights)
    return replace(
        embeddings,
        sources=embeddings.sources.take_along_dim(slots[..., None], dim=1),
        levels=embeddings.levels.gather(1, slots),
        weights=weights.gather(1, slots),
    )


def report(embeddings: Embeddings) -> str:
    """For each recording, the window heard and its sources by rank. Slots count from 1."""
    lines = []
    scores, slots = significance(embeddings), order(embeddings)
    for item, window in enumerate(embeddings.windows):
        lines.append(str(window))
        for place, slot in enumerate(slots[item].tolist(), 1):
            level = float(embeddings.levels[item, slot])
            lines.append(
                f"{place}. slot {slot + 1}: significance {scores[item, slot]:.2f}, {level:.0f} dB"
                + (", near-silent" if level < NEAR_SILENT_DB else "")
                + ("" if embeddings.weights[item, slot] else ", left out")
            )
        lines.append("")
    return "\n".join(lines).rstrip()
