"""The separator in its trainable form."""

import math

import torch
from torch import Tensor, nn

from macs_core.errors import MACSError
from macs_core.models.separator import Separator, SeparatorConfig

from ..settings import SeparatorSettings
from .memory import fuse_activations

_FIRST_TEMPERATURE = 0.07


class Learner(nn.Module):
    def __init__(self, separator: Separator) -> None:
        super().__init__()
        self.separator = separator.requires_grad_(True)
        fuse_activations(separator)
        self.log_scale = nn.Parameter(torch.tensor(-math.log(_FIRST_TEMPERATURE)))
        for module in separator.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                module.weight.data = module.weight.data.to(memory_format=torch.channels_last)

    def forward(self, mixture: Tensor) -> tuple[Tensor, Tensor]:
        """[B, T] to sources [B, M, T], and the contrastive loss's log of 1 / temperature."""
        return self.separator(mixture), self.log_scale.clone()


def new_separator(settings: SeparatorSettings, rate: int) -> Separator:
    hop = settings.fft_size // 2
    config = SeparatorConfig(
        sources=settings.sources,
        rate=rate,
        samples=round(settings.seconds * rate / hop) * hop,
        fft_size=settings.fft_size,
        hop=hop,
        width=settings.width,
        level_widths=settings.level_widths,
        squeeze_ratio=settings.squeeze_ratio,
        dropout=settings.dropout,
        log_power=settings.log_power,
    )
    if min(config.level_widths) < config.squeeze_ratio:
        raise MACSError("--squeeze-ratio must not exceed the least of --level-widths.")
    if min(config.samples // config.hop, config.fft_size // 2) + 1 < 2 ** len(config.level_widths):
        raise MACSError("Each level halves the spectrogram. Use fewer, or more --seconds.")
    separator = Separator(config)
    for module in separator.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
            if isinstance(module, nn.Linear):
                nn.init.xavier_normal_(module.weight)
            else:
                nn.init.kaiming_normal_(module.weight, mode="fan_out")
            assert module.bias is not None
            nn.init.zeros_(module.bias)
    return separator


def keep_float32(module: nn.Module, device: torch.device) -> None:
    """Exempt `module` from mixed precision. Power spectra span more than fp16 can hold."""
    module.forward = torch.autocast(device.type, enabled=False)(module.forward)
