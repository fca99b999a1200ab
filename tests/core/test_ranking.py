import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from macs_core import MACS, Embeddings, MACSError, rank, report
from macs_core.audio.windows import Window
from macs_core.embeddings import embed
from macs_core.ranking import order
from macs_core.sources import Sources
from support.sounds import noise, tone

WINDOW = Window("a.wav", 0, 8, 8)


def embeddings(cosines, levels=None):
    cosine = torch.tensor([cosines])
    sources = torch.stack([cosine, (1 - cosine**2).sqrt()], dim=-1)
    level = torch.tensor([levels]) if levels else torch.zeros_like(cosine)
    mixture = torch.tensor([[1.0, 0.0]])
    return Embeddings(sources, mixture, level, torch.ones_like(cosine), (WINDOW,), "id")


@given(st.lists(st.floats(-1, 1), min_size=1, max_size=8), st.integers(1, 10))
def test_keeping_selects_the_best_and_moves_nothing(cosines, keep):
    before = embeddings(cosines)
    after = rank(before, keep)
    kept, scores = after.weights[0] == 1, torch.tensor(cosines)
    assert int(kept.sum()) == min(keep, len(cosines))
    assert all(scores[kept].min() >= score - 1e-6 for score in scores[~kept])
    assert torch.equal(after.sources, before.sources)
    assert before.weights.all()


def test_reordering_moves_sources_with_their_levels_and_weights():
    after = rank(embeddings([0.2, 0.9, 0.5], [-1.0, -2.0, -3.0]), keep=2, reorder=True)
    assert after.sources[0, :, 0].tolist() == pytest.approx([0.9, 0.5, 0.2])
    assert (after.levels.tolist(), after.weights.tolist()) == ([[-2, -3, -1]], [[1, 1, 0]])


def test_a_removed_source_does_not_take_a_place():
    once = rank(embeddings([0.2, 0.9, 0.5]), keep=1)
    assert rank(once, keep=2).weights.tolist() == [[0, 1, 0]]
    with pytest.raises(MACSError, match="at least one"):
        rank(once, keep=0)


def test_report():
    assert report(rank(embeddings([0.99, -0.1, 0.5], [-45.0, -6.0, -2.0]), keep=2)) == (
        "a.wav: all 8.00 s\n"
        "1. slot 3: significance 0.50, -2 dB\n"
        "2. slot 2: significance -0.10, -6 dB\n"
        "3. slot 1: significance 0.99, -45 dB, near-silent, left out"
    )


def test_a_faint_leak_of_the_mixture_ranks_last(models):
    mixture = noise(8) + tone(440, 8)
    waveforms = torch.stack([mixture / 100, noise(8), tone(440, 8)])
    heard = embed(MACS(models).clap, Sources(waveforms[None], mixture[None], 16_000, (WINDOW,)))
    assert float(heard.levels[0, 0]) == pytest.approx(-40, abs=0.01)
    assert order(heard)[0, -1] == 0
