"""The three losses of stage 1. Each stays finite, with finite gradients, on silence."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .softrank import soft_rank

_TINY_ENERGY = 1e-8
_TINY_SPREAD = 1e-10
_ASSIGNMENT_TEMPERATURE = 0.01


def best_si_sdr(sources: Tensor, clips: Tensor) -> Tensor:
    """SI-SDR in dB [B, 2] of `clips` [B, 2, T], by the best split of `sources` [B, M, T] in two.

    Every remix is a sum of sources, so inner products give all SI-SDRs and none is ever built.
    """
    count = sources.shape[1]
    first = (torch.arange(1, 2**count - 1)[:, None] >> torch.arange(count)) & 1
    gram = _gram(torch.cat([sources, clips], dim=1))
    groups = torch.stack([first, 1 - first], dim=1).to(gram)  # [splits, 2, M]
    scores = _si_sdr(
        torch.einsum("scm,bmn,scn->bsc", groups, gram[:, :count, :count], groups),
        torch.einsum("scm,bmc->bsc", groups, gram[:, :count, count:]),
        gram.diagonal(dim1=1, dim2=2)[:, None, count:],
    )
    best = scores.sum(dim=2).argmax(dim=1)
    return scores.take_along_dim(best[:, None, None], dim=1)[:, 0].float()


def unseparated_si_sdr(clips: Tensor) -> Tensor:
    """SI-SDR in dB [B, 2] of `clips` [B, 2, T] when their sum stands for each."""
    gram = _gram(clips)
    energies = gram.diagonal(dim1=1, dim2=2)
    return _si_sdr(gram.sum(dim=(1, 2))[:, None], gram.sum(dim=1), energies).float()


def reconstruction_loss(sources: Tensor, clips: Tensor) -> Tensor:
    """MixIT (Wisdom et al. 2020) of `sources` [B, M, T] and the `clips` [B, 2, T] in their sum."""
    return -best_si_sdr(sources, clips).sum(dim=1).mean()


def ranking_loss(similarities: Tensor, regularisation: float = 1.0) -> Tensor:
    """1 - Spearman's correlation of [B, M] with descending order, over the whole batch."""
    ranks = soft_rank(similarities, regularisation)
    wanted = torch.arange(ranks.shape[1], 0, -1).to(ranks).expand_as(ranks)
    return 1 - (_standardised(ranks) * _standardised(wanted)).sum()


def contrastive_loss(sounds: Tensor, labels: Tensor, log_scale: Tensor) -> Tensor:
    """[B] losses of source embeddings [B, M, D] against their mixtures' labels' [B, L, D]."""
    sounds, labels = F.normalize(sounds, dim=-1), F.normalize(labels, dim=-1)
    assignment = (sounds @ labels.mT / _ASSIGNMENT_TEMPERATURE).softmax(dim=-1)
    logits = sounds @ F.normalize(assignment @ labels, dim=-1).mT * log_scale.exp()
    both_ways = (logits.log_softmax(dim=1) + logits.log_softmax(dim=2)) / 2
    return -both_ways.diagonal(dim1=1, dim2=2).mean(dim=1)


def _gram(signals: Tensor) -> Tensor:
    """[B, N, T] to [B, N, N], without means. Errors are small differences of these: float64."""
    signals = signals.to(torch.float32 if signals.is_mps else torch.float64)
    signals = signals - signals.mean(dim=-1, keepdim=True)
    return signals @ signals.mT


def _si_sdr(estimate: Tensor, product: Tensor, reference: Tensor) -> Tensor:
    """From the estimate's energy, its inner product with the reference, and the reference's."""
    scale = product / (reference + _TINY_ENERGY)
    target = scale.square() * reference
    error = (estimate - 2 * scale * product + target).clamp(min=0)
    return 10 * torch.log10(target / (error + _TINY_ENERGY) + _TINY_ENERGY)


def _standardised(x: Tensor) -> Tensor:
    x = x - x.mean()
    return x * (x.square().sum() + _TINY_SPREAD).rsqrt()
