"""CLAP's two towers. They load apart, as pictures need only the small one that hears."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .devices import full_precision
from .logmel import LogMel, LogMelConfig

if TYPE_CHECKING:
    from tokenizers import Tokenizer

NOISE = "Noise"  # what training pads a mixture's labels with

_MAX_TOKENS = 77
_TEXTS_AT_ONCE = 64
_CPU_SAMPLES = 2 * LogMelConfig.samples


def sentence(label: str) -> str:
    return f"The sound of {label}"


@dataclass(frozen=True)
class ClapConfig:
    id: str  # tells one set of weights from another
    front_end: LogMelConfig
    audio: dict[str, Any]  # arguments of HtsatConfig
    text: dict[str, Any]  # arguments of transformers' ClapTextConfig


class ClapAudio(nn.Module):
    def __init__(self, config: ClapConfig, front_end: LogMel, tower: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.front_end = front_end
        self.tower = tower

    @property
    def width(self) -> int:
        """D, of its embeddings."""
        return self.config.audio["projection_dim"]

    @property
    def longest(self) -> int:
        """The most samples that it takes, at the front end's input rate."""
        return self.config.front_end.samples // self.config.front_end.upsampling

    def forward(self, audio: Tensor) -> Tensor:
        """Clips [B, T] at the front end's input rate to unit embeddings [B, D]."""
        # On the CPU, a few clips at a time keep the front end's spectra in its cache.
        at_once = max(_CPU_SAMPLES // self.config.front_end.samples, 1)
        parts = audio.split(at_once) if self.front_end.kernel.is_cpu else [audio]
        with full_precision():
            return F.normalize(self.tower(torch.cat([*map(self.front_end, parts)])), dim=-1)


class ClapText(nn.Module):
    def __init__(self, config: ClapConfig, tokenizer: "Tokenizer", tower: nn.Module) -> None:
        super().__init__()
        self.tower = tower
        self.tokenizer = tokenizer
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.enable_padding(pad_id=config.text["pad_token_id"])

    def forward(self, texts: Sequence[str]) -> Tensor:
        """N texts to unit embeddings [N, D]."""
        starts = range(0, len(texts), _TEXTS_AT_ONCE)
        return torch.cat([self._embed(texts[first : first + _TEXTS_AT_ONCE]) for first in starts])

    def _embed(self, texts: Sequence[str]) -> Tensor:
        encoded = self.tokenizer.encode_batch(list(texts))
        return self.embed_tokens(
            torch.tensor([text.ids for text in encoded]),
            torch.tensor([text.attention_mask for text in encoded]),
        )

    def embed_tokens(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Token ids and their attention mask, both [N, L], to unit embeddings [N, D]."""
        device = next(self.parameters()).device
        output = self.tower(input_ids=ids.to(device), attention_mask=mask.to(device))
        return F.normalize(output.text_embeds, dim=-1)
