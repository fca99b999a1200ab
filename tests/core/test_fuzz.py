"""Mangled files reach every reader of ours, and each is read or refused with a message."""

import json
import logging
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from macs_core import MACSError, load_embeddings
from macs_core.desk import vocabulary
from macs_core.weights import loading
from macs_core.weights.foreign import read_tensors
from macs_core.weights.store import Stored, read
from training.data.manifest import Manifest
from training.data.sources import SOURCES

STORED = Path(__file__).parents[1] / "stored"
_PIECES = [b"", b"\0", b"\xff\xfe", b"\n", b",", b"\t", b'"', b"-1", b"nan", b"1e999", b"9" * 5000]
_PIECES += [b"[" * 5000, b"null", b"{}", b"../", "²".encode(), b"99999999999"]

edits = st.lists(
    st.tuples(
        st.floats(0, 1), st.integers(0, 12), st.sampled_from(_PIECES) | st.binary(max_size=4)
    ),
    min_size=1,
    max_size=3,
)
values = st.recursive(
    st.sampled_from([None, True, -1, 0, 3, 10**30, 0.5, float("nan"), "", "x"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("x"), inner),
    max_leaves=4,
)


def mangled(content, changes, within=None):
    for share, length, piece in changes:
        at = int(share * min(len(content), within or len(content)))
        content = content[:at] + piece + content[at + length :]
    return content


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    logging.disable(logging.WARNING)
    yield tmp_path_factory.mktemp("fuzz")
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize(
    ("name", "reader"),
    [
        ("1/separator.safetensors", loading.load_separator),
        ("1/adapter-Tiny.safetensors", loading.load_adapter),
        ("1-desk/embeddings.safetensors", load_embeddings),
        ("1-training/manifest.jsonl", Manifest.load),
        ("../../macs_core/miniature/vocabulary.txt", vocabulary.read),
    ],
)
@given(changes=edits)
def test_mangled_bytes(scratch, name, reader, changes):
    path = scratch / Path(name).name
    path.write_bytes(mangled((STORED / name).read_bytes(), changes, within=2000))
    try:
        assert reader(path) is not None
    except MACSError as error:
        assert path.name in str(error)


@pytest.mark.parametrize("line", [0, 1])
def test_a_manifest_that_nests_without_end(tmp_path, line):
    lines = (STORED / "1-training/manifest.jsonl").read_text().splitlines()
    (tmp_path / "manifest.jsonl").write_text("\n".join([*lines[:line], "[" * 10**6]))
    with pytest.raises(MACSError, match=r"manifest\.jsonl"):
        Manifest.load(tmp_path)


@given(changes=edits)
def test_a_mangled_pickle(scratch, their_files, changes):
    path = scratch / "mlp.pt"
    path.write_bytes(mangled((their_files / "LLP_mlp.pt").read_bytes(), changes, within=1000))
    try:
        assert isinstance(read_tensors(path), dict)
    except MACSError as error:
        assert path.name in str(error)


@settings(max_examples=200)
@given(st.data(), values)
def test_any_value_in_the_metadata_of_embeddings(scratch, data, value):
    stored = read(STORED / "1-desk/embeddings.safetensors", "embeddings")
    config = part = json.loads(json.dumps(stored.config))
    while True:
        key = data.draw(st.sampled_from(list(part if isinstance(part, dict) else range(len(part)))))
        if not (isinstance(part[key], dict | list) and part[key] and data.draw(st.booleans())):
            break
        part = part[key]
    part[key] = value
    Stored("embeddings", config, stored.tensors).save(scratch / "odd")
    with suppress(MACSError):
        loaded = load_embeddings(scratch / "odd")
        assert all(isinstance(x.name, str) and str(x) for x in loaded.windows)
        assert isinstance(loaded.separator, str | None)


@pytest.mark.parametrize("source", ["LLP", "AudioSet", "FSD50K"])
@settings(max_examples=100)
@given(data=st.data(), changes=edits)
def test_mangled_annotations(shared, scratch, source, data, changes):
    folder, real = scratch / source, shared / "data" / "labels" / source
    files = sorted(x for x in real.rglob("*.?sv"))
    victim = data.draw(st.sampled_from(files))
    (folder / "media").mkdir(parents=True, exist_ok=True)
    for file in files:
        lines = file.read_bytes().splitlines(keepends=True)
        content = b"".join(lines if len(lines) < 600 and "class" in file.name else lines[:12])
        (folder / file.name).write_bytes(mangled(content, changes) if file == victim else content)
    try:
        assert SOURCES[source.lower()].list_entries(folder / "media", folder) is not None
    except MACSError as error:
        assert source in str(error) or victim.name in str(error)
