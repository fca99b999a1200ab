"""CLAP's front end in torch, so that gradients pass from an embedding back to the waveform."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_SINC_CROSSINGS, _SINC_ROLLOFF = 6, 0.99
_SINC_REACH = math.ceil(_SINC_CROSSINGS / _SINC_ROLLOFF)


@dataclass(frozen=True)
class LogMelConfig:
    input_rate: int = 16_000
    upsampling: int = 3
    samples: int = 480_000  # per clip, after upsampling
    fft_size: int = 1024
    hop: int = 480
    bands: int = 64
    low_hz: float = 50.0
    high_hz: float = 14_000.0


def front_end_weights(config: LogMelConfig) -> dict[str, Tensor]:
    """The state of a `LogMel`: torchaudio's default sinc kernel and Slaney's mel filters."""
    from transformers.audio_utils import mel_filter_bank

    taps = torch.arange(-_SINC_REACH, _SINC_REACH + 1, dtype=torch.float64)
    phases = torch.arange(config.upsampling, dtype=torch.float64)[:, None] / config.upsampling
    time = ((taps - phases) * _SINC_ROLLOFF).clamp(-_SINC_CROSSINGS, _SINC_CROSSINGS)
    taper = torch.cos(time * math.pi / (2 * _SINC_CROSSINGS)).square()
    filters = mel_filter_bank(
        config.fft_size // 2 + 1,
        config.bands,
        config.low_hz,
        config.high_hz,
        config.input_rate * config.upsampling,
        norm="slaney",
        mel_scale="slaney",
    )
    return {
        "kernel": (_SINC_ROLLOFF * torch.sinc(time) * taper).float(),
        "filters": torch.from_numpy(filters).float(),
    }


class LogMel(nn.Module):
    # CLAP hears what this short kernel leaks above 8 kHz: a better resampler changes embeddings.
    kernel: Tensor  # [upsampling, taps]
    filters: Tensor  # [bins, bands]

    def __init__(self, config: LogMelConfig) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("kernel", torch.empty(config.upsampling, 2 * _SINC_REACH + 1))
        self.register_buffer("filters", torch.empty(config.fft_size // 2 + 1, config.bands))

    def upsample(self, audio: Tensor) -> Tensor:
        """[B, T] to [B, T * upsampling]. A matrix product, as MPS limits long convolutions."""
        if self.config.upsampling == 1:
            return audio
        spans = F.pad(audio, (_SINC_REACH, _SINC_REACH)).unfold(1, self.kernel.shape[1], 1)
        return (spans.contiguous() @ self.kernel.T).flatten(1)

    def forward(self, audio: Tensor) -> Tensor:
        """[B, T] at the input rate to decibels [B, frames, bands]."""
        config = self.config
        audio = self.upsample(audio.to(self.kernel.device))
        copies, rest = divmod(config.samples, audio.shape[1])
        if not copies:
            raise ValueError(f"CLAP takes at most {config.samples // config.upsampling} samples.")
        audio = F.pad(audio.repeat(1, copies), (0, rest))  # LAION's "repeatpad"
        window = torch.hann_window(config.fft_size, device=audio.device)
        spectrum = torch.stft(
            audio, config.fft_size, config.hop, window=window, return_complex=True
        )
        power = (spectrum.real.square() + spectrum.imag.square()).transpose(1, 2)
        return 10 * (power @ self.filters).clamp(min=1e-10).log10()
