"""What weights were trained on. They get shared, so they hold hashes, never names or paths."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from macs_core.digests import digest
from macs_core.weights.store import blaming, read

from .data.manifest import Clip

_MARK_LENGTH = 14


def describe(source: str, clips: Sequence[Clip], parent: Path | None, kind: str) -> dict[str, Any]:
    """`parent` is the file being fine-tuned, whose clips count too."""
    inherited, complete = _seen(parent, kind) if parent else (set(), True)
    seen = inherited.union(*map(_marks, clips))
    return {"source": source, "clips": len(clips), "seen": sorted(seen), "complete": complete}


def overlap(path: Path, kind: str, clips: Sequence[Clip]) -> dict[str, Any]:
    """How many of `clips` are from a video or recording that the weights were trained on."""
    seen, complete = _seen(path, kind)
    count = sum(not seen.isdisjoint(_marks(clip)) for clip in clips)
    return {"status": "overlaps" if count else "none" if complete else "unknown", "clips": count}


def _marks(clip: Clip) -> set[str]:
    return {digest(name)[:_MARK_LENGTH] for name in (clip.group, clip.origin)}


def _seen(path: Path, kind: str) -> tuple[set[str], bool]:
    record: Mapping[str, Any] = read(path, kind, prefixes=()).training or {}
    with blaming(path):
        return set(record.get("seen", [])), bool(record.get("complete"))
