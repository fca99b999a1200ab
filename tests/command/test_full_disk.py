"""A disk that fills says where, leaves nothing half-written in use, and costs only a rerun."""

import shutil
import tempfile

import numpy as np
import pytest
import soundfile
import torch

from macs_core import MACS, mini
from macs_core.desk import vocabulary
from macs_core.weights import encoders
from macs_core.weights.folder import ModelFolder
from macs_core.weights.store import read
from support import random_models
from support.device import DEVICE
from support.disk import contents, room_for


def assert_same_weights(folder, expected):
    assert contents(folder).keys() == contents(expected).keys()
    for path in expected.glob("*.safetensors"):
        kind = path.stem.partition("-")[0]
        ours, theirs = read(folder / path.name, kind), read(path, kind)
        assert ours.same_tensors(theirs) and ours.config == theirs.config


# Room for no file; for the adapters; and for all but CLAP.
@pytest.mark.parametrize("room", [10_000, 50_000, 100_000])
def test_import(macs_command, their_files, tmp_path, room):
    models = tmp_path / "models"
    with room_for(room):
        error = macs_command("import", their_files, "--models", models, status=1).stderr
    assert error.count(f"Could not write to {models}") == 1
    assert not contents(models)
    for folder in (models, tmp_path / "whole"):
        macs_command("import", their_files, "--models", folder)
    assert_same_weights(models, tmp_path / "whole")


def test_overwriting_never_leaves_a_new_separator_with_the_old_clap(
    macs_command, their_files, tmp_path
):
    models, other = tmp_path / "models", tmp_path / "separator_other.pt"
    torch.save(random_models.their_separator(seed=1), other)
    macs_command("import", their_files, "--models", models)
    before = contents(models)
    with room_for(100_000):
        macs_command("import", other, "--models", models, "--overwrite", status=1)
    assert contents(models) == before


@pytest.mark.parametrize(
    ("room", "cut"), [(100_000, "separator_FSD50K_full.pt"), (500_000, "AudioSet_unet.pt")]
)
def test_download(macs_command, hub, published, tmp_path, room, cut):
    models = tmp_path / "models"
    with room_for(room):
        error = macs_command("download", "--models", models, status=1).stderr
    assert f"Could not write to {models}" in error
    assert not ModelFolder(models).adapter_names()
    hub.served.clear()
    macs_command("download", "--models", models)
    assert hub.served[0] == (cut, room)
    macs_command("download", "--models", tmp_path / "whole")
    assert_same_weights(models, tmp_path / "whole")


def test_conversion_on_first_use(macs_command, their_files, tmp_path, storm):
    models = shutil.copytree(their_files, tmp_path / "models")
    arguments = ["embed", storm, "--models", models, "-o", tmp_path]
    with room_for(100_000):
        assert f"Could not write to {models}" in macs_command(*arguments, status=1).stderr
    assert contents(models).keys() - contents(their_files).keys() == {"separator.safetensors"}
    macs_command(*arguments)
    assert MACS(models).adapter.config.clap == MACS(models).clap.config.id


def test_the_download_of_the_guidance_encoder(pe_av, hub, tmp_path):
    hub.repositories["facebook/pe-av-small"] = files = contents(pe_av)
    models = ModelFolder(tmp_path, online=True)
    with (
        room_for(len(files["model.safetensors"]) - 1),
        pytest.raises(OSError, match=r"Could not write to .*pe-av-small"),
    ):
        encoders.require(models, "pe-av-small")
    assert not encoders.installed(models) and not any(tmp_path.glob("*/model.safetensors"))
    assert contents(encoders.require(models, "pe-av-small")) == files


def test_the_word_cache_stays_as_it_was_and_naming_goes_on(tmp_path, storm):
    macs = MACS(folder := shutil.copytree(mini.FOLDER, tmp_path / "models"), device=DEVICE)
    embeddings, terms = macs.embed(storm), vocabulary.parse("rain, dog, fire")
    macs.name(embeddings, terms[:1])
    before = contents(folder / ".words")
    with room_for(200):
        names = macs.name(embeddings, terms).names
    assert contents(folder / ".words") == before != {}
    assert names == macs.name(embeddings, terms).names


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("room", [10**6, 4 * 16_000 * 300 - 100])
def test_the_temporary_file_of_a_long_recording(macs_command, tmp_path, room):
    soundfile.write(path := tmp_path / "hum.flac", np.sin(np.arange(300_000)) / 2, 1000)
    with room_for(room):
        error = macs_command("embed", path, "--models", "mini", "-o", tmp_path, status=1).stderr
    assert f"Could not write to {tempfile.gettempdir()}" in error
    assert list(tmp_path.iterdir()) == [path]
