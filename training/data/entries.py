"""What a source lists, before any media is decoded."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Part:
    path: Path
    start: float = 0.0
    duration: float = 0.0  # 0: to the end


@dataclass(frozen=True)
class Entry:
    name: str
    sound: Part
    picture: Part | None = None  # an image, or the video to take a frame from
    labels: tuple[str, ...] = ()
    caption: str = ""
    group: str = ""  # empty: the file is a group of its own
    split: str = ""  # empty: the source has no splits
    moments: tuple[float, ...] = ()  # seconds into the clip that are best for its frame


@dataclass(frozen=True)
class Skipped:
    name: str
    kind: str  # "missing", "unreadable", "silent", "dark", "tiny" or "ambiguous"
    reason: str


Listing = list[Entry | Skipped]


def split_labels(text: str) -> list[str]:
    return [label for part in re.split(r"[,;|\n]", text) if (label := part.strip())]


def tidy_labels(labels: Iterable[str]) -> tuple[str, ...]:
    """With spaces for underscores, and each once."""
    return tuple(dict.fromkeys(" ".join(label.replace("_", " ").split()) for label in labels))


def best_moments(counts: list[int]) -> tuple[float, ...]:
    """The middle of each second that has the highest count, those near the clip's middle first."""
    best = [second + 0.5 for second, count in enumerate(counts) if count == max(counts)]
    return tuple(sorted(best, key=lambda moment: abs(moment - len(counts) / 2)))
