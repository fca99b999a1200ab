"""How the mixing desk's time and memory grow with a recording's length, on the miniature.

Its frames take two steps each, so that what is done around the sampling shows.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import soundfile

from macs_core import MACS, Frames, Recording
from support import miniature
from support.measure import run_measured, watching

from .bench import Bench, describe, seconds

_RATE, _FPS, _STEPS = 44_100, 8, 2


def run(bench: Bench) -> None:
    measure(bench.host, bench.base / "miniature", bench.audio)


def measure(host: Path, base: Path, audio: list[Path]) -> None:
    sound = np.concatenate([Recording.from_file(x, _RATE).samples.numpy() for x in audio])
    macs = MACS("mini", device="cpu")
    macs.name(macs.embed(audio[0]))  # loads the models

    def analyse(path: Path, fps: float) -> None:
        frames = Frames(macs.name(macs.timeline(path)), fps)
        for first in range(0, len(frames), 256):
            macs.adapter.condition(frames.embeddings(frames.span(first, 256)))

    (base / "input").mkdir(parents=True)
    for length in (18, 180):
        path = base / "input" / f"{length}.flac"
        mono = np.resize(sound, length * _RATE)
        soundfile.write(path, np.stack([mono, np.roll(mono, 100)], axis=1), _RATE)
        print(f"{length} s of stereo FLAC at {_RATE} Hz")
        for fps in (8, 30):
            spent = seconds(partial(analyse, path, fps))
            print(f"  library, every frame's tokens at {fps} fps: {spent:.1f} s")
        command = [sys.executable, "-m", "macs_core"]
        options = [str(path), "--models", "mini", "--device", "cpu"]
        print(f"  macs describe, cold: {describe(run_measured([*command, 'describe', *options]))}")
        options += ["--fps", str(_FPS), "--steps", str(_STEPS), "-o", str(base)]
        usage = run_measured([*command, "generate", *options])
        print(f"  macs generate --fps, cold: {describe(usage)}")
        with miniature.serving(host, base) as server, watching(server.process.pid) as usage:
            server.run(miniature.video(path, _FPS, _STEPS, at_once=28))
        print(f"  MACS Render Video, first prompt: {describe(usage)}", flush=True)
