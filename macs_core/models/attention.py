"""The audio attention that every host adds to a UNet's text attention."""

import math
import re
from collections.abc import Callable, Sequence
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
class Place:
    """A part of the picture. Whatever share of a source no place has counts everywhere."""

    shares: Tensor  # [B, M]: how much of each source is held to it
    masks: tuple[Tensor, ...]  # it is their product; each is [N, H, W], for latent i modulo N


def hold(places: Sequence[Place], chosen: Tensor, mask: Tensor) -> tuple[Place, ...]:
    """`places` after the sources `chosen` [B, M] are held to `mask`, [H, W] or [N, H, W]."""
    mask, chosen = tidy_mask(mask), chosen.float()
    free = 1 - sum((x.shares for x in places), torch.zeros_like(chosen))
    split = [Place(chosen * free.clamp(min=0), (mask,))]
    for x in places:
        split += [
            Place(x.shares * (1 - chosen), x.masks),
            Place(x.shares * chosen, (*x.masks, mask)),
        ]
    return tuple(x for x in split if x.shares.any())


def tidy_mask(mask: Tensor) -> Tensor:
    return mask.detach().cpu().reshape(-1, *mask.shape[-2:]).float().nan_to_num().clamp(0, 1)


@dataclass(frozen=True)
class Condition:
    """All that a UNet needs of a batch of recordings. It is the same at every step."""

    keys_values: Tensor  # [2, B, M, 2 * sum(widths)]: the positive pass, then the negative
    gains: Tensor  # [B, M]
    widths: Sequence[int]  # per layer, in the order that they run
    shared: bool = False  # whether `shared_attention` takes the place of the added attention
    places: Sequence[Place] = ()

    def __len__(self) -> int:
        return len(self.gains)

    def rows(
        self, negative: Sequence[bool], items: Sequence[int], like: Tensor
    ) -> list[tuple[Tensor, Tensor]]:
        """Each layer's keys and values [R, M, C] for one UNet call.

        The call has one chunk of rows per entry of `negative`. In each chunk, the rows are the
        latents numbered `items`, and latent i hears recording i modulo B.
        """
        passes = [int(flag) for flag in negative for _ in items]
        joined = self.keys_values[passes, self._recordings(len(negative), items)].to(like)
        parts = joined.split([width for width in self.widths for _ in "kv"], dim=-1)
        return list(zip(parts[::2], parts[1::2], strict=True))

    def row_gains(
        self, chunks: int, items: Sequence[int], pool: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """Those rows' gains [R, Q or 1, M]. `pool` takes a mask to each row's queries [R, Q, 1]."""
        recordings = self._recordings(chunks, items)
        kept = torch.ones(())
        for place in self.places:
            inside = math.prod(map(pool, place.masks), start=torch.ones(()))
            kept = kept - place.shares[recordings][:, None] * (1 - inside)
        return self.gains[recordings][:, None] * kept.clamp(min=0)

    def _recordings(self, chunks: int, items: Sequence[int]) -> list[int]:
        return [item % len(self) for item in items] * chunks
