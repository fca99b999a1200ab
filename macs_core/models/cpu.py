"""Faster linear layers on the CPU, with the same numbers up to rounding."""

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
        image = input.reshape(1, rows, 1, -1).permute(0, 3, 1, 2)
        output = F.conv2d(image, self.weight[:, :, None, None], self.bias)
        return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)


def use_pointwise_linears(model: nn.Module) -> None:
    if torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available():
        for module in model.modules():
            if type(module) is nn.Linear:
                module.__class__ = _PointwiseLinear
