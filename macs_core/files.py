"""Listing files, and writing them so that a reader finds all of one or none of it."""

import itertools
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

_LONGEST_STEM = 200  # bytes; file systems allow 255 with the ending


def visible_files(root: Path, follow_links: bool = True) -> dict[str, Path]:
    """The files under `root` at any depth, hidden ones aside, by names with forward slashes."""
    found = {}
    for parent, folders, files in os.walk(root, followlinks=follow_links):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        relative = Path(parent).relative_to(root)
        for name in sorted(name for name in files if not name.startswith(".")):
            found[(relative / name).as_posix()] = Path(parent, name)
    return found


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f".{uuid.uuid4().hex}.part"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def _flush(draft: Path) -> None:
    """A full disk may show only now."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes `target` if the block ends without an error."""
    with _draft(target.parent) as draft:
        yield draft
        _flush(draft)
        draft.replace(target)


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


@contextmanager
def new_files(folder: Path, stem: str, endings: Sequence[str]) -> Iterator[list[Path]]:
    """Yield one path to write per ending. After the block, the list holds their final paths.

    Those are `stem + ending`. If any is taken, the whole set becomes `stem (2) + ending`.
    """
    stem = os.fsencode(stem)[:_LONGEST_STEM].decode(errors="ignore")
    with ExitStack() as stack:
        paths = [stack.enter_context(_draft(folder)) for _ in endings]
        yield paths
        for draft in paths:
            _flush(draft)
        for count in itertools.count(1):
            base = stem if count == 1 else f"{stem} ({count})"
            targets = [folder / (base + ending) for ending in endings]
            if _claim(targets):
                break
        for draft, target in zip(paths, targets, strict=True):
            draft.replace(target)
        paths[:] = targets


def _claim(targets: Sequence[Path]) -> bool:
    """Create all of `targets` or none, so that two processes never get the same name."""
    with ExitStack() as undo:
        for target in targets:
            try:
                target.touch(exist_ok=False)
            except FileExistsError:
                return False
            undo.callback(target.unlink)
        undo.pop_all()
    return True
