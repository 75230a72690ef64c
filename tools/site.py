"""The ``book`` command: stage the sources, run Jupyter Book, and swap the site in."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tools import cells, contents
from tools.atomic import empty_folder, recover, swap_in, write_atomically
from tools.cache import executed_chapters
from tools.errors import BookError, strip_colors
from tools.fingerprint import fingerprint
from tools.lectures import read_lectures
from tools.lock import build_lock
from tools.project import ROOT, Project
from tools.provenance import require_as_refreshed, require_own_settings
from tools.repository import find_repository

_CLAIM_FIELDS = ("chapter", "statement", "quantity", "measured", "criterion", "verdict")
# What the pages and the wheel are made with, besides the book's own sources.
_TOOLING = ("tools", "requirements.txt", "ntk_utils", "pyproject.toml", "README.md")


def build_book(
    project: Project, *, seed: int | None = None, execute: bool = True, solutions: bool = True
) -> Path:
    site = project.build / "html"
    _require_listed(project)
    (require_own_settings if execute else require_as_refreshed)(project.chapters())
    read_lectures(project, project.chapters())  # a deck that no longer fits its chapter fails
    with build_lock(project.build):
        recover(site)
        results = project.chapters()
        if execute:
            results = executed_chapters(project, {} if seed is None else {"seed": seed})
        build_site(project, results, site, solutions=solutions)
        claims = [
            {name: claim[name] for name in _CLAIM_FIELDS}
            | {"page": f"notebooks/{path.stem}.html#{claim['label']}"}
            for path, result in zip(project.chapters(), results, strict=True)
            for claim in contents.claims(cells.read(result), path.stem)
        ]
        text = json.dumps(claims, indent=1, ensure_ascii=False, allow_nan=False)
        write_atomically(project.build / "claims.json", text + "\n")
    print(f"The book, with {len(claims)} claims, is at {site / 'index.html'}")
    return site


def _require_listed(project: Project) -> None:
    pages = project.pages()
    for path in project.chapters():
        if f"notebooks/{path.stem}" not in pages:
            raise BookError(f"_toc.yml does not list notebooks/{path.stem}; add it there.")


def build_site(project: Project, results: list[Path], site: Path, *, solutions: bool) -> None:
    """Build ``site`` from one executed notebook for each chapter, unless it is up to date."""
    staging = empty_folder(site.with_suffix(".staging"))
    try:
        source = _stage(project, results, staging / "source", solutions)
        inputs = fingerprint(source, *(ROOT / name for name in _TOOLING), extra=find_repository())
        stamp = site.with_suffix(".stamp")
        if stamp.exists() and stamp.read_text() == fingerprint(site, extra=inputs):
            return
        # Always from nothing: Sphinx's own updates leave old files, such as a solution's figure.
        _run_jupyter_book(source, staging / "html")
        swap_in(staging / "html", site)
        write_atomically(stamp, fingerprint(site, extra=inputs))
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _stage(project: Project, results: list[Path], source: Path, solutions: bool) -> Path:
    shutil.copytree(project.root / "book", source / "book")
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(project.root / name, source)
    for path, result in zip(project.chapters(), results, strict=True):
        notebook = cells.read(result)
        cells.normalise(notebook)
        contents.exercises(notebook, path.stem)  # to report a bad tag plainly, not from Sphinx
        contents.remove_tagged(notebook, "hidden-check")
        if not solutions:
            contents.remove_solutions(notebook, path.stem)
        cells.write(notebook, source / "notebooks" / path.name)
    return source


def _run_jupyter_book(source: Path, output: Path) -> None:
    print("Building the pages.", flush=True)
    run = subprocess.run(
        [sys.executable, "-m", "tools.render", source.absolute(), output.absolute()],
        cwd=ROOT,  # where the extension in ``tools`` is found
        env=os.environ | {"PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    if run.returncode:
        messages = strip_colors(run.stderr).strip().replace(f"{source}{os.sep}", "")
        raise BookError(
            f"{messages}\nThe pages did not build; in a notebook, line 120003 is cell 12, line 3. "
            "The site is as it was."
        )
