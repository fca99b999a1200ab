"""Trains the miniature's UNet and text encoder together, and writes the whole generator."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from diffusers import DDPMScheduler, UNet2DConditionModel
from torch import Tensor, nn
from tqdm import trange
from transformers import CLIPTextConfig, CLIPTextModel

from macs_core.digests import file_digest
from macs_core.models.cpu import use_pointwise_linears
from macs_core.weights.store import read, under

from ..digests import seed_of
from ..engine.feed import Batch
from ..settings import LoopSettings
from ..stage2.examples import noised
from ..stage2.views import pixels
from .part import Part
from .pictures import CANVAS, CELL, caption, random_picture
from .vae import VaePart, new_vae
from .words import LENGTH, write_tokenizer

# Only at these noise levels does a caption lower the loss: it is there that the objects are chosen.
FOCUS = (0.45, 0.8)

_WIDTH = 64  # of both levels and of the text. Below it, each of 32 groups would be one channel.
_AT_ONCE = 8
# At a spread of 1, the most noise that the schedule adds would still leave pictograms readable.
_LATENT_SPREAD = 0.5
_UNCAPTIONED, _PARTLY_CAPTIONED = 0.15, 0.1


def _scheduler() -> Any:
    """Stable Diffusion's noise levels. A small UNet learns layout far sooner from velocities."""
    return DDPMScheduler(
        beta_start=0.00085,
        beta_end=0.012,
        beta_schedule="scaled_linear",
        prediction_type="v_prediction",
        clip_sample=False,
    )


class _Denoiser(nn.Module):
    def __init__(self, tokenizer: Any) -> None:
        super().__init__()
        self.unet = UNet2DConditionModel(
            sample_size=CANVAS // CELL,
            block_out_channels=(_WIDTH, _WIDTH),
            layers_per_block=1,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            cross_attention_dim=_WIDTH,
            attention_head_dim=4,  # diffusers reads it as the number of heads
        ).to(memory_format=torch.channels_last)
        use_pointwise_linears(self.unet)
        config = CLIPTextConfig(
            vocab_size=len(tokenizer),
            hidden_size=_WIDTH,
            intermediate_size=2 * _WIDTH,
            num_hidden_layers=1,
            num_attention_heads=4,
            max_position_embeddings=LENGTH,
            bos_token_id=tokenizer.bos_token_id,
            eos_token_id=tokenizer.eos_token_id,
            pad_token_id=tokenizer.pad_token_id,
        )
        self.text_encoder = CLIPTextModel(config)
        nn.init.normal_(self.text_encoder.get_input_embeddings().weight)

    def forward(self, latents: Tensor, timesteps: Tensor, ids: Tensor) -> Tensor:
        """Noised latents [B, 4, h, w] and token ids [B, L] to velocities [B, 4, h, w]."""
        text = self.text_encoder(ids).last_hidden_state
        latents = latents.contiguous(memory_format=torch.channels_last)
        return self.unet(latents, timesteps, text).sample


@dataclass
class _Latents:
    count: int
    tokenizer: Any
    scheduler: Any = field(default_factory=_scheduler)
    sounds: list[list[str]] = field(default_factory=list)
    latents: Tensor = field(init=False)  # [N, 4, h, w]

    def __len__(self) -> int:
        return self.count

    def draw(self, index: int, random: torch.Generator) -> Batch:
        sounds, luck = self.sounds[index], float(torch.rand((), generator=random))
        named = [sounds[x] for x in torch.randperm(len(sounds), generator=random)]
        if luck < _UNCAPTIONED + _PARTLY_CAPTIONED:
            named = [] if luck < _UNCAPTIONED else named[:1]
        ids = self.tokenizer(caption(named, random), padding="max_length").input_ids
        return noised(self.latents[index], self.scheduler, FOCUS, random) | {
            "ids": torch.tensor(ids)
        }


class UnetPart(Part):
    kind = "mini unet"
    model: _Denoiser
    examples: _Latents

    def __init__(
        self, vae: Path, start: Path | None, generator: Path, pictures: int, settings: LoopSettings
    ) -> None:
        """`vae` and `start` hold the trained VAE and an earlier round's weights."""
        super().__init__(settings)
        self.generator, self.vae = generator, new_vae().eval()
        self.vae.load_state_dict(under(read(vae, VaePart.kind).tensors, "vae."))
        tokenizer = write_tokenizer(generator / "tokenizer")
        self.model, self.examples = _Denoiser(tokenizer), _Latents(pictures, tokenizer)
        self.inputs = {"the hash of the VAE": file_digest(vae), "pictures": str(pictures)}
        if start:
            self.model.load_state_dict(read(start, self.kind).tensors)
            self.inputs["the hash of the earlier round"] = file_digest(start)
        self.vae.register_to_config(scaling_factor=_LATENT_SPREAD)  # its own latents have 1

    @torch.no_grad()
    def begin(self) -> None:
        random = torch.Generator().manual_seed(seed_of(self.settings.seed, "pictures"))
        vae = self.vae.to(self.accelerator.device, memory_format=torch.channels_last)
        examples, latents = self.examples, []
        for _ in trange(0, len(examples), _AT_ONCE, desc="Encoding", leave=False, disable=None):
            drawn = [random_picture(random) for _ in range(_AT_ONCE)]
            examples.sounds += [sounds for sounds, _ in drawn]
            batch = torch.stack([pixels(picture) for _, picture in drawn]).to(vae.device)
            batch = batch.contiguous(memory_format=torch.channels_last)
            latents.append(vae.encode(batch).latent_dist.mean.cpu())
        examples.latents = torch.cat(latents).contiguous() * _LATENT_SPREAD

    @contextmanager
    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> Iterator[dict[str, Tensor]]:
        predicted = model(batch["noised"], batch["timestep"], batch["ids"])
        yield {"loss": F.mse_loss(predicted.float(), batch["target"])}

    def write_generator(self, weights: Path) -> None:
        """All the parts as a diffusers folder, in fp16."""
        self.model.load_state_dict(read(weights, self.kind).tensors)
        self.examples.scheduler.save_pretrained(self.generator / "scheduler")
        parts: dict[str, Any] = dict(self.model.named_children(), vae=self.vae)
        for name, model in parts.items():
            for weight in model.parameters():
                weight.data = weight.data.half().contiguous()
            model.save_pretrained(self.generator / name)
