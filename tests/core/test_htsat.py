"""Our audio tower against transformers', on the same weights."""

import pytest
import torch
from transformers import ClapAudioConfig, ClapAudioModelWithProjection

from macs_core.models.htsat import Htsat, HtsatConfig
from support.random_models import randomise

SQUARE = {
    "num_mel_bins": 16,
    "spec_size": 64,
    "patch_size": 4,
    "patch_stride": (4, 4),
    "patch_embeds_hidden_size": 8,
    "window_size": 4,
    "depths": (3, 2, 2),  # the last stage is one window, which is never shifted
    "num_attention_heads": (1, 2, 4),
    "hidden_size": 32,
    "projection_dim": 12,
}
TALL = SQUARE | {"patch_size": (8, 2), "patch_stride": (8, 2), "window_size": 2, "num_mel_bins": 32}


@pytest.mark.parametrize("shape", [SQUARE, TALL])
@pytest.mark.parametrize("share", [1.0, 0.79])
def test_embeddings_and_gradients_are_those_of_transformers(shape, share):
    theirs = ClapAudioModelWithProjection(ClapAudioConfig(**shape)).double().eval()
    theirs.load_state_dict(randomise(theirs.state_dict()))
    ours = Htsat(HtsatConfig(**shape)).double().eval()
    assert not ours.load_state_dict(theirs.state_dict(), strict=False).missing_keys
    random, bands = torch.Generator().manual_seed(0), shape["num_mel_bins"]
    frames = round(share * shape["spec_size"] ** 2 / bands)
    decibels = torch.randn(3, frames, bands, generator=random).double().requires_grad_()
    results = ours(decibels), theirs(input_features=decibels[:, None]).audio_embeds
    torch.testing.assert_close(*results, rtol=0, atol=1e-12)
    gradients = (torch.autograd.grad(x.square().sum(), decibels)[0] for x in results)
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-12)


def test_windows_must_tile_the_spectrogram():
    with pytest.raises(ValueError, match="do not tile"):
        Htsat(HtsatConfig(**SQUARE | {"window_size": 3}))
