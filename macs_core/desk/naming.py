"""Names sources by the nearest terms of a vocabulary, and writes those into a prompt."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from ..embeddings import Embeddings, Names, Term
from ..errors import MACSError
from ..models.clap import NOISE, ClapAudio, sentence
from ..ranking import NEAR_SILENT_DB, order
from .limits import PHRASES, PLACEHOLDER
from .words import embed_texts

log = logging.getLogger(__name__)

_CHOICES = 8
_CLOSE = 0.6  # of the best cosine; an unseparated recording holds the terms above it


def name(
    embeddings: Embeddings,
    vocabulary: Sequence[Term],
    clap: ClapAudio,
    tower: Callable[[Sequence[str]], Tensor],
    cache: Path | None,
) -> Embeddings:
    """`tower` is the text tower of `clap`. It runs only on words that the folder `cache` lacks."""
    if (embeddings.clap, embeddings.sources.shape[2]) != (clap.config.id, clap.width):
        raise MACSError("These embeddings come from another CLAP than the one that is loaded.")
    texts = [*(sentence(term.label) for term in vocabulary), NOISE]
    table = embed_texts(texts, clap, tower, cache)
    whole = embeddings.sources.shape[1] == 1

    def names_of(scores: list[float], rows: list[int]) -> Names:
        # The separator learned to leave noise in its spare slots. A whole recording has none.
        if rows[0] == len(vocabulary) and not whole:
            return ()
        found = [
            (x, vocabulary[row])
            for x, row in zip(scores, rows, strict=True)
            if row < len(vocabulary)
        ]
        close = [term for x, term in found[1:] if whole and x >= _CLOSE * found[0][0]]
        return (found[0][1], *close)

    # A faint leak of the dog keeps its term, to be muted with the dog. It is never shown or said.
    vectors, names = embeddings.sources, []
    if embeddings.envelope is not None:  # one odd window should not rename a stem
        padded = torch.cat([vectors[:1], vectors, vectors[-1:]])
        vectors = (padded[:-2] + vectors + padded[2:]) / 3
    for sources in vectors:
        scores, rows = (sources @ table.T).topk(min(_CHOICES, len(table)))
        names.append(tuple(map(names_of, scores.tolist(), rows.tolist())))
    return replace(embeddings, names=tuple(names), vocabulary=tuple(vocabulary))


def require_names(embeddings: Embeddings) -> tuple[tuple[Names, ...], ...]:
    if embeddings.names is None:
        raise MACSError("The sources have no names yet. Pass them through MACS Name Sources first.")
    return embeddings.names


def heard(embeddings: Embeddings) -> list[list[Term]]:
    """Each item's different terms, most significant first, without those of muted sources."""
    audible = (embeddings.weights > 0) & (embeddings.levels >= NEAR_SILENT_DB)
    items = zip(require_names(embeddings), audible, order(embeddings), strict=True)
    return [
        list(dict.fromkeys(term for m in slots if counts[m] for term in names[m]))
        for names, counts, slots in items
    ]


def prompts(embeddings: Embeddings, template: str = PLACEHOLDER, count: int = PHRASES) -> list[str]:
    """For each item, `template` with up to `count` phrases at `{sounds}`, or else at its end."""
    if PLACEHOLDER not in template:
        template = f"{template.strip(', ')}, {PLACEHOLDER}"
    texts = []
    for terms, window in zip(heard(embeddings), embeddings.windows, strict=True):
        if not terms:
            log.warning("%s has no sound to put in the prompt.", window)
        phrases = list({term.phrase.lower(): term.phrase for term in terms}.values())[:count]
        listed = " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))
        texts.append(template.replace(PLACEHOLDER, listed).strip(", \n"))
    return texts
