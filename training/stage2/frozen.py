"""Readies a frozen UNet to pass gradients on, in as little memory as that takes."""

from typing import Any

import torch
import torch.nn.functional as F
from diffusers.models.activations import GEGLU
from torch import Tensor, nn
from torch.nn.grad import conv2d_input

from macs_core.models.cpu import use_pointwise_linears

_SMALL = 2**20  # bytes


def freeze(unet: nn.Module, device: torch.device, dtype: torch.dtype) -> None:
    for name, module in list(unet.named_modules()):
        if type(module) is GEGLU:
            unet.set_submodule(name, _SplitGEGLU(module.proj))
    use_pointwise_linears(unet)
    nn.Module.to(unet.requires_grad_(False), device, dtype)  # diffusers' own would warn
    # MKL's rounding depends on a weight's address, which depends on how its file was loaded.
    for weight in unet.parameters():
        if weight.is_cpu and weight.nbytes <= _SMALL:  # large layers mostly run on oneDNN
            weight.data = weight.data.clone()
    for module in unet.modules():
        if type(module) is nn.Conv2d:
            module.__class__ = _FrozenConv


class _SplitGEGLU(nn.Module):
    """A layer for each half. The gradient of GELU is many times slower on a strided half."""

    def __init__(self, both: nn.Linear) -> None:
        super().__init__()
        shape = both.in_features, both.out_features // 2
        self.value, self.gate = halves = [nn.Linear(*shape, device="meta") for _ in range(2)]
        for half, weight, bias in zip(
            halves, both.weight.chunk(2), both.bias.chunk(2), strict=True
        ):
            half.load_state_dict({"weight": weight, "bias": bias}, assign=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.value(x) * F.gelu(self.gate(x))


class _FrozenConv(nn.Conv2d):
    """torch's convolution keeps its input, which only the gradient of its weight would need."""

    def forward(self, input: Tensor) -> Tensor:
        return _Convolve.apply(input, self)


class _Convolve(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, conv: Any) -> Tensor:
        ctx.shape, ctx.weight = x.shape, conv.weight
        ctx.geometry = conv.stride, conv.padding, conv.dilation, conv.groups
        return F.conv2d(x, conv.weight, conv.bias, *ctx.geometry)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return conv2d_input(ctx.shape, ctx.weight, gradients[0], *ctx.geometry), None
