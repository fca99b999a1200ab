"""The pictures that the miniature learns to draw, and their captions."""

from collections.abc import Sequence
from itertools import combinations
from typing import TypeVar

import torch
from PIL import Image

from macs_core.mini import SOUNDS

from ..engine.feed import below
from .pictograms import PAPER, SIDE, phrases, pictogram

ItemT = TypeVar("ItemT")
Box = tuple[int, int, int, int]  # left, top, right and bottom, in pixels

CANVAS = 96  # pixels
CELL = 8  # pixels per latent; pictograms start at its multiples, which keeps a small VAE sharp
MOST = 3  # pictograms in a picture
WHOLE = (0, 0, CANVAS, CANVAS)
JOINTS = (" and ", ", ")


def pick(items: Sequence[ItemT], random: torch.Generator) -> ItemT:
    return items[below(len(items), random)]


def some_sounds(count: int, random: torch.Generator) -> list[str]:
    return [SOUNDS[x] for x in torch.randperm(len(SOUNDS), generator=random)[:count]]


def scatter(boxes: Sequence[Box], random: torch.Generator) -> list[list[int]]:
    """The left and top of a pictogram in each of `boxes`, none over another."""
    while True:
        corners = [
            [low + CELL * below((high - low - SIDE) // CELL + 1, random) for low, high in spans]
            for spans in ((box[::2], box[1::2]) for box in boxes)
        ]
        gaps = (max(abs(a[0] - b[0]), abs(a[1] - b[1])) for a, b in combinations(corners, 2))
        if all(gap >= SIDE for gap in gaps):
            return corners


def compose(sounds: Sequence[str], random: torch.Generator) -> Image.Image:
    """The pictograms of `sounds` at random places."""
    picture = Image.new("RGB", (CANVAS, CANVAS), PAPER)
    for sound, (x, y) in zip(sounds, scatter([WHOLE] * len(sounds), random), strict=True):
        picture.paste(pictogram(sound), (x, y))
    return picture


def random_picture(random: torch.Generator) -> tuple[list[str], Image.Image]:
    sounds = some_sounds(1 + below(MOST, random), random)
    return sounds, compose(sounds, random)


def caption(sounds: Sequence[str], random: torch.Generator) -> str:
    return pick(JOINTS, random).join(pick(phrases(sound), random) for sound in sounds)
