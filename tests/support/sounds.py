"""Sounds whose right answers are known."""

import csv

import av
import numpy as np
import pytest
import torch

from .obtain import SHARED


def tone(hertz, seconds, rate=16_000, amplitude=0.3):
    time = torch.arange(round(seconds * rate), dtype=torch.float64) / rate
    return (amplitude * torch.sin(2 * torch.pi * hertz * time)).float()


def noise(seconds, amplitude=0.1, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return amplitude * torch.randn(round(seconds * 16_000), generator=generator)


def pitch(samples, rate):
    return float(torch.fft.rfft(samples).abs().argmax()) * rate / len(samples)


def rms(samples):
    return float(torch.as_tensor(samples).double().square().mean().sqrt())


def encode(path, waveform, rate, codec, **metadata):
    """Write [channels, T] with one of FFmpeg's encoders."""
    layout = {1: "mono", 2: "stereo"}[len(waveform)]
    with av.open(path, "w") as container:
        container.metadata.update(metadata)
        stream = container.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(waveform.numpy()), "fltp", layout)
        frame.sample_rate, frame.pts = rate, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def format_rows():
    """The rows of the everyday formats' table. Without it, one row that `shared` will skip."""
    table = SHARED / "data" / "formats" / "expected.csv"
    if not table.exists():
        return [None]
    with table.open(encoding="utf-8", newline="") as file:
        return [pytest.param(row, id=row["file"]) for row in csv.DictReader(file)]


def expected_rms(row):
    return float(row["rms_channel_mean"]) or float(row["rms_loudest_channel"])
