"""Trains the miniature's CLAP: both towers, on the ten sounds and their names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import trange

from macs_core.audio.recording import Recording
from macs_core.audio.windows import choose
from macs_core.digests import digest, file_digest
from macs_core.files import replacing
from macs_core.mini import SOUNDS
from macs_core.models.clap import NOISE, ClapAudio, ClapConfig, ClapText, sentence
from macs_core.models.htsat import Htsat, HtsatConfig
from macs_core.models.logmel import LogMel, LogMelConfig, front_end_weights
from macs_core.weights import laion, loading, names
from macs_core.weights.store import Stored, read

from .. import provenance
from ..data.manifest import Manifest
from ..digests import clips_digest, seed_of
from ..engine.feed import Batch, below
from ..settings import LoopSettings
from ..stage1.excerpts import Excerpts, Variety
from .part import Part
from .pictograms import phrases
from .pictures import pick
from .recordings import by_sound
from .spectra import disturb
from .stems import labelled_stems

RATE, SAMPLES = 16_000, 32_385  # 128 frames of the separator's, which halve evenly

_WIDTH = 32
_CONFIG = ClapConfig(
    id="",
    front_end=LogMelConfig(RATE, 1, SAMPLES, fft_size=512, hop=255, bands=32, high_hz=7_600.0),
    audio={
        "num_mel_bins": 32,
        "spec_size": 64,
        # The tower has no position embedding. Patches half as tall as the spectrum tell it pitch.
        "patch_size": [16, 4],
        "patch_stride": [16, 4],
        "patch_embeds_hidden_size": 48,
        "window_size": 2,
        "depths": [2, 1],
        "num_attention_heads": [4, 4],
        "hidden_size": 96,
        "projection_dim": _WIDTH,
    },
    text={
        "vocab_size": 64,
        "hidden_size": _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 2 * _WIDTH,
        "max_position_embeddings": 80,
        "projection_dim": _WIDTH,
        "pad_token_id": 1,
    },
)
# Each sound's names, and last those of a stem that holds next to nothing.
_NAMES = [[*phrases(x), *map(sentence, phrases(x))] for x in SOUNDS] + [[NOISE, "silence"]]
VARIETY = Variety(level=3.0, pitch=3.0, tone=5.0)
_TEMPERATURE = 0.15


def word_tokenizer() -> Tokenizer:
    words = sorted(
        {word for texts in _NAMES for word in re.findall(r"\w+", " ".join(texts).lower())}
    )
    numbers = {word: x for x, word in enumerate(["<s>", "<pad>", "</s>", "<unk>", *words])}
    tokenizer = Tokenizer(models.WordLevel(numbers, "<unk>"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    return tokenizer


@dataclass(frozen=True)
class _Spectra:
    decibels: Tensor  # [N, frames, bands]
    shares: Tensor  # [N, classes]
    clean: int  # so many come first, of each sound in turn; the rest are stems

    def __len__(self) -> int:
        return len(self.decibels)

    def draw(self, index: int, random: torch.Generator) -> Batch:
        spectrum = self.decibels[index]
        spectrum = spectrum.roll(below(len(spectrum), random), dims=0)
        return {
            "decibels": spectrum,
            "shares": self.shares[index],
            "clean": torch.tensor(index < self.clean),
        }


class _Towers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        front_end = LogMel(_CONFIG.front_end)
        front_end.load_state_dict(front_end_weights(_CONFIG.front_end))
        text = transformers.ClapTextConfig(**_CONFIG.text, hidden_dropout_prob=0.0)
        self.audio = ClapAudio(_CONFIG, front_end, Htsat(HtsatConfig(**_CONFIG.audio)))
        self.text = ClapText(
            _CONFIG, word_tokenizer(), transformers.ClapTextModelWithProjection(text)
        )
        for module in self.modules():  # transformers' first values suit wide layers
            if isinstance(module, nn.Linear | nn.Conv2d | nn.Embedding):
                module.reset_parameters()
        # Filters that start blind to level see a sound's shape sooner.
        filters = self.audio.tower.get_parameter(laion.TRANSFORMERS_KEY).data
        filters.sub_(filters.mean(dim=(2, 3), keepdim=True)).mul_(2)

    def forward(self, decibels: Tensor, shares: Tensor) -> dict[str, Tensor]:
        """The losses of spectra [B, frames, bands] whose classes have `shares` [B, classes].

        Each class has an axis that both towers aim at. Trained only against each other, towers
        this small leave rain, waves and engines on almost the same point.
        """
        sounds = F.normalize(self.audio.tower(decibels).float(), dim=-1)[:, : len(_NAMES)]
        texts = self.text([pick(texts, torch.default_generator) for texts in _NAMES])
        named = F.cross_entropy(sounds / _TEMPERATURE, shares)
        pulled = 1 - (sounds * F.normalize(shares, dim=-1)).sum(dim=-1).mean()
        worded = 1 - texts.diagonal().mean()
        return {"sound": named, "text": worded, "loss": named + pulled + worded}


class ClapPart(Part):
    kind = "clap"
    model: _Towers
    examples: _Spectra

    def __init__(self, manifest: Manifest, excerpts: int, settings: LoopSettings) -> None:
        super().__init__(settings)
        clips, self.held_out = manifest.require(settings.split), manifest.select("val")
        self.model, self.clips = _Towers(), by_sound(clips)
        self._allot(excerpts, 0)
        self.provenance = provenance.describe(manifest.source, clips, None, self.kind)
        self.inputs = {"the hash of the clips": clips_digest(clips), "excerpts": str(excerpts)}

    def _allot(self, clean: int, stems: int) -> None:
        front_end, count = _CONFIG.front_end, clean + stems
        decibels = torch.empty(count, SAMPLES // front_end.hop + 1, front_end.bands)
        self.examples = _Spectra(decibels, torch.zeros(count, len(_NAMES)), clean)

    def train(self, weights: Path) -> dict[str, Any]:
        with replacing(weights.with_name(names.TOKENIZER)) as draft:
            word_tokenizer().save(str(draft))
        return super().train(weights)

    def begin(self) -> None:
        """A spectrum costs more than a pass through the tower, so all are made once."""
        excerpts, spectra = Excerpts(RATE, SAMPLES, VARIETY), self.examples.decibels
        random = torch.Generator().manual_seed(seed_of(self.settings.seed, "excerpts"))
        for index in trange(self.examples.clean, desc="Cutting", leave=False, disable=None):
            clip = pick(self.clips[index % len(SOUNDS)], random)
            spectra[index] = self.model.audio.front_end(excerpts(clip, random)[None])[0]
            self.examples.shares[index, index % len(SOUNDS)] = 1

    @contextmanager
    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> Iterator[dict[str, Tensor]]:
        yield model(*disturb(batch["decibels"], batch["shares"], batch["clean"]))

    def review(self, writer: SummaryWriter, step: int) -> dict[str, float]:
        if not self.held_out:
            return {}
        windows = [choose(Recording.from_file(x.audio, RATE), SAMPLES)[0] for x in self.held_out]
        texts = self.model.text([sentence(sound) for sound in SOUNDS])
        best = (self.model.audio(torch.stack(windows)) @ texts.T).argmax(dim=1).tolist()
        right = [SOUNDS[x] in clip.labels for x, clip in zip(best, self.held_out, strict=True)]
        return {"accuracy": sum(right) / len(right)}

    def export(self) -> Stored:
        audio = self.model.audio
        state = audio.tower.state_dict() | self.model.text.tower.state_dict()
        state |= audio.front_end.state_dict(prefix="front_end.")
        tensors = {key: x.cpu() for key, x in state.items() if x.is_floating_point()}
        return Stored(self.kind, asdict(replace(_CONFIG, id=laion.identify(tensors))), tensors)


class StemClapPart(ClapPart):
    """A second round. Stems are often a band or a moment of a sound, which the first misnames."""

    def __init__(
        self, manifest: Manifest, first: Path, mixtures: int, settings: LoopSettings
    ) -> None:
        """`first` is a models folder with the first round's CLAP, and a separator."""
        self.separator = loading.load_separator(first / names.SEPARATOR)
        stems = mixtures * self.separator.config.sources
        super().__init__(manifest, stems // 2, settings)
        self._allot(stems // 2, stems)
        tensors = read(first / names.CLAP, self.kind).tensors
        for tower in (self.model.audio.tower, self.model.text.tower):
            tower.load_state_dict(tensors, strict=False)  # each takes its own
        files = [file_digest(first / name) for name in (names.CLAP, names.SEPARATOR)]
        self.inputs["the hash of the models"] = digest(files)

    def begin(self) -> None:
        super().begin()
        excerpts, examples = Excerpts(RATE, SAMPLES, VARIETY), self.examples
        random = torch.Generator().manual_seed(seed_of(self.settings.seed, "stems"))
        each = self.separator.config.sources
        for at in trange(examples.clean, len(examples), each, leave=False, disable=None):
            stems, shares = labelled_stems(self.separator, self.clips, excerpts, random)
            examples.decibels[at : at + each] = self.model.audio.front_end(stems)
            examples.shares[at : at + each, : len(SOUNDS)] = shares
