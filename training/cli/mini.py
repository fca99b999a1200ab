"""`python -m training mini`."""

from pathlib import Path
from typing import Any

import click

from macs_core.cli.options import FOLDER

from ..settings import BuildSettings, ScoreSettings
from . import options
from .report import Result, as_json, report

_TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def mini() -> None:
    """Build or score the miniature."""


@mini.command()
@click.argument(
    "table", metavar="[CLIPS.csv]", type=_TABLE, default="../shared/data/sounds/clips.csv"
)
@click.option("-o", "--output", type=FOLDER, default="mini-build", help="The folder to write to.")
@options.flags(BuildSettings)
@as_json
def build(table: Path, output: Path, **values: Any) -> None:
    """Train every part on the table's train split. The same command resumes it."""

    def work() -> Result:
        from ..mini.build import build
        from ..mini.recipe import Recipe

        return build(table, output, options.build(BuildSettings, values), Recipe())

    report(work, lambda result: result["models"] or str(output), values["json"])


@mini.command()
@click.argument("table", metavar="CLIPS.csv", type=_TABLE)
@options.flags(ScoreSettings)
@as_json
def score(table: Path, **values: Any) -> None:
    """Draw single clips and pairs, and report how often their sounds are in the pictures."""

    def work() -> Result:
        from ..mini.score import score

        return score(table, options.build(ScoreSettings, values))

    report(work, _lines, values["json"])


def _lines(result: dict[str, Any]) -> str:
    def show(value: Any) -> str:
        if isinstance(value, list):
            return " ".join(map(show, value))
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    return "\n".join(f"{name}: {show(value)}" for name, value in result.items())
