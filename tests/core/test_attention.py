import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from macs_core.models.attention import audio_attention, running_order

seeds = st.integers(0, 2**16)


def arguments(seed, heads=2):
    generator = torch.Generator().manual_seed(seed)
    query, keys, values = (torch.randn(3, n, 8 * heads, generator=generator) for n in (5, 6, 6))
    return query, keys, values, torch.rand(3, 5, 6, generator=generator)


@given(seeds, st.integers(1, 4))
def test_it_is_the_formula(seed, heads):
    query, keys, values, gains = arguments(seed, heads)
    expected = []
    for q, k, v in zip(*(x.chunk(heads, dim=-1) for x in (query, keys, values)), strict=True):
        weights = (q @ k.mT / 8**0.5).exp() * gains
        expected.append(
            gains.amax(-1, keepdim=True) * (weights / weights.sum(-1, keepdim=True)) @ v
        )
    actual = audio_attention(query, keys, values, gains, heads)
    assert torch.allclose(actual, torch.cat(expected, dim=-1), atol=1e-5)


@given(seeds, st.floats(0, 10, width=32))
def test_equal_weights_equal_strength(seed, weight):
    *tensors, _ = arguments(seed)
    unit = audio_attention(*tensors, torch.ones(3, 1, 6), 2)
    assert torch.equal(audio_attention(*tensors, torch.full((3, 1, 6), weight), 2), unit * weight)


@given(seeds, st.integers(0, 5))
def test_weight_zero_removes_a_source(seed, slot):
    query, keys, values, gains = arguments(seed)
    gains[..., slot] = 0
    rest = [other for other in range(6) if other != slot]
    without = audio_attention(query, keys[:, rest], values[:, rest], gains[..., rest], 2)
    assert torch.allclose(audio_attention(query, keys, values, gains, 2), without, atol=1e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
def test_float32_keys_serve_any_query_and_masked_places_are_zero(dtype):
    query, keys, values, gains = arguments(0)
    gains[:, 0] = 0
    result = audio_attention(query.to(dtype), keys, values, gains, 2)
    assert result.dtype == dtype
    assert not result[:, 0].any()
    assert torch.allclose(result.float(), audio_attention(query, keys, values, gains, 2), atol=0.03)


def test_layers_sort_by_number():
    names = [
        "input_blocks.2.1.a",
        "middle_block.1.a",
        "output_blocks.9.1.a",
        "output_blocks.10.1.a",
    ]
    assert sorted(names, key=running_order) == names
