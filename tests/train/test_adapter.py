"""Stage 2 and its cache."""

import os
import shutil
from dataclasses import replace

import pytest
import torch
from accelerate.state import AcceleratorState
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from macs_core import MACS, MACSError, MACSPipeline
from macs_core.diffusion.attach import cross_attention_layers, hearing
from macs_core.weights.store import read
from support import checkpoints
from support.device import DEVICE
from support.videos import write_picture, write_sound
from training.data.manifest import Manifest
from training.engine.devices import launch
from training.engine.loop import Loop
from training.settings import AdapterSettings
from training.stage2 import views
from training.stage2.frozen import freeze
from training.stage2.train import AdapterStage


@pytest.fixture
def loop(data, short_models, tiny_checkpoint):
    def loop(data=data, **changes):
        AcceleratorState._reset_state(reset_partial_state=True)
        common = {"models": short_models, "checkpoint": str(tiny_checkpoint), "batch_size": 4}
        settings = AdapterSettings(cpu=True, hidden_width=32, **common | changes)
        accelerator = launch(settings)
        made = Loop(AdapterStage(Manifest.load(data), settings, accelerator), settings, accelerator)
        made.stage.begin()
        return made

    return loop


def copy(module):
    return {key: tensor.clone() for key, tensor in module.state_dict().items()}


def changed(before, module):
    return {key for key, x in module.state_dict().items() if not torch.equal(x, before[key])}


@pytest.mark.parametrize("shared_attention", [False, True])
def test_only_the_adapter_changes(loop, shared_attention):
    made = loop(shared_attention=shared_attention, weight_decay=0.0)
    unet, adapter = made.stage.pipe.unet, made.stage.model.adapter
    for layer, keys, values in zip(
        cross_attention_layers(unet), adapter.keys, adapter.values, strict=True
    ):
        assert torch.equal(layer.to_k.weight, keys.weight)
        assert torch.equal(layer.to_v.weight, values.weight)
    frozen, fresh = copy(unet), copy(adapter)
    made.step(0, made.feed[0])
    assert not changed(frozen, unet)
    still = ("keys", "values") if shared_attention else ()
    assert changed(fresh, adapter) == {key for key in fresh if not key.startswith(still)}


@torch.no_grad()
def test_shared_attention_is_the_tokens_appended_to_the_prompt(loop):
    made = loop(shared_attention=True)
    unet, adapter, batch = made.stage.pipe.unet, made.stage.model.adapter.eval(), made.feed[0][0]
    tokens = adapter(batch["sounds"])
    expected = unet(batch["noised"], batch["timestep"], torch.cat([batch["text"], tokens], dim=1))
    condition = adapter.gather(adapter.project(tokens)[None], torch.ones(tokens.shape[:2]))
    with hearing(unet, condition, [False], len(tokens)):
        found = unet(batch["noised"], batch["timestep"], batch["text"])
    assert torch.allclose(found.sample, expected.sample, atol=1e-4)


def test_the_frozen_unet_passes_on_the_plain_ones_gradient():
    found = []
    for ready in (lambda unet: None, lambda unet: freeze(unet, torch.device("cpu"), torch.float32)):
        ready(unet := checkpoints.unet(checkpoints.TINY))
        torch.manual_seed(0)
        latent, text = torch.randn(1, 4, 9, 16), torch.randn(1, 77, 48, requires_grad=True)
        found += torch.autograd.grad(unet(latent, 500, text).sample.square().sum(), text)
    assert (found[0] - found[1]).norm() < 1e-4 * found[0].norm()


def test_the_loss_falls(loop):
    made = loop(lr=3e-3, warmup=0.0)
    losses = [made.step(0, made.feed[0])["loss"] for _ in range(6)]
    assert losses[-1] < 0.95 * losses[0]


def test_accumulation_and_checkpointing_give_the_same_gradient(loop, monkeypatch):
    found = []
    for changes in ({"micro_batch": 4}, {"micro_batch": 1}, {"gradient_checkpointing": True}):
        made = loop(**changes)
        monkeypatch.setattr(made.optimizer, "zero_grad", lambda: None)
        made.step(0, made.feed[0])
        found.append(torch.cat([weight.grad.flatten() for weight in made.weights]))
    for other in found[1:]:
        assert (other - found[0]).norm() < 1e-4 * found[0].norm()


def test_sound_and_caption_are_dropped_at_their_rates(loop):
    examples, random = loop().stage.examples, torch.Generator().manual_seed(0)
    drawn = [examples.draw(1, random) for _ in range(400)]
    empty = examples.cache[examples.empty_caption]
    kinds = [(bool(x["sounds"].any()), not torch.equal(x["text"], empty)) for x in drawn]
    shares = [kinds.count(kind) / 400 for kind in [(False, False), (True, False), (True, True)]]
    assert shares == pytest.approx([0.1, 0.45, 0.45], abs=0.06) and (False, True) not in kinds


