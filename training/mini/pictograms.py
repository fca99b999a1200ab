"""The miniature's ten pictograms, drawn on a square of 100 units."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from PIL import Image, ImageDraw

SIDE = 32  # pixels
PAPER = (250, 247, 240)

_UNIT = 4  # pixels per unit, before the drawing is reduced
_INK, _WHITE = "#20202a", "#ffffff"


class _Pen:
    """Each shape takes a colour, and then x and y in turn."""

    def __init__(self, image: Image.Image) -> None:
        self.draw = ImageDraw.Draw(image)

    def oval(self, colour: str, *box: float) -> None:
        self.draw.ellipse([x * _UNIT for x in box], colour)

    def dot(self, colour: str, x: float, y: float, radius: float) -> None:
        self.oval(colour, x - radius, y - radius, x + radius, y + radius)

    def box(self, colour: str, *box: float, radius: float = 0) -> None:
        self.draw.rounded_rectangle([x * _UNIT for x in box], radius * _UNIT, colour)

    def shape(self, colour: str, *points: float) -> None:
        self.draw.polygon([x * _UNIT for x in points], colour)

    def line(self, colour: str, *points: float, width: int = 7) -> None:
        self.draw.line([x * _UNIT for x in points], colour, width * _UNIT)
        for x, y in zip(points[::2], points[1::2], strict=True):
            self.dot(colour, x, y, width / 2)


def _dog(pen: _Pen) -> None:
    pen.oval("#b87838", 20, 12, 80, 88)
    for x in (4, 72):
        pen.oval("#5c3414", x, 14, x + 24, 70)
    pen.oval("#f2dcb8", 33, 50, 67, 86)
    pen.box("#e85868", 44, 74, 56, 95, radius=6)
    pen.oval(_INK, 40, 53, 60, 68)
    for x in (39, 61):
        pen.dot(_INK, x, 39, 5.5)


def _rain(pen: _Pen) -> None:
    for x, y, radius in ((23, 38, 17), (49, 28, 23), (77, 38, 17)):
        pen.dot("#75829a", x, y, radius)
    pen.box("#75829a", 23, 36, 77, 55)
    for x in (28, 54, 80):
        pen.line("#1c54f0", x, 67, x - 9, 91, width=9)


def _waves(pen: _Pen) -> None:
    for y, colour in ((22, "#20c8d0"), (50, "#089cb8"), (78, "#046c98")):
        points = [(x, y + 8 * math.sin(x / 6.7)) for x in range(10, 91, 2)]
        pen.line(colour, *(part for point in points for part in point), width=13)


def _baby(pen: _Pen) -> None:
    for x, y, radius in ((50, 55, 39), (11, 57, 8), (89, 57, 8)):
        pen.dot("#f89cb4", x, y, radius)
    pen.line("#7c3c20", 50, 25, 44, 14, 52, 7, 59, 12, width=6)
    pen.oval("#901030", 37, 61, 63, 85)
    for side in (-1, 1):
        pen.line(_INK, 50 + 10 * side, 45, 50 + 24 * side, 48, width=6)
        pen.dot("#38a0f8", 50 + 26 * side, 63, 6.5)


def _clock(pen: _Pen) -> None:
    pen.dot(_INK, 50, 50, 45)
    pen.dot(_WHITE, 50, 50, 35)
    pen.line(_INK, 50, 24, 50, 50, 68, 60, width=8)


def _sneeze(pen: _Pen) -> None:
    pen.dot("#f4d018", 35, 46, 32)
    pen.shape("#f4d018", 58, 28, 76, 47, 60, 54)
    pen.line(_INK, 36, 28, 50, 36, 36, 42, width=6)
    pen.dot(_INK, 52, 61, 8)
    for x, y in ((93, 58), (90, 78), (74, 92)):
        pen.line("#58b828", (x + 52) / 2, (y + 61) / 2, x, y)


def _helicopter(pen: _Pen) -> None:
    pen.line(_INK, 24, 17, 94, 17)
    pen.line(_INK, 60, 17, 60, 84)
    pen.line(_INK, 38, 85, 88, 85)
    pen.shape("#1c8438", 5, 32, 15, 32, 21, 45, 50, 42, 50, 64, 9, 56)
    pen.oval("#1c8438", 34, 29, 95, 74)
    pen.shape("#b8ecff", 67, 37, 80, 40, 88, 53, 67, 53)


def _chainsaw(pen: _Pen) -> None:
    for x in range(48, 90, 13):
        pen.shape(_INK, x, 48, x + 4, 36, x + 11, 48, x + 11, 68, x + 7, 80, x, 68)
    pen.box("#98a0a8", 36, 46, 97, 70, radius=12)
    pen.line(_INK, 10, 44, 14, 20, 36, 20, 39, 44, width=8)
    pen.box("#f88808", 3, 38, 46, 80, radius=8)
    pen.dot(_INK, 24, 59, 8)


def _rooster(pen: _Pen) -> None:
    for x, y in ((8, 44), (12, 25), (28, 19)):
        pen.line("#38207c", 36, 56, x, y, width=11)
    for x in (44, 60):
        pen.line("#e8a008", x, 72, x, 93, x + 7, 93, width=6)
    for x, y in ((64, 12), (75, 10), (81, 41)):
        pen.dot("#f01820", x, y, 7.5)
    pen.shape("#e8a008", 80, 20, 98, 28, 80, 35)
    pen.oval("#9c40c8", 23, 42, 79, 80)
    pen.box("#9c40c8", 58, 15, 82, 64, radius=12)
    pen.dot(_WHITE, 73, 26, 4)


def _fire(pen: _Pen) -> None:
    pen.oval("#ec2c10", 16, 38, 84, 96)
    pen.shape("#ec2c10", 16, 66, 20, 26, 34, 40, 52, 2, 68, 38, 80, 24, 84, 66)
    pen.oval("#ffd428", 34, 62, 66, 93)
    pen.shape("#ffd428", 35, 72, 51, 42, 65, 72)


@dataclass(frozen=True)
class _Design:
    draw: Callable[[_Pen], None]
    phrases: tuple[str, ...]  # by which a prompt may ask for it, beside its sound's name


_DESIGNS = {
    "baby cry": _Design(_baby, ("a baby", "baby")),
    "chainsaw": _Design(_chainsaw, ("a chainsaw",)),
    "clock tick": _Design(_clock, ("a clock", "clock")),
    "dog bark": _Design(_dog, ("a dog", "dog")),
    "fire crackling": _Design(_fire, ("a fire", "fire")),
    "helicopter": _Design(_helicopter, ("a helicopter",)),
    "person sneeze": _Design(_sneeze, ("a sneeze", "sneeze")),
    "rain": _Design(_rain, ("the rain",)),
    "rooster": _Design(_rooster, ("a rooster",)),
    "sea waves": _Design(_waves, ("waves", "the sea")),
}


def phrases(sound: str) -> tuple[str, ...]:
    return (*_DESIGNS[sound].phrases, sound)


@cache
def pictogram(sound: str) -> Image.Image:
    image = Image.new("RGB", (100 * _UNIT,) * 2, PAPER)
    _DESIGNS[sound].draw(_Pen(image))
    return image.resize((SIDE, SIDE), Image.Resampling.BOX)
