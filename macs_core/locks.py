"""Keeps two processes from doing the same job in one folder."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from .errors import MACSError
from .progress import Progress

LOCK = ".lock"


@contextmanager
def owning(folder: Path, doing: str) -> Iterator[None]:
    """Refuse to go on while another process is `doing` the same in `folder`."""
    if not (held := _acquire(folder / LOCK, 0)):
        raise MACSError(f"Another process is {doing} in {folder}.")
    with held:
        yield


@contextmanager
def installing(folder: Path, progress: Progress) -> Iterator[None]:
    """Wait until no other process installs into `folder`. `progress` can interrupt the wait."""
    held = None
    while not held:
        progress(0, 0)
        held = _acquire(folder / ".download.lock", 0.5)
    with held:
        yield


def _acquire(path: Path, seconds: float) -> AbstractContextManager[object] | None:
    from filelock import FileLock, Timeout

    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(path).acquire(timeout=seconds)
    except Timeout:
        return None
