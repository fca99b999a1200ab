"""The crops and flips of a clip that stage 2 sees."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

from macs_core.audio.limits import SILENCE
from macs_core.audio.windows import cut

_SHORT_SIDES = (7 / 16, 9 / 16, 11 / 16, 13 / 16, 1.0)  # of the long one, as the authors bucket
_LEAST_SHIFT = 0.02  # of a window or side; crops closer than this would be the same view


def sound_views(samples: Tensor, length: int, count: int) -> Tensor:
    """Up to `count` windows [V, length] of `samples` [T], padded and raised as in inference."""
    spare = max(len(samples) - length, 0)
    starts = [round(place * spare) for place in _places(spare / length, count)]
    heard = [x for x in starts if samples[x : x + length].abs().max() > SILENCE]
    loudest = min(max(int(samples.abs().argmax()) - length // 2, 0), spare)
    return torch.stack([cut(samples, start, length)[0] for start in heard or [loudest]])


def bucket(size: tuple[int, int], resolution: int, multiple: int) -> tuple[int, int]:
    """The width and height, with `resolution` the longer, whose shape is nearest to `size`."""
    ratio = min(_SHORT_SIDES, key=lambda share: abs(math.log(share * max(size) / min(size))))
    short = max(round(ratio * resolution / multiple), 1) * multiple
    return (resolution, short) if size[0] >= size[1] else (short, resolution)


def picture_views(
    image: Image.Image, size: tuple[int, int], count: int, flip: bool
) -> Iterator[Tensor]:
    """Up to `count` crops [3, H, W] of `size`, from -1 to 1. None is stretched."""
    surplus = image.width * size[1] / (image.height * size[0])
    places = _places(max(surplus, 1 / surplus) - 1, math.ceil(count / (1 + flip)))
    views = [(place, mirrored) for place in places for mirrored in range(1 + flip)]
    for place, mirrored in views[:count]:
        crop = ImageOps.fit(image, size, Image.Resampling.BICUBIC, centering=(place, place))
        yield pixels(ImageOps.mirror(crop) if mirrored else crop)


def pixels(picture: Image.Image) -> Tensor:
    """[3, H, W], from -1 to 1."""
    return torch.from_numpy(np.array(picture.convert("RGB"))).permute(2, 0, 1) / 127.5 - 1


def _places(spare: float, most: int) -> list[float]:
    """The middles of equal parts of 0 to 1: as many as give different views, at least one."""
    count = max(min(most, int(spare / _LEAST_SHIFT)), 1)
    return [(part + 0.5) / count for part in range(count)]
