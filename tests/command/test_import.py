import shutil

import pytest
import torch
from safetensors.torch import save_file

from macs_core import MACS
from macs_core.weights.store import read
from support import random_models
from support.device import DEVICE
from support.sounds import noise


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_folder_imports_at_any_depth_offline(macs_command, their_files, tmp_path, hub, storm):
    source, models = tmp_path / "weights é", tmp_path / "models"
    for name, place in {
        "separator_FSD50K_full.pt": "a/b/separator_FSD50K_full.pt",
        "LLP_mlp.pt": "mlp/LLP_MLP.PT",
        "LLP_unet.pt": "unet/llp_unet (1).pt",
    }.items():
        (source / place).parent.mkdir(parents=True)
        shutil.copy(their_files / name, source / place)
    torch.save({"something": torch.ones(1)}, source / "unrelated.pt")
    (source / "._LLP_mlp.pt").write_text("macOS leaves these")
    (result,) = macs_command("import", source, "--models", models, "--json").objects
    assert listing(models) == [
        "adapter-LLP.safetensors",
        "clap.safetensors",
        "separator.safetensors",
    ]
    assert sorted(result["outputs"]) == sorted(map(str, models.iterdir()))
    macs = MACS(models)
    assert macs.adapter.config.clap == macs.embed(storm).clap
    assert macs.adapter.config.layer_widths == (32, 64, 32)
    assert not hub.requests


def test_a_bad_input_stops_no_other(macs_command, their_files, tmp_path):
    (tmp_path / "cut.pt").write_bytes((their_files / "LLP_unet.pt").read_bytes()[:50_000])
    (tmp_path / "page.pt").write_text("<html>Sign in</html>")
    (tmp_path / "empty.pt").touch()
    save_file({"lora": torch.ones(1)}, tmp_path / "lora.safetensors")
    bad = {
        tmp_path / "absent.pt": "does not exist",
        tmp_path / "cut.pt": "incomplete",
        tmp_path / "page.pt": "not a checkpoint",
        tmp_path / "empty.pt": "is empty",
        tmp_path / "lora.safetensors": "nothing to import",
        their_files / "LLP_mlp.pt": "LLP_unet.pt",
    }
    inputs = [*bad, their_files / "AudioSet_unet.pt", their_files / "AudioSet_mlp.pt"]
    results = macs_command(
        "import", *inputs, "--models", tmp_path / "m", "--json", status=1
    ).objects
    assert [result["input"] for result in results] == list(map(str, inputs))
    for result, (path, cause) in zip(results, bad.items(), strict=False):
        assert path.name in result["error"]
        assert cause in result["error"]
    assert listing(tmp_path / "m") == ["adapter-AudioSet.safetensors"]


def test_a_pickle_that_carries_code_is_refused(macs_command, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"pe": torch.ones(6, 4), "x": Payload()}, tmp_path / "X_mlp.pt")
    result = macs_command("import", tmp_path / "X_mlp.pt", "--models", tmp_path, status=1)
    assert "holds code" in result.stderr
    assert listing(tmp_path) == ["X_mlp.pt"]


def test_other_weights_are_replaced_only_when_asked(macs_command, their_files, tmp_path):
    models, other = tmp_path / "models", tmp_path / "separator_other.pt"
    torch.save(random_models.their_separator(seed=1), other)
    macs_command("import", their_files, "--models", models)
    before = {path: path.read_bytes() for path in models.iterdir()}
    macs_command("import", their_files, "--models", models)
    assert "--overwrite" in macs_command("import", other, "--models", models, status=1).stderr
    assert {path: path.read_bytes() for path in models.iterdir()} == before
    macs_command("import", other, "--models", models, "--overwrite")
    assert (models / "clap.safetensors").read_bytes() != before[models / "clap.safetensors"]
    macs_command("import", *their_files.glob("AudioSet_*"), "--models", models, "--overwrite")
    assert MACS(models).adapter.config.clap == MACS(models).clap.config.id


def test_halves_are_not_paired_by_guesswork(macs_command, their_files, tmp_path):
    for place, name in {
        "a/X_mlp": "LLP_mlp",
        "b/X_mlp": "AudioSet_mlp",
        "X_unet": "LLP_unet",
    }.items():
        (tmp_path / place).parent.mkdir(exist_ok=True)
        shutil.copy(their_files / f"{name}.pt", tmp_path / f"{place}.pt")
    result = macs_command("import", tmp_path, "--models", tmp_path / "m", status=1)
    assert "half of an adapter" in result.stderr
    assert not (tmp_path / "m").exists()


@torch.no_grad()
def test_a_transformers_folder_imports(macs_command, tmp_path, hub):
    model = random_models.clap_model(text_heads=4)
    model.save_pretrained(tmp_path / "clap")
    (tmp_path / "clap" / "tokenizer.json").write_text(random_models.tokenizer_json())
    macs_command("import", tmp_path / "clap", "--models", tmp_path / "m")
    macs, sound = MACS(tmp_path / "m", device=DEVICE), noise(8)[None]
    audio = model.get_audio_features(macs.clap.front_end(sound)[:, None]).pooler_output
    assert torch.allclose(macs.clap(sound), audio, atol=1e-6)
    text = model.get_text_features(torch.tensor([[6, 4, 7]])).pooler_output
    assert torch.allclose(macs.clap_text(["a dog barks", "rain"])[:1], text, atol=1e-4)
    assert not hub.requests
    (tmp_path / "clap" / "config.json").write_text("{,}")
    error = macs_command("import", tmp_path / "clap", "--models", tmp_path, status=1).stderr
    assert "config.json is not valid JSON" in error


def test_a_clap_keeps_its_id_in_half_precision(macs_command, tmp_path):
    ids = []
    for number, (seed, dtype) in enumerate([(0, torch.float), (0, torch.half), (1, torch.float)]):
        folder = tmp_path / str(number)
        random_models.clap_model(seed).to(dtype).save_pretrained(folder)
        macs_command("import", folder, "--models", folder)
        ids.append(read(folder / "clap.safetensors", "clap").config["id"])
    assert ids[0] == ids[1] != ids[2]


def test_a_fused_clap_is_refused(macs_command, tmp_path):
    state = random_models.clap_model().state_dict()
    state["audio_model.audio_encoder.patch_embed.fusion_model.weight"] = torch.ones(1)
    torch.save(state, tmp_path / "fusion.pt")
    assert "unfused" in macs_command("import", tmp_path, "--models", tmp_path, status=1).stderr


@pytest.mark.parametrize("lost", ["to_k_ip", "to_v_ip"])
def test_an_adapter_that_lacks_a_matrix_is_refused(macs_command, tmp_path, lost):
    mlp, unet = random_models.their_adapter()
    layer = "mid_block.attentions.0.transformer_blocks.0.attn2"
    unet[f"{layer}.to_k.weight"] = unet.pop(f"{layer}.processor.{lost}.weight")
    torch.save(mlp, tmp_path / "X_mlp.pt")
    torch.save(unet, tmp_path / "X_unet.pt")
    assert "mid_block" in macs_command("import", tmp_path, "--models", tmp_path, status=1).stderr
