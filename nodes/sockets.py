"""The pack's own socket types, and inputs that several nodes share."""

from comfy_api.latest import io

from ..macs_core.audio.limits import MAX_SECONDS
from . import model_files

CATEGORY = "MACS"

SeparatorSocket = io.Custom("MACS_SEPARATOR")
ClapSocket = io.Custom("MACS_CLAP")
AdapterSocket = io.Custom("MACS_ADAPTER")
SourcesSocket = io.Custom("MACS_SOURCES")
EmbeddingsSocket = io.Custom("MACS_EMBEDDINGS")


def adapter_input() -> io.Combo.Input:
    options, default = model_files.adapter_choices()
    return io.Combo.Input(
        "adapter",
        options=options,
        default=default,
        tooltip="AudioSet knows the most sounds, LLP everyday scenes and Landscape nature. "
        "Each is a download of 3.5 GB on first use, of which 87 MB is kept.",
    )


def device_input() -> io.Combo.Input:
    return io.Combo.Input(
        "device",
        options=["default", "cpu"],
        default="default",
        optional=True,
        tooltip="Where the audio models run. cpu saves video memory and avoids GPU limits. "
        "Sampling is not affected.",
    )


def audio_input() -> io.Audio.Input:
    return io.Audio.Input(
        "audio", tooltip="Any length, rate and channels. A batch conditions a batch of latents."
    )


def window_input() -> io.Float.Input:
    return io.Float.Input(
        "window",
        default=-1.0,
        min=-1.0,
        max=MAX_SECONDS,
        step=0.5,
        round=0.01,
        optional=True,
        tooltip="A picture hears 8 seconds. This is the second at which they start; "
        "-1 picks the part that best represents the recording.",
    )


def model_input() -> io.Model.Input:
    return io.Model.Input("model", tooltip="Any Stable Diffusion 1.x model, with or without LoRAs.")


def model_output() -> io.Model.Output:
    return io.Model.Output(tooltip="The model that hears the sound. Connect it to a sampler.")


def strength_input() -> io.Float.Input:
    return io.Float.Input(
        "strength",
        default=1.0,
        min=0.0,
        max=10.0,
        step=0.05,
        round=0.01,
        tooltip="How much the sound counts beside the prompt. 1 is as trained; 0 turns it off.",
    )


def report_output() -> io.String.Output:
    return io.String.Output(
        display_name="report", tooltip="What was heard. Connect it to Preview as Text to read it."
    )
