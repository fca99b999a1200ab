"""A sheet of spectrograms, each beside the picture that was drawn from it."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from macs_core.desk.sheet import spectrograms

from .pictures import CANVAS
from .trials import Trial

COLUMNS = 5

_GAP, _CAPTION = 12, 18  # pixels


def draw_sheet(cells: Sequence[tuple[Trial, Image.Image]]) -> Image.Image:
    width, height = 2 * CANVAS + _GAP, _CAPTION + CANVAS + _GAP
    size = COLUMNS * width + _GAP, math.ceil(len(cells) / COLUMNS) * height + _GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (trial, picture) in enumerate(cells):
        row, column = divmod(number, COLUMNS)
        x, y = _GAP + column * width, _GAP + row * height
        pen.text((x, y), trial.recording.name, "black", font)
        sheet.paste(
            spectrograms(trial.recording.samples[None], (CANVAS, CANVAS))[0], (x, y + _CAPTION)
        )
        sheet.paste(picture, (x + CANVAS, y + _CAPTION))
    return sheet
