"""A disk that is all but full, for code that runs in this process."""

from contextlib import contextmanager

import pytest


@contextmanager
def room_for(size):
    """Within the block, a write that takes any file past `size` bytes breaks off there."""
    resource = pytest.importorskip("resource", reason="needs POSIX's limits on a process")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    """Every file but the locks, hidden ones too."""
    files = (x for x in folder.rglob("*") if x.is_file() and not x.name.endswith(".lock"))
    return {x.relative_to(folder).as_posix(): x.read_bytes() for x in files}
