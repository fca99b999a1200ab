"""Real sounds, through a real ComfyUI and its stock KSampler, to the right pictures."""

from statistics import fmean

import numpy as np
import pytest
from PIL import Image

from macs_core import mini
from support.device import DEVICE
from support.miniature import draw, one_node, upload
from training.mini.judge import found, judge
from training.mini.pictograms import phrases

TARGET, CHANCE = 0.6, 0.2


def picture(server, trial, seed, text=""):
    audio = upload(server, trial.recording.samples, trial.seed)
    return draw(server, one_node(audio, seed, text))[0]


def pair_recall(server, truths, heard):
    hits = []
    for truth, trial in zip(truths, heard, strict=True):
        hits += [x.sound in truth.sounds for x in judge(picture(server, trial, truth.seed))[:2]]
    print(f"Pair recall: {fmean(hits):.3f} of {len(truths)} pairs")
    return fmean(hits)


def test_pairs_of_real_sounds_are_drawn(server, pairs):
    assert pair_recall(server, pairs, pairs) >= TARGET


def test_shuffled_recordings_fail_that_test(server, pairs):
    assert pair_recall(server, pairs[:30], pairs[30:]) < (TARGET + CHANCE) / 2


@pytest.fixture(scope="module")
def prompting(server, singles):
    """How often a prompt's object came, where it was absent, and the sound's stayed."""
    added, kept = [], []
    for number, trial in enumerate(singles[::3]):
        (sound,), before = trial.sounds, found(picture(server, trial, trial.seed))
        if sound in before:
            absent = [other for other in mini.SOUNDS if other not in before]
            asked = absent[number % len(absent)]
            after = found(picture(server, trial, trial.seed, phrases(asked)[0]))
            added.append(asked in after)
            kept.append(sound in after)
    print(f"Of {len(kept)}: added {fmean(added):.2f}, kept {fmean(kept):.2f}")
    assert len(kept) >= 15
    return fmean(added), fmean(kept)


def test_a_prompt_adds_its_object_and_keeps_the_sounds(prompting):
    added, kept = prompting
    assert added > 2 * CHANCE and kept >= 0.8


@pytest.mark.xfail(reason="62%: at strength 1, the miniature's adapter outweighs its text")
def test_a_prompt_adds_its_object_four_times_in_five(prompting):
    assert prompting[0] >= 0.8


def test_comfyui_and_the_command_draw_the_same(server, pairs, macs_command, tmp_path):
    audio = upload(server, pairs[0].recording.samples, pairs[0].seed)
    options = ["--models", "mini", "--prompt", "a clock", "--seed", 7, "--device", DEVICE, "--json"]
    (path,) = macs_command("generate", audio, "-o", tmp_path, *options).objects[0]["outputs"]
    ours = np.asarray(Image.open(path), float)
    theirs = np.asarray(picture(server, pairs[0], 7, "a clock"), float)
    assert ours.std() > 20 and np.abs(ours - theirs).mean() < 1
