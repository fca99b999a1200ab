"""`macs describe`, and the mixing desk in `macs generate`."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from macs_core import MACSPipeline
from support.obtain import ROOT

TUNE = ROOT / "examples" / "tune.ogg"


@pytest.fixture
def draw(macs_command, storm, tmp_path):
    def draw(*options, audio=storm):
        options = [*options, "--models", "mini", "--steps", 4, "-o", tmp_path, "--json"]
        return macs_command("generate", audio, *options).objects[0]["outputs"][0]

    return draw


def gap(*paths):
    first, second = (np.asarray(Image.open(path)).astype(int) for path in paths)
    return np.abs(first - second).max()


def test_describe(macs_command):
    options = [ROOT / "examples" / "clock-in-rain.ogg", "--models", "mini"]
    good, bad = macs_command("describe", *options, "gone.wav", "--json", status=1).objects
    assert sorted(x["slot"] for x in good["sources"]) == [1, 2, 3, 4, 5, 6] and "error" in bad
    scores = [x["significance"] for x in good["sources"] if x["label"]]
    assert scores == sorted(scores, reverse=True)
    assert {x["label"] for x in good["sources"]} >= {"rain", "clock tick"}
    assert "a clock" in good["prompt"] and "the rain" in good["prompt"]
    solo = macs_command("describe", *options, "--mix", "solo rain", "--template", "ink of {sounds}")
    assert ": rain, significance" in solo.stdout and solo.stdout.endswith(": ink of the rain\n")
    (whole,) = macs_command("describe", *options, "--unseparated", "--json").objects
    assert [x["label"] for x in whole["sources"]] in (["rain"], ["clock tick"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mix", "louder"], "is no instruction"),
        (["--place", "rain"], "SOURCE=WHERE"),
        (["--place", "rain=up"], "no file, and not left"),
        (["--place", f"rain={TUNE}"], "cannot be read as an image"),
        (["--vocabulary", "gone.txt"], "no file, and not everyday"),
        (["--mix", "less trafic"], "Did you mean traffic?"),
        (["--with", "gone.wav"], "does not exist"),
        (["--drift", 1], "Add --fps"),
        (["--fps", 8, "--window", 0], "whole recording"),
    ],
)
def test_bad_options_are_refused_before_any_download(macs_command, hub, storm, options, cause):
    assert cause in macs_command("generate", storm, *options, status=2).stderr
    assert not hub.requests


def test_equal_weights_are_a_strength_and_a_black_mask_leaves_all_to_the_text(draw, tmp_path):
    assert gap(draw("--mix", "all=0.5"), draw("--strength", 0.5)) == 0
    assert gap(draw("--mix", "all=0.5"), draw()) > 5
    Image.new("RGBA", (7, 5), (255, 255, 255, 0)).save(tmp_path / "clear.png")
    assert gap(draw("--place", f"all={tmp_path / 'clear.png'}"), draw("--strength", 0)) == 0


@pytest.mark.parametrize("size", [(96, 96), (104, 56)])
def test_a_mask_file_equals_its_named_region(draw, tmp_path, size):
    mask = np.zeros((96, 96), np.uint16)
    mask[:, :48] = 65535
    Image.fromarray(mask).save(tmp_path / "mask.png")
    sides = "--width", size[0], "--height", size[1]
    from_file = draw("--place", f"rain={tmp_path / 'mask.png'}", *sides)
    assert gap(from_file, draw("--place", "Rain = LEFT", *sides)) == 0
    assert gap(from_file, draw("--place", "rain=right", *sides)) > 5
    assert json.loads(Image.open(from_file).text["macs"])["place"] == ["rain=mask.png"]


def test_saved_combined_and_blended_recordings(draw, macs_command, storm, tmp_path):
    embedded = macs_command("embed", storm, "--models", "mini", "-o", tmp_path, "--json")
    assert gap(draw(audio=embedded.objects[0]["outputs"][0]), plain := draw()) == 0
    assert gap(draw("--blend", TUNE, "--amount", 0), plain) <= 1
    assert gap(draw("--blend", TUNE, "--amount", 1), draw(audio=TUNE)) <= 1
    assert gap(draw("--with", TUNE), draw("--with", storm, audio=TUNE)) <= 1
    assert gap(draw("--with", TUNE), plain) > 5


def test_a_bad_file_of_embeddings_stops_no_other_input(macs_command, storm, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(b"x" * 99)
    inputs = tmp_path / "bad.safetensors", storm
    result = macs_command("embed", *inputs, "--models", "mini", "-o", tmp_path, "--json", status=1)
    assert ["error" in x for x in result.objects] == [True, False]
    assert "not a safetensors file" in result.objects[0]["error"]


def test_an_interrupted_video_goes_on_where_it_was(
    draw, monkeypatch, macs_command, storm, tmp_path
):
    batch, sizes = MACSPipeline.batch, []

    def counted(self, audio, seeds, **settings):
        sizes.append(len(seeds))
        if len(sizes) == 2:
            raise KeyboardInterrupt
        return batch(self, audio, seeds, **settings)

    monkeypatch.setattr(MACSPipeline, "batch", counted)
    options = ["--fps", 5, "--models", "mini", "--steps", 4, "-o", tmp_path]
    macs_command("generate", storm, *options, status=1)
    with av.open(draw("--fps", 5)) as video:
        assert video.streams.video[0].frames == 40 and video.streams.audio
    assert sizes == [28, 12, 12] and [x.name for x in tmp_path.iterdir()] == ["storm-0.mp4"]
