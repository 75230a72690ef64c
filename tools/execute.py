"""Execute one chapter with papermill."""

import ast
import logging
import os
import re
import sys
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import papermill
from nbclient.exceptions import DeadKernelError
from nbformat import NotebookNode

from tools import cells
from tools.errors import BookError, strip_colors
from tools.project import Project
from tools.provenance import require_own_settings, seal
from tools.threads import ONE_BLAS_THREAD

_KERNEL_START_SECONDS = 300
_KINDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    dict: 'a dict, written like {"name": 1}',
}


def parse_parameters(path: Path, pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    """Turn ``-p KEY VALUE`` pairs into values of the kinds that the chapter's defaults have."""
    defaults = cells.default_parameters(cells.read(path), path.stem)
    parameters = {}
    for name, text in pairs:
        if name not in defaults:
            raise BookError(
                f"{path.stem} has no parameter {name!r}. Choose from: {', '.join(defaults)}."
            )
        parameters[name] = _parse_value(name, text, defaults[name])
    return parameters


def _parse_value(name: str, text: str, default: Any) -> Any:
    if default is None or isinstance(default, str):
        return text
    try:
        value = ast.literal_eval(text.capitalize() if isinstance(default, bool) else text)
    except cells.LITERAL_ERRORS:
        value = None
    if isinstance(default, list | tuple) and isinstance(value, list | tuple):
        return list(value)
    if default == [] and not text.lstrip().startswith("["):
        return [text]  # one name, as in -p ignore Notes
    if type(value) is type(default) or (type(default), type(value)) == (float, int):
        return value
    kind = _KINDS.get(type(default), 'a list, written like [1, 2] or ["a", "b"]')
    raise BookError(f"{name}={text!r} is not {kind}; the chapter's own value is {default!r}.")


def execute(project: Project, path: Path, parameters: Mapping[str, Any]) -> NotebookNode:
    """Return the executed notebook. Warnings go to the terminal and are not kept."""
    os.environ["NTK_BOOK_OUTPUT"] = str(project.build.resolve())
    # A backend from the shell would keep figures out of the notebook.
    os.environ.pop("MPLBACKEND", None)
    logging.getLogger("papermill").setLevel(logging.CRITICAL)
    source = cells.read(path)
    cells.normalise(source)
    try:
        notebook = papermill.execute_notebook(
            source,
            None,
            dict(parameters),
            kernel_name="python3",
            cwd=path.parent,
            progress_bar=False,
            start_timeout=_KERNEL_START_SECONDS,
            extra_arguments=["--log-level=CRITICAL", "--HistoryManager.enabled=False"],
        )
    except papermill.PapermillExecutionError as error:
        raise BookError(_describe(error, path.stem, source)) from error
    except DeadKernelError as error:
        raise BookError(
            f"{path.stem} failed: its kernel died, most likely for want of memory. "
            "Free some, or choose smaller sizes."
        ) from error
    for cell in notebook.cells:
        # The one error that papermill takes for success.
        if any(output.get("ename") == "SystemExit" for output in cell.get("outputs", [])):
            raise BookError(f"{path.stem} called exit in cell [{cell.execution_count}]; remove it.")
        if warning := cells.warnings(cell):
            print(f"{path.stem}, cell [{cell.execution_count}] warned: {warning}", file=sys.stderr)
    cells.normalise(notebook)
    return notebook


def _describe(error: papermill.PapermillExecutionError, chapter: str, source: NotebookNode) -> str:
    sources = [cell.source for cell in source.cells]
    number = sources.index(error.source) + 1 if error.source in sources else error.cell_index + 1
    trace = strip_colors("\n".join(error.traceback))
    lines = error.source.splitlines()
    place = re.search(r"Cell In\[\d+\], line (\d+)", trace)
    line = min(int(place[1]), len(lines)) if place else 1
    return (
        f"{chapter} failed in cell {number}, line {line}:\n"
        f"    {lines[line - 1].strip()}\n{error.ename}: {error.evalue}"
    )


def run_notebook(
    project: Project, name: str, pairs: list[tuple[str, str]], *, refresh: bool = False
) -> Path:
    """The ``notebook`` command: execute a chapter, and return where the result is."""
    path = project.chapter(name)
    if refresh and pairs:
        raise BookError("--refresh stores the outputs of the chapter's own settings; leave out -p.")
    parameters = parse_parameters(path, pairs)
    if refresh:
        require_own_settings([path], announce=False)
        os.environ.update(ONE_BLAS_THREAD)
    began, before = time.monotonic(), os.times()
    notebook = execute(project, path, parameters)
    elapsed, after = time.monotonic() - began, os.times()
    announcements = [
        cells.stream_text(cell, "stdout")
        for cell in notebook.cells
        if "announce" in cells.tags(cell)
    ]
    if refresh:
        cells.hide_location(notebook, project.root)
        seal(notebook)
    target = path if refresh else project.build / "notebooks" / path.name
    cells.write(notebook, target)

    cpu = sum(after[2:4]) - sum(before[2:4])
    cost = f"{elapsed:.0f} s" + (f", {cpu:.1f} CPU s" if cpu else "")
    print(f"Executed {path.stem} ({cost}, {target.stat().st_size // 1000} kB): {target}")
    print("".join(announcements), end="")
    return target
