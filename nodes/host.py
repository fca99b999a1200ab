"""ComfyUI's services: memory management, progress and interruption."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import comfy.model_management as management
import comfy.utils
import numpy as np
import torch
from comfy.model_patcher import ModelPatcher
from PIL import Image
from torch import nn

from ..macs_core.errors import MACSError
from ..macs_core.progress import Progress

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_WORKING_MEMORY = 2**30  # bytes beside the weights; one window at a time takes less


def places(device: str) -> tuple[torch.device, torch.device]:
    """For a node's `device` input: where a model runs, and where it waits."""
    if device == "cpu":
        return torch.device("cpu"), torch.device("cpu")
    return management.get_torch_device(), management.unet_offload_device()


class Managed(Generic[ModuleT]):
    """A model that ComfyUI moves between devices, and unloads when it needs the memory."""

    def __init__(self, path: Path, load: Callable[[Path], ModuleT], device: str) -> None:
        self.path, self.module = path, load(path)
        self.patcher = ModelPatcher(self.module, *places(device))

    @contextmanager
    def loaded(self, *others: "Managed") -> Iterator[ModuleT]:
        """`others` load with it, so that none is unloaded to make room for another."""
        patchers = [x.patcher for x in (self, *others)]
        # A partial load moves only weights and biases, and would strand our other tensors.
        management.load_models_gpu(patchers, _WORKING_MEMORY, force_full_load=True)
        try:
            yield self.module
        except NotImplementedError as error:
            raise MACSError(
                f"{self.patcher.load_device} cannot run the audio models. Set device to cpu in "
                f"the MACS Loader or MACS Apply node. The cause: {error}"
            ) from error


def progress() -> Progress:
    """A callback that moves the running node's bar, and raises if the user has pressed Cancel."""
    bar = comfy.utils.ProgressBar(1)

    def update(done: int, total: int) -> None:
        management.throw_exception_if_processing_interrupted()
        if total:
            bar.update_absolute(done, total)

    return update


def sigma_range(model: ModelPatcher, start: float, end: float) -> tuple[float, float]:
    """The noise levels, lowest first, at which the shares of denoising end and start."""
    if not 0 <= start <= end <= 1:
        raise MACSError(f"Start ({start:g}) must not come after end ({end:g}).")
    to_sigma = model.get_model_object("model_sampling").percent_to_sigma
    return to_sigma(end), to_sigma(start)


def stamp(path: Path) -> tuple[str, int, int, int]:
    """Changes when the file does. A hash would read gigabytes each time a prompt is queued."""
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def as_image(picture: Image.Image) -> torch.Tensor:
    """An IMAGE, [1, H, W, 3]."""
    return torch.from_numpy(np.array(picture))[None] / 255
