"""Labels as CLAP's text tower reads them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from macs_core.models.clap import NOISE, ClapText, sentence

from ..data.manifest import Clip


def embed_texts(text: ClapText, texts: Iterable[str]) -> tuple[Tensor, dict[str, int]]:
    """Embeddings [N, D] of the distinct `texts`, and each one's row."""
    distinct = sorted(set(texts))
    return text(distinct), {words: row for row, words in enumerate(distinct)}


@dataclass(frozen=True)
class LabelTable:
    """Each distinct label is embedded once, so that the text tower can go before training."""

    embeddings: Tensor  # [N, D]
    rows: Tensor  # [clips, L]
    labelled: Tensor  # [clips]

    @classmethod
    def of(cls, clips: Sequence[Clip], per_clip: int, text: ClapText) -> "LabelTable":
        padding = [NOISE] * per_clip
        texts = [[*map(sentence, clip.labels), *padding][:per_clip] for clip in clips]
        embeddings, row_of = embed_texts(text, (words for row in texts for words in row))
        rows = torch.tensor([[row_of[words] for words in row] for row in texts])
        labelled = torch.tensor([bool(clip.labels) for clip in clips])
        return cls(embeddings, rows.to(embeddings.device), labelled.to(embeddings.device))

    def of_mixtures(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        """For pairs of clips [B, 2], their labels [B, 2L, D] and whether both have any [B]."""
        return self.embeddings[self.rows[numbers].flatten(1)], self.labelled[numbers].all(dim=1)
