import numpy as np
import pytest
import torch

from macs_core import MACS, MACSError, MACSPipeline
from support import checkpoints
from support.device import DEVICE


@pytest.fixture(scope="module")
def draw(models, tiny_checkpoint):
    return MACSPipeline(MACS(models, device=DEVICE), tiny_checkpoint)


def test_strength_zero_is_plain_diffusers_and_a_run_leaves_no_trace(draw, storm):
    heard = draw(storm, "a cat", seed=3, steps=2)
    generator = torch.Generator().manual_seed(3)
    plain = draw.pipe("a cat", num_inference_steps=2, generator=generator).images[0]
    assert draw(storm, "a cat", seed=3, steps=2, strength=0).tobytes() == plain.tobytes()
    assert heard.tobytes() != plain.tobytes()


def test_guidance_one_runs_the_positive_pass_alone(draw, storm):
    one, nearly = (draw(storm, steps=2, guidance=guidance) for guidance in (1, 1.0001))
    assert max(abs(a - b) for a, b in zip(one.tobytes(), nearly.tobytes(), strict=True)) <= 1


def test_an_interrupt_leaves_the_pipeline_clean(draw, storm):
    def cancel(done, total):
        if done:
            raise KeyboardInterrupt

    before = draw(storm, steps=3)
    with pytest.raises(KeyboardInterrupt):
        draw(storm, steps=3, progress=cancel)
    assert draw(storm, steps=3).tobytes() == before.tobytes()


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_half_precision_gives_nearly_the_same_picture(draw, tiny_checkpoint, storm, precision):
    half = MACSPipeline(draw.macs, tiny_checkpoint, precision=precision)
    pictures = [pipeline(storm, steps=2, guidance=2).tobytes() for pipeline in (draw, half)]
    assert sum(abs(a - b) for a, b in zip(*pictures, strict=True)) / len(pictures[0]) < 3


@pytest.mark.parametrize(
    "settings",
    [{"steps": 0}, {"width": 100}, {"height": 10**5}, {"guidance": 0.5}, {"strength": -1}],
)
def test_bad_settings_are_refused(draw, storm, settings):
    with pytest.raises(MACSError, match="must be"):
        draw(storm, **settings)


def test_an_overflow_is_not_a_black_picture(draw, storm):
    with pytest.raises(MACSError, match="overflowed"):
        draw(storm, steps=1, strength=1e38)


def test_an_inpainting_model_is_refused(draw, tmp_path):
    folder = checkpoints.write_folder(tmp_path, checkpoints.TINY)
    checkpoints.unet(checkpoints.TINY, in_channels=9).save_pretrained(folder / "unet")
    with pytest.raises(MACSError, match="inpainting"):
        MACSPipeline(draw.macs, folder)


def test_fast_drops_the_negative_pass_half_way(draw, storm):
    rows = []
    with draw.pipe.unet.register_forward_pre_hook(lambda _, x: rows.append(len(x[0]))):
        both = draw.batch(storm, [0, 1], "ink", steps=5, fast=True)
    assert rows == [4, 4, 4, 2, 2]
    alone = draw(storm, "ink", seed=1, steps=5, fast=True)
    assert np.abs(np.asarray(both[1], float) - np.asarray(alone)).max() <= 1
    assert draw(storm, steps=1, fast=True) == draw(storm, steps=1)
