"""`mini build` and `mini score`."""

import csv
import json
from dataclasses import replace

import pytest
from accelerate.state import AcceleratorState
from click.testing import CliRunner
from PIL import Image

from macs_core import MACS, MACSError, MACSPipeline, mini
from macs_core.files import visible_files
from macs_core.weights import names
from macs_core.weights.store import read
from support.device import DEVICE, TRAINING_FLAGS
from support.videos import write_sound
from training import provenance
from training.cli import main
from training.mini import trials
from training.mini.build import build
from training.mini.judge import found
from training.mini.recipe import Recipe
from training.mini.recordings import Listed, hold_out, read_clips
from training.mini.scenes import write_scenes
from training.settings import BuildSettings


def run(*arguments, status=0):
    result = CliRunner().invoke(main, ["mini", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Of each sound, two free clips to train on, one that is not free, and one to score."""
    folder = tmp_path_factory.mktemp("clips é")
    kinds = [("train", "CC0"), ("train", "CC BY 4.0"), ("train", "CC BY-NC 4.0"), ("val", "CC0")]
    rows = ["file,labels,split,licence,credit"]
    for number, (sound, kind) in enumerate((x, y) for x in mini.SOUNDS for y in kinds):
        write_sound(folder / f"{number}.wav", 200 + 90 * number, 1.0)
        rows.append(f"{number}.wav,{sound},{','.join(kind)},maker {number}")
    (folder / "clips.csv").write_text("\n".join([*rows, "gone.wav,piano,train,CC0,"]))
    return folder / "clips.csv"


@pytest.fixture(scope="module")
def brief():
    full = Recipe()
    loops = {
        x: replace(getattr(full, x), epochs=1) for x in ("clap", "vae", "stems", "adapter", "desk")
    }
    loops["unet"] = tuple(replace(x, epochs=1) for x in full.unet)
    separator = replace(full.separator, epochs=2, review_epochs=0, level_widths=(4,))
    counts = {
        "excerpts": 32,
        "vae_pictures": 4,
        "unet_pictures": 16,
        "stem_mixtures": 2,
        "scenes": 8,
        "takes": 8,
    }
    return replace(full, **loops, **counts, separator=separator)


@pytest.fixture(scope="module")
def built(table, brief, tmp_path_factory):
    AcceleratorState._reset_state(reset_partial_state=True)
    output = tmp_path_factory.mktemp("build")
    build(table, output, BuildSettings(cpu=True), brief)
    return output


def test_a_build_gives_the_shipped_files_and_draws(built, storm):
    assert {*visible_files(built / "models"), "README.md"} == set(visible_files(mini.FOLDER))
    assert MACSPipeline(MACS(built / "models", device=DEVICE))(storm, steps=2).size == (96, 96)


def test_a_build_uses_and_credits_only_free_clips_of_train(built, table):
    clips = [x.clip for x in read_clips(table, "all")]
    free = [clip for clip in clips if int(clip.audio.stem) % 4 < 2]
    for name, kind in ((names.CLAP, "clap"), (names.SEPARATOR, "separator")):
        assert provenance.overlap(built / "models" / name, kind, free)["clips"] == 20
        assert provenance.overlap(built / "models" / name, kind, clips)["clips"] == 20
    credits = (built / "models" / "CREDITS.txt").read_text().splitlines()[3:]
    assert len(credits) == 20 and "maker 1 | CC BY 4.0 | 1.wav" in credits


def test_a_second_build_trains_nothing_again(built, table, brief):
    def times():
        return {x: x.stat().st_mtime_ns for x in built.glob("*/runs/*/checkpoint.safetensors")}

    before = times()
    AcceleratorState._reset_state(reset_partial_state=True)
    build(table, built, BuildSettings(cpu=True), brief)
    assert len(before) == 8 and times() == before


def test_the_unseparated_variant_hears_the_mixture_as_its_one_source(built, table, brief, storm):
    AcceleratorState._reset_state(reset_partial_state=True)
    models = build(table, built, BuildSettings(cpu=True, variant="unseparated"), brief)["models"]
    embeddings = MACS(models, device=DEVICE).embed(storm)
    assert embeddings.sources[0].tolist() == [pytest.approx(embeddings.mixture[0], abs=1e-4)]


def test_a_stage_names_the_one_that_it_needs(table, tmp_path):
    result = run("build", table, "-o", tmp_path, "--stages", "unet", *TRAINING_FLAGS, status=1)
    assert "Run the stage vae first" in result.stderr


def test_a_scenes_picture_shows_its_sounds_and_what_its_caption_adds(table, tmp_path):
    clips = [x.clip for x in read_clips(table, "val")]
    scenes = write_scenes(clips, 40, 0.4, 0, tmp_path).clips
    for scene in scenes:
        shown = found(Image.open(scene.image))
        assert shown >= set(scene.labels) and len(shown) == len(scene.labels) + bool(scene.caption)
    assert {len(x.labels) for x in scenes} == {1, 2, 3} and any(x.caption for x in scenes)


@pytest.mark.parametrize(
    ("licence", "free"),
    [
        *((x, True) for x in ("CC0", "cc0 1.0", "CC-BY-4.0", "Public Domain", "CC BY 3.0")),
        ("CC BY 3.0 (original recording: CC0)", True),
        ("CC BY 3.0 (original recording: CC Sampling+)", False),
        *((x, False) for x in ("", "CC BY-SA 4.0", "CC BY-NC", "cc-by-nd", "not public domain")),
    ],
)
def test_licences(licence, free):
    assert Listed(None, "", licence, "").is_free == free


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_clips(table):
    with table.open() as file:
        header, *rows = csv.reader(file)
    lines = [["My clips"], [], [x.title() for x in header]]
    lines += [[file, *(f"{x.upper()}." for x in rest)] for file, *rest in reversed(rows)]
    saved = table.with_name("saved.csv")
    saved.write_text("\r\n".join(map(";".join, lines)), "utf-8-sig")
    assert [x.clip for x in read_clips(saved, "Validation")] == [
        x.clip for x in read_clips(table, "val")
    ]
    with pytest.raises(MACSError, match="no clip in the split test"):
        read_clips(table, "test")


def test_held_out_recordings_are_whole_and_of_every_sound(shared):
    clips = hold_out([x.clip for x in read_clips(shared / "data/sounds/clips.csv", "train")])
    sides = [{x.group for x in clips if x.split == split} for split in ("train", "val")]
    assert sides[0].isdisjoint(sides[1]) and 3 < len(sides[0]) / len(sides[1]) < 5
    assert {x.labels[0] for x in clips if x.split == "val"} == set(mini.SOUNDS)


def test_pairs_are_distinct_of_two_classes_and_at_equal_level(table):
    singles = trials.singles([x.clip for x in read_clips(table, "all")], MACS("mini"), 0)
    pairs = trials.pairs(singles, 10_000, 0)
    assert len({x.seed for x in pairs}) == len(pairs) == 40 * 36 // 2
    for pair in pairs[:20]:
        assert len(set(pair.sounds)) == 2
        assert float(pair.parts[0].std() / pair.parts[1].std()) == pytest.approx(1, rel=1e-4)


def test_the_shipped_miniature_meets_its_targets(shared, tmp_path):
    table = shared / "data" / "sounds" / "clips.csv"
    options = ["--split", "val", "--sheet", tmp_path, *TRAINING_FLAGS, "--json"]
    result = json.loads(run("score", table, *options).stdout)
    print(result)
    assert (result["singles"], result["pairs"], result["seen_in_training"]) == (80, 400, 0)
    assert result["single_recall"] >= 0.75
    assert result["pair_recall"] >= 0.6
    assert result["si_sdr_gain"] >= 8
    assert Image.open(result["sheet"]).width > 1000


def test_the_shipped_miniature_saw_only_free_clips_of_train_and_credits_them(shared):
    table = shared / "data" / "sounds" / "clips.csv"
    free = [x for x in read_clips(table, "train") if x.is_free]
    allowed = set(provenance.describe("", [x.clip for x in free], None, "")["seen"])
    for file, kind in (
        (names.CLAP, "clap"),
        (names.SEPARATOR, "separator"),
        (names.adapter_file("mini"), "adapter"),
    ):
        record = read(mini.FOLDER / file, kind).training
        assert record["complete"] and set(record["seen"]) == allowed
    credits = (mini.FOLDER / "CREDITS.txt").read_text(encoding="utf-8")
    assert all(x.credit in credits for x in free)
