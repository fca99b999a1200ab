"""The audio attention that every host adds to a UNet's text attention."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


def audio_attention(
    query: Tensor, keys: Tensor, values: Tensor, gains: Tensor, heads: int
) -> Tensor:
    """`max(g) * softmax(logits + log g) @ V`, which is zero where every gain `g` is zero.

    `query` is [R, Q, C], `keys` and `values` are [R, M, C], and `gains` is [R, Q or 1, M], none
    negative. The result has the shape, device and dtype of `query`.
    """
    peak = gains.amax(dim=-1, keepdim=True)
    bias = torch.where(peak > 0, gains / peak, 1.0).log()
    q, k, v = (
        x.to(query).unflatten(-1, (heads, -1)).transpose(1, 2) for x in (query, keys, values)
    )
    mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=bias.to(query)[:, None])
    return mixed.transpose(1, 2).flatten(2) * peak.to(query)


def shared_attention(
    query: Tensor, text: Sequence[Tensor], keys: Tensor, values: Tensor, gains: Tensor, heads: int
) -> Tensor:
    """One softmax over the sources and the `text` keys and values [R, L, C], whose gain is 1."""
    keys, values = (
        torch.cat([words, sounds.to(words)], dim=1)
        for words, sounds in zip(text, (keys, values), strict=True)
    )
    gains = F.pad(gains, (text[0].shape[1], 0), value=1.0)
    return audio_attention(query, keys, values, gains / gains.amax(dim=-1, keepdim=True), heads)


def running_order(name: str) -> tuple[str, list[int]]:
    """Sort key that puts a UNet's layer names in the order that they run.

    diffusers' down, mid, up and CompVis's input, middle, output are both alphabetical.
    """
    return name.partition(".")[0], [int(number) for number in re.findall(r"\.(\d+)(?=\.)", name)]


@dataclass(frozen=True)
class Condition:
    """All that a UNet needs of a batch of recordings. It is the same at every step."""

    keys_values: Tensor  # [2, B, M, 2 * sum(widths)]: the positive pass, then the negative
    gains: Tensor  # [B, M]
    widths: Sequence[int]  # per layer, in the order that they run
    shared: bool = False  # whether `shared_attention` takes the place of the added attention

    def __len__(self) -> int:
        return len(self.gains)

    def rows(
        self, negative: Sequence[bool], items: Sequence[int], like: Tensor
    ) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """Each layer's keys and values [R, M, C], and gains [R, 1, M], for one UNet call.

        The call has one chunk of rows per entry of `negative`. In each chunk, the rows are the
        latents numbered `items`, and latent i hears recording i modulo B.
        """
        recordings = [item % len(self) for item in items] * len(negative)
        passes = [int(flag) for flag in negative for _ in items]
        joined = self.keys_values[passes, recordings].to(like)
        parts = joined.split([width for width in self.widths for _ in "kv"], dim=-1)
        layers = list(zip(parts[::2], parts[1::2], strict=True))
        return layers, self.gains[recordings][:, None].to(like.device)
