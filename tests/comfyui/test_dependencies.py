"""What the pack asks of the environment that it is dropped into."""

import json
import os
import re
import subprocess
import sys

from safetensors.torch import load_file

from support import obtain
from support.golden import assert_meets

REQUIREMENTS = obtain.ROOT / "requirements.txt"


def test_the_requirements_name_no_torch_package_and_set_no_ceiling():
    lines = [x for x in REQUIREMENTS.read_text().splitlines() if not x.startswith("#")]
    assert lines
    assert all(re.fullmatch(r"(?!torch)[\w-]+(>=[\d.]+)?", line) for line in lines)


def test_comfyuis_own_requirements_already_satisfy_ours(host):
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--report", "-"]
    assert json.loads(subprocess.check_output([*command, "-r", REQUIREMENTS]))["install"] == []
    theirs = (host / "requirements.txt").read_text() + "\nhuggingface_hub"  # transformers needs it
    ours, hosts = (set(re.findall(r"^[\w-]+", x, re.M)) for x in (REQUIREMENTS.read_text(), theirs))
    assert ours <= hosts


def test_the_registry_can_read_the_metadata(comfy_nodes):
    from comfy_config.config_parser import extract_node_configuration

    config = extract_node_configuration(str(obtain.ROOT))
    assert re.fullmatch(r"\d+\.\d+\.\d+", config.project.version)
    assert config.project.license.file == "LICENSE"
    assert config.project.supported_comfyui_version == ">=0.3.64"
    assert config.tool_comfy.display_name.startswith("MACS")


def test_loading_the_pack_makes_its_folder_and_imports_nothing_heavy(host, tmp_path):
    code = """
import asyncio, sys
sys.path.insert(0, sys.argv[1])
from comfy.cli_args import args
args.cpu, args.base_directory = True, sys.argv[3]
import nodes, comfy_config.config_parser
comfy_config.config_parser.extract_node_configuration(sys.argv[2])  # done for any pack
before = set(sys.modules)
assert asyncio.run(nodes.load_custom_node(sys.argv[2]))
pack = sys.argv[2].replace(".", "_x_")
print([name for name in set(sys.modules) - before if not name.startswith(pack)])
"""
    output = subprocess.check_output([sys.executable, "-c", code, host, obtain.ROOT, tmp_path])
    assert output.decode().splitlines()[-1] == "[]"
    assert (tmp_path / "models" / "macs").is_dir()


def under_the_oldest_libraries(*arguments):
    environment = os.environ | {"PYTHONPATH": str(obtain.oldest_libraries())}
    environment["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"  # the newest hub registers one
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=obtain.ROOT, env=environment, capture_output=True, text=True)


def test_files_from_the_newest_transformers_meet_the_reference_on_the_oldest(
    shared, full_models, golden, tmp_path
):
    code = """
import sys
sys.modules.update(dict.fromkeys(["torchaudio", "diffusers", "soundfile"]))
from pathlib import Path
import transformers
from safetensors.torch import load_file, save_file
from macs_core.weights import loading
assert transformers.__version__.startswith("4.50")
clap, tokenizer, golden, output = map(Path, sys.argv[1:])
given = load_file(golden)
text = loading.load_clap_text(clap, tokenizer)
save_file({
    "clap.sources": loading.load_clap(clap)(given["separator.sources"]),
    "clap.text": text.embed_tokens(given["input.token_ids"], given["input.attention_mask"]),
}, output)
"""
    tokenizer = obtain.ROOT / "tests/stored/1/clap-tokenizer.json"
    files = (
        full_models / "clap.safetensors",
        tokenizer,
        shared / "reference/golden-seed0.safetensors",
    )
    run = under_the_oldest_libraries("-c", code, *files, tmp_path / "out")
    assert run.returncode == 0, run.stderr
    for name, tolerance in {"clap.sources": 5e-5, "clap.text": 5e-6}.items():
        assert_meets(golden, name, load_file(tmp_path / "out")[name], tolerance)


def test_without_pe_av_guidance_names_the_remedy():
    run = under_the_oldest_libraries("-c", "import macs_core; macs_core.JointEncoder('.')")
    assert 'pip install "transformers>=5"' in run.stderr.splitlines()[-1]


def test_downloads_work_on_the_oldest_hub():
    tests = "tests/command/test_download.py"
    run = under_the_oldest_libraries("-m", "pytest", "-q", "-p", "no:cacheprovider", tests)
    assert run.returncode == 0, run.stdout[-6000:]
