"""Applies LoRA files to a diffusers pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import WeightsError
from ..weights.foreign import read_tensors
from .checkpoint import loading

_OTHER_LORAS = {".hada_": "LoHa", ".lokr_": "LoKr", ".dora_scale": "DoRA"}


def load_loras(pipe: Any, loras: Sequence[tuple[str | Path, float]]) -> None:
    """Merge LoRA files, each at its strength, into the weights, where they cost no time."""
    for file, strength in loras:
        if not Path(file).is_file():
            raise WeightsError(f"The LoRA {file} does not exist.")
        state = read_tensors(Path(file))
        for mark, kind in _OTHER_LORAS.items():
            if any(mark in key for key in state):
                raise WeightsError(
                    f"{file} is a {kind}, which diffusers cannot apply. Use ComfyUI."
                )
        with loading(f"{file} as a LoRA for this model"):
            pipe.load_lora_weights(state)
            if not pipe.get_list_adapters():
                raise ValueError("none of its weights belongs to a layer of the model")
            pipe.fuse_lora(lora_scale=strength)
            pipe.unload_lora_weights()
