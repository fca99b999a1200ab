"""Each node inside a real ComfyUI."""

import shutil
from types import MappingProxyType

import pytest
import soundfile
import torch

from macs_core import MACS
from support.device import DEVICE
from support.obtain import ROOT
from support.sounds import expected_rms, format_rows, noise, pitch, rms, tone

NODES = sorted(page.stem for page in (ROOT / "web" / "docs").glob("*.md"))
FILES = {"separator": "separator.safetensors", "clap": "clap.safetensors"}


@pytest.fixture
def options(comfy_nodes):
    def options(node, name):
        inputs = comfy_nodes.NODE_CLASS_MAPPINGS[node].define_schema().inputs
        return next(x for x in inputs if x.id == name)

    return options


@pytest.fixture
def empty_models(comfy_nodes, tmp_path, monkeypatch):
    import folder_paths

    folder = tmp_path / "macs"
    monkeypatch.setattr(folder_paths, "models_dir", str(tmp_path))
    monkeypatch.setitem(folder_paths.folder_names_and_paths, "macs", ([str(folder)], set()))
    return folder


def audio(waveform, rate=16_000):
    return {"waveform": torch.atleast_2d(waveform)[None], "sample_rate": rate}


@pytest.mark.parametrize("name", NODES)
def test_everything_has_a_tooltip_and_a_place_in_the_help(comfy_nodes, name):
    schema = comfy_nodes.NODE_CLASS_MAPPINGS[name].define_schema()
    page = (ROOT / "web" / "docs" / f"{name}.md").read_text(encoding="utf-8")
    assert schema.description
    assert all(socket.tooltip for socket in schema.inputs + schema.outputs)
    assert all(f"`{socket.id}`" in page for socket in schema.inputs)


@pytest.mark.parametrize("row", format_rows())
def test_everyday_formats(call, loaded, base, shared, row):
    shutil.copyfile(shared / "data" / "formats" / row["file"], base / "input" / row["file"])
    if row["expect"] != "read":
        with pytest.raises(ValueError, match=f"{row['file']}: .*{row['expect'][8:]}"):
            call("MACSLoadAudio", audio=row["file"])
        return
    (sound,) = call("MACSLoadAudio", audio=row["file"])
    batch, channels, length = sound["waveform"].shape
    assert (batch, sound["sample_rate"]) == (1, int(row["rate"]))
    assert channels == {"1": 1, "2": 2, "6": 1}[row["channels"]]
    assert length / sound["sample_rate"] == pytest.approx(float(row["seconds"]), abs=0.05)
    mix = rms(sound["waveform"].mean(dim=1))
    assert mix == pytest.approx(float(row["rms_channel_mean"]), rel=0.02)
    sources, _ = call("MACSSeparate", audio=sound, separator=loaded[0])
    heard = sources.mixture[0, : round(16_000 * float(row["seconds"]))]
    if len(heard) < 128_000:
        assert rms(heard) == pytest.approx(expected_rms(row), rel=0.02)


def test_subfolders_are_listed_and_parts_can_be_read(call, options, base):
    (base / "input" / "field" / "day 2").mkdir(parents=True)
    name = "field/day 2/Rain.FLAC"
    soundfile.write(base / "input" / name, noise(3).numpy(), 16_000)
    (base / "input" / "field" / "notes.txt").touch()
    assert [x for x in options("MACSLoadAudio", "audio").options if "field" in x] == [name]
    whole = call("MACSLoadAudio", audio=name)[0]["waveform"]
    for spelling in (name, name.replace("/", "\\"), f"{name} [input]"):
        (part,) = call("MACSLoadAudio", audio=spelling, start=1.0, duration=0.5)
        assert torch.equal(part["waveform"], whole[..., 16_000:24_000])


