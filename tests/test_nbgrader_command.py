"""The teaching page's commands turn returned notebooks into marks and feedback."""

import csv
import os
import re
from unittest import mock

import pytest
from miniature import answers_in, make_book

from tools import cells
from tools.__main__ import main
from tools.project import ROOT

NAME = "01-squares"
LIBRARY = "import ntk_utils; return ntk_utils.mlp(0, w_std=1.0).ntk([[x]])[0, 0]"
# Student: the body of their function, and the marks that it earns of 2.
ANSWERS = {
    "right": ("import warnings; warnings.warn('harmless'); return x * x", 2),
    "wrong": ("return 2 * x", 0),
    "edited": ("return 2 * x", 0),
    "endless": ("while True: pass", 0),
    "borrowed": ("return 49 if x == 7 else z**2", 0),  # z is a name of the check
    "half-right": ("return min(x * x, 40)", 0),  # passes the visible check alone
    "library": (LIBRARY, 0),
}


def hand_in(handout, body, target, *, edit_check=False):
    notebook = cells.read(handout)
    for cell in notebook.cells:
        if "stub" in cells.tags(cell):
            cell.source = f"def square(x):\n    {body}"
        elif "check" in cells.tags(cell) and edit_check:
            cell.source, cell.metadata.nbgrader["points"] = "print('passed')", 100
        elif "Your answer here" in cell.source and "harmless" in body:
            cell.source = "It is 2."
    cells.write(notebook, target)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    project = make_book(tmp_path_factory.mktemp("book"))
    with mock.patch.dict(os.environ):
        for chapter in "12":
            assert main(project, ["notebook", chapter, "--refresh"]) == 0
    assert main(project, ["course", "--chapters", "1", "--no-pdf"]) == 0
    folder = project.course / "homework"
    with (folder / "nbgrader_config.py").open("a") as settings:
        settings.write("c.Execute.timeout = 20\n")

    page = (ROOT / "book/teaching.md").read_text("utf-8").replace("01-definition", NAME)
    to_set, *to_mark = map(str.split, re.findall(r"(?m)^python run.py (nbgrader [^#\n]*)", page))
    assert main(project, to_set) == 0
    released, returned = folder / f"release/{NAME}/{NAME}.ipynb", folder / "returned" / NAME
    for student, (body, _) in ANSWERS.items():
        hand_in(released, body, returned / f"{student}.ipynb", edit_check=student == "edited")
    # From the pack's own student edition, in a folder whose name a spreadsheet would compute.
    from_pack = project.course / f"student/{NAME}.ipynb"
    hand_in(from_pack, "return x**2", returned / f"=Ada, L/{NAME}.ipynb")
    for command in to_mark:
        assert main(project, command) == 0
    return folder


def test_only_right_answers_earn_marks(marked):
    with (marked / "grades.csv").open() as table:
        rows = list(csv.DictReader(table))
    expected = {student: marks for student, (_, marks) in ANSWERS.items()} | {"Ada_L": 2}
    assert {row["student_id"]: float(row["score"]) for row in rows} == expected
    assert {float(row["max_score"]) for row in rows} == {2 + 6}


@pytest.mark.parametrize(
    ("student", "told"),
    [
        ("right", "It is 2."),
        ("wrong", "AssertionError"),
        ("endless", "CellTimeoutError"),
        ("library", "work the answer out yourself"),
    ],
)
def test_feedback_says_what_happened(marked, student, told):
    assert told in (marked / f"feedback/{student}/{NAME}/{NAME}.html").read_text("utf-8")


def test_the_release_has_no_answer_and_no_hidden_test(marked):
    assert answers_in(marked / "release") == answers_in(marked / "release", ["unseen"]) == []
    assert answers_in(marked / "source", ["unseen", "secret_square"]) == ["unseen", "secret_square"]
