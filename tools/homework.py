"""Lay out a chapter's exercises as nbgrader expects them: answers, tests and points."""

import textwrap
from typing import Any

from nbformat import NotebookNode

from tools import cells, contents
from tools.contents import Exercise

POINTS = {"easy": 2, "medium": 4, "hard": 6}
# As in assets/nbgrader_config.py: an answer left like this gets 0 without being read.
_NO_ANSWER = "*Your answer here.*"


def lay_out(notebook: NotebookNode, chapter: str, *, solutions: bool) -> None:
    """Make nbgrader's source of the chapter or, without ``solutions``, what students get."""
    exercises = contents.exercises(notebook, chapter)
    contents.remove_tagged(notebook, *contents.EXERCISE_PARTS)
    # Marking restores a locked cell, so it runs the chapter at its own settings.
    for number, cell in enumerate(cells.code(notebook), 1):
        _mark(cell, f"chapter-{number}", locked=True)
    for exercise in exercises:
        coding = bool(exercise.tagged("stub"))
        written = not coding or "written" in cells.tags(exercise.statement)
        points = POINTS[exercise.difficulty] // (coding + written)
        added = _coding_part(exercise, points, solutions) if coding else []
        added += _written_part(exercise, points, solutions) if written else []
        worth = [f"{points} for the code"] * coding + [f"{points} for the written answer"] * written
        exercise.statement.source += f"\n\n*Points: {', '.join(worth)}.*"
        after = notebook.cells.index(exercise.statement) + 1
        notebook.cells[after:after] = added


def check_source(exercise: Exercise, *, hidden: bool) -> str:
    """The checks inside a function, so that an answer cannot borrow their reference values."""
    source = _joined(exercise.tagged("check"))
    if hidden:
        source += _region("HIDDEN TESTS", _joined(exercise.tagged("hidden-check")))
    return f"def run_the_check():\n{textwrap.indent(source, '    ')}\n\n\nrun_the_check()"


def _coding_part(exercise: Exercise, points: int, solutions: bool) -> list[NotebookNode]:
    answer = cells.new("code", _joined(exercise.tagged("stub")))
    check = cells.new("code", check_source(exercise, hidden=solutions))
    if solutions:
        answer.source += _region("SOLUTION", _solution_code(exercise, before_check=True))
    answer.metadata.tags = ["stub"]
    # So that "Run All" goes past an exercise that is not done yet.
    check.metadata.tags = ["check", "raises-exception"]
    _mark(answer, f"{exercise.label}-code", solution=True)
    _mark(check, f"{exercise.label}-check", grade=True, locked=True, points=points)
    check.metadata.editable = False
    return [answer, check]


def _written_part(exercise: Exercise, points: int, solutions: bool) -> list[NotebookNode]:
    added = []
    if code := _solution_code(exercise, before_check=False):
        added.append(cells.new("code", "# Your code here"))
        added[0].source += _region("SOLUTION", code) if solutions else ""
        _mark(added[0], f"{exercise.label}-working", solution=True)
    prose = _joined([cell for cell in exercise.tagged("solution") if cell.cell_type == "markdown"])
    added.append(cells.new("markdown", prose if solutions and prose else _NO_ANSWER))
    _mark(added[-1], f"{exercise.label}-written", grade=True, solution=True, points=points)
    return added


def _solution_code(exercise: Exercise, *, before_check: bool) -> str:
    checks = exercise.tagged("check")
    split = exercise.parts.index(checks[0]) if checks else 0
    parts = exercise.parts[:split] if before_check else exercise.parts[split:]
    return _joined([c for c in parts if c.cell_type == "code" and "solution" in cells.tags(c)])


def _joined(parts: list[NotebookNode]) -> str:
    return "\n\n".join(cell.source for cell in parts)


def _region(name: str, source: str) -> str:
    return f"\n### BEGIN {name}\n{source}\n### END {name}"


def _mark(cell: NotebookNode, name: str, **roles: Any) -> None:
    plain = {"grade": False, "solution": False, "locked": False, "task": False}
    cell.metadata.nbgrader = plain | roles | {"grade_id": name, "schema_version": 3}
    if not name.startswith("chapter"):
        cell.metadata.deletable = False
