"""Stable Audio Open in ComfyUI's own classes, with random weights. ComfyUI must be importable."""

import torch
from safetensors.torch import save_file

from .checkpoints import managed
from .random_models import randomise


def vae_state(**shape):
    from comfy.ldm.audio.autoencoder import AudioOobleckVAE

    state = randomise(AudioOobleckVAE(**shape).state_dict())
    # Weight normalisation's gains, which would otherwise be random and so grow without bound.
    return {k: torch.full_like(x, 0.7) if k.endswith("original0") else x for k, x in state.items()}


def write_checkpoint(path):
    """One transformer layer of the published width, which stock detection demands, and its VAE."""
    import comfy.ops
    from comfy.ldm.audio.dit import AudioDiffusionTransformer
    from comfy.ldm.audio.embedders import NumberConditioner

    network = AudioDiffusionTransformer(depth=1, operations=comfy.ops.disable_weight_init)
    parts = {"model.model.": randomise(network.state_dict()), "pretransform.model.": vae_state()}
    for name in ("seconds_start", "seconds_total"):
        parts[f"conditioner.conditioners.{name}."] = randomise(NumberConditioner(768).state_dict())
    save_file({at + k: x.half() for at, state in parts.items() for k, x in state.items()}, path)


def write_text_encoder(path):
    """T5 base, as ComfyUI's loader recognises it."""
    from comfy.text_encoders.sa_t5 import T5BaseModel

    state = randomise(T5BaseModel().transformer.state_dict())
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({key: x.half() for key, x in state.items()}, path)


def small_models():
    """A MODEL and a VAE of the same classes, a few channels wide."""
    import comfy.model_patcher
    import comfy.sd
    import comfy.supported_models
    from comfy.ldm.audio.autoencoder import AudioOobleckVAE
    from comfy.ldm.audio.embedders import NumberConditioner

    shape = {"audio_model": "dit1.0", "embed_dim": 768, "num_heads": 12, "depth": 1}
    config = comfy.supported_models.StableAudio(shape)
    config.set_inference_dtype(torch.float32, None)
    numbers = randomise(NumberConditioner(768).state_dict())
    model = comfy.model_base.StableAudio1(config, numbers, numbers).eval()
    model.diffusion_model.load_state_dict(randomise(model.diffusion_model.state_dict()))
    state = vae_state(channels=4)
    vae = comfy.sd.VAE({"decoder.layers.1.layers.0.beta": torch.zeros(2048)})
    vae.first_stage_model = AudioOobleckVAE(channels=4).eval()
    vae.first_stage_model.load_state_dict(state)
    vae.patcher = managed(vae.first_stage_model)
    return managed(model), vae
