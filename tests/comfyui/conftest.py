import shutil

import pytest
import torch

from macs_core.weights import names
from support import checkpoints, random_models
from support.server import import_host, serve


@pytest.fixture(scope="session")
def base(large_folder, models, storm):
    """The folders of the ComfyUI inside this process."""
    folder = large_folder / "in process é"
    shutil.copytree(models, folder / "models" / "macs")
    (folder / "input").mkdir()
    shutil.copy(storm, folder / "input")
    return folder


@pytest.fixture(scope="session")
def comfy_nodes(host, base):
    return import_host(host, base)


@pytest.fixture(scope="session")
def call(comfy_nodes):
    """Runs a registered node, in inference mode as the executor does, and returns its outputs."""

    def call(name, **inputs):
        node = comfy_nodes.NODE_CLASS_MAPPINGS[name]
        with torch.inference_mode():
            result = getattr(node(), node.FUNCTION)(**inputs)
        return getattr(result, "args", result)

    return call


@pytest.fixture(scope="session")
def loaded(call):
    files = {"separator": "separator.safetensors", "clap": "clap.safetensors"}
    return call("MACSLoader", **files, adapter="AudioSet")


@pytest.fixture(scope="session")
def hear(call, loaded):
    """Waveforms [T] at 16 kHz, as one batch, to embeddings."""

    def hear(*waveforms):
        audio = {"waveform": torch.stack(waveforms)[:, None], "sample_rate": 16_000}
        sources, _ = call("MACSSeparate", audio=audio, separator=loaded[0])
        return call("CLAPEmbed", sources=sources, clap=loaded[1])[0]

    return hear


@pytest.fixture(scope="session")
def model(comfy_nodes):
    return checkpoints.comfy_model(checkpoints.TINY)


@pytest.fixture(scope="session")
def stock(host, comfy_nodes, large_folder):
    """The folders of a server, with a small checkpoint that a stock ComfyUI loads."""
    folder, size = large_folder / "server é", checkpoints.STOCK
    checkpoints.write_folder(folder / "diffusers", size, tokenizer=host / "comfy" / "sd1_tokenizer")
    single = folder / "models" / "checkpoints" / "stock.safetensors"
    checkpoints.write_single_file(single, folder / "diffusers", size)
    checkpoints.write_lora(folder / "models" / "loras" / "lora.safetensors", size)
    adapters = {"AudioSet": size.adapter, "Tiny": checkpoints.TINY.adapter}
    random_models.write_models(folder / "models" / "macs", adapters)
    (folder / "models" / "macs" / names.TOKENIZER).write_text(random_models.tokenizer_json())
    return folder


@pytest.fixture(scope="session")
def server(host, stock):
    """Offline, and without torchaudio, diffusers or soundfile."""
    with serve(host, stock, environment={"HF_HUB_OFFLINE": "1"}) as running:
        yield running
