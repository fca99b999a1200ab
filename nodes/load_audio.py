"""The node that reads a recording from ComfyUI's input folder."""

from pathlib import Path
from typing import Any

import folder_paths
from comfy_api.latest import io

from ..macs_core.audio.limits import MAX_SECONDS
from ..macs_core.audio.recording import read_waveform
from ..macs_core.files import visible_files
from . import folders, host, sockets

_REMEDY = "Choose or upload a recording."
# Not `mimetypes`: on Windows it knows only what the registry holds.
_SUFFIXES = frozenset(
    ".3g2 .3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .bwf .caf .dts .eac3 .flac "
    ".flv .m2ts .m4a .m4b .m4r .m4v .mka .mkv .mov .mp2 .mp3 .mp4 .mpeg .mpg .mts .mxf .oga .ogg "
    ".ogv .opus .qt .rf64 .ts .vob .w64 .wav .wave .weba .webm .wma .wmv .wv".split()
)


class MACSLoadAudio(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        files = visible_files(Path(folder_paths.get_input_directory()), follow_links=False)
        seconds: dict[str, Any] = {"min": 0.0, "step": 0.1, "round": 0.001, "optional": True}
        return io.Schema(
            node_id="MACSLoadAudio",
            display_name="MACS Load Audio",
            category=sockets.CATEGORY,
            description="Reads the sound of an audio or video file.",
            inputs=[
                io.Combo.Input(
                    "audio",
                    options=[name for name, path in files.items() if _is_recording(path)],
                    upload=io.UploadType.audio,
                    tooltip="A file in ComfyUI's input folder or its subfolders. Uploads stop at "
                    "100 MB: copy a larger file there, then press R.",
                ),
                io.Float.Input(
                    "start", default=0.0, max=1e6, tooltip="Seconds to skip.", **seconds
                ),
                io.Float.Input(
                    "duration",
                    default=0.0,
                    max=MAX_SECONDS,
                    tooltip="Seconds to read; 0 reads to the end.",
                    **seconds,
                ),
            ],
            outputs=[io.Audio.Output(tooltip="At the file's own rate. Surround becomes mono.")],
        )

    @classmethod
    def validate_inputs(cls, audio: str | None) -> bool | str:
        return folders.problem(audio, _REMEDY)

    @classmethod
    def fingerprint_inputs(cls, audio: str | None = None, **inputs: Any) -> object:
        return folders.fingerprint(audio, _REMEDY)

    @classmethod
    def execute(cls, audio: str, start: float = 0.0, duration: float = 0.0) -> io.NodeOutput:
        path = folders.existing(audio, _REMEDY)
        waveform, rate = read_waveform(path, start, duration, host.progress())
        return io.NodeOutput({"waveform": waveform[None], "sample_rate": rate, "name": path.name})


def _is_recording(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.is_symlink()
