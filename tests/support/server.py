"""A real ComfyUI, as a server or inside this process."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from PIL import Image

from .device import ON_CPU
from .obtain import ROOT


def import_host(host, base, cpu=ON_CPU):
    """Import ComfyUI and load the pack, with `base` for its folders. Returns ComfyUI's `nodes`."""
    sys.path.insert(0, str(host))
    from comfy.cli_args import args

    args.cpu, args.base_directory = cpu, str(base)
    import_module("utils")  # as main.py does, before `nodes` lets comfy/utils.py hide it
    import nodes

    assert asyncio.run(nodes.load_custom_node(str(ROOT)))
    return nodes


def install_pack(base):
    pack = base / "custom_nodes" / "ComfyUI-MACS"
    for name in ("examples", "macs_core", "nodes", "web", "workflows"):
        shutil.copytree(ROOT / name, pack / name, dirs_exist_ok=True)
    for name in ("__init__.py", "pyproject.toml"):
        shutil.copy(ROOT / name, pack)


@contextmanager
def serve(host, base, *options, bare=True, environment=None, cpu=ON_CPU):
    """Run ComfyUI on `base`. A `bare` one lacks the packages that ComfyUI does not install."""
    install_pack(base)
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    start = [Path(__file__).with_name("bare_launcher.py"), host] if bare else [host / "main.py"]
    flags = f"--listen 127.0.0.1 --port {port} --disable-api-nodes --disable-auto-launch"
    flags += " --database-url sqlite:///:memory:" + " --cpu" * cpu
    log = base / f"server-{port}.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, *start, *flags.split(), "--base-directory", base, *options],
            cwd=base,
            env=os.environ | (environment or {}),
            stdout=file,
            stderr=subprocess.STDOUT,
        )
    server = Server(f"http://127.0.0.1:{port}", base, process, log)
    try:
        server.wait(server.is_up)
        yield server
    finally:
        process.kill()
        process.wait()


class Server:
    def __init__(self, url, base, process, log):
        self.url, self.base, self.process, self.log = url, base, process, log

    def call(self, route, body=None):
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(self.url + route, data) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            raise Refused(error.read().decode()) from None

    def is_up(self):
        try:
            return self.call("/system_stats")
        except OSError:
            return None

    def wait(self, condition, seconds=900):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            alive = self.process.poll() is None and time.monotonic() < deadline
            assert alive, self.log.read_text()[-4000:]
            time.sleep(0.05)
        return result

    def queue(self, prompt):
        return self.call("/prompt", {"prompt": prompt})["prompt_id"]

    def finish(self, job):
        return self.wait(lambda: self.call(f"/history/{job}"))[job]

    def run(self, prompt):
        """The outputs of `prompt` by node id."""
        result = self.finish(self.queue(prompt))
        for kind, details in result["status"]["messages"]:
            if kind == "execution_error":
                raise Refused(details["exception_message"])
        assert result["status"]["completed"], result
        return result["outputs"]

    def cached(self, prompt):
        """Run `prompt`, and return the ids of the nodes that did not have to run."""
        status = self.finish(self.queue(prompt))["status"]
        assert status["completed"], status
        return set(dict(status["messages"])["execution_cached"]["nodes"])

    def pictures(self, outputs):
        files = [file for output in outputs.values() for file in output.get("images", [])]
        return [
            Image.open(self.base / f["type"] / f["subfolder"] / f["filename"])
            for f in files
            if f["type"] == "output"
        ]


class Refused(Exception):
    """ComfyUI rejected a prompt, or a node raised."""


def node(class_type, **inputs):
    return {"class_type": class_type, "inputs": inputs}


def simple_prompt(audio, checkpoint, adapter="AudioSet", pixels=64, steps=2, seed=0):
    """The simple workflow in API form."""
    return {
        "checkpoint": node("CheckpointLoaderSimple", ckpt_name=checkpoint),
        "audio": node("MACSLoadAudio", audio=audio),
        "macs": node(
            "MACSApply", model=["checkpoint", 0], audio=["audio", 0], adapter=adapter, strength=1.0
        ),
        "report": node("PreviewAny", source=["macs", 1]),
        "text": node("CLIPTextEncode", clip=["checkpoint", 1], text=""),
        "latent": node("EmptyLatentImage", width=pixels, height=pixels, batch_size=1),
        "sampler": node(
            "KSampler",
            model=["macs", 0],
            positive=["text", 0],
            negative=["text", 0],
            latent_image=["latent", 0],
            seed=seed,
            steps=steps,
            cfg=7.5,
            sampler_name="dpmpp_2m",
            scheduler="sgm_uniform",
            denoise=1.0,
        ),
        "decode": node("VAEDecode", samples=["sampler", 0], vae=["checkpoint", 2]),
        "save": node("SaveImage", images=["decode", 0], filename_prefix="MACS"),
    }
