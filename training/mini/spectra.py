"""Makes clean spectra look like what CLAP meets later: mixtures, stems and faint leaks."""

import torch
import torch.nn.functional as F
from torch import Tensor

_MIXED, _MASKED, _FAINT = 0.55, 0.55, 0.03  # shares: of all, of the mixed, of all
_FLOOR = -100.0  # dB, as the front end's
_LEVEL_DB, _TONE_DB = 14.0, 2.0
_FAINT_DB = -52.0  # the mean power of a stem that is called noise, at most
_HIDDEN = (0.2, 0.2)  # the largest shares of the frames and of the bands


def disturb(decibels: Tensor, shares: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
    """Spectra [B, frames, bands] and their classes' shares [B, C], of which the last is noise.

    Only those that are `clean` [B] are mixed with others.
    """
    count = len(decibels)

    def luck() -> Tensor:
        return torch.rand(count, 1, 1, device=decibels.device)

    def mean(power: Tensor) -> Tensor:
        return power.mean(dim=(1, 2), keepdim=True) + 1e-20

    tone = F.interpolate(torch.randn(count, 1, 5).to(decibels), decibels.shape[2], mode="linear")
    own = 10 ** ((decibels + _TONE_DB * tone + _LEVEL_DB * (2 * luck() - 1)) / 10)
    mixed = (luck() < _MIXED) & clean[:, None, None]
    masked = mixed & (luck() < _MASKED)
    other = own.roll(1, dims=0)
    other = other * mean(own) / mean(other) * 10 ** (-2.5 * luck() ** 2 * ~masked) * mixed
    # A separator's mask is right only roughly, and lets a little of everything through.
    error = F.interpolate(torch.randn(count, 1, 6, 6).to(own), own.shape[1:], mode="bilinear")
    logits = (own / (other + 1e-20)).log() * (0.3 + 0.7 * luck()) + 2 * luck() * error[:, 0]
    mask = torch.where(masked, (logits.sigmoid() + 0.2 * luck() ** 2).square(), 1.0)
    own, other = own * mask, other * mask
    loudness = torch.cat([mean(own), mean(other)], dim=1)[..., 0].sqrt()
    first, second = (loudness / loudness.sum(dim=1, keepdim=True)).split(1, dim=1)
    shares = first * shares + second * shares.roll(1, dims=0)

    power, faint = own + other, luck() < _FAINT
    power = torch.where(faint, power / mean(power) * 10 ** (_FAINT_DB / 10 - 4 * luck()), power)
    shares = shares * ~faint[:, 0]
    shares[:, -1:] += faint[:, 0]
    decibels = (10 * power.log10()).clamp(min=_FLOOR)
    for dim, most in enumerate(_HIDDEN, 1):
        place = torch.linspace(0, 1, decibels.shape[dim]).to(decibels).unsqueeze(2 - dim)
        hidden = (place - luck()).abs() < most / 2 * (2 * luck() - 1)
        decibels = torch.where(hidden, decibels.mean(dim=dim, keepdim=True), decibels)
    return decibels, shares
