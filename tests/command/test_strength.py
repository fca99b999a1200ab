"""Limits, full disks, Ctrl-C and two processes at once, through the real command."""

import signal
import subprocess
import sys
import time

import av
import numpy as np
import pytest
import soundfile
import torch
from PIL import Image

from macs_core import MACS, Frames, MACSError, MACSPipeline, Recording
from macs_core.files import new_files
from support.disk import contents
from support.measure import run_measured

resource = pytest.importorskip("resource", reason="needs POSIX's limits on a process")


def command(name, *arguments):
    options = ["--models", "mini", "--device", "cpu"]
    return [sys.executable, "-m", "macs_core", name, *map(str, arguments), *options]


def run_capped(arguments, **caps):
    def cap():
        for name, value in caps.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return subprocess.run(arguments, preexec_fn=cap, capture_output=True, text=True)


def write_hum(path, minutes):
    """A FLAC file at 1 kHz, which is quick to write at any length."""
    with soundfile.SoundFile(path, "w", 1000, 1) as file:
        for _ in range(minutes):
            file.write(np.sin(np.arange(60_000)) / 2)
    return path


def test_past_each_limit_the_refusal_is_quick_and_small(storm, tmp_path):
    long, wide, quick = (tmp_path / x for x in ("long.flac", "wide.wav", "quick.wav"))
    write_hum(long, 361)
    soundfile.write(wide, np.ones((100, 65)) / 2, 16_000)
    soundfile.write(quick, np.ones(100) / 2, 800_000)
    caps = {"CPU": 60, "DATA": 3 * 2**30}
    run = run_capped(command("separate", long, wide, quick, "-o", tmp_path / "out"), **caps)
    for message in ("limit of 6 hours", "has 65 channels", "800000 Hz"):
        assert message in run.stderr
    assert run.returncode == 1 and "Traceback" not in run.stderr and not (tmp_path / "out").exists()
    for option in (["--fps", 121], ["--count", 10_001], ["--width", 4104], ["--steps", 1000]):
        assert run_capped(command("generate", storm, *option), **caps).returncode == 2


def test_the_library_refuses_too_large_a_batch_or_frame_rate(storm):
    macs = MACS("mini", device="cpu")
    with pytest.raises(MACSError, match="1 to 1024 recordings"):
        macs.embed([storm] * 1025)
    with pytest.raises(MACSError, match="up to 1024 pictures"):
        MACSPipeline(macs).batch(storm, range(10**9))
    with pytest.raises(MACSError, match="120"):
        Frames(macs.timeline(storm), fps=1e9)


def test_ten_times_the_sound_takes_no_more_memory(tmp_path):
    paths = [write_hum(tmp_path / f"{minutes}.flac", minutes) for minutes in (12, 120)]
    short, long = (run_measured(command("embed", x, "-o", tmp_path)).peak_bytes for x in paths)
    assert long < 1.1 * short


def test_a_spilled_recording_has_the_same_samples(tmp_path):
    path = write_hum(tmp_path / "hum.flac", 5)
    whole, spilled = Recording.from_file(path, 16_000), Recording.spilled(path, 16_000)
    assert spilled.seconds == whole.seconds == 300
    for span in (slice(None), slice(5, 6), slice(9, 5), slice(3, 99, 2), slice(4_700_000, 10**9)):
        assert torch.equal(spilled.samples[span], whole.samples[span])


@pytest.mark.parametrize(
    "job",
    [["separate"], ["embed"], ["generate", "--steps", 1], ["generate", "--steps", 1, "--fps", 0.5]],
    ids=["stems", "embeddings", "picture", "video"],
)
def test_a_full_disk_gives_a_message_and_leaves_no_part(storm, tmp_path, job):
    run = run_capped(command(*job, storm, "-o", tmp_path), FSIZE=200)
    assert run.returncode == 1 and "Traceback" not in run.stderr
    assert f"Error: Could not write to {tmp_path}" in run.stderr and not contents(tmp_path)


def test_a_disk_that_fills_as_it_is_flushed_claims_no_name(tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(OSError), new_files(tmp_path, "a", [".png"]) as paths:
        paths[0].write_text("picture")
    assert not list(tmp_path.iterdir())


def test_ctrl_c_leaves_no_part(tmp_path):
    arguments = command("separate", write_hum(tmp_path / "hum.flac", 30), "-o", tmp_path / "out")
    with subprocess.Popen(
        arguments,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while not any(x.stat().st_size > 10**6 for x in tmp_path.glob("out/.*")):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 1 and not list((tmp_path / "out").iterdir())


def test_two_processes_keep_each_others_pictures_under_any_name(storm, tmp_path):
    audio, output = tmp_path / "l'orage 嵐 #1.OGG", tmp_path / "mes images é"
    audio.write_bytes(storm.read_bytes())
    arguments = command("generate", audio, "-o", output, "--steps", 1, "--count", 10)
    assert [x.wait() for x in [subprocess.Popen(arguments) for _ in "ab"]] == [0, 0]
    pictures = [Image.open(path).tobytes() for path in output.iterdir()]
    assert len(pictures) == 20 and len(set(pictures)) == 10


def test_fast_is_recorded_and_makes_videos(macs_command, storm, tmp_path):
    options = [storm, "--models", "mini", "-o", tmp_path, "--fast", "--json"]
    (picture,) = macs_command("generate", *options).objects[0]["outputs"]
    assert '"fast": true' in (text := Image.open(picture).text["macs"]) and '"steps": 20' in text
    (video,) = macs_command("generate", *options, "--fps", 0.25).objects[0]["outputs"]
    with av.open(video) as container:
        assert container.streams.video[0].frames == 2
