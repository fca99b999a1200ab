"""Adds the audio attention to a diffusers UNet."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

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
    with ExitStack() as stack:
        if condition.gains.any():
            layers, gains = condition.rows(negative, range(batch), next(unet.parameters()))
            for layer, (keys, values) in zip(cross_attention_layers(unet), layers, strict=True):
                processor = _AudioProcessor(keys, values, gains, layer.heads)
                needed = ("to_q", "to_k", "to_v") if condition.shared else ("to_q",)
                for name in needed:
                    take = partial(processor.take, name)
                    stack.enter_context(getattr(layer, name).register_forward_hook(take))
                stack.enter_context(layer.to_out[0].register_forward_pre_hook(processor.add_audio))
        yield


class _AudioProcessor:
    def __init__(self, keys: Tensor, values: Tensor, gains: Tensor, heads: int) -> None:
        self.arguments = keys, values, gains, heads
        self.taken: dict[str, Tensor] = {}

    def take(self, name: str, module: nn.Module, inputs: Any, output: Tensor) -> None:
        self.taken[name] = output

    def add_audio(self, module: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        taken, self.taken = self.taken, {}
        if "to_k" in taken:
            return shared_attention(taken["to_q"], (taken["to_k"], taken["to_v"]), *self.arguments)
        return inputs[0] + audio_attention(taken["to_q"], *self.arguments)
