"""Hashes of content. They name cached results and recognise files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

_LENGTH = 32  # hexadecimal digits


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest(*values: Any) -> str:
    """Of any JSON values."""
    return bytes_digest(json.dumps(values, sort_keys=True).encode())


def file_sha256(path: Path) -> str:
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            hashed.update(block)
    return hashed.hexdigest()


def file_digest(path: Path) -> str:
    return file_sha256(path)[:_LENGTH]


def noise_schedule(scheduler: Any) -> tuple[str, list[float]]:
    """What a diffusers scheduler adds to a model's identity, for `digest`."""
    return scheduler.config.prediction_type, scheduler.betas.tolist()


def model_digest(model: nn.Module) -> str:
    """Of a diffusers or transformers model's weights and config, wherever they came from."""
    config: Any = model.config
    items = (config if isinstance(config, dict) else config.to_dict()).items()
    kept = {k: str(x) for k, x in items if not k.startswith("_") and k != "transformers_version"}
    return tensor_digest(model.state_dict().values(), digest(kept))


def tensor_digest(tensors: Iterable[Tensor], start: str = "") -> str:
    hashed = hashlib.sha256(start.encode())
    for tensor in tensors:
        hashed.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:_LENGTH]
