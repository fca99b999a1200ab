"""The `prepare` step."""

import os
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from tqdm import tqdm

from macs_core.errors import MACSError
from macs_core.files import replacing

from ..settings import PrepareSettings
from . import splits
from .entries import Entry, Skipped
from .extract import Extractor
from .manifest import CLIPS_FOLDER, FILE_NAME, Clip, Manifest
from .sources import SOURCES

_SKIPPED = "skipped.txt"
_TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_MOST_THREADS = 8  # each holds a whole recording


def prepare(path: Path, output: Path, settings: PrepareSettings) -> dict[str, Any]:
    """Write the manifest of a folder or table, and return the counts. Without clips, none is."""
    if (output / FILE_NAME).exists() and not settings.overwrite:
        raise MACSError(f"{output / FILE_NAME} exists. Replace it with --overwrite.")
    annotations = settings.annotations or path
    is_table = annotations.is_file() and annotations.suffix.lower() in _TABLES
    name = settings.source or ("csv" if is_table else "folder")
    media = path.parent if path.is_file() and name != "folder" else path
    source = SOURCES[name]
    listing = list(dict.fromkeys(source.list_entries(media, annotations)))
    skipped = [item for item in listing if isinstance(item, Skipped)]
    entries = [item for item in listing if isinstance(item, Entry)]

    seconds = settings.clip_seconds if source.cuts else None
    extract = Extractor(output / CLIPS_FOLDER, seconds, source.drops_poor_pictures)
    results = _extract_all(entries, extract)
    skipped += [item for item in results if isinstance(item, Skipped)]
    keep_splits = not settings.resplit and any(entry.split for entry in entries)
    clips = splits.assign([x for x in results if isinstance(x, Clip)], settings.seed, keep_splits)

    with replacing(output / _SKIPPED) as draft:
        lines = (f"{item.kind}: {item.name}: {item.reason}\n" for item in skipped)
        draft.write_text("".join(lines), encoding="utf-8", errors="backslashreplace")
    if clips:
        Manifest(output / FILE_NAME, name, clips).save()
    return {
        "manifest": str(output / FILE_NAME) if clips else None,
        "listed": len(listing),
        "clips": len(clips),
        "with_pictures": sum(clip.image is not None for clip in clips),
        "with_labels": sum(bool(clip.labels) for clip in clips),
        "splits": dict(Counter(clip.split for clip in clips)),
        "skipped": dict(Counter(item.kind for item in skipped)),
        "skipped_list": str(output / _SKIPPED),
        "errors": [] if clips else [f"{path} gave no usable clip, so no manifest was written."],
    }


def _extract_all(entries: list[Entry], extract: Extractor) -> list[Clip | Skipped]:
    by_file = defaultdict(list)
    for entry in entries:
        by_file[entry.sound.path].append(entry)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    try:
        files = pool.map(extract, by_file.values())
        progress = tqdm(files, "Reading", len(by_file), unit="file", disable=None)
        return [item for results in progress for item in results]
    finally:
        pool.shutdown(cancel_futures=True)
