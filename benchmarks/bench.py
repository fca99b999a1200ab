"""The folders and models that every benchmark uses."""

import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from macs_core.weights import names
from macs_core.weights.importer import import_paths
from support import obtain
from support.checkpoints import write_full_size
from support.server import import_host

CHECKPOINT = "full.safetensors"


@dataclass(frozen=True)
class Bench:
    base: Path  # a ComfyUI's folders
    host: Path
    nodes: Any  # ComfyUI's module of that name, with the pack loaded
    adapter: str
    audio: list[Path]

    @classmethod
    def prepare(cls, base: Path, originals: Path, audio: tuple[Path, Path]) -> "Bench":
        """The UNet is the authors'. The VAE and text encoder are random, of SD1.4's shape."""
        host = obtain.comfyui()
        nodes = import_host(host, base)
        adapter, (_, unet) = next(iter(names.their_adapters(originals.rglob("*")).items()))
        import_paths([originals], base / "models" / "macs")
        write_full_size(base, unet, host)
        for folder in ("input", "output"):
            (base / folder).mkdir(exist_ok=True)
        copies = [shutil.copyfile(path, base / "input" / path.name) for path in audio]
        return cls(base, host, nodes, adapter, copies)

    @property
    def models(self) -> Path:
        return self.base / "models" / "macs"

    def command(self, name: str, *arguments: object) -> list[str]:
        options = ["--models", self.models, "--device", "cpu", "-o", self.base / "output"]
        return [sys.executable, "-m", "macs_core", name, *map(str, [*arguments, *options])]

    @torch.inference_mode()
    def call(self, name: str, **inputs: Any) -> Any:
        node = self.nodes.NODE_CLASS_MAPPINGS[name]
        return getattr(node(), node.FUNCTION)(**inputs)[0]


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def describe(usage: Any) -> str:
    return f"{usage.seconds:.1f} s, {usage.peak_bytes / 2**30:.2f} GiB"