def test_no_name_leaves_comfyuis_folders(call, comfy_nodes, base, storm, models, hub, published):
    outside = shutil.copy(storm, base / "private.ogg")
    (base / "input" / "link.ogg").symlink_to(outside)
    node = comfy_nodes.NODE_CLASS_MAPPINGS["MACSLoadAudio"]
    names = [str(outside), "../private.ogg", "..\\private.ogg", "../private.ogg [output]"]
    for name in [*names, "link.ogg", "a\0.ogg", "", "x" * 999]:
        assert "is not a file in ComfyUI" in node.validate_inputs(name)
        with pytest.raises(ValueError, match="is not a file in ComfyUI"):
            call("MACSLoadAudio", audio=name)
    for inputs in (
        {"separator": str(models / "separator.safetensors")},
        {"clap": "../macs/clap.safetensors"},
        {"adapter": "../../../AudioSet"},
    ):
        with pytest.raises(ValueError, match="has no"):
            call("MACSLoader", **FILES | {"adapter": "AudioSet"} | inputs)
    assert not hub.served


@pytest.mark.parametrize("rate", [8_000, 16_000, 24_000, 44_100, 48_000, 96_000])
@pytest.mark.parametrize("channels", [1, 2, 6])
def test_any_rate_and_channels_give_six_true_sources(call, loaded, rate, channels):
    sound = audio(tone(440, 2, rate).double().expand(channels, -1), rate)
    sources, report = call("MACSSeparate", audio=MappingProxyType(sound), separator=loaded[0])
    assert sources.waveforms.shape == (1, 6, 128_000)
    assert pitch(sources.waveforms.sum(dim=1)[0], 16_000) == 440
    assert report == "audio: all 2.00 s"


def test_a_preview_of_surround_keeps_its_duration(call, base):
    from comfy_api.latest import io, ui

    soundfile.write(base / "input" / "film.wav", noise(2).expand(6, -1).T.numpy(), 16_000)
    (sound,) = call("MACSLoadAudio", audio="film.wav")
    (saved,) = ui.AudioSaveHelper.save_audio(sound, "preview", io.FolderType.temp, None)
    assert soundfile.info(base / "temp" / saved.filename).duration == pytest.approx(2, abs=0.01)


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (None, "no audio track"),
        ({"waveform": noise(1), "sample_rate": 16_000}, "batch, channels, samples"),
        ({"waveform": torch.ones(1, 1, 1).expand(2000, 1, 9), "sample_rate": 16_000}, "1024"),
        (
            {"waveform": torch.stack([noise(1), 0 * noise(1)])[:, None], "sample_rate": 16_000},
            "item 2: the recording is silent",
        ),
    ],
)
def test_unusable_audio_is_explained(call, loaded, sound, cause):
    with pytest.raises(ValueError, match=cause):
        call("MACSSeparate", audio=sound, separator=loaded[0])


def test_the_nodes_and_the_library_agree(call, loaded, model, base, models):
    path = base / "input" / "long.flac"
    soundfile.write(path, torch.stack([noise(60), tone(440, 60)], dim=1).numpy(), 44_100)
    (sound,) = call("MACSLoadAudio", audio=path.name)
    sources, window = call("MACSSeparate", audio=sound, separator=loaded[0])
    (embeddings,) = call("CLAPEmbed", sources=sources, clap=loaded[1])
    ranked, report, _ = call("RankSources", embeddings=embeddings, keep=0)
    expected = MACS(models, device=DEVICE).embed(path)
    assert torch.allclose(ranked.sources, expected.sources, atol=1e-6)
    assert ranked.weights.all()
    assert window == str(expected.windows[0]) == report.splitlines()[0]
    assert call("MACSApply", model=model, audio=sound, adapter="AudioSet")[1] == report
    assert call("RankSources", embeddings=embeddings, keep=2)[0].weights.sum() == 2
    assert embeddings.weights.all()


def test_comfyui_manages_the_models(loaded, hear):
    import comfy.model_management as management

    before = hear(noise(1))
    assert all(x.patcher in management.loaded_models() for x in loaded[:2])
    management.unload_all_models()
    assert not management.loaded_models()
    assert torch.equal(hear(noise(1)).sources, before.sources)


def test_a_gpu_limit_points_to_the_cpu_option_which_works(call, loaded, monkeypatch):
    import comfy.model_management as management

    def limit(*args):
        raise NotImplementedError("Output channels > 65536 not supported at the MPS device.")

    hook = loaded[0].module.entry.register_forward_pre_hook(limit)
    with hook, pytest.raises(ValueError, match=r"Set device to cpu.*65536"):
        call("MACSSeparate", audio=audio(noise(1)), separator=loaded[0])
    with monkeypatch.context() as patch:
        patch.setattr(management, "get_torch_device", lambda: torch.device("mps"))
        on_cpu = call("MACSLoader", **FILES, adapter="AudioSet", device="cpu")
    assert {x.patcher.load_device.type for x in on_cpu} == {"cpu"}
    sources, _ = call("MACSSeparate", audio=audio(noise(1)), separator=on_cpu[0])
    assert sources.waveforms.shape == (1, 6, 128_000)


