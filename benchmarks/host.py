"""What the pack adds to ComfyUI's own time."""

import subprocess
import sys
from functools import partial
from statistics import median

import torch

from support import obtain
from support.server import serve

from .bench import CHECKPOINT, Bench, seconds

_LOAD_PACK = """
import asyncio, sys, time
sys.path.insert(0, sys.argv[1])
from comfy.cli_args import args
args.cpu, args.base_directory = True, sys.argv[3]
import nodes, comfy_config.config_parser
began = time.perf_counter()
assert asyncio.run(nodes.load_custom_node(sys.argv[2]))
print(time.perf_counter() - began)
"""


def start_up(bench: Bench) -> None:
    """The pack is timed by itself, as its share is less than whole start-ups differ by."""

    def boot() -> None:
        with serve(bench.host, bench.base, "--disable-all-custom-nodes", bare=False):
            pass

    command = [sys.executable, "-c", _LOAD_PACK, *map(str, [bench.host, obtain.ROOT, bench.base])]
    pack = median(float(subprocess.check_output(command).split()[-1]) for _ in range(5))
    whole = median(seconds(boot) for _ in range(5))
    print(f"the pack: {pack * 1000:.0f} ms; ComfyUI: {whole:.1f} s; share: {pack / whole:.2%}")


def patch(bench: Bench) -> None:
    """One guided step at 512 px, with and without the patch in turn."""
    plain = bench.call("CheckpointLoaderSimple", ckpt_name=CHECKPOINT)
    audio = bench.call("MACSLoadAudio", audio=bench.audio[0].name)
    patched = bench.call("MACSApply", model=plain, audio=audio, adapter=bench.adapter)
    text = [[torch.randn(1, 77, 768), {}]]
    step = partial(
        bench.call,
        "KSampler",
        seed=0,
        steps=1,
        cfg=7.5,
        sampler_name="euler",
        scheduler="normal",
        positive=text,
        negative=text,
        latent_image={"samples": torch.zeros(1, 4, 64, 64)},
    )
    step(model=plain)
    times = [[seconds(partial(step, model=model)) for model in (plain, patched)] for _ in range(9)]
    ratios = sorted(after / before for before, after in times)
    print(
        f"a plain step: {median(before for before, _ in times):.2f} s; patched over plain: "
        f"median {median(ratios):.3f}, from {ratios[0]:.3f} to {ratios[-1]:.3f}"
    )
