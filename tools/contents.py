"""What a chapter holds: its title, its claims and its exercises."""

import re
from dataclasses import dataclass, field
from typing import Any

from nbformat import NotebookNode

from tools import cells, numbering
from tools.errors import BookError

DIFFICULTIES = ("easy", "medium", "hard")
EXERCISE_PARTS = ("stub", "solution", "check", "hidden-check")
_EXERCISE_HEADING = re.compile(r"### Exercise (\d+\.\d+): (.+)")


@dataclass
class Exercise:
    number: str
    title: str
    difficulty: str
    statement: NotebookNode
    parts: list[NotebookNode] = field(default_factory=list)

    @property
    def label(self) -> str:
        return numbering.label("exercise", self.number)

    def tagged(self, tag: str) -> list[NotebookNode]:
        return [cell for cell in self.parts if tag in cells.tags(cell)]


def title(notebook: NotebookNode) -> str:
    return notebook.cells[0].source.partition("\n")[0].lstrip("# ")


def exercises(notebook: NotebookNode, chapter: str) -> list[Exercise]:
    found: list[Exercise] = []
    for number, cell in enumerate(notebook.cells, 1):
        tags = cells.tags(cell)
        if "exercise" in tags:
            heading = _EXERCISE_HEADING.match(cell.source)
            difficulty = [tag for tag in tags if tag in DIFFICULTIES]
            if not heading or len(difficulty) != 1:
                raise BookError(
                    f"{chapter}, cell {number}: an exercise starts '### Exercise 4.1: Title' "
                    f"and has one of the tags {', '.join(DIFFICULTIES)}."
                )
            found.append(Exercise(heading[1], heading[2].strip(), difficulty[0], cell))
        elif set(tags) & set(EXERCISE_PARTS):
            if not found:
                raise BookError(f"{chapter}, cell {number}: tagged {tags} before any exercise.")
            found[-1].parts.append(cell)
    return found


def records(notebook: NotebookNode, kind: str) -> list[dict[str, Any]]:
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    return [record for record in map(cells.record, outputs) if record.get("kind") == kind]


def claim_label(chapter: str, number: int) -> str:
    return f"claim-{int(chapter[:2])}-{number}"


def claims(notebook: NotebookNode, chapter: str) -> list[dict[str, Any]]:
    """The records of a chapter's claims, each with the label of its place on the page."""
    return [
        record | {"chapter": chapter, "label": claim_label(chapter, number)}
        for number, record in enumerate(records(notebook, "claim"), 1)
    ]


def remove_solutions(notebook: NotebookNode, chapter: str) -> None:
    """Remove the solutions, and the outputs of the checks, which ran on them."""
    for exercise in exercises(notebook, chapter):
        for cell in exercise.parts:
            cells.clear(cell)
    remove_tagged(notebook, "solution", "hidden-check")


def remove_tagged(notebook: NotebookNode, *tags: str) -> None:
    notebook.cells = [cell for cell in notebook.cells if not set(tags) & set(cells.tags(cell))]
