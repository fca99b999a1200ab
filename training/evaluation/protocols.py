"""The choices on which the paper and its authors' code differ."""

from dataclasses import dataclass

import numpy as np
import torch

from macs_core import MACS, Embeddings, Recording
from macs_core.audio.windows import Window
from macs_core.embeddings import embed
from macs_core.sources import Sources

from ..engine.feed import below


@dataclass(frozen=True)
class Protocol:
    steps: int
    suffix: str  # of the pictures, which are scored as they were saved
    random_window: bool
    varies_drawn: bool  # whether a z-score compares with other drawn pictures, or other clips

    def hear(self, macs: MACS, recording: Recording, seed: int, source: str) -> Embeddings:
        if not self.random_window:
            return macs.embed(recording)
        length, samples = macs.separator.config.samples, recording.samples
        spare = len(samples) - length
        start = below(max(spare, 1), torch.Generator().manual_seed(seed))
        padding = (0, max(-spare, 0))
        padded = np.pad(
            samples.numpy(), padding, "constant" if source == "landscape" else "reflect"
        )
        mixture = torch.from_numpy(padded[None, start : start + length])
        times = (x / recording.rate for x in (start, start + length, len(samples)))
        window = Window(recording.name, *times)
        sources = Sources(
            macs.separator(mixture).cpu(), mixture, recording.rate, (window,), macs.separator.id
        )
        return embed(macs.clap, sources)


PROTOCOLS = {
    "paper": Protocol(25, ".png", random_window=False, varies_drawn=False),
    "authors": Protocol(20, ".jpg", random_window=True, varies_drawn=True),
}
