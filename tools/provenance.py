"""Keep what a reader saved in a chapter, such as a private table, out of the site and the pack."""

import ast
from collections.abc import Iterable
from pathlib import Path

from nbformat import NotebookNode

from tools import cells
from tools.errors import BookError
from tools.fingerprint import fingerprint

_REMEDY = (
    "To keep that work, copy the notebook out of notebooks/. Then restore the chapter "
    "(git restore notebooks/NAME.ipynb); python run.py lab works on copies."
)


def seal(notebook: NotebookNode) -> None:
    """Note that this code gave these outputs, at the chapter's own settings."""
    notebook.metadata[cells.RECORD_KEY] = {"refreshed": _digest(notebook)}


def require_as_refreshed(chapters: Iterable[Path]) -> None:
    """For a build that publishes the stored outputs."""
    if changed := [path.name for path in chapters if not _is_sealed(cells.read(path))]:
        raise BookError(
            f"The code or the outputs of {', '.join(changed)} are not those that a refresh "
            f"stored, and may hold private data. Nothing was written. {_REMEDY} "
            "If the change is meant to be published: python run.py notebook NAME --refresh"
        )


def require_own_settings(chapters: Iterable[Path], *, announce: bool = True) -> None:
    """For a build that executes the chapters: their parameters, or an edit, could bring data in."""
    for path in chapters:
        notebook = cells.read(path)
        if foreign := _foreign_parameters(notebook, path.stem):
            raise BookError(
                f"{path.name} is saved with other settings than its own: {', '.join(foreign)}. "
                f"Nothing was written. {_REMEDY} "
                "If they are meant to be the chapter's own, give them to Claims(...) too."
            )
        if announce and not _is_sealed(notebook):
            print(f"{path.name} has changed since its last refresh; the site shows it as it is.")


def _is_sealed(notebook: NotebookNode) -> bool:
    return notebook.metadata.get(cells.RECORD_KEY, {}).get("refreshed") == _digest(notebook)


def _digest(notebook: NotebookNode) -> str:
    """Of what a save in JupyterLab leaves alone unless the reader has changed it."""
    return fingerprint(
        extra=[
            [cell.source, *map(_shown, cell.outputs)]
            for cell in cells.code(notebook)
            if cell.source or cell.outputs
        ]
    )


def _shown(output: NotebookNode) -> object:
    return output.output_type, output.get("text"), sorted(output.get("data", {}).items())


def _foreign_parameters(notebook: NotebookNode, chapter: str) -> list[str]:
    if any(cells.INJECTED in cells.tags(cell) for cell in notebook.cells):
        return ["papermill's cell of parameters"]
    saved = cells.default_parameters(notebook, chapter)
    own = {"seed": 0} | _settings_of_claims(notebook)
    return [name for name, value in saved.items() if own.get(name, value) != value]


def _settings_of_claims(notebook: NotebookNode) -> dict[str, object]:
    for cell in cells.code(notebook):
        try:
            for node in ast.walk(ast.parse(cell.source)):
                if isinstance(node, ast.Call) and ast.unparse(node.func) == "Claims":
                    return {word.arg or "": ast.literal_eval(word.value) for word in node.keywords}
        except cells.LITERAL_ERRORS:  # IPython's own syntax, or a mistake that executing reports
            continue
    return {}
