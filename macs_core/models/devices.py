"""Which device the audio models run on, and how they run on each kind."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ..errors import MACSError

_GPU_WINDOWS = 4  # about 2 GB of working memory at full size


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name` or, by default, the GPU if there is one."""
    if name is None:
        accelerator = torch.accelerator.is_available() and torch.accelerator.current_accelerator()
        return accelerator or torch.device("cpu")
    try:
        return torch.zeros(1, device=name).device
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise MACSError(f"The device {name} cannot be used: {cause}") from error


def windows_at_once(weight: Tensor) -> int:
    """For the model that holds `weight`. On the CPU, a batch only overflows the cache."""
    return 1 if weight.is_cpu else _GPU_WINDOWS


@contextmanager
def full_precision(weight: Tensor) -> Iterator[None]:
    """By default, cuDNN rounds a float32 convolution's inputs to 11 bits."""
    if not (weight.is_cuda and torch.backends.cudnn.allow_tf32):
        yield
        return
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = True
