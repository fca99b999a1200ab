"""AudioSet-Eval, from its weak labels, its strong (timed) labels or both."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from macs_core.errors import MACSError
from macs_core.tables import Row, read_table, read_text

from ..entries import Listing, best_moments
from .search import Annotations
from .youtube import Segment, match

log = logging.getLogger(__name__)

_WEAK, _STRONG = "eval_segments.csv", "audioset_eval_strong.tsv"
_SECONDS = 10
_SEGMENT = re.compile(r"([\w-]{11})_(\d{1,9})")  # the start is in milliseconds
_MID = re.compile(r"/\w/\w+")
_NAME_ROW = re.compile(rf'({_MID.pattern})"? *[\t,;|] *"?([^\t";|\r\n]+)')


def list_entries(media: Path, annotations: Path) -> Listing:
    files = Annotations(annotations)
    weak: dict[str, Segment] = {}
    strong: dict[str, Segment] = {}
    tables = files.require(_WEAK, _STRONG)
    names = _class_names(files)
    for path in tables:
        if "strong" in path.name.lower():
            strong = {segment.name: segment for segment in _read_strong(path, names)}
        else:
            weak = {segment.name: segment for segment in _read_weak(path, names)}
    if untimed := len(weak.keys() - strong.keys()):
        log.warning(
            "%d clips are not in %s, so their frames come from the middle.", untimed, _STRONG
        )
    timed = {name: replace(weak.get(name, x), moments=x.moments) for name, x in strong.items()}
    return match(list((weak | timed).values()), media)


def _read_weak(path: Path, names: dict[str, str]) -> Iterable[Segment]:
    columns = dict.fromkeys(("YTID", "start_seconds", "end_seconds", "positive_labels"), ())
    # Spreadsheets overlook this file's quotes, and put each label in a cell of its own.
    for row in read_table(path, columns, list(columns), spills=True):
        mids = _MID.findall(row["positive_labels"])
        if not mids:
            raise row.error("it has no labels of the form /m/09x0r")
        labels = tuple(_name(mid, names, row) for mid in mids)
        yield Segment(row["YTID"], row.seconds("start_seconds"), row.seconds("end_seconds"), labels)


def _read_strong(path: Path, names: dict[str, str]) -> Iterable[Segment]:
    columns = dict.fromkeys(("segment_id", "start_time_seconds", "end_time_seconds", "label"), ())
    events = defaultdict(list)
    for row in read_table(path, columns, list(columns)):
        if not (segment := _SEGMENT.fullmatch(row["segment_id"])):
            raise row.error(f"{row['segment_id']!r:.40} is not of the form ID_MILLISECONDS")
        times = row.seconds("start_time_seconds"), row.seconds("end_time_seconds")
        events[segment[1], int(segment[2]) / 1000].append((_name(row["label"], names, row), *times))
    for (video, start), heard in events.items():
        counts = [
            len({label for label, began, ended in heard if began < second + 1 and ended > second})
            for second in range(_SECONDS)
        ]
        longest_first = sorted(heard, key=lambda event: (event[1] - event[2], event[0]))
        labels = tuple(dict.fromkeys(label for label, _, _ in longest_first))
        yield Segment(video, start, start + _SECONDS, labels, best_moments(counts))


def _class_names(files: Annotations) -> dict[str, str]:
    names: dict[str, str] = {}
    for path in files.find("mid_to_display_name.tsv"):  # it has no header
        names |= {mid: name.strip(" ,") for mid, name in _NAME_ROW.findall(read_text(path))}
    for path in files.find("class_labels_indices.csv"):
        columns = {"mid": (), "display_name": ()}
        names |= {x["mid"]: x["display_name"] for x in read_table(path, columns, list(columns))}
    if not names:
        raise MACSError(
            f"{files.root} has no class names in class_labels_indices.csv or "
            "mid_to_display_name.tsv."
        )
    return names


def _name(mid: str, names: dict[str, str], row: Row) -> str:
    if mid not in names:
        raise row.error(
            f"the class {mid!r:.40} has no name. Weak labels need class_labels_indices.csv, and "
            "strong ones need mid_to_display_name.tsv"
        )
    return names[mid]
