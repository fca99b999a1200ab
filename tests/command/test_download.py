import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from huggingface_hub import constants

from macs_core import MACS
from macs_core.weights.folder import ModelFolder
from macs_core.weights.store import read

BASE = ["clap.safetensors", "separator.safetensors"]
UNET = "AudioSet_unet.pt"


def visible(folder):
    return sorted(p.name for p in folder.rglob("*") if p.is_file() and p.name != ".download.lock")


def fetched(hub):
    return sorted(name for name, _ in hub.served if name != "tokenizer.json")


@pytest.fixture
def offline(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(constants, "DOWNLOAD_CHUNK_SIZE", 2**14)


def test_download_fetches_one_adapter_and_then_needs_no_network(
    macs_command, hub, published, tmp_path, storm
):
    result = macs_command("download", "--models", tmp_path)
    assert "GB from alxzzz/MACS" in result.stderr
    assert visible(tmp_path) == ["adapter-AudioSet.safetensors", "clap-tokenizer.json", *BASE]
    assert fetched(hub) == ["AudioSet_mlp.pt", UNET, "separator_FSD50K_full.pt"]
    hub.reset()
    macs_command("download", "--models", tmp_path)
    macs_command("embed", storm, "--models", tmp_path, "-o", tmp_path / "out")
    assert MACS(tmp_path).clap_text(["rain"]).shape == (1, 24)
    assert not hub.requests


def test_a_second_adapter_fetches_only_itself(macs_command, hub, published, their_files, tmp_path):
    macs_command("download", "--models", tmp_path / "a")
    hub.served.clear()
    macs_command("download", "--models", tmp_path / "a", "--adapter", "LLP")
    assert fetched(hub) == ["LLP_mlp.pt", "LLP_unet.pt"]
    macs_command("import", their_files, "--models", tmp_path / "b")
    ours, theirs = (read(tmp_path / x / "adapter-LLP.safetensors", "adapter") for x in "ab")
    assert ours.same_tensors(theirs)
    assert ours.config == theirs.config


@pytest.mark.parametrize(
    "places",
    [
        ("weights/v1/LLP_mlp.pt", "weights/v1/LLP_unet.pt"),
        ("mlp/llp_mlp.pth", "unet/LLP_UNET.pt"),
        ("LLP/mlp.pt", "LLP/unet.pt"),
        ("LLP-multi_mlp.pt", "LLP-multi_unet.pt"),
    ],
)
def test_files_are_found_at_any_depth(macs_command, hub, published, tmp_path, places):
    published["stage 1/separator_FSD50K_full.pt"] = published.pop("separator_FSD50K_full.pt")
    published["separator_Landscape.pt"] = b"another"
    for place, half in zip(places, ("mlp", "unet"), strict=True):
        published[place] = published.pop(f"LLP_{half}.pt")
    macs_command("download", "--models", tmp_path, "--adapter", "LLP")
    assert "adapter-LLP.safetensors" in visible(tmp_path)
    assert fetched(hub) == sorted([*places, "stage 1/separator_FSD50K_full.pt"])


def test_without_audioset_the_default_is_another(macs_command, hub, published, tmp_path):
    del published[UNET]
    for _ in range(2):
        macs_command("download", "--models", tmp_path)
    assert "adapter-LLP.safetensors" in visible(tmp_path)
    assert len(fetched(hub)) == 3


def test_download_does_not_take_what_is_there_on_trust(macs_command, published, tmp_path):
    macs_command("download", "--models", tmp_path, "--adapter", "llp")
    macs_command("download", "--models", tmp_path)
    assert visible(tmp_path)[:2] == ["adapter-AudioSet.safetensors", "adapter-LLP.safetensors"]
    (tmp_path / "separator.safetensors").write_bytes(b"")
    assert "Move it away" in macs_command("download", "--models", tmp_path, status=1).stderr


def test_the_papers_names_are_published_adapters_but_a_users_variant_is_not(
    hub, published, tmp_path
):
    for name in ("LLP-multi", "AudioSet-mine"):
        (tmp_path / f"adapter-{name}.safetensors").touch()
    folder = ModelFolder(tmp_path, online=True)
    assert folder.require([], "LLP") == [tmp_path / "adapter-LLP-multi.safetensors"]
    assert not hub.requests
    assert folder.require([], "AudioSet") == [tmp_path / "adapter-AudioSet.safetensors"]


def test_when_nothing_matches_the_files_are_shown(macs_command, hub, published, tmp_path):
    error = macs_command("download", "--models", tmp_path, "--adapter", "Birds", status=1).stderr
    assert "Birds_mlp.pt" in error
    assert "Its adapters: AudioSet, LLP." in error
    hub.repositories["alxzzz/MACS"] = {"all/weights.zip": b"zip"}
    assert "all/weights.zip" in macs_command("download", "--models", tmp_path, status=1).stderr
    assert not hub.served


def test_a_file_with_the_wrong_keys_is_refused(macs_command, hub, published, tmp_path):
    published["AudioSet_mlp.pt"] = published[UNET]
    error = macs_command("download", "--models", tmp_path, status=1).stderr
    assert "AudioSet_mlp.pt in alxzzz/MACS does not have the keys" in error
    assert UNET not in fetched(hub)


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(macs_command, hub, published, tmp_path, small_chunks, ranges):
    hub.cut[UNET] = 2**19
    assert UNET in macs_command("download", "--models", tmp_path, status=1).stderr
    assert "adapter-AudioSet.safetensors" not in visible(tmp_path)
    hub.cut, hub.served, hub.ranges = {}, [], ranges
    macs_command("download", "--models", tmp_path)
    assert set(hub.served) == {(UNET, 2**19 if ranges else 0), ("tokenizer.json", 0)}
    assert visible(tmp_path) == ["adapter-AudioSet.safetensors", "clap-tokenizer.json", *BASE]


@pytest.mark.parametrize("interrupt", [KeyboardInterrupt, OSError])
def test_an_interrupted_download_resumes(hub, published, tmp_path, small_chunks, interrupt):
    def progress(done, total):
        if total == len(published[UNET]) and done >= 2**18:
            raise interrupt

    folder = ModelFolder(tmp_path, online=True)
    with pytest.raises(interrupt):
        folder.require([], "AudioSet", progress)
    assert not folder.adapter_names()
    assert folder.require([], "AudioSet") == [tmp_path / "adapter-AudioSet.safetensors"]
    assert hub.served[-1] == (UNET, 2**18)


def test_a_corrupt_download_is_not_kept(macs_command, hub, published, tmp_path):
    hub.corrupt.add(UNET)
    assert "arrived damaged" in macs_command("download", "--models", tmp_path, status=1).stderr
    hub.corrupt.clear()
    macs_command("download", "--models", tmp_path)
    assert (UNET, 0) in hub.served[-2:]


def test_two_at_once_download_once(hub, published, tmp_path):
    with ThreadPoolExecutor() as pool:
        paths = list(
            pool.map(lambda _: ModelFolder(tmp_path, True).require(BASE, "AudioSet"), "ab")
        )
    assert paths[0] == paths[1]
    assert len(fetched(hub)) == 3


def test_offline_the_error_says_which_files_go_where_and_that_works(
    macs_command, their_files, tmp_path, offline, storm
):
    error = macs_command("download", "--models", tmp_path, status=1).stderr
    names = ["separator_FSD50K_full.pt", "AudioSet_mlp.pt", UNET]
    assert f"put {', '.join(names)} from https://huggingface.co/alxzzz/MACS in {tmp_path}" in error
    for name in names:
        shutil.copy(their_files / name, tmp_path)
    macs_command("embed", storm, "--models", tmp_path, "-o", tmp_path / "out")
    assert {*names, *BASE} < set(visible(tmp_path))


def test_the_cache_folder_fills_on_first_use(
    macs_command, hub, published, tmp_path, monkeypatch, storm
):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name, **_: tmp_path / name)
    for command in ("embed", "separate"):
        macs_command(command, tmp_path / "typo.wav", "-o", tmp_path, status=1)
    assert not hub.requests
    macs_command("separate", storm, "-o", tmp_path)
    assert visible(tmp_path / "macs") == BASE
    assert "Downloading" in macs_command("embed", storm, "-o", tmp_path).stderr
    assert visible(tmp_path / "macs") == ["adapter-AudioSet.safetensors", *BASE]


def test_a_named_folder_is_never_filled_unasked(macs_command, hub, published, tmp_path, storm):
    for folder in (tmp_path, tmp_path / "typo"):
        error = macs_command("embed", storm, "--models", folder, status=1).stderr
        assert f'macs download --models "{folder}"' in error
    assert not hub.requests
    assert not list(tmp_path.iterdir())


def test_the_tokenizer_comes_when_text_is_first_needed(hub, published, their_files, tmp_path):
    shutil.copy(their_files / "separator_FSD50K_full.pt", tmp_path)
    assert MACS(tmp_path).clap_text(["rain"]).shape == (1, 24)
    assert hub.served == [("tokenizer.json", 0)]
