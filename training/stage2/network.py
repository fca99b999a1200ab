"""The adapter in its trainable form."""

from typing import Any

import torch
from torch import Tensor, nn

from macs_core import MACS
from macs_core.diffusion.attach import cross_attention_layers, layer_shapes
from macs_core.models.adapter import Adapter, AdapterConfig

from ..settings import AdapterSettings


class Learner(nn.Module):
    def __init__(self, adapter: Adapter) -> None:
        super().__init__()
        self.adapter = adapter.requires_grad_(True)
        if adapter.config.shared_attention:  # they stay copies of the text's
            adapter.keys.requires_grad_(False)
            adapter.values.requires_grad_(False)

    def forward(self, sounds: Tensor, seeds: Tensor) -> Tensor:
        """Embeddings [B, M, D] to keys and values [B, M, 2 * sum(widths)].

        Each example seeds its own dropout, so how a batch is divided makes no difference.
        """
        tokens = []
        for embeddings, seed in zip(sounds, seeds.tolist(), strict=True):
            torch.manual_seed(seed)
            tokens.append(self.adapter(embeddings))
        return self.adapter.project(torch.stack(tokens))


@torch.no_grad()
def new_adapter(macs: MACS, unet: Any, settings: AdapterSettings) -> Adapter:
    """Its keys and values start as copies of those that `unet` has for the text."""
    shapes = layer_shapes(unet)
    config = AdapterConfig(
        layer_widths=tuple(width for width, _ in shapes),
        sources=macs.separator.config.sources,
        embedding_width=macs.clap.width,
        hidden_width=settings.hidden_width,
        token_width=shapes[0][1],
        dropout=settings.dropout,
        shared_attention=settings.shared_attention,
    )
    adapter = Adapter(config)
    for module in adapter.mlp:
        if isinstance(module, nn.Linear):
            nn.init.xavier_normal_(module.weight)
            nn.init.zeros_(module.bias)
    layers = cross_attention_layers(unet)
    for layer, keys, values in zip(layers, adapter.keys, adapter.values, strict=True):
        keys.load_state_dict({"weight": layer.to_k.weight})
        values.load_state_dict({"weight": layer.to_v.weight})
    return adapter
