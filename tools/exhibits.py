"""What a slide can take from the chapters: equations, statements, figures, claims and code."""

import ast
import re
from dataclasses import dataclass
from functools import cached_property

from nbformat import NotebookNode

from tools import cells, contents, numbering
from tools.errors import BookError
from tools.project import Project

_DISPLAYED = re.compile(r"(?s)\$\$.*?\$\$")
_DRAWS = re.compile(r"\b(plt|ax|fig|axes)\.|\b(show|slider|claims\.check)\(")


@dataclass(frozen=True)
class Exhibit:
    """``text`` is Markdown, Python or a caption; a figure or a claim also has its ``output``."""

    kind: str
    text: str
    output: NotebookNode | None = None


class Exhibits:
    def __init__(self, project: Project) -> None:
        self._project = project

    @cached_property
    def notebooks(self) -> dict[int, NotebookNode]:
        """The chapters by number, without their solutions."""
        found = {int(path.stem[:2]): cells.read(path) for path in self._project.chapters()}
        for notebook in found.values():
            contents.remove_tagged(notebook, *contents.EXERCISE_PARTS)
        return found

    @cached_property
    def numbered(self) -> dict[tuple[str, str], Exhibit]:
        """By kind and number, such as ``("theorem", "1.2")``."""
        found = {}
        for notebook in self.notebooks.values():
            for exercise in contents.exercises(notebook, contents.title(notebook)):
                text = "**{}.**\n{}".format(*exercise.statement.source[4:].split("\n", 1))
                found["exercise", exercise.number] = Exhibit("statement", text)
            for cell in notebook.cells:
                if cell.cell_type == "markdown":
                    if named := numbering.STATEMENT.match(cell.source):
                        found[named[1].lower(), named[2]] = Exhibit("statement", cell.source)
                    for maths in _DISPLAYED.findall(cell.source):
                        for number in numbering.TAG.findall(maths):
                            found["equation", number] = Exhibit("equation", maths)
                for output in filter(cells.is_figure, cell.get("outputs", [])):
                    caption = cells.record(output)["caption"]
                    if named := numbering.CAPTION.match(caption):
                        found["figure", named[1]] = Exhibit("figure", caption, output)
        return found

    def find(self, kind: str, key: str) -> Exhibit:
        """What ``{{kind key}}`` stands for."""
        if kind in ("claim", "code"):
            chapter, _, name = key.partition(" ")
            if not chapter.isdecimal() or int(chapter) not in self.notebooks or not name:
                raise BookError(f"write a chapter's number after '{kind}', then what to show")
            take = _claim if kind == "claim" else _function
            return take(self.notebooks[int(chapter)], name)
        if (kind, key) not in self.numbered:
            raise BookError(f"the book has no {kind} {key}; correct the kind or the number")
        return self.numbered[kind, key]


def _claim(notebook: NotebookNode, opening: str) -> Exhibit:
    found = [
        Exhibit("claim", record["statement"], output)
        for cell in cells.code(notebook)
        for output in cell.outputs
        if (record := cells.record(output)).get("kind") == "claim"
        and record["statement"].startswith(opening)
    ]
    if len(found) != 1:
        raise BookError(f"{len(found)} claims begin {opening!r}; quote the first words of one")
    return found[0]


def _function(notebook: NotebookNode, name: str) -> Exhibit:
    for cell in cells.code(notebook):
        if f"def {name}(" not in cell.source:
            continue
        for statement in ast.parse(cell.source).body:
            if isinstance(statement, ast.FunctionDef) and statement.name == name:
                source = ast.get_source_segment(cell.source, statement) or ""
                if _DRAWS.search(source):
                    raise BookError(f"{name} draws or checks a claim; show its result instead")
                return Exhibit("code", source)
    raise BookError(f"the chapter defines no function {name} outside its exercises")
