"""Seeded 5-fold and 90/10 splits that keep each video on one side."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from scipy.cluster.hierarchy import DisjointSet

from macs_core.digests import digest
from macs_core.errors import MACSError

from .manifest import FOLDS, Clip

_TEST_SHARE = 0.1


def assign(clips: Sequence[Clip], seed: int, keep_splits: bool) -> list[Clip]:
    """`clips` with their folds and, unless `keep_splits`, with a new train and test split."""
    groups = sorted(_groups(clips), key=lambda group: digest(seed, min(c.group for c in group)))
    if keep_splits:
        _check_sides(groups)
    tested = set() if keep_splits else _test_groups([len(group) for group in groups])
    sizes = [0] * FOLDS
    assigned = {}
    for index, group in enumerate(groups):
        fold = sizes.index(min(sizes))
        sizes[fold] += len(group)
        for clip in group:
            split = clip.split if keep_splits else "test" if index in tested else "train"
            assigned[clip] = replace(clip, fold=fold + 1, split=split)
    return [assigned[clip] for clip in clips]


def _groups(clips: Sequence[Clip]) -> list[list[Clip]]:
    """Clips belong together if they name one group, or come from files of the same content."""
    sets = DisjointSet(name for clip in clips for name in (clip.group, clip.origin))
    for clip in clips:
        sets.merge(clip.group, clip.origin)
    members = defaultdict(list)
    for clip in clips:
        members[sets[clip.group]].append(clip)
    return list(members.values())


def _test_groups(sizes: Sequence[int]) -> set[int]:
    """Each group that brings the test side nearer to its share; at least one, of two or more."""
    chosen, missing = set(), _TEST_SHARE * sum(sizes)
    for index, size in enumerate(sizes):
        if size < 2 * missing:
            chosen.add(index)
            missing -= size
    return chosen or ({sizes.index(min(sizes))} if len(sizes) > 1 else set())


def _check_sides(groups: Sequence[Sequence[Clip]]) -> None:
    for first, *others in groups:
        if other := next((clip for clip in others if clip.split != first.split), None):
            raise MACSError(
                f"{first.id} is in {first.split} and {other.id} in {other.split}, but they are "
                "the same recording. Put them on one side, or ignore the given splits with "
                "--resplit."
            )
