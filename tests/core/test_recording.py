import io

import av
import numpy as np
import pytest
import soundfile
import torch
from hypothesis import given
from hypothesis import strategies as st

from macs_core.audio import limits
from macs_core.audio.recording import Recording, read_waveform
from macs_core.errors import RecordingError
from support.sounds import encode, noise, pitch, rms, tone


def write(path, waveform, rate=16_000, subtype="FLOAT"):
    soundfile.write(path, torch.atleast_2d(waveform).T.numpy(), rate, subtype)
    return path


def mix(*channels):
    return Recording.from_waveform(torch.stack(channels), 16_000, 16_000).samples


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("recordings")


@pytest.mark.parametrize("rate", [8_000, 16_000, 24_000, 44_100, 48_000, 96_000])
def test_a_tone_keeps_its_pitch_length_and_phase(tmp_path, rate):
    recording = Recording.from_file(write(tmp_path / "a.wav", tone(440, 5, rate), rate), 16_000)
    assert len(recording.samples) == 80_000
    assert (recording.samples - tone(440, 5))[100:-100].abs().max() < 1e-3


@given(st.integers(2, 70_000), st.sampled_from([8_000, 11_025, 16_000, 48_000]), st.integers(1, 9))
def test_files_and_waveforms_give_the_same_samples(scratch, length, rate, channels):
    waveform = torch.randn(channels, length, generator=torch.Generator().manual_seed(length))
    path = write(scratch / "any.wav", waveform, rate)
    samples = Recording.from_file(path, 16_000).samples
    assert len(samples) == max(round(length * 16_000 / rate), 1)
    assert torch.equal(samples, Recording.from_waveform(waveform, rate, 16_000).samples)
    loaded = Recording.from_waveform(*read_waveform(path), 16_000).samples
    assert torch.equal(samples, loaded)


@given(st.integers(0, 159_990), st.integers(0, 200_000).filter(lambda n: n != 1))
def test_start_and_duration_are_exact(scratch, first, count):
    sound = noise(10)
    path = write(scratch / "ten.wav", sound)
    part = Recording.from_file(path, 16_000, first / 16_000, count / 16_000).samples
    assert torch.equal(part, sound[first : first + count if count else None])


@given(st.sampled_from(["wav", "flac", "ogg", "mp3"]), st.integers(0, 2**16), st.floats(0, 1))
def test_a_mangled_file_is_read_or_refused_by_name(scratch, container, seed, kept):
    buffer = io.BytesIO()
    soundfile.write(buffer, tone(440, 0.5).numpy(), 16_000, format=container)
    data, random = np.frombuffer(buffer.getvalue(), np.uint8).copy(), np.random.default_rng(seed)
    data[random.integers(0, 80, 2)] = random.integers(0, 256, 2)
    path = scratch / f"mangled.{container}"
    path.write_bytes(data[: round(kept * len(data))])
    try:
        assert Recording.from_file(path, 16_000).samples.isfinite().all()
    except RecordingError as error:
        assert path.name in str(error)


def test_channels_are_averaged():
    left, right = tone(440, 1), noise(1)
    assert torch.allclose(mix(left, right), (left + right) / 2)


@pytest.mark.parametrize("channels", [2, 6, 32])
def test_one_live_channel_among_dead_ones_is_not_a_cancellation(channels):
    sound = tone(440, 1)
    assert torch.allclose(mix(sound, *[0 * sound] * (channels - 1)), sound / channels)


@pytest.mark.parametrize("offset", [0.0, 0.2])
def test_cancelling_channels_give_the_loudest(offset):
    sound = tone(440, 1)
    assert torch.equal(mix(offset - 0.9 * sound, offset + sound), offset + sound)


@pytest.mark.parametrize(
    ("samples", "cause"),
    [
        (torch.zeros(1000), "silent"),
        (torch.full([1000], 2**-12), "silent"),
        (torch.zeros(0), "no samples"),
        (torch.cat([noise(5), torch.tensor([torch.nan])]), "non-finite"),
        (torch.tensor([0.1, -torch.inf]), "non-finite"),
        (1e30 * noise(1), "damaged"),
    ],
)
def test_unusable_samples_are_refused(tmp_path, samples, cause):
    path = write(tmp_path / "take.wav", samples)
    for read in (
        lambda: Recording.from_file(path, 16_000),
        lambda: read_waveform(path),
        lambda: Recording.from_waveform(samples, 16_000, 16_000, "take.wav"),
    ):
        with pytest.raises(RecordingError, match=f"take.wav: .*{cause}"):
            read()


def test_bad_requests_are_refused(tmp_path):
    path = write(tmp_path / "a.wav", noise(1))
    for arguments, cause in [
        ((tmp_path / "b.wav", 16_000), "no such file"),
        ((tmp_path, 16_000), "not a file"),
        ((path, 16_000, 2), "lasts only 1.00 s"),
        ((path, 16_000, float("nan")), "0 or more"),
        ((write(tmp_path / "slow.wav", noise(1), rate=1), 16_000), "sample rate"),
    ]:
        with pytest.raises(RecordingError, match=cause):
            Recording.from_file(*arguments)
    with pytest.raises(RecordingError, match="16000 channels"):
        Recording.from_waveform(noise(1)[:, None], 16_000, 16_000)


