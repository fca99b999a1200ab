"""Ways to keep less of the forward pass. None changes a gradient."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from macs_core.models.separator import ConvNorm, Residual, Separator


def fuse_activations(separator: Separator) -> None:
    """Keep nothing between a batch norm and its GELU. That is a third of all, and costs no time."""
    for module in separator.modules():
        if isinstance(module, ConvNorm) and module.activated:
            module.__class__ = _FusedConvNorm


class _FusedConvNorm(ConvNorm):
    def forward(self, x: Tensor) -> Tensor:
        norm = self.norm
        if not (self.training and isinstance(norm, nn.BatchNorm2d)):
            return super().forward(x)
        return _NormGelu.apply(self.conv(x), norm.weight, norm.bias, norm)


class _NormGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: Any) -> Tensor:
        output, mean, reciprocal = torch.native_batch_norm(
            x, weight, bias, norm.running_mean, norm.running_var, True, norm.momentum, norm.eps
        )
        ctx.save_for_backward(x, weight, bias, mean, reciprocal)
        ctx.eps = norm.eps
        return torch.ops.aten.gelu_(output)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, bias, mean, reciprocal = ctx.saved_tensors
        scale = (weight * reciprocal)[:, None, None]
        shift = bias[:, None, None] - mean[:, None, None] * scale
        normed = torch.addcmul(shift, x, scale, out=torch.empty_like(x))
        inner = torch.ops.aten.gelu_backward(gradients[0], normed, grad_input=normed)
        outer = torch.ops.aten.native_batch_norm_backward(
            inner, x, weight, None, None, mean, reciprocal, True, ctx.eps, [True] * 3
        )
        return *outer, None


def checkpoint_blocks(separator: Separator) -> None:
    """Keep only each block's input, and run the block again in the backward pass."""
    blocks: list[nn.Module] = [x for x in separator.modules() if isinstance(x, Residual)]
    inner = {part for block in blocks for part in block.modules()}
    blocks += [x for x in separator.modules() if isinstance(x, ConvNorm) and x not in inner]
    for block in blocks:
        recompute(block)


def recompute(module: nn.Module) -> None:
    module.forward = partial(
        checkpoint,
        module.forward,
        use_reentrant=False,
        context_fn=lambda: (nullcontext(), _same_statistics(module)),
    )


@contextmanager
def _same_statistics(module: nn.Module) -> Iterator[None]:
    """The second run must not move the batch norms' running means again."""
    norms = {x: x.momentum for x in module.modules() if isinstance(x, nn.BatchNorm2d)}
    for norm in norms:
        norm.momentum = 0.0
    try:
        yield
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
