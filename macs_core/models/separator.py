"""Stage 1 of MACS: a UNet that masks a mixture's spectrogram into its sources."""

import hashlib
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .cpu import gelu
from .devices import full_precision, windows_at_once

_LOG_FLOOR = 1e-5  # 50 dB below the mean


@dataclass(frozen=True)
class SeparatorConfig:
    sources: int = 6
    rate: int = 16_000
    samples: int = 128_000  # per window; the position embedding fixes it
    fft_size: int = 400
    hop: int = 200
    width: int = 64
    level_widths: tuple[int, ...] = (64, 128, 256, 512, 512)
    squeeze_ratio: int = 16
    dropout: float = 0.5
    log_power: bool = False  # read log power against the window's mean, and not raw power
    clap: str | None = None  # the id of the CLAP that it was trained with


class ConvNorm(nn.Module):
    """A convolution, a batch norm and, if `activated`, a GELU."""

    def __init__(self, conv: nn.Conv2d | nn.ConvTranspose2d, activated: bool = True) -> None:
        super().__init__()
        self.conv, self.activated = conv, activated
        self.norm: nn.Module = nn.BatchNorm2d(conv.out_channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.norm(self.conv(x))
        return gelu(x) if self.activated else x

    @torch.no_grad()
    def fold(self) -> None:
        conv, norm = self.conv, self.norm
        assert isinstance(norm, nn.BatchNorm2d) and conv.bias is not None
        assert norm.running_mean is not None and norm.running_var is not None
        scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
        conv.bias.sub_(norm.running_mean).mul_(scale).add_(norm.bias)
        conv.weight.mul_(scale[:, None, None] if conv.transposed else scale[:, None, None, None])
        conv.weight.data = conv.weight.contiguous(memory_format=torch.channels_last)
        self.norm = nn.Identity()


def _conv3(inputs: int, outputs: int, activated: bool = True) -> ConvNorm:
    return ConvNorm(nn.Conv2d(inputs, outputs, 3, padding=1), activated)


class SqueezeExcite(nn.Module):
    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        self.squeeze = nn.Linear(width, width // ratio)
        self.excite = nn.Linear(width // ratio, width)

    def forward(self, x: Tensor) -> Tensor:
        gate = self.excite(F.gelu(self.squeeze(x.amax(dim=(2, 3))))).sigmoid()
        return x * gate[:, :, None, None]


class Residual(nn.Module):
    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        self.first = _conv3(width, width)
        self.second = _conv3(width, width, activated=False)
        self.gate = SqueezeExcite(width, ratio)

    def forward(self, x: Tensor) -> Tensor:
        return gelu(self.gate(self.second(self.first(x)).add_(x)))


class Level(nn.Module):
    """One halving of the spectrogram and its way back up."""

    def __init__(self, outer: int, inner: int, config: SeparatorConfig, deepest: bool) -> None:
        super().__init__()
        returning = inner if deepest else 2 * inner
        self.down = ConvNorm(nn.Conv2d(outer, inner, 4, stride=2, padding=1))
        self.down_block = Residual(inner, config.squeeze_ratio)
        self.dropout = nn.Dropout2d(0.0 if deepest else config.dropout)
        self.up_block = Residual(returning, config.squeeze_ratio)
        self.up = ConvNorm(nn.ConvTranspose2d(returning, outer, 4, stride=2, padding=1))

    def descend(self, x: Tensor) -> Tensor:
        return self.dropout(self.down_block(self.down(x)))

    def ascend(self, x: Tensor, skip: Tensor) -> Tensor:
        x = self.up(self.up_block(x))
        if x.shape[2:] != skip.shape[2:]:  # an odd size lost a row or column on the way down
            x = F.interpolate(x, skip.shape[2:], mode="bilinear", align_corners=True)
        return torch.cat([skip, x], dim=1)


class Separator(nn.Module):
    def __init__(self, config: SeparatorConfig) -> None:
        super().__init__()
        self.config = config
        sources, width = config.sources, config.width
        bins, frames = config.fft_size // 2 + 1, config.samples // config.hop + 1
        self.entry = nn.Conv2d(1, sources, 3, padding=1)
        self.bin_position = nn.Parameter(nn.init.normal_(torch.empty(sources, bins), std=0.05))
        self.frame_position = nn.Parameter(nn.init.normal_(torch.empty(sources, frames), std=0.05))
        self.entry_norm = nn.BatchNorm2d(sources)
        self.widen = _conv3(sources, width)
        self.levels = nn.ModuleList(
            Level(outer, inner, config, deepest=depth == len(config.level_widths))
            for depth, (outer, inner) in enumerate(pairwise([width, *config.level_widths]), 1)
        )
        self.bottleneck = SqueezeExcite(config.level_widths[-1], config.squeeze_ratio)
        self.narrow = _conv3(2 * width, width)
        self.refine = _conv3(width, width)
        self.exit = nn.Conv2d(width, sources, 1)

    @property
    def id(self) -> str:
        """Tells one set of weights from another, in any precision."""
        signs = torch.cat([self.bin_position, self.frame_position], dim=1).signbit()
        return hashlib.sha256(signs.cpu().numpy().tobytes()).hexdigest()[:16]

    @property
    def at_once(self) -> int:
        """How many windows it is best given."""
        return windows_at_once(self.bin_position)

    def forward(self, mixture: Tensor) -> Tensor:
        """Windows [B, samples] to sources [B, M, samples] that sum to them."""
        config = self.config
        mixture = mixture.to(self.bin_position.device)
        spectrum = self.spectrum(mixture)
        with nullcontext() if self.training else full_precision():
            masked = self.masks(spectrum) * spectrum[:, None]
        sources = torch.istft(
            masked.flatten(0, 1),
            config.fft_size,
            config.hop,
            window=torch.hann_window(config.fft_size, device=mixture.device),
            length=mixture.shape[1],
        ).unflatten(0, masked.shape[:2])
        return sources + (mixture - sources.sum(dim=1))[:, None] / config.sources

    def spectrum(self, mixture: Tensor) -> Tensor:
        """[B, samples] to complex [B, bins, frames]."""
        size = self.config.fft_size
        window = torch.hann_window(size, device=mixture.device)
        return torch.stft(mixture, size, self.config.hop, window=window, return_complex=True)

    def masks(self, spectrum: Tensor) -> Tensor:
        """Complex [B, bins, frames] to masks [B, M, bins, frames] between 0 and 1."""
        power = spectrum.real.square() + spectrum.imag.square()
        if self.config.log_power:
            mean = power.mean(dim=(1, 2), keepdim=True) + torch.finfo(power.dtype).tiny
            power = (power / mean + _LOG_FLOOR).log10() / 2 + 1
        position = self.bin_position[:, :, None] + self.frame_position[:, None, :]
        x = gelu(self.entry_norm(self.entry(power[:, None]) + position))
        x = self.widen(x.contiguous(memory_format=torch.channels_last))
        levels = [level for level in self.levels if isinstance(level, Level)]
        skips = []
        for level in levels:
            skips.append(x)
            x = level.descend(x)
        x = self.bottleneck(x)
        for level in reversed(levels):
            x = level.ascend(x, skips.pop())
        return self.exit(self.refine(self.narrow(x))).sigmoid()

    def for_inference(self) -> "Separator":
        """Fold each batch norm into its convolution. The result cannot be trained or saved."""
        self.eval()
        for module in list(self.modules()):
            if isinstance(module, ConvNorm):
                module.fold()
        return self.requires_grad_(False)
