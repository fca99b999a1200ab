"""`macs download` and `macs import`."""

from pathlib import Path

import click

from ..weights import names
from ..weights.folder import ModelFolder, cache_folder
from . import options
from .batch import Result, run


@click.command()
@options.target
@click.option(
    "--adapter",
    "adapters",
    multiple=True,
    help=f"{', '.join(names.PUBLISHED_ADAPTERS)}...; repeat it for more.  [default: AudioSet]",
)
@options.as_json
def download(models: Path | None, adapters: tuple[str, ...], as_json: bool) -> None:
    """Download the published weights and convert them."""
    from ..weights.store import read

    folder = ModelFolder(models or cache_folder(), online=True)

    def work(name: str) -> Result:
        adapter = name if adapters and name else names.PUBLISHED_ADAPTERS[0]
        paths = folder.require([names.SEPARATOR, names.CLAP], adapter, or_any=not adapters)
        for path, kind in zip(paths, ("separator", "clap", "adapter"), strict=True):
            read(path, kind, prefixes=())  # files that were already there may be damaged
        return {"outputs": [str(path) for path in [*paths, folder.tokenizer()]]}

    run(adapters or [names.REPOSITORY], work, as_json)


@click.command("import")
@click.argument("inputs", metavar="PATH...", nargs=-1, required=True)
@options.target
@click.option("--overwrite", is_flag=True, help="Replace files that hold other weights.")
@options.as_json
def import_(inputs: tuple[str, ...], models: Path | None, overwrite: bool, as_json: bool) -> None:
    """Convert the authors' .pt files or a CLAP checkpoint, from files or folders."""
    from ..weights.importer import import_paths

    imported = import_paths([Path(name) for name in inputs], models or cache_folder(), overwrite)
    outcomes = dict(zip(inputs, imported, strict=True))

    def work(name: str) -> Result:
        outcome = outcomes[name]
        result: Result = {"error": "\n".join(outcome.errors)} if outcome.errors else {}
        if outcome.outputs:
            result["outputs"] = [str(path) for path in outcome.outputs]
        return result

    run(inputs, work, as_json)
