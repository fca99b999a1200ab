"""Vocabularies, and naming sources from them."""

import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from macs_core import MACS, MACSError, Recording, mini, mix, prompts
from macs_core.desk import vocabulary
from macs_core.embeddings import Term
from macs_core.ranking import NEAR_SILENT_DB, ranked
from support.device import DEVICE
from support.sounds import noise

CLEAN = (Term("barking", "a dog"), Term("café noise", "cups, saucers"), Term("rain", "rain"))


def test_our_vocabularies(models):
    macs = MACS(models)
    assert 280 <= len(macs.vocabulary()) <= 320 and Term("barking", "a dog") in macs.vocabulary()
    assert Term("disco", "a mirror ball") in macs.vocabulary("Music")
    assert tuple(term.label for term in MACS("mini").vocabulary()) == mini.SOUNDS
    with pytest.raises(MACSError, match="no file, and not everyday or music"):
        macs.vocabulary("words.txt")


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("a.txt", "utf-8", "barking = a dog\ncafé noise = cups, saucers\nrain"),
        ("a.md", "utf-8", "```text\nbarking = a dog\ncafé noise = cups, saucers\nrain\n```"),
        (
            "a",
            "utf-16",
            '# Mine\r\n\r\n"Barking" → "a dog"\r\n CAFÉ  noise->cups, saucers\r\nrain=\r\n',
        ),
        (
            "a.CSV",
            "utf-8-sig",
            "My sounds\n\nLooks like;Sound\na dog;barking\ncups, saucers;café noise\n;Rain",
        ),
        ("a.txt", "utf-8", 'label\tphrase\nbarking\ta dog\ncafé noise\t"cups, saucers"\nrain\t'),
    ],
)
def test_a_vocabulary_as_users_save_it(tmp_path, name, encoding, text):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert vocabulary.read(tmp_path / name) == CLEAN


def test_one_line_is_a_list():
    assert [term.label for term in vocabulary.parse("dog, rain; Dog,")] == ["dog", "rain"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("barking, a dog\nrain, a street", "line 1: .* could be several sounds"),
        ("rain = a street\nRain = a field", "line 2: Rain already has another phrase"),
        ("barking = a dog, meowing = a cat", "one sound on each line"),
        ("# nothing\n", "has no sounds"),
        ("= a dog", "needs a sound's name"),
        ("x" * 301, "at most 300"),
        ("\n".join(map(str, range(10_001))), "more than 10,000"),
    ],
    ids=range(7),
)
def test_an_unclear_vocabulary_is_explained(text, cause):
    with pytest.raises(MACSError, match=cause):
        vocabulary.parse(text)


@given(st.text('ab =→,;#"\t\r\n-> ', max_size=40))
def test_any_text_gives_terms_or_a_message(text):
    try:
        terms = vocabulary.parse(text)
    except MACSError as error:
        assert "vocabulary" in str(error)
    else:
        assert terms and all(term.label.strip() and term.phrase for term in terms)


def test_the_text_tower_loads_only_for_new_words(tmp_path, storm):
    folder = shutil.copytree(mini.FOLDER, tmp_path / "models")
    embeddings = MACS(folder).embed(storm)

    def name(text):
        macs = MACS(folder)
        return macs.name(embeddings, vocabulary.parse(text)).names, "clap_text" in vars(macs)

    names, loaded = name("rain, dog, secret")
    assert loaded and name("dog, rain, secret") == (names, False)
    assert name("rain, fire")[1] and not name("fire, dog")[1]
    (cache,) = (folder / ".words").iterdir()
    assert b"secret" not in cache.read_bytes()
    cache.write_bytes(cache.read_bytes()[:100])
    assert name("rain, dog, secret") == (names, True)


def test_a_near_silent_source_is_never_named(storm):
    macs = MACS("mini", device=DEVICE)
    embeddings = macs.embed(storm)
    embeddings.sources[0, :2] = macs.clap_text(["rain"])
    embeddings.levels[0, :2] = torch.tensor([NEAR_SILENT_DB - 1, NEAR_SILENT_DB + 1])
    named = macs.name(embeddings)
    names = {source.index: source.name for source in ranked(named)[0]}
    assert (names[0], names[1]) == (None, Term("rain", "the rain"))
    assert not mix(named, "rain", 0).weights[0, :2].any()  # but a leak is muted with its sound


def test_an_unseparated_recording_can_have_several_names_but_no_picture():
    macs = MACS("mini", device=DEVICE)
    whole = macs.embed_whole(Recording(noise(5), 16_000, "noise"))
    assert "separator" not in vars(macs)
    whole.sources[0, 0] = torch.tensor([0.8, 0.55, 0.2]) @ macs.clap_text(["dog", "rain", "fire"])
    assert prompts(macs.name(whole)) == ["a dog and the rain"]
    with pytest.raises(MACSError, match="takes separated sources"):
        macs.adapter.condition(whole)
