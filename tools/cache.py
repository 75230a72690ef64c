"""Execute the chapters whose results are not stored, two at a time."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode

from tools import cells
from tools.errors import INTERRUPTED, BookError
from tools.fingerprint import fingerprint
from tools.project import ROOT, Project
from tools.threads import ONE_BLAS_THREAD

# Each may need 4 GB.
_AT_A_TIME = 2


def executed_chapters(project: Project, parameters: Mapping[str, Any]) -> list[Path]:
    """Return each chapter's executed notebook, reusing the outputs of unchanged code."""
    results = {path: _result_path(project, path, parameters) for path in project.chapters()}
    missing = [path for path, result in results.items() if not result.exists()]
    print(f"Chapters: {len(missing)} to execute, {len(results) - len(missing)} reused.", flush=True)

    missing.reverse()  # the first chapters are the shortest, and keep both cores busy at the end

    def run(path: Path) -> bool:
        return _execute_apart(project, path, results[path], parameters)

    pool = ThreadPoolExecutor(_AT_A_TIME)
    try:
        passed = list(pool.map(run, missing))
    finally:
        pool.shutdown(cancel_futures=True)
    if failed := [path.stem for path, ok in zip(missing, passed, strict=True) if not ok]:
        raise BookError(f"Failed: {', '.join(sorted(failed))} (see above). The site is as it was.")
    for path in results.keys() - missing:
        _bring_prose_up_to_date(path, results[path])
    return list(results.values())


class Recording:
    """Keeps nbval's run of a chapter as the book's own, so that it is not executed twice."""

    def __init__(self, project: Project, path: Path) -> None:
        self._project, self._path, self._notebook = project, path, cells.read(path)
        self._result = _result_path(project, path, {})
        self._passed = 0

    def add(self, index: int, outputs: Sequence[NotebookNode]) -> None:
        """Note a code cell that has passed. The result is stored once all have, in order.

        A chapter that warns is left for the book to execute, which shows the warning.
        """
        code = cells.code(self._notebook)
        if index != self._passed:
            return
        code[index].outputs = list(map(nbformat.from_dict, outputs))
        if cells.warnings(code[index]):
            return
        self._passed += 1
        code[index].execution_count = self._passed
        if self._passed == len(code):
            self._store()

    def _store(self) -> None:
        if self._result != _result_path(self._project, self._path, {}):
            return  # the sources were edited while the chapter ran
        cells.normalise(self._notebook)
        cells.hide_location(self._notebook, self._project.root)
        cells.write(self._notebook, self._result)
        _drop_outdated(self._result)


def _drop_outdated(result: Path) -> None:
    for outdated in set(result.parent.iterdir()) - {result}:
        outdated.unlink()


def _bring_prose_up_to_date(path: Path, result: Path) -> None:
    notebook, executed = cells.read(path), cells.code(cells.read(result))
    merged = []
    for cell in notebook.cells:
        merged.append(executed.pop(0) if cell.cell_type == "code" else cell)
        if executed and cells.INJECTED in cells.tags(executed[0]):
            merged.append(executed.pop(0))
    notebook.cells = merged
    cells.normalise(notebook)
    cells.write(notebook, result)


def _result_path(project: Project, path: Path, parameters: Mapping[str, Any]) -> Path:
    sources = [(cell.source, cells.tags(cell)) for cell in cells.code(cells.read(path))]
    key = fingerprint(
        project.root / "ntk_utils",
        project.root / "requirements.txt",
        ROOT / "tools/cells.py",
        ROOT / "tools/execute.py",
        extra=(sources, sys.version),
    )
    # A folder for each set of parameters, so that trying a seed does not evict the book's own.
    return project.build / "cache" / path.stem / fingerprint(extra=parameters) / f"{key}.ipynb"


def _execute_apart(
    project: Project, path: Path, result: Path, parameters: Mapping[str, Any]
) -> bool:
    """papermill changes the working directory, so each chapter gets a process of its own."""
    began = time.monotonic()
    arguments = [str(project.root), str(path), str(result), json.dumps(parameters)]
    status = subprocess.call(
        [sys.executable, "-m", __name__, *arguments], cwd=ROOT, env=os.environ | ONE_BLAS_THREAD
    )
    if status == 0:
        print(f"  {path.stem}: {time.monotonic() - began:.0f} s", flush=True)
        _drop_outdated(result)
    return status == 0


def _main(root: str, path: str, result: str, parameters: str) -> None:
    try:
        from tools.execute import execute

        project = Project(Path(root))
        notebook = execute(project, Path(path), json.loads(parameters))
        cells.hide_location(notebook, project.root)
        cells.write(notebook, Path(result))
    except BookError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


if __name__ == "__main__":
    _main(*sys.argv[1:])
