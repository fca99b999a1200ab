"""Random settings of the mixing desk, each with the picture that it should give."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor

from macs_core.mini import SOUNDS

from .pictograms import phrases
from .pictures import CANVAS, CELL, MOST, WHOLE, Box, pick, scatter

SIDES = 2

_COPIES = (1, 2, 2, 3)  # how many pictograms a picture has, in proportion, if its names are fewer
_PLACED, _MUTED, _PROMPTED = 0.6, 0.15, 0.45  # shares of the takes that have room for it
# How often a mixture's wrong names are shown too. They look much like the doubtful name that is
# often all that a true sound has, and an adapter that learns to drop the one drops the other.
_TRUSTED = 0.5
_UNHEEDED = 0.2  # of the prompts. Were all drawn, they would too often crowd the sound out.
_CUTS = (40, 48, 48, 56)  # where a picture is divided in two, in pixels


@dataclass(frozen=True)
class Take:
    gains: Tensor  # [M]
    held: Tensor  # [SIDES, M]: the stems that are held to each of
    masks: Tensor  # [SIDES, h, w]
    prompt: str
    captions: list[str]  # of all that belongs in each side
    drawn: list[tuple[str, list[int]]]  # each pictogram, with its left and top in pixels


def take(names: Sequence[str], heard: Sequence[str], random: torch.Generator) -> Take:
    """For a mixture of the sounds `heard`, whose stems have `names`."""

    def chance(share: float) -> bool:
        return bool(torch.rand((), generator=random) < share)

    def bearing(sound: str) -> Tensor:
        return torch.tensor([name == sound for name in names])

    def shuffled(sounds: Sequence[str]) -> list[str]:
        return [sounds[x] for x in torch.randperm(len(sounds), generator=random)]

    shown = shuffled([x for x in heard if x in names] or heard)
    gains, held = torch.ones(len(names)), torch.zeros(SIDES, len(names))
    sides, boxes, prompt = [WHOLE] * SIDES, {}, ""
    if len(shown) > 1 and chance(_PLACED):
        sides = _halves(random)
        boxes = dict(zip(shown, sides, strict=False))
        held = torch.stack([*map(bearing, boxes)]).float()
    elif len(heard) > 1 and chance(_TRUSTED):
        shown = shuffled([x for x in SOUNDS if x in names] or heard)[:MOST]
    if len(shown) > 1 and not boxes and chance(_MUTED):
        gains[bearing(shown.pop())] = 0
    if len(shown) < MOST and not boxes and chance(_PROMPTED):
        shown.append(pick([x for x in SOUNDS if x not in (*names, *shown)], random))
        prompt = pick(phrases(shown[-1]), random)
        if chance(_UNHEEDED):
            shown.pop()
    masks = torch.zeros(SIDES, CANVAS // CELL, CANVAS // CELL)
    for mask, (left, top, right, bottom) in zip(masks, sides, strict=True):
        mask[top // CELL : bottom // CELL, left // CELL : right // CELL] = 1
    # A word that stands once also says "only one", and yields to the other half or to a prompt.
    words = MOST if boxes or prompt else max(len(shown), 2)
    belonging = ([x for x in shown if boxes.get(x, side) == side] for side in sides)
    captions = [", ".join(phrases(x)[0] for x in islice(cycle(xs), words)) for xs in belonging]
    drawn = [*islice(cycle(shown), max(len(shown), pick(_COPIES, random)))]
    corners = scatter([boxes.get(sound, WHOLE) for sound in drawn], random)
    return Take(gains, held, masks, prompt, captions, [*zip(drawn, corners, strict=True)])


def _halves(random: torch.Generator) -> list[Box]:
    cut = pick(_CUTS, random)
    upright = [(0, 0, cut, CANVAS), (cut, 0, CANVAS, CANVAS)]
    return pick([upright, [(y, x, bottom, right) for x, y, right, bottom in upright]], random)
