"""A run's files: its weights in a models folder, and beside them its checkpoint and logs."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn

from macs_core.digests import file_digest
from macs_core.errors import MACSError
from macs_core.files import copy_file
from macs_core.locks import LOCK, owning
from macs_core.weights.folder import ModelFolder
from macs_core.weights.store import Stored, blaming, read, under

_KIND = "training state"


@dataclass(frozen=True)
class Trainee:
    """All that changes from step to step."""

    model: nn.Module
    optimizer: torch.optim.Optimizer
    scaler: torch.amp.GradScaler | None


@dataclass(frozen=True)
class Run:
    weights: Path
    kind: str
    identity: dict[str, Any]  # the settings and input hashes that decide the result

    @property
    def folder(self) -> Path:
        return self.weights.parent / "runs" / self.weights.stem

    @property
    def checkpoint(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    def is_finished(self, accept_changes: bool) -> bool:
        """Refuses to replace other weights, or to go on with another run, unless asked to."""
        if self.weights.exists():
            record = read(self.weights, self.kind, prefixes=()).training or {}
            if "settings" in record and not self._changes_since(record["settings"]):
                return True
            if not (record and self.checkpoint.exists()):
                raise MACSError(f"{self.weights} holds other weights. Choose another output.")
        if not accept_changes and (changes := self.changes()):
            raise MACSError(
                f"{self.folder} holds another run: {'; '.join(changes)}. Choose another output, "
                "or go on from its checkpoint with --accept-changes."
            )
        return False

    def changes(self) -> list[str]:
        """How this run differs from the one that wrote the checkpoint."""
        if not self.checkpoint.exists():
            return []
        return self._changes_since(read(self.checkpoint, _KIND, prefixes=()).training or {})

    def _changes_since(self, before: dict[str, Any]) -> list[str]:
        """A setting that a later release adds is no change."""
        return [
            f"{name} was {before[name]}, and is now {value}"
            for name, value in self.identity.items()
            if before.get(name, value) != value
        ]

    @contextmanager
    def owned(self) -> Iterator[None]:
        """Keep other runs out, and clear away what a killed one was writing."""
        with owning(self.folder, "training"):
            for draft in self.folder.glob(".*"):
                if draft.name != LOCK and draft.is_file():
                    draft.unlink()
            yield

    def save(self, trainee: Trainee, step: int, provenance: dict[str, Any]) -> None:
        tensors = {f"model.{key}": x for key, x in trainee.model.state_dict().items()}
        for index, moments in trainee.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer.{index}.{key}": x for key, x in moments.items()}
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise self.diverged("a weight", step)
        scaler = trainee.scaler.state_dict() if trainee.scaler else None
        config = {"step": step, "scaler": scaler, "provenance": provenance}
        Stored(_KIND, config, tensors, self.identity).save(self.checkpoint)

    def restore(self, trainee: Trainee, provenance: dict[str, Any]) -> int:
        """Load the checkpoint, if any, and return its step. Its clips join `provenance`."""
        if not self.checkpoint.exists():
            return 0
        stored, optimizer = read(self.checkpoint, _KIND), trainee.optimizer
        with blaming(self.checkpoint, "does not fit this model"):
            trainee.model.load_state_dict(under(stored.tensors, "model."))
            state = {}
            for index, weight in enumerate(optimizer.param_groups[0]["params"]):
                # Fused AdamW needs each moment laid out in memory as its weight is.
                state[index] = {
                    key: torch.empty_like(weight).copy_(x) if key != "step" else x
                    for key, x in under(stored.tensors, f"optimizer.{index}.").items()
                }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
            if trainee.scaler and stored.config["scaler"]:
                trainee.scaler.load_state_dict(stored.config["scaler"])
            earlier = stored.config["provenance"]
            provenance["seen"] = sorted({*provenance["seen"], *earlier["seen"]})
            provenance["complete"] &= earlier["complete"]
            return int(stored.config["step"])

    def diverged(self, what: str, step: int) -> MACSError:
        kept = "No checkpoint had been saved yet."
        if self.checkpoint.exists():
            saved = read(self.checkpoint, _KIND, prefixes=()).config["step"]
            kept = f"{self.checkpoint} still holds step {saved}; --accept-changes goes on from it."
        return MACSError(
            f"Stopped at step {step}, where {what} was not finite. Lower --lr, or use "
            f"--precision fp32. {kept}"
        )


def companions(folder: ModelFolder, *wanted: str) -> dict[str, Path]:
    """What `folder` has of the files and subfolders `wanted`, by their relative names."""
    return {name: x for name, x in folder.files().items() if name.partition("/")[0] in wanted}


def bring(files: Mapping[str, Path], folder: Path) -> None:
    """Put the weights that a run builds on into its output, so that it is a whole models folder."""
    for name, file in files.items():
        target = folder / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not target.exists():
            try:
                os.link(file.resolve(), target)
            except OSError:  # another drive, or one without hard links
                copy_file(file, target)
        elif not target.samefile(file) and file_digest(target) != file_digest(file):
            raise MACSError(f"{target} differs from {file}. Choose another output.")
