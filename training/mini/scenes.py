"""Mixtures paired with pictures, as a data set for the ordinary `adapter` step."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch
from scipy.io import wavfile
from tqdm import trange

from macs_core.digests import digest
from macs_core.files import replacing
from macs_core.mini import SOUNDS

from ..data.manifest import FILE_NAME, Clip, Manifest
from ..digests import clips_digest, seed_of
from ..stage1.excerpts import Excerpts, Variety
from .clap import RATE, SAMPLES
from .pictures import MOST, caption, compose, pick, some_sounds
from .recordings import by_sound

_VARIETY = Variety(level=4.0, pitch=3.0, tone=6.0)
_HEARD = (1, 1, 1, 2, 2, 2, 2, 2, 2, 3)  # how many sounds a mixture has, in proportion
_PEAKS = (-24.0, -1.0)  # dBFS


def write_scenes(
    clips: Sequence[Clip], count: int, prompted: float, seed: int, folder: Path
) -> Manifest:
    """`count` scenes of `clips`, in a subfolder named for them. A finished one is reused.

    The share `prompted` of the pictures has one more pictogram, which only the caption names.
    """
    folder /= digest(clips_digest(clips), count, prompted, seed)[:8]
    if (folder / FILE_NAME).exists():
        return Manifest.load(folder)
    alike = dict(zip(SOUNDS, by_sound(clips), strict=True))
    excerpts, scenes = Excerpts(RATE, SAMPLES, _VARIETY), []
    for number in trange(count, desc="Mixing", unit="scene", leave=False, disable=None):
        random = torch.Generator().manual_seed(seed_of(seed, "scene", number))
        prompt_luck, peak_luck = torch.rand(2, generator=random).tolist()
        heard = pick(_HEARD, random)
        sounds = some_sounds(min(heard + (prompt_luck < prompted), MOST), random)
        parts = [pick(alike[sound], random) for sound in sounds[:heard]]
        mixture = torch.stack([excerpts(part, random) for part in parts]).sum(dim=0)
        peak = _PEAKS[0] + peak_luck * (_PEAKS[1] - _PEAKS[0])
        mixture *= 10 ** (peak / 20) / mixture.abs().max()
        audio, image = folder / f"{number}.wav", folder / f"{number}.png"
        with replacing(audio) as draft:
            wavfile.write(draft, RATE, mixture.numpy())
        with replacing(image) as draft:
            compose(sounds, random).save(draft, "PNG")
        labels, words = tuple(sounds[:heard]), caption(sounds[heard:], random)
        # It keeps its first part's group and origin, by which weights record what they saw.
        scenes.append(
            replace(parts[0], id=audio.stem, audio=audio, image=image, labels=labels, caption=words)
        )
    manifest = Manifest(folder / FILE_NAME, "mini", scenes)
    manifest.save()
    return manifest
