"""Set up a virtual environment in .venv, then run the quick start or the tests in it.

python run.py quickstart
python run.py test [pytest's arguments]
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# For each task: what pip installs, and what Python then runs.
TASKS = {
    "quickstart": (".", ["recipes/quickstart.py"]),
    "test": (".[test]", ["-m", "pytest", "--numprocesses", "auto"]),
}


def python(*arguments: str) -> None:
    if status := subprocess.run([PYTHON, *arguments], cwd=ROOT).returncode:
        sys.exit(status)


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, command = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    print(f"Installing into {VENV}. The first time takes a few minutes.", flush=True)
    python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement)
    python(*command, *sys.argv[2:])
