"""Build, test and run the book: ``python run.py --help``.

Standard library only. Keeps ``.venv`` in step with the pins and hands over to ``tools``.
"""

# So that an old Python gets as far as being refused.
from __future__ import annotations

import hashlib
import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
INTERRUPTED = 130
# Those for which every pin has a wheel; .ci/check-wheels holds them to it.
PYTHONS = ("3.11", "3.12", "3.13", "3.14")

USAGE = """\
usage: python run.py COMMAND [options]

  book       execute the chapters and build the site in _build/html
  test       run ruff, mypy, pytest and nbval
  notebook   execute one chapter, with parameters
  lab        open your own copies of the chapters in JupyterLab
  course     write notebooks, homework, slides and a PDF for teaching
  nbgrader   run nbgrader on that homework, to set and mark it
  diff       git diff, with notebooks shown as text
  bench      measure speed and memory beside neural-tangents

The first command installs what it needs into .venv. Each takes --help."""
COMMANDS = ("book", "test", "notebook", "lab", "course", "nbgrader", "diff", "bench")


def interpreter(environment: Path) -> Path:
    return environment / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def ensure_environment(environment: Path, pip_arguments: list[str], inputs: list[Path]) -> Path:
    """Install into ``environment`` unless ``inputs`` are as last time; return its Python."""
    # The location counts too: a virtual environment does not survive a move.
    contents = [str(environment).encode(), *(path.read_bytes() for path in inputs)]
    wanted = hashlib.sha256(b"\0".join(contents)).hexdigest()
    stamp, python = environment / "installed.sha256", interpreter(environment)
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return python

    print(f"Installing into {environment.name}; this takes a few minutes, once.", flush=True)
    # An interrupted pip can leave a package that looks installed and is not, so start
    # afresh, and write the stamp last.
    stamp.unlink(missing_ok=True)
    try:
        venv.create(environment, clear=True, with_pip=True, symlinks=os.name != "nt")
        subprocess.run(
            [python, "-m", "pip", "install", "--quiet", *pip_arguments], cwd=ROOT, check=True
        )
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(
            f"The install into {environment.name} failed: {error}\n"
            "Check the network, the free disk space and that Python has its venv module, "
            "then run the same command again."
        )
    stamp.write_text(wanted)
    return python


def hand_over(python: Path, arguments: list[str]) -> int:
    variables = {
        **os.environ,
        "PATH": os.pathsep.join([str(python.parent), os.environ.get("PATH", "")]),
        # Or a "python3" kernel that the reader installed elsewhere would run the chapters.
        "JUPYTER_PREFER_ENV_PATH": "1",
        "NTK_BOOK_CALLED_FROM": os.getcwd(),
    }
    with subprocess.Popen([python, "-m", "tools", *arguments], cwd=ROOT, env=variables) as child:
        # Ctrl-C reaches the child too; let it finish tidying up.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return child.wait()


def require_supported_python(version: tuple[int, int], command: str) -> None:
    found = ".".join(map(str, version))
    if found not in PYTHONS:
        oldest, newest = PYTHONS[0], PYTHONS[-1]
        launcher = f"py -{newest}" if os.name == "nt" else f"python{newest}"
        sys.exit(
            f"The book's pinned packages need Python {oldest} to {newest}; this is {found}.\n"
            f"Install one of those and run it by name, such as: {launcher} run.py {command}\n"
            f"The library alone takes any Python from {oldest}: pip install ."
        )


def main(arguments: list[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE)
        return 0
    if arguments[0] not in COMMANDS:
        print(f"Unknown command {arguments[0]!r}.\n\n{USAGE}", file=sys.stderr)
        return 2
    require_supported_python(sys.version_info[:2], arguments[0])
    try:
        python = ensure_environment(
            ROOT / ".venv",
            ["-r", "requirements.txt", "-e", "."],
            [ROOT / "requirements.txt", ROOT / "pyproject.toml"],
        )
    except KeyboardInterrupt:
        print("\nInterrupted. Run the same command again to finish the install.", file=sys.stderr)
        return INTERRUPTED
    return hand_over(python, arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