def test_nodes_show_progress_and_stop_on_cancel(call, loaded, comfy_nodes, monkeypatch):
    import comfy.model_management as management
    import comfy.utils

    batch = {"waveform": noise(1).expand(3, 1, -1), "sample_rate": 16_000}
    sources, _ = call("MACSSeparate", audio=batch, separator=loaded[0])
    for name, inputs in {
        "MACSLoadAudio": {"audio": "storm.ogg"},
        "MACSSeparate": {"audio": batch, "separator": loaded[0]},
        "CLAPEmbed": {"sources": sources, "clap": loaded[1]},
    }.items():
        shown = []
        with monkeypatch.context() as patch:
            patch.setattr(comfy.utils, "PROGRESS_BAR_HOOK", lambda *x, s=shown, **_: s.append(x))
            call(name, **inputs)
            assert shown[-1][0] == shown[-1][1] > 1
            patch.setattr(
                comfy.utils, "PROGRESS_BAR_HOOK", lambda *x, **_: comfy_nodes.interrupt_processing()
            )
            with pytest.raises(management.InterruptProcessingException):
                call(name, **inputs)


def test_choosing_a_published_adapter_downloads_it(call, options, empty_models, published, hub):
    before = [options("MACSLoader", name).options for name in ("separator", "clap", "adapter")]
    assert before == [
        [FILES["separator"]],
        [FILES["clap"]],
        ["AudioSet", "LLP", "Landscape", "none"],
    ]
    assert options("MACSApply", "adapter").default == "AudioSet"
    adapter = call("MACSLoader", **FILES, adapter="LLP")[2]
    assert adapter.module.config.layer_widths == (32, 64, 32)
    assert (empty_models / "adapter-LLP.safetensors").is_file()
    assert not any("AudioSet" in name for name, _ in hub.served)
    assert [options("MACSLoader", x).options for x in ("separator", "clap", "adapter")] == before


def test_a_download_stops_on_cancel(call, comfy_nodes, empty_models, published, monkeypatch):
    import comfy.model_management as management
    import comfy.utils

    monkeypatch.setattr(
        comfy.utils, "PROGRESS_BAR_HOOK", lambda *x, **_: comfy_nodes.interrupt_processing()
    )
    with pytest.raises(management.InterruptProcessingException):
        call("MACSLoader", **FILES, adapter="LLP")
    assert not (empty_models / "adapter-LLP.safetensors").exists()


def test_extra_model_paths(call, options, empty_models, models, tmp_path, hub):
    from utils.extra_config import load_extra_path_config

    shutil.copytree(models, tmp_path / "elsewhere")
    (tmp_path / "elsewhere" / "mine").mkdir()
    shutil.copy(models / "adapter-Stock.safetensors", tmp_path / "elsewhere" / "mine")
    (tmp_path / "paths.yaml").write_text("mine:\n  macs: elsewhere\n")
    load_extra_path_config(str(tmp_path / "paths.yaml"))
    assert "mine/Stock" in options("MACSLoader", "adapter").options
    assert call("MACSLoader", **FILES, adapter="mine/Stock")[2].module.config.token_width == 768
    assert not hub.requests


def test_a_replaced_or_wrong_file_is_noticed(call, comfy_nodes, empty_models, models):
    shutil.copytree(models, empty_models)
    loader = comfy_nodes.NODE_CLASS_MAPPINGS["MACSLoader"]
    call("MACSLoader", **FILES, adapter="Stock")
    before = loader.fingerprint_inputs()
    assert loader.fingerprint_inputs() == before
    shutil.copy(models / "clap.safetensors", empty_models / "new")
    (empty_models / "new").replace(empty_models / "adapter-Stock.safetensors")
    assert loader.fingerprint_inputs() != before
    with pytest.raises(ValueError, match="wrong kind of file"):
        call("MACSLoader", **FILES, adapter="Stock")
