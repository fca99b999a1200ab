from dataclasses import replace
from functools import partial

import pytest
import torch
import torchaudio
from transformers import ClapFeatureExtractor

from macs_core import MACS, MACSError
from macs_core.models.logmel import LogMel, LogMelConfig, front_end_weights
from macs_core.models.separator import SeparatorConfig
from support import checkpoints, random_models
from support.sounds import noise, tone


@pytest.mark.parametrize("seconds", [0.7, 3, 8, 10])
def test_the_front_end_equals_torchaudio_and_transformers(seconds):
    front_end, sound = LogMel(LogMelConfig()), noise(seconds) + tone(440, seconds)
    front_end.load_state_dict(front_end_weights(front_end.config))
    upsampled = torchaudio.transforms.Resample(16_000, 48_000)(sound)
    assert torch.allclose(front_end.upsample(sound[None])[0], upsampled, atol=1e-6)
    extractor = ClapFeatureExtractor(frequency_min=50, truncation="rand_trunc")
    expected = extractor(upsampled.numpy(), sampling_rate=48_000, return_tensors="pt")
    assert (front_end(sound[None]) - expected.input_features[0]).abs().max() < 0.1


def test_gradients_pass_through_clap_and_stay_finite_in_silence(models):
    clips = torch.stack([noise(8), torch.zeros(128_000)]).requires_grad_()
    MACS(models).clap(clips)[:, 0].sum().backward()
    assert clips.grad.isfinite().all()
    assert clips.grad[0].abs().sum() > 0


def test_all_that_the_models_need_moves_with_them(models):
    """The meta device stands in for a GPU: mixing it with the CPU is an error too."""
    macs = MACS(models, device="meta")
    masks = macs.separator.masks(macs.separator.spectrum(noise(8)[None].to("meta")))
    tokens = macs.adapter(macs.clap(noise(8).expand(6, -1)))
    assert (masks.device.type, masks.shape) == ("meta", (1, 6, 201, 641))
    assert (tokens.device.type, tokens.shape) == ("meta", (6, 48))


@pytest.mark.parametrize("before", ["tf32", "ieee"])
def test_convolutions_are_exact_whatever_another_program_set(models, storm, request, before):
    macs, conv, during = MACS(models), torch.backends.cudnn.conv, []
    request.addfinalizer(partial(setattr, conv, "fp32_precision", conv.fp32_precision))
    conv.fp32_precision = before
    for module in (macs.separator.entry, macs.clap.tower):
        module.register_forward_pre_hook(lambda *_: during.append(conv.fp32_precision))
    macs.embed(storm)
    assert (during, conv.fp32_precision) == (["ieee", "ieee"], before)


def test_sizes_come_from_the_config(tmp_path, storm):
    config = SeparatorConfig(3, samples=32_000, width=2, level_widths=(4,), squeeze_ratio=2)
    macs = MACS(random_models.write_models(tmp_path, {"Small": ([16], 10)}, config))
    embeddings = macs.embed([storm, storm])
    assert macs.stems(storm).shape == (3, 128_000)
    assert macs.adapter.tokens(embeddings).shape == (2, 2, 3, 10)
    assert embeddings.windows[0].end - embeddings.windows[0].start == pytest.approx(2)


def test_an_adapter_refuses_what_it_was_not_trained_for(models, storm):
    macs = MACS(models)
    embeddings = macs.embed(storm)
    with pytest.raises(MACSError, match="trained with CLAP"):
        macs.adapter.tokens(replace(embeddings, clap="another"))
    with pytest.raises(MACSError, match="takes 6 sources"):
        macs.adapter.tokens(replace(embeddings, sources=embeddings.sources[:, :4]))
    with pytest.raises(MACSError, match=r"does not fit.*tokens of 48.*tokens of 1024"):
        macs.adapter.check_fit([(width, 1024) for width in checkpoints.TINY.adapter[0]])
