"""A field recording becomes a 512 px picture at full model size, both ways.

One step keeps it quick. The benchmarks take all 25.
"""

import shutil

import numpy as np
from PIL import Image

from support.checkpoints import write_full_size
from support.device import DEVICE
from support.server import serve, simple_prompt


def test_the_main_job(
    host, comfy_nodes, shared, originals, full_models, large_folder, macs_command
):
    base = large_folder / "full"
    write_full_size(base, originals / "Synthetic_unet.pt", host)
    shutil.copytree(full_models, base / "models" / "macs")
    shutil.copytree(shared / "data" / "scenes", base / "input", copy_function=shutil.copyfile)
    (base / "input").chmod(0o755)
    scenes = ["city.ogg", "storm.ogg", "city.ogg"]

    options = ["--models", full_models, "--checkpoint", base / "diffusers", "--steps", 1]
    options += ["--device", DEVICE, "-o", base / "pictures", "--json"]
    results = macs_command("generate", *(base / "input" / x for x in scenes), *options).objects
    by_command = [np.asarray(Image.open(result["outputs"][0])) for result in results]

    with serve(host, base, "--cache-classic") as server:
        prompts = [simple_prompt(x, "full.safetensors", "Synthetic", 512, steps=1) for x in scenes]
        by_server = [np.asarray(server.pictures(server.run(prompt))[0]) for prompt in prompts]

    for city, storm, again in (by_command, by_server):
        assert city.shape == (512, 512, 3)
        assert np.array_equal(city, again)
        assert not np.array_equal(city, storm)
    assert np.abs(by_command[0].astype(int) - by_server[0]).max() <= 2
    shutil.rmtree(base)
