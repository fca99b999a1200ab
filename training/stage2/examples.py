"""Noised latents with their sounds and captions, drawn from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from diffusers import DDPMScheduler

from ..engine.feed import Batch, below
from ..settings import AdapterSettings
from .cache import Cache, Entries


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
        noise = torch.randn(mean.shape, generator=random)
        timestep = torch.tensor(below(scheduler.config.num_train_timesteps, random))
        targets = {
            "epsilon": noise,
            "v_prediction": scheduler.get_velocity(latent, noise, timestep),
            "sample": latent,
        }
        # Guidance's negative pass has neither sound nor prompt, so the two are dropped together.
        sound_luck, caption_luck = torch.rand(2, generator=random)
        heard = bool(sound_luck >= settings.sound_dropout)
        captioned = heard and bool(caption_luck >= settings.caption_dropout)
        return {
            "sounds": sounds[below(len(sounds), random)] * heard,
            "text": self.cache[entries.caption if captioned else self.empty_caption],
            "timestep": timestep,
            "noised": scheduler.add_noise(latent, noise, timestep),
            "target": targets[scheduler.config.prediction_type],
        }
