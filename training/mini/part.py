"""What the miniature's CLAP, VAE and UNet have in common as stages of the training loop."""

from pathlib import Path
from typing import Any

import torch
from torch.utils.tensorboard import SummaryWriter

from macs_core.weights.store import Stored

from ..digests import seed_of
from ..engine.devices import launch
from ..engine.loop import Loop
from ..engine.stage import Stage
from ..settings import LoopSettings


class Part(Stage):
    kind: str  # of its weights' file
    norm_limit = 1.0

    def __init__(self, settings: LoopSettings) -> None:
        self.settings, self.accelerator = settings, launch(settings)
        self.inputs = {}
        self.provenance = {"seen": [], "complete": True}
        torch.manual_seed(seed_of(settings.seed, self.kind))

    def train(self, weights: Path) -> dict[str, Any]:
        return Loop(self, self.settings, self.accelerator).train(weights, self.kind, {})

    def begin(self) -> None:
        pass

    def review(self, writer: SummaryWriter, step: int) -> dict[str, float]:
        return {}

    def export(self) -> Stored:
        return Stored(self.kind, {}, self.model.state_dict())
