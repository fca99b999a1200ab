"""ComfyUI's input and output folders, which no name in a workflow may lead out of."""

from contextlib import suppress
from pathlib import Path, PureWindowsPath

import folder_paths

from ..macs_core.errors import MACSError
from . import host


def existing(annotated: str, remedy: str) -> Path:
    """The file that a workflow names. It must be in the input, output or temp folder."""
    name, folder = folder_paths.annotated_filepath(str(annotated))
    root = Path(folder or folder_paths.get_input_directory()).resolve()
    with suppress(OSError):
        if (path := _inside(root, name)) and path.is_file():
            return path
    raise MACSError(
        f"{annotated!r} is not a file in ComfyUI's {root.name} folder, or is a link that leads "
        f"out of it. {remedy}"
    )


def problem(annotated: str | None, remedy: str) -> bool | str:
    """For `validate_inputs`. None is a name that another node will supply."""
    try:
        return annotated is None or bool(existing(annotated, remedy))
    except MACSError as error:
        return str(error)


def fingerprint(annotated: str | None, remedy: str) -> object:
    return float("nan") if annotated is None else host.stamp(existing(annotated, remedy))


def output(prefix: str, suffix: str) -> Path:
    """Where a workflow's `filename_prefix` points."""
    root = Path(folder_paths.get_output_directory()).resolve()
    path = None if ":" in prefix else _inside(root, prefix + suffix)
    if not path or path.name.startswith("."):
        raise MACSError(f"{prefix!r} cannot name a file in ComfyUI's {root.name} folder.")
    return path


def saved(path: Path) -> dict[str, str]:
    """How the front end refers to a file in the output folder."""
    folder = path.parent.relative_to(Path(folder_paths.get_output_directory()).resolve())
    return {"filename": path.name, "subfolder": "/".join(folder.parts), "type": "output"}


def _inside(root: Path, name: str) -> Path | None:
    # The text is checked first: on Windows, merely resolving \\host\share contacts that host.
    relative = PureWindowsPath(name)
    with suppress(OSError, ValueError):
        if not relative.root and ".." not in relative.parts:
            path = root / name.replace("\\", "/")
            if path.is_relative_to(root) and path.resolve().is_relative_to(root):
                return path
    return None
