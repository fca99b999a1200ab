"""Options that several commands share."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Any], Any]


class Number(click.FloatRange):
    """A range that also refuses NaN and infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def _together(*decorators: Decorator) -> Decorator:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


FOLDER = click.Path(file_okay=False, path_type=Path)

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object per input.")
models = click.option(
    "--models", type=FOLDER, help="The models folder.  [default: the user's cache folder]"
)
recordings = _together(
    click.argument("inputs", metavar="AUDIO...", nargs=-1, required=True),
    click.option("-o", "--output", type=FOLDER, default=".", help="The folder to write to."),
    models,
    click.option("--start", type=Number(min=0), default=0.0, help="Seconds to skip."),
    click.option("--duration", type=Number(min=0), default=0.0, help="Seconds to read; 0 is all."),
    click.option("--device", help="cpu, cuda, cuda:1, mps...  [default: the GPU, if any]"),
    as_json,
)
listening = _together(
    click.option("--adapter", help="The adapter's name.  [default: AudioSet, if there is one]"),
    click.option(
        "--window",
        type=Number(min=0),
        help="The second at which the window to hear starts.  [default: the most representative]",
    ),
)
