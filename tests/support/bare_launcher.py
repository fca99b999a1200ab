"""Starts ComfyUI's `main.py` with the packages absent that the nodes must do without.

ComfyUI 0.30 imports torchaudio at start-up, though later releases have dropped it. So its own
modules, and no others, get an empty one.
"""

import builtins
import runpy
import sys
import types
from pathlib import Path

ABSENT = "torchaudio torchcodec diffusers soundfile accelerate peft platformdirs macs_core".split()

host = Path(sys.argv.pop(1))
sys.modules.update(dict.fromkeys(ABSENT))
real_import = builtins.__import__
empty = types.ModuleType("torchaudio")
empty.functional = empty


def import_for_host(name, globals=None, locals=None, fromlist=(), level=0):
    if name.startswith("torchaudio") and Path(globals["__file__"]).is_relative_to(host):
        return empty
    return real_import(name, globals, locals, fromlist, level)


builtins.__import__ = import_for_host
sys.path[0] = str(host)
runpy.run_path(str(host / "main.py"), run_name="__main__")
