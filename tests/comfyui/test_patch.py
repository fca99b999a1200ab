"""The patch in ComfyUI's own UNet and samplers."""

from dataclasses import replace

import pytest
import torch

from macs_core.models.devices import full_precision
from macs_core.weights.loading import load_clap
from support import checkpoints
from support.golden import assert_meets, golden_embeddings
from support.random_models import randomise
from support.sounds import noise, tone


def text(seed, **options):
    return [[torch.randn(1, 7, 48, generator=torch.Generator().manual_seed(seed)), options]]


POSITIVE, NEGATIVE = text(1), text(2)


@pytest.fixture(autouse=True)
def exact():
    """These tests compare more closely than a GPU's default convolutions allow."""
    with full_precision():
        yield


@torch.inference_mode()
def sample(model, batch=1, cfg=3.0, positive=POSITIVE, negative=NEGATIVE, steps=2, size=(16, 16)):
    """Every latent of a batch starts from the same noise."""
    import comfy.sample

    start = torch.randn(1, 4, *size, generator=torch.Generator().manual_seed(0))
    start = start.repeat(batch, 1, 1, 1)
    arguments = steps, cfg, "euler", "normal", positive, negative, torch.zeros_like(start)
    return comfy.sample.sample(model, start, *arguments, disable_pbar=True)


def same(a, b):
    return bool((a - b).abs().max() < 2e-5 * a.abs().max())


def apart(a, b):
    return bool((a - b).abs().max() > 5e-4 * a.abs().max())


@pytest.fixture(scope="module")
def hum(hear):
    return hear(tone(220, 2))


@pytest.fixture(scope="module")
def hiss(hear):
    return hear(noise(2))


@pytest.fixture(scope="module")
def apply(call, loaded, hum):
    def apply(model, embeddings=hum, **inputs):
        inputs |= {"model": model, "adapter": loaded[2], "embeddings": embeddings}
        return call("AudioAdapterApply", **inputs)[0]

    return apply


@pytest.fixture
def audio_terms(comfy_nodes, monkeypatch):
    """The audio attention's results, in order, as the nodes' own copy of the library gives them."""
    import sys

    package = comfy_nodes.NODE_CLASS_MAPPINGS["MACSApply"].__module__.rpartition(".")[0]
    patch, terms = sys.modules[f"{package}.patch"], []
    real = patch.audio_attention
    monkeypatch.setattr(patch, "audio_attention", lambda *x: terms.append(real(*x)) or terms[-1])
    return terms


@torch.inference_mode()
def unet_call(model, latent, timestep, context, **options):
    options |= {"wrappers": model.wrappers}
    inputs = (x.to(model.load_device) for x in (latent, timestep, context))
    unet = model.model.diffusion_model.to(model.load_device)
    return unet(*inputs, transformer_options=options).cpu()


def test_the_authors_numbers(call, base, golden, full_models, full_unet_state, audio_terms):
    (base / "models/macs/adapter-Full.safetensors").hardlink_to(
        full_models / "adapter-Synthetic.safetensors"
    )
    files = {"separator": "separator.safetensors", "clap": "clap.safetensors"}
    adapter = call("MACSLoader", **files, adapter="Full")[2]
    embeddings = golden_embeddings(golden, load_clap(full_models / "clap.safetensors"))
    model = checkpoints.comfy_model(checkpoints.FULL, full_unet_state)
    (patched,) = call("AudioAdapterApply", model=model, adapter=adapter, embeddings=embeddings)
    inputs = (torch.cat([golden[f"input.{x}"]] * 2) for x in ("latent", "timestep", "text_context"))
    negative, positive = unet_call(patched, *inputs, cond_or_uncond=[1, 0]).chunk(2)
    assert len(audio_terms) == 16
    assert_meets(golden, "unet.cond", positive, 1e-4)
    assert_meets(golden, "unet.uncond", negative, 1e-4)


def test_strength_zero_is_bit_exact_and_the_input_is_untouched(model, apply):
    plain, options = sample(model), repr((model.model_options, model.wrappers))
    assert apart(sample(apply(model)), plain)
    assert torch.equal(sample(apply(model, strength=0.0)), plain)
    assert torch.equal(sample(model), plain)
    assert repr((model.model_options, model.wrappers)) == options


def test_it_stacks_with_itself(model, apply, hiss):
    half = apply(model, strength=0.5)
    before = sample(half)
    assert same(sample(apply(half, strength=0.5)), sample(apply(model)))
    assert torch.equal(sample(half), before)
    assert same(sample(apply(apply(model), hiss)), sample(apply(apply(model, hiss))))


