"""Installs the authors' published weights, from the hub or from files that the user fetched."""

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ..errors import WeightsError
from ..files import copy_file
from ..progress import Progress
from . import hub, importer, names
from .names import REPOSITORY

log = logging.getLogger(__name__)

TOKENIZER_REPOSITORY = "FacebookAI/roberta-base"

Original = Path | hub.RemoteFile


@dataclass
class Installation:
    """What is still missing, and the authors' files that will supply it."""

    folder: Path
    base_files: Sequence[str]  # which of our separator and CLAP files are missing
    adapter: str | None  # the missing adapter
    progress: Progress
    separator: Original | None = None
    pair: tuple[Original, Original] | None = None

    @property
    def complete(self) -> bool:
        return bool((self.separator or not self.base_files) and (self.pair or not self.adapter))

    def use_local(self, files: Sequence[Path]) -> None:
        if self.base_files:
            self.separator = next(iter(names.their_separators(files)), None)
        pairs = names.their_adapters(files)
        if self.adapter and (name := names.match(self.adapter, pairs)):
            self.pair = pairs[name]

    def use_hub(self, or_any: bool, installed: Collection[str]) -> None:
        """With `or_any`, another adapter stands in if the missing one is not published."""
        remote = hub.list_files(REPOSITORY)
        if self.base_files and not self.separator:
            if not (separators := names.their_separators(remote)):
                raise self._not_published("separator_*.pt", list(remote))
            self.separator = remote[separators[0]]
        if self.adapter and not self.pair:
            pairs = names.their_adapters(remote)
            if or_any and not names.match_published(self.adapter, pairs):
                self.adapter = names.default_adapter(pairs)
                if names.match(self.adapter, installed):
                    return
            if not (name := names.match_published(self.adapter, pairs)):
                wanted = f"{self.adapter}_mlp.pt with {self.adapter}_unet.pt"
                raise self._not_published(wanted, list(remote))
            self.pair = remote[pairs[name][0]], remote[pairs[name][1]]

    def run(self, installed_separator: Path | None) -> None:
        originals = [self.separator, *(self.pair or ())]
        if size := sum(file.size for file in originals if isinstance(file, hub.RemoteFile)):
            log.info("Downloading %.2f GB from %s to %s.", size / 1e9, REPOSITORY, self.folder)
        if self.separator:
            with self._fetched({"separator": self.separator}) as (path,):
                converted = importer.convert_separator(path)
                for name in self.base_files:
                    converted[name].save(self.folder / name)
        if self.adapter and self.pair:
            separator = installed_separator or self.folder / names.SEPARATOR
            with self._fetched({"mlp": self.pair[0], "unet": self.pair[1]}) as (mlp, unet):
                target = self.folder / names.adapter_file(self.adapter)
                importer.convert_adapter(mlp, unet, separator).save(target)

    def by_hand(self) -> str:
        files = [names.PUBLISHED_SEPARATOR] if self.base_files else []
        files += [f"{self.adapter}_mlp.pt", f"{self.adapter}_unet.pt"] if self.adapter else []
        return (
            f"To install by hand, put {', '.join(files)} from https://huggingface.co/{REPOSITORY} "
            f"in {self.folder}. They are converted on first use."
        )

    @contextmanager
    def _fetched(self, originals: dict[str, Original]) -> Iterator[list[Path]]:
        """Local paths of `originals`, each verified to be of the kind that is its key.

        Downloads are deleted once converted. After a failure they stay, to be resumed.
        """
        paths, downloads = [], []
        for kind, file in originals.items():
            if isinstance(file, Path):
                path, origin = file, str(file)
            else:
                path = hub.download(file, self.folder, self.progress)
                origin = f"{file.path} in {REPOSITORY}"
                downloads.append(path)
            if importer.recognise(path) != kind:
                raise WeightsError(f"{origin} does not have the keys of the authors' {kind} file.")
            paths.append(path)
        yield paths
        for path in downloads:
            hub.discard(path)

    def _not_published(self, wanted: str, files: Sequence[PurePosixPath]) -> WeightsError:
        adapters = ", ".join(names.their_adapters(files)) or "none"
        listing = ", ".join(map(str, files[:100])) or "none"
        return WeightsError(
            f"{REPOSITORY} has no {wanted}. Its adapters: {adapters}. Its files: {listing}. "
            "`macs import` converts files of any name."
        )


def install_tokenizer(target: Path) -> None:
    try:
        cached = hub.cached_file(TOKENIZER_REPOSITORY, "tokenizer.json")
    except hub.HubError as error:
        raise WeightsError(
            f"{error}\nTo install CLAP's tokenizer by hand, save tokenizer.json from "
            f"https://huggingface.co/{TOKENIZER_REPOSITORY} as {target}."
        ) from error
    copy_file(cached, target)
