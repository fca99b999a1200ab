"""A real ComfyUI with the miniature, and real sounds that it never heard."""

import pytest

from macs_core import MACS
from support.device import DEVICE
from support.eye import write_trained
from support.miniature import serving
from training.mini import trials
from training.mini.recordings import read_clips


@pytest.fixture(scope="session")
def server(host, tmp_path_factory):
    base = tmp_path_factory.mktemp("miniature")
    write_trained(base / "models" / "macs" / "eye")
    with serving(host, base) as running:
        yield running


@pytest.fixture(scope="session")
def clips(shared):
    listed = read_clips(shared / "data" / "sounds" / "clips.csv", "val")
    return [x.clip for x in listed if x.source == "esc10"]


@pytest.fixture(scope="session")
def singles(clips):
    return trials.singles(clips, MACS("mini", device=DEVICE), seed=1)


@pytest.fixture(scope="session")
def pairs(singles):
    return trials.pairs(singles, 60, seed=1)
