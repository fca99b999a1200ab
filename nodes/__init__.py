"""The ComfyUI nodes, and all glue to the host."""

from comfy_api.latest import ComfyExtension, io

from .apply import AudioAdapterApply, MACSApply
from .listen import CLAPEmbed, MACSSeparate, RankSources
from .load_audio import MACSLoadAudio
from .loader import MACSLoader
from .model_files import register_folder


class MACSExtension(ComfyExtension):
    async def get_node_list(self) -> list[type[io.ComfyNode]]:
        register_folder()
        return [
            MACSLoader,
            MACSLoadAudio,
            MACSSeparate,
            CLAPEmbed,
            RankSources,
            AudioAdapterApply,
            MACSApply,
        ]
