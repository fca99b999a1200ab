"""The nodes that save and load embeddings."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..macs_core.desk.saving import load_embeddings, stored
from ..macs_core.embeddings import Embeddings
from ..macs_core.files import new_files, visible_files
from . import folders, sockets

_SUFFIX = ".safetensors"
_SUBFOLDER = "macs"
_REMEDY = "Choose a file of embeddings."


class MACSSaveEmbeddings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSSaveEmbeddings",
            display_name="MACS Save Embeddings",
            category=sockets.CATEGORY,
            description="Saves sources with their names, weights and masks, but not their sound.",
            inputs=[sockets.embeddings_input(), sockets.prefix_input(f"{_SUBFOLDER}/embeddings")],
            is_output_node=True,
        )

    @classmethod
    def execute(cls, embeddings: Embeddings, filename_prefix: str) -> io.NodeOutput:
        target = folders.output(filename_prefix, _SUFFIX)
        with new_files(target.parent, target.stem, [_SUFFIX]) as paths:
            stored(embeddings).write(paths[0])
        return io.NodeOutput(ui={"files": [folders.saved(paths[0])]})


class MACSLoadEmbeddings(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        # The rest of the output folder can hold a hundred thousand pictures.
        outputs = _files(Path(folder_paths.get_output_directory(), _SUBFOLDER))
        options = _files(Path(folder_paths.get_input_directory()))
        return io.Schema(
            node_id="MACSLoadEmbeddings",
            display_name="MACS Load Embeddings",
            category=sockets.CATEGORY,
            description="Loads what MACS Save Embeddings or `macs embed` wrote.",
            inputs=[
                io.Combo.Input(
                    "file",
                    options=options + [f"{_SUBFOLDER}/{name} [output]" for name in outputs],
                    tooltip="A file in the input folder, or in output/macs. Press R to refresh.",
                )
            ],
            outputs=[sockets.embeddings_output()],
        )

    @classmethod
    def validate_inputs(cls, file: str | None) -> bool | str:
        return folders.problem(file, _REMEDY)

    @classmethod
    def fingerprint_inputs(cls, file: str | None = None, **inputs: Any) -> object:
        return folders.fingerprint(file, _REMEDY)

    @classmethod
    def execute(cls, file: str) -> io.NodeOutput:
        return io.NodeOutput(load_embeddings(folders.existing(file, _REMEDY)))


def _files(root: Path) -> list[str]:
    return [x for x in visible_files(root, follow_links=False) if x.lower().endswith(_SUFFIX)]
