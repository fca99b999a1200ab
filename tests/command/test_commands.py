import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from macs_core import MACS
from support import checkpoints
from support.sounds import expected_rms, format_rows, noise, rms, tone


@pytest.fixture
def run(macs_command, models, tmp_path):
    def run(command, *arguments, status=0):
        options = ["--models", models, "-o", tmp_path / "out", "--json"]
        return macs_command(command, *options, *arguments, status=status).objects

    return run


@pytest.fixture
def generate(run, tiny_checkpoint):
    return lambda *x, **k: run("generate", "--checkpoint", tiny_checkpoint, "--steps", 2, *x, **k)


@pytest.fixture
def long(tmp_path):
    soundfile.write(tmp_path / "long.wav", (noise(21.3) + tone(440, 21.3)).numpy(), 16_000, "FLOAT")
    return tmp_path / "long.wav"


def pixels(result):
    return Image.open(result["outputs"][0]).tobytes()


def summed(result):
    return sum(soundfile.read(path)[0] for path in result["outputs"])


@pytest.mark.parametrize("row", format_rows())
def test_everyday_formats(run, shared, row):
    path, refused = shared / "data" / "formats" / row["file"], row["expect"] != "read"
    (result,) = run("separate", path, status=int(refused))
    if refused:
        assert row["file"] in result["error"]
        assert row["expect"].removeprefix("refuse: ") in result["error"]
    else:
        mix = summed(result)
        assert len(mix) / 16_000 == pytest.approx(float(row["seconds"]), abs=0.05)
        assert rms(mix) == pytest.approx(expected_rms(row), rel=0.02)


def test_stems_are_float_wavs_that_sum_to_the_whole_recording(run, long):
    (result,) = run("separate", long)
    assert [path[-11:] for path in result["outputs"]] == [f"source{n}.wav" for n in range(1, 7)]
    info = soundfile.info(result["outputs"][0])
    assert (info.subtype, info.samplerate, info.channels) == ("FLOAT", 16_000, 1)
    sound = soundfile.read(long)[0]
    assert np.abs(summed(result) - sound).max() < 1e-6
    (part,) = run("separate", long, "--start", 2, "--duration", 1.5)
    assert np.abs(summed(part) - sound[32_000:56_000]).max() < 1e-6


def test_embed_writes_what_the_library_computes(run, long, models):
    (result,) = run("embed", long, "--window", 5, "--adapter", "stock")
    macs = MACS(models, "Stock")
    embeddings, tensors = macs.embed(long, window=5), load_file(result["outputs"][0])
    assert result["window"] == [5, 13]
    assert torch.equal(tensors["sources"], embeddings.sources[0])
    assert torch.equal(tensors["mixture"], embeddings.mixture[0])
    assert torch.equal(tensors["tokens"], macs.adapter.tokens(embeddings)[0, 0].cpu())


def test_inputs_are_reported_in_order_and_nothing_is_overwritten(run, storm, long, tmp_path):
    namesake = shutil.copy(long, tmp_path / "storm.wav")
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "storm.safetensors").write_text("mine")
    inputs = [storm, tmp_path / "absent.wav", namesake]
    results = run("embed", *inputs, status=1)
    assert [result["input"] for result in results] == list(map(str, inputs))
    assert set(results[1]) == {"input", "error"}
    assert results[0]["outputs"] != results[2]["outputs"]
    assert (tmp_path / "out" / "storm.safetensors").read_text() == "mine"


def test_the_picture_follows_the_recording_and_the_seed(generate, storm, long):
    first, other, again = generate(storm, long, storm)
    assert pixels(first) == pixels(again) != pixels(other)
    (two,) = generate(storm, "--count", 2)
    (second,) = generate(storm, "--seed", 1)
    assert pixels(two) == pixels(first) != pixels(second)
    assert Image.open(two["outputs"][1]).tobytes() == pixels(second)


