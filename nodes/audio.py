"""Reads ComfyUI's AUDIO."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from ..macs_core.audio.recording import Recording
from ..macs_core.errors import RecordingError
from ..macs_core.sources import check_batch
from . import host


def waveform_of(audio: Mapping[str, Any] | None) -> Tensor:
    """An AUDIO's [batch, channels, samples]."""
    if audio is None:
        raise RecordingError("No audio arrived. If it comes from a video, that has no audio track.")
    waveform, name = audio["waveform"], audio.get("name", "audio")
    if not isinstance(waveform, Tensor) or waveform.ndim != 3:
        raise RecordingError(f"{name}: an AUDIO's waveform must be [batch, channels, samples].")
    return waveform


def recordings_of(audio: Any, rate: int) -> list[Recording]:
    """Each item of an AUDIO."""
    waveform, name = waveform_of(audio), audio.get("name", "audio")
    check_batch(len(waveform))
    progress = host.progress()
    recordings = []
    for index, item in enumerate(waveform):
        progress(index, len(waveform))
        label = name if len(waveform) == 1 else f"{name}, item {index + 1}"
        recordings.append(Recording.from_waveform(item, int(audio["sample_rate"]), rate, label))
    return recordings
