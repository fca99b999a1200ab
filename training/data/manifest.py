"""The manifest: JSON Lines with a header, then one clip per line."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from macs_core.errors import MACSError
from macs_core.files import replacing

log = logging.getLogger(__name__)

FILE_NAME = "manifest.jsonl"
CLIPS_FOLDER, CACHE_FOLDER = "macs-clips", "macs-cache"  # beside it
FORMAT_VERSION = 1
FOLDS = 5
SPLITS = ("train", "val", "test")

_FOLD = re.compile(r"(not-)?fold-(\d)")
_TEXTS = ("id", "audio", "group", "origin", "caption")
_MALFORMED = (RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Clip:
    id: str
    audio: Path
    group: str  # the video or recording that it is part of; no split divides a group
    origin: str  # the hash of the file that the sound came from
    image: Path | None = None
    labels: tuple[str, ...] = ()
    caption: str = ""
    split: str = "train"
    fold: int = 1


@dataclass(frozen=True)
class Manifest:
    path: Path
    source: str  # the kind of data set, such as "llp"
    clips: Sequence[Clip]

    def select(self, split: str) -> list[Clip]:
        """The clips of "train", "val", "test", "all", "fold-K" or "not-fold-K". May be none."""
        split = split.lower()
        if split in (*SPLITS, "all"):
            return [clip for clip in self.clips if split in (clip.split, "all")]
        fold = _FOLD.fullmatch(split)
        if not fold or not 1 <= int(fold[2]) <= FOLDS:
            raise MACSError(
                f"There is no split {split!r}. Choose train, val, test, all, fold-K or "
                f"not-fold-K, with K from 1 to {FOLDS}."
            )
        return [clip for clip in self.clips if (clip.fold == int(fold[2])) != bool(fold[1])]

    def require(self, split: str, pictures: bool = False) -> list[Clip]:
        """As `select`, but at least one clip, each with its files present."""
        clips = [clip for clip in self.select(split) if clip.image or not pictures]
        if pictures and (rejected := set(filter(_frame_was_deleted, clips))):
            log.warning("Leaving out %d clips whose frames were deleted.", len(rejected))
            clips = [clip for clip in clips if clip not in rejected]
        if not clips:
            what = "clips with pictures" if pictures else "clips"
            raise MACSError(f"The split {split} of {self.path} has no {what}.")
        paths = (x for clip in clips for x in (clip.audio, pictures and clip.image) if x)
        if gone := [path for path in paths if not path.is_file()]:
            raise MACSError(
                f"{len(gone)} files of {self.path} are gone, such as {gone[0]}. "
                "Put them back, or run `prepare --overwrite`."
            )
        return clips

    def first_of(self, *splits: str) -> str:
        """The first of `splits` that has clips, or else the first."""
        return next((split for split in splits if self.select(split)), splits[0])

    def save(self) -> None:
        """Paths inside the manifest's folder are stored relative to it, so that it can move."""
        folder = self.path.parent.resolve()

        def text(path: Path) -> str:
            path = path.resolve()
            return (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()

        header = {"kind": "manifest", "format_version": FORMAT_VERSION, "source": self.source}
        with replacing(self.path) as draft, draft.open("w", encoding="utf-8") as file:
            print(json.dumps(header), file=file)
            for clip in self.clips:
                print(json.dumps(asdict(clip), default=text), file=file)

    @classmethod
    def load(cls, path: Path) -> "Manifest":
        """`path` is the manifest or its folder."""
        path = path / FILE_NAME if path.is_dir() else path
        advice = "`python -m training prepare` writes one."
        if not path.is_file():
            raise MACSError(f"There is no manifest at {path}. {advice}")
        with path.open("rb") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            try:
                header = json.loads(next(lines)[1])
                version, source = int(header["format_version"]), str(header["source"])
            except (*_MALFORMED, ArithmeticError, LookupError, StopIteration) as error:
                raise MACSError(f"{path} is not a manifest. {advice}") from error
            if version > FORMAT_VERSION:
                raise MACSError(f"{path} has format version {version}. Update ComfyUI-MACS.")
            clips = []
            for number, line in lines:
                try:
                    clips.append(_parse(json.loads(line), path.parent))
                except _MALFORMED as error:
                    raise MACSError(f"{path}, line {number}, is damaged: {error}") from error
        return cls(path, source, clips)


def _frame_was_deleted(clip: Clip) -> bool:
    """That is how a user rejects a frame."""
    return bool(clip.image and clip.image.parent.name == CLIPS_FOLDER and not clip.image.exists())


def _parse(row: Any, folder: Path) -> Clip:
    clip = Clip(**row)
    valid = {name: isinstance(getattr(clip, name), str) for name in _TEXTS} | {
        "image": isinstance(clip.image, str | None),
        "labels": isinstance(clip.labels, list | tuple)
        and all(isinstance(label, str) for label in clip.labels),
        "split": clip.split in SPLITS,
        "fold": clip.fold in range(1, FOLDS + 1),
    }
    if wrong := [name for name, fine in valid.items() if not fine]:
        raise ValueError(f"its {wrong[0]} cannot be {getattr(clip, wrong[0])!r:.60}")
    image = folder / clip.image if clip.image else None
    return replace(clip, audio=folder / clip.audio, image=image, labels=tuple(clip.labels))
