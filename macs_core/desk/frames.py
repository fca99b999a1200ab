"""A timeline at a frame rate: each frame's tokens, loudness and noise."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from ..embeddings import Embeddings
from ..errors import MACSError
from ..models.attention import Place
from ..noise import drifting_noise
from ..sources import MAX_BATCH
from .combining import average
from .limits import DRIFT, FPS, SMOOTHING, USUAL_SMOOTHING
from .mixing import select
from .timeline import TICKS


@dataclass(frozen=True)
class Frames:
    timeline: Embeddings
    fps: float = 12.0
    smoothing: float = USUAL_SMOOTHING  # how many windows further than the next one a frame hears
    pulse: float = 0.0  # how far each source's weight follows its loudness
    seed: int = 0
    drift: float = 0.0  # how often in a second the noise turns into a wholly new one
    source: str = "all"  # whose `loudness` to give, unless another is asked for

    def __post_init__(self) -> None:
        if self.timeline.envelope is None:
            raise MACSError("Frames need a timeline, and these embeddings are of single windows.")
        ranges = {"fps": FPS, "smoothing": SMOOTHING, "pulse": (0, 1), "drift": DRIFT}
        for name, (least, most) in ranges.items():
            if not least <= getattr(self, name) <= most:
                raise MACSError(f"{name} must be {least:g} to {most:g}, not {getattr(self, name)}.")

    def __len__(self) -> int:
        return max(round(self.timeline.windows[0].total * self.fps), 1)

    def span(self, first: int = 0, count: int = 0) -> range:
        """Up to `count` frames from `first`, or with 0 all the rest."""
        if not 0 <= first < len(self):
            raise MACSError(f"There is no frame {first}. They go from 0 to {len(self) - 1}.")
        return range(first, min(first + count, len(self)) if count else len(self))

    def embeddings(self, span: range) -> Embeddings:
        """An item per frame, whose tokens are a mean of the windows around it."""
        if len(span) > MAX_BATCH:
            raise MACSError(
                f"A batch holds up to {MAX_BATCH} frames, not {len(span)}. Take fewer at a time, "
                "or render them with MACS Render Video."
            )
        line, places = self.timeline, self._places[span.start : span.stop]
        reach = 1 + self.smoothing
        around = places.long()[:, None] + torch.arange(1 - math.ceil(reach), math.ceil(reach) + 1)
        shares = (1 - (around - places[:, None]).abs() / reach).clamp(min=0)
        shares *= (around >= 0) & (around < len(line.windows))
        shares /= shares.sum(dim=1, keepdim=True)
        mute = replace(line, sound=None)
        layers = [mute.pick(items) for items in around.clamp(0, len(line.windows) - 1).T]
        frames = average(layers, shares.float())
        weights = frames.weights
        if self.pulse:
            weights = weights * (1 - self.pulse * (1 - self._loudness[span.start : span.stop]))

        def of_span(mask: Tensor) -> Tensor:
            return mask[torch.tensor(span) % len(mask)] if len(mask) > 1 else mask

        whole = line.windows[0]
        return replace(
            frames,
            weights=weights,
            windows=tuple(replace(whole, start=x / self.fps, end=(x + 1) / self.fps) for x in span),
            places=tuple(Place(x.shares, tuple(map(of_span, x.masks))) for x in frames.places),
        )

    def loudness(self, which: str | None = None) -> Tensor:
        """[frames]: the RMS of the sources that `which` chooses, with 1 at its peak."""
        chosen = select(self.timeline, which or self.source)[self._places.round().long()]
        return _peaking((self._power * chosen).sum(dim=1).sqrt())

    def noise(self, span: range, shape: tuple[int, ...]) -> Tensor:
        """[frames, *shape]. Without drift, each is the noise of a single picture with the seed."""
        return torch.stack(
            [drifting_noise(shape, self.seed, x / self.fps * self.drift) for x in span]
        )

    @cached_property
    def _places(self) -> Tensor:
        """[frames]: each frame's middle, counted in windows from the middle of the first."""
        windows = self.timeline.windows
        first, last = ((x.start + x.end) / 2 for x in (windows[0], windows[-1]))
        times = (torch.arange(len(self), dtype=torch.float64) + 0.5) / self.fps
        return ((times - first) / (last - first or 1)).clamp(0, 1) * (len(windows) - 1)

    @cached_property
    def _power(self) -> Tensor:
        """[frames, M]: the mean of the ticks that each frame touches."""
        envelope = self.timeline.envelope
        assert envelope is not None
        edges = torch.arange(len(self) + 1, dtype=torch.float64) * TICKS / self.fps
        starts = edges[:-1].long().clamp(max=envelope.shape[1] - 1)
        ends = edges[1:].ceil().long().clamp(max=envelope.shape[1])
        sums = torch.nn.functional.pad(envelope.double().cumsum(dim=1), (1, 0))
        return ((sums[:, ends] - sums[:, starts]) / (ends - starts)).T.float()

    @cached_property
    def _loudness(self) -> Tensor:
        return _peaking(self._power.sqrt())


def _peaking(curves: Tensor) -> Tensor:
    return curves / curves.amax(dim=0).clamp(min=torch.finfo().tiny)
