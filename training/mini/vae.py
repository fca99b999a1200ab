"""Trains the miniature's VAE: 4 channels at an eighth of the size, as Stable Diffusion's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import AutoencoderKL
from torch import Tensor, nn

from ..engine.feed import Batch
from ..settings import LoopSettings
from ..stage2.views import pixels
from .part import Part
from .pictures import CANVAS, random_picture

_WIDTHS = (8, 16, 32, 32)
_NOISE = 0.25  # on latents of spread 1, so that the decoder forgives the UNet's errors
_LOG_VARIANCE = -6.0
_SHAPE_WEIGHT = 0.005


def new_vae() -> Any:
    return AutoencoderKL(
        down_block_types=["DownEncoderBlock2D"] * len(_WIDTHS),
        up_block_types=["UpDecoderBlock2D"] * len(_WIDTHS),
        block_out_channels=_WIDTHS,
        norm_num_groups=2,
        mid_block_add_attention=False,
        sample_size=CANVAS,
    )


@dataclass(frozen=True)
class _Pictures:
    count: int  # in an epoch; each is a new one

    def __len__(self) -> int:
        return self.count

    def draw(self, index: int, random: torch.Generator) -> Batch:
        return {"pixels": pixels(random_picture(random)[1])}


class _Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.vae = new_vae().to(memory_format=torch.channels_last)

    def forward(self, true: Tensor) -> dict[str, Tensor]:
        """The losses of pictures [B, 3, H, W]."""
        normal = self.vae.encode(true.contiguous(memory_format=torch.channels_last)).latent_dist
        latents = normal.mean.float()
        drawn = self.vae.decode(latents + _NOISE * torch.randn_like(latents)).sample.float()
        error = F.mse_loss(drawn, true) + F.l1_loss(drawn, true) / 4
        # A KL term would let three channels fall idle. This keeps all four busy, and paper near 0.
        cells = latents.movedim(1, 0).flatten(1)
        spread = cells @ cells.T / cells.shape[1] - torch.eye(len(cells), device=cells.device)
        shape = spread.square().sum() + latents.abs().mean()
        shape = shape + (normal.logvar.float() - _LOG_VARIANCE).square().mean() / 10
        return {"error": error, "loss": error + _SHAPE_WEIGHT * shape}


class VaePart(Part):
    kind = "mini vae"
    norm_limit = 0.1

    def __init__(self, pictures: int, settings: LoopSettings) -> None:
        super().__init__(settings)
        self.model, self.examples = _Autoencoder(), _Pictures(pictures)

    @contextmanager
    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> Iterator[dict[str, Tensor]]:
        yield model(batch["pixels"])
