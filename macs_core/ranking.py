"""Ranks sources by significance: how alike CLAP finds a source and the whole mixture."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from .embeddings import Embeddings, Term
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
    if embeddings.envelope is not None:  # in a timeline, a rank stays with its stem
        scores = scores.mean(dim=0).expand_as(scores)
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
    if embeddings.parts:
        raise MACSError("Only the sources of one window can be reordered. Do it before combining.")
    moved = replace(embeddings, weights=weights).pick(torch.arange(len(slots)), slots)
    return replace(moved, parts=None)


@dataclass(frozen=True)
class Ranked:
    """One source, as reports and sheets list it."""

    index: int  # its slot, from 0; combined recordings count on
    name: Term | None
    significance: float
    level: float
    weight: float

    @property
    def facts(self) -> list[str]:
        facts = [f"significance {self.significance:.2f}", f"{self.level:.0f} dB"]
        if self.level < NEAR_SILENT_DB:
            facts.append("near-silent")
        if self.weight != 1:
            facts.append(f"weight {self.weight:.2g}" if self.weight else "left out")
        return facts


def ranked(embeddings: Embeddings) -> list[list[Ranked]]:
    """Each item's sources, most significant first."""
    names = embeddings.names
    scores, levels, weights = (
        x.tolist() for x in (significance(embeddings), embeddings.levels, embeddings.weights)
    )
    return [
        [
            Ranked(
                m,
                names[b][m][0]
                if names and names[b][m] and levels[b][m] >= NEAR_SILENT_DB
                else None,
                scores[b][m],
                levels[b][m],
                weights[b][m],
            )
            for m in slots
        ]
        for b, slots in enumerate(order(embeddings).tolist())
    ]


def report(embeddings: Embeddings) -> str:
    """For each recording, the window heard and its sources by rank. Slots count from 1."""
    lines = []
    for window, sources in zip(embeddings.windows, ranked(embeddings), strict=True):
        lines.append(str(window))
        for place, source in enumerate(sources, 1):
            facts = [source.name.label, *source.facts] if source.name else source.facts
            lines.append(f"{place}. slot {source.index + 1}: {', '.join(facts)}")
        lines.append("")
    return "\n".join(lines).rstrip()
