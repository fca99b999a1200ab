"""LLP-multi: the clips of Look, Listen and Parse that have several labels."""

import json
import logging
import re
from pathlib import Path

from macs_core.errors import MACSError
from macs_core.tables import read_table, read_text

from ..entries import Listing, best_moments, split_labels, tidy_labels
from .search import Annotations
from .youtube import Segment, match

log = logging.getLogger(__name__)

_NAME = re.compile(r"([\w-]{11})_(\d+(?:\.\d+)?)_(\d+(?:\.\d+)?)")
_TABLES = ("AVVP_dataset_full.csv", "LLP.csv", "AVVP_train.csv", "AVVP_val_pd.csv")
_COUNTS = ("LLP_train.json", "LLP_eval.json", "LLP_test.json")


def list_entries(media: Path, annotations: Path) -> Listing:
    files = Annotations(annotations)
    counts = {video: x for path in files.find(*_COUNTS) for video, x in _read_counts(path).items()}
    segments = {}
    for path in files.require(*_TABLES, "AVVP_test_pd.csv"):
        columns = {"filename": (), "event_labels": ()}
        for row in read_table(path, columns, list(columns)):
            if not (name := _NAME.fullmatch(row["filename"])):
                raise row.error(f"{row['filename']!r:.40} is not of the form ID_START_END")
            if len(labels := split_labels(row["event_labels"])) > 1:
                moments = best_moments(counts.get(name[1], []))
                segment = Segment(
                    name[1], float(name[2]), float(name[3]), tidy_labels(labels), moments
                )
                segments[segment.name] = segment
    if unknown := sum(not segment.moments for segment in segments.values()):
        log.warning(
            "%d clips are not in the MACS authors' %s, so their frames come from the middle.",
            unknown,
            ", ".join(_COUNTS),
        )
    return match(list(segments.values()), media)


def _read_counts(path: Path) -> dict[str, list[int]]:
    """For each video and second, how many events are both heard and seen."""
    text = read_text(path)
    try:
        return {video: [int(x) for x in counts] for video, counts in json.loads(text).items()}
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise MACSError(f"{path} is not JSON that maps videos to counts: {error}") from error
