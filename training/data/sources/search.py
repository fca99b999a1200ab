"""Finds media and annotation files at any depth."""

import unicodedata
from pathlib import Path

from macs_core.errors import MACSError
from macs_core.files import visible_files

from ..manifest import CACHE_FOLDER, CLIPS_FOLDER

_OTHER_FOLDERS = {CLIPS_FOLDER, CACHE_FOLDER, "__MACOSX"}
_NOT_MEDIA = (
    ".aae .asd .csv .db .ini .json .jsonl .lock .log .lrv .md .npy .part .pdf .pkf .py "
    ".safetensors .srt .thm .tsv .txt .vtt .xlsx .xml .xmp .yaml .yml .zip"
).split()


def fold(name: str) -> str:
    """The same for names that differ only in letter case or in how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()


def media_files(root: Path) -> dict[str, Path]:
    """By their names under `root`. FFmpeg reads so much that only known non-media are left out."""
    if root.is_file():
        return {root.name: root}
    return {
        name: path
        for name, path in visible_files(root).items()
        if path.suffix.lower() not in _NOT_MEDIA and _OTHER_FOLDERS.isdisjoint(name.split("/"))
    }


class Annotations:
    """The files in a folder, or beside a file, by their official names in any letter case."""

    def __init__(self, place: Path) -> None:
        self.root = place if place.is_dir() else place.parent
        self._given = None if place.is_dir() else place
        deepest_first = sorted(visible_files(self.root).values(), key=lambda x: -len(x.parts))
        self._files = {path.name.lower(): path for path in deepest_first}

    def find(self, *names: str) -> list[Path]:
        return [self._files[name.lower()] for name in names if name.lower() in self._files]

    def require(self, *names: str) -> list[Path]:
        """The file that the user named, or else those of `names` that exist."""
        if found := [self._given] if self._given else self.find(*names):
            return found
        raise MACSError(
            f"{self.root} has no {' or '.join(names)}. Name its folder with --annotations."
        )
