"""Hashes of content. They name cached results, seed random draws and recognise videos."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from tqdm import tqdm

from .data.manifest import Clip

_LENGTH = 32  # hexadecimal digits


def bytes_digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:_LENGTH]


def digest(*values: Any) -> str:
    """Of any JSON values."""
    return bytes_digest(json.dumps(values, sort_keys=True).encode())


def seed_of(*values: Any) -> int:
    return int(digest(*values)[:15], 16)


def file_digest(path: Path) -> str:
    hashed = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(2**20):
            hashed.update(block)
    return hashed.hexdigest()[:_LENGTH]


def clips_digest(clips: Sequence[Clip]) -> str:
    """Of their sounds, groups and labels."""
    hashing = tqdm(clips, "Hashing", unit="clip", leave=False, disable=None)
    return digest([(file_digest(x.audio), x.group, x.labels) for x in hashing])


def noise_schedule(scheduler: Any) -> tuple[str, list[float]]:
    """What a diffusers scheduler adds to a model's identity, for `digest`."""
    return scheduler.config.prediction_type, scheduler.betas.tolist()


def model_digest(model: nn.Module) -> str:
    """Of a diffusers or transformers model's weights and config, wherever they came from."""
    config: Any = model.config
    items = (config if isinstance(config, dict) else config.to_dict()).items()
    kept = {k: str(x) for k, x in items if not k.startswith("_") and k != "transformers_version"}
    hashed = hashlib.sha256(digest(kept).encode())
    for tensor in model.state_dict().values():
        hashed.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return hashed.hexdigest()[:_LENGTH]
