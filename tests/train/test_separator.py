"""Stage 1."""

import csv
import shutil

import pytest
import torch
from accelerate.state import AcceleratorState
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from macs_core import MACS
from macs_core.weights.loading import build_separator
from macs_core.weights.store import read
from support.device import DEVICE
from support.sounds import noise, tone
from support.videos import write_sound
from training.data.manifest import Manifest
from training.engine.devices import launch
from training.engine.feed import Feed
from training.settings import SeparatorSettings
from training.stage1.network import Learner
from training.stage1.train import SeparatorStage


def test_it_learns_to_separate_real_sounds(train, shared, quick, macs_command, storm, tmp_path):
    sounds = shared / "data" / "sounds"
    with (sounds / "clips.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["source"] == "esc10"]
    with (tmp_path / "esc10.csv").open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    train("prepare", sounds, tmp_path, "--annotations", tmp_path / "esc10.csv")
    options = ["--epochs", 3, "--review-epochs", 3, "--lr", 0.01, "--seconds", 1]
    options += ["--batch-size", 8, "--micro-batch", 8]
    options += ["--no-ranking", "--no-contrastive"]  # a random CLAP has nothing to teach
    options += ["--width", 8, "--level-widths", "8,16,16", "--dropout", 0]
    result = train("separator", tmp_path, tmp_path / "out", *quick["separator"], *options).json
    before, after = (review["si_sdr_gain"] for review in result["validation"])
    print(f"SI-SDR gain: {before:.2f} dB, then {after:.2f} dB")
    assert after > max(before + 1, 3)
    logs = EventAccumulator(result["logs"]).Reload().Tags()
    assert len(logs["audio"]) == 7 and "validation/si_sdr_gain" in logs["scalars"]
    stems = macs_command("separate", storm, "--models", tmp_path / "out", "-o", tmp_path, "--json")
    assert len(stems.objects[0]["outputs"]) == 6


@pytest.fixture
def stage(data, short_models):
    def stage(**changes):
        AcceleratorState._reset_state(reset_partial_state=True)
        common = {"init": "separator.safetensors", "batch_size": 2, "cpu": True}
        settings = SeparatorSettings(models=short_models, **common | changes)
        made = SeparatorStage(Manifest.load(data), settings, launch(settings))
        made.begin()
        made.model.train()
        return made, Feed(made.examples, settings)[0][0]

    return stage


def gradients(stage, batch, name="loss", epoch=1):
    torch.manual_seed(0)
    with stage.losses(stage.model, batch, epoch) as losses:
        losses[name].backward()
    return torch.cat([weight.grad.flatten() for weight in stage.model.separator.parameters()])


@pytest.mark.parametrize("name", ["ranking", "contrastive"])
def test_each_semantic_loss_reaches_the_separator_through_a_frozen_clap(stage, name):
    made, batch = stage()
    assert gradients(made, batch, name).isfinite().all()
    assert made.model.separator.entry.weight.grad.abs().max() > 0
    assert all(weight.grad is None for weight in made.clap.parameters())
    assert (made.model.log_scale.grad is not None) == (name == "contrastive")


@pytest.mark.parametrize("levels", [(0, 0), (1, 0)])
def test_silent_clips_give_finite_gradients(stage, levels):
    made, batch = stage()
    batch["clips"] *= torch.tensor(levels)[:, None]
    assert gradients(made, batch).isfinite().all()


def test_silent_sources_give_finite_gradients(stage):
    made, batch = stage()
    sources = torch.zeros(2, 6, 8000)
    sources[:, 0] = batch["clips"].sum(dim=1)
    sources.requires_grad_()
    with made.losses(lambda _: (sources, made.model.log_scale), batch, 1) as losses:
        losses["loss"].backward()
    assert losses.keys() == {"loss", "reconstruction", "ranking", "contrastive"}
    assert sources.grad.isfinite().all()


def test_the_total_follows_lambda_and_the_ablations(stage):
    def parts(epoch, **changes):
        made, batch = stage(epochs=5, **changes)
        with made.losses(made.model, batch, epoch) as losses:
            return {name: loss.item() for name, loss in losses.items()}

    found = parts(1)
    semantic = found["ranking"] + found["contrastive"]
    assert found["loss"] == pytest.approx(
        0.75 * found["reconstruction"] + 0.25 * semantic, abs=1e-5
    )
    assert parts(4, ranking=False).keys() == {"loss", "reconstruction", "contrastive"}
    assert parts(4, contrastive=False).keys() == {"loss", "reconstruction", "ranking"}
    for found in (parts(0), parts(4, ranking=False, contrastive=False)):
        assert found == dict.fromkeys(["loss", "reconstruction"], found["loss"])


def test_the_trainable_form_has_the_plain_separators_gradients(short_models):
    stored = read(short_models / "separator.safetensors", "separator")
    plain = build_separator(stored).requires_grad_(True).double().train()
    tuned = Learner(build_separator(stored)).separator.double().train()
    spectrum = plain.spectrum(torch.stack([noise(0.5), tone(300, 0.5)])).cdouble()
    for separator in (plain, tuned):
        torch.manual_seed(0)
        separator.masks(spectrum)[:, 0].square().sum().backward()
    for ours, theirs in zip(tuned.parameters(), plain.parameters(), strict=True):
        assert torch.allclose(ours.grad, theirs.grad, atol=1e-7)
    for ours, theirs in zip(tuned.buffers(), plain.buffers(), strict=True):
        assert not ours.is_floating_point() or torch.allclose(ours, theirs)


@pytest.mark.parametrize(("examples", "dtype"), [(1, torch.float32), (2, torch.float64)])
def test_gradient_checkpointing_changes_nothing(stage, examples, dtype):
    """It gives CLAP one example at a time, and float32's rounding depends on a batch's size."""
    plain, frugal = (stage(batch_size=examples, gradient_checkpointing=x) for x in (False, True))
    for made, batch in (plain, frugal):
        made.model.to(dtype)
        made.clap.to(dtype)
        batch["clips"] = batch["clips"].to(dtype)
    assert torch.allclose(gradients(*plain), gradients(*frugal), rtol=0, atol=1e-9)
    for ours, theirs in zip(plain[0].model.buffers(), frugal[0].model.buffers(), strict=True):
        assert not ours.is_floating_point() or torch.equal(ours, theirs)


def test_half_precision_survives_full_scale_sound(stage, monkeypatch):
    """A loud tone's power is beyond fp16. The CPU's autocast stands in for a GPU's."""
    made, batch = stage()
    made.model.separator.entry.weight.data *= 300
    batch["clips"] = torch.sin(torch.arange(8000) * 0.3).expand(2, 2, -1) * torch.tensor(
        [[1], [0.9]]
    )
    half = torch.autocast("cpu", torch.float16)
    monkeypatch.setattr(made.accelerator, "autocast", lambda: half)
    with made.losses(half(made.model), batch, 1) as losses:
        assert all(loss.isfinite() for loss in losses.values())


def test_fine_tuning_starts_from_the_given_weights(train, data, quick, short_models, tmp_path):
    options = ["--init", "separator.safetensors", "--lr", 1e-7]
    refused = train(
        "separator", data, tmp_path, *quick["separator"], *options, "--width", 9, status=1
    )
    assert "--width shapes only a new model" in refused.stderr
    tuned = load_file(
        train("separator", data, tmp_path, *quick["separator"], *options).json["weights"]
    )
    base = load_file(short_models / "separator.safetensors")
    assert 0 < (tuned["exit.weight"] - base["exit.weight"]).abs().max() < 1e-5
    assert MACS(tmp_path, device=DEVICE).embed(data / "0.wav").sources.shape == (1, 6, 24)


def test_without_labels_it_says_so_and_needs_no_tokenizer(train, quick, short_models, tmp_path):
    for number in range(3):
        write_sound(tmp_path / "media" / f"{number}.wav", 300 + 200 * number)
    (tmp_path / "models").mkdir()
    shutil.copy(short_models / "clap.safetensors", tmp_path / "models")
    train("prepare", tmp_path / "media", tmp_path)
    result = train(
        "separator", tmp_path, tmp_path, *quick["separator"], "--models", tmp_path / "models"
    )
    assert "no labels, so the contrastive loss is left out" in result.stderr
    scalars = EventAccumulator(result.json["logs"]).Reload().Tags()["scalars"]
    assert "train/ranking" in scalars and "train/contrastive" not in scalars
