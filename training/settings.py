"""Each step's settings, with the paper's values as defaults. The flags are made from these."""

from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, TypeVar

import click

from macs_core.cli.options import FOLDER, Models, Number
from macs_core.diffusion import defaults
from macs_core.errors import MACSError

SettingsT = TypeVar("SettingsT", bound="LoopSettings")

METRICS = ("fid", "clip-fid", "kid", "ais", "iis", "si-sdr", "label-spread")
MINI_STAGES = ("clap", "vae", "unet", "separator", "stems", "adapter", "desk", "gather")
IMAGE_ENCODER = "openai/clip-vit-base-patch32"


class Several(click.ParamType):
    """Values with commas between them."""

    name = "a,b,..."

    def __init__(self, each: click.ParamType, count: int | None = None) -> None:
        self.each, self.count = each, count

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        parts = [part.strip() for part in value.split(",")] if isinstance(value, str) else value
        if self.count not in (None, len(parts)):
            self.fail(f"Give {self.count} values, not {len(parts)}.", param, ctx)
        return tuple(self.each.convert(part, param, ctx) for part in parts)


def _setting(default: Any, kind: Any, about: str, recipe: bool = True) -> Any:
    """A `recipe` setting shapes the trained weights, which record it. Paths never are one."""
    return field(default=default, metadata={"type": kind, "help": about, "recipe": recipe})


def _choice(*names: str) -> click.Choice:
    return click.Choice(names, case_sensitive=False)


def recipe(settings: Any) -> dict[str, Any]:
    values = {x.name: getattr(settings, x.name) for x in fields(settings) if x.metadata["recipe"]}
    return {name: list(x) if isinstance(x, tuple) else x for name, x in values.items()}


def adopt_shape(settings: SettingsT, shape: dict[str, Any]) -> SettingsT:
    """`settings` with the `shape` of the weights to fine-tune, which no flag may contradict."""
    for name, value in shape.items():
        if getattr(settings, name) not in (value, getattr(type(settings), name)):
            flag = "--" + name.replace("_", "-")
            raise MACSError(f"{flag} shapes only a new model. That of --init has {value}.")
    return replace(settings, **shape)


_COUNT, _COUNT_OR_0 = click.IntRange(1, 2**20), click.IntRange(0, 2**20)
_SHARE, _POSITIVE = Number(0, 1), Number(0, min_open=True)
_PATH = click.Path(path_type=Path)
_SEED = click.IntRange(0, 2**63 - 1)
_WIDTH = click.IntRange(1, 4096)


@dataclass(frozen=True, kw_only=True)
class PrepareSettings:
    source: str | None = _setting(
        None,
        _choice("folder", "csv", "fsd50k", "llp", "audioset", "landscape"),
        "The kind of data set.  [default: folder, or csv for a table]",
    )
    annotations: Path | None = _setting(
        None,
        click.Path(exists=True, path_type=Path),
        "The annotations' folder, or the table.  [default: PATH]",
    )
    clip_seconds: float = _setting(10.0, Number(0.5), "About how long a long file's clips are.")
    seed: int = _setting(0, _SEED, "Of the splits.")
    resplit: bool = _setting(False, bool, "Ignore the source's own train, val and test splits.")
    overwrite: bool = _setting(False, bool, "Replace an earlier manifest.")


@dataclass(frozen=True, kw_only=True)
class DeviceSettings:
    seed: int = _setting(0, _SEED, "Of every random draw.")
    precision: str | None = _setting(
        None,
        _choice(*defaults.PRECISIONS),
        "[default: that of `accelerate launch`, or fp16 on CUDA, or fp32]",
        False,
    )
    cpu: bool = _setting(False, bool, "Use no GPU.", False)


@dataclass(frozen=True, kw_only=True)
class ModelSettings(DeviceSettings):
    models: Path | None = _setting(
        None, Models(), "The models folder, or mini.  [default: the published weights]", False
    )


@dataclass(frozen=True, kw_only=True)
class DiffusionSettings(ModelSettings):
    checkpoint: str | None = _setting(None, str, defaults.CHECKPOINT_HELP, False)
    checkpoint_config: str | None = _setting(
        None, str, "A diffusers folder with a single file's configs.", False
    )


