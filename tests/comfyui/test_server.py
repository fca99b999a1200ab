"""The pack in a ComfyUI server that is offline and lacks torchaudio, diffusers and soundfile."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from macs_core import MACS, MACSError, MACSPipeline
from support import checkpoints, obtain
from support.device import DEVICE
from support.server import Refused, node, serve, simple_prompt
from support.sounds import noise, tone


def picture(server, prompt):
    return np.asarray(server.pictures(server.run(prompt))[0]).astype(int)


def prompt(audio="storm.ogg", **settings):
    return simple_prompt(audio, "stock.safetensors", **settings)


def test_comfyui_and_the_command_draw_the_same_picture(
    server, stock, macs_command, storm, tmp_path
):
    options = [
        "--models",
        stock / "models/macs",
        "--steps",
        3,
        "--seed",
        5,
        "-o",
        tmp_path,
        "--json",
    ]
    options += ["--device", DEVICE]
    single = ["--checkpoint", stock / "models/checkpoints/stock.safetensors"]
    drawn = [
        macs_command("generate", storm, *options, *checkpoint).objects[0]["outputs"][0]
        for checkpoint in (
            ["--checkpoint", stock / "diffusers"],
            [*single, "--checkpoint-config", stock / "diffusers"],
        )
    ]
    folder, file = (np.asarray(Image.open(path)).astype(int) for path in drawn)
    assert np.array_equal(folder, file)
    # ComfyUI rounds pixels down, and diffusers to the nearest.
    assert np.abs(picture(server, prompt(steps=3, seed=5)) - folder).mean() < 1
    assert np.abs(picture(server, prompt(steps=3, seed=6)) - folder).mean() > 10


def test_a_lightning_ckpt_takes_its_configs_from_the_hub(
    stock, hub, storm, large_folder, monkeypatch
):
    """sd-v1-4.ckpt names a class of PyTorch Lightning. This runs apart, as ComfyUI allows it."""
    module = "pytorch_lightning.callbacks.model_checkpoint"
    callback = type("ModelCheckpoint", (), {"__module__": module})
    state = load_file(stock / "models/checkpoints/stock.safetensors")
    with monkeypatch.context() as patch:
        for name in ("pytorch_lightning", "pytorch_lightning.callbacks", module):
            patch.setitem(sys.modules, name, type(sys)(name))
        sys.modules[module].ModelCheckpoint = callback
        torch.save({"state_dict": state, "callbacks": {callback: {}}}, large_folder / "sd.ckpt")
    hub.repositories["CompVis/stable-diffusion-v1-4"] = {
        path.relative_to(stock / "diffusers").as_posix(): path.read_bytes()
        for path in (stock / "diffusers").rglob("*")
        if path.suffix in (".json", ".txt")
    }
    options = ["--checkpoint", large_folder / "sd.ckpt", "--models", stock / "models/macs"]
    command = [sys.executable, "-m", "macs_core", "generate", storm, *options, "--steps", "1"]
    output = subprocess.check_output([*command, "-o", large_folder, "--json"])
    assert Image.open(json.loads(output)["outputs"][0]).size == (64, 64)


def test_single_files_as_users_have_them(comfy_nodes, models, tiny_checkpoint, tmp_path):
    path = tmp_path / "Model.SAFETENSORS"
    state = load_file(checkpoints.write_single_file(path, tiny_checkpoint, checkpoints.TINY))

    def load(state):
        save_file(state, tmp_path / "next")
        (tmp_path / "next").replace(path)
        return MACSPipeline(
            MACS(models, device=DEVICE), path, checkpoint_config=tiny_checkpoint
        ).pipe

    plain = load(state)
    assert plain.scheduler.config.prediction_type == "epsilon"
    early = load({key.replace("text_model.", ""): x for key, x in state.items()})
    weights = zip(plain.text_encoder.parameters(), early.text_encoder.parameters(), strict=True)
    assert all(torch.equal(*pair) for pair in weights)
    marked = load(state | {"v_pred": torch.ones(0), "ztsnr": torch.ones(0)}).scheduler.config
    assert (marked.prediction_type, marked.rescale_betas_zero_snr) == ("v_prediction", True)
    for lost, cause in {"first_stage": "has no VAE", "final_layer_norm": "lacks"}.items():
        with pytest.raises(MACSError, match=cause):
            load({key: x for key, x in state.items() if lost not in key})


def test_a_changed_file_is_read_again_and_unloading_changes_nothing(server, stock):
    pictures = []
    for sound in (noise(1), tone(440, 1), noise(1)):
        soundfile.write(stock / "input" / "take.wav", sound.numpy(), 16_000)
        pictures.append(picture(server, prompt("take.wav")))
        server.call("/free", {"unload_models": True})
    assert np.array_equal(pictures[0], pictures[2])
    assert not np.array_equal(pictures[0], pictures[1])


def test_comfyuis_own_audio_loader_works_too(server):
    core = prompt() | {"audio": node("LoadAudio", audio="storm.ogg")}
    assert np.array_equal(picture(server, core), picture(server, prompt()))


def test_messages_reach_the_user(server, stock):
    with pytest.raises(Refused, match="does not fit this model"):
        server.run(prompt(adapter="Tiny"))
    with pytest.raises(Refused, match="is not a file in ComfyUI's input folder"):
        server.run(prompt("../diffusers/model_index.json"))
    where = re.escape(str(stock / "models" / "macs"))
    with pytest.raises(Refused, match=f"put LLP_mlp.pt, LLP_unet.pt from .* in {where}"):
        server.run(prompt(adapter="LLP"))


def test_the_oldest_transformers_draws_the_same_picture(server, host, stock):
    environment = {"PYTHONPATH": str(obtain.oldest_libraries())}
    with serve(host, stock, environment=environment) as old:
        assert np.abs(picture(old, prompt()) - picture(server, prompt())).max() <= 1
