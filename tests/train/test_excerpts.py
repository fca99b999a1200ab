"""What stage 1 varies in its clips, and which timesteps stage 2 draws."""

import math

import pytest
import torch
from diffusers import DDPMScheduler
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import wavfile

from macs_core import Recording
from support.sounds import pitch, rms, tone
from training.data.manifest import Clip
from training.stage1.excerpts import Excerpts, Variety, at_common_level
from training.stage2.examples import noised

RATE = 16_000


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    path = tmp_path_factory.mktemp("excerpts") / "tone.wav"
    wavfile.write(path, RATE, tone(1000, 3).numpy())
    return Clip("tone", path, "tone", "tone")


def draws(clip, variety, count=60, length=RATE):
    excerpts, random = Excerpts(RATE, length, variety), torch.Generator().manual_seed(0)
    return [excerpts(clip, random) for _ in range(count)]


def decibels(samples, reference):
    return 20 * math.log10(rms(samples) / reference)


def test_by_default_an_excerpt_is_as_recorded(clip):
    for samples in draws(clip, Variety(), 5):
        assert pitch(samples, RATE) == 1000 and rms(samples) == pytest.approx(0.3 / 2**0.5, 1e-3)


def test_the_level_covers_its_range(clip):
    common = rms(at_common_level(tone(1000, 1)))
    levels = [decibels(samples, common) for samples in draws(clip, Variety(level=10))]
    assert -10.01 < min(levels) < -8 and 8 < max(levels) < 10.01


def test_the_pitch_covers_its_range_at_the_same_level(clip):
    drawn = draws(clip, Variety(pitch=6))
    shifts = [12 * math.log2(pitch(samples, RATE) / 1000) for samples in drawn]
    assert -6.05 < min(shifts) < -5 and 5 < max(shifts) < 6.05
    assert max(abs(decibels(samples, 0.3 / 2**0.5)) for samples in drawn) < 0.1


def test_the_tone_covers_its_range_at_the_same_pitch(clip):
    drawn = draws(clip, Variety(tone=12))
    gains = [decibels(samples, 0.3 / 2**0.5) for samples in drawn]
    assert -12.1 < min(gains) < -9 and 9 < max(gains) < 12.1
    assert {pitch(samples, RATE) for samples in drawn} == {1000}


@given(st.integers(1600, 70_000), st.floats(0, 40), st.floats(0, 12), st.floats(0, 40))
def test_any_variety_gives_a_whole_finite_window(clip, length, level, semitones, tone_range):
    (samples,) = draws(clip, Variety(level, semitones, tone_range), 1, length)
    assert samples.shape == (length,) and samples.dtype == torch.float32
    assert samples.isfinite().all() and samples.any()


def test_silence_stays_silent_at_the_common_level():
    assert not at_common_level(torch.zeros(100)).any()


def test_clips_are_kept_only_while_there_is_room(clip, monkeypatch):
    reads, read = [], Recording.from_file
    monkeypatch.setattr(Recording, "from_file", lambda *args: reads.append(args) or read(*args))
    for room, wanted in ((3 * RATE, 1), (3 * RATE - 1, 4)):
        reads.clear()
        excerpts = Excerpts(RATE, RATE, Variety(), room)
        for _ in range(4):
            excerpts(clip, torch.Generator())
        assert len(reads) == wanted


@pytest.mark.parametrize(("focus", "share"), [(None, 0.2), ((0.5, 0.7), 0.8), ((0.7, 0.5), 0.8)])
def test_a_focus_takes_three_in_four_timesteps_and_leaves_none_out(focus, share):
    scheduler, random = DDPMScheduler(), torch.Generator().manual_seed(0)
    drawn = [noised(torch.zeros(1, 1, 1), scheduler, focus, random) for _ in range(1500)]
    timesteps = torch.stack([example["timestep"] for example in drawn])
    assert ((timesteps >= 500) & (timesteps < 700)).float().mean() == pytest.approx(share, abs=0.03)
    assert timesteps.min() < 20 and 980 < timesteps.max() < 1000


def test_a_lone_click_is_never_missed(tmp_path):
    samples = torch.zeros(60 * RATE)
    samples[3] = 0.5
    wavfile.write(tmp_path / "click.wav", RATE, samples.numpy())
    click = Clip("click", tmp_path / "click.wav", "", "")
    assert all(x.max() == 0.5 for x in draws(click, Variety(), 10))
