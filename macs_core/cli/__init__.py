"""The `macs` command. Heavy imports wait until a command runs, so that help is immediate."""

import logging
import os
import sys

import click

from .embed import embed
from .generate import generate
from .separate import separate
from .weights import download, import_


@click.group(
    commands=[download, import_, generate, separate, embed],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
)
@click.version_option(package_name="macs-audio")
@click.pass_context
def main(context: click.Context) -> None:
    """Turn sound into pictures with MACS and Stable Diffusion 1.x."""
    # On Linux, torch then asks for huge pages, which spares a tenth of the time on the CPU.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    log, handler = logging.getLogger("macs_core"), logging.StreamHandler(sys.stderr)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    context.call_on_close(lambda: log.removeHandler(handler))
