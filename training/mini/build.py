"""`mini build`: trains each part in turn, and gathers them into a models folder."""

import logging
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from macs_core import mini
from macs_core.errors import MACSError
from macs_core.files import copy_file, replacing, visible_files
from macs_core.weights import names
from macs_core.weights.store import Stored

from ..data.manifest import FILE_NAME, Manifest
from ..engine.run import bring
from ..settings import MINI_STAGES, BuildSettings, LoopSettings
from ..stage1.network import new_separator
from ..stage1.train import train_separator
from ..stage2.train import train_adapter
from .clap import RATE, ClapPart, StemClapPart
from .credits import write_credits
from .desk import DeskPart
from .pictograms import phrases
from .recipe import Recipe
from .recordings import Listed, hold_out, read_clips
from .scenes import write_scenes
from .unet import UnetPart
from .vae import VaePart

log = logging.getLogger(__name__)

SettingsT = TypeVar("SettingsT", bound=LoopSettings)

_ADAPTER = names.adapter_file(mini.NAME)
_CREDITS = "CREDITS.txt"


def build(table: Path, output: Path, settings: BuildSettings, recipe: Recipe) -> dict[str, Any]:
    """Finished stages are skipped, and an interrupted one goes on from its checkpoint."""
    job = _Build(table, output, settings, recipe.of(settings.variant))
    stages = [stage for stage in MINI_STAGES if stage in settings.stages]
    for stage in stages:
        log.info("Stage %s.", stage)
        getattr(job, stage)()
    return {"stages": stages, "models": str(job.models) if "gather" in stages else None}


@dataclass(frozen=True)
class _Build:
    table: Path
    output: Path
    settings: BuildSettings
    recipe: Recipe

    @property
    def models(self) -> Path:
        variant = self.settings.variant
        return self.output / ("models" if variant == "full" else f"models-{variant}")

    def clap(self) -> None:
        part = ClapPart(self._manifest, self.recipe.excerpts, self._here(self.recipe.clap))
        part.train(self._clap / names.CLAP)

    def vae(self) -> None:
        VaePart(self.recipe.vae_pictures, self._here(self.recipe.vae)).train(self._vae)

    def unet(self) -> None:
        vae, weights, pictures = _made(self._vae, "vae"), None, self.recipe.unet_pictures
        for number, settings in enumerate(self.recipe.unet):
            settings = replace(self._here(settings), seed=self.settings.seed + number)
            part = UnetPart(vae, weights, self._generator, pictures, settings)
            part.train(weights := vae.with_name(f"unet-{number + 1}.safetensors"))
        part.write_generator(vae.with_name(f"unet-{len(self.recipe.unet)}.safetensors"))

    def separator(self) -> None:
        _made(self._clap / names.CLAP, "clap")
        settings = replace(self._here(self.recipe.separator), models=self._clap)
        if settings.sources > 1:
            train_separator(self._manifest, self._run, settings)
        elif not (self._run / names.SEPARATOR).exists():
            whole = new_separator(settings, RATE)  # its one source is the mixture, untrained
            Stored("separator", asdict(whole.config), whole.state_dict()).save(
                self._run / names.SEPARATOR
            )
            bring({x: self._clap / x for x in (names.CLAP, names.TOKENIZER)}, self._run)

    def stems(self) -> None:
        if mixtures := self.recipe.stem_mixtures:
            separator = _made(self._run / names.SEPARATOR, "separator")
            part = StemClapPart(self._manifest, self._run, mixtures, self._here(self.recipe.stems))
            part.train(self._hearing / names.CLAP)
            bring({names.SEPARATOR: separator}, self._hearing)

    def adapter(self) -> None:
        _made(self._run / names.SEPARATOR, "separator")
        _made(self._hearing / names.SEPARATOR, "stems")
        _made(self._generator / "vae", "unet")
        clips, seed = self._manifest.require("train"), self.settings.seed
        scenes = write_scenes(
            clips, self.recipe.scenes, self.recipe.prompted, seed, self.output / "scenes"
        )
        settings = replace(
            self._here(self.recipe.adapter),
            models=self._hearing,
            checkpoint=str(self._generator),
            name=mini.NAME,
        )
        train_adapter(scenes, self._hearing, settings)

    def desk(self) -> None:
        if takes := self.recipe.takes:
            _made(self._hearing / _ADAPTER, "adapter")
            settings = self._here(self.recipe.desk)
            part = DeskPart(self._manifest, self._hearing, self._generator, takes, settings)
            part.train(self._adapter)

    def gather(self) -> None:
        stage = "desk" if self.recipe.takes else "adapter"
        copy_file(_made(self._adapter, stage), self.models / _ADAPTER)
        for name in (names.SEPARATOR, names.CLAP, names.TOKENIZER):
            copy_file(self._hearing / name, self.models / name)
        for name, file in visible_files(self._generator).items():
            copy_file(file, self.models / names.GENERATOR / name)
        with replacing(self.models / names.VOCABULARY) as draft:
            lines = (f"{sound} = {phrases(sound)[0]}\n" for sound in mini.SOUNDS)
            draft.write_text("".join(lines), encoding="utf-8")
        used = {clip.origin for clip in self._manifest.require("train")}
        write_credits([x for x in self._listed if x.clip.origin in used], self.models / _CREDITS)

    @property
    def _clap(self) -> Path:
        return self.output / "clap"

    @property
    def _vae(self) -> Path:
        return self.output / "parts" / "vae.safetensors"

    @property
    def _generator(self) -> Path:
        return self.output / "parts" / names.GENERATOR

    @property
    def _run(self) -> Path:
        return self.output / self.settings.variant

    @property
    def _hearing(self) -> Path:
        """The models that the adapter learns from."""
        return self.output / "stems" if self.recipe.stem_mixtures else self._run

    @property
    def _adapter(self) -> Path:
        return (self.output / "desk" if self.recipe.takes else self._hearing) / _ADAPTER

    @cached_property
    def _listed(self) -> list[Listed]:
        listed = read_clips(self.table, "train")
        free = [x for x in listed if x.is_free]
        if not free:
            raise MACSError(
                f"{self.table} has no clip whose licence column says CC0, CC BY or public domain."
            )
        log.info("%d clips, and %d left out for their licence.", len(free), len(listed) - len(free))
        return free

    @cached_property
    def _manifest(self) -> Manifest:
        clips = [x.clip for x in self._listed]
        clips = hold_out(clips) if self.settings.hold_out else clips
        return Manifest(self.output / FILE_NAME, mini.NAME, clips)

    def _here(self, settings: SettingsT) -> SettingsT:
        ours = self.settings
        return replace(settings, seed=ours.seed, precision=ours.precision, cpu=ours.cpu)


def _made(path: Path, stage: str) -> Path:
    if not path.exists():
        raise MACSError(f"{path} is missing. Run the stage {stage} first.")
    return path
