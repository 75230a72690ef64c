"""The reader's own copies of the chapters, which ``run.py lab`` opens."""

import shutil
from pathlib import Path

from nbformat import NotebookNode

from tools import cells, contents
from tools.atomic import empty_folder
from tools.course import write_handouts
from tools.delivery import deliver
from tools.handouts import Handouts
from tools.project import Project


def update_workspace(project: Project) -> None:
    staging = empty_folder(project.workspace / ".staging")
    try:
        write_handouts(project, project.chapters(), staging, _with_summary)
        deliver(staging, project.workspace)
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    print(f"Your copies of the chapters are in {project.workspace}; no build reads them.")


def _with_summary(handouts: Handouts, path: Path) -> NotebookNode:
    notebook = handouts.complete(path)
    if contents.claims(notebook, path.stem):
        heading = "## Which claims survived?\n\nRun this last, after a change of the parameters."
        notebook.cells += [cells.new("markdown", heading), cells.new("code", "claims.summary()")]
        cells.normalise(notebook)
    return notebook
