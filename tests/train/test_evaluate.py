"""The `evaluate` and `crossval` steps."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from macs_core import MACS, MACSPipeline
from support.device import DEVICE
from training.data.manifest import Manifest
from training.engine.loop import Loop
from training.evaluation import features, metrics

KEYS = {"fid", "clip_fid", "kid", "ais", "ais_z", "iis", "iis_z", "si_sdr_gain", "label_spread"}


@pytest.fixture(scope="module")
def trained(train, data, quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    train("adapter", data, folder, *quick["adapter"], "--epochs", 1)
    return folder


@pytest.fixture
def evaluate(train, data, trained, tiny_checkpoint, scoring_options, tmp_path):
    def evaluate(*options, data=data, status=0):
        common = ["--models", trained, "--checkpoint", tiny_checkpoint, *scoring_options]
        return train("evaluate", data, tmp_path / "scores", *common, *options, status=status).json

    return evaluate


def test_every_metric_beside_the_published_ones(evaluate, tmp_path):
    result = evaluate("--steps", 2)
    assert result["metrics"].keys() == KEYS and np.isfinite(list(result["metrics"].values())).all()
    assert (result["split"], result["clips"], result["adapter"]) == ("test", 3, "mine")
    assert [result["overlap"][x]["status"] for x in ("adapter", "separator")] == ["none", "unknown"]
    saved = Path(result["results"])
    assert json.loads(saved.read_text())["metrics"] == result["metrics"]
    table = saved.with_suffix(".md").read_text()
    assert f"| {result['metrics']['fid']:.2f} " in table and "| 87.09 " in table
    assert Image.open(saved.with_suffix(".png")).size == (576, 406)


@pytest.mark.parametrize(
    ("protocol", "steps", "kind"), [("paper", 25, "PNG"), ("authors", 20, "JPEG")]
)
def test_protocols(evaluate, data, scoring_options, tmp_path, protocol, steps, kind):
    result = evaluate("--protocol", protocol, "--metrics", "iis")
    drawn = [tmp_path / "scores" / x["file"] for x in result["pictures"]]
    assert (result["steps"], Image.open(drawn[0]).format) == (steps, kind)
    encoder = features.image_encoder(str(scoring_options[-1]), torch.device("cpu"))
    pair = [
        encoder([data / x["clip"].replace("wav", "png") for x in result["pictures"]]),
        encoder(drawn),
    ]
    fixed_first = pair if protocol == "authors" else pair[::-1]
    expected = {"iis": metrics.mean_cosine(*pair), "iis_z": metrics.mean_z_score(*fixed_first)}
    assert result["metrics"] == pytest.approx(expected)


def test_overlap_is_found_under_other_names_or_said_to_be_unknown(
    evaluate, train, own_data, short_models
):
    (own_data / "clips.csv").write_text("file,image\nrenamed.wav,0.png\n9.wav,9.png")
    (own_data / "0.wav").rename(own_data / "renamed.wav")
    train("prepare", own_data / "clips.csv", own_data, "--overwrite")
    options = ["--split", "all", "--metrics", "iis", "--steps", 1]
    result = evaluate(*options, data=own_data)
    assert result["overlap"]["adapter"] == {"status": "overlaps", "clips": 1}
    assert "1 of these 2 clips" in result["table"] and "at least 3 pictures" in result["table"]
    result = evaluate(*options, "--models", short_models, data=own_data)
    assert "unknown whether the adapter" in result["table"]


def test_a_rerun_draws_only_what_changed_and_replaces_nothing(evaluate, tmp_path, monkeypatch):
    options = ["--metrics", "iis", "--steps", 1]
    first = evaluate(*options)
    with monkeypatch.context() as patch:
        patch.delattr(MACSPipeline, "__call__")
        assert evaluate(*options) == first
    assert evaluate(*options, "--guidance", 2)["results"].endswith("results (2).json")
    assert len(list((tmp_path / "scores" / "pictures").iterdir())) == 6


def test_a_missing_network_costs_only_its_metrics(evaluate, tmp_path):
    result = evaluate("--steps", 1, "--inception", tmp_path / "gone.pth", status=1)
    assert {key for key, value in result["metrics"].items() if value is None} == {"fid", "kid"}
    assert "--inception" in result["errors"][0]


def test_a_separator_alone(train, data, quick, tmp_path):
    options = [*quick["separator"], "--epochs", 1, "--review-epochs", 1, "--mixtures", 6]
    validation = train("separator", data, tmp_path, *options).json["validation"]
    result = train("evaluate", data, tmp_path / "scores", "--models", tmp_path).json
    assert result["overlap"] == {"separator": {"status": "none", "clips": 0}}
    macs, clips = MACS(tmp_path, device=DEVICE), Manifest.load(data).select("test")
    cosines = [
        macs.embed(x.audio).sources[0] @ macs.clap_text([f"The sound of {x.labels[0]}"])[0]
        for x in clips
    ]
    spread = np.std(cosines, axis=1).mean()
    expected = {"si_sdr_gain": validation[-1]["si_sdr_gain"], "label_spread": spread}
    assert result["metrics"] == pytest.approx(expected, rel=1e-2)


def test_crossval_averages_five_folds_and_resumes(
    train, data, short_models, tiny_checkpoint, scoring_options, tmp_path, monkeypatch
):
    options = ["--models", short_models, "--checkpoint", tiny_checkpoint, *scoring_options]
    options += ["--epochs", 1, "--batch-size", 8, "--micro-batch", 8, "--review-epochs", 0]
    options += ["--steps", 1, "--metrics", "iis,clip-fid"]
    real, steps = Loop.step, []

    def step(*arguments):
        steps.append(len(steps))
        if len(steps) == 3:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Loop, "step", step)
    train("crossval", data, tmp_path, *options, status=1)
    result = train("crossval", data, tmp_path, *options).json
    assert len(steps) == 6
    folds = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("fold-*/results*.json"))]
    assert [fold["overlap"]["adapter"]["status"] for fold in folds] == ["none"] * 5
    assert len({picture["clip"] for fold in folds for picture in fold["pictures"]}) == 10
    scores = [fold["metrics"]["iis"] for fold in folds]
    assert result["metrics"]["iis"] == pytest.approx(np.mean(scores))
    assert result["deviation"]["iis"] == pytest.approx(np.std(scores, ddof=1))
