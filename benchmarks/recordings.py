"""How time and memory grow with a recording's length, through each interface."""

from functools import partial
from typing import Any

import numpy as np
import soundfile

from macs_core import MACS, Recording
from support.measure import run_measured

from .bench import CHECKPOINT, Bench, describe, seconds

_RATE = 44_100


def run(bench: Bench) -> None:
    sound = np.concatenate([Recording.from_file(x, _RATE).samples.numpy() for x in bench.audio])
    macs = MACS(bench.models, device="cpu")
    model = bench.call("CheckpointLoaderSimple", ckpt_name=CHECKPOINT)

    def by_nodes(name: str) -> Any:
        audio = bench.call("MACSLoadAudio", audio=name)
        return bench.call("MACSApply", model=model, audio=audio, adapter=bench.adapter)

    macs.embed(bench.audio[0])  # loads the models
    by_nodes(bench.audio[0].name)
    for length in (1, 180, 1800):
        path = bench.base / "input" / f"{length}.flac"
        mono = np.resize(sound, length * _RATE)
        soundfile.write(path, np.stack([mono, np.roll(mono, 100)], axis=1), _RATE)
        print(f"{length} s of stereo FLAC at {_RATE} Hz")
        print(f"  library, embed: {seconds(partial(macs.embed, path)):.2f} s")
        print(f"  MACSLoadAudio and MACSApply: {seconds(partial(by_nodes, path.name)):.2f} s")
        for name in ("embed", "separate"):
            usage = run_measured(bench.command(name, path))
            print(f"  macs {name}, from a cold start: {describe(usage)}", flush=True)
        for stem in (bench.base / "output").glob("*.wav"):
            stem.unlink()
