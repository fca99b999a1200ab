"""The library's front door for sound: from a file to its stems, embeddings and tokens."""

import logging
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from . import mini
from .audio.decode import check_file
from .audio.recording import Recording
from .audio.stems import stream_stems
from .desk import naming, vocabulary
from .desk.timeline import timeline
from .diffusion import defaults
from .embeddings import Embeddings, Term, embed, embed_whole, with_sound
from .models.adapter import Adapter
from .models.clap import ClapAudio, ClapText
from .models.devices import choose_device
from .models.separator import Separator
from .progress import Progress, no_progress
from .sources import check_batch, check_rate, separate
from .weights import loading, names
from .weights.folder import ModelFolder, cache_folder

log = logging.getLogger(__name__)

Audio = str | Path | Recording


class MACS:
    """The audio models of one folder. Each loads when it is first needed.

    Without `models`, the user's cache folder serves, and missing weights are downloaded. The
    string "mini" stands for the miniature.
    """

    def __init__(
        self,
        models: str | Path | None = None,
        adapter: str | None = None,
        device: str | torch.device | None = None,
    ) -> None:
        path = mini.FOLDER if models == mini.NAME else Path(models) if models else None
        self.folder = ModelFolder(path) if path else ModelFolder(cache_folder(), True)
        if path == mini.FOLDER:
            log.warning(mini.NOTICE)
        self.device = choose_device(device)
        self._adapter = adapter

    @cached_property
    def separator(self) -> Separator:
        return loading.load_separator(self.base_file(names.SEPARATOR)).to(self.device)

    @cached_property
    def clap(self) -> ClapAudio:
        return loading.load_clap(self.base_file(names.CLAP)).to(self.device)

    @cached_property
    def clap_text(self) -> ClapText:
        path = self.base_file(names.CLAP)
        return loading.load_clap_text(path, self.folder.tokenizer()).to(self.device)

    @cached_property
    def adapter_path(self) -> Path:
        """Asks for all three files together, so that one download states the whole size."""
        name = self._adapter or self.folder.default_adapter()
        base = [names.SEPARATOR, names.CLAP]
        return self.folder.require(base, name, or_any=not self._adapter)[-1]

    @cached_property
    def adapter(self) -> Adapter:
        return loading.load_adapter(self.adapter_path).to(self.device)

    @property
    def checkpoint(self) -> str:
        """What draws unless another is named: the folder's own generator, or the paper's."""
        generator = self.folder.path / names.GENERATOR
        return str(generator) if generator.is_dir() else defaults.CHECKPOINT

    def read(self, audio: Audio, start: float = 0.0, duration: float = 0.0) -> Recording:
        """A file from `start`, for `duration` seconds (0: to the end), at the separator's rate."""
        if isinstance(audio, Recording):
            return audio
        return Recording.from_file(_checked(audio), self.separator.config.rate, start, duration)

    def open(self, audio: Audio, start: float = 0.0, duration: float = 0.0) -> Recording:
        """As `read`, in memory that does not grow with its length. Its samples can be sliced."""
        if isinstance(audio, Recording):
            return audio
        return Recording.spilled(_checked(audio), self.separator.config.rate, start, duration)

    def stream_stems(self, audio: Audio, progress: Progress = no_progress) -> Iterator[Tensor]:
        """Consecutive pieces [M, t] of `stems`."""
        recording = self.open(audio)
        check_rate(self.separator, recording)
        length = self.separator.config.samples
        return stream_stems(
            recording.samples, self.separator, length, progress, self.separator.at_once
        )

    def stems(self, audio: Audio) -> Tensor:
        """[M, T]: the sources of the whole recording, which sum to its mono mix."""
        return torch.cat(list(self.stream_stems(audio)), dim=1)

    def embed(
        self, audio: Audio | Sequence[Audio], window: float | None = None, keep_sound: bool = False
    ) -> Embeddings:
        """Embed the window at `window` seconds or, by default, the most representative one."""
        batch = [audio] if isinstance(audio, Audio) else audio
        check_batch(len(batch))
        sources = separate(self.separator, map(self.open, batch), window)
        embeddings = embed(self.clap, sources)
        return with_sound(embeddings, sources) if keep_sound else embeddings

    def embed_whole(
        self, audio: Audio, window: float | None = None, start: float = 0.0, duration: float = 0.0
    ) -> Embeddings:
        """With no separator: one source, which can be named but not drawn."""
        if not isinstance(audio, Recording):
            path, rate = _checked(audio), self.clap.config.front_end.input_rate
            audio = Recording.spilled(path, rate, start, duration)
        return embed_whole(self.clap, [audio], window)

    def timeline(
        self, audio: Audio, keep_sound: bool = False, progress: Progress = no_progress
    ) -> Embeddings:
        """Every window of the recording, for `Frames`."""
        recording = self.open(audio)
        return timeline(self.separator, self.clap, recording, keep_sound, progress)

    def vocabulary(self, name: str | Path | None = None) -> tuple[Term, ...]:
        """A file, "everyday" or "music". By default, the models folder's own, or "everyday"."""
        if name and Path(name).is_file():
            return vocabulary.read(Path(name))
        return vocabulary.built_in(str(name) if name else None, self.folder)

    def name(self, embeddings: Embeddings, terms: Sequence[Term] | None = None) -> Embeddings:
        """Name each source from `terms`, by default those of `vocabulary()`."""
        cache = None if self.folder.path == mini.FOLDER else self.folder.path
        terms = terms or self.vocabulary()
        return naming.name(embeddings, terms, self.clap, lambda x: self.clap_text(x), cache)

    def base_file(self, name: str) -> Path:
        """The separator's or CLAP's file. One download holds both, so both are fetched."""
        if name not in self.folder.files():
            self.folder.require([names.SEPARATOR, names.CLAP])
        return self.folder.require([name])[0]


def _checked(file: str | Path) -> Path:
    """Call it before a model is asked for its rate: a mistyped name should start no download."""
    check_file(path := Path(file))
    return path
