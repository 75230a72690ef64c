"""``run.py course`` and ``lab`` on a miniature book: nothing is lost, and nothing leaks."""

import json
import os
import shutil
from unittest import mock

import nbclient
import pytest
from miniature import ANSWERS, LECTURE, answers_in, code, make_book
from nbformat.v4 import new_output

from tools import cells
from tools.__main__ import main
from tools.lab import update_workspace
from tools.project import Project


@pytest.fixture(scope="module")
def refreshed(tmp_path_factory):
    project = make_book(tmp_path_factory.mktemp("book"))
    with mock.patch.dict(os.environ):
        for chapter in "12":
            assert main(project, ["notebook", chapter, "--refresh"]) == 0
    project.lectures.mkdir()
    (project.lectures / "01-squares.md").write_text(LECTURE)
    return project


@pytest.fixture
def committed(refreshed, tmp_path):
    return Project(shutil.copytree(refreshed.root, tmp_path / "book"))


def course(project, *options):
    return main(project, ["course", "--no-pdf", *options])


def reword(project):
    notebook = cells.read(project.chapter("1"))
    notebook.cells[0].source += " Reworded."
    cells.write(notebook, project.chapter("1"))


def test_student_notebooks_are_plain_and_their_checks_fail_until_solved(committed):
    assert main(committed, ["course", "--chapters", "1", "--no-pdf"]) == 0
    pack = committed.build / "course"
    assert not list(pack.rglob("02-*"))
    assert answers_in(pack / "student") == answers_in(pack / "slides") == []
    assert answers_in(pack / "instructor") == list(ANSWERS)
    assert not answers_in(pack / "student", ["unseen"])

    student = cells.read(pack / "student/01-squares.ipynb")
    prose = "\n".join(cell.source for cell in student.cells)
    assert "See [notation](notation.md) and cubes." in prose
    assert "Gauß et al. (1809) knew $x < x^2$ (Gauß et al., 1809)." in prose
    assert "> **Note**\n>\n> An aside on $y$." in prose
    assert "- Gauß et al. (1809). *On Squares*." in prose
    nbclient.execute(student, cwd=pack / "student")
    errors = [out for cell in student.cells for out in cell.get("outputs", []) if "ename" in out]
    assert [error.evalue for error in errors] == ["Exercise 1.1: square x"]


def test_a_new_pack_replaces_only_what_nobody_has_changed(committed, capsys):
    assert course(committed) == 0
    pack = committed.course
    theirs = ["student/01-squares.ipynb", "instructor/02-cubes.ipynb", "student/mine.txt"]
    for name in theirs:
        (pack / name).write_text("my answers")
    reword(committed)
    for _ in range(2):
        assert course(committed, "--chapters", "1") == 0
        assert [(pack / name).read_text() for name in theirs] == ["my answers"] * 3
        said = capsys.readouterr().out
        assert theirs[0] in said and theirs[1] in said
    assert "Reworded" in (pack / "instructor/01-squares.ipynb").read_text("utf-8")
    assert not (pack / "student/02-cubes.ipynb").exists()

    (pack / theirs[0]).unlink()
    assert course(committed, "--no-solutions") == 0
    assert "Reworded" in (pack / theirs[0]).read_text("utf-8")
    assert answers_in(pack) == []
    assert "solutions remain in instructor." in capsys.readouterr().out


def test_a_pack_of_unknown_history_is_left_alone(committed, capsys):
    old = committed.course / "student/01-squares.ipynb"
    old.parent.mkdir(parents=True)
    old.write_text("my answers")
    assert course(committed) == 0
    assert old.read_text() == "my answers"
    assert "student/01-squares.ipynb" in capsys.readouterr().out


def test_homework_that_was_set_outlives_the_next_pack(committed):
    assert course(committed) == 0
    (committed.course / "homework/release/01-squares").mkdir(parents=True)
    assert course(committed, "--chapters", "2") == 0
    assert (committed.course / "homework/source/01-squares/01-squares.ipynb").exists()


