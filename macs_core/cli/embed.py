"""`macs embed`."""

from dataclasses import replace
from pathlib import Path

import click

from ..files import new_files
from ..weights.names import adapter_name
from . import options
from .batch import Result, listen, open_models, run


@click.command()
@options.recordings
@options.output
@options.listening
def embed(
    inputs: tuple[str, ...],
    output: Path,
    models: Path | None,
    start: float,
    duration: float,
    device: str | None,
    as_json: bool,
    adapter: str | None,
    window: float | None,
) -> None:
    """Write a recording's CLAP embeddings and its tokens as safetensors."""
    from ..desk.saving import stored

    macs = open_models(models, adapter, device)

    def work(name: str) -> Result:
        embeddings = listen(macs, name, start, duration, window)
        heard = embeddings.windows[0]
        file = stored(embeddings, adapter=adapter_name(macs.adapter_path))
        tokens = macs.adapter.tokens(embeddings)[0, 0].cpu()
        with new_files(output, Path(name).stem, [".safetensors"]) as paths:
            replace(file, tensors={**file.tensors, "tokens": tokens}).write(paths[0])
        return {"outputs": [str(paths[0])], "window": [heard.start, heard.end]}

    run(inputs, work, as_json)
