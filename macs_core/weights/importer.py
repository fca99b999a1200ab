"""`macs import`: recognises checkpoints by their keys and converts them into a models folder."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..errors import WeightsError
from ..files import copy_file, replacing_all, visible_files
from . import authors, laion, names
from .foreign import SUFFIXES, read_tensors
from .store import Stored, blaming, read, under

_EXPECTED = (
    "the authors' separator_*.pt, X_mlp.pt and X_unet.pt, a LAION CLAP checkpoint "
    "or a transformers CLAP folder"
)


@dataclass
class Imported:
    """What became of one path given to `import_paths`."""

    outputs: list[Path] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def recognise(path: Path) -> str | None:
    """One of "separator", "clap", "mlp" and "unet", or None for any other checkpoint."""
    keys = read_tensors(path).keys()
    if authors.SEPARATOR_KEY in keys:
        return "separator"
    if laion.LAION_KEY in keys or laion.TRANSFORMERS_KEY in keys:
        return "clap"
    if authors.MLP_KEY in keys:
        return "mlp"
    return "unet" if any(key.endswith(authors.UNET_KEY_ENDING) for key in keys) else None


def convert_separator(path: Path) -> dict[str, Stored]:
    """The separator and the CLAP in the authors' separator file, by their file names."""
    state = read_tensors(path)
    with blaming(path, "is not the authors' separator file"):
        clap = laion.convert_clap(under(state, "clap.model."))
        separator = authors.convert_separator(state, clap.config["id"])
    return {names.SEPARATOR: separator, names.CLAP: clap}


def convert_clap(path: Path) -> dict[str, Stored]:
    state, config = read_tensors(path), path.with_name("config.json")
    settings = None
    if laion.TRANSFORMERS_KEY in state and config.is_file():
        with blaming(config, "is not valid JSON"):
            settings = json.loads(config.read_bytes())
    with blaming(path, "is not a CLAP that MACS can use"):
        return {names.CLAP: laion.convert_clap(state, settings)}


def convert_adapter(mlp: Path, unet: Path, separator: Path) -> Stored:
    """The authors' adapters do not name their CLAP. It is that of their `separator`, if present."""
    clap = read(separator, "separator", ()).config.get("clap") if separator.is_file() else None
    with blaming(mlp, f"and {unet.name} are not one of the authors' adapters"):
        return authors.convert_adapter(read_tensors(mlp), read_tensors(unet), clap)


def import_paths(paths: Sequence[Path], folder: Path, overwrite: bool = False) -> list[Imported]:
    """Convert files, and folders at any depth, into `folder`. A bad file stops no other."""
    results = [Imported() for _ in paths]
    owners: dict[Path, list[Imported]] = {}
    found: dict[str | None, list[Path]] = {"separator": [], "clap": [], "mlp": [], "unet": []}
    for path, result in zip(paths, results, strict=True):
        for file, kind in _discover(path, result):
            if file not in owners:
                found[kind].append(file)
            owners.setdefault(file, []).append(result)

    pairs = names.pair(found["mlp"], found["unet"])
    for half, other in (("mlp", "unet"), ("unet", "mlp")):
        for file in found[half]:
            if not any(file in pair for pair in pairs):
                for result in owners[file]:
                    result.errors.append(
                        f"{file} is half of an adapter. Import it together with the one "
                        f"{names.their_adapter_name(file)}_{other}.pt that belongs to it."
                    )

    def adapter(mlp: Path, unet: Path) -> dict[str, Stored]:
        name = names.adapter_file(names.their_adapter_name(mlp))
        return {name: convert_adapter(mlp, unet, folder / names.SEPARATOR)}

    # Separators come first, as adapters learn their CLAP from them.
    first = names.their_separators(found["separator"])[:1]
    jobs: list[tuple[Sequence[Path], Callable[[], dict[str, Stored]]]] = [
        *(([f], partial(convert_separator, f)) for f in dict.fromkeys(first + found["separator"])),
        *(([file], partial(convert_clap, file)) for file in found["clap"]),
        *((pair, partial(adapter, *pair)) for pair in pairs),
    ]
    written: set[Path] = set()
    unwritable: list[str] = []  # after that, an adapter would be stored without its CLAP's id
    for files, convert in jobs:
        outputs, errors = [], unwritable
        try:
            if not unwritable:
                outputs = _install(convert(), files[0], folder, overwrite, written)
        except WeightsError as error:
            errors = [str(error)]
        except OSError as error:
            errors = unwritable = [str(error)]
        for result in (owner for file in files for owner in owners[file]):
            result.outputs += [output for output in outputs if output not in result.outputs]
            result.errors += [error for error in errors if error not in result.errors]
    return results


def _discover(path: Path, result: Imported) -> Iterator[tuple[Path, str]]:
    if not path.exists():
        result.errors.append(f"{path} does not exist.")
        return
    files = [path]
    if path.is_dir():
        files = list(visible_files(path).values())
        files = [file for file in files if file.suffix.lower() in SUFFIXES and not _is_ours(file)]
    kinds = {}
    for file in files:
        try:
            kinds[file] = recognise(file)
        except (WeightsError, OSError) as error:
            result.errors.append(str(error))
    yield from ((file.absolute(), kind) for file, kind in kinds.items() if kind)
    if not any(kinds.values()) and not result.errors:
        result.errors.append(f"{path} holds nothing to import. Expected {_EXPECTED}.")


def _is_ours(file: Path) -> bool:
    return file.name in (names.SEPARATOR, names.CLAP) or bool(names.adapter_name(file))


def _install(
    converted: dict[str, Stored], source: Path, folder: Path, overwrite: bool, written: set[Path]
) -> list[Path]:
    """Write all of `converted` or none of it, and replace no other weights unasked."""
    targets = {folder / name: stored for name, stored in converted.items()}
    changed = {
        path: stored
        for path, stored in targets.items()
        if not _holds(path, stored, exactly=overwrite and path not in written)
    }
    for path in changed:
        if path in written:
            raise WeightsError(
                f"{source} and an earlier input hold different weights for {path.name}. "
                "Import them into separate folders."
            )
        if path.exists() and not overwrite:
            raise WeightsError(
                f"{path} exists and differs from {source}. Choose another folder, or pass "
                "--overwrite to replace it."
            )
    with replacing_all(folder, [path.name for path in changed]) as drafts:
        for draft, stored in zip(drafts, changed.values(), strict=True):
            stored.write(draft)
    written.update(targets)

    tokenizer, target = source.with_name("tokenizer.json"), folder / names.TOKENIZER
    if list(converted) == [names.CLAP] and tokenizer.is_file() and not target.exists():
        copy_file(tokenizer, target)
        return [*targets, target]
    return list(targets)


def _holds(path: Path, stored: Stored, exactly: bool) -> bool:
    """Whether `path` has these tensors and, if `exactly`, names the same CLAP."""
    try:
        present = read(path, stored.kind)
    except WeightsError:
        return False
    same_clap = present.config.get("clap") == stored.config.get("clap")
    return (same_clap or not exactly) and present.same_tensors(stored)
