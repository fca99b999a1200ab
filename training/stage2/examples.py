"""Noised latents with their sounds and captions, drawn from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from diffusers import DDPMScheduler
from torch import Tensor

from ..engine.feed import Batch, below
from ..settings import AdapterSettings
from .cache import Cache, Entries

_FOCUSED = 0.75


@dataclass(frozen=True)
class NoisedPictures:
    cache: Cache
    entries: Sequence[Entries]
    empty_caption: str  # its key
    scheduler: DDPMScheduler
    settings: AdapterSettings

    def __len__(self) -> int:
        return len(self.entries)

    def draw(self, index: int, random: torch.Generator) -> Batch:
        """Its sounds [M, D], text [L, D'], timestep [], and noised latent and target [C, h, w]."""
        entries, scheduler, settings = self.entries[index], self.scheduler, self.settings
        sounds, pictures = self.cache[entries.sound], self.cache[entries.picture]
        mean, deviation = pictures[below(len(pictures), random)]
        latent = mean + deviation * torch.randn(mean.shape, generator=random)
        example = noised(latent, scheduler, settings.focus, random)
        # Guidance's negative pass has neither sound nor prompt, so the two are dropped together.
        sound_luck, caption_luck = torch.rand(2, generator=random)
        heard = bool(sound_luck >= settings.sound_dropout)
        captioned = heard and bool(caption_luck >= settings.caption_dropout)
        return example | {
            "sounds": sounds[below(len(sounds), random)] * heard,
            "text": self.cache[entries.caption if captioned else self.empty_caption],
        }


def noised(
    latent: Tensor, scheduler: DDPMScheduler, focus: Sequence[float] | None, random: torch.Generator
) -> Batch:
    """A random "timestep" [], `latent` [C, h, w] "noised" to it, and the UNet's "target".

    Most timesteps fall between the two shares of the schedule in `focus`, if it is given.
    """
    noise = torch.randn(latent.shape, generator=random)
    first, last = 0, scheduler.config.num_train_timesteps - 1
    if focus and torch.rand((), generator=random) < _FOCUSED:
        first, last = (round(share * last) for share in sorted(focus))
    timestep = torch.tensor(first + below(last - first + 1, random))
    targets = {
        "epsilon": noise,
        "v_prediction": scheduler.get_velocity(latent, noise, timestep),
        "sample": latent,
    }
    return {
        "timestep": timestep,
        "noised": scheduler.add_noise(latent, noise, timestep),
        "target": targets[scheduler.config.prediction_type],
    }
