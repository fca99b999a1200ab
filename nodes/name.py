"""The nodes that turn sources into words."""

from functools import partial
from typing import Any

from comfy_api.latest import io

from ..macs_core.desk import naming
from ..macs_core.desk.limits import PHRASES, PLACEHOLDER
from ..macs_core.desk.vocabulary import BUILT_IN, built_in, parse
from ..macs_core.embeddings import Embeddings
from ..macs_core.models.clap import ClapAudio
from ..macs_core.ranking import report
from ..macs_core.weights import names
from . import host, model_files, sockets
from .host import Managed

_DEFAULT = "default"


class MACSNameSources(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSNameSources",
            display_name="MACS Name Sources",
            category=sockets.CATEGORY,
            description="Names each source with the nearest sound of a vocabulary.",
            inputs=[
                sockets.embeddings_input(),
                sockets.ClapSocket.Input("clap", tooltip="From MACS Loader."),
                io.Combo.Input(
                    "vocabulary",
                    options=[_DEFAULT, *BUILT_IN],
                    tooltip="Everyday sounds, or musical genres and moods. The default is "
                    "everyday, unless models/macs holds a vocabulary.txt.",
                ),
                io.String.Input(
                    "words",
                    default="",
                    multiline=True,
                    placeholder="Your own vocabulary, one on each line:\nbarking = a dog",
                    tooltip="Takes the vocabulary's place. Each line is a sound, and after = what "
                    "it looks like.",
                ),
            ],
            outputs=[sockets.embeddings_output(), sockets.report_output()],
        )

    @classmethod
    def fingerprint_inputs(cls, **inputs: Any) -> object:
        own = model_files.model_folder().files().get(names.VOCABULARY)
        return own and host.stamp(own)

    @classmethod
    def execute(
        cls,
        embeddings: Embeddings,
        clap: Managed[ClapAudio],
        vocabulary: str = _DEFAULT,
        words: str = "",
    ) -> io.NodeOutput:
        folder, chosen = model_files.model_folder(), None if vocabulary == _DEFAULT else vocabulary
        terms = parse(words, "words") if words.strip() else built_in(chosen, folder)
        tower = partial(model_files.embed_texts, clap)
        named = naming.name(embeddings, terms, clap.module, tower, folder.path)
        return io.NodeOutput(named, report(named))


class MACSSoundToPrompt(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="MACSSoundToPrompt",
            display_name="MACS Sound to Prompt",
            category=sockets.CATEGORY,
            description="Writes what was heard into a prompt, for SDXL, Flux or any other model.",
            inputs=[
                sockets.embeddings_input(tooltip="From MACS Name Sources, or any node after it."),
                io.String.Input(
                    "template",
                    default=f"a photograph of {PLACEHOLDER}",
                    multiline=True,
                    dynamic_prompts=False,
                    tooltip=f"The sounds go at {PLACEHOLDER}, or else at the end.",
                ),
                io.Int.Input(
                    "count", default=PHRASES, min=1, max=64, tooltip="The most sounds to name."
                ),
            ],
            outputs=[
                io.String.Output(
                    display_name="prompt",
                    is_output_list=True,
                    tooltip="For any text encoder. A batch gives one prompt after another.",
                )
            ],
        )

    @classmethod
    def execute(
        cls, embeddings: Embeddings, template: str = PLACEHOLDER, count: int = PHRASES
    ) -> io.NodeOutput:
        return io.NodeOutput(naming.prompts(embeddings, template, count))
