import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

from macs_core import MACS, Recording
from macs_core.desk.words import embed_texts
from macs_core.errors import WeightsError
from macs_core.files import new_files, replacing
from macs_core.weights import loading
from macs_core.weights.store import Stored, read
from support.device import DEVICE
from support.sounds import tone
from training.stage2.cache import Cache

STORED = Path(__file__).parents[1] / "stored"
LOADERS = {
    "separator": loading.load_separator,
    "clap": loading.load_clap,
    "adapter": loading.load_adapter,
}


def first(folder, kind):
    return min(folder.glob(f"{kind}*.safetensors"))


def test_files_of_format_1_open_and_give_the_same_numbers():
    """These files are what users have. Never write them again."""
    macs = MACS(STORED / "1", device=DEVICE)
    expected = read(STORED / "1" / "embeddings.safetensors", "embeddings").tensors
    sound = tone(440, 1) + torch.sin(torch.arange(16_000.0) ** 2 / 1e4) / 4
    embeddings = macs.embed(Recording(sound, 16_000, "tones"))
    assert torch.allclose(embeddings.sources[0], expected["sources"], atol=1e-3)
    assert torch.allclose(macs.adapter.tokens(embeddings)[0, 0], expected["tokens"], atol=1e-2)
    assert macs.clap_text(["a dog", "rain"]).shape == (2, 24)


def test_a_word_cache_of_format_1_spares_the_text_tower():
    macs = MACS(STORED / "1", device=DEVICE)
    cached = embed_texts(["a dog", "rain"], macs.clap, None, STORED / "1-desk")
    assert torch.allclose(cached, macs.clap_text(["a dog", "rain"]), atol=1e-4)


def test_a_training_cache_of_format_1_opens():
    """Its entry holds the sources of one clip's one window."""
    cache = Cache(STORED / "1-cache")
    (key,) = (path.stem for path in cache.folder.glob("*/*.safetensors"))
    expected = MACS(STORED / "1", device=DEVICE).embed(STORED / "1-training" / "a.flac").sources
    assert key in cache and cache[key].shape == expected.shape
    assert torch.allclose(cache[key], expected, atol=1e-3)


@pytest.mark.parametrize("kind", LOADERS)
def test_a_file_of_another_kind_is_named(models, tmp_path, kind):
    other = "clap" if kind == "adapter" else "adapter"
    with pytest.raises(WeightsError, match=f"wrong kind of file: it holds MACS {other}"):
        LOADERS[kind](first(models, other))
    save_file({"lora": torch.ones(1)}, tmp_path / "lora.safetensors")
    with pytest.raises(WeightsError, match=f"lora.safetensors is not a MACS {kind} file"):
        LOADERS[kind](tmp_path / "lora.safetensors")


def test_a_newer_format_asks_for_an_update(tmp_path):
    save_file({}, tmp_path / "a", {"kind": "adapter", "format_version": "2", "config": "{}"})
    with pytest.raises(WeightsError, match=r"format version 2.*Update"):
        loading.load_adapter(tmp_path / "a")


@given(st.sampled_from(list(LOADERS)), st.floats(0, 0.999))
def test_a_truncated_file_is_refused(models, tmp_path_factory, kind, share):
    data, path = first(models, kind).read_bytes(), tmp_path_factory.getbasetemp() / "cut"
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(WeightsError, match="cut is damaged"):
        LOADERS[kind](path)


@given(
    st.sampled_from(list(LOADERS)),
    st.data(),
    st.sampled_from([None, -1, 0, 10**12, 0.5, "x", [], [10**9] * 2, {}]),
)
def test_any_config_value_loads_or_is_refused(models, tmp_path_factory, kind, data, value):
    stored, path = read(first(models, kind), kind), tmp_path_factory.getbasetemp() / "odd"
    config = part = json.loads(json.dumps(stored.config))
    if kind == "clap":
        part = config[data.draw(st.sampled_from(["audio", "front_end"]))]
    part[data.draw(st.sampled_from(sorted(part)))] = value
    Stored(kind, config, stored.tensors).save(path)
    try:
        assert isinstance(LOADERS[kind](path), torch.nn.Module)
    except WeightsError as error:
        assert "odd" in str(error)


@pytest.mark.parametrize("kind", LOADERS)
def test_a_missing_tensor_is_refused(models, tmp_path, kind):
    stored = read(first(models, kind), kind)
    tensors = dict(stored.tensors)
    del tensors[min(key for key in tensors if key.endswith("weight"))]
    Stored(kind, stored.config, tensors).save(tmp_path / "a")
    with pytest.raises(WeightsError, match=r"damaged.*weight"):
        LOADERS[kind](tmp_path / "a")


def test_half_precision_files_load_as_float32(models, tmp_path):
    stored = read(first(models, "adapter"), "adapter")
    half = {key: tensor.half() for key, tensor in stored.tensors.items()}
    Stored("adapter", stored.config, half).save(tmp_path / "a")
    assert load_file(tmp_path / "a")["position"].dtype == torch.float16
    assert loading.load_adapter(tmp_path / "a").position.dtype == torch.float32


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a") as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_new_files_take_free_names_as_a_set(tmp_path):
    (tmp_path / "a-2").write_text("mine")
    for stem in ("a", "犬" * 85):
        with new_files(tmp_path, stem, ["-1", "-2"]) as paths:
            for path in paths:
                path.write_text("new")
    names = ["a (2)-1", "a (2)-2", "犬" * 66 + "-1", "犬" * 66 + "-2"]
    expected = dict.fromkeys(names, "new") | {"a-2": "mine"}
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == expected
