"""The ``test`` command."""

import os
import subprocess
import sys
import time

from tools.errors import BookError
from tools.project import Project
from tools.threads import ONE_BLAS_THREAD

# loadscope keeps the cells of a notebook together, in one kernel.
_PYTEST = ["pytest", "-q", "-ra", "-n", "2", "--dist", "loadscope"]
NBVAL = ["--nbval", "--nbval-current-env", "--nbval-sanitize-with", "nbval.cfg"]
STEPS = {
    "ruff": ["ruff", "check", "."],
    # Notebooks keep their own, shorter, lines.
    "format": ["ruff", "format", "--check", "--config", "include=['*.py']", "."],
    "mypy": ["mypy"],
    "pytest": _PYTEST,
    "nbval": [*_PYTEST, *NBVAL, "notebooks"],
}


def run_checks(project: Project, names: list[str]) -> None:
    """Run the named steps, or all; a failure does not stop the rest."""
    if unknown := [name for name in names if name not in STEPS]:
        raise BookError(f"There is no step {unknown[0]!r}. Choose from: {', '.join(STEPS)}.")
    failed = []
    for name in names or STEPS:
        print(f"== {name}", flush=True)
        began = time.monotonic()
        command = [sys.executable, "-m", *STEPS[name]]
        if subprocess.call(command, cwd=project.root, env=os.environ | ONE_BLAS_THREAD):
            failed.append(name)
        print(f"== {name} took {time.monotonic() - began:.0f} s", flush=True)
    if failed:
        raise BookError(f"Failed: {', '.join(failed)}.")
    print(f"Passed: {', '.join(names or STEPS)}.")