@dataclass(frozen=True, kw_only=True)
class LoopSettings(ModelSettings):
    split: str = _setting("train", str, "train, val, test, all, fold-K or not-fold-K.")
    epochs: int = _setting(10, _COUNT, "Passes over the clips.")
    lr: float = _setting(1e-3, _POSITIVE, "The highest learning rate.")
    warmup: float = _setting(0.1, _SHARE, "The share of the steps in which the rate rises.")
    weight_decay: float = _setting(0.01, Number(0), "AdamW's.")
    batch_size: int = _setting(16, click.IntRange(1, 2**14), "Per step, over all processes.")
    micro_batch: int = _setting(8, _COUNT, "The most that a device takes at once.", False)
    gradient_checkpointing: bool = _setting(False, bool, "Trade time for memory.", False)
    workers: int | None = _setting(
        None, click.IntRange(0, 256), "Data processes.  [default: up to 8; 0 on a CPU]", False
    )
    save_seconds: float = _setting(300.0, Number(0), "The time between checkpoints.", False)
    review_epochs: int = _setting(
        1, _COUNT_OR_0, "Epochs between validations and sample stems; 0 for none.", False
    )
    accept_changes: bool = _setting(
        False, bool, "Go on from the checkpoint although settings or data have changed.", False
    )


@dataclass(frozen=True, kw_only=True)
class SeparatorSettings(LoopSettings):
    init: str | None = _setting(
        None, str, "A separator to fine-tune: a file, or its name in the models folder.", False
    )
    ranking: bool = _setting(True, bool, "Use the ranking loss.")
    contrastive: bool = _setting(True, bool, "Use the contrastive loss.")
    rank_regularisation: float = _setting(1.0, _POSITIVE, "Lower makes the soft ranks harder.")
    final_lambda: float = _setting(0.0, _SHARE, "Reconstruction's weight in the last epoch.")
    labels_per_clip: int | None = _setting(
        None, click.IntRange(1, 64), "[default: 5 for FSD50K, else half the sources]"
    )
    clip_norm: float = _setting(
        0.0, Number(0), "The most that a gradient's norm may be; 0 for any."
    )
    level_range: float = _setting(
        0.0,
        Number(0, 40),
        "Bring clips to equal power, then raise or lower each by up to these dB.",
    )
    pitch_range: float = _setting(
        0.0, Number(0, 12), "Play each clip up to these semitones faster or slower."
    )
    tone_range: float = _setting(
        0.0, Number(0, 40), "Give each clip a random equaliser of up to these dB."
    )
    validation_split: str | None = _setting(None, str, "[default: val, or else test]", False)
    mixtures: int = _setting(64, _COUNT, "How many mixtures validate it.", False)
    sources: int = _setting(6, click.IntRange(2, 12), "Of a new separator.")
    seconds: float = _setting(8.0, Number(0.1, 60), "A new separator's window.")
    fft_size: int = _setting(
        400, click.IntRange(16, 8192), "Of a new separator. Its frames overlap by half."
    )
    log_power: bool = _setting(
        False, bool, "A new separator reads log power, at any level. The paper's reads raw power."
    )
    width: int = _setting(64, _WIDTH, "A new separator's outer width.")
    level_widths: tuple[int, ...] = _setting(
        (64, 128, 256, 512, 512), Several(_WIDTH), "A new separator's inner widths."
    )
    squeeze_ratio: int = _setting(16, _WIDTH, "Of a new separator's squeeze-excite blocks.")
    dropout: float = _setting(0.5, Number(0, 0.99), "Of a new separator's channels.")


