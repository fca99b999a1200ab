"""Decodes the listed media, cuts it into clips and chooses each clip's picture."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from PIL import Image, ImageStat
from scipy.io import wavfile
from torch import Tensor

from macs_core.audio.limits import SILENCE
from macs_core.audio.recording import Recording
from macs_core.digests import bytes_digest, file_digest
from macs_core.errors import RecordingError, SilenceError
from macs_core.files import replacing
from macs_core.pictures import is_image, probe, read_frame, read_image

from .entries import Entry, Part, Skipped
from .manifest import Clip

RATE = 16_000
_DARK = 10  # mean brightness, of 255
_TINY = 128  # pixels on the shorter side
_LONGEST_SIDE = 1280  # of a stored frame
_SHARES = (0.5, 0.3, 0.7)  # of a clip, at which frames are tried until one is not dark


@dataclass(frozen=True)
class Extractor:
    folder: Path  # where cut sounds and frames go, named by their content
    clip_seconds: float | None  # None keeps each entry whole
    drops_poor_pictures: bool

    def __call__(self, entries: Sequence[Entry]) -> list[Clip | Skipped]:
        """`entries` share one sound file, which is decoded once."""
        path = entries[0].sound.path
        first = min(entry.sound.start for entry in entries)
        last = max(entry.sound.start + entry.sound.duration for entry in entries)
        duration = last - first if all(entry.sound.duration for entry in entries) else 0.0
        try:
            samples = Recording.from_file(path, RATE, first, duration).samples
        except RecordingError as error:
            kind = "silent" if isinstance(error, SilenceError) else "unreadable"
            return [Skipped(entry.name, kind, str(error)) for entry in entries]
        origin = file_digest(path)
        results: list[Clip | Skipped] = []
        for entry in entries:
            part = samples[round((entry.sound.start - first) * RATE) :]
            part = part[: round(entry.sound.duration * RATE) or None]
            if len(part):
                results += self._clips(entry, part, origin)
            else:
                reason = f"{path.name} ends before {entry.sound.start:g} s."
                results.append(Skipped(entry.name, "missing", reason))
        return results

    def _clips(self, entry: Entry, samples: Tensor, origin: str) -> Iterator[Clip | Skipped]:
        count = max(round(len(samples) / RATE / self.clip_seconds), 1) if self.clip_seconds else 1
        whole = count == 1 and entry.sound == Part(entry.sound.path)
        in_place = whole and entry.picture != entry.sound and not probe(entry.sound.path).video
        for index in range(count):
            first, last = (len(samples) * x // count for x in (index, index + 1))
            piece, name = samples[first:last], entry.name + (f"#{index + 1}" if count > 1 else "")
            if piece.max() - piece.min() <= 2 * SILENCE:
                yield Skipped(name, "silent", "This part of the recording is silent.")
                continue
            try:
                image = self._picture(entry, name, first / RATE, len(piece) / RATE)
            except RecordingError as error:
                image = Skipped(name, "unreadable", str(error))
            if isinstance(image, Skipped):
                yield image
                continue
            audio = entry.sound.path if in_place else self._store_sound(piece)
            group, split = entry.group or origin, entry.split or "train"
            yield Clip(name, audio, group, origin, image, entry.labels, entry.caption, split)

    def _picture(
        self, entry: Entry, name: str, start: float, seconds: float
    ) -> Path | Skipped | None:
        if entry.picture is None:
            return None
        path = entry.picture.path
        if is_image(path):
            image = read_image(path)
        elif path != entry.sound.path and 0 < probe(path).seconds <= entry.picture.start + start:
            return Skipped(name, "missing", f"{path.name} ends before this part of the sound.")
        else:
            moments = [x for x in entry.moments if x < seconds] or [x * seconds for x in _SHARES]
            image = _first_bright(path, [entry.picture.start + start + x for x in moments])
        if self.drops_poor_pictures and min(image.size) < _TINY:
            return Skipped(name, "tiny", f"Its picture is {image.width} by {image.height} pixels.")
        if self.drops_poor_pictures and _is_dark(image):
            return Skipped(name, "dark", "Its picture is nearly black.")
        if is_image(path):
            return path
        image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
        image.save(buffer := io.BytesIO(), "JPEG", quality=95, subsampling=0)
        return self._store(buffer, ".jpg")

    def _store_sound(self, samples: Tensor) -> Path:
        wavfile.write(buffer := io.BytesIO(), RATE, samples.numpy())  # soundfile's holds the time
        return self._store(buffer, ".wav")

    def _store(self, content: io.BytesIO, suffix: str) -> Path:
        target = self.folder / (bytes_digest(content.getvalue()) + suffix)
        with replacing(target) as draft:
            draft.write_bytes(content.getvalue())
        return target


def _first_bright(video: Path, times: Sequence[float]) -> Image.Image:
    """The first frame that is not dark, or else the first."""
    frames = (read_frame(video, seconds) for seconds in times)
    first = next(frames)
    return next((frame for frame in chain([first], frames) if not _is_dark(frame)), first)


def _is_dark(image: Image.Image) -> bool:
    return ImageStat.Stat(image.convert("L")).mean[0] < _DARK
