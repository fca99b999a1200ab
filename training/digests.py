"""Hashes that seed random draws and recognise data sets."""

from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from macs_core.digests import digest, file_digest

from .data.manifest import Clip


def seed_of(*values: Any) -> int:
    return int(digest(*values)[:15], 16)


def clips_digest(clips: Sequence[Clip]) -> str:
    """Of their sounds, groups and labels."""
    hashing = tqdm(clips, "Hashing", unit="clip", leave=False, disable=None)
    return digest([(file_digest(x.audio), x.group, x.labels) for x in hashing])
