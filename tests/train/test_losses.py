import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.stats import spearmanr

from support.golden import assert_meets
from training.engine.loop import rate_share
from training.settings import SeparatorSettings
from training.stage1 import losses
from training.stage1.softrank import soft_rank
from training.stage1.train import reconstruction_weight

seeds = st.integers(0, 2**32)


def randn(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def check(golden, name, loss, variable):
    leaf = golden[variable].clone().requires_grad_()
    value = loss(leaf)
    value.backward()
    assert_meets(golden, f"loss.{name}", value, 2e-5)
    assert_meets(golden, f"loss.{name}_grad", leaf.grad, 2e-5)


@pytest.fixture(scope="module")
def log_scale(originals):
    path = originals / "separator_FSD50K_full.pt"
    return torch.load(path, weights_only=True, mmap=True)["model.tau2"].clone()


def test_the_authors_reconstruction_loss(golden):
    clips = torch.stack([golden["input.mix1"], golden["input.mix2"]], dim=1)
    check(golden, "mixit", lambda x: losses.reconstruction_loss(x, clips), "input.estimates")


def test_the_authors_ranking_loss(golden):
    check(golden, "rank", losses.ranking_loss, "input.similarities")
    similarities = golden["clap.sources"] @ golden["clap.mixture"]
    assert_meets(golden, "loss.clip_rank", losses.ranking_loss(similarities[None]), 1e-4)


def test_the_authors_contrastive_loss(golden, log_scale):
    def loss(sounds, labels=golden["input.text_embeddings"]):
        return losses.contrastive_loss(sounds, labels, log_scale).mean()

    check(golden, "align", loss, "input.audio_embeddings")
    from_clap = loss(golden["clap.sources"][None], golden["clap.text"][None])
    assert_meets(golden, "loss.clip_align", from_clap, 1e-4)


def si_sdr(estimate, reference):
    estimate, reference = (x.double() - x.double().mean() for x in (estimate, reference))
    target = reference * (estimate @ reference) / (reference @ reference)
    return float(10 * torch.log10(target.square().sum() / (estimate - target).square().sum()))


@given(seeds, st.integers(2, 6), st.floats(0.003, 3))
def test_inner_products_give_what_building_every_remix_does(seed, count, error):
    true = randn(seed, count, 300) + 0.2
    clips, sources = (
        torch.stack([true[0], true[1:].sum(0)]),
        true + error * randn(seed + 1, count, 300),
    )
    remixes = [
        [si_sdr(sources[torch.tensor(sides) == side].sum(0), clips[side]) for side in (0, 1)]
        for sides in itertools.product((0, 1), repeat=count)
        if len(set(sides)) == 2
    ]
    best = losses.best_si_sdr(sources[None], clips[None])[0].tolist()
    assert best == pytest.approx(max(remixes, key=sum), abs=1e-2)
    unseparated = [si_sdr(clips.sum(0), clip) for clip in clips]
    assert losses.unseparated_si_sdr(clips[None])[0].tolist() == pytest.approx(
        unseparated, abs=1e-3
    )


@given(seeds, st.lists(st.sampled_from([0, 1e-20, 1e-6, 1]), min_size=8, max_size=8))
def test_silence_gives_finite_reconstruction_gradients(seed, levels):
    signals = randn(seed, 1, 8, 200) * torch.tensor(levels)[:, None]
    sources = signals[:, :6].clone().requires_grad_()
    for clips in (signals[:, 6:], torch.stack([signals[:, 0], signals[:, 1:6].sum(1)], dim=1)):
        loss = losses.reconstruction_loss(sources, clips)
        assert loss.isfinite() and torch.autograd.grad(loss, sources)[0].isfinite().all()


def test_sources_that_all_sound_alike_give_finite_semantic_gradients():
    sounds = randn(0, 1, 1, 8).repeat(2, 6, 1).requires_grad_()
    loss = losses.ranking_loss(sounds[..., 0])
    loss = loss + losses.contrastive_loss(sounds, randn(1, 2, 4, 8), torch.tensor(2.0)).mean()
    assert loss.item() == pytest.approx(1 + torch.tensor(6.0).log().item(), abs=1e-4)
    assert torch.autograd.grad(loss, sounds)[0].isfinite().all()


@given(seeds, st.integers(1, 12), st.floats(0.01, 10))
def test_soft_ranks_are_the_projection_that_scipy_finds(seed, count, regularisation):
    values = randn(seed, count).double()
    ordered, order = (values / regularisation).sort(descending=True)
    fit = isotonic_regression(ordered - torch.arange(count, 0, -1), increasing=False).x
    ranks = soft_rank(values, regularisation)
    assert torch.allclose(ranks[order], ordered - torch.tensor(fit.copy()))
    assert ranks.sum().item() == pytest.approx(count * (count + 1) / 2)
    assert torch.autograd.gradcheck(lambda x: soft_rank(x, regularisation), values.requires_grad_())


@given(st.permutations(range(6)))
def test_little_regularisation_gives_spearmans_correlation(order):
    values = torch.tensor([order]).float().square() / 40
    expected = 1 - spearmanr(order, range(6, 0, -1)).statistic
    assert losses.ranking_loss(values, 1e-3).item() == pytest.approx(expected, abs=1e-4)


def test_the_schedules():
    weights = [reconstruction_weight(epoch, SeparatorSettings(epochs=5)) for epoch in range(5)]
    assert weights == [1, 0.75, 0.5, 0.25, 0]
    assert reconstruction_weight(0, SeparatorSettings(epochs=1)) == 1
    assert reconstruction_weight(9, SeparatorSettings(final_lambda=0.25)) == 0.25
    shares = [rate_share(step, 100, 0.1) for step in (0, 4, 9, 10, 55, 99)]
    assert shares == pytest.approx([0.1, 0.5, 1, 1, 0.5, 3e-4], abs=1e-5)
    assert rate_share(0, 1, 0.1) == 1
