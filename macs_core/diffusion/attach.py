"""Adds the audio attention to a diffusers UNet."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ..models.attention import Condition, audio_attention, running_order, shared_attention


def cross_attention_layers(unet: nn.Module) -> list[Any]:
    """diffusers' `Attention` modules that read the text, in the order that they run."""
    layers = {name: layer for name, layer in unet.named_modules() if name.endswith(".attn2")}
    return [layers[name] for name in sorted(layers, key=running_order)]


def layer_shapes(unet: nn.Module) -> list[tuple[int, int]]:
    """What `Adapter.check_fit` takes."""
    return [(a.to_k.out_features, a.to_k.in_features) for a in cross_attention_layers(unet)]


@contextmanager
def hearing(
    unet: nn.Module, condition: Condition, negative: Sequence[bool], batch: int
) -> Iterator[None]:
    """Within the block, `unet` hears `condition`.

    Each call must hold one chunk of `batch` latents per entry of `negative`. Hooks leave the
    attention processors in place, so LoRAs, IP-Adapter and a second `hearing` all still work.
    """
    like, latent_size = next(unet.parameters()), [0, 0]

    def note_size(module: nn.Module, inputs: tuple[Tensor]) -> None:
        latent_size[:] = inputs[0].shape[2:]

    @cache
    def gains_at(queries: int) -> Tensor:
        def pool(mask: Tensor) -> Tensor:
            pooled = F.adaptive_avg_pool2d(
                mask, _grid(latent_size[0], latent_size[1], queries)
            ).flatten(1)
            return pooled[[item % len(mask) for item in range(batch)] * len(negative), :, None]

        return condition.row_gains(len(negative), range(batch), pool).to(like.device)

    with ExitStack() as stack:
        if condition.gains.any():
            stack.enter_context(unet.get_submodule("conv_in").register_forward_pre_hook(note_size))
            layers = condition.rows(negative, range(batch), like)
            for layer, (keys, values) in zip(cross_attention_layers(unet), layers, strict=True):
                processor = _AudioProcessor(keys, values, gains_at, layer.heads)
                needed = ("to_q", "to_k", "to_v") if condition.shared else ("to_q",)
                for name in needed:
                    take = partial(processor.take, name)
                    stack.enter_context(getattr(layer, name).register_forward_hook(take))
                stack.enter_context(layer.to_out[0].register_forward_pre_hook(processor.add_audio))
        yield


def _grid(height: int, width: int, queries: int) -> tuple[int, int]:
    """The size of the UNet's level that has so many `queries`. Each level halves, rounding up."""
    while height * width > queries:
        height, width = (height + 1) // 2, (width + 1) // 2
    return height, width


class _AudioProcessor:
    def __init__(
        self, keys: Tensor, values: Tensor, gains_at: Callable[[int], Tensor], heads: int
    ) -> None:
        self.keys, self.values, self.gains_at, self.heads = keys, values, gains_at, heads
        self.taken: dict[str, Tensor] = {}

    def take(self, name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        self.taken[name] = output

    def add_audio(self, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        taken, self.taken = self.taken, {}
        query = taken["to_q"]
        arguments = self.keys, self.values, self.gains_at(query.shape[1]), self.heads
        if "to_k" in taken:
            return shared_attention(query, (taken["to_k"], taken["to_v"]), *arguments)
        return inputs[0] + audio_attention(query, *arguments)
