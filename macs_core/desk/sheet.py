"""A picture of what was heard: each source's spectrogram, name, significance and level."""

from unicodedata import combining, normalize

import torch
import torch.nn.functional as F
from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

from ..embeddings import Embeddings
from ..ranking import NEAR_SILENT_DB, ranked

_WIDTH, _ROW, _MARGIN = 640, 72, 10  # pixels
_SPECTROGRAM = 280, 64
_RANGE = 70.0  # dB
_FFT = 512
_PAPER, _TEXT, _FAINT, _BAR = "#1e1e24", "#f0f0f0", "#9090a0", "#f0a040"


def spectrograms(sounds: Tensor, size: tuple[int, int]) -> list[Image.Image]:
    """Of `sounds` [N, T], on one scale of level. Low frequencies get more room, as in hearing."""
    taper = torch.hann_window(_FFT)
    power = torch.stft(sounds, _FFT, window=taper, pad_mode="constant", return_complex=True)
    power = F.adaptive_avg_pool1d(power.abs().square(), size[0])
    bins = (torch.linspace(1, 0, size[1]).square() * (_FFT // 2)).round().long()
    decibels = 10 * (power[:, bins] / power.max().clamp(min=1e-30)).log10()
    greys = (255 * (1 + decibels / _RANGE).clamp(min=0)).byte().numpy()
    return [ImageOps.colorize(Image.fromarray(x), "#100828", "#fff8c0", "#c83c70") for x in greys]


def sheet(embeddings: Embeddings, item: int = 0) -> Image.Image:
    one = embeddings.pick(torch.tensor([item]))
    (sources,), (window,) = ranked(one), one.windows
    image = Image.new("RGB", (_WIDTH, 3 * _MARGIN + _ROW * len(sources) + _MARGIN), _PAPER)
    pen, large, small = (
        ImageDraw.Draw(image),
        ImageFont.load_default(20),
        ImageFont.load_default(14),
    )
    pen.text((_MARGIN, _MARGIN - 2), _one_line(str(window)), _FAINT, small)
    pictures = None
    if one.sound is not None:
        length = max(round((window.end - window.start) * one.rate), 1)
        pictures = spectrograms(one.sound[0, :, :length], _SPECTROGRAM)
    left = 2 * _MARGIN + _SPECTROGRAM[0] if pictures else _MARGIN
    for place, source in enumerate(sources):
        top, heard = (
            4 * _MARGIN - 4 + place * _ROW,
            source.weight and source.level >= NEAR_SILENT_DB,
        )
        if pictures:
            image.paste(pictures[source.index], (_MARGIN, top))
        title = source.name.label if source.name else f"slot {source.index + 1}"
        pen.text((left, top), _one_line(f"{place + 1}. {title}"), _TEXT if heard else _FAINT, large)
        pen.text((left, top + 27), ", ".join(source.facts), _FAINT, small)
        reach = (_WIDTH - _MARGIN - left) * min(max(source.significance, 0), 1)
        pen.rectangle((left, top + 52, left + reach, top + 58), _BAR if heard else _FAINT)
    return image


def _one_line(text: str) -> str:
    """Pillow's own font has no accents, so they are dropped; other scripts show as "?"."""
    plain = "".join(x for x in normalize("NFKD", text[:120]) if not combining(x))
    return " ".join(plain.split()).encode("ascii", "replace").decode()
