"""Timelines, their frames and their videos."""

from dataclasses import replace

import av
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from macs_core import MACS, Frames, MACSError, Recording, load_embeddings, mix, save_embeddings
from macs_core.audio.recording import read_waveform, waveform_blocks
from macs_core.desk.mixing import sound_of
from macs_core.desk.timeline import timeline
from macs_core.desk.video import render
from macs_core.noise import drifting_noise, seeded_noise
from macs_core.ranking import order
from support.device import DEVICE
from support.sounds import noise, pitch, rms, tone

RATE = 16_000


@pytest.fixture(scope="module")
def macs():
    return MACS("mini", device=DEVICE)


@pytest.fixture(scope="module")
def sound():
    """Loud, silent, and a tenth as loud."""
    return torch.cat([noise(3), torch.zeros(5 * RATE), noise(3, 0.01)])


@pytest.fixture(scope="module")
def line(macs, sound):
    return macs.timeline(Recording(sound, RATE, "take"), keep_sound=True)


@given(st.floats(0.01, 120), st.floats(0, 4), st.floats(0, 1))
def test_frames_match_the_duration_and_need_no_model(line, fps, smoothing, pulse):
    frames = Frames(line, fps, smoothing, pulse)
    assert abs(len(frames) - 11 * fps) <= 0.5 or len(frames) == 1
    last = frames.embeddings(frames.span(max(len(frames) - 3, 0)))
    assert torch.allclose(last.parts.shares.sum(dim=2), torch.tensor(1.0))
    assert ((last.weights >= 0) & (last.weights <= 1 + 1e-6)).all()
    assert frames.loudness().shape == (len(frames),) and frames.loudness().max() == 1


def test_chunks_equal_the_whole_and_masks_follow_the_frame(line, macs):
    masks = torch.arange(5.0).reshape(5, 1, 1) / 5
    frames = Frames(mix(line, "all", mask=masks), 4, pulse=0.5, drift=0.3)
    whole, part = frames.embeddings(frames.span()), frames.embeddings(span := frames.span(7, 2))
    assert torch.allclose(macs.adapter.tokens(whole)[:, 7:9], macs.adapter.tokens(part), atol=1e-5)
    assert torch.equal(whole.weights[7:9], part.weights)
    assert torch.equal(part.places[0].masks[0], masks[2:4])
    assert torch.equal(frames.noise(frames.span(), (4, 2, 2))[7:9], frames.noise(span, (4, 2, 2)))


def test_silence_is_left_to_the_text_and_loudness_follows_the_sound(line):
    frames = Frames(line, 2, smoothing=0)
    weights, loudness = frames.embeddings(frames.span()).weights, frames.loudness()
    assert weights[0].eq(1).all() and not weights[10].any() and weights[-1].eq(1).all()
    assert loudness[:6].min() > 0.9 and loudness[7:15].max() < 1e-3
    assert loudness[16:].tolist() == pytest.approx([0.1] * 6, rel=0.1)
    pulsing = Frames(line, 2, pulse=1)
    assert pulsing.embeddings(pulsing.span(20)).weights.median() < 0.25


def test_a_source_is_followed_across_slots_and_each_token_keeps_its_own(macs):
    class Rotating(torch.nn.Module):
        """Puts a low and a high tone one slot further on in each window."""

        config, id, calls, at_once = macs.separator.config, None, 0, 1

        def forward(self, mixture):
            spectrum = torch.fft.rfft(mixture[0])
            low = torch.fft.irfft(spectrum * (torch.arange(len(spectrum)) < 2000), len(mixture[0]))
            self.calls += 1
            stems = torch.stack([low, mixture[0] - low, *[0 * low] * 4])
            return stems.roll(self.calls - 1, 0)[None]

    both = Recording(tone(300, 5) + tone(3000, 5, amplitude=0.1), RATE, "tones")
    line = timeline(Rotating(), macs.clap, both, keep_sound=True)
    assert line.parts.slots[:, :2, 0].tolist() == [[0, 1], [1, 2], [2, 3], [3, 4]]
    assert line.envelope[:2].mean(dim=1).tolist() == pytest.approx([0.045, 0.005], rel=0.02)
    assert (order(line) == order(line)[0]).all()
    expected = macs.adapter.mlp(line.sources[2, 1] + macs.adapter.position[3])
    assert torch.allclose(macs.adapter.tokens(line)[0, 2, 1], expected, atol=1e-5)


def test_a_timeline_plays_whole_is_saved_whole_and_is_not_a_batch(line, sound, macs, tmp_path):
    assert torch.allclose(sound_of(line, "all")[0], sound, atol=1e-6)
    save_embeddings(line, tmp_path / "line")
    ours, theirs = (Frames(x, 3, pulse=1) for x in (line, load_embeddings(tmp_path / "line")))
    assert torch.equal(ours.embeddings(ours.span()).weights, theirs.embeddings(ours.span()).weights)
    with pytest.raises(MACSError, match="frames first"):
        macs.adapter.condition(line)
    with pytest.raises(MACSError, match="need a timeline"):
        Frames(replace(line, envelope=None))


@given(st.integers(0, 2**63 - 1), st.floats(0, 50))
def test_drifting_noise_stays_standard_and_moves_smoothly(seed, turns):
    now, next_ = (drifting_noise((4, 32, 32), seed, x) for x in (turns, turns + 0.01))
    assert now.std() == pytest.approx(1, abs=0.05) and (now - next_).std() < 0.02
    assert torch.equal(drifting_noise((4, 2, 2), seed, 0), seeded_noise((4, 2, 2), seed))


@pytest.mark.parametrize(
    ("channels", "rate", "fps"), [(1, 8000, 2), (2, 44_100, 29.97), (6, 96_000, 0.5)]
)
def test_a_video_resumes_and_has_its_frames_colours_and_sound(line, tmp_path, channels, rate, fps):
    frames, drawn = Frames(line, fps), []
    waveform = tone(440, 11, rate).expand(channels, -1)

    def colour(number):
        return 200, 40, number * 255 // len(frames)

    def run(identity, stop=None):
        def draw(span):
            if span.start == stop:
                raise KeyboardInterrupt
            drawn.extend(span)
            return [Image.new("RGB", (64, 48), colour(x)) for x in span]

        return render(
            frames, draw, identity, waveform_blocks(waveform, rate), tmp_path / "a.mp4", 2
        )

    for identity in ("other settings", "these"):
        with pytest.raises(KeyboardInterrupt):
            run(identity, stop=4)
    assert not list(tmp_path.glob("*.mp4"))
    path = run("these")
    assert drawn == [0, 1, 2, 3, *range(len(frames))] and len(list(tmp_path.iterdir())) == 2
    with av.open(path) as container:
        assert float(container.streams.video[0].average_rate) == pytest.approx(fps, rel=1e-3)
        shown = [x.to_ndarray(format="rgb24")[9, 9] for x in container.decode(video=0)]
    assert np.abs(np.array(shown) - [*map(colour, range(len(frames)))]).max() <= 6
    played, its_rate = read_waveform(path)
    assert played.shape[1] / its_rate == pytest.approx(11, abs=0.05)
    assert pitch(played[0], its_rate) == pytest.approx(440, abs=0.5)
    assert rms(played) == pytest.approx(rms(waveform), rel=0.03)
