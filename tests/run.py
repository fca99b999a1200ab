"""Sets up `.venv` with the project and ComfyUI's requirements, then runs pytest in it.

Arguments go to pytest. Inside an active virtual environment, that one is used instead.
"""

import os
import subprocess
import sys
import venv

from support import obtain

if sys.prefix == sys.base_prefix:
    folder = obtain.ROOT / ".venv"
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not python.exists():
        venv.create(folder, with_pip=True)
    sys.exit(subprocess.call([python, __file__, *sys.argv[1:]]))

obtain.pip("install", "--editable", f"{obtain.ROOT}[test]")
obtain.install_comfyui_requirements()
sys.exit(subprocess.call([sys.executable, "-m", "pytest", *sys.argv[1:]], cwd=obtain.ROOT))
