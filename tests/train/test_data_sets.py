"""`prepare` on the paper's data sets, with their real annotation files and made-up media."""

import shutil

import pytest
import torch

from support.sounds import tone
from support.videos import grey_of, write_picture, write_sound, write_video
from training.data.manifest import Manifest

CLOCK = list(range(20, 220, 20))  # second i has grey 20 * (i + 1)


@pytest.fixture
def prepare(train, shared, tmp_path):
    (tmp_path / "media").mkdir()

    def prepare(source, annotations="", status=0):
        options = ["--source", source, "--annotations", shared / "data" / "labels" / annotations]
        result = train(
            "prepare", tmp_path / "media", tmp_path / "out", *options, status=status
        ).json
        found = [] if status else Manifest.load(tmp_path / "out").clips
        return result, {clip.id: clip for clip in found}

    return prepare


def second(clip):
    return round(grey_of(clip.image) / 20) - 1


def test_llp_lists_its_multi_label_clips(prepare, tmp_path):
    result, _ = prepare("llp", "LLP", status=1)
    assert (result["listed"], result["skipped"]) == (7202, {"missing": 7202})
    assert len((tmp_path / "out" / "skipped.txt").read_text().splitlines()) == 7202


def test_llp_under_each_downloaders_names(prepare, tmp_path):
    media = tmp_path / "media"
    write_video(media / "video" / "KSRjje7GH44.mp4", CLOCK, tone(300, 10))  # 2 at 0 and 7
    write_video(media / "McVcuryKUp4_160_170.mkv", CLOCK, tone(400, 10))  # 2 at 0 only
    whole = torch.cat([tone(100, 20), tone(500, 10), tone(100, 5)])
    write_video(media / "A dog [BjCEufrlXm4].mp4", [250] * 20 + CLOCK + [250] * 5, whole)
    write_sound(media / "audio" / "7nSYwyaP4QE.wav")
    picture = write_picture(media / "image" / "7nSYwyaP4QE_frame_3.jpg")
    write_video(media / "MVWVECUju4w.mp4", CLOCK)  # one label
    write_video(media / "GN3k_CvthEg_10_20.mp4", CLOCK)  # another part of that video
    result, clips = prepare("llp")
    assert (result["listed"], result["clips"]) == (7202, 4)
    frames = [second(clips[x]) for x in ("KSRjje7GH44_60", "McVcuryKUp4_160", "BjCEufrlXm4_20")]
    assert frames == [7, 0, 4]
    assert clips["BjCEufrlXm4_20"].labels == ("Speech", "Dog")
    assert clips["BjCEufrlXm4_20"].audio.stat().st_size == pytest.approx(640_000, abs=100)
    assert clips["7nSYwyaP4QE_50"].image == picture


def test_audioset(prepare, tmp_path):
    media = tmp_path / "media"
    write_video(media / "s9d-2nhuJCQ_30000.mp4", CLOCK)
    write_video(media / "Y--4gqARaEJE.mp4", CLOCK, tone(300, 10))
    write_video(media / "--BfvyPmVMo_000020.mp4", [0] * 10)
    write_video(media / "--U7joUcTCo.mp4", CLOCK, size=(96, 64))
    result, clips = prepare("audioset", "AudioSet")
    assert (result["skipped"]["dark"], result["skipped"]["tiny"], result["clips"]) == (1, 1, 2)
    assert clips["--4gqARaEJE_0"].labels == ("Domestic animals, pets", "Squeak", "Dog", "Animal")
    assert clips["s9d-2nhuJCQ_30"].labels[0] == "Music"
    assert second(clips["s9d-2nhuJCQ_30"]) == 5  # seconds 5 to 8 have four events


def test_audiosets_files_as_a_spreadsheet_saves_them(train, tmp_path):
    rows = [
        "# YTID; start_seconds; end_seconds; positive_labels;",
        'abcdefghijk;0;10;" ""/m/a";"/m/b"""',
    ]
    (tmp_path / "Eval_Segments.csv").write_text("\n".join(rows))
    (tmp_path / "mid_to_display_name.tsv").write_bytes(b'/m/a\t"Hoot, toot"\r/m/b\tOwl\r')
    write_sound(tmp_path / "abcdefghijk.wav")
    train("prepare", tmp_path, tmp_path, "--source", "audioset")
    assert Manifest.load(tmp_path).clips[0].labels == ("Hoot, toot", "Owl")


def test_landscape(prepare, train, tmp_path):
    for number, name in enumerate(
        ["00wUFSUwR-g#373#383", "CI0jX5TMs0Q#457#467", "00wUFSUwR-g#1#11"]
    ):
        write_video(tmp_path / "media" / "train" / "fire_crackling" / f"{name}.mp4", [50 + number])
    result, clips = prepare("landscape", "Landscape")
    assert result["listed"] == 39
    assert [clip.labels for clip in clips.values()] == [("explosion",), ("fire crackling",)]
    train("prepare", tmp_path / "media", tmp_path / "unlisted", "--source", "landscape")
    first, second, third = Manifest.load(tmp_path / "unlisted").clips
    assert first.group == second.group != third.group and third.labels == ("fire crackling",)


def test_fsd50k(prepare, train, shared, tmp_path):
    write_sound(tmp_path / "media" / "FSD50K.dev_audio" / "64760.wav", 300, 25)
    write_sound(tmp_path / "media" / "FSD50K.eval_audio" / "37199.wav", 400)
    result, clips = prepare("fsd50k", "FSD50K")
    assert [(x.labels, x.split, x.image) for x in clips.values()] == [
        (("electric guitar",), "train", None),
        (("electric guitar",), "test", None),
    ]
    assert result["skipped"] == {"missing": result["listed"] - 2}
    truth = shared / "data" / "labels" / "FSD50K" / "FSD50K.ground_truth"
    shutil.copytree(truth, tmp_path / "media" / truth.name)
    train("prepare", tmp_path / "media", tmp_path / "truth", "--source", "FSD50K")
    labels = Manifest.load(tmp_path / "truth").clips[0].labels
    assert labels == ("electric guitar", "guitar", "plucked string instrument", "music")


def test_missing_annotations_are_named(train, tmp_path):
    result = train("prepare", tmp_path, tmp_path / "out", "--source", "llp", status=1)
    assert "has no AVVP_dataset_full.csv" in result.stderr
