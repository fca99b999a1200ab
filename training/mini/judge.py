"""Finds pictograms in pixels, by comparing each with every place. Nothing in it is learned."""

from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from macs_core.mini import SOUNDS

from ..stage2.views import pixels
from .pictograms import PAPER, SIDE, pictogram

FOUND = 0.75  # no pictogram scores this on another


@dataclass(frozen=True)
class Sighting:
    sound: str
    score: float  # 1 for an exact copy, 0 for bare paper
    x: int  # of its centre, in pixels
    y: int


def judge(picture: Image.Image) -> list[Sighting]:
    """Each sound's best place, best first. The score is 1 - squared error / that of bare paper."""
    ink = F.pad(_ink(picture), (SIDE // 4,) * 4)[None]  # a pictogram may overhang the edge
    templates = _templates()
    around = F.avg_pool2d(ink.square().sum(dim=1), SIDE, 1, divisor_override=1)
    energies = templates.square().sum(dim=(1, 2, 3))[:, None, None]
    maps = (2 * F.conv2d(ink, templates)[0] - around) / energies
    scores, places = maps.flatten(1).max(dim=1)
    sightings = []
    for sound, score, place in zip(SOUNDS, scores.tolist(), places.tolist(), strict=True):
        y, x = (start + SIDE // 4 for start in divmod(place, maps.shape[2]))
        sightings.append(Sighting(sound, score, x, y))
    return sorted(sightings, key=lambda sighting: -sighting.score)


def found(picture: Image.Image) -> set[str]:
    """The sounds whose pictograms are clearly there."""
    return {sighting.sound for sighting in judge(picture) if sighting.score >= FOUND}


def _ink(picture: Image.Image) -> Tensor:
    """[3, H, W]: how each pixel differs from the paper."""
    return pixels(picture) - pixels(Image.new("RGB", (1, 1), PAPER))


@cache
def _templates() -> Tensor:
    return torch.stack([_ink(pictogram(sound)) for sound in SOUNDS])
