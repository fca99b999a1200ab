"""Runs a command's work, and prints its result or its error."""

import json
import os
import sys
from collections.abc import Callable
from typing import Any

import click

from macs_core.errors import MACSError

Result = dict[str, Any] | None

_EXTRA = {"tensorboard", "yaml"}

as_json = click.option("--json", is_flag=True, help="Print the result as one JSON object.")


def is_first() -> bool:
    return os.environ.get("RANK", "0") == "0"


def report(work: Callable[[], Result], describe: Callable[[Any], str], in_json: bool) -> None:
    result = _run(work)
    if result and is_first():
        click.echo(click.format_filename(json.dumps(result) if in_json else describe(result)))
        for error in result.get("errors", []):
            click.echo(f"Error: {click.format_filename(error)}", err=True)
        sys.exit(bool(result.get("errors")))


def _run(work: Callable[[], Result]) -> Result:
    import torch

    try:
        return work()
    except (MACSError, OSError) as error:
        raise click.ClickException(str(error)) from error
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA:
            raise
        advice = 'In the repository, run: pip install ".[training]"'
        raise click.ClickException(f"{error.name} is not installed. {advice}") from error
    except torch.OutOfMemoryError as error:
        advice = "In training, lower --micro-batch or add --gradient-checkpointing, and resume."
        raise click.ClickException(f"The GPU ran out of memory. {advice}") from error
