"""Opens other projects' checkpoints without running their code or reading all of them."""

import pickle
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor

from ..errors import WeightsError
from .store import blaming

SUFFIXES = (".pt", ".pth", ".bin", ".ckpt", ".safetensors")

# Training leftovers beside the weights in LAION's and CompVis's checkpoints.
_LEFTOVERS = (
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy._core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "pytorch_lightning.callbacks.model_checkpoint.ModelCheckpoint",
)


class _Leftover:
    """Stands in for each of them, so that `weights_only` loading passes and runs nothing."""

    def __init__(self, *args: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


_ALLOWED: list[Any] = [
    *((_Leftover, name) for name in _LEFTOVERS),
    # ComfyUI allows the real numpy.dtype for the whole process. Its results must then pass too.
    *((type(np.dtype(code)), f"numeric dtype {code}") for code in "?bBhHiIlLqQefd"),
]


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A checkpoint's tensors, mapped so that only those used are ever read from the disk."""
    if not path.stat().st_size:
        raise WeightsError(f"{path} is empty (0 bytes).")
    with blaming(path, "is damaged, incomplete or not a checkpoint"):
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        try:
            with torch.serialization.safe_globals(_ALLOWED):
                mmap = zipfile.is_zipfile(path)  # files from before torch 1.6 cannot be mapped
                content = torch.load(path, "cpu", weights_only=True, mmap=mmap)
        except (pickle.UnpicklingError, EOFError) as error:
            raise WeightsError(
                f"{path} was refused: it is not a checkpoint, or it holds code as well as weights."
            ) from error
        except OSError as error:
            raise WeightsError(f"{path} is incomplete or unreadable ({error.strerror}).") from error
        state = content.get("state_dict", content) if isinstance(content, Mapping) else {}
        # Distributed training puts "module." before every name.
        return {k.removeprefix("module."): x for k, x in state.items() if isinstance(x, Tensor)}
