"""`prepare` on the user's own folders and tables."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from macs_core import Recording
from macs_core.pictures import read_frame, read_image
from support.disk import contents, room_for
from support.sounds import noise, pitch, tone
from support.videos import grey_of, write_picture, write_sound, write_video
from training.data.manifest import Manifest


def clips(folder):
    return {clip.id: clip for clip in Manifest.load(folder).clips}


def hertz(clip):
    return round(pitch(Recording.from_file(clip.audio, 16_000).samples, 16_000))


@pytest.mark.parametrize("suffix", [".mp4", ".MOV", ".mkv", ".ts"])
def test_a_long_video_is_cut_with_each_picture_from_its_own_sound(train, tmp_path, suffix):
    sound = torch.cat([tone(x, 10) for x in (300, 600, 900)])
    write_video(tmp_path / f"walk{suffix}", [60] * 10 + [120] * 10 + [180] * 10, sound)
    train("prepare", tmp_path, tmp_path / "out")
    found = list(clips(tmp_path / "out").values())
    assert [hertz(clip) for clip in found] == [300, 600, 900]
    assert [grey_of(clip.image) for clip in found] == pytest.approx([60, 120, 180], abs=4)
    assert {(clip.split, clip.fold) for clip in found} == {("train", 1)}


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv"])
def test_frames_come_from_the_time_asked_for(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", list(range(20, 220, 20)))
    frames = [read_frame(path, seconds) for seconds in (9.5, 0.0, 4.5, 2.6, 60)]
    greys = [frame.getpixel((80, 64))[0] for frame in frames]
    assert greys == pytest.approx([200, 20, 100, 60, 200], abs=4)


def test_a_link_to_a_folder_above_lists_no_file_twice(train, tmp_path):
    write_sound(tmp_path / "media" / "walks" / "a.wav")
    write_sound(tmp_path / "elsewhere" / "b.wav", 999)
    (tmp_path / "media" / "walks" / "up").symlink_to(tmp_path / "media")
    (tmp_path / "media" / "more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "back").symlink_to(tmp_path / "media")
    train("prepare", tmp_path / "media", tmp_path / "out")
    assert clips(tmp_path / "out").keys() == {"walks/a.wav", "more/b.wav"}


def test_a_disk_that_fills_leaves_no_manifest_and_no_part_of_a_clip(train, tmp_path):
    video, output = write_video(tmp_path / "walk.mp4", [90]), tmp_path / "out"
    with room_for(30_000):  # for its frame, and not its sound
        assert f"Could not write to {output}" in train("prepare", video, output, status=1).stderr
    kept = contents(output)
    assert [name[-4:] for name in kept] == [".jpg"]
    train("prepare", video, output)
    assert len(clips(output)) == 1 and kept.items() < contents(output).items()


def test_pictures_are_read_as_a_viewer_shows_them(tmp_path):
    upright = read_frame(write_video(tmp_path / "phone.mp4", [90], rotation=-90), 0)
    assert upright.size == (128, 160) and upright.getpixel((124, 4))[0] > 240  # turned clockwise
    assert read_frame(write_video(tmp_path / "dvd.mp4", [90], aspect=2), 0).size == (
        320,
        128,
    )
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (30, 20)).save(tmp_path / "photo.jpg", exif=exif)
    assert read_image(tmp_path / "photo.jpg").size == (20, 30)
    Image.new("RGBA", (2, 2)).save(tmp_path / "clear.png")
    assert read_image(tmp_path / "clear.png").getpixel((0, 0)) == (255, 255, 255)
    Image.fromarray(np.full((2, 2), 0x4000, np.uint16)).save(tmp_path / "deep.png")
    assert read_image(tmp_path / "deep.png").getpixel((0, 0)) == (64, 64, 64)


def test_a_folder_of_pairs(train, tmp_path):
    pairs = {
        "Dog é.WAV": "dog é.jpg",
        "audio/rain.flac": "image/rain.png",
        "a/1.wav": "a/1.png",
        "b/1.wav": "b/1.png",
    }
    for number, (sound, picture) in enumerate(pairs.items()):
        write_sound(tmp_path / sound, 200 + number)
        write_picture(tmp_path / picture)
    write_sound(tmp_path / "c/1.wav")
    write_sound(tmp_path / "audio/film.wav", 700)
    write_video(tmp_path / "video/film.mp4", [100])
    (tmp_path / "image/rain.txt").write_text("a wet\nstreet\n", encoding="utf-8-sig")
    for _ in range(2):  # what it wrote is not taken for the user's media
        result = train("prepare", tmp_path, tmp_path, "--overwrite").json
    found = clips(tmp_path)
    assert (result["clips"], result["skipped"]) == (6, {})
    assert all(found[sound].image == tmp_path / picture for sound, picture in pairs.items())
    assert found["c/1.wav"].image is None and found["audio/rain.flac"].caption == "a wet street"
    assert grey_of(found["audio/film.wav"].image) == pytest.approx(100, abs=4)
    assert "--overwrite" in train("prepare", tmp_path, tmp_path, status=1).stderr


def test_only_what_belongs_together_is_paired(train, tmp_path):
    write_video(tmp_path / "monday" / "001.mp4", [90])
    write_sound(tmp_path / "tuesday" / "001.wav")
    write_picture(tmp_path / "rain.jpg")
    for suffix in ("wav", "flac"):
        write_sound(tmp_path / f"rain.{suffix}")
    write_video(tmp_path / "short.mp4", [90] * 3)
    write_sound(tmp_path / "short.wav", 500, 20)
    write_sound(tmp_path / "photo.wav")
    write_video(tmp_path / "tile.mp4", [90], tone(0, 0)).rename(tmp_path / "photo.HEIC")
    assert train("prepare", tmp_path, tmp_path / "out").json["skipped"] == {
        "missing": 1,
        "unreadable": 1,
    }
    found = clips(tmp_path / "out")
    assert found["monday/001.mp4"].image and not found["tuesday/001.wav"].image
    assert found["rain.wav"].group == found["rain.flac"].group and "short.wav#1" in found
    found["monday/001.mp4"].image.unlink()
    kept = Manifest.load(tmp_path / "out").require("all", pictures=True)
    assert {clip.id for clip in kept} == {"rain.wav", "rain.flac"}  # the two frames were alike
    assert train("prepare", tmp_path / "short.mp4", tmp_path / "one").json["clips"] == 1


def test_bad_media_is_skipped_counted_and_listed(train, tmp_path):
    media = tmp_path / "media"
    good = write_video(media / "good.mp4", [0] * 6 + [90] * 14, torch.cat([noise(9), tone(0, 11)]))
    write_video(media / "mute.mp4", [90], tone(0, 0))
    (media / "cut.mp4").write_bytes(good.read_bytes()[:500])
    (media / "empty.mov").touch()
    write_picture(media / "alone.png")
    write_picture(media / "good.jpg")  # a thumbnail
    write_sound(media / "pair.wav")
    (media / "pair.png").write_text("no picture")
    result = train("prepare", media, tmp_path / "out").json
    assert result["skipped"] == {"missing": 1, "silent": 1, "unreadable": 4}
    listed = (tmp_path / "out" / "skipped.txt").read_text()
    for line in ("silent: good.mp4#2", "mute.mp4: has no audio track", "empty.mov: empty file"):
        assert line in listed
    (clip,) = clips(tmp_path / "out").values()
    assert grey_of(clip.image) == pytest.approx(90, abs=4)  # not the black frame in its middle


def test_copies_of_a_video_stay_on_one_side_and_the_folder_can_move(train, tmp_path):
    for number in range(6):
        video = write_video(tmp_path / "media" / f"{number}.mp4", [50 + number])
        shutil.copy(video, video.with_stem(f"copy of {number}"))
    train("prepare", tmp_path / "media", tmp_path / "out")
    shutil.rmtree(tmp_path / "media")
    found = clips((tmp_path / "out").rename(tmp_path / "moved"))
    for number in range(6):
        original, copy = found[f"{number}.mp4"], found[f"copy of {number}.mp4"]
        assert (original.split, original.fold) == (copy.split, copy.fold)
        assert original.audio.is_file() and original.image.is_file()


def test_a_table_of_clips(train, tmp_path):
    write_sound(tmp_path / "sounds" / "Dog.wav", 300)
    write_sound(tmp_path / "sounds" / "cat.flac", 500)
    write_video(
        tmp_path / "film.mp4", [40, 40, 200, 200], torch.cat([tone(x, 2) for x in (7e2, 9e2)])
    )
    (tmp_path / "clips.csv").write_text(
        "My clips\n\nFilename;Label;Split;Start;End\nSOUNDS\\dog.WAV;dog_bark, rain;Train\n"
        "cat;cat;Validation\nfilm.mp4;;test;2,0;0:04\nfilm.mp4;;test;0;2\nfilm.mp4;;test;9;10\n"
        ";;;;\ngone.wav;x;train\n"
    )
    assert train("prepare", tmp_path / "clips.csv", tmp_path / "out").json["skipped"] == {
        "missing": 2
    }
    found = list(clips(tmp_path / "out").values())
    assert [(hertz(x), x.labels, x.split) for x in found] == [
        (300, ("dog bark", "rain"), "train"),
        (500, ("cat",), "val"),
        (900, (), "test"),
        (700, (), "test"),
    ]
    assert [grey_of(x.image) for x in found[2:]] == pytest.approx([200, 40], abs=4)


def test_the_real_table_of_sounds(train, shared, tmp_path):
    result = train("prepare", shared / "data" / "sounds" / "clips.csv", tmp_path).json
    assert (result["listed"], result["clips"], result["with_labels"]) == (1466, 1466, 1466)
    assert result["splits"].keys() == {"train", "val"}
