"""How long each part of the miniature trains, and with which settings."""

from dataclasses import dataclass, replace

from ..settings import AdapterSettings, LoopSettings, SeparatorSettings
from .clap import RATE, SAMPLES
from .unet import FOCUS

_SAVE_SECONDS = 60.0


def _loop(epochs: int, lr: float, warmup: float, decay: float, batch: int) -> LoopSettings:
    return LoopSettings(
        epochs=epochs,
        lr=lr,
        warmup=warmup,
        weight_decay=decay,
        batch_size=batch,
        micro_batch=batch,
        review_epochs=0,
        save_seconds=_SAVE_SECONDS,
    )


@dataclass(frozen=True)
class Recipe:
    """Each count is the length of an epoch of the part below it."""

    excerpts: int = 16_000
    clap: LoopSettings = replace(_loop(16, 3e-3, 0.03, 0.05, 32), review_epochs=5)
    vae_pictures: int = 1024
    vae: LoopSettings = _loop(16, 3e-3, 0.03, 0.0, 4)
    unet_pictures: int = 8000
    unet: tuple[LoopSettings, ...] = (  # each round has new pictures and a new schedule
        _loop(18, 2e-3, 0.02, 0.01, 16),
        _loop(22, 2e-3, 0.02, 0.01, 32),
    )
    separator: SeparatorSettings = SeparatorSettings(
        epochs=100,
        lr=1e-2,
        warmup=0.03,
        batch_size=4,
        micro_batch=4,
        review_epochs=10,
        save_seconds=_SAVE_SECONDS,
        clip_norm=5.0,
        final_lambda=0.25,
        level_range=4.0,
        pitch_range=3.0,
        tone_range=6.0,
        seconds=SAMPLES / RATE,
        fft_size=510,
        log_power=True,
        width=8,
        level_widths=(8, 16, 32, 32, 32),
        squeeze_ratio=4,
        dropout=0.0,
    )
    stem_mixtures: int = 3000  # 0 keeps the first CLAP
    stems: LoopSettings = _loop(4, 1.5e-3, 0.05, 0.05, 32)
    scenes: int = 6000
    prompted: float = 0.4
    adapter: AdapterSettings = AdapterSettings(
        epochs=22,
        lr=6e-3,
        warmup=0.03,
        batch_size=32,
        micro_batch=32,
        review_epochs=0,
        save_seconds=_SAVE_SECONDS,
        crops=1,
        flip=False,  # a mirrored pictogram is none of the ten
        caption_dropout=0.0,
        focus=FOCUS,
        hidden_width=256,
        dropout=0.1,
    )
    takes: int = 4000  # 0 keeps the first adapter
    desk: LoopSettings = _loop(9, 6e-3, 0.05, 0.0, 16)

    def of(self, variant: str) -> "Recipe":
        """An ablation trains a short separator and adapter, and has no second rounds."""
        if variant == "full":
            return self
        separator = replace(self.separator, epochs=min(self.separator.epochs, 25))
        adapter = replace(self.adapter, epochs=min(self.adapter.epochs, 7))
        if variant == "reconstruction-only":
            separator = replace(separator, ranking=False, contrastive=False)
        elif variant == "unseparated":
            separator = replace(separator, sources=1, width=1, level_widths=(1,), squeeze_ratio=1)
        return replace(
            self, separator=separator, adapter=adapter, stem_mixtures=0, prompted=0.2, takes=0
        )
