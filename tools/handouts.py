"""Notebooks that stand alone: plain Markdown, citations written out, no dead links."""

import re
from collections.abc import Collection
from pathlib import Path

from nbformat import NotebookNode
from pybtex.database import Entry, parse_file
from pybtex.richtext import Text

from tools import cells, contents, homework
from tools.errors import BookError
from tools.project import Project

_CITATION = re.compile(r"\{cite(?::(\w+))?\}`([^`]+)`")
_ROLE = re.compile(r"(?<![\w`$}^_])\{(ref|doc|(?:py:)?(?:func|class|meth|mod|attr|obj))\}`([^`]+)`")
_ASIDE = re.compile(r"(?ms)^(:{3,}) *\{(\w+)\} *([^\n]*)\n(?::\w+:[^\n]*\n)*(.*?)^\1 *$")
_LOCAL_LINK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])+)\]\(([\w./-]+\.(?:md|ipynb))(#[^)]*)?\)")


class Handouts:
    """Makes the handouts of one folder, which will hold the files named in ``neighbours``."""

    def __init__(self, project: Project, neighbours: Collection[str]) -> None:
        self._neighbours = neighbours
        self._entries = parse_file(project.root / "book/references.bib").entries

    def complete(self, path: Path) -> NotebookNode:
        notebook = cells.read(path)
        contents.remove_tagged(notebook, "hidden-check")
        return self._finish(notebook)

    def for_students(self, path: Path) -> NotebookNode:
        return self._as_homework(path, solutions=False)

    def for_marking(self, path: Path) -> NotebookNode:
        """The source of an nbgrader assignment, which marks the students' edition too."""
        notebook = self._as_homework(path, solutions=True)
        for cell in notebook.cells:
            cells.clear(cell)
        return notebook

    def _as_homework(self, path: Path, *, solutions: bool) -> NotebookNode:
        notebook = cells.read(path)
        cells.normalise(notebook)
        homework.lay_out(notebook, path.stem, solutions=solutions)
        marks = [cell.metadata for cell in notebook.cells]
        for cell, metadata in zip(self._finish(notebook).cells, marks, strict=False):
            cell.metadata = metadata
        return notebook

    def _finish(self, notebook: NotebookNode) -> NotebookNode:
        for exercise in contents.exercises(notebook, contents.title(notebook)):
            heading, _, body = exercise.statement.source.partition("\n")
            exercise.statement.source = f"{heading} ({exercise.difficulty})\n{body}"
        cited: set[str] = set()
        for cell in notebook.cells:
            if cell.cell_type == "markdown":
                cited.update(
                    key for match in _CITATION.finditer(cell.source) for key in _keys(match)
                )
                cell.source = self.plain(cell.source)
        if cited:
            references = "\n".join(sorted(_reference(self._entries[key]) for key in cited))
            notebook.cells.append(cells.new("markdown", f"## References\n\n{references}"))
        cells.normalise(notebook)
        return notebook

    def plain(self, text: str) -> str:
        """MyST as Markdown that JupyterLab can show."""
        while _ASIDE.search(text):
            text = _ASIDE.sub(_as_quotation, text)
        text = _CITATION.sub(self._cite, text)
        return _LOCAL_LINK.sub(self._relink, _ROLE.sub(_as_text, text))

    def _cite(self, match: re.Match[str]) -> str:
        if unknown := [key for key in _keys(match) if key not in self._entries]:
            raise BookError(f"{unknown[0]} is cited but is not in book/references.bib; add it.")
        works = [
            (_authors(self._entries[k]), _field(self._entries[k], "year")) for k in _keys(match)
        ]
        if (match[1] or "p").endswith(("t", "ts")):
            return ", ".join(f"{authors} ({year})" for authors, year in works)
        return "(" + "; ".join(f"{authors}, {year}" for authors, year in works) + ")"

    def _relink(self, match: re.Match[str]) -> str:
        name = Path(match[2]).name
        return f"[{match[1]}]({name})" if name in self._neighbours else match[1]


def _keys(citation: re.Match[str]) -> list[str]:
    return [key.strip() for key in re.sub(r"\{[^}]*\}", "", citation[2]).split(",")]


def _as_quotation(aside: re.Match[str]) -> str:
    lines = [f"**{aside[3].strip() or aside[2].capitalize()}**", "", *aside[4].strip().splitlines()]
    return "\n".join(f"> {line}".rstrip() for line in lines) + "\n"


def _as_text(role: re.Match[str]) -> str:
    text = role[2].partition("<")[0].strip()
    if role[1] in ("ref", "doc"):
        return text
    return f"`{text.rpartition('.')[2] if text.startswith('~') else text}`"


def _from_latex(text: str) -> str:
    return str(Text.from_latex(text))


def _field(entry: Entry, name: str) -> str:
    return _from_latex(entry.fields.get(name, ""))


def _authors(entry: Entry) -> str:
    people = entry.persons.get("author") or entry.persons.get("editor", [])
    names = [_from_latex(" ".join(one.prelast_names + one.last_names)) for one in people]
    return f"{names[0]} et al." if len(names) > 2 or "others" in names else " and ".join(names)


def _reference(entry: Entry) -> str:
    places = ("journal", "booktitle", "publisher", "howpublished", "note")
    parts = [f"{_authors(entry)} ({_field(entry, 'year')})", f"*{_field(entry, 'title')}*"]
    parts += [_field(entry, name) for name in places if name in entry.fields]
    if "eprint" in entry.fields:
        parts.append(f"arXiv:{entry.fields['eprint']}")
    if "url" in entry.fields:
        parts.append(f"<{entry.fields['url']}>")
    return "- " + ". ".join(part.rstrip(".") for part in parts) + "."
