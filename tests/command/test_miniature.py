"""`--models mini`."""

import shutil
import subprocess
import sys

import pytest
from PIL import Image

from macs_core import MACS, MACSError, MACSPipeline, mini
from macs_core.diffusion import defaults
from macs_core.files import visible_files
from support.device import DEVICE
from training.mini.judge import found


def test_it_draws_the_example_without_the_hub(macs_command, hub, storm, tmp_path):
    example = storm.with_name("clock-in-rain.ogg")
    result = macs_command("generate", example, "--models", "mini", "-o", tmp_path, "--json")
    assert found(Image.open(result.objects[0]["outputs"][0])) >= {"rain", "clock tick"}
    assert not hub.requests


def test_a_plain_install_draws_without_asking_for_torchvision(storm, tmp_path):
    code = "import sys; sys.modules['torchvision'] = None; from macs_core.cli import main; main()"
    arguments = ["generate", storm, "--models", "mini", "--steps", "1", "-o", tmp_path]
    run = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert run.returncode == 0 and "torchvision" not in run.stderr


@pytest.mark.parametrize("command", ["generate", "separate", "embed"])
def test_each_run_names_the_ten_sounds_once(macs_command, storm, tmp_path, command):
    result = macs_command(command, storm, storm, "--models", "mini", "-o", tmp_path, "--json")
    assert result.stderr.count("demonstration") == 1 and len(result.objects) == 2
    assert len(mini.SOUNDS) == 10 and all(sound in result.stderr for sound in mini.SOUNDS)


def test_it_never_stands_in_for_the_real_models(macs_command, hub, storm, tmp_path, monkeypatch):
    monkeypatch.setattr("macs_core.listener.cache_folder", lambda: tmp_path / "cache")
    result = macs_command("generate", storm, "-o", tmp_path, "--json", status=1)
    assert "alxzzz/MACS" in result.objects[0]["error"] and not list(tmp_path.glob("*.png"))
    assert MACS().checkpoint == defaults.CHECKPOINT


def test_a_folder_called_mini_is_reached_by_its_path(macs_command, models, storm, tmp_path):
    shutil.copytree(models, tmp_path / "mini")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        assert "demonstration" not in macs_command("embed", storm, "--models", "./mini").stderr
        assert "demonstration" in macs_command("embed", storm, "--models", "mini").stderr


@pytest.mark.parametrize("command", [["download"], ["import", "."]])
def test_nothing_is_installed_into_it(macs_command, command):
    assert "./mini" in macs_command(*command, "--models", "mini", status=2).stderr


def test_it_is_small_and_names_no_folder():
    files = visible_files(mini.FOLDER).values()
    assert sum(file.stat().st_size for file in files) <= 25e6
    assert not any(b"_name_or_path" in file.read_bytes() for file in files)


def test_a_batch_draws_what_single_calls_do(storm):
    draw = MACSPipeline(MACS("mini", device=DEVICE))
    parts = [draw.macs.read(storm, start, 2) for start in (0, 2)]
    for audio, each in ((parts, parts), (parts[0], parts[:1] * 2)):
        for picture, part, seed in zip(draw.batch(audio, [3, 4]), each, [3, 4], strict=True):
            single = draw(part, seed=seed).tobytes()
            assert max(abs(a - b) for a, b in zip(picture.tobytes(), single, strict=True)) <= 2
    with pytest.raises(MACSError, match="one seed for each recording"):
        draw.batch(parts, [1, 2, 3])


def test_training_on_it_gives_a_folder_that_draws(train, macs_command, storm, tmp_path):
    (tmp_path / "clips.csv").write_text(f"file,image,split\n{storm},picture.png,train")
    Image.new("RGB", (96, 96), "red").save(tmp_path / "picture.png")
    train("prepare", tmp_path / "clips.csv", tmp_path)
    options = ["--models", "mini", "--init", "mini", "--epochs", 1, "--review-epochs", 0]
    train("adapter", tmp_path, tmp_path / "red", *options)
    result = macs_command("generate", storm, "--models", tmp_path / "red", "-o", tmp_path, "--json")
    assert Image.open(result.objects[0]["outputs"][0]).size == (96, 96)
