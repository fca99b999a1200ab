"""Reads a table of clips: those of the ten sounds, with their licences and credits."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from unicodedata import normalize

from macs_core.digests import digest, file_digest
from macs_core.errors import MACSError
from macs_core.mini import SOUNDS
from macs_core.tables import read_table

from ..data.entries import split_labels, tidy_labels
from ..data.manifest import Clip
from ..data.sources.table import COLUMNS, SPLITS, Files

_MORE_COLUMNS = {"licence": ("license",), "credit": ("attribution",), "source": ()}
_FREE = re.compile(r"\bcc[ -]?(0|by)\b([ -]?\d\.\d)?|public domain|original recording|[\s:;,()]")
_HELD_OUT = 5  # one recording in this many


@dataclass(frozen=True)
class Listed:
    clip: Clip  # with one label, which is one of the ten sounds
    source: str
    licence: str
    credit: str

    @property
    def is_free(self) -> bool:
        """Whether the licence names CC0, CC BY or the public domain, and nothing else."""
        licence = self.licence.casefold()
        return bool(re.search("cc|public", licence)) and not _FREE.sub("", licence)


def read_clips(table: Path, split: str) -> list[Listed]:
    """The clips of `split` that hold just one of the ten sounds, in the order of their names."""
    listed = sorted(_read(table, split), key=lambda x: (x.clip.id, x.clip.origin))
    if not listed:
        raise MACSError(
            f"{table} has no clip in the split {split} with one of these labels: "
            f"{', '.join(SOUNDS)}."
        )
    return listed


def _read(table: Path, split: str) -> Iterator[Listed]:
    files = Files(table.parent)
    columns = {name: COLUMNS[name] for name in ("file", "labels", "recording", "split")}
    required = ["file", "labels", *([] if split == "all" else ["split"])]
    for row in read_table(table, columns | _MORE_COLUMNS, required):
        labels = tidy_labels(map(_plain, split_labels(row["labels"])))
        wanted = split == "all" or _usual(row["split"]) == _usual(split)
        if not (wanted and len(labels) == 1 and labels[0] in SOUNDS):
            continue
        found = files.find(row["file"])
        if len(found) != 1:
            raise row.error(f"{len(found) or 'no'} files are called {row['file']!r:.200}")
        name, origin = found[0].name, file_digest(found[0])
        group = f"recording {row['recording']}" if row["recording"] else origin
        clip = Clip(name, found[0], group, origin, labels=labels)
        yield Listed(clip, row["source"], row["licence"], row["credit"])


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", normalize("NFKC", text).casefold()))


def _usual(split: str) -> str:
    return SPLITS.get(_plain(split), _plain(split))


def hold_out(clips: Sequence[Clip]) -> list[Clip]:
    """`clips`, with some recordings of each sound moved to the split val."""
    held = set()
    for alike in by_sound(clips):
        held |= set(sorted({clip.group for clip in alike}, key=digest)[1::_HELD_OUT])
    return [replace(clip, split="val") if clip.group in held else clip for clip in clips]


def by_sound(clips: Sequence[Clip]) -> list[list[Clip]]:
    """The clips of each of the ten sounds."""
    alike = [[clip for clip in clips if sound in clip.labels] for sound in SOUNDS]
    if missing := [sound for sound, found in zip(SOUNDS, alike, strict=True) if not found]:
        raise MACSError(f"There is no clip to train on for {', '.join(missing)}.")
    return alike
