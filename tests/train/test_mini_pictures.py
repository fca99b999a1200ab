"""The miniature's pictures, their words and their judge."""

from itertools import combinations

import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageFilter
from transformers import CLIPTokenizer

from macs_core import mini
from training.mini.judge import FOUND, found, judge
from training.mini.pictograms import PAPER, SIDE, phrases, pictogram
from training.mini.pictures import CANVAS, CELL, caption, random_picture
from training.mini.takes import take
from training.mini.words import LENGTH, write_tokenizer


def paper():
    return Image.new("RGB", (CANVAS, CANVAS), PAPER)


def test_the_judge_is_right_on_true_pictures():
    random, places, counts = torch.Generator().manual_seed(0), set(), set()
    for _ in range(500):
        sounds, picture = random_picture(random)
        sightings = judge(picture)
        best = sightings[: len(sounds)]
        assert {x.sound for x in best} == set(sounds) and sightings[len(sounds)].score < FOUND
        assert all(max(abs(a.x - b.x), abs(a.y - b.y)) >= SIDE for a, b in combinations(best, 2))
        places |= {(x.x, x.y) for x in best}
        counts.add(len(sounds))
    assert counts == {1, 2, 3} and len(places) == ((CANVAS - SIDE) // CELL + 1) ** 2


@given(st.sampled_from(mini.SOUNDS), st.integers(0, 64), st.integers(0, 64))
def test_the_judge_places_a_blurred_pictogram_anywhere(sound, x, y):
    picture = paper()
    picture.paste(pictogram(sound), (x, y))
    best = judge(picture.filter(ImageFilter.GaussianBlur(0.7)))[0]
    assert (best.sound, best.x, best.y) == (sound, x + SIDE // 2, y + SIDE // 2)
    assert best.score > FOUND


def test_the_judge_finds_nothing_in_paper_noise_or_blots():
    noise = torch.randint(256, (CANVAS, CANVAS, 3), generator=torch.Generator().manual_seed(0))
    assert not found(paper()) and not found(Image.fromarray(noise.byte().numpy()))
    for sound in mini.SOUNDS:
        blot = paper()
        blot.paste(pictogram(sound).resize((1, 1)).resize((SIDE, SIDE)), (30, 30))
        assert not found(blot)


def test_each_word_is_one_token_and_the_shipped_tokenizer_agrees(tmp_path):
    tokenizer, random = write_tokenizer(tmp_path), torch.Generator().manual_seed(0)
    shipped = CLIPTokenizer.from_pretrained(mini.FOLDER / "generator" / "tokenizer")
    for text in (phrase for sound in mini.SOUNDS for phrase in phrases(sound)):
        assert tokenizer.tokenize(text.upper()) == [f"{word}</w>" for word in text.split()]
    for _ in range(50):
        text = caption(random_picture(random)[0], random)
        assert tokenizer(text).input_ids == shipped(text).input_ids
        assert len(tokenizer(text).input_ids) <= LENGTH


@given(st.lists(st.sampled_from(mini.SOUNDS), min_size=6, max_size=6), st.integers(0, 999))
def test_a_take_draws_no_muted_sound_and_each_held_one_on_its_side(names, seed):
    made = take(names, sorted(set(names[:2])), torch.Generator().manual_seed(seed))
    drawn = {sound for sound, _ in made.drawn}
    assert drawn and drawn.isdisjoint(x for x, g in zip(names, made.gains, strict=True) if not g)
    assert all(made.prompt in phrases(sound) for sound in drawn - set(names))
    for side, (held, mask) in enumerate(zip(made.held, made.masks, strict=True)):
        for sound, (x, y) in made.drawn:
            if sound in names and held[names.index(sound)]:
                assert mask[y // CELL : (y + SIDE) // CELL, x // CELL : (x + SIDE) // CELL].all()
                assert phrases(sound)[0] in made.captions[side]
                assert phrases(sound)[0] not in made.captions[1 - side]
