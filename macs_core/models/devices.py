"""Which device the audio models run on, and how they run on each kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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
def full_precision() -> Iterator[None]:
    """By default, cuDNN rounds a float32 convolution's inputs to 11 bits."""
    # torch 2.9 added `conv`. Once any program has set that, reading the older switch fails.
    cudnn: Any = torch.backends.cudnn
    owner, name, exact = (
        (cudnn.conv, "fp32_precision", "ieee")
        if hasattr(cudnn, "conv")
        else (cudnn, "allow_tf32", False)
    )
    before = getattr(owner, name)
    setattr(owner, name, exact)
    try:
        yield
    finally:
        setattr(owner, name, before)
