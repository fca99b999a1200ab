"""Credits the recordings that a miniature was trained on."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from macs_core.files import replacing

from .recordings import Listed

_HEADING = (
    "These weights were trained on the recordings below, which were cut, mixed, and changed in\n"
    "speed, tone and level. Each line gives the credit, the licence and the clips' files.\n\n"
)


def write_credits(listed: Sequence[Listed], path: Path) -> None:
    files = defaultdict(list)
    for item in listed:
        files[" ".join(f"{item.credit} | {item.licence}".split())].append(item.clip.id)
    lines = sorted(f"{credit} | {', '.join(names)}\n" for credit, names in files.items())
    with replacing(path) as draft:
        draft.write_text(_HEADING + "".join(lines), encoding="utf-8")
