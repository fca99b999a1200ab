"""Frames and videos of real sounds that change, or stay."""

from itertools import pairwise
from statistics import fmean

import av
import numpy as np
import pytest
import torch
from PIL import Image

from macs_core import Recording
from support.miniature import draw, frame_batch, one_node, upload, video
from support.server import node
from training.mini.judge import found
from training.stage1.excerpts import at_common_level

STEADY = ("chainsaw", "fire crackling", "helicopter", "rain", "sea waves")
FPS, WINDOW = 2, 2.03


@pytest.fixture(scope="module")
def steady(server, clips):
    """Of each steady sound, the first 5 s clip whose single picture shows it alone."""
    chosen = {}
    for clip in clips:
        (sound,) = clip.labels
        if sound in STEADY and sound not in chosen:
            samples = at_common_level(Recording.from_file(clip.audio, 16_000).samples)
            if found(draw(server, one_node(upload(server, samples, clip.id)))[0]) == {sound}:
                chosen[sound] = samples
    assert len(chosen) >= 4
    return chosen


def test_frames_change_where_the_sound_does(server, steady):
    for first, second in pairwise(steady):
        audio = upload(server, torch.cat([steady[first], steady[second]]), f"{first} {second}")
        shown = [found(x) for x in draw(server, frame_batch(audio, FPS))]
        print(shown)
        assert len(shown) == 10 * FPS
        for number, seen in enumerate(shown):
            if abs(after := (number + 0.5) / FPS - 5) > WINDOW:
                assert (first in seen, second in seen) == (after < 0, after > 0)


def test_a_steady_sound_gives_steady_frames(server, steady):
    shared, separate = [], []
    for sound, samples in steady.items():
        prompt = frame_batch(upload(server, samples, sound), FPS)
        frames = draw(server, prompt)
        assert all(sound in found(frame) for frame in frames)
        prompt["sampler"]["inputs"]["latent_image"] = ["latent", 0]
        prompt["latent"]["inputs"]["batch_size"] = len(frames)
        for changes, pictures in ((shared, frames), (separate, draw(server, prompt))):
            changes.append(np.abs(np.diff(np.array(pictures, float), axis=0)).mean())
    print(
        f"Change between frames: {fmean(shared):.2f}; with noise of their own {fmean(separate):.2f}"
    )
    assert fmean(shared) < fmean(separate) / 5


def test_the_frame_rate_repeats_no_analysis(server, steady):
    def counting(fps):
        prompt = frame_batch(upload(server, steady["rain"], "rain"), fps)
        return prompt | {"save": node("PreviewAny", source=["batch", 3])}

    assert server.run(counting(8))["save"]["text"][0].count(",") + 1 == 40
    cached = server.cached(counting(30))
    assert "embed" in cached and "frames" not in cached


def test_sliding_windows_keep_each_frames_sound(server, steady):
    audio = upload(server, torch.cat(list(steady.values())[:2]), "two")
    prompt = frame_batch(audio, 1)
    whole = np.array(draw(server, prompt), float)
    info = server.call("/object_info")["ContextWindowsManual"]["input"]["required"]
    settings = {name: x[1]["default"] for name, x in info.items() if "default" in x[1]}
    settings |= {"context_length": 4, "context_overlap": 1, "context_schedule": "standard_static"}
    prompt["slide"] = node(
        "ContextWindowsManual", **settings | {"dim": 0, "freenoise": False}, model=["macs", 0]
    )
    prompt["sampler"]["inputs"]["model"] = ["slide", 0]
    assert np.abs(np.array(draw(server, prompt), float) - whole).mean() < 0.1
    assert np.abs(whole[0] - whole[-1]).mean() > 2


def test_a_cancelled_video_goes_on_and_equals_the_commands(server, steady, macs_command, tmp_path):
    audio = upload(server, torch.cat(list(steady.values())[:2]), "two")
    prompt, folder = video(audio, 3, at_once=4), server.base / "output" / "films"
    job = server.queue(prompt)
    first = server.wait(lambda: next(folder.glob(".macs-frames-*/3.png"), None))
    server.call("/interrupt", {})
    assert not server.finish(job)["status"]["completed"] and not list(folder.glob("*.mp4"))
    marked = first.with_name("0.png")
    Image.new("RGB", (96, 96), "black").save(marked)  # shows that it is not drawn again
    (file,) = server.run(prompt)["render"]["images"]
    assert [x.name for x in folder.iterdir()] == [file["filename"]] == ["take.mp4"]

    options = ["--models", "mini", "--fps", 3, "-o", tmp_path, "--json"]
    (other,) = macs_command("generate", audio, *options).objects[0]["outputs"]
    films = []
    for path in (folder / "take.mp4", other):
        with av.open(path) as container:
            assert (
                container.duration / 1e6 == pytest.approx(10, abs=0.05) and container.streams.audio
            )
            films.append(np.array([x.to_image() for x in container.decode(video=0)], float))
    assert len(films[0]) == 30 and films[0][0].max() < 8
    assert np.abs(films[0][1:] - films[1][1:]).mean() < 2
