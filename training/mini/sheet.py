"""A sheet of spectrograms, each beside the picture that was drawn from it."""

import math
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont, ImageOps

from macs_core import MACS

from .pictures import CANVAS
from .trials import Trial

COLUMNS = 5

_GAP, _CAPTION = 12, 18  # pixels
_RANGE = 70.0  # dB


def draw_sheet(cells: Sequence[tuple[Trial, Image.Image]], macs: MACS) -> Image.Image:
    width, height = 2 * CANVAS + _GAP, _CAPTION + CANVAS + _GAP
    size = COLUMNS * width + _GAP, math.ceil(len(cells) / COLUMNS) * height + _GAP
    sheet = Image.new("RGB", size, "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for number, (trial, picture) in enumerate(cells):
        row, column = divmod(number, COLUMNS)
        x, y = _GAP + column * width, _GAP + row * height
        pen.text((x, y), trial.recording.name, "black", font)
        sheet.paste(_spectrogram(trial, macs), (x, y + _CAPTION))
        sheet.paste(picture, (x + CANVAS, y + _CAPTION))
    return sheet


def _spectrogram(trial: Trial, macs: MACS) -> Image.Image:
    spectrum = macs.separator.spectrum(trial.recording.samples[None])[0].flip(0)
    decibels = 20 * (spectrum.abs() / spectrum.abs().max()).log10()
    grey = Image.fromarray((255 * (1 + decibels / _RANGE).clamp(min=0)).byte().numpy())
    return ImageOps.colorize(grey.resize((CANVAS, CANVAS)), "#100828", "#fff8c0", "#c83c70")
