"""Computes each metric that can be had, and says why the others cannot."""

import logging
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import torch
from tqdm import tqdm

from macs_core import MACS, MACSError
from macs_core.models.clap import sentence

from ..data.manifest import Clip
from ..settings import EvaluateSettings
from ..stage1.labels import embed_texts
from ..stage1.mixtures import Mixtures, si_sdr_gain
from . import features, metrics
from .protocols import PROTOCOLS

log = logging.getLogger(__name__)

SEPARATOR_METRICS = ("si-sdr", "label-spread")


@dataclass
class Scores:
    values: dict[str, float | None] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # why a value is None
    errors: list[str] = field(default_factory=list)  # those notes that the user can put right

    def put(self, name: str, value: float) -> None:
        if math.isfinite(value):
            self.values[name] = value
        else:
            self.lack("The features do not vary, or are not finite.", name)

    def lack(self, reason: str, *names: str) -> None:
        self.values |= dict.fromkeys(names)
        self.notes |= dict.fromkeys(names, reason)

    @contextmanager
    def trying(self, *names: str) -> Iterator[None]:
        """A model that cannot be had costs only the metrics that need it."""
        try:
            yield
        except MACSError as error:
            log.warning("Going on without %s. %s", ", ".join(names), error)
            self.lack(" ".join(str(error).split()), *names)
            self.errors.append(str(error))


class PictureScorer:
    """Loads its networks at once, so that the user hears of a missing one before the drawing."""

    def __init__(
        self, wanted: Collection[str], settings: EvaluateSettings, device: torch.device, to: Scores
    ) -> None:
        self.settings, self.scores = settings, to
        keys = {"fid": ["fid"], "kid": ["kid"], "clip-fid": ["clip_fid"]}
        keys |= {name: [name, f"{name}_z"] for name in ("ais", "iis")}

        def asked(*names: str) -> list[str]:
            return [key for name in names if name in wanted for key in keys[name]]

        self.keys = asked(*keys)
        self.inception = self.encoder = self.wav2clip = None
        if needing := asked("fid", "kid"):
            with to.trying(*needing):
                self.inception = features.inception(settings.inception, device)
        if needing := asked("clip-fid", "ais", "iis"):
            with to.trying(*needing):
                self.encoder = features.image_encoder(settings.image_encoder, device)
        if self.encoder and (needing := asked("ais")):
            with to.trying(*needing):
                self.wav2clip = features.wav2clip(settings.wav2clip, device)

    def score(self, clips: Sequence[Clip], drawn: Sequence[Path]) -> None:
        true = [clip.image for clip in clips if clip.image]
        if self.inception:
            self._distances(self.inception(true), self.inception(drawn), "fid", "kid")
        if not self.encoder:
            return
        true_features, drawn_features = self.encoder(true), self.encoder(drawn)
        self._distances(true_features, drawn_features, "clip_fid")
        if "iis" in self.keys:
            self._similarity("iis", true_features, drawn_features)
        if self.wav2clip:
            sounds = self.wav2clip([clip.audio for clip in clips])
            if sounds.shape == drawn_features.shape:
                self._similarity("ais", sounds, drawn_features)
            else:
                self.scores.lack("Wav2CLIP matches only CLIP ViT-B/32's features.", "ais", "ais_z")

    def _distances(self, true: torch.Tensor, drawn: torch.Tensor, *names: str) -> None:
        for name in (name for name in names if name in self.keys):
            if len(true) < 2:
                self.scores.lack("It needs at least 2 pictures.", name)
            elif name == "kid":
                self.scores.put(name, metrics.kernel_distance(true, drawn, self.settings.seed))
            else:
                self.scores.put(name, metrics.frechet_distance(true, drawn))

    def _similarity(self, name: str, given: torch.Tensor, drawn: torch.Tensor) -> None:
        self.scores.put(name, metrics.mean_cosine(given, drawn))
        pair = (given, drawn) if PROTOCOLS[self.settings.protocol].varies_drawn else (drawn, given)
        if len(given) < 3:
            self.scores.lack("It needs at least 3 pictures.", f"{name}_z")
        else:
            self.scores.put(f"{name}_z", metrics.mean_z_score(*pair))


def score_separator(
    macs: MACS,
    clips: Sequence[Clip],
    wanted: Collection[str],
    settings: EvaluateSettings,
    to: Scores,
) -> None:
    if "si-sdr" in wanted and len(clips) < 2:
        to.lack("It needs at least 2 clips.", "si_sdr_gain")
    elif "si-sdr" in wanted:
        count = min(settings.mixtures, len(clips) * (len(clips) - 1))
        pairs = Mixtures(clips, macs.separator.config).fixed(count, settings.seed)
        progress = tqdm(pairs, "Separating", count, unit="mixture", leave=False, disable=None)
        to.put("si_sdr_gain", si_sdr_gain(macs.separator, progress))
    labelled = [clip for clip in clips if clip.labels]
    if "label-spread" in wanted and not labelled:
        to.lack("The clips have no labels.", "label_spread")
    elif "label-spread" in wanted:
        with to.trying("label_spread"):
            to.put("label_spread", _label_spread(macs, labelled))


def _label_spread(macs: MACS, clips: Sequence[Clip]) -> float:
    table, row_of = embed_texts(macs.clap_text, (sentence(x) for c in clips for x in c.labels))
    spreads = []
    for clip in tqdm(clips, "Embedding", unit="clip", leave=False, disable=None):
        labels = table[[row_of[sentence(label)] for label in clip.labels]].cpu()
        spreads.append(metrics.label_spread(labels, macs.embed(clip.audio).sources[0]))
    return sum(spreads) / len(spreads)
