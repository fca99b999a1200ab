from dataclasses import replace

import pytest

from macs_core.weights import names
from support import checkpoints, random_models
from support.videos import write_picture, write_sound


@pytest.fixture(scope="session")
def short_models(tmp_path_factory):
    """Small random models that hear half a second."""
    folder = tmp_path_factory.mktemp("short")
    separator = replace(random_models.SEPARATOR, samples=8000)
    random_models.write_models(folder, {"Base": checkpoints.TINY.adapter}, separator)
    (folder / names.TOKENIZER).write_text(random_models.tokenizer_json())
    return folder


def write_pairs(folder):
    """Ten sounds with pictures in two shapes, and their table."""
    rows = ["file,image,labels,caption,split"]
    for n in range(10):
        write_sound(folder / f"{n}.wav", 200 + 300 * n, 0.3 + 0.1 * n)
        write_picture(folder / f"{n}.png", n, (80, 45) if n % 3 else (70, 70))
        label, split = ["dog", "rain"][n % 2], "train" if n < 7 else "test"
        rows.append(f"{n}.wav,{n}.png,{label},{'a hill' * (n % 2)},{split}")
    (folder / "clips.csv").write_text("\n".join(rows))
    return folder / "clips.csv"


@pytest.fixture(scope="session")
def data(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data é")
    train("prepare", write_pairs(folder), folder)
    return folder


@pytest.fixture
def own_data(train, tmp_path):
    """As `data`, for a test that changes it."""
    train("prepare", write_pairs(tmp_path / "data"), tmp_path / "data")
    return tmp_path / "data"


@pytest.fixture(scope="session")
def quick(short_models, tiny_checkpoint):
    """For each stage, the options of a run of six steps."""
    both = ["--models", short_models, "--epochs", 3, "--batch-size", 4, "--review-epochs", 0]
    shape = ["--seconds", 0.5, "--width", 4, "--level-widths", "4,8", "--squeeze-ratio", 2]
    stage_2 = ["--checkpoint", tiny_checkpoint, "--name", "mine", "--hidden-width", 32]
    return {"separator": [*both, *shape, "--micro-batch", 2], "adapter": [*both, *stage_2]}
