"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from .. import mini

Decorator = Callable[[Any], Any]


class Number(click.FloatRange):
    """A range that also refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


class Models(click.Path):
    """A models folder, or the miniature's for the word mini. A folder of that name is ./mini."""

    def __init__(self, to_write: bool = False) -> None:
        super().__init__(file_okay=False, path_type=Path)
        self.to_write = to_write

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value != mini.NAME:
            return super().convert(value, param, ctx)
        if self.to_write:
            self.fail("mini is the miniature, which is complete. For a folder, write ./mini.")
        return mini.FOLDER


def together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


FOLDER = click.Path(file_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per input.")
_CACHE = "[default: the user's cache folder]"
target = click.option("--models", type=Models(to_write=True), help=f"The models folder.  {_CACHE}")
output = click.option("-o", "--output", type=FOLDER, default=".", help="The folder to write to.")
recordings = together(
    click.argument("inputs", metavar="AUDIO...", nargs=-1, required=True),
    click.option(
        "--models", type=Models(), help=f"The models folder, or mini for the miniature.  {_CACHE}"
    ),
    click.option("--start", type=Number(min=0), default=0.0, help="Seconds to skip."),
    click.option("--duration", type=Number(min=0), default=0.0, help="Seconds to read; 0 is all."),
    click.option("--device", help="cpu, cuda, cuda:1, mps...  [default: the GPU, if any]"),
    as_json,
)
window = click.option(
    "--window",
    type=Number(min=0),
    help="The second at which the window to hear starts.  [default: the most representative]",
)
listening = together(
    click.option("--adapter", help="The adapter's name.  [default: AudioSet, if there is one]"),
    window,
)
