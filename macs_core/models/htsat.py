"""CLAP's audio tower, HTSAT: a Swin transformer over a spectrogram that is folded into a square.

Its weights have the names of transformers' `ClapAudioModelWithProjection`, and it gives the same
numbers. Importing that class takes longer than hearing a recording does.
"""

from collections import OrderedDict
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .cpu import gelu

_APART = -100.0  # added to the logit of two tokens that only the shift brought together
_CPU_VALUES = 2**20  # of tokens at a time, so that a block's intermediates stay in the cache


@dataclass(frozen=True)
class HtsatConfig:
    num_mel_bins: int
    spec_size: int  # the side of the square
    patch_size: int | tuple[int, int]
    patch_stride: tuple[int, int]
    patch_embeds_hidden_size: int  # the first stage's width, which each later one doubles
    window_size: int
    depths: tuple[int, ...]
    num_attention_heads: tuple[int, ...]
    hidden_size: int
    projection_dim: int


def _named(**modules: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(modules))


def _tiles(grid: Tensor, side: int) -> Tensor:
    """[H, W] to its squares [H * W / side², side²], row by row."""
    return grid.unfold(0, side, side).unfold(1, side, side).reshape(-1, side * side)


class _WindowAttention(nn.Module):
    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.heads, self.window = heads, window
        self.relative_position_bias_table = nn.Parameter(torch.zeros((2 * window - 1) ** 2, heads))
        self.query, self.key, self.value = (nn.Linear(width, width) for _ in "qkv")

    def forward(self, x: Tensor, apart: Tensor | None) -> Tensor:
        """`x` is [B, windows * T, C]. `apart` [windows, T, T] flags who must not see whom."""
        window, line = self.window, torch.arange(self.window, device=x.device)
        places = (line[:, None] * (2 * window - 1) + line).flatten()
        offsets = places[:, None] - places + places[-1]
        bias = self.relative_position_bias_table.T[None, :, offsets]
        if apart is not None:
            bias = torch.add(bias, apart.repeat(len(x), 1, 1)[:, None], alpha=_APART)
        q, k, v = (
            to(x).view(-1, window**2, self.heads, x.shape[2] // self.heads).transpose(1, 2)
            for to in (self.query, self.key, self.value)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias.to(q.dtype))
        return mixed.transpose(1, 2).reshape(x.shape)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, window: int) -> None:
        super().__init__()
        self.layernorm_before = nn.LayerNorm(width)
        self.attention = nn.ModuleDict({"self": _WindowAttention(width, heads, window)})
        self.attention["output"] = _named(dense=nn.Linear(width, width))
        self.layernorm_after = nn.LayerNorm(width)
        self.intermediate = _named(dense=nn.Linear(width, 4 * width))
        self.output = _named(dense=nn.Linear(4 * width, width))

    def forward(self, x: Tensor, apart: Tensor | None) -> Tensor:
        x = x + self.attention["output"](self.attention["self"](self.layernorm_before(x), apart))
        return x + self.output(gelu(self.intermediate(self.layernorm_after(x))))


class _Stage(nn.Module):
    """Tokens are put in window order for each block, and never put back."""

    def __init__(self, config: HtsatConfig, number: int) -> None:
        super().__init__()
        width, heads = config.patch_embeds_hidden_size << number, config.num_attention_heads[number]
        self.rows, self.columns = ((config.spec_size // x) >> number for x in config.patch_stride)
        self.window = window = config.window_size
        if not (self.rows and self.columns) or self.rows % window or self.columns % window:
            raise ValueError("its windows do not tile its spectrogram")
        self.blocks = nn.ModuleList(
            _Block(width, heads, window) for _ in range(config.depths[number])
        )
        self.downsample = None
        if number + 1 < len(config.depths):
            self.downsample = _named(
                norm=nn.LayerNorm(4 * width), reduction=nn.Linear(4 * width, 2 * width, bias=False)
            )

    def forward(self, x: Tensor) -> Tensor:
        """[B, N, C] to [B, N / 4, 2 C], row by row. The last stage gives [B, N, C] in any order."""
        parts = x.split(max(_CPU_VALUES // x[0].numel(), 1)) if x.is_cpu else [x]
        return torch.cat([self._run(part) for part in parts])

    def _run(self, x: Tensor) -> Tensor:
        where = torch.arange(x.shape[1], device=x.device)  # each token's place in `x`
        grid, window = where.view(self.rows, self.columns), self.window
        for number, block in enumerate(self.blocks):
            shift = window // 2 if number % 2 and min(grid.shape) > window else 0
            order, apart = _tiles(grid.roll((-shift, -shift), (0, 1)), window), None
            if shift:
                wrapped = 2 * (order // self.columns < shift) + (order % self.columns < shift)
                apart = wrapped[:, :, None] != wrapped[:, None]
            x = block(x.index_select(1, where[order.flatten()]), apart)
            where = order.flatten().argsort()
        if self.downsample is None:
            return x
        fours = _tiles(grid, 2)[:, [0, 2, 1, 3]]  # column by column
        return self.downsample(
            x.index_select(1, where[fours.flatten()]).view(len(x), len(fours), -1)
        )


class _Encoder(nn.Module):
    def __init__(self, config: HtsatConfig) -> None:
        super().__init__()
        self.side, width, stride = (
            config.spec_size,
            config.patch_embeds_hidden_size,
            config.patch_stride,
        )
        self.batch_norm = nn.BatchNorm1d(config.num_mel_bins)
        patches = nn.Conv2d(1, width, config.patch_size, stride)
        self.patch_embed = nn.ModuleDict({"proj": patches, "norm": nn.LayerNorm(width)})
        self.layers = nn.Sequential(*(_Stage(config, x) for x in range(len(config.depths))))
        self.norm = nn.LayerNorm(config.hidden_size)

    def forward(self, decibels: Tensor) -> Tensor:
        side, strips = self.side, self.side // decibels.shape[2]
        x = self.batch_norm(decibels.transpose(1, 2))[:, None]
        if x.shape[2:] != (size := (side // strips, side * strips)):
            x = F.interpolate(x, size, mode="bicubic", align_corners=True)
        square = x.unflatten(3, (strips, side)).transpose(2, 3).reshape(-1, 1, side, side)
        x = self.patch_embed["proj"](square).flatten(2).transpose(1, 2)
        return self.norm(self.layers(self.patch_embed["norm"](x))).mean(dim=1)


class Htsat(nn.Sequential):
    """Decibels [B, frames, bands] to embeddings [B, D], not yet of unit length."""

    def __init__(self, config: HtsatConfig) -> None:
        super().__init__()
        width = config.projection_dim
        self.audio_model = _named(audio_encoder=_Encoder(config))
        self.audio_projection = _named(
            linear1=nn.Linear(config.hidden_size, width),
            relu=nn.ReLU(),
            linear2=nn.Linear(width, width),
        )
