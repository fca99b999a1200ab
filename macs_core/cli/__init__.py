"""The `macs` command. Heavy imports wait until a command runs, so that help is immediate."""

import gc
import logging
import os
import sys
from collections.abc import Sequence
from functools import partial

import click

from .describe import describe
from .embed import embed
from .generate import generate
from .separate import separate
from .weights import download, import_


@click.group(
    commands=[download, import_, generate, separate, embed, describe],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="macs-audio")
@click.pass_context
def main(context: click.Context) -> None:
    """Turn sound into pictures with MACS and Stable Diffusion 1.x."""
    start(context, ["macs_core"])


def start(context: click.Context, loggers: Sequence[str], level: int = logging.INFO) -> None:
    """Set up a command's process, before torch is imported."""
    # On Linux, torch then asks for huge pages, which spares a tenth of the time on the CPU.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    gc.set_threshold(100_000)  # or importing torch and transformers is a fifth collection
    # diffusers imports picture processors that we never run, and each would ask for torchvision.
    logging.getLogger("transformers.utils.import_utils").addFilter(_needs_no_torchvision)
    handler = logging.StreamHandler(sys.stderr)
    for log in map(logging.getLogger, loggers):
        log.setLevel(level)
        log.addHandler(handler)
        context.call_on_close(partial(log.removeHandler, handler))


def _needs_no_torchvision(record: logging.LogRecord) -> bool:
    return "requires torchvision" not in record.getMessage()
