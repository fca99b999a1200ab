"""A table of the user's own clips."""

from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from macs_core.digests import file_digest
from macs_core.errors import MACSError
from macs_core.pictures import is_image, probe
from macs_core.tables import Row, read_table

from ..entries import Entry, Listing, Part, Skipped, split_labels, tidy_labels
from .search import fold, media_files

COLUMNS = {
    "file": ("filename", "audio", "audio file", "audio path", "file path", "path", "fname", "clip"),
    "labels": ("label", "event labels", "category", "class", "tags"),
    "image": ("picture", "image file", "image path"),
    "caption": ("prompt",),
    "recording": ("group", "video id", "src file"),
    "split": (),
    "start": ("start seconds", "start time"),
    "end": ("end seconds", "end time"),
}
_DISTINCT = 5  # letters; shorter names of recordings, such as "1", recur in unrelated tables
SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "test": "test",
    "testing": "test",
    "eval": "test",
}


def list_entries(media: Path, annotations: Path) -> Listing:
    if not annotations.is_file():
        raise MACSError("Name the table with --annotations, or give it in place of the folder.")
    rows = list(read_table(annotations, COLUMNS, ["file"]))
    has_splits = any(row["split"] for row in rows)
    files, table = Files(media), file_digest(annotations)
    return [_entry(row, files, has_splits, table) for row in rows]


def _entry(row: Row, files: "Files", has_splits: bool, table: str) -> Entry | Skipped:
    if not row["file"]:
        return Skipped(row.place, "missing", "The row names no file.")
    split = SPLITS.get(row["split"].casefold(), "")
    if has_splits and not split:
        raise row.error(f"the split is {row['split']!r:.40}, and must be train, val or test")
    start, end = row.seconds("start"), row.seconds("end")
    if row["end"] and end <= start:
        raise row.error(f"the end, {end:g} s, is not after the start, {start:g} s")
    name = row["file"].replace("\\", "/") + (f"@{start:g}" if start or end else "")
    paths = []
    for written in filter(None, (row["file"], row["image"])):
        found = files.find(written)
        if not found:
            return Skipped(name, "missing", f"{files.root} has no {written}.")
        if len(found) > 1:
            return Skipped(name, "ambiguous", f"{written} could be {found[0]} or {found[1]}.")
        paths += found
    sound = Part(paths[0], start, end and end - start)
    if row["image"]:
        picture: Part | None = Part(paths[1], start)
    else:
        picture = sound if files.probe(paths[0]).video else None
    labels = tidy_labels(split_labels(row["labels"]))
    if recording := row["recording"]:
        group = f"recording {recording}" + (f" of {table}" if len(recording) < _DISTINCT else "")
    else:
        group = files.digest(paths[1]) if row["image"] and not is_image(paths[1]) else ""
    return Entry(name, sound, picture, labels, " ".join(row["caption"].split()), group, split)


class Files:
    """Finds what a cell names, despite backslashes, letter case or a missing folder or suffix."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.digest, self.probe = cache(file_digest), cache(probe)  # many rows may name one file

    def find(self, written: str) -> list[Path]:
        path = PurePosixPath(written.replace("\\", "/"))
        try:
            if (self.root / path).is_file():
                return [self.root / path]
        except OSError:  # such as a name that is too long
            return []
        return self._index.get(fold(str(path)), [])

    @cached_property
    def _index(self) -> dict[str, list[Path]]:
        index = defaultdict(list)
        for name, path in media_files(self.root).items():
            for key in {name, name.removesuffix(path.suffix), path.name, path.stem}:
                index[fold(key)].append(path)
        return index
