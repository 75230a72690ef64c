"""``run.py notebook``, and nbval on what it stores."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from miniature import code, make_book, text, write_chapter

from tools import cells
from tools.__main__ import main
from tools.cache import executed_chapters
from tools.checks import NBVAL
from tools.errors import BookError
from tools.execute import parse_parameters
from tools.project import ROOT


@pytest.fixture
def project(tmp_path):
    # The command sets variables for its kernel, which must not outlive the test.
    saved = dict(os.environ)
    yield make_book(tmp_path)
    os.environ.clear()
    os.environ.update(saved)


def test_a_refresh_gives_the_same_bytes_whatever_the_metadata(project):
    path = project.chapter("1")
    assert main(project, ["notebook", "01-squares", "--refresh"]) == 0
    first, notebook = path.read_bytes(), cells.read(path)
    notebook.metadata.jupytext = {"main_language": "python"}
    cells.write(notebook, path)
    assert main(project, ["notebook", "notebooks/01-squares.ipynb", "--refresh"]) == 0
    assert path.read_bytes() == first


def test_a_cell_keeps_its_id_through_an_edit_and_a_refresh(project):
    path = project.chapter("2")
    notebook = cells.read(path)
    ids = [cell.id for cell in notebook.cells]
    notebook.cells[0].source += " and dice"
    notebook.cells[2].source += "\nprint(1)"
    cells.write(notebook, path)
    assert main(project, ["notebook", "2", "--refresh"]) == 0
    assert [cell.id for cell in cells.read(path).cells] == ids


def test_new_cells_get_distinct_and_repeatable_ids(project):
    ids = []
    for _ in range(2):
        notebook = cells.read(project.chapter("2"))
        notebook.cells += [cells.new("code", "1"), cells.new("code", "1")]
        cells.normalise(notebook)
        ids.append([cell.id for cell in notebook.cells])
    assert ids[0] == ids[1]
    assert len(set(ids[0])) == len(ids[0])


def test_a_diff_shows_text_and_no_json(project, capfd, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    shutil.copy(ROOT / ".gitattributes", project.root)
    assert main(project, ["notebook", "1", "--refresh"]) == 0
    for command in (["init", "-q"], ["add", "."]):
        subprocess.run(["git", *command], cwd=project.root, check=True)
    path = project.chapter("1")
    path.write_text(path.read_text("utf-8").replace("x**power", "-x**power"), "utf-8")
    assert main(project, ["notebook", "1", "--refresh"]) == 0
    capfd.readouterr()
    assert main(project, ["diff", "-U0"]) == 0
    changed = re.findall(r"(?m)^[+-](?![+-]).*", capfd.readouterr().out)
    assert changed[:2] == ["-ax.plot(x, x**power)", "+ax.plot(x, -x**power)"]
    assert [line[:9] for line in changed[2:]] == ["-| image ", "+| image "]


def test_parameters_take_the_kind_of_their_defaults(project, capsys):
    before = project.chapter("2").read_bytes()
    pairs = {"seed": "3", "table": "007", "name": 'a "b"\\', "sizes": "[2, 4]", "rate": "1e-3"}
    options = [word for pair in pairs.items() for word in ("-p", *pair)]
    assert main(project, ["notebook", "2", *options]) == 0

    (output,) = cells.read(project.build / "notebooks/02-cubes.ipynb").cells[3].outputs
    assert output.text.strip() == repr([3, "007", 'a "b"\\', [2, 4], 0.001])
    assert project.chapter("2").read_bytes() == before
    terminal = capsys.readouterr()
    assert f"Report: {project.build}" in terminal.out
    assert not terminal.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["01-sqares"], "Did you mean 01-squares?"),
        (["2", "-p", "sede", "1"], "no parameter 'sede'. Choose from: seed, table"),
        (["2", "-p", "seed", "1.5"], "seed='1.5' is not a whole number"),
        (["2", "-p", "sizes", "many"], "is not a list"),
        (["2", "-p", "seed", "1", "--refresh"], "leave out -p"),
    ],
)
def test_a_mistaken_command_is_explained(project, capsys, arguments, message):
    assert main(project, ["notebook", *arguments]) == 1
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    "literal",
    [
        "{",
        "{a: 1}",
        "{[]: 1}",
        "1" + "0" * 400 + " + 1j",
        "-" * 100_000 + "1",
        "1" + "+1" * 100_000,
    ],
    ids=["syntax", "value", "type", "overflow", "memory", "recursion"],
)
def test_a_malformed_literal_is_explained(project, capsys, literal):
    write_chapter(project, "02-cubes", [code("options = {}", "parameters")])
    assert main(project, ["notebook", "2", "-p", "options", f" {literal}"]) == 1
    assert 'is not a dict, written like {"name": 1}' in capsys.readouterr().err

    write_chapter(project, "02-cubes", [code(f"options = {literal}", "parameters")])
    assert main(project, ["notebook", "2"]) == 1
    assert "must hold only lines like 'name = literal'" in capsys.readouterr().err


def test_one_name_needs_no_brackets(project):
    write_chapter(project, "02-cubes", [code("ignore = []", "parameters")])

    def parsed(typed):
        return parse_parameters(project.chapter("2"), [("ignore", typed)])["ignore"]

    for name in ("Notes", "2024", "Area, m²"):
        assert parsed(name) == [name]
    assert parsed('["a", "b"]') == parsed('"a", "b"') == ["a", "b"]
    with pytest.raises(BookError, match="is not a list, written like"):
        parsed("[Notes]")


def test_an_error_names_chapter_cell_and_line(project, capsys):
    chapter = [text("# 2. Bad"), code("seed = 0", "parameters"), code("x = 1\ny = x / (seed - 1)")]
    write_chapter(project, "02-cubes", chapter)
    assert main(project, ["notebook", "2", "-p", "seed", "1"]) == 1
    assert capsys.readouterr().err == (
        "02-cubes failed in cell 3, line 2:\n    y = x / (seed - 1)\n"
        "ZeroDivisionError: division by zero\n"
    )


def test_nbval_catches_changed_numbers_and_verdicts_and_a_check_that_cannot_fail(project):
    claim = 'claims.check("Small.", quantity="q", measured=0.125, below=1, stable={})'
    stub = 'def f(x):\n    raise NotImplementedError("Exercise 2.{}: write f")'
    chapter = [
        code("seed = 0", "parameters"),
        code(
            "import numpy as np\nfrom ntk_utils.display import Claims, attempt\n"
            "claims, rng = Claims('02-cubes', {}), np.random.default_rng(0)"
        ),
        code("print(0.125)"),  # cell 2
        code(claim.format(True)),
        code(claim.format(False)),
        code(claim.format(False)),
        text("### Exercise 2.1: Sound", "exercise", "easy"),
        code(stub.format(1), "stub"),
        code("def f(x):\n    return 2 * x", "solution"),
        code("z = 5 + rng.random()\nassert attempt(f, z) == z + z, 'Try doubling it.'", "check"),
        code("assert attempt(f, 3) == 6", "hidden-check"),
        code("print(rng.normal())"),
        text("### Exercise 2.2: Unsound", "exercise", "easy"),
        code(stub.format(2), "stub"),
        code("def f(x):\n    return 2", "solution"),
        code("assert attempt(f, 1), 'Anything but zero will pass.'", "check"),
        code("assert attempt(f, 3) == 2", "hidden-check"),  # cell 14
    ]
    write_chapter(project, "02-cubes", chapter)
    assert main(project, ["notebook", "2", "--refresh"]) == 0
    path = project.chapter("2")
    notebook = cells.read(path)
    notebook.cells[2].outputs[0].text = "0.126\n"
    for index, old, new in [(3, "125", "126"), (4, "125", "126"), (5, "Reproduced", "Conditional")]:
        data = notebook.cells[index].outputs[0].data
        data["text/plain"] = data["text/plain"].replace(old, new)
    cells.write(notebook, path)

    assert failures_of_nbval(project, path) == ["2", "3", "5", "14"]
    assert not list(project.build.glob("cache/**/*.ipynb"))


def test_the_book_reuses_the_run_of_nbval_which_equals_its_own(project, capsys):
    for path in project.chapters():
        assert main(project, ["notebook", path.stem, "--refresh"]) == 0
    assert failures_of_nbval(project, project.notebooks) == []
    capsys.readouterr()
    recorded = [result.read_bytes() for result in executed_chapters(project, {})]
    assert "0 to execute, 2 reused" in capsys.readouterr().out

    shutil.rmtree(project.build / "cache")
    assert [result.read_bytes() for result in executed_chapters(project, {})] == recorded
    assert "2 to execute" in capsys.readouterr().out


def test_a_run_that_warns_or_whose_library_changes_is_not_kept(project):
    library = project.root / "ntk_utils"
    library.mkdir()
    for action, kept in [
        ("import warnings; warnings.warn('inaccurate')", 0),
        (f"print(1, file=open({str(library / 'new.txt')!r}, 'w'), flush=True)", 0),
        ("pass", 1),
    ]:
        write_chapter(project, "02-cubes", [code("seed = 0", "parameters"), code(action)])
        assert failures_of_nbval(project, project.chapter("2")) == []
        assert len(list(project.build.glob("cache/**/*.ipynb"))) == kept


def failures_of_nbval(project, path):
    for name in ("conftest.py", "nbval.cfg"):
        shutil.copy(ROOT / name, project.root)
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-rf", *NBVAL, path],
        cwd=project.root,
        env=os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"},
        capture_output=True,
        text=True,
    )
    failed = [line for line in run.stdout.splitlines() if line.startswith("FAILED")]
    return [line.split("::Cell ")[1].split()[0] for line in failed]