class ImageAdapter:
    """An attention replacement that, like IP-Adapter's, expects any earlier one to be its own."""

    def __init__(self):
        self.scales = [0.5]

    @classmethod
    def apply(cls, model, blocks=(("input", 1), ("middle", 0, 0))):
        model = model.clone()
        replacements = model.model_options["transformer_options"].get("patches_replace", {})
        for block in blocks:
            if block in replacements.get("attn2", {}):
                replacements["attn2"][block].scales.append(0.5)
            else:
                model.set_model_attn2_replace(cls(), *block)
        return model

    def __call__(self, q, k, v, extra):
        from comfy.ldm.modules.attention import optimized_attention

        return optimized_attention(q, k, v, extra["n_heads"]) + sum(self.scales) * q


@pytest.mark.parametrize("block", [("input", 1), ("middle", 0, 0)])
def test_it_stacks_with_another_packs_replacement_in_either_order(model, apply, block):
    both = sample(apply(ImageAdapter.apply(model, [block])))
    assert torch.equal(both, sample(ImageAdapter.apply(apply(model), [block])))
    assert apart(both, sample(apply(model)))
    assert apart(both, sample(ImageAdapter.apply(model, [block])))


def test_it_stacks_with_a_lora_in_either_order(model, apply, tmp_path):
    import comfy.sd
    import comfy.utils

    path = checkpoints.write_lora(tmp_path / "lora.safetensors", checkpoints.TINY)

    def lora(model):
        return comfy.sd.load_lora_for_models(
            model, None, comfy.utils.load_torch_file(str(path)), 1, 0
        )[0]

    both = sample(apply(lora(model)))
    assert torch.equal(both, sample(lora(apply(model))))
    assert apart(both, sample(apply(model)))
    assert apart(both, sample(lora(model)))


def test_it_stacks_with_a_controlnet_and_leaves_that_unpatched(model, apply, call, audio_terms):
    import comfy.cldm.cldm
    import comfy.controlnet

    config = checkpoints.comfy_unet_config(checkpoints.TINY, num_heads=8, hint_channels=3)
    network = comfy.cldm.cldm.ControlNet(**config)
    network.load_state_dict(randomise(network.state_dict()))
    control = comfy.controlnet.ControlNet(network, load_device=model.load_device)
    hint = {"image": torch.ones(1, 128, 128, 3), "strength": 1.0, "control_net": control}
    positive, negative = call(
        "ControlNetApplyAdvanced",
        **{"positive": POSITIVE, "negative": NEGATIVE, "start_percent": 0, "end_percent": 1} | hint,
    )
    both = sample(apply(model), positive=positive, negative=negative)
    assert len(audio_terms) == 2 * 16
    assert apart(both, sample(apply(model)))
    assert apart(both, sample(model, positive=positive, negative=negative))


@pytest.mark.parametrize("cfg", [1.0, 7.0])
@pytest.mark.parametrize(
    "positive", [POSITIVE, POSITIVE + text(3), POSITIVE + text(3, area=(8, 16, 8, 0))]
)
def test_each_latent_hears_its_own_recording(model, apply, hear, hum, hiss, cfg, positive):
    settings = {"cfg": cfg, "positive": positive}
    first, second = (sample(apply(model, one), **settings) for one in (hum, hiss))
    assert apart(first, second)
    assert same(sample(apply(model), 3, **settings), torch.cat([first] * 3))
    both = apply(model, hear(tone(220, 2), noise(2)))
    assert same(sample(both, 3, **settings), torch.cat([first, second, first]))


def test_no_recording_is_dropped_silently(model, apply, hear):
    with pytest.raises(ValueError, match="2 recordings but only 1 in the latent batch"):
        sample(apply(model, hear(tone(220, 2), noise(2))))


def test_the_negative_pass_hears_nothing_of_the_recording(model, apply, hiss):
    assert same(sample(apply(model), cfg=0.0), sample(apply(model, hiss), cfg=0.0))
    assert apart(sample(apply(model), cfg=0.0), sample(model, cfg=0.0))


@torch.inference_mode()
def test_the_dual_guider_orders_its_passes_differently(model, apply):
    import comfy.samplers
    from comfy_extras.nodes_custom_sampler import Guider_DualCFG

    guider = Guider_DualCFG(apply(model))
    guider.set_conds(POSITIVE, NEGATIVE, NEGATIVE)
    guider.set_cfg(3.0, 2.0)
    sigmas = comfy.samplers.calculate_sigmas(model.model.model_sampling, "normal", 2)
    start = torch.randn(1, 4, 16, 16, generator=torch.Generator().manual_seed(0))
    euler = comfy.samplers.sampler_object("euler")
    dual = guider.sample(start, torch.zeros_like(start), euler, sigmas, disable_pbar=True)
    assert same(dual, sample(apply(model)))


