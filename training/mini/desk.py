"""A second round for the miniature's adapter, after which it draws what the stems are named.

A stem always holds a little of the other sounds. The first round learns to draw from those traces,
so muting or moving the stems that bear a name does too little. Here a table makes a stem's token
from only its name, its slot and how sure the name is. The table learns to act as a caption does,
and a new MLP learns to give the table's tokens.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from itertools import compress
from pathlib import Path

import torch
import torch.nn.functional as F
from diffusers import DDPMScheduler
from PIL import Image
from torch import Tensor, nn
from tqdm import trange

from macs_core import MACS, mini
from macs_core.diffusion.attach import hearing
from macs_core.diffusion.checkpoint import load_checkpoint
from macs_core.digests import digest, file_digest, model_digest
from macs_core.models.adapter import Adapter
from macs_core.models.attention import Place
from macs_core.models.clap import NOISE, sentence
from macs_core.weights.store import Stored

from .. import provenance
from ..data.manifest import Manifest
from ..digests import clips_digest, seed_of
from ..engine.feed import Batch
from ..settings import LoopSettings
from ..stage1.excerpts import Excerpts
from ..stage2.examples import noised
from ..stage2.frozen import freeze
from ..stage2.views import pixels
from .clap import RATE, SAMPLES, VARIETY
from .part import Part
from .pictograms import PAPER, SIDE, pictogram
from .pictures import CANVAS, CELL
from .recordings import by_sound
from .stems import labelled_stems
from .takes import SIDES, take
from .unet import FOCUS

_NAMES = (*mini.SOUNDS, NOISE)
_NEGATIVE = 0.1  # the share of examples that are guidance's negative pass
_HIDDEN_WIDTH = 768  # of the new MLP, which needs it for sharp borders between names
_MIXTURES_EACH = 32  # whose stems the MLP sees with each take
_JITTER = 0.07  # at most, on an embedding's values. CLAP errs more on sounds that are new to it.
_SURE, _UNSURE = 0.85, 0.6  # cosines to a name
# Under guidance, a caption that repeats its words crowds the picture. So the tokens learn to match
# it at this gain, and are softer at 1.
_GAIN = 1.15
_TABLE_RATE = 5.0  # the table moves this many times as fast as the other weights


class _Student(nn.Module):
    texts: Tensor  # [names, D]

    def __init__(self, first: Adapter, texts: Tensor) -> None:
        super().__init__()
        self.adapter = adapter = Adapter(
            replace(first.config, hidden_width=_HIDDEN_WIDTH, dropout=0.0)
        )
        adapter.keys, adapter.values = first.keys, first.values
        self.register_buffer("texts", texts, persistent=False)
        # A row for each name and one for the negative pass.
        tokens = first(F.pad(texts, (0, 0, 0, 1))[:, None]).mean(dim=1)
        self.names = nn.Parameter(tokens / _TABLE_RATE)
        self.doubts = nn.Parameter(torch.zeros_like(tokens))
        # Were a name's tokens all alike, attention would add the same at every position.
        self.slots = nn.Parameter(
            0.05 * torch.randn(len(texts), len(adapter.position), tokens.shape[1])
        )
        adapter.requires_grad_(True)

    def forward(self, sounds: Tensor) -> tuple[Tensor, Tensor]:
        """Of [B, K, M, D], the first mixtures' keys and values, and the MLP's loss on all K."""
        cosines, names = (sounds @ self.texts.T).max(dim=-1)
        doubt = (_SURE - cosines[..., None]) / (_SURE - _UNSURE)
        slots = torch.arange(names.shape[-1], device=names.device)
        named = self.names[names] + doubt * self.doubts[names] + self.slots[names, slots]
        tokens = _TABLE_RATE * named.where(sounds.any(dim=-1, keepdim=True), self.names[-1])
        loss = F.smooth_l1_loss(self.adapter(sounds), tokens.detach(), beta=0.05)
        return self.adapter.project(tokens[:, 0]), loss


@dataclass
class _Takes:
    count: int
    texts: Tensor  # [names, D]
    scheduler: DDPMScheduler
    read: Callable[[str], Tensor]  # a text to its states [L, D']
    sounds: Tensor = field(init=False)  # [count, M, D], of the stems of real mixtures
    heard: list[list[str]] = field(default_factory=list)  # the sounds in each
    paper: Tensor = field(init=False)  # an empty picture's latent [C, h, w]
    stamps: dict[str, Tensor] = field(default_factory=dict)  # each pictogram's

    def __len__(self) -> int:
        return self.count

    def draw(self, index: int, random: torch.Generator) -> Batch:
        others = torch.randint(self.count, (_MIXTURES_EACH,), generator=random).tolist()
        sounds = self.sounds[[index, *others]]
        jitter = _JITTER * torch.rand(len(sounds), 1, 1, generator=random)
        sounds = F.normalize(sounds + jitter * torch.randn(sounds.shape, generator=random), dim=-1)
        names = [_NAMES[x] for x in (sounds[0] @ self.texts.T).argmax(dim=1)]
        made, latent = take(names, self.heard[index], random), self.paper.clone()
        for sound, (x, y) in made.drawn:
            _cells(latent, x, y).copy_(self.stamps[sound])
        sounds[-1] = 0  # the MLP learns the negative pass with every take
        if torch.rand((), generator=random) < _NEGATIVE:
            sounds[0], made = 0, replace(made, prompt="", captions=[""] * SIDES)
        return noised(latent, self.scheduler, FOCUS, random) | {
            "sounds": sounds,
            "gains": made.gains,
            "held": made.held,
            "masks": made.masks,
            "prompt": self.read(made.prompt),
            "captions": torch.stack([*map(self.read, made.captions)]),
        }


def _cells(latent: Tensor, x: int, y: int) -> Tensor:
    """The part of `latent` [C, h, w] that holds a pictogram at pixel `x`, `y`."""
    return latent[:, y // CELL : (y + SIDE) // CELL, x // CELL : (x + SIDE) // CELL]


class DeskPart(Part):
    kind = "adapter"
    model: _Student
    examples: _Takes

    def __init__(
        self, manifest: Manifest, first: Path, generator: Path, count: int, settings: LoopSettings
    ) -> None:
        """`first` is a models folder with the first round's adapter. An epoch has `count` takes,
        and there are as many mixtures."""
        super().__init__(settings)
        self.clips = manifest.require(settings.split)
        self.macs = macs = MACS(first, mini.NAME, "cpu")
        self.pipe = pipe = load_checkpoint(generator, macs.adapter, torch.float32)
        texts = macs.clap_text([*map(sentence, mini.SOUNDS), NOISE])
        self.model = _Student(macs.adapter, texts)
        read = cache(torch.no_grad()(lambda x: pipe.encode_prompt(x, "cpu", 1, False)[0][0]))
        self.examples = _Takes(count, texts, DDPMScheduler.from_config(pipe.scheduler.config), read)
        self.provenance = provenance.describe(
            manifest.source, self.clips, macs.adapter_path, self.kind
        )
        self.inputs = {
            "the hash of the clips": clips_digest(self.clips),
            "the hash of the models": digest(
                file_digest(macs.adapter_path), model_digest(pipe.unet)
            ),
            "takes": str(count),
        }

    @torch.no_grad()
    def begin(self) -> None:
        examples, vae = self.examples, self.pipe.vae

        def encode(picture: Image.Image) -> Tensor:
            return vae.encode(pixels(picture)[None]).latent_dist.mean[0] * vae.config.scaling_factor

        picture, middle = Image.new("RGB", (CANVAS, CANVAS), PAPER), (CANVAS - SIDE) // 2
        examples.paper = encode(picture)
        for sound in mini.SOUNDS:
            picture.paste(pictogram(sound), (middle, middle))
            examples.stamps[sound] = _cells(encode(picture), middle, middle)
        self._hear()
        freeze(self.pipe.unet, self.accelerator.device, torch.float32)

    def _hear(self) -> None:
        macs, examples, clips = self.macs, self.examples, by_sound(self.clips)
        excerpts = Excerpts(RATE, SAMPLES, VARIETY)
        random = torch.Generator().manual_seed(seed_of(self.settings.seed, "desk"))
        examples.sounds = torch.empty(len(examples), *macs.adapter.position.shape)
        for number in trange(len(examples), desc="Hearing", leave=False, disable=None):
            stems, shares = labelled_stems(macs.separator, clips, excerpts, random)
            examples.sounds[number] = macs.clap(stems)
            examples.heard.append([*compress(mini.SOUNDS, shares.any(dim=0))])

    @contextmanager
    def losses(self, model: nn.Module, batch: Batch, epoch: int) -> Iterator[dict[str, Tensor]]:
        """On each side, the target is what the UNet predicts from that side's caption."""
        unet, latents, timesteps = self.pipe.unet, batch["noised"], batch["timestep"]
        first, second = batch["captions"].unbind(dim=1)
        with torch.no_grad():
            target = unet(latents, timesteps, first).sample
            if (split := (first != second).flatten(1).any(dim=1)).any():
                other = unet(latents[split], timesteps[split], second[split]).sample
                target[split] = torch.lerp(target[split], other, batch["masks"][split, 1:])
        keys_values, named = model(batch["sounds"])
        gains, held, masks = (batch[name].cpu() for name in ("gains", "held", "masks"))
        condition = self.model.adapter.gather(keys_values[None], gains * _GAIN)
        places = [Place(held[:, side], (masks[:, side],)) for side in range(SIDES)]
        with hearing(unet, replace(condition, places=places), [False], len(condition)):
            drawn = F.mse_loss(unet(latents, timesteps, batch["prompt"]).sample, target)
            yield {"drawn": drawn, "named": named, "loss": drawn + named}

    def export(self) -> Stored:
        adapter = self.model.adapter
        return Stored(self.kind, asdict(adapter.config), adapter.state_dict())
