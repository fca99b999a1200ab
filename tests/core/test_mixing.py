"""Weighting, placing, combining and saving sources."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from macs_core import (
    MACS,
    MACSError,
    blend,
    combine,
    load_embeddings,
    mix,
    prompts,
    rank,
    save_embeddings,
    sheet,
    sound_of,
)
from macs_core.desk.mixing import instruct, matching
from macs_core.desk.saving import stored
from macs_core.weights.loading import build_adapter
from support import random_models
from support.desk import heard
from support.device import DEVICE
from support.obtain import ROOT
from support.sounds import noise, tone

ADAPTER = build_adapter(random_models.adapter([32, 64], 16))
LEFT = torch.tensor([[1.0, 0.0]])


@pytest.mark.parametrize(
    ("text", "weights"),
    [
        ("less traffic", [1, 0.5, 1, 1, 0.5, 1]),
        ("Mute the Dogs; more rain", [0, 1, 1, 2, 1, 1]),
        ("mute 1, mute 2", [0, 0, 1, 1, 1, 1]),
        ("solo barking,\nonly 4, downpour = .25", [1, 0, 0, 0.25, 0, 0]),
        ("6=0, all=2", [2, 2, 0, 2, 2, 2]),
        ("no thunder", [1] * 6),
        ("", [1] * 6),
    ],
)
def test_instructions(text, weights):
    before = heard()
    assert instruct(before, text).weights.tolist() == [weights]
    assert before.weights.eq(1).all()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("less trafic", "no 'trafic'. Did you mean traffic"),
        ("mute 7", "Ranks go from 1 to 6"),
        ("mute 0", "no rank 0"),
        ("traffic", "is no instruction"),
        ("rain=11", "0 to 10"),
        ("rain=0,5", "'5' is no instruction"),
        ("mute the", "no 'the'"),
    ],
)
def test_bad_instructions_are_explained(text, cause):
    with pytest.raises(MACSError, match=cause):
        instruct(heard(), text)


@given(st.text(max_size=30), st.sampled_from(["", "mute ", "solo "]))
def test_any_instruction_works_or_is_explained(text, verb):
    try:
        weights = instruct(heard(), verb + text).weights
    except MACSError as error:
        assert str(error)
    else:
        assert weights.isfinite().all() and (weights >= 0).all()


def test_a_name_needs_named_sources_and_a_rank_does_not():
    unnamed = replace(heard(), names=None)
    assert mix(unnamed, "1, 2", solo=True).weights.tolist() == [[1, 1, 0, 0, 0, 0]]
    with pytest.raises(MACSError, match="MACS Name Sources"):
        mix(unnamed, "dog")


def test_a_prompt_is_in_order_without_repeats_noise_or_muted_sources():
    assert prompts(heard()) == ["a busy street, a dog and a downpour"]
    assert prompts(heard(), "{sounds}, {x} %s", 2) == ["a busy street and a dog, {x} %s"]
    assert prompts(mix(heard(), "traffic", 0), "ink,") == ["ink, a dog and a downpour"]
    assert prompts(mix(heard(), "all", 0), "ink") == ["ink"]


def test_a_mask_holds_only_its_source():
    placed = mix(mix(heard(), "dog", 2, mask=LEFT), "traffic", mask=1 - LEFT)
    gains = ADAPTER.condition(placed).row_gains(1, [0], lambda mask: mask.reshape(1, 2, 1))
    assert gains.tolist() == [[[2, 0, 1, 1, 0, 1], [0, 1, 1, 1, 1, 1]]]


def test_combined_sources_keep_their_slots_tokens_names_and_masks():
    a, b = mix(heard(0), "dog", mask=LEFT), mix(heard(1, count=2), "1", 0.5)
    both = combine(a, b)
    expected = torch.cat([ADAPTER.tokens(a).expand(-1, 2, -1, -1), ADAPTER.tokens(b)], dim=2)
    assert torch.allclose(ADAPTER.tokens(both), expected, atol=1e-5)
    assert both.places[0].shares[1].tolist() == [1] + [0] * 11
    assert mix(both, "traffic", 0).weights.count_nonzero() == 2 * 8
    assert sheet(both).height > sheet(a).height
    with pytest.raises(MACSError, match="before combining"):
        rank(both, reorder=True)


@given(st.floats(0, 1), st.permutations(range(6)))
def test_a_blend_averages_matching_tokens_after_the_mlp_in_both_passes(amount, order):
    a = heard()
    b = replace(a, sources=a.sources[:, order])  # the same sounds, in other slots
    partners = ADAPTER.tokens(b)[:, :, torch.tensor(order).argsort()]
    blended = blend(a, b, amount)
    expected = torch.lerp(ADAPTER.tokens(a), partners, amount)
    assert torch.allclose(ADAPTER.tokens(blended), expected, atol=1e-5)
    assert torch.allclose(blended.weights, a.weights)


def test_a_muted_source_adds_nothing_to_a_blend():
    blended = blend(mix(heard(0), "all", 0), heard(1), 0.25)
    assert blended.weights.eq(0.25).all()
    ours, theirs = (ADAPTER.tokens(x).sum(dim=2) for x in (blended, heard(1)))
    assert torch.allclose(ours, theirs, atol=1e-4)


def test_what_cannot_be_combined_is_explained():
    for other, cause in (
        (replace(heard(count=2), clap="other"), "same separator and CLAP"),
        (heard(count=3), "Batches of 2 and 3"),
    ):
        with pytest.raises(MACSError, match=cause):
            combine(heard(count=2), other)
    with pytest.raises(MACSError, match="up to 192 sources"):
        grown = heard()
        for _ in range(20):
            grown = combine(grown, grown)


@pytest.mark.parametrize("count", [1, 3])
def test_saved_embeddings_come_back_whole(tmp_path, count):
    before = combine(blend(heard(0, count), heard(1)), mix(heard(2), "dog", 2, mask=LEFT))
    save_embeddings(before, tmp_path / "a.safetensors")
    after = load_embeddings(tmp_path / "a.safetensors")
    for name in ("windows", "names", "vocabulary", "clap"):
        assert getattr(after, name) == getattr(before, name)
    ours, theirs = map(ADAPTER.condition, (before, after))
    assert torch.equal(ours.keys_values, theirs.keys_values) and torch.equal(
        ours.gains, theirs.gains
    )
    assert torch.equal(after.places[0].masks[0][0], LEFT) and torch.equal(
        after.levels, before.levels
    )


def test_embeddings_of_every_released_layout_load():
    files = sorted((ROOT / "tests" / "stored").glob("*/*embeddings*.safetensors"))
    assert len(files) >= 2
    for file in files:
        loaded = load_embeddings(file)
        assert loaded.sources.shape[:2] == loaded.weights.shape == loaded.levels.shape


@given(st.data())
def test_a_damaged_file_is_refused_or_usable(tmp_path_factory, data):
    file = stored(combine(heard(), mix(heard(), "dog", mask=LEFT)))
    tensors, config = dict(file.tensors), dict(file.config)
    key = data.draw(st.sampled_from([*tensors, *config]))
    if key in tensors:
        x = tensors[key]
        tensors[key] = data.draw(st.sampled_from([x[:1], x * -99, x / 0, x[:0], x.long(), x.sum()]))
    else:
        config[key] = data.draw(st.sampled_from([None, 3, "x", [], [[9]], {"a": 1}]))
    path = tmp_path_factory.getbasetemp() / "damaged.safetensors"
    replace(file, tensors=tensors, config=config).save(path)
    try:
        loaded = load_embeddings(path)
        assert ADAPTER.condition(loaded).keys_values.isfinite().all() and sheet(loaded).width
    except MACSError as error:
        assert str(error)


def test_sources_play_at_the_recordings_level_and_length(models):
    from macs_core import Recording

    quiet = Recording(0.01 * (noise(3) + tone(440, 3)), 16_000, "quiet")
    embeddings = MACS(models, device=DEVICE).embed(quiet, keep_sound=True)
    each = [sound_of(embeddings, str(place)) for place in range(1, 7)]
    assert torch.allclose(sum(each)[0], quiet.samples, atol=1e-7)
    assert torch.allclose(sound_of(mix(embeddings, "2", 0.5, solo=True), "all"), each[1] / 2)


@pytest.mark.parametrize(
    ("name", "taken", "left"),
    [
        ("birds", {"birdsong"}, set()),
        ("bark", {"barking"}, {"a dog growling"}),
        ("dog", {"barking", "a dog growling"}, set()),
        ("fire", {"fire crackling"}, {"a fire engine siren", "fireworks"}),
        ("wind", {"wind", "howling wind"}, {"wind chimes"}),
        ("the sea", {"sea waves"}, {"sea lions"}),
        ("traffic", {"traffic", "motorway traffic"}, set()),
        ("rain", {"heavy rain", "rain on a roof"}, {"a rainforest", "a train passing"}),
        ("man", {"a man speaking", "a man singing"}, {"a woman speaking"}),
    ],
)
def test_a_name_takes_the_everyday_sounds_that_are_about_it(models, name, taken, left):
    labels = {term.label for term in matching(MACS(models).vocabulary(), name)}
    assert labels >= taken and labels.isdisjoint(left)


def test_every_label_finds_itself(models):
    for terms in map(MACS(models).vocabulary, ("everyday", "music")):
        assert all(term in matching(terms, term.label) for term in terms[::5])


def test_masks_multiply_and_a_blend_of_them_leaks_nowhere():
    def gains(embeddings):
        condition = ADAPTER.condition(embeddings)
        return condition.row_gains(1, [0], lambda mask: mask.reshape(1, 3, 1))[0].T.tolist()

    left, right = torch.eye(3)[[0, 2], None]
    a, b = mix(heard(), "all", mask=left), mix(heard(), "all", mask=right)
    assert gains(blend(a, b)) == [[0.5, 0, 0.5]] * 6
    twice = mix(mix(heard(), "1, 2", mask=1 - left), "dog, rain", mask=1 - right)
    assert gains(twice)[:4] == [[0, 1, 0], [0, 1, 1], [1, 1, 1], [1, 1, 0]]


def test_half_named_sources_count_as_unnamed_and_weights_can_be_a_curve():
    assert combine(heard(), replace(heard(), names=None)).names is None
    assert mix(heard(count=2), "dog", [0.25, 2]).weights[:, 0].tolist() == [0.25, 2]
    with pytest.raises(MACSError, match="3 weights for 2"):
        mix(heard(count=2), "dog", [1, 1, 1])
