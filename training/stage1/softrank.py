"""Differentiable ranks (Blondel et al. 2020, "Fast Differentiable Sorting and Ranking")."""

import torch
from torch import Tensor


def soft_rank(values: Tensor, regularisation: float = 1.0) -> Tensor:
    """[..., M] to ascending ranks from 1 to M, which harden as `regularisation` nears 0.

    They are the projection of `values / regularisation` onto the hull of all rankings.
    """
    ordered, order = (values / regularisation).sort(dim=-1, descending=True)
    ranks = torch.arange(values.shape[-1], 0, -1).to(values)
    return torch.empty_like(values).scatter(-1, order, ordered - _decreasing_fit(ordered - ranks))


def _decreasing_fit(y: Tensor) -> Tensor:
    """Isotonic regression of [..., M]: the min over j <= i of the max over k >= i of mean y[j..k].

    For a handful of sources, this closed form is quicker than pooling neighbours in a loop.
    """
    at = torch.arange(y.shape[-1], device=y.device)
    j, k, i = at[:, None, None], at[:, None], at
    inside = (j <= i) & (i <= k)
    means = (y[..., None, None, :] * inside).sum(dim=-1) / inside.sum(dim=-1).clamp(min=1)
    highest = means[..., None].masked_fill(k < i, -torch.inf).amax(dim=-2)  # [..., j, i]
    return highest.masked_fill(at[:, None] > i, torch.inf).amin(dim=-2)
