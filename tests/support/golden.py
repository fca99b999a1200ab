"""Comparing with the authors' outputs."""

import torch

from macs_core.embeddings import Embeddings


def assert_meets(golden, name, actual, tolerance):
    """`pytest -s` shows each error."""
    assert actual.shape == golden[name].shape
    error = float((actual.detach().cpu() - golden[name]).abs().max())
    print(f"{name}: error {error:.2g}, tolerance {tolerance:g}")
    assert error <= tolerance


def golden_embeddings(golden, clap):
    ones = torch.ones(1, 6)
    sources, mixture = golden["clap.sources"][None], golden["clap.mixture"][None]
    return Embeddings(sources, mixture, ones, ones, (), clap.config.id)
