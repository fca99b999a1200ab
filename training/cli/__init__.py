"""`python -m training`. Heavy imports wait until a step runs, so that help is immediate."""

import logging
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from macs_core.cli import start
from macs_core.cli.options import FOLDER, Decorator

from ..data.manifest import Manifest
from ..settings import AdapterSettings, EvaluateSettings, PrepareSettings, SeparatorSettings
from .mini import mini
from .options import build, settings_options
from .report import Result, as_json, is_first, report


@click.group(
    commands=[mini], context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.pass_context
def main(context: click.Context) -> None:
    """Train and evaluate MACS. The defaults are the paper's."""
    start(context, ["macs_core", "training"], logging.INFO if is_first() else logging.ERROR)


def step(argument: str, describe: Callable[[Any], str], settings: Decorator) -> Decorator:
    """A step takes an input and an output folder, and prints its result as text or as JSON."""

    def decorate(work: Callable[..., Result]) -> Any:
        @main.command()
        @click.argument("path", metavar=argument, type=click.Path(exists=True, path_type=Path))
        @click.option("-o", "--output", type=FOLDER, required=True, help="The folder to write to.")
        @settings
        @as_json
        @wraps(work)
        def command(path: Path, output: Path, **values: Any) -> None:
            report(lambda: work(path, output, values), describe, values["json"])

        return command

    return decorate


def _counts(result: dict[str, Any]) -> str:
    splits, skipped = (
        ", ".join(f"{count:,} {name}" for name, count in result[part].items()) or "none"
        for part in ("splits", "skipped")
    )
    return (
        f"Listed: {result['listed']:,}\n"
        f"Skipped: {skipped} (see {result['skipped_list']})\n"
        f"Clips: {result['clips']:,}, of which {result['with_pictures']:,} have pictures and "
        f"{result['with_labels']:,} have labels\nSplits: {splits}\nManifest: {result['manifest']}"
    )


def _weights(result: dict[str, Any]) -> str:
    return result["weights"]


def _table(result: dict[str, Any]) -> str:
    return f"{result['table']}\n{result['results']}"


@step("PATH", _counts, settings_options(PrepareSettings))
def prepare(path: Path, output: Path, values: dict[str, Any]) -> Result:
    """Turn a folder of media, or a table of clips, into a manifest."""
    from ..data.prepare import prepare

    return prepare(path, output, build(PrepareSettings, values))


@step("MANIFEST", _weights, settings_options(SeparatorSettings))
def separator(path: Path, output: Path, values: dict[str, Any]) -> Result:
    """Stage 1: train a separator. The same command resumes it."""
    from ..stage1.train import train_separator

    return train_separator(Manifest.load(path), output, build(SeparatorSettings, values))


@step("MANIFEST", _weights, settings_options(AdapterSettings))
def adapter(path: Path, output: Path, values: dict[str, Any]) -> Result:
    """Stage 2: train an adapter. The same command resumes it."""
    from ..stage2.train import train_adapter

    return train_adapter(Manifest.load(path), output, build(AdapterSettings, values))


@step("MANIFEST", _table, settings_options(EvaluateSettings))
def evaluate(path: Path, output: Path, values: dict[str, Any]) -> Result:
    """Draw a split's pictures, and score them and the separator."""
    from ..evaluation.evaluate import evaluate

    return evaluate(Manifest.load(path), output, build(EvaluateSettings, values))


@step(
    "MANIFEST",
    _table,
    settings_options(AdapterSettings, EvaluateSettings, without=("split", "name", "adapter")),
)
def crossval(path: Path, output: Path, values: dict[str, Any]) -> Result:
    """Train and score an adapter for each of five folds. The same command resumes it."""
    from ..crossval import cross_validate

    settings = build(AdapterSettings, values), build(EvaluateSettings, values)
    return cross_validate(Manifest.load(path), output, *settings)
