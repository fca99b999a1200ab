"""The `separator` step."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch.utils.tensorboard import SummaryWriter

from macs_core import MACS
from macs_core.digests import digest, file_digest
from macs_core.embeddings import check_fit
from macs_core.weights import loading, names
from macs_core.weights.store import Stored, blaming, read

from .. import provenance
from ..data.manifest import Manifest
from ..digests import clips_digest, seed_of
from ..engine.devices import launch
from ..engine.feed import Batch
from ..engine.loop import Loop
from ..engine.run import companions
from ..engine.stage import Stage
from ..settings import SeparatorSettings, adopt_shape
from .excerpts import Variety
from .labels import LabelTable
from .losses import contrastive_loss, ranking_loss, reconstruction_loss
from .memory import checkpoint_blocks, recompute
from .mixtures import Mixtures, si_sdr_gain
from .network import Learner, keep_float32, new_separator

log = logging.getLogger(__name__)

_FSD50K_LABELS = 5
_SHAPE = ("sources", "fft_size", "log_power", "width", "level_widths", "squeeze_ratio", "dropout")


def train_separator(
    manifest: Manifest, output: Path, settings: SeparatorSettings
) -> dict[str, Any]:
    accelerator = launch(settings)
    stage = SeparatorStage(manifest, settings, accelerator)
    files = companions(
        stage.macs.folder, names.CLAP, names.TOKENIZER, names.VOCABULARY, names.GENERATOR
    )
    loop = Loop(stage, stage.settings, accelerator)
    return loop.train(output / names.SEPARATOR, "separator", files)


def reconstruction_weight(epoch: int, settings: SeparatorSettings) -> float:
    """λ falls evenly from 1 in the first epoch to its final value in the last."""
    return 1 - (1 - settings.final_lambda) * epoch / max(settings.epochs - 1, 1)


class SeparatorStage(Stage):
    model: Learner

    def __init__(
        self, manifest: Manifest, settings: SeparatorSettings, accelerator: Accelerator
    ) -> None:
        self.settings, self.accelerator = settings, accelerator
        self.norm_limit = settings.clip_norm
        clips = manifest.require(settings.split)
        self.macs = MACS(settings.models, device=accelerator.device)
        self.clap = self.macs.clap
        init = self._starting_file()
        torch.manual_seed(seed_of(settings.seed, "separator"))
        if init:
            with blaming(init):
                separator = loading.build_separator(read(init, "separator"))
        else:
            separator = new_separator(settings, self.clap.config.front_end.input_rate)
        config = separator.config
        if init:
            shape = {name: getattr(config, name) for name in _SHAPE}
            self.settings = adopt_shape(settings, shape | {"seconds": config.samples / config.rate})
        check_fit(self.clap, config.rate, config.samples)
        variety = Variety(settings.level_range, settings.pitch_range, settings.tone_range)
        self.model, self.examples = Learner(separator), Mixtures(clips, config, variety)

        held_out = settings.validation_split or manifest.first_of("val", "test")
        self.validation = None
        if settings.validation_split or len(manifest.select(held_out)) > 1:
            self.validation = Mixtures(manifest.require(held_out), config)
            if not set(clips).isdisjoint(self.validation.clips):
                log.warning("The split %s validates it, but is also trained on.", held_out)
        elif settings.review_epochs:
            log.warning("There is no validation, as fewer than two clips are held out.")

        self.labels: LabelTable | None = None
        unlabelled = sum(not clip.labels for clip in clips)
        if settings.contrastive and unlabelled == len(clips):
            log.warning("The clips have no labels, so the contrastive loss is left out.")
        elif settings.contrastive:
            if unlabelled:
                log.warning("The contrastive loss leaves out %d unlabelled clips.", unlabelled)
            usual = _FSD50K_LABELS if manifest.source == "fsd50k" else config.sources // 2
            per_clip = settings.labels_per_clip or usual
            self.labels = LabelTable.of(clips, per_clip, self.macs.clap_text)
            del self.macs.clap_text

        self.provenance = provenance.describe(manifest.source, clips, init, "separator")
        self.inputs = {
            "the hash of the clips": clips_digest(clips),
            "the hash of the models": digest(self.clap.config.id, init and file_digest(init)),
        }

    def _starting_file(self) -> Path | None:
        name = self.settings.init
        if not name or Path(name).is_file():
            return Path(name) if name else None
        return self.macs.base_file(name)

    def begin(self) -> None:
        separator = self.model.separator
        for module in (separator.entry, self.clap.front_end):
            keep_float32(module, self.accelerator.device)
        recompute(self.clap.front_end)  # its spectra are large, and quick to make
        if self.settings.gradient_checkpointing:
            checkpoint_blocks(separator)

    @contextmanager
    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> Iterator[dict[str, Tensor]]:
        mixture = batch["clips"].sum(dim=1)
        sources, log_scale = model(mixture)
        losses = {"reconstruction": reconstruction_loss(sources, batch["clips"])}
        weight = reconstruction_weight(epoch, self.settings)
        semantic = self._semantic(sources, mixture, batch, log_scale) if weight < 1 else {}
        total = losses["reconstruction"]
        if semantic:
            total = weight * total + (1 - weight) * sum(semantic.values())
        # Distributed training waits for a gradient of every weight, the temperature's included.
        yield losses | semantic | {"loss": total + 0 * log_scale}

    def _semantic(
        self, sources: Tensor, mixture: Tensor, batch: Batch, log_scale: Tensor
    ) -> dict[str, Tensor]:
        settings = self.settings
        if not (settings.ranking or self.labels):
            return {}
        if settings.gradient_checkpointing:
            sounds = torch.stack([checkpoint(self._embed, x, use_reentrant=False) for x in sources])
        else:
            sounds = self._embed(sources.flatten(0, 1)).unflatten(0, sources.shape[:2])
        losses = {}
        if settings.ranking:
            similarities = (sounds * self._embed(mixture)[:, None]).sum(dim=-1)
            losses["ranking"] = ranking_loss(similarities, settings.rank_regularisation)
        if self.labels:
            labels, labelled = self.labels.of_mixtures(batch["numbers"])
            losses["contrastive"] = (contrastive_loss(sounds, labels, log_scale) * labelled).mean()
        return losses

    def _embed(self, audio: Tensor) -> Tensor:
        with self.accelerator.autocast():
            embeddings = self.clap(audio)
        return F.normalize(embeddings.float(), dim=-1)

    def review(self, writer: SummaryWriter, step: int) -> dict[str, float]:
        separator, settings = self.model.separator, self.settings
        mixtures = self.validation or self.examples
        assert isinstance(mixtures, Mixtures)
        mixture = next(mixtures.fixed(1, settings.seed)).sum(dim=0, keepdim=True)
        sounds = torch.cat([mixture, separator(mixture)[0].cpu()])
        for slot, sound in enumerate(sounds / sounds.abs().max().clamp(min=1)):
            name = f"stems/{slot}" if slot else "stems/mixture"
            writer.add_audio(name, sound, step, separator.config.rate)
        if not self.validation:
            return {}
        pairs = self.validation.fixed(settings.mixtures, settings.seed)
        return {"si_sdr_gain": si_sdr_gain(separator, pairs)}

    def export(self) -> Stored:
        separator = self.model.separator
        config = replace(separator.config, clap=self.clap.config.id)
        return Stored("separator", asdict(config), separator.state_dict())
