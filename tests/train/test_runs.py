"""Killing, resuming and distributing both stages."""

import os
import random
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from safetensors.torch import load_file

from macs_core.weights.store import read
from support.device import TRAINING_FLAGS
from support.disk import contents, room_for
from support.obtain import ROOT
from support.videos import write_sound
from training import provenance
from training.data.manifest import Manifest
from training.engine.loop import Loop
from training.stage1.train import SeparatorStage
from training.stage2.train import AdapterStage

STAGES = {"separator": SeparatorStage, "adapter": AdapterStage}
each_stage = pytest.mark.parametrize("step", STAGES)


@pytest.fixture(scope="module")
def unbroken(train, data, quick, tmp_path_factory):
    return {
        step: Path(train(step, data, tmp_path_factory.mktemp(step), *options).json["weights"])
        for step, options in quick.items()
    }


def same(first, second):
    first, second = load_file(first), load_file(second)
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def saved_step(output):
    found = list(output.glob("runs/*/checkpoint.safetensors"))
    return read(found[0], "training state", ()).config["step"] if found else 0


@each_stage
def test_a_run_killed_again_and_again_ends_the_same(train, data, quick, unbroken, tmp_path, step):
    """It is killed in the middle of writing its cache or a checkpoint, and between the two."""
    output, cache = tmp_path / "out", tmp_path / "cache"
    options = [*quick[step], "--save-seconds", 0, *(["--cache", cache] * (step == "adapter"))]
    command = [
        sys.executable,
        "-m",
        "training",
        step,
        data,
        "-o",
        output,
        *TRAINING_FLAGS,
        *options,
    ]
    moments = [
        lambda: any(cache.glob("*/*.safetensors")) or saved_step(output) >= 1,
        lambda: saved_step(output) >= 2 and any(output.glob("runs/*/.*.part")),
        lambda: saved_step(output) >= 4 and not time.sleep(random.Random(0).random() / 20),
    ]
    for moment in moments:
        with subprocess.Popen(list(map(str, command)), cwd=ROOT) as process:
            while process.poll() is None and not moment():
                time.sleep(0.001)
            process.kill()
    assert saved_step(output) >= 4
    result = train(step, data, output, *options)
    assert same(result.json["weights"], unbroken[step])
    assert not any(output.glob("runs/*/.*.part"))


@each_stage
def test_resuming_after_each_step(train, data, quick, unbroken, tmp_path, monkeypatch, step):
    real, taken = Loop.step, []

    def one_step(loop, number, batches):
        if hasattr(loop, "stepped"):
            raise KeyboardInterrupt
        loop.stepped = taken.append(number)
        return real(loop, number, batches)

    monkeypatch.setattr(Loop, "step", one_step)
    for status in [1] * 5 + [0]:
        result = train(step, data, tmp_path, *quick[step], "--save-seconds", 0, status=status)
    assert taken == list(range(6)) and same(result.json["weights"], unbroken[step])
    assert "already trained" in train(step, data, tmp_path, *quick[step]).stderr
    Path(result.json["weights"]).unlink()  # as if killed just before writing them
    assert same(train(step, data, tmp_path, *quick[step]).json["weights"], unbroken[step])


@each_stage
def test_a_loss_that_is_not_finite_leaves_the_last_good_checkpoint(
    train, data, quick, unbroken, tmp_path, monkeypatch, step
):
    real = STAGES[step].losses

    @contextmanager
    def spoilt(stage, model, batch, epoch):
        with real(stage, model, batch, epoch) as losses:
            yield losses | {"loss": losses["loss"] * (torch.nan if epoch == 1 else 1)}

    with monkeypatch.context() as patch:
        patch.setattr(STAGES[step], "losses", spoilt)
        result = train(step, data, tmp_path, *quick[step], "--save-seconds", 0, status=1)
    assert "step 3, where the loss was not finite" in result.stderr
    assert saved_step(tmp_path) == 2 and not (tmp_path / unbroken[step].name).exists()
    assert same(train(step, data, tmp_path, *quick[step]).json["weights"], unbroken[step])


def test_a_disk_that_fills_while_caching_costs_only_a_rerun(train, data, quick, unbroken, tmp_path):
    cache = tmp_path / "cache"
    arguments = ["adapter", data, tmp_path / "out", *quick["adapter"], "--cache", cache]
    with room_for(10_000):  # for the entries of sounds and pictures, and not of captions
        assert f"Could not write to {cache}" in train(*arguments, status=1).stderr
    kept = [read(cache / name, "cache").tensors["value"] for name in contents(cache)]
    assert kept
    result = train(*arguments)
    assert f"Caching {16 - len(kept)} of 16" in result.stderr
    assert same(result.json["weights"], unbroken["adapter"])


@pytest.mark.parametrize("room", [20, 20_000], ids=["logs", "checkpoint"])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")  # TensorBoard's
def test_a_disk_that_fills_while_training_keeps_the_last_checkpoint(
    train, data, quick, unbroken, tmp_path, monkeypatch, room
):
    real, arguments = Loop.step, ["separator", data, tmp_path, *quick["separator"]]
    with monkeypatch.context() as patch, ExitStack() as disk:

        def filling(loop, number, batches):
            if number == 2:
                disk.enter_context(room_for(room))
            return real(loop, number, batches)

        patch.setattr(Loop, "step", filling)
        error = train(*arguments, "--save-seconds", 0, status=1).stderr
    assert f"Could not write to {tmp_path}" in error
    assert saved_step(tmp_path) == 2 and not any(tmp_path.rglob("*.part"))
    assert same(train(*arguments).json["weights"], unbroken["separator"])


