"""The package as users get it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from PIL import Image

from support.obtain import ROOT


def call(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.fixture
def repository(tmp_path):
    """A git repository of the working tree, so that uncommitted work is tested too."""
    folder = tmp_path / "repository"
    shutil.copytree(ROOT, folder, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = ["git", "-C", folder, "-c", "user.name=tests", "-c", "user.email=tests@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Snapshot"]):
        call(*git, *step)
    return folder


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_generate_runs_when_installed(repository, tmp_path, models, tiny_checkpoint, storm, way):
    source = f"git+{repository.as_uri()}"
    if way == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
        source = next(tmp_path.glob("*.whl"))
    # Dependencies are borrowed from this environment, without its link to the checkout.
    place = tmp_path / "environment"
    venv.create(place)
    paths = sysconfig.get_paths("venv", {"base": place, "platbase": place})
    python = Path(paths["scripts"], Path(sys.executable).name)
    call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", source)
    Path(paths["purelib"], "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(repository, ignore_errors=True)

    away = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": ""}}
    assert str(place) in call(python, "-c", "import macs_core; print(macs_core.__file__)", **away)
    options = ["--models", models, "--checkpoint", tiny_checkpoint, "--steps", "1"]
    output = call(Path(paths["scripts"], "macs"), "generate", storm, *options, **away)
    assert Image.open(tmp_path / output.strip()).size == (64, 64)
