"""Chooses sources by rank or by name, and weights, places or plays them."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches

import torch
from torch import Tensor

from ..embeddings import Embeddings, Term
from ..errors import MACSError
from ..models.attention import hold
from ..ranking import order
from .naming import require_names

log = logging.getLogger(__name__)

MAX_WEIGHT = 10.0

_VERBS = {"mute": 0.0, "no": 0.0, "less": 0.5, "more": 2.0}
_SOLO = ("solo", "only")
_RANK = re.compile(r"-?[0-9]{1,9}")
_FILLERS = {"a", "an", "the"}


def _parts(text: str) -> list[str]:
    return [part for x in re.split(r"[,;\n]", text) if (part := " ".join(x.lower().split()))]


def names_in(which: str) -> list[str]:
    return [part for part in _parts(which) if part != "all" and not _RANK.fullmatch(part)]


def select(embeddings: Embeddings, which: str) -> Tensor:
    """[B, M] flags for ranks from 1, names or "all", with commas between them."""
    chosen = torch.zeros_like(embeddings.weights, dtype=torch.bool)
    for part in _parts(which) or ["all"]:
        if part == "all":
            chosen[:] = True
        elif _RANK.fullmatch(part):
            if not 1 <= int(part) <= chosen.shape[1]:
                raise MACSError(f"There is no rank {part}. Ranks go from 1 to {chosen.shape[1]}.")
            chosen.scatter_(1, order(embeddings)[:, int(part) - 1, None], True)
        else:
            names, terms = require_names(embeddings), matching(embeddings.vocabulary, part)
            chosen |= torch.tensor([[not terms.isdisjoint(x[:1]) for x in row] for row in names])
    return chosen


def matching(vocabulary: Sequence[Term], name: str) -> set[Term]:
    """The terms whose label or phrase is about `name`, or else those that mention it."""
    wanted = _stems(name)
    about = {
        term
        for term in vocabulary
        for text in (term.label, _subject(term.label), _subject(term.phrase))
        if _stems(text)[-len(wanted) :] == wanted
    }
    found = about or {x for x in vocabulary if {*wanted} <= {*_stems(f"{x.label} {x.phrase}")}}
    if not (wanted and found):
        words = {word for x in vocabulary for word in f"{x.label} {x.phrase}".lower().split()}
        hint = "".join(f" Did you mean {x}?" for x in get_close_matches(name[:60], words, 1))
        raise MACSError(f"The vocabulary has no {name!r:.60}.{hint}")
    return found


def _subject(text: str) -> str:
    """It ends with its noun: "fire" of "fire crackling", "lightning" of "lightning over rain"."""
    return re.sub(
        r" (in|on|at|over|under|with|of|by|through)\b.*|(?<!^a)(?<!^an) \w+ing$", "", text.lower()
    )


def _stems(text: str) -> list[str]:
    words = (word for word in re.findall(r"\w+", text.lower()) if word not in _FILLERS)
    return [re.sub(r"(?<=...)(ing|s)$", "", word) for word in words]


def mix(
    embeddings: Embeddings,
    which: str,
    weight: float | Sequence[float] = 1.0,
    solo: bool = False,
    mask: Tensor | None = None,
) -> Embeddings:
    """Multiply the chosen sources' weights, mute the others if `solo`, and hold them to `mask`."""
    chosen = select(embeddings, which)
    factors = torch.tensor([[_checked(x)] for x in torch.tensor(weight).reshape(-1).tolist()])
    if len(factors) not in (1, len(chosen)):
        raise MACSError(f"There are {len(factors)} weights for {len(chosen)} recordings or frames.")
    mixed = _weighted(
        embeddings, embeddings.weights * torch.where(chosen, factors, float(not solo))
    )
    return mixed if mask is None else replace(mixed, places=hold(mixed.places, chosen, mask))


def _weighted(embeddings: Embeddings, weights: Tensor) -> Embeddings:
    if embeddings.weights.any() and not weights.any():
        log.warning("%s: every source is muted.", embeddings.windows[0].name)
    return replace(embeddings, weights=weights)


def instruct(embeddings: Embeddings, text: str) -> Embeddings:
    """Follow instructions such as "less traffic, solo 1, dog=1.5". Ranks are those before any."""
    weights, solos = embeddings.weights.clone(), []
    for verb, which in instructions(text):
        if isinstance(verb, str):
            solos.append(which)
        else:
            weights[select(embeddings, which)] *= verb
    return _weighted(embeddings, weights * select(embeddings, ",".join(solos)))


def instructions(text: str) -> list[tuple[float | str, str]]:
    """Each one's factor, or "solo", and the sources that it names."""
    found: list[tuple[float | str, str]] = []
    for part in _parts(text):
        verb, _, rest = part.partition(" ")
        if given := re.fullmatch(r"(.+?) ?= ?([0-9]*\.?[0-9]+)", part):
            found.append((_checked(float(given[2])), given[1]))
        elif rest and verb in (*_VERBS, *_SOLO):
            found.append((_VERBS.get(verb, "solo"), rest))
        else:
            raise MACSError(
                f"{part!r:.60} is no instruction. Write mute, less, more or solo before a rank or "
                "a name, or give it a weight: rain=0.3"
            )
    return found


def _checked(weight: float) -> float:
    if not 0 <= weight <= MAX_WEIGHT:
        raise MACSError(f"A weight must be 0 to {MAX_WEIGHT:g}, not {weight:g}.")
    return weight


def sound_of(embeddings: Embeddings, which: str) -> Tensor:
    """[B, T]: the chosen sources at their weights. A timeline gives [1, T] of its whole length."""
    if embeddings.sound is None:
        raise MACSError(
            "These embeddings hold no sound. Blended and saved ones never do, and a timeline "
            "only with keep_sound."
        )
    gains = select(embeddings, which) * embeddings.weights
    sound, rate = torch.einsum("bm,bmt->bt", gains, embeddings.sound), embeddings.rate
    spans = [(round(x.start * rate), round(x.end * rate)) for x in embeddings.windows]
    if embeddings.envelope is None:
        return sound[:, : max(end - start for start, end in spans)]
    total, cover = torch.zeros(2, spans[-1][1])
    fade = torch.bartlett_window(sound.shape[1] + 2, periodic=False)[1:-1]
    for (start, end), part in zip(spans, sound, strict=True):
        total[start:end] += (part * fade)[: end - start]
        cover[start:end] += fade[: end - start]
    return (total / cover)[None]
