"""How long jobs report progress. A callback stops the job by raising."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the work done and the total, which is 0 when unknown."""


def no_progress(done: int, total: int) -> None:
    """The default callback."""
