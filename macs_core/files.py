"""Listing files, and writing them so that a reader finds all of one or none of it."""

import errno
import itertools
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

_LONGEST_STEM = 200  # bytes; file systems allow 255 with the ending
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def visible_files(root: Path, follow_links: bool = True) -> dict[str, Path]:
    """The files under `root` at any depth, hidden ones aside, by names with forward slashes."""
    found = {}
    for parent, folders, files in os.walk(root, followlinks=follow_links):
        visible = (name for name in folders if not name.startswith("."))
        folders[:] = sorted(name for name in visible if not _leads_back(Path(parent, name)))
        relative = Path(parent).relative_to(root)
        for name in sorted(name for name in files if not name.startswith(".")):
            found[(relative / name).as_posix()] = Path(parent, name)
    return found


def _leads_back(folder: Path) -> bool:
    """A link to a folder that holds it would list the same files again and again."""
    return folder.is_symlink() and any(map(folder.samefile, folder.absolute().parents))


@contextmanager
def writing_to(folder: str | Path) -> Iterator[None]:
    """The system's error for a full disk does not say which disk."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise OSError(f"Could not write to {folder}: {error.strerror}.") from error


@contextmanager
def _drafts(folder: Path, count: int) -> Iterator[list[Path]]:
    """Hidden paths in `folder`. Those that the block does not rename are deleted."""
    drafts = [folder / f".{uuid.uuid4().hex}.part" for _ in range(count)]
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            yield list(drafts)
        finally:
            for draft in drafts:
                draft.unlink(missing_ok=True)


def flush(*paths: Path) -> None:
    """A full disk may show only now."""
    for path in paths:
        with path.open("rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def replacing_all(folder: Path, names: Sequence[str]) -> Iterator[list[Path]]:
    """Yield a path to write for each of `names`. None takes its name unless all are written."""
    with _drafts(folder, len(names)) as drafts:
        yield drafts
        flush(*drafts)
        for draft, name in zip(drafts, names, strict=True):
            draft.replace(folder / name)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write. It becomes `target` if the block ends without an error."""
    with replacing_all(target.parent, [target.name]) as (draft,):
        yield draft


def copy_file(source: Path, target: Path) -> None:
    with replacing(target) as draft:
        shutil.copyfile(source, draft)


@contextmanager
def new_files(folder: Path, stem: str, endings: Sequence[str]) -> Iterator[list[Path]]:
    """Yield one path to write per ending. After the block, the list holds their final paths.

    Those are `stem + ending`. If any is taken, the whole set becomes `stem (2) + ending`.
    """
    stem = os.fsencode(stem)[:_LONGEST_STEM].decode(errors="ignore")
    with _drafts(folder, len(endings)) as paths:
        yield paths
        flush(*paths)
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
