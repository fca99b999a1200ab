"""Sets up accelerate."""

import os
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.utils import (
    InitProcessGroupKwargs,
    parse_flag_from_env,
)

from macs_core.errors import MACSError

from ..settings import DeviceSettings

_PATIENCE = timedelta(hours=24)  # the others wait while one process validates or scores


def launch(settings: DeviceSettings) -> Accelerator:
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "").lower()
    cpu = settings.cpu or parse_flag_from_env("ACCELERATE_USE_CPU")
    has_gpu = torch.accelerator.is_available() and not cpu
    usual = "fp16" if has_gpu and torch.cuda.is_available() else "fp32"
    precision = settings.precision or launched or usual
    if precision == "fp16" and not has_gpu:
        raise MACSError("Precision fp16 needs a GPU. On a CPU, use --precision fp32 or bf16.")
    try:
        return Accelerator(
            cpu=not has_gpu,
            mixed_precision=precision.replace("fp32", "no"),
            gradient_accumulation_steps=1,  # the loop accumulates, by the batch size
            kwargs_handlers=[InitProcessGroupKwargs(backend=None, timeout=_PATIENCE)],
        )
    except (NotImplementedError, ValueError) as error:
        raise MACSError(str(error)) from error


def precision_of(accelerator: Accelerator) -> str:
    """One of fp32, fp16 and bf16."""
    return accelerator.mixed_precision.replace("no", "fp32")