def test_each_setting_changes_the_picture(generate, storm, tmp_path):
    lora = checkpoints.write_lora(tmp_path / "lora.safetensors", checkpoints.TINY)
    settings = [
        [],
        ["--prompt", "a cat"],
        ["--negative-prompt", "a cat"],
        ["--strength", 0.5],
        ["--keep", 1],
        ["--guidance", 2],
        ["--lora", lora],
        ["--lora", lora, "--lora", lora],
    ]
    pictures = [pixels(generate(storm, *options)[0]) for options in settings]
    assert len(set(pictures)) == len(settings)
    assert pixels(generate(storm, "--lora", lora, "--lora-strength", 0)[0]) == pictures[0]


def test_the_png_holds_its_settings_and_no_path(generate, long, tiny_checkpoint):
    (result,) = generate(long, "--prompt", '犬 "é"', "--seed", 7, "--width", 96, "--window", 2)
    picture = Image.open(result["outputs"][0])
    assert picture.size == (96, 64)
    assert json.loads(picture.text["macs"]) == {
        "audio": "long.wav",
        "start": 0,
        "duration": 0,
        "window": 2,
        "adapter": "AudioSet",
        "keep": None,
        "checkpoint": tiny_checkpoint.name,
        "loras": [],
        "precision": "fp16" if torch.cuda.is_available() else "fp32",
        "sampler": "DPM-Solver++ 2M",
        "prompt": '犬 "é"',
        "negative_prompt": "",
        "strength": 1,
        "steps": 2,
        "guidance": 7.5,
        "width": 96,
        "height": 64,
        "seed": 7,
    }


def test_the_default_checkpoint_is_sd14_from_the_hub(run, generate, hub, tiny_checkpoint, storm):
    assert "--checkpoint" in run("generate", storm, status=1)[0]["error"]
    files = [path for path in tiny_checkpoint.rglob("*") if path.is_file()]
    hub.repositories["CompVis/stable-diffusion-v1-4"] = {
        path.relative_to(tiny_checkpoint).as_posix(): path.read_bytes() for path in files
    }
    assert pixels(run("generate", storm, "--steps", 2)[0]) == pixels(generate(storm)[0])


def test_models_that_do_not_fit_are_named(generate, storm, tmp_path, hub):
    sdxl = {"model.diffusion_model.input_blocks.4.1.attn2.to_k.weight": torch.ones(640, 2048)}
    save_file(sdxl, tmp_path / "xl.safetensors")
    lora = checkpoints.write_lora(tmp_path / "lora.safetensors", checkpoints.STOCK)
    save_file({"lora_unet_x.dora_scale": torch.ones(1)}, tmp_path / "dora.safetensors")
    for options, cause in [
        (["--lora", tmp_path / "dora.safetensors"], "is a DoRA"),
        (["--adapter", "Stock"], "does not fit"),
        (["--adapter", "Birds"], "Its adapters: AudioSet, Stock."),
        (["--checkpoint", tmp_path / "xl.safetensors"], "does not fit"),
        (["--checkpoint", lora], "not a single-file Stable Diffusion"),
        (["--checkpoint", "models/typo.safetensors"], "does not exist"),
        (["--checkpoint", tmp_path], "Could not load"),
        (["--lora", lora], "as a LoRA"),
        (["--lora", tmp_path / "xl.safetensors"], "as a LoRA"),
        (["--lora", tmp_path / "typo"], "does not exist"),
    ]:
        results = generate(storm, storm, *options, status=1)
        assert [cause in result["error"] for result in results] == [True, True], results
    assert not hub.requests


@pytest.mark.parametrize(
    "options",
    [["--width", 100], ["--strength", "nan"], ["--device", "abacus"], ["--lora-strength", 1]],
)
def test_bad_options_are_usage_errors(generate, storm, options):
    assert generate(storm, *options, status=2) == []


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "macs_core", "generate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--prompt" in result.stdout
    assert "torch" not in result.stderr
