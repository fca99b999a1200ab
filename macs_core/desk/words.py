"""CLAP's embeddings of texts, kept on disk so that its text tower loads only for new ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from ..digests import digest
from ..errors import WeightsError
from ..models.clap import ClapAudio
from ..weights.store import Stored, blaming, read

_KIND = "word cache"
_MOST = 30_000  # texts; the oldest make room


def embed_texts(
    texts: Sequence[str],
    clap: ClapAudio,
    tower: Callable[[Sequence[str]], Tensor],
    folder: Path | None,
) -> Tensor:
    """[N, D]. `tower` gets only the texts that the cache in `folder` lacks, if there are any."""
    path = folder and folder / ".words" / f"{digest(clap.config.id, clap.config.text)}.safetensors"
    known = _read(path, clap.width) if path else {}
    keys = [digest(text) for text in texts]  # a folder may be shared, so it holds no one's words
    if new := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
        known |= zip(new, tower(list(new.values())).cpu(), strict=True)
        if path:
            kept = list(known)[-_MOST:]
            table = torch.stack([known[key] for key in kept])
            with suppress(OSError):  # a folder that cannot be written only costs time
                Stored(_KIND, {"keys": kept}, {"embeddings": table}).save(path)
    return torch.stack([known[key] for key in keys])


def _read(path: Path, width: int) -> dict[str, Tensor]:
    """Empty if the file is missing or damaged."""
    with suppress(OSError, WeightsError), blaming(path):
        stored = read(path, _KIND)
        table = stored.tensors["embeddings"].float()
        if table.shape[1:] == (width,) and table.isfinite().all():
            return dict(zip(stored.config["keys"], table, strict=True))
    return {}
