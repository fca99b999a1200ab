"""Builds models from stored weights: on the CPU, in float32, frozen."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..models.adapter import Adapter, AdapterConfig
from ..models.clap import ClapAudio, ClapConfig, ClapText
from ..models.cpu import use_pointwise_linears
from ..models.htsat import Htsat, HtsatConfig
from ..models.logmel import LogMel, LogMelConfig
from ..models.separator import Separator, SeparatorConfig
from .bounds import check_config
from .store import Stored, as_float, blaming, read, under

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def load_separator(path: Path) -> Separator:
    with blaming(path):
        return build_separator(read(path, "separator")).for_inference()


def load_adapter(path: Path) -> Adapter:
    with blaming(path):
        return build_adapter(read(path, "adapter"))


def load_clap(path: Path) -> ClapAudio:
    with blaming(path):
        return build_clap(read(path, "clap", ("front_end.", "audio_")))


def load_clap_text(path: Path, tokenizer: Path) -> ClapText:
    from tokenizers import Tokenizer

    with blaming(tokenizer):
        words = Tokenizer.from_buffer(tokenizer.read_bytes())
    with blaming(path):
        stored = read(path, "clap", ("text_",))
        return ClapText(_clap_config(stored), words, build_text_tower(stored)).eval()


def build_separator(stored: Stored) -> Separator:
    config = SeparatorConfig(**_arguments(stored.config))
    return _assemble(lambda: Separator(config), stored.tensors)


def build_adapter(stored: Stored) -> Adapter:
    config = AdapterConfig(**_arguments(stored.config))
    return _assemble(lambda: Adapter(config), stored.tensors)


def build_clap(stored: Stored) -> ClapAudio:
    config = _clap_config(stored)
    front_end = _assemble(lambda: LogMel(config.front_end), under(stored.tensors, "front_end."))
    shape = HtsatConfig(**_arguments(config.audio))
    return ClapAudio(config, front_end, _tower(lambda: Htsat(shape), stored.tensors)).eval()


def build_text_tower(stored: Stored) -> nn.Module:
    """transformers' text tower with its projection."""
    from transformers import ClapTextConfig, ClapTextModelWithProjection

    config = ClapTextConfig(**_arguments(stored.config["text"]))
    return _tower(lambda: ClapTextModelWithProjection(config), stored.tensors)


def _tower(build: Callable[[], nn.Module], tensors: Mapping[str, Tensor]) -> nn.Module:
    with _EmptyWeights():
        tower = build()
    # Index buffers come and go between versions of transformers, so they are built, not stored.
    state = tower.state_dict()
    learned = {key: tensors[key] for key, x in state.items() if x.is_floating_point()}
    tower.load_state_dict(as_float(learned), strict=False, assign=True)
    use_pointwise_linears(tower)
    return tower.eval().requires_grad_(False)


class _EmptyWeights(torch.overrides.TorchFunctionMode):
    """Layers allocate weights with `torch.empty`. Give them no memory and no random values."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.empty:
            return func(*args, **{**kwargs, "device": "meta"})
        if func is nn.init.normal_:  # on the meta device, it would import torch's compiler
            return kwargs["tensor"]
        return func(*args, **kwargs)


def _assemble(build: Callable[[], ModuleT], tensors: Mapping[str, Tensor]) -> ModuleT:
    with _EmptyWeights():
        module = build()
    module.load_state_dict(as_float(tensors), assign=True)
    return module.eval().requires_grad_(False)


def _clap_config(stored: Stored) -> ClapConfig:
    front_end = LogMelConfig(**_arguments(stored.config["front_end"]))
    return ClapConfig(**{**stored.config, "front_end": front_end})


def _arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    check_config(config)
    return {key: tuple(x) if isinstance(x, list) else x for key, x in config.items()}
