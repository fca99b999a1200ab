"""PE-AV's folders within a models folder: which are there, and downloading the others."""

import json
import logging
from contextlib import suppress
from pathlib import Path, PurePosixPath

from ..errors import WeightsError
from ..locks import installing
from ..progress import Progress, no_progress
from .folder import ModelFolder

log = logging.getLogger(__name__)

PUBLISHED = tuple(
    f"pe-av-{size}{frames}" for frames in ("", "-16-frame") for size in ("small", "base", "large")
)

_OWNER = "facebook"
_CONFIG = "config.json"
_SUFFIXES = (".json", ".safetensors", ".txt")  # no pickle and no code


def installed(models: ModelFolder) -> dict[str, Path]:
    """The folders that hold PE-AV, by their relative names."""
    found = {}
    for name, path in models.files().items():
        if name.endswith(f"/{_CONFIG}"):
            with suppress(OSError, ValueError, AttributeError):
                if json.loads(path.read_bytes()).get("model_type") == "pe_audio_video":
                    found[PurePosixPath(name).parent.as_posix()] = path.parent
    return found


def require(models: ModelFolder, name: str, progress: Progress = no_progress) -> Path:
    """The folder called `name`. It is only ever looked up, so it cannot lead elsewhere."""
    if name not in (here := installed(models)):
        if name not in PUBLISHED or not models.online:
            raise WeightsError(f"{models.path} has no PE-AV folder called {name!r:.80}.")
        with installing(models.path, progress):
            if name not in installed(models):  # another process may have been first
                _download(f"{_OWNER}/{name}", models.path / name, progress)
        return models.path / name
    return here[name]


def _download(repository: str, folder: Path, progress: Progress) -> None:
    from . import hub

    try:
        files = [
            file
            for path, file in hub.list_files(repository).items()
            if len(path.parts) == 1 and path.suffix in _SUFFIXES
        ]
        log.info("Downloading %.2f GB to %s.", sum(x.size for x in files) / 1e9, folder)
        # The config comes last, as a folder without one is never taken for a model.
        for file in sorted(files, key=lambda file: file.path.name == _CONFIG):
            target = folder / file.path.name
            if not (target.is_file() and target.stat().st_size == file.size):
                (arrived := hub.download(file, folder, progress)).replace(target)
                hub.discard(arrived)
    except hub.HubError as error:
        raise WeightsError(
            f"{error}\nOr put the files of https://huggingface.co/{repository} in {folder}."
        ) from error
