"""A long recording's samples in a temporary file, so that memory does not grow with its length."""

import weakref
from contextlib import suppress
from tempfile import SpooledTemporaryFile, gettempdir

import torch
from torch import Tensor

from ..files import writing_to

_IN_MEMORY = 2**24  # bytes: four minutes at 16 kHz
_SIZE = torch.float32.itemsize


class Spilled:
    """Float samples [T] that, like a tensor's, can be counted and sliced."""

    def __init__(self) -> None:
        self._file, self.length = SpooledTemporaryFile(_IN_MEMORY), 0  # noqa: SIM115
        weakref.finalize(self, _discard, self._file)

    def extend(self, samples: memoryview) -> None:
        with writing_to(gettempdir()):
            self._file.write(samples)
            self._file.flush()

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, span: slice) -> Tensor:
        first, last, step = span.indices(self.length)
        if last <= first:
            return torch.empty(0)
        self._file.seek(first * _SIZE)
        content = bytearray(self._file.read((last - first) * _SIZE))
        return torch.frombuffer(content, dtype=torch.float32)[::step]


def _discard(file: SpooledTemporaryFile) -> None:
    with suppress(OSError):  # closing would try again to write what found no room
        file.close()


Samples = Tensor | Spilled