def private_output(notebook):
    cells.code(notebook)[2].outputs.append(new_output("stream", text="salaries"))


def private_cell(notebook):
    notebook.cells.append(code("print('salaries')"))


def other_setting(notebook):
    notebook.cells[1].source = "seed = 0\npower = 3"


def other_seed(notebook):
    notebook.cells[1].source = "seed = 5\npower = 2"


@pytest.mark.parametrize(
    ("save", "command"),
    [
        *(
            (save, command)
            for save in (private_output, private_cell, other_setting)
            for command in ("course --no-pdf", "book --no-execute")
        ),
        (other_setting, "book"),
        (other_seed, "book"),
        (other_setting, "notebook 1 --refresh"),
    ],
)
def test_what_a_reader_saved_stops_the_build(committed, capsys, save, command):
    path = committed.chapter("1")
    notebook = cells.read(path)
    save(notebook)
    cells.write(notebook, path)
    saved = path.read_bytes()
    assert main(committed, command.split()) == 1
    assert "01-squares.ipynb" in capsys.readouterr().err
    assert path.read_bytes() == saved
    assert not committed.course.exists() and not (committed.build / "html").exists()


def test_a_save_that_changes_nothing_stops_nothing(committed):
    path = committed.chapter("1")
    # JupyterLab writes 9.0 as 9, notes its Python, and leaves an empty cell at the end.
    notebook = json.loads(path.read_text("utf-8").replace(": 9.0", ": 9"))
    notebook["metadata"]["language_info"]["version"] = "3.11.0"
    notebook["cells"].append(code(""))
    path.write_text(json.dumps(notebook))
    assert course(committed) == 0


def test_the_lab_works_on_copies_and_keeps_them(committed):
    update_workspace(committed)
    first, second = (committed.workspace / path.name for path in committed.chapters())
    copy = cells.read(first)
    assert not any("{cite" in cell.source for cell in copy.cells)
    copy.cells[1].source = "seed = 0\npower = 3"
    nbclient.execute(copy)
    assert copy.cells[-1].outputs[0].text.startswith("Claims that hold: 0 of 1.")

    second.write_text("salaries")
    reword(committed)
    update_workspace(committed)
    assert "Reworded" in first.read_text("utf-8")
    assert second.read_text() == "salaries"
    assert course(committed) == 0
    assert not answers_in(committed.course, ["salaries"])


def test_a_deck_takes_its_exhibits_from_the_chapter(committed):
    assert course(committed) == 0
    deck = (committed.course / "slides/01-squares.html").read_text("utf-8")
    for shown in (r"\tag{1.1}", "data:image/png", "Three &lt;i&gt;squared", "at the board"):
        assert shown in deck
    assert "plt." not in deck and "claims.check" not in deck
    assert 'href="01-squares.html#/2"' in (committed.course / "slides/index.html").read_text()


@pytest.mark.parametrize(
    ("slide", "message"),
    [
        ("See (1.2).", "cites equation 1.2, which no slide up to here shows"),
        ("See (1.2).\n\n## Too late\n{{equation 1.2}}", "cites equation 1.2"),
        ("{{theorem 1.1}}", "the book has no theorem 1.1"),
        ("{{claim 1 Four}}", "0 claims begin 'Four'"),
        ("{{code 1 square}}", "no function square outside its exercises"),
        ("$$ x \\tag{1.2} $$", "take a numbered equation from its chapter"),
        ("As in {{figure 1.1}}", "on a line of its own"),
        ("Notes: See Figure 1.9.", "notes cite figure 1.9"),
    ],
)
@pytest.mark.parametrize("command", ["course --no-pdf", "book"])
def test_a_deck_that_does_not_stand_alone_fails(committed, capsys, command, slide, message):
    (committed.lectures / "01-squares.md").write_text(f"{LECTURE}\n## Last\n{slide}")
    assert main(committed, command.split()) == 1
    error = capsys.readouterr().err
    assert "01-squares.md, slide 4 (Last)" in error
    assert message in error
