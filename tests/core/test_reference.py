"""The authors' outputs, met after `macs import` within the reference's tolerances."""

import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from macs_core import MACS, Recording
from macs_core.diffusion.attach import hearing
from macs_core.diffusion.checkpoint import load_checkpoint
from macs_core.models.devices import full_precision
from macs_core.weights import loading
from macs_core.weights.store import read, under
from support import checkpoints
from support.device import DEVICE
from support.golden import assert_meets, golden_embeddings
from support.random_models import tokenizer_json


@pytest.fixture(scope="module")
def macs(full_models):
    return MACS(full_models, device=DEVICE)


def test_separator(macs, golden):
    mixture, separator = golden["input.mixture"][None].to(DEVICE), macs.separator
    masks = separator.masks(separator.spectrum(mixture))[0]
    assert_meets(golden, "separator.masks_strided", masks[:, ::4, ::8], 2e-5)
    assert_meets(golden, "separator.sources", separator(mixture)[0], 2e-5)


def test_separator_in_its_trainable_form(full_models, golden):
    separator = loading.build_separator(read(full_models / "separator.safetensors", "separator"))
    sources = separator.to(DEVICE).requires_grad_(True)(golden["input.mixture"][None])
    assert_meets(golden, "separator.sources", sources[0], 2e-5)
    sources[0, 0].square().sum().backward()
    assert all(weight.grad.isfinite().all() for weight in separator.parameters())


def test_clap_audio(macs, golden):
    mixture, front_end = golden["input.mixture"][None].to(DEVICE), macs.clap.front_end
    excerpt = front_end.upsample(mixture)[0, 48000:52800]
    assert_meets(golden, "clap.mixture_48k_excerpt", excerpt, 1e-6)
    assert_meets(golden, "clap.mixture_logmel", front_end(mixture)[0], 0.1)
    assert_meets(golden, "clap.mixture", macs.clap(mixture)[0], 5e-5)
    assert_meets(golden, "clap.sources", macs.clap(golden["separator.sources"]), 5e-5)


def test_clap_text(full_models, golden, tmp_path):
    (tmp_path / "tokenizer.json").write_text(tokenizer_json())
    text = loading.load_clap_text(full_models / "clap.safetensors", tmp_path / "tokenizer.json")
    embedded = text.to(DEVICE).embed_tokens(
        golden["input.token_ids"], golden["input.attention_mask"]
    )
    assert_meets(golden, "clap.text", embedded, 5e-6)


def test_clap_text_with_the_real_tokenizer(full_models, golden, real_environment, tmp_path):
    (tmp_path / "clap.safetensors").hardlink_to(full_models / "clap.safetensors")
    code = "import sys, macs_core; macs_core.MACS(sys.argv[1]).folder.tokenizer()"
    fetch = subprocess.run([sys.executable, "-c", code, tmp_path], env=real_environment)
    if fetch.returncode:
        pytest.skip("needs FacebookAI/roberta-base from the hub")
    labels = [f"The sound of {x}" for x in ("dog", "rain", "chicken and rooster")] + ["Noise"]
    assert_meets(golden, "clap.text", MACS(tmp_path, device=DEVICE).clap_text(labels), 5e-6)
    shutil.rmtree(tmp_path)


def test_tokens(macs, golden):
    tokens, negative = macs.adapter.tokens(golden_embeddings(golden, macs.clap))[:, 0]
    assert_meets(golden, "mlp.tokens", tokens, 2e-5)
    assert_meets(golden, "mlp.uncond_tokens", negative, 2e-5)


def test_from_a_recording_to_tokens(macs, golden):
    embeddings = macs.embed(Recording.from_waveform(golden["input.mixture"], 16_000, 16_000))
    assert_meets(golden, "clap.sources", embeddings.sources[0], 5e-5)
    assert_meets(golden, "mlp.tokens", macs.adapter.tokens(embeddings)[0, 0], 1e-3)


def test_commands(macs_command, full_models, golden, tmp_path):
    import soundfile

    audio = tmp_path / "mixture.wav"
    soundfile.write(audio, golden["input.mixture"].numpy(), 16_000, "FLOAT")
    options = [audio, "--models", full_models, "-o", tmp_path, "--device", DEVICE, "--json"]
    stems = macs_command("separate", *options).objects[0]["outputs"]
    sources = torch.stack([torch.tensor(soundfile.read(path, dtype="f4")[0]) for path in stems])
    assert_meets(golden, "separator.sources", sources, 2e-5)
    embedded = load_file(macs_command("embed", *options).objects[0]["outputs"][0])
    assert_meets(golden, "clap.sources", embedded["sources"], 5e-5)
    assert_meets(golden, "clap.mixture", embedded["mixture"], 5e-5)
    assert_meets(golden, "mlp.tokens", embedded["tokens"], 1e-3)


@torch.no_grad()
@full_precision()
def test_unet_through_diffusers(macs, golden, full_unet_state):
    unet = checkpoints.unet(checkpoints.FULL, full_unet_state).to(DEVICE)
    condition = macs.adapter.condition(golden_embeddings(golden, macs.clap))
    latent, text = (
        torch.cat([golden[f"input.{x}"]] * 2).to(DEVICE) for x in ("latent", "text_context")
    )
    with hearing(unet, condition, negative=[True, False], batch=1):
        negative, positive = unet(latent, golden["input.timestep"].to(DEVICE), text).sample.chunk(2)
    assert_meets(golden, "unet.cond", positive, 1e-4)
    assert_meets(golden, "unet.uncond", negative, 1e-4)


def test_sampler_schedule(golden, models, tiny_checkpoint):
    scheduler = load_checkpoint(tiny_checkpoint, MACS(models).adapter, torch.float32).scheduler
    scheduler.set_timesteps(20)
    assert_meets(golden, "sampler.timesteps", scheduler.timesteps, 0)
    assert_meets(golden, "sampler.sigmas", scheduler.sigmas, 1e-4)
    assert (scheduler.config.algorithm_type, scheduler.config.solver_order) == ("dpmsolver++", 2)


def test_laions_checkpoint_gives_the_same_clap(macs_command, originals, full_models, large_folder):
    import numpy as np

    state = torch.load(originals / "separator_FSD50K_full.pt", weights_only=True, mmap=True)
    state = {f"module.{key}": x for key, x in under(state, "clap.model.").items()}
    state["module.text_branch.embeddings.position_ids"] = torch.arange(514)[None]
    leftovers = {"epoch": np.int64(15), "loss": np.float64(0.1), "history": np.ones(3)}
    torch.save({"state_dict": state, **leftovers}, large_folder / "630k-audioset-best.pt")
    folder = large_folder / "laion"
    macs_command("import", large_folder / "630k-audioset-best.pt", "--models", folder)
    ours, theirs = (read(x / "clap.safetensors", "clap") for x in (full_models, folder))
    assert ours.config == theirs.config
    assert ours.same_tensors(theirs)


def test_the_unet_file_is_mapped_and_not_loaded(originals, tmp_path):
    from support.measure import run_measured

    halves = [originals / f"Synthetic_{half}.pt" for half in ("mlp", "unet")]
    run = run_measured([sys.executable, "-m", "macs_core", "import", *halves, "--models", tmp_path])
    assert run.peak_bytes < halves[1].stat().st_size / 2
    (adapter,) = tmp_path.iterdir()
    assert adapter.stat().st_size < 90e6
    adapter.unlink()
