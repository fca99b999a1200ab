"""Vocabularies: what CLAP may call a source, and what each of those sounds looks like."""

import re
from collections.abc import Iterable
from pathlib import Path

from ..embeddings import Term
from ..errors import MACSError
from ..tables import read_table, read_text
from ..weights import names
from ..weights.folder import ModelFolder

BUILT_IN = ("everyday", "music")
MAX_TERMS, MAX_LETTERS = 10_000, 300  # the latter of a line

_ARROW = re.compile(r"=>|->|[=→]")
_LIST = re.compile(r"[,;\t]")
_HEADER = re.compile(r"^\W{0,3}(label|sound|phrase|looks like)\W{0,3}[,;\t|]", re.I | re.M)
_COLUMNS = {"label": ("sound", "name", "term"), "phrase": ("looks like", "prompt", "picture")}


def built_in(name: str | None, folder: ModelFolder) -> tuple[Term, ...]:
    """One of ours or, by default, the models folder's own if it has one."""
    own = None if name else folder.files().get(names.VOCABULARY)
    if own:
        return read(own)
    if (name := (name or BUILT_IN[0]).lower()) not in BUILT_IN:
        raise MACSError(f"The vocabulary {name} is no file, and not {' or '.join(BUILT_IN)}.")
    return parse(Path(__file__).with_name(f"{name}.txt").read_text(encoding="utf-8"), name)


def read(path: Path) -> tuple[Term, ...]:
    """A table with a header, or a text as `parse` takes it."""
    text = read_text(path)
    if path.suffix.lower() not in (".csv", ".tsv") and not _HEADER.search(text):
        return parse(text, str(path))
    rows = read_table(path, _COLUMNS, ["label"])
    return _terms(((row.place, row["label"], row["phrase"]) for row in rows), str(path))


def parse(text: str, origin: str = "The vocabulary") -> tuple[Term, ...]:
    """Lines of `label` or `label = phrase`, or one line of labels with commas between them."""
    numbered = enumerate(map(str.strip, text.splitlines()), 1)
    lines = [(f"{origin}, line {n}", x) for n, x in numbered if x and not x.startswith("#")]
    if len(lines) == 1 and not _ARROW.search(text := lines[0][1]):
        lines = [(lines[0][0], label) for label in _LIST.split(text) if label.strip()]
    entries = []
    for place, line in lines:
        label, *phrase = _ARROW.split(line, maxsplit=1)
        if _LIST.search(label.strip()) or _ARROW.search("".join(phrase)):
            raise MACSError(
                f"{place}: {line!r:.60} could be several sounds, or a sound and its "
                "phrase. Write one sound on each line, as in: barking = a dog"
            )
        entries.append((place, label, "".join(phrase)))
    return _terms(entries, origin)


def _terms(entries: Iterable[tuple[str, str, str]], origin: str) -> tuple[Term, ...]:
    """From each entry's place, label and phrase."""
    terms: dict[str, Term] = {}
    for place, *texts in entries:
        label, phrase = (" ".join(text.strip().strip('"“”').split()) for text in texts)
        if label.startswith("```"):  # the fence around a list that was pasted
            continue
        if not label or len(label + phrase) > MAX_LETTERS:
            raise MACSError(f"{place}: needs a sound's name, and at most {MAX_LETTERS} letters.")
        # CLAP tells capitals from small letters, and a spreadsheet's are no part of a sound.
        term = Term(label.lower(), phrase or label.lower())
        if terms.setdefault(term.label, term).phrase.lower() != term.phrase.lower():
            raise MACSError(f"{place}: {label} already has another phrase.")
        if len(terms) > MAX_TERMS:
            raise MACSError(f"{origin} has more than {MAX_TERMS:,} sounds.")
    if not terms:
        raise MACSError(f"{origin} has no sounds.")
    return tuple(terms.values())
