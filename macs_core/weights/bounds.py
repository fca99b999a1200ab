"""Keeps a file's config from asking for more than any real model has, before anything is built."""

from collections.abc import Mapping
from typing import Any

_LONGEST_LIST = 256
_LARGEST = 2**22
# These cost time or memory whether or not the file has tensors to match.
_LARGEST_OF = {
    "depths": 64,
    "num_hidden_layers": 64,
    "window_size": 32,
    "spec_size": 2048,
    "upsampling": 16,
}
_TEXTS = ("id", "clap", "separator")
_FLAGS = ("shared_attention", "log_power")
_NOT_SIZES = ("dropout", "layer_norm_eps", "low_hz", "high_hz", "pad_token_id")


def check_config(config: Mapping[str, Any]) -> None:
    for key, value in config.items():
        if isinstance(value, Mapping) and value:
            check_config(value)
        elif key not in _TEXTS:
            numbers = value if isinstance(value, list | tuple) else [value]
            if not 0 < len(numbers) <= _LONGEST_LIST or not all(_fits(key, x) for x in numbers):
                raise ValueError(f"its config has an impossible {key}")


def _fits(key: str, number: Any) -> bool:
    if key in _FLAGS:
        return isinstance(number, bool)
    if key in _NOT_SIZES:
        return isinstance(number, int | float) and 0 <= number <= _LARGEST
    return isinstance(number, int) and 1 <= number <= _LARGEST_OF.get(key, _LARGEST)