def test_the_cache_holds_what_inference_computes(loop, data, short_models):
    examples = loop().stage.examples
    short, long = (examples.cache[examples.entries[number].sound] for number in (0, 6))
    assert torch.allclose(short, MACS(short_models).embed(data / "0.wav").sources, atol=1e-6)
    assert long.shape == (4, 6, 24)
    assert examples.cache[examples.entries[1].picture].shape == (4, 2, 4, 4, 8)


def test_nothing_is_served_stale_or_computed_twice(loop, own_data, short_models, tiny_checkpoint):
    def written(**changes):
        before = {path: path.stat().st_ino for path in own_data.glob("macs-cache/*/*")}
        loop(own_data, **changes)
        return sum(before.get(x) != x.stat().st_ino for x in own_data.glob("macs-cache/*/*"))

    def rewrite(path, write):
        """The size, for a sound, and the time stay as they were."""
        status = path.stat()
        write(path)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    assert written() == 7 + 7 + 2
    assert written(lr=1.0, seed=1) == 0
    rewrite(own_data / "0.wav", lambda path: write_sound(path, 999, 0.3))
    rewrite(own_data / "0.png", lambda path: write_picture(path, 99, (70, 70)))
    assert written() == 2
    assert [written(flip=False), written(resolution=32), written(square=True)] == [7, 7, 7]
    assert written(crops=1) == 14

    models = shutil.copytree(short_models, own_data / "models")
    stored = read(models / "separator.safetensors", "separator")
    tensors = stored.tensors | {"exit.bias": stored.tensors["exit.bias"] + 1}
    replace(stored, tensors=tensors).save(models / "separator.safetensors")
    assert written(models=models) == 7
    checkpoint = shutil.copytree(tiny_checkpoint, own_data / "checkpoint")
    assert written(checkpoint=str(checkpoint)) == 0
    for part, count in {"vae": 7, "text_encoder": 2, "unet": 0}.items():
        file = next((checkpoint / part).glob("*.safetensors"))
        save_file({key: x * 1.01 for key, x in load_file(file).items()}, file, {"format": "pt"})
        assert written(checkpoint=str(checkpoint)) == count

    examples = loop(own_data).stage.examples
    damaged = examples.cache.path(examples.entries[0].picture)
    damaged.write_bytes(damaged.read_bytes()[:-5])
    assert written() == 1


@given(st.integers(1, 500), st.integers(1, 500), st.integers(1, 6), st.booleans())
def test_picture_views(width, height, count, flip):
    size = views.bucket((width, height), 64, 8)
    found = list(views.picture_views(Image.new("RGB", (width, height), "red"), size, count, flip))
    assert max(size) == 64 and (size[0] - size[1]) * (width - height) >= 0
    assert min(1 + flip, count) <= len(found) <= count
    assert all(
        x.shape == (3, size[1], size[0]) and x[:, 0, 0].tolist() == [1, -1, -1] for x in found
    )


@given(st.integers(1, 400), st.integers(1, 5), st.floats(0, 0.999))
def test_sound_views_are_never_silent(length, count, place):
    samples = torch.zeros(length)
    samples[int(place * length)] = 0.01
    found = views.sound_views(samples, 100, count)
    assert 1 <= len(found) <= count and found.shape[1] == 100
    assert found.amax(dim=1).tolist() == pytest.approx([0.1] * len(found))


def test_an_adapter_refuses_another_separator(train, data, quick, tmp_path):
    train("adapter", data, tmp_path / "adapter", *quick["adapter"], "--epochs", 1)
    train("separator", data, tmp_path / "separator", *quick["separator"], "--epochs", 1)
    own, other = MACS(tmp_path / "adapter"), MACS(tmp_path / "separator")
    assert own.adapter.tokens(own.embed(data / "0.wav")).isfinite().all()
    with pytest.raises(MACSError, match="another separator"):
        own.adapter.tokens(other.embed(data / "0.wav"))


def test_the_authors_buckets():
    sizes = [
        views.bucket(size, 512, 8) for size in [(1280, 720), (480, 640), (500, 490), (900, 99)]
    ]
    assert sizes == [(512, 288), (416, 512), (512, 512), (512, 224)]


def test_fine_tuning_with_samples_in_bf16(
    train, data, quick, short_models, tiny_checkpoint, tmp_path
):
    options = ["--init", "base", "--lr", 1e-7, "--epochs", 1, "--review-epochs", 5]
    result = train(
        "adapter", data, tmp_path, *quick["adapter"], *options, "--precision", "bf16"
    ).json
    tuned, base = load_file(result["weights"]), load_file(short_models / "adapter-Base.safetensors")
    assert 0 < (tuned["position"] - base["position"]).abs().max() < 1e-5
    assert EventAccumulator(result["logs"]).Reload().Tags()["images"] == ["samples/1", "samples/2"]
    record = read(tmp_path / "adapter-mine.safetensors", "adapter").training
    assert (record["clips"], record["complete"], record["settings"]["lr"]) == (7, False, 1e-7)
    assert not any(text in str(record) for text in (".wav", "hill", tmp_path.parent.name))
    draw = MACSPipeline(MACS(tmp_path, device=DEVICE), tiny_checkpoint)
    assert draw(data / "0.wav", steps=1).size == (64, 64)
