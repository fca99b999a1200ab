"""Sets up accelerate."""

import os
from datetime import timedelta

import torch
from accelerate import Accelerator
from accelerate.utils import DistributedDataParallelKwargs, InitProcessGroupKwargs

from macs_core.errors import MACSError

from ..settings import ModelSettings

_PATIENCE = timedelta(hours=24)  # the others wait while one process validates or scores


def launch(settings: ModelSettings) -> Accelerator:
    launched = os.environ.get("ACCELERATE_MIXED_PRECISION", "no").lower()
    usual = "fp16" if torch.cuda.is_available() and not settings.cpu else "fp32"
    precision = settings.precision or (usual if launched == "no" else launched)
    has_gpu = torch.accelerator.is_available() and not settings.cpu
    if precision == "fp16" and not has_gpu:
        raise MACSError("Precision fp16 needs a GPU. On a CPU, use --precision fp32 or bf16.")
    handlers = [
        InitProcessGroupKwargs(backend=None if has_gpu else "gloo", timeout=_PATIENCE),
        DistributedDataParallelKwargs(broadcast_buffers=False),  # the loop averages them
    ]
    try:
        return Accelerator(
            cpu=not has_gpu,
            mixed_precision=precision.replace("fp32", "no"),
            gradient_accumulation_steps=1,  # the loop accumulates, by the batch size
            kwargs_handlers=handlers,
        )
    except ValueError as error:
        raise MACSError(str(error)) from error


def precision_of(accelerator: Accelerator) -> str:
    """ "fp32", "fp16" or "bf16"."""
    return accelerator.mixed_precision.replace("no", "fp32")
