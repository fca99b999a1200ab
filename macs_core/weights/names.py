"""File names: ours in a models folder, and those that the authors' scripts write."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import TypeVar

from ..errors import WeightsError

SEPARATOR = "separator.safetensors"
CLAP = "clap.safetensors"
TOKENIZER = "clap-tokenizer.json"
GENERATOR = "generator"  # a diffusers folder; if there is one, it is the default checkpoint
VOCABULARY = "vocabulary.txt"  # if there is one, it is the default
REPOSITORY = "alxzzz/MACS"
PUBLISHED_ADAPTERS = ("AudioSet", "LLP", "Landscape")  # broadest first
PUBLISHED_SEPARATOR = "separator_FSD50K_full.pt"

PathT = TypeVar("PathT", bound=PurePath)

_ADAPTER = re.compile(r"adapter-(.+)\.safetensors", re.IGNORECASE)
# Browsers add " (1)" to a second download.
_THEIR_HALF = re.compile(r"(?:(.+)_)?(?:mlp|unet)(?: ?\(\d+\))?", re.IGNORECASE)
_THEIR_SUFFIXES = (".pt", ".pth", ".bin", ".ckpt")


def adapter_file(name: str) -> str:
    if not re.fullmatch(r'[^<>:"/\\|?*\x00-\x1f]{1,200}', name):
        raise WeightsError(f"{name!r} cannot be an adapter's name.")
    return f"adapter-{name}.safetensors"


def adapter_name(path: PurePath) -> str | None:
    """NAME of our `adapter-NAME.safetensors`."""
    match = _ADAPTER.fullmatch(path.name)
    return match[1] if match else None


def their_adapter_name(path: PurePath) -> str:
    """X of the authors' `X_mlp.pt` and `X_unet.pt`, or of `X/mlp.pt`."""
    match = _THEIR_HALF.fullmatch(path.stem)
    return (match[1] or path.parent.name) if match else path.stem


def their_separators(paths: Iterable[PathT]) -> list[PathT]:
    """The authors' `separator_*` files. The one that their inference loads comes first."""
    found = [p for p in _theirs(paths) if p.stem.lower().startswith("separator_")]
    return sorted(found, key=lambda path: path.name.lower() != PUBLISHED_SEPARATOR.lower())


def their_adapters(paths: Iterable[PathT]) -> dict[str, tuple[PathT, PathT]]:
    """Each X that has both an `X_mlp` and an `X_unet` file, with those two."""
    halves = [path for path in _theirs(paths) if _THEIR_HALF.fullmatch(path.stem)]
    mlps = [path for path in halves if "mlp" in path.stem.rpartition("_")[2].lower()]
    adapters: dict[str, tuple[PathT, PathT]] = {}
    for mlp, unet in pair(mlps, [path for path in halves if path not in mlps]):
        adapters.setdefault(their_adapter_name(mlp), (mlp, unet))
    return adapters


def pair(mlps: list[PathT], unets: list[PathT]) -> list[tuple[PathT, PathT]]:
    """Pair halves of one name: within a folder, or across folders where there is one of each."""

    def namesakes(path: PathT, others: list[PathT]) -> list[PathT]:
        name = their_adapter_name(path).casefold()
        return [other for other in others if their_adapter_name(other).casefold() == name]

    pairs = []
    for mlp in mlps:
        partners = namesakes(mlp, unets)
        if len(partners) > 1 or len(namesakes(mlp, mlps)) > 1:
            partners = [unet for unet in partners if unet.parent == mlp.parent]
        if len(partners) == 1:
            pairs.append((mlp, partners[0]))
    return pairs


def match(wanted: str, names: Iterable[str]) -> str | None:
    """`wanted` among `names`: exactly, or else in another case or under the paper's name for it."""
    alike = [name for name in names if _fold(name) == _fold(wanted)]
    return wanted if wanted in alike else next(iter(alike), None)


def match_published(wanted: str, names: Collection[str]) -> str | None:
    """As `match`, or the only name that extends `wanted`. Not for a user's own variants."""
    longer = [name for name in names if re.match(re.escape(wanted) + "[-_ ]", name, re.IGNORECASE)]
    return match(wanted, names) or (longer[0] if len(longer) == 1 else None)


def usual_spelling(name: str) -> str:
    return match(name, PUBLISHED_ADAPTERS) or name


def default_adapter(names: Iterable[str]) -> str:
    """The broadest published adapter among `names`, or else the first of them."""
    ordered = sorted(names, key=str.casefold)
    published = [name for name in PUBLISHED_ADAPTERS if match(name, ordered)]
    return [*published, *ordered, PUBLISHED_ADAPTERS[0]][0]


def _fold(name: str) -> str:
    return re.sub(r"^(llp)[-_ ]?multi$|^(audioset)[-_ ]?eval$", r"\1\2", name.casefold())


def _theirs(paths: Iterable[PathT]) -> list[PathT]:
    """Shallowest first, as deeper copies tend to be older or side versions."""
    found = [path for path in paths if path.suffix.lower() in _THEIR_SUFFIXES]
    return sorted(found, key=lambda path: (len(path.parts), path))
