"""Makes flags from settings, and reads their values from config files."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import click

from macs_core.cli.options import Decorator

SettingsT = TypeVar("SettingsT")

_PRESETS = Path(__file__).parents[1] / "presets"
_MAX_BYTES = 2**20
_SECTIONS = {"crossval": ("adapter", "evaluate", "crossval")}  # the others read only their own


def flags(*kinds: Any, without: Collection[str] = ()) -> Decorator:
    """A flag for each field of the dataclasses `kinds`."""

    def decorate(command: Any) -> Any:
        named = {x.name: x for kind in kinds for x in fields(kind) if x.name not in without}
        for name, field in reversed(named.items()):
            flag, kind, default = name.replace("_", "-"), field.metadata["type"], field.default
            command = click.option(
                f"--{flag}/--no-{flag}" if kind is bool else f"--{flag}",
                type=kind,
                default=",".join(map(str, default)) if isinstance(default, tuple) else default,
                help=field.metadata["help"],
            )(command)
        return command

    return decorate


def settings_options(*kinds: Any, without: Collection[str] = ()) -> Decorator:
    """`--config`, and the `flags` that it sets."""
    config = click.option(
        "--config",
        multiple=True,
        is_eager=True,
        expose_value=False,
        callback=_apply_configs,
        help="A YAML file of settings, or the preset 8gb. Later ones and flags override it.",
    )
    return lambda command: config(flags(*kinds, without=without)(command))


def build(kind: type[SettingsT], values: Mapping[str, Any]) -> SettingsT:
    names = {field.name for field in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names})


def _apply_configs(context: click.Context, _: click.Parameter, names: Sequence[str]) -> None:
    """Values stay text, so that click checks them just as it checks flags."""
    assert context.parent and isinstance(context.parent.command, click.Group)
    known = {
        step: {str(x.name) for x in command.params if isinstance(x, click.Option)} - {"config"}
        for step, command in context.parent.command.commands.items()
        if not isinstance(command, click.Group)
    }
    known[""] = set().union(*known.values())
    step = str(context.command.name)
    values: dict[str, str | None] = {}
    for name in names:
        preset = _PRESETS / f"{name.lower()}.yaml"
        found = list(
            _read(preset if not Path(name).is_file() and preset.is_file() else Path(name), known)
        )
        for wanted in ("", *_SECTIONS.get(step, [step])):
            values |= {key: value for section, key, value in found if section == wanted}
    context.default_map = {key: value for key, value in values.items() if value is not None}


def _read(
    path: Path, known: Mapping[str, Collection[str]]
) -> Iterator[tuple[str, str, str | None]]:
    """Each setting's section ("" at the top), name and value."""
    import yaml

    def problem(node: Any, text: str) -> click.BadParameter:
        return click.BadParameter(f"{path}, line {node.start_mark.line + 1}: {text}")

    def walk(node: Any, section: str) -> Iterator[tuple[str, str, str | None]]:
        if node.id != "mapping":
            raise problem(node, "expected lines of the form `name: value`.")
        seen = set()
        for key, value in node.value:
            name = (
                str(key.value if key.id == "scalar" else "?").lower().strip("-").replace("-", "_")
            )
            is_section = not section and name in known and value.id == "mapping"
            if (name, is_section) in seen:
                raise problem(key, f"{name} is given twice.")
            seen.add((name, is_section))
            parts = value.value if value.id == "sequence" else [value]
            empty = value.tag.endswith(":null")
            if is_section:
                yield from walk(value, name)
            elif name not in known[section] and not (empty and name in known):
                alike = difflib.get_close_matches(name, [*known[section], *known], 1)
                hint = f" Did you mean {alike[0]}?" if alike else ""
                raise problem(key, f"{section or 'training'} has no setting {name}.{hint}")
            elif any(part.id != "scalar" for part in parts):
                raise problem(key, f"{name} must be a value or a list of values.")
            else:
                yield section, name, None if empty else ",".join(part.value for part in parts)

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise click.BadParameter(f"{path} is too large for a config file.")
        root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
    except (OSError, RecursionError, yaml.YAMLError) as error:
        raise click.BadParameter(f"{path} cannot be read as YAML: {error}") from error
    if root is not None:
        yield from walk(root, "")