def test_nothing_is_replaced_or_mixed_unasked(train, data, quick, unbroken, short_models, tmp_path):
    def refusal(output, *options, step="separator"):
        return train(step, data, output, *quick[step], *options, status=1).stderr

    assert "holds other weights" in refusal(short_models)
    done = shutil.copytree(unbroken["separator"].parent, tmp_path / "done")
    assert "differs from" in refusal(done, step="adapter")
    assert "lr was 0.001, and is now 0.1" in refusal(done, "--lr", 0.1)
    assert "Raise --epochs" in refusal(done, "--lr", 0.1, "--accept-changes")
    assert "does not fit" in refusal(done, "--epochs", 4, "--width", 8, "--accept-changes")
    with FileLock(done / "runs" / "separator" / ".lock"):
        assert "Another process" in refusal(done)
    assert same(done / "separator.safetensors", unbroken["separator"])
    train("separator", data, done, *quick["separator"], "--epochs", 4, "--accept-changes")
    assert saved_step(done) == 8 and not same(done / "separator.safetensors", unbroken["separator"])


def test_changed_sound_is_another_run(train, own_data, quick):
    options = [*quick["separator"], "--epochs", 1]
    train("separator", own_data, own_data, *options)
    write_sound(own_data / "0.wav", 999)
    assert "hash of the clips" in train("separator", own_data, own_data, *options, status=1).stderr


@pytest.mark.parametrize(("scale", "status"), [(2.0**10, 0), (2.0**127, 1)])
def test_loss_scaling(train, data, quick, unbroken, tmp_path, monkeypatch, scale, status):
    """A CPU's scaler stands in for fp16's. At the larger scale, every step overflows."""
    real = Loop.__init__

    def scaled(loop, stage, settings, accelerator):
        accelerator.scaler = torch.amp.GradScaler("cpu", scale, backoff_factor=0.99)
        real(loop, stage, settings, accelerator)

    monkeypatch.setattr(Loop, "__init__", scaled)
    result = train("separator", data, tmp_path, *quick["separator"], status=status)
    assert (
        "gradient was not finite" in result.stderr
        if status
        else (same(result.json["weights"], unbroken["separator"]))
    )


def test_a_run_stored_in_format_1_resumes(train, tmp_path):
    """It stopped after step 1 of 2. These files are what users have: never write them again."""
    stored = ROOT / "tests" / "stored" / "1"
    folder = shutil.copytree(stored.with_name("1-training"), tmp_path / "run")
    clip = Manifest.load(folder).clips[1]
    assert (clip.id, clip.audio, clip.labels) == ("b.flac", folder / "b.flac", ("rain",))
    result = train("separator", folder, folder, "--models", stored, "--config", folder / "run.yaml")
    assert "Resuming after step 1 of 2" in result.stderr
    found, expected = load_file(result.json["weights"]), load_file(folder / "expected.safetensors")
    assert torch.allclose(found["exit.weight"], expected["exit.weight"], atol=1e-4)
    record = provenance.overlap(folder / "expected.safetensors", "separator", [clip])
    assert record == {"status": "overlaps", "clips": 1}


@each_stage
def test_data_workers_change_nothing(train, data, quick, unbroken, tmp_path, step):
    result = train(step, data, tmp_path, *quick[step], "--workers", 2)
    assert same(result.json["weights"], unbroken[step])


_REPLICAS = """
import sys
import torch
from training.cli import main
from training.engine.loop import Loop

def step(loop, number, batches, real=Loop.step):
    means = real(loop, number, batches)
    torch.save(loop.stage.model.state_dict(), f"{sys.argv[4]}-{loop.accelerator.process_index}.pt")
    return means

Loop.step = step
main()
"""


@each_stage
def test_two_processes_under_accelerate_launch(train, data, quick, unbroken, tmp_path, step):
    private = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.call([*private, "true"]):
        pytest.skip("needs Linux's network namespaces")
    (tmp_path / "replicas.py").write_text(_REPLICAS)
    command = [*private, sys.executable, ROOT / "tests" / "support" / "loopback_only.py"]
    command += [sys.executable, "-m", "accelerate.commands.accelerate_cli", "launch", "--multi_gpu"]
    command += ["--num_processes", 2, "--main_process_ip", "127.0.0.1", tmp_path / "replicas.py"]
    options = [*quick[step], "--micro-batch", 1, *["--cache", tmp_path] * (step == "adapter")]
    command += [step, data, "-o", tmp_path / "out", "--cpu", *options]
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    environment["OMP_NUM_THREADS"] = "1"
    subprocess.run(list(map(str, command)), check=True, env=environment, timeout=600)

    first, second = (torch.load(tmp_path / f"out-{rank}.pt", weights_only=True) for rank in (0, 1))
    assert all(torch.equal(first[key], second[key]) for key in first)
    together = load_file(tmp_path / "out" / unbroken[step].name)
    assert all(torch.equal(together[key], first[f"{step}.{key}"]) for key in together)
    if step == "adapter":  # six steps move a weight by up to 4e-4
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # they change the rounding, which Adam magnifies
        try:
            alone = load_file(train(step, data, tmp_path / "alone", *options).json["weights"])
        finally:
            torch.set_num_threads(threads)
        error = max((together[key] - alone[key]).abs().max() for key in alone)
        print(f"two processes against one: {error:.2g}")
        assert error < 4e-6
