"""What the loop needs of a stage."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any

from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from macs_core.weights.store import Stored

from .feed import Batch, Examples


class Stage(ABC):
    model: nn.Module  # all that trains, and nothing that is frozen
    examples: Examples
    inputs: dict[str, str]  # hashes of the data and of the frozen and starting weights
    provenance: dict[str, Any]
    gradient_limit: float | None = None  # of each value
    norm_limit: float | None = None  # of the whole gradient

    @abstractmethod
    def begin(self) -> None:
        """The slow preparations, which a finished or refused run is spared."""

    @abstractmethod
    def losses(
        self, model: nn.Module, batch: Batch, epoch: int
    ) -> AbstractContextManager[dict[str, Tensor]]:
        """Means over `batch`. The gradient of "loss" is taken within the block.

        `model` is `self.model` as accelerate wrapped it.
        """

    @abstractmethod
    def review(self, writer: SummaryWriter, step: int) -> dict[str, float]:
        """Log samples, and return any validation scores."""

    @abstractmethod
    def export(self) -> Stored:
        """The weights as the nodes load them."""