@dataclass(frozen=True, kw_only=True)
class AdapterSettings(LoopSettings, DiffusionSettings):
    epochs: int = _setting(15, _COUNT, "Passes over the clips.")
    lr: float = _setting(1e-4, _POSITIVE, "The highest learning rate.")
    micro_batch: int = _setting(2, _COUNT, "The most that a device takes at once.", False)
    review_epochs: int = _setting(
        5, _COUNT_OR_0, "Epochs between sample pictures; 0 for none.", False
    )
    name: str | None = _setting(None, str, "The adapter's.  [default: the output folder's]", False)
    init: str | None = _setting(
        None, str, "An adapter to fine-tune: a file, or its name in the models folder.", False
    )
    resolution: int | None = _setting(
        None, click.IntRange(8, defaults.MAX_SIDE), "The longer side.  [default: the model's, 512]"
    )
    square: bool = _setting(False, bool, "Crop to squares, and not to the nearest of nine shapes.")
    crops: int = _setting(4, click.IntRange(1, 64), "The most views cached of a sound or picture.")
    flip: bool = _setting(True, bool, "Mirror every second view of a picture.")
    sound_dropout: float = _setting(0.1, _SHARE, "How often the embeddings are zeroed.")
    captions: bool = _setting(True, bool, "Use the clips' captions, where they have any.")
    caption_dropout: float = _setting(0.5, _SHARE, "How often a caption is left out.")
    focus: tuple[float, ...] | None = _setting(
        None,
        Several(_SHARE, 2),
        "Draw three in four timesteps between these two shares of the schedule; 1 is pure noise.",
    )
    hidden_width: int = _setting(2048, click.IntRange(1, 2**15), "Of a new adapter's MLP.")
    dropout: float = _setting(0.5, Number(0, 0.99), "Of a new adapter's MLP.")
    shared_attention: bool = _setting(
        False, bool, "Feed a new adapter's tokens to the frozen text attention (an ablation)."
    )
    cache: Path | None = _setting(None, _PATH, "[default: beside the manifest]", False)


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(DiffusionSettings):
    split: str | None = _setting(None, str, "[default: test, or else val]")
    adapter: str | None = _setting(None, str, "Its name.  [default: the models folder's]")
    protocol: str = _setting("paper", _choice("paper", "authors"), "authors follows their code.")
    metrics: tuple[str, ...] | None = _setting(
        None, Several(_choice(*METRICS)), f"Of {', '.join(METRICS)}.  [default: all that apply]"
    )
    steps: int | None = _setting(
        None, click.IntRange(1, defaults.MAX_STEPS), "Of sampling.  [default: the protocol's]"
    )
    guidance: float = _setting(defaults.GUIDANCE, Number(1), "Of sampling.")
    limit: int | None = _setting(None, _COUNT, "Score a seeded sample of this many clips.")
    mixtures: int = _setting(256, _COUNT, "How many mixtures give the SI-SDR gain.")
    image_encoder: str = _setting(IMAGE_ENCODER, str, "A hub repository or a folder.")
    inception: Path | None = _setting(None, _PATH, "Its weights.  [default: downloaded]")
    wav2clip: Path | None = _setting(None, _PATH, "Its weights.  [default: downloaded]")


@dataclass(frozen=True, kw_only=True)
class BuildSettings(DeviceSettings):
    stages: tuple[str, ...] = _setting(
        MINI_STAGES, Several(_choice(*MINI_STAGES)), "The stages to run."
    )
    variant: str = _setting(
        "full",
        _choice("full", "quarter", "reconstruction-only", "unseparated"),
        "All but full are ablations, on about a quarter of the budget.",
    )
    hold_out: bool = _setting(False, bool, "Keep a fifth of the recordings back, to tune on.")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings:
    split: str = _setting("val", str, "A name in the table's split column, or all.")
    source: str | None = _setting(
        None, str, "A name in its source column, or all.  [default: esc10, if it is there]"
    )
    models: Path = _setting("mini", Models(), "The miniature to score.")
    pairs: int = _setting(400, _COUNT, "The most pairs to mix.")
    seed: int = _setting(0, _SEED, "Of the pairs and of the pictures' noise.")
    fast: bool = _setting(False, bool, "Draw as `macs generate --fast` does.")
    sheet: Path | None = _setting(
        None, FOLDER, "A folder for a PNG of the first spectrograms and their pictures."
    )
    cpu: bool = _setting(False, bool, "Use no GPU.")
