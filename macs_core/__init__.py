"""Sound to image with MACS.

    from macs_core import MACSPipeline

    MACSPipeline()("rain.wav", seed=1).save("rain.png")

Names load on first use, which keeps `macs --help` and ComfyUI's start quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .audio.recording import Recording
    from .diffusion.pipeline import MACSPipeline
    from .embeddings import Embeddings
    from .errors import MACSError
    from .listener import MACS
    from .ranking import rank, report

__all__ = ["MACS", "Embeddings", "MACSError", "MACSPipeline", "Recording", "rank", "report"]

_MODULES = {
    "MACS": ".listener",
    "Embeddings": ".embeddings",
    "MACSError": ".errors",
    "MACSPipeline": ".diffusion.pipeline",
    "Recording": ".audio.recording",
    "rank": ".ranking",
    "report": ".ranking",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name], __name__), name)
