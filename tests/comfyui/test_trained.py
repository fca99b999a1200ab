"""From a folder of real videos to a picture in ComfyUI."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support.device import DEVICE
from support.server import simple_prompt


@pytest.mark.parametrize("ablation", [[], ["--shared-attention"]], ids=["default", "shared"])
def test_a_trained_adapter_draws_the_same_in_comfyui_and_the_command(
    train, macs_command, server, stock, shared, scoring_options, storm, tmp_path, ablation
):
    data, run, models = tmp_path / "data", tmp_path / "Walks", stock / "models" / "macs"
    assert train("prepare", shared / "data" / "videos", data).json["with_pictures"] == 6
    checkpoint = ["--checkpoint", stock / "models" / "checkpoints" / "stock.safetensors"]
    checkpoint += ["--checkpoint-config", stock / "diffusers"]
    options = ["--epochs", 1, "--batch-size", 5, "--crops", 1, "--review-epochs", 0, *ablation]
    weights = train("adapter", data, run, "--models", models, *checkpoint, *options).json["weights"]
    if not ablation:
        options = ["--models", run, "--split", "all", "--steps", 1, "--metrics", "iis,ais,clip-fid"]
        result = train("evaluate", data, run, *checkpoint, *options, *scoring_options).json
        assert np.isfinite(list(result["metrics"].values())).all()
        assert result["overlap"]["adapter"] == {"status": "overlaps", "clips": 5}

    options = ["--models", run, "--steps", 2, "-o", tmp_path, "--device", DEVICE, "--json"]
    drawn = macs_command("generate", storm, *checkpoint, *options).objects[0]["outputs"][0]
    installed = shutil.copy(weights, models)
    try:
        prompt = simple_prompt("storm.ogg", "stock.safetensors", "Walks")
        heard = np.asarray(server.pictures(server.run(prompt))[0]).astype(int)
        prompt["macs"]["inputs"]["strength"] = 0.0
        deaf = np.asarray(server.pictures(server.run(prompt))[0]).astype(int)
    finally:
        Path(installed).unlink()
    gap = np.abs(heard - np.asarray(Image.open(drawn))).mean()
    assert gap < 0.1 * np.abs(heard - deaf).mean()
