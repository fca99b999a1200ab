"""ComfyUI's entry point. It imports nothing until called, as pytest imports this file too."""

from typing import Any

WEB_DIRECTORY = "web"


async def comfy_entrypoint() -> Any:
    from .nodes import MACSExtension

    return MACSExtension()
