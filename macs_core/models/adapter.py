"""Stage 2 of MACS: turns embeddings into tokens, and tokens into each layer's keys and values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ..embeddings import WHOLE, Embeddings
from ..errors import MACSError, WeightsError
from .attention import Condition


@dataclass(frozen=True)
class AdapterConfig:
    layer_widths: tuple[int, ...]  # of the UNet's cross-attention layers, in the order they run
    sources: int = 6
    embedding_width: int = 512
    hidden_width: int = 2048
    token_width: int = 768
    dropout: float = 0.5
    clap: str | None = None  # the id of the CLAP that it was trained with
    separator: str | None = None  # and of the separator, whose slots it has learned
    shared_attention: bool = False  # the paper's ablation: tokens join the prompt's attention


class Adapter(nn.Module):
    def __init__(self, config: AdapterConfig) -> None:
        super().__init__()
        self.config = config
        position = torch.empty(config.sources, config.embedding_width)
        self.position = nn.Parameter(nn.init.normal_(position, std=0.05))
        self.mlp = nn.Sequential(
            nn.LayerNorm(config.embedding_width),
            nn.Linear(config.embedding_width, config.hidden_width),
            nn.GELU(),
            nn.Dropout(config.dropout),
            nn.Linear(config.hidden_width, config.token_width),
            nn.LayerNorm(config.token_width),
        )
        self.keys, self.values = (
            nn.ModuleList(nn.Linear(config.token_width, w, bias=False) for w in config.layer_widths)
            for _ in "kv"
        )

    def forward(self, embeddings: Tensor) -> Tensor:
        """Source embeddings [..., M, D], each in its slot, to tokens [..., M, D']."""
        return self.mlp(embeddings.to(self.position.device) + self.position)

    def tokens(self, embeddings: Embeddings) -> Tensor:
        """[2, B, M, D']: the positive pass's tokens, and the negative's, made from zeros."""
        sources, parts = embeddings.sources, embeddings.token_parts()
        count = sources.shape[1]
        if embeddings.separator == WHOLE:
            raise MACSError("The adapter takes separated sources, and this recording is whole.")
        if embeddings.parts:  # several recordings may share the slots
            count = max(int(parts.slots.max()) + 1, self.config.sources)
        self.check_input(count, sources.shape[2], embeddings.clap)
        self.check_separator(embeddings.separator)
        device = self.position.device
        slots, shares = parts.slots.to(device), parts.shares.to(device)[..., None]
        heard = self.mlp(parts.embeddings.to(device) + self.position[slots])
        both = torch.stack([heard, self.mlp(self.position)[slots]])
        return (both * shares).sum(dim=3)

    def check_input(self, sources: int, width: int, clap: str) -> None:
        """Refuse embeddings of another number or width, or from another CLAP."""
        config = self.config
        if (sources, width) != self.position.shape:
            raise WeightsError(
                f"The adapter takes {config.sources} sources of width {config.embedding_width}, "
                f"but the separator and CLAP gave {sources} of width {width}."
            )
        if config.clap not in (None, clap):
            raise WeightsError(
                f"The adapter was trained with CLAP {config.clap}, but these embeddings come from "
                f"CLAP {clap}. Use the CLAP that came with the adapter."
            )

    def check_separator(self, separator: str | None) -> None:
        if separator and self.config.separator not in (None, separator):
            raise WeightsError(
                "The adapter was trained with another separator. Use the separator.safetensors of "
                "the folder that training wrote: with --models, or in ComfyUI's MACS Loader."
            )

    def condition(
        self, embeddings: Embeddings, strength: float | Sequence[float] = 1.0
    ) -> Condition:
        """`strength` is one number, or one for each item of the batch."""
        strengths = torch.as_tensor(strength, dtype=torch.float32).reshape(-1, 1)
        if wrong := [x for x in strengths[:, 0].tolist() if not 0 <= x < math.inf]:
            raise MACSError(f"The strength must be 0 or more, not {wrong[0]:g}.")
        if embeddings.envelope is not None:
            raise MACSError("These embeddings are a whole timeline. Turn it into frames first.")
        count = len(embeddings.weights)
        if count == 1 < len(strengths):
            embeddings = embeddings.pick(torch.zeros(len(strengths), dtype=torch.long))
        elif len(strengths) not in (1, count):
            raise MACSError(
                f"There are {len(strengths)} strengths for {count} recordings or frames."
            )
        keys_values = self.project(self.tokens(embeddings)).cpu()
        condition = self.gather(keys_values, embeddings.weights * strengths)
        return replace(condition, places=embeddings.places)

    def project(self, tokens: Tensor) -> Tensor:
        """Tokens [..., M, D'] to every layer's keys and values [..., M, 2 * sum(widths)]."""
        pairs = zip(self.keys, self.values, strict=True)
        return torch.cat([to(tokens) for pair in pairs for to in pair], dim=-1)

    def gather(self, keys_values: Tensor, gains: Tensor) -> Condition:
        return Condition(keys_values, gains, self.config.layer_widths, self.config.shared_attention)

    def check_fit(self, shapes: Sequence[Sequence[int]]) -> None:
        """Refuse a UNet unless its text key matrices, in running order, have our `shapes`."""
        ours = [(width, self.config.token_width) for width in self.config.layer_widths]
        theirs = [tuple(shape) for shape in shapes]
        if theirs != ours:
            raise WeightsError(
                f"The adapter does not fit this model. It needs {_describe(ours)}, and the model "
                f"has {_describe(theirs)}. The published adapters fit Stable Diffusion 1.x "
                "checkpoints only, not SD2, SDXL or Flux. For those, turn the sound into a prompt "
                "with the MACS Sound to Prompt node or `macs describe`."
            )


def _describe(shapes: Sequence[tuple[int, ...]]) -> str:
    if not shapes:
        return "no UNet cross-attention layers"
    widths, contexts = ("/".join(map(str, sorted(set(x)))) for x in zip(*shapes, strict=True))
    return f"{len(shapes)} cross-attention layers of width {widths} that read tokens of {contexts}"
