"""A models folder: which weights it holds, and how the missing ones get there."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from ..errors import WeightsError
from ..files import visible_files
from ..progress import Progress, no_progress
from . import names

if TYPE_CHECKING:
    from .published import Installation


def cache_folder() -> Path:
    """Where the command and the library keep weights unless told otherwise."""
    from platformdirs import user_cache_path

    return user_cache_path("macs", appauthor=False)


@dataclass(frozen=True)
class ModelFolder:
    path: Path  # searched first; new files go here
    online: bool = False  # whether missing published weights are downloaded
    others: Sequence[Path] = ()

    def files(self) -> dict[str, Path]:
        """Every file by its relative name. Of two with one name, the earlier folder's counts."""
        found: dict[str, Path] = {}
        for root in (self.path, *self.others):
            found |= {name: x for name, x in visible_files(root).items() if name not in found}
        return found

    def adapters(self) -> dict[str, Path]:
        """Our adapter files by name. In a subfolder, the name is `SUBFOLDER/NAME`."""
        return {
            (PurePosixPath(relative).parent / name).as_posix(): path
            for relative, path in self.files().items()
            if (name := names.adapter_name(path))
        }

    def adapter_names(self) -> list[str]:
        """The adapters that are here, converted or not."""
        ours = list(self.adapters())
        theirs = names.their_adapters(self.files().values())
        return ours + [name for name in theirs if not names.match(name, ours)]

    def default_adapter(self) -> str:
        return names.default_adapter(self.adapter_names())

    def require(
        self,
        files: Sequence[str],
        adapter: str | None = None,
        progress: Progress = no_progress,
        or_any: bool = False,
    ) -> list[Path]:
        """The paths of `files` and then of `adapter`, installing those that are missing.

        With `or_any`, another published adapter serves if `adapter` is not published.
        """
        if None in self._find(files, adapter):
            adapter = self._install(files, adapter, or_any, progress)
        return [path for path in self._find(files, adapter) if path]

    def tokenizer(self) -> Path:
        """CLAP's tokenizer, fetched on first need."""
        if names.TOKENIZER not in self.files():
            from . import published

            published.install_tokenizer(self.path / names.TOKENIZER)
        return self.files()[names.TOKENIZER]

    def _find(self, files: Sequence[str], adapter: str | None) -> list[Path | None]:
        here = self.files()
        found = [here.get(name) for name in files]
        if adapter:
            adapters = self.adapters()
            found.append(adapters.get(names.match(adapter, adapters) or ""))
        return found

    def _install(
        self, files: Sequence[str], adapter: str | None, or_any: bool, progress: Progress
    ) -> str | None:
        """Install what is missing, and return the adapter's name."""
        from ..locks import installing
        from . import hub

        job = self._plan(files, adapter, progress)
        if not (job.complete or self.online):
            option = f' --adapter "{job.adapter}"' if job.adapter and not or_any else ""
            command = f'`macs download --models "{self.path}"{option}` fetches published weights.'
            raise self._missing(job, command)
        with installing(self.path, progress):
            job = self._plan(files, adapter, progress)  # another process may have been first
            try:
                if not job.complete:
                    job.use_hub(or_any, self.adapters())
                job.run(self.files().get(names.SEPARATOR))
            except hub.HubError as error:
                raise self._missing(job, str(error)) from error
        return job.adapter or adapter

    def _plan(
        self, files: Sequence[str], adapter: str | None, progress: Progress
    ) -> "Installation":
        from .published import Installation

        here = self.files()
        missing = [name for name in files if name not in here]
        if unknown := set(missing) - {names.SEPARATOR, names.CLAP}:
            raise WeightsError(f"{self.path} has no {' or '.join(sorted(unknown))}.")
        wanted = (
            names.usual_spelling(adapter) if adapter and None in self._find([], adapter) else None
        )
        job = Installation(self.path, missing, wanted, progress)
        job.use_local(list(here.values()))
        return job

    def _missing(self, job: "Installation", reason: str) -> WeightsError:
        lacking = [*job.base_files, *([f"adapter {job.adapter}"] if job.adapter else [])]
        message = f"{self.path} has no {' or '.join(lacking)}."
        if job.adapter and (installed := self.adapter_names()):
            message += f" Its adapters: {', '.join(installed)}."
        return WeightsError(f"{message}\n{reason}\n{job.by_hand()}")
