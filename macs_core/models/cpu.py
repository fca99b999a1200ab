"""Faster layers on the CPU, with the same numbers up to rounding."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MIN_ROWS = 64  # below this, rearranging the weights costs more than it saves


class _PointwiseLinear(nn.Linear):
    """Runs as a 1x1 convolution, for which torch uses oneDNN in place of MKL.

    MKL's matrix product reaches less than half of oneDNN's rate on AMD processors.
    """

    def forward(self, input: Tensor) -> Tensor:
        rows = input.numel() // self.in_features
        if not (input.is_cpu and input.dtype == torch.float32 and rows >= _MIN_ROWS):
            return super().forward(input)
        if input.requires_grad and not any(x.requires_grad for x in self.parameters()):
            return _Frozen.apply(input, self.weight, self.bias)
        return _pointwise(input, self.weight, self.bias)


class _Frozen(torch.autograd.Function):
    """A convolution keeps its input for the backward pass, which frozen weights do not need."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _pointwise(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        (weight,), (gradient,) = ctx.saved_tensors, gradients
        return _pointwise(gradient, weight.to(gradient), None, F.conv_transpose2d), None, None


def _pointwise(x: Tensor, weight: Tensor, bias: Tensor | None, conv: Any = F.conv2d) -> Tensor:
    image = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
    output = conv(image, weight[:, :, None, None], bias)
    return output.permute(0, 2, 3, 1).reshape(*x.shape[:-1], -1)


def gelu(x: Tensor) -> Tensor:
    """GELU of a temporary, in place when no gradient needs it."""
    return F.gelu(x) if x.requires_grad else torch.ops.aten.gelu_(x)


def use_pointwise_linears(model: nn.Module) -> None:
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _PointwiseLinear