def test_sliding_windows_keep_each_frame_with_its_recording(model, apply, hear):
    import comfy.context_windows as windows

    def sliding(model, dim=0):
        model = model.clone()
        model.model_options["context_handler"] = windows.IndexListContextHandler(
            windows.get_matching_context_schedule("standard_static"),
            windows.get_matching_fuse_method("pyramid"),
            context_length=3,
            context_overlap=1,
            dim=dim,
        )
        return model

    for patched in (apply(model), apply(model, hear(*(tone(200 * n, 1) for n in range(1, 6))))):
        assert same(sample(sliding(patched), 5), sample(patched, 5))
    with pytest.raises(ValueError, match="which a mask cannot follow"):
        sample(sliding(apply(model, mask=torch.ones(8, 8)), dim=3))


def test_animatediffs_windows_are_followed_and_unknown_ones_refused(model, apply, hear, hiss):
    def one_at_a_time(model, announce):
        def wrapper(run, call):
            outputs, options = [], call["c"]["transformer_options"]
            for frame in range(2):
                window = {"ad_params": {"sub_idxs": [frame]}} if announce else {}
                part = {"c_crossattn": call["c"]["c_crossattn"][:1]}
                part["transformer_options"] = options | window
                outputs.append(run(call["input"][frame, None], call["timestep"][:1], **part))
            return torch.cat(outputs)

        model = model.clone()
        model.set_model_unet_function_wrapper(wrapper)
        return sample(model, 2, cfg=1.0)

    both = apply(model, hear(tone(220, 2), noise(2)))
    assert same(one_at_a_time(both, announce=True), sample(both, 2, cfg=1.0))
    assert same(one_at_a_time(apply(model), announce=False), sample(apply(model), 2, cfg=1.0))
    with pytest.raises(ValueError, match="cannot be matched"):
        one_at_a_time(both, announce=False)


def test_start_and_end_choose_the_steps(model, apply, audio_terms):
    for start, end, steps in [(0, 1, 4), (0, 0.5, 2), (0.5, 1, 2), (0.9, 1, 1), (0.5, 0.5, 0)]:
        audio_terms.clear()
        sample(apply(model, start=start, end=end), steps=4)
        assert len(audio_terms) == 16 * steps
    relay = apply(apply(model, end=0.5), start=0.5)
    assert torch.equal(sample(relay, steps=3), sample(apply(model), steps=3))
    with pytest.raises(ValueError, match="must not come after"):
        apply(model, start=0.8, end=0.2)


def test_a_flat_mask_is_a_strength(model, apply, hum):
    half = sample(apply(model, strength=0.5))
    assert same(sample(apply(model, mask=torch.full((1, 50, 70), 0.5))), half)
    assert same(sample(apply(model, replace(hum, weights=hum.weights / 2))), half)
    masks = torch.stack([torch.zeros(8, 8), torch.ones(8, 8)])
    assert same(
        sample(apply(model, mask=masks), 2), torch.cat([sample(model), sample(apply(model))])
    )


def test_a_mask_stays_in_place_at_odd_sizes_and_under_areas(model, apply, audio_terms):
    left = torch.zeros(64, 96)
    left[:, :48] = 1
    sample(apply(model, mask=left), cfg=1.0, steps=1, size=(9, 22))
    heard = audio_terms[0].abs().sum(dim=-1).view(9, 22) > 0
    assert heard[:, :11].all()
    assert not heard[:, 11:].any()

    audio_terms.clear()
    areas = text(1, area=(16, 8, 0, 0)) + text(1, area=(16, 8, 0, 8))
    sample(apply(model, mask=left), cfg=1.0, steps=1, positive=areas)
    assert sorted(float(row.any(dim=-1).float().mean()) for row in audio_terms[0]) == [0, 1]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_half_precision_model(apply, dtype):
    model = checkpoints.comfy_model(checkpoints.TINY)
    latent = torch.randn(1, 4, 8, 8, generator=torch.Generator().manual_seed(0))
    patched, step = apply(model, mask=torch.ones(8, 8)), torch.tensor([500.0])
    full = unet_call(patched, latent, step, POSITIVE[0][0])
    model.model.to(dtype)
    half = unet_call(patched, latent.to(dtype), step, POSITIVE[0][0].to(dtype))
    assert half.dtype == dtype
    assert (half - full).abs().max() < 0.1


def test_a_model_that_does_not_fit_is_named(apply, model):
    with pytest.raises(ValueError, match=r"does not fit.*tokens of 64"):
        apply(checkpoints.comfy_model(checkpoints.TINY, context_dim=64))
    transformer = model.clone()
    transformer.add_object_patch("diffusion_model", torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match=r"does not fit.*no UNet"):
        apply(transformer)