def test_a_recording_past_the_limit_is_refused_undecoded_but_a_part_is_read(tmp_path):
    samples = tone(100, 1, 1_000).repeat(limits.MAX_SECONDS + 5)
    path, calls = write(tmp_path / "day.wav", samples, 1_000, "PCM_U8"), []
    with pytest.raises(RecordingError, match="limit of 6 hours"):
        Recording.from_file(path, 16_000, progress=lambda *call: calls.append(call))
    assert not calls
    assert Recording.from_file(path, 16_000, start=100, duration=3).seconds == 3


def test_joined_files_may_change_rate_and_channels(tmp_path):
    first, second = tmp_path / "1.mp3", tmp_path / "2.mp3"
    soundfile.write(first, tone(440, 2, 44_100).expand(2, -1).T.numpy(), 44_100)
    soundfile.write(second, tone(880, 2, 32_000).numpy(), 32_000)
    (tmp_path / "both.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    recording = Recording.from_file(tmp_path / "both.mp3", 16_000)
    assert recording.seconds == pytest.approx(4, abs=0.2)
    assert pitch(recording.samples[:16_000], 16_000) == 440
    assert pitch(recording.samples[-16_000:], 16_000) == 880


def test_tags_in_another_encoding_do_no_harm(tmp_path):
    path = encode(tmp_path / "a.wav", tone(440, 1)[None], 16_000, "pcm_s16le", title="cafX")
    path.write_bytes(path.read_bytes().replace(b"cafX", b"caf\xe9"))
    assert rms(Recording.from_file(path, 16_000).samples) == pytest.approx(0.212, abs=1e-3)


def test_the_default_track_is_read(tmp_path):
    with av.open(tmp_path / "film.mkv", "w") as container:
        streams = [container.add_stream("pcm_f32le", 16_000, layout="mono") for _ in "12"]
        streams[1].disposition = av.stream.Disposition.default
        for stream, hertz in zip(streams, (440, 880), strict=True):
            frame = av.AudioFrame.from_ndarray(tone(hertz, 1)[None].numpy(), "flt", "mono")
            frame.sample_rate, frame.pts = 16_000, 0
            container.mux(stream.encode(frame))
    assert pitch(Recording.from_file(tmp_path / "film.mkv", 16_000).samples, 16_000) == 880


@pytest.mark.parametrize(("suffix", "codec"), [(".mkv", "flac"), (".webm", "libopus")])
def test_a_late_or_pausing_track_keeps_the_players_times(tmp_path, suffix, codec):
    path = tmp_path / f"call{suffix}"
    with av.open(path, "w") as container:
        sound, early = (container.add_stream(codec, 48_000, layout="mono") for _ in "12")
        packets = []
        for stream, seconds in [(early, 1), (sound, 3)]:
            samples = torch.cat([tone(440 * (n + 1), 1, 48_000) for n in range(seconds)])
            frame = av.AudioFrame.from_ndarray(samples[None].numpy(), "flt", "mono")
            frame.sample_rate, frame.pts = 48_000, 0
            packets += [*stream.encode(frame), *stream.encode(None)]
        for packet in packets:
            if (
                packet.stream is sound and packet.pts is not None
            ):  # it starts at 2 s, and pauses for 12 s
                packet.pts = packet.dts = packet.pts + 48_000 * (2 if packet.pts < 72_000 else 14)
            container.mux(packet)
    recording = Recording.from_file(path, 16_000)
    assert recording.seconds == pytest.approx(17, abs=0.05)
    assert not recording.samples[:30_000].any()
    for start, hertz in [(2.2, 440), (16.2, 1320)]:
        assert pitch(Recording.from_file(path, 16_000, start, 0.5).samples, 16_000) == hertz


@pytest.mark.parametrize(
    ("suffix", "codec"), [(".aac", "aac"), (".wv", "wavpack"), (".mp3", "mp3")]
)
@pytest.mark.parametrize("tail", [0, 20_000])
def test_a_cut_off_file_is_read_as_far_as_it_goes(tmp_path, suffix, codec, tail):
    path = encode(tmp_path / f"cut{suffix}", noise(30)[None], 48_000, codec)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) * 6 // 10] + bytes(tail))
    assert Recording.from_file(path, 16_000).seconds == pytest.approx(6, abs=1)


def test_a_file_full_of_holes_is_refused(tmp_path):
    path = encode(tmp_path / "holes.m4a", noise(10)[None], 16_000, "aac")
    data = bytearray(path.read_bytes())
    data[5_000:30_000] = b"\x7f" * 25_000
    path.write_bytes(data)
    with pytest.raises(RecordingError, match=r"holes.m4a: damaged"):
        Recording.from_file(path, 16_000)


@pytest.mark.parametrize("name", ["list.wav", "list.m3u8"])
def test_a_playlist_opens_no_other_file_or_address(tmp_path, hub, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    encode(tmp_path / "private.mp3", tone(440, 1)[None], 16_000, "mp3")
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
    for text in (
        "ffconcat version 1.0\nfile private.mp3\n",
        hls.format("private.mp3"),
        hls.format(f"{hub.url}/a.mp3"),
    ):
        (tmp_path / name).write_text(text)
        with pytest.raises(RecordingError):
            Recording.from_file(name, 16_000)
    assert not hub.requests
