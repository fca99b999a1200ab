"""Tables, manifests, splits and config files."""

import contextlib
import csv
import io
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from macs_core import MACSError
from macs_core.tables import Row, read_table
from training.cli import main
from training.data import splits
from training.data.manifest import Clip, Manifest

COLUMNS = {"file": ("path",), "labels": ()}


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("tables") / "a"


def read(path, content):
    path.write_bytes(content)
    return [(row["file"], row["labels"]) for row in read_table(path, COLUMNS, ["file"])]


cells = st.text('ab é犬,;\t|"\n', min_size=1, max_size=8).map(lambda text: f"x{text}y")


@given(
    st.lists(st.tuples(cells, cells), min_size=1, max_size=4),
    st.sampled_from(",;\t|"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([[], [["My clips, 2026"], []], [["sep=;"]], [["File"], ["", ""]]]),
    st.sampled_from([("file", "labels"), (" FILE ", "Labels"), ("# Path", "labels")]),
)
def test_a_table_reads_the_same_however_it_was_saved(
    scratch, rows, delimiter, ending, encoding, titles, header
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=csv.QUOTE_ALL)
    writer.writerows([*titles, header, *rows[:1], [], ["", "", ""], header, *rows[1:], []])
    assert read(scratch, text.getvalue().encode(encoding)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,labels\na,b", "no header row with the columns file"),
        (b"", "no header row"),
        (b"file,labels\na,dog,rain", "line 2: has more cells than the header"),
        (b'file,labels\na,"dog\nb,rain\n', "line 2: a quote is never closed"),
        (b'file,labels\na,"dog\nb,rain', "line 2: a quote is never closed"),
        (b'file,labels\na,"dog\nb,"rain"\n', "line 2: a quote is never closed"),
        (b"file,labels\ncaf\xe9.wav,b", "not UTF-8"),
        (b"file,labels,Labels\na,b,c", "two columns are called labels"),
    ],
)
def test_an_ambiguous_table_gets_its_cause(scratch, content, message):
    with pytest.raises(MACSError, match=message):
        read(scratch, content)


@given(st.binary(max_size=40) | st.text('a,"\n\r\0;', max_size=20).map(str.encode))
def test_any_table_is_read_or_refused(scratch, junk):
    with contextlib.suppress(MACSError):
        assert all(isinstance(file, str) for file, _ in read(scratch, b"file,labels\n" + junk))


def test_times():
    seconds = [
        Row("", {"t": text}).seconds("t")
        for text in ("", "1.5", "1,5", "1:02", "1:00:01.5", "5E-01")
    ]
    assert seconds == [0, 1.5, 1.5, 62, 3601.5, 0.5]
    for text in ("-1", "nan", "soon", "1,234.5"):
        with pytest.raises(MACSError, match="line 3: t is"):
            Row("line 3", {"t": text}).seconds("t")


def clip(number, group, origin=None, **others):
    return Clip(str(number), Path("a"), f"video {group}", origin or f"file {number}", **others)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 60)), min_size=1), st.integers(0, 9))
def test_no_video_is_on_both_sides(rows, seed):
    clips = [clip(n, group, f"file {origin}") for n, (group, origin) in enumerate(rows)]
    assigned = splits.assign(clips, seed, keep_splits=False)
    for name in ("group", "origin"):
        sides = {(getattr(x, name), x.split, x.fold) for x in assigned}
        assert len(sides) == len({getattr(x, name) for x in assigned})
    assert any(x.split == "train" for x in assigned)
    assert splits.assign(clips[::-1], seed, keep_splits=False) == assigned[::-1]


def test_splits_are_even_and_seeded():
    clips = [clip(n, n // 2) for n in range(1000)]
    first, second = (splits.assign(clips, seed, keep_splits=False) for seed in (0, 1))
    assert Counter(x.split for x in first) == {"train": 900, "test": 100}
    assert Counter(x.fold for x in first) == dict.fromkeys(range(1, 6), 200)
    assert first != second
    manifest = Manifest(Path(), "csv", first)
    assert set(manifest.select("fold-2")) ^ set(manifest.select("not-fold-2")) == set(first)


def test_given_splits_that_divide_a_recording_are_refused():
    with pytest.raises(MACSError, match=r"0 is in train and 1 in test.*--resplit"):
        splits.assign([clip(0, 0), clip(1, 0, split="test")], 0, keep_splits=True)


@given(st.data())
def test_a_damaged_manifest_is_read_or_refused(data_file, scratch, data):
    content = bytearray(data_file.read_bytes())
    at = data.draw(st.integers(0, len(content) - 1))
    content[at : at + data.draw(st.integers(0, 30))] = data.draw(
        st.sampled_from([b"", b"null", b"[", b"\xff", b"\n", b'","', b"1e999"])
    )
    scratch.write_bytes(content)
    with contextlib.suppress(MACSError):
        assert all(isinstance(x.audio, Path) for x in Manifest.load(scratch).clips)


@pytest.fixture(scope="module")
def data_file(data):
    return data / "manifest.jsonl"


def test_a_newer_manifest_asks_for_an_update(scratch):
    scratch.write_text('{"kind": "manifest", "format_version": 2, "source": "csv"}')
    with pytest.raises(MACSError, match="Update"):
        Manifest.load(scratch)


def settings(step, *options):
    with main.make_context("training", [step]) as parent:
        arguments = [".", "-o", "out", *map(str, options)]
        return main.commands[step].make_context(step, arguments, parent).params


def test_defaults_are_the_papers():
    wanted = {"separator": (10, 1e-3, 16, 0.1, 0.01), "adapter": (15, 1e-4, 16, 0.1, 0.01)}
    for step, values in wanted.items():
        found = settings(step)
        assert (
            tuple(found[x] for x in ("epochs", "lr", "batch_size", "warmup", "weight_decay"))
            == values
        )


def test_flags_override_sections_which_override_the_top(scratch):
    text = "adapter:\n  LR: 1e-5\n  flip: no\n  micro-batch: 4\nlr: 0.5\nepochs: 2\nseed: 7\n"
    text += "separator:\n  level_widths: [8, 16]\nevaluate:\n  metrics: FID, kid\nprepare:\n"
    scratch.write_text(text, encoding="utf-16")
    found = settings("crossval", "--epochs", 3, "--config", scratch, "--config", "8GB")
    wanted = {"lr": 1e-5, "flip": False, "epochs": 3, "seed": 7, "metrics": ("fid", "kid")}
    assert found.items() >= (wanted | {"micro_batch": 1, "gradient_checkpointing": True}).items()
    found = settings("separator", "--config", scratch)
    assert (found["lr"], found["level_widths"]) == (0.5, (8, 16))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("epoch: 3", "line 1: training has no setting epoch. Did you mean epochs?"),
        ("separator:\n  flip: no", "line 2: separator has no setting flip"),
        ("lr: 1\nlr: 2", "line 2: lr is given twice"),
        ("epochs: 2.5", "'2.5' is not a valid"),
        ("lr: .nan", "is not a"),
        ("lr = 1", "expected lines of the form"),
        ("lr: [", "cannot be read as YAML"),
        ("lr: &a [*a]", "must be a value"),
    ],
)
def test_a_bad_config_gets_its_cause(train, scratch, tmp_path, text, message):
    scratch.write_text(text)
    assert message in train("adapter", tmp_path, tmp_path, "--config", scratch, status=2).stderr
