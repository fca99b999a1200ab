"""Reads CSV and TSV files as spreadsheets save them."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from .errors import MACSError

MAX_BYTES = 2**29
_DELIMITERS = ",\t;|"
_TITLE_ROWS = 100  # the most rows above a header
_TIME = re.compile(r"(\d+:){0,2}\d*[.,]?\d+([eE][-+]?\d\d?)?|\d+\.")


@dataclass(frozen=True)
class Row:
    place: str  # the file and line, for messages
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        """Empty if the table lacks the column."""
        return self.cells.get(column, "")

    def seconds(self, column: str) -> float:
        """Seconds, with a decimal point or comma, or [h:]m:s. An empty cell is 0."""
        text = self[column] or "0"
        if len(text) > 30 or not _TIME.fullmatch(text):
            raise self.error(f"{column} is {text!r:.40}, which is neither seconds nor m:s")
        parts = reversed(text.replace(",", ".").split(":"))
        return sum(float(part) * 60**place for place, part in enumerate(parts))

    def error(self, problem: str) -> MACSError:
        return MACSError(f"{self.place}: {problem}.")


def read_text(path: Path) -> str:
    """UTF-8, or what its byte order mark says."""
    if path.stat().st_size > MAX_BYTES:
        raise MACSError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MiB.")
    try:
        content = path.read_bytes()
        text = content.decode(json.detect_encoding(content))
        if "\0" in text:
            raise UnicodeError
        return text
    except UnicodeError as error:
        raise MACSError(
            f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).'
        ) from error


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str], spills: bool = False
) -> Iterator[Row]:
    """The rows below the header. `columns` gives each column's other names, best first.

    If the last column `spills`, it takes all the cells that are left.
    """
    lines = io.StringIO(read_text(path), newline="").readlines()
    delimiter, first, header, places = _find_header(path, lines, columns, required)
    for line, cells in _rows(path, lines, delimiter):
        if line <= first or not any(cells) or cells == header:
            continue
        if spills:
            cells[len(header) - 1 :] = [",".join(cells[len(header) - 1 :])]
        if any(cells[len(header) :]):
            raise MACSError(
                f"{path}, line {line}: has more cells than the header. Put a cell that "
                f"contains {delimiter!r} in double quotes."
            )
        found = {name: cells[at] for name, at in places.items() if at < len(cells)}
        yield Row(f"{path}, line {line}", found)


def _rows(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the number of its last line, without the empty cells that end it."""
    parse = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader, line = parse(lines), 0
    try:
        for row in reader:
            if reader.line_num > line + 1:  # an open quote would swallow the rows below it
                next(parse(lines[line : reader.line_num], strict=True))
            cells, line = [cell.strip() for cell in row], reader.line_num
            while cells and not cells[-1]:
                cells.pop()
            yield line, cells
    except csv.Error as error:
        raise MACSError(f"{path}, line {line + 1}: a quote is never closed ({error}).") from error


def _find_header(
    path: Path, lines: Sequence[str], columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> tuple[str, int, list[str], dict[str, int]]:
    """The delimiter, line, cells and column places of the row that names the most columns."""
    top = lines[:_TITLE_ROWS]
    candidates = []
    for (line, content), delimiter in itertools.product(enumerate(top, 1), _DELIMITERS):
        _, cells = next(_rows(path, [content[: 2**16]], delimiter))
        names = [_plain(cell) for cell in cells]
        places = {
            column: found[0]
            for column, others in columns.items()
            if (found := [names.index(x) for x in map(_plain, (column, *others)) if x in names])
        }
        if places.keys() >= set(required):
            candidates.append((delimiter, line, cells, places))
    if not candidates:
        raise MACSError(f"{path} has no header row with the columns {', '.join(required)}.")
    best = _, line, cells, places = max(
        candidates, key=lambda found: (len(found[3]), len(found[2]))
    )
    for at in places.values():
        if sum(_plain(cell) == _plain(cells[at]) for cell in cells) > 1:
            raise MACSError(f"{path}, line {line}: two columns are called {cells[at]}.")
    return best


def _plain(name: str) -> str:
    return re.sub(r"\(.*\)|[\W_]", "", name.casefold())
