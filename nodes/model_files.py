"""The weights in ComfyUI's `models/macs` folders."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import folder_paths
from torch import Tensor

from ..macs_core.models.adapter import Adapter
from ..macs_core.models.clap import ClapAudio
from ..macs_core.models.separator import Separator
from ..macs_core.weights import loading, names
from ..macs_core.weights.folder import ModelFolder
from . import host
from .host import Managed

NO_ADAPTER = "none"

_FOLDER = "macs"


def register_folder() -> None:
    """It is made at once, so that the user finds a place to put weights."""
    folder_paths.add_model_folder_path(_FOLDER, str(_own_folder()))
    with suppress(OSError):  # a read-only install takes them from extra_model_paths.yaml
        _own_folder().mkdir(parents=True, exist_ok=True)


def _own_folder() -> Path:
    return Path(folder_paths.models_dir, _FOLDER)


def model_folder() -> ModelFolder:
    """Downloads go to the first folder of `extra_model_paths.yaml` that can take them."""
    paths = [Path(path) for path in folder_paths.get_folder_paths(_FOLDER)]
    first = next((path for path in paths if os.access(path, os.W_OK)), _own_folder())
    return ModelFolder(first, online=True, others=[path for path in paths if path != first])


def file_choices(published: str) -> list[str]:
    """`published`, which is there or will be, and every file whose name starts as its does."""
    stem, suffix = Path(published).stem, Path(published).suffix
    alike = [
        name
        for name, path in model_folder().files().items()
        if path.name.lower().startswith(stem) and path.suffix.lower() == suffix
    ]
    return list(dict.fromkeys([published, *alike]))


def adapter_choices() -> tuple[list[str], str]:
    """The published adapters, downloaded or not, then the user's own; and the default."""
    here = [names.usual_spelling(name) for name in model_folder().adapter_names()]
    return list(dict.fromkeys([*names.PUBLISHED_ADAPTERS, *here])), names.default_adapter(here)


def fingerprint() -> list[tuple[str, int, int, int]]:
    files = model_folder().files().values()
    return [host.stamp(p) for p in files if p.suffix.lower() == ".safetensors" and p.is_file()]


def load_models(
    adapter: str, device: str, separator: str = names.SEPARATOR, clap: str = names.CLAP
) -> tuple[Managed[Separator], Managed[ClapAudio], Managed[Adapter] | None]:
    """Names are only ever looked up in the folders' listing, so none can lead outside them."""
    folder = model_folder()
    name = adapter or folder.default_adapter()
    # An adapter of the user's own may be called none.
    wanted = None if name == NO_ADAPTER and name not in folder.adapters() else name
    paths = folder.require([separator, clap], wanted, host.progress())
    return (
        _load(loading.load_separator, host.stamp(paths[0]), device),
        _load(loading.load_clap, host.stamp(paths[1]), device),
        _load(loading.load_adapter, host.stamp(paths[2]), device) if wanted else None,
    )


def embed_texts(clap: Managed[ClapAudio], texts: Sequence[str]) -> Tensor:
    """[N, D]. The text tower is four times the size of the other, so it is not kept."""
    return loading.load_clap_text(clap.path, model_folder().tokenizer())(texts)


@lru_cache(maxsize=3)  # one set, so that MACSApply does not reload it for each recording
def _load(load: Callable[[Path], Any], stamp: tuple[str, int, int, int], device: str) -> Managed:
    return Managed(Path(stamp[0]), load, device)
