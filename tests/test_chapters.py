"""Every committed chapter keeps the conventions of docs/adding-a-chapter.md."""

import ast
import re
import subprocess
import symtable
import sys

import pytest
from nbgrader.nbgraderformat import MetadataValidator

from tools import cells, contents, numbering
from tools.course import write_course
from tools.handouts import Handouts
from tools.project import Project
from tools.provenance import require_as_refreshed

BOOK = Project()
TAGS = {
    *("parameters", "exercise", "written", "announce", "nbval-ignore-output"),
    *("hide-input", "show-input"),
    *contents.DIFFICULTIES,
    *contents.EXERCISE_PARTS,
}
MACHINE_PATH = re.compile(r"(?<![\w.])/(home|root|tmp|work|Users|var)/|[A-Z]:\\|site-packages")
RAW_MYST = re.compile(r"(?m)^[> ]*(:::|```\{|\(\S+\)=$)|\{[a-z:]+\}`\w|\bglue\b")


@pytest.fixture(params=BOOK.chapters(), ids=lambda path: path.stem)
def path(request):
    return request.param


@pytest.fixture
def notebook(path):
    return cells.read(path)


def test_the_contents_list_every_notebook_and_page():
    files = [*BOOK.notebooks.glob("*.ipynb"), *BOOK.root.glob("book/*.md")]
    assert sorted(BOOK.pages()) == sorted(f"{file.parent.name}/{file.stem}" for file in files)


def test_it_was_executed_in_order(path, notebook):
    """nbval compares nothing in a cell that was never run, and passes."""
    counts = [cell.execution_count for cell in cells.code(notebook)]
    assert counts == list(range(1, len(counts) + 1)), "run: python run.py notebook NAME --refresh"
    require_as_refreshed([path])
    assert notebook.metadata.kernelspec.name == "python3"


def test_outputs_hold_no_error_warning_or_machine_path(notebook):
    for output in (output for cell in cells.code(notebook) for output in cell.outputs):
        assert output.output_type != "error"
        assert output.get("name") != "stderr"
        assert not MACHINE_PATH.search(output.get("text") or output.data.get("text/plain", ""))


def test_every_figure_has_a_caption(notebook):
    outputs = [output for cell in cells.code(notebook) for output in cell.outputs]
    figures = [cells.record(output) for output in outputs if "image/png" in output.get("data", {})]
    assert figures
    assert all(figure.get("caption") for figure in figures), "draw it with show()"


def test_equations_blocks_and_figures_are_numbered_in_order(path, notebook):
    prose = [cell.source for cell in notebook.cells if cell.cell_type == "markdown"]
    outputs = [output for cell in cells.code(notebook) for output in cell.outputs]
    captions = [cells.record(output)["caption"] for output in outputs if cells.is_figure(output)]
    for numbers in (
        re.findall(r"\\tag\{(.*?)\}", "\n".join(prose)),
        [match[2] for match in map(numbering.STATEMENT.match, prose) if match],
        [match and match[1] for match in map(numbering.CAPTION.match, captions)],
    ):
        assert numbers == [f"{int(path.stem[:2])}.{i + 1}" for i in range(len(numbers))]


def test_a_block_has_a_cell_to_itself(notebook):
    openings = (numbering.STATEMENT, numbering.PROOF, numbering.BACKGROUND)
    for text in (cell.source for cell in notebook.cells if cell.cell_type == "markdown"):
        assert not any(opening.search(text, 1) for opening in openings), text
        if any(opening.match(text) for opening in openings):
            assert "\n#" not in text
        assert bool(numbering.PROOF.match(text)) == text.endswith(numbering.END_OF_PROOF), text


def test_claims_repeat_the_parameters_cell(path, notebook):
    parameters = cells.default_parameters(notebook, path.stem)
    assert parameters.pop("seed") == 0
    tree = ast.parse("\n".join(cell.source for cell in cells.code(notebook)))
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    (call,) = [call for call in calls if ast.unparse(call.func) == "Claims"]
    assert call.args[0].value == path.stem
    assert {word.arg: ast.literal_eval(word.value) for word in call.keywords} == parameters
    verdicts = {claim["verdict"] for claim in contents.claims(notebook, path.stem)}
    assert verdicts
    assert verdicts <= {"reproduced", "conditional", "not reproduced"}


def test_no_cell_rebinds_a_parameter(path, notebook):
    """Claims would take that for a reader's setting, and let a failure pass."""
    rest = [cell.source for cell in cells.code(notebook) if "parameters" not in cells.tags(cell)]
    symbols = symtable.symtable("\n".join(rest), path.name, "exec").get_symbols()
    bound = {one.get_name() for one in symbols if one.is_assigned() or one.is_imported()}
    assert not bound & cells.default_parameters(notebook, path.stem).keys()


def test_claims_are_few_enough_to_remember(path, notebook):
    assert len(contents.claims(notebook, path.stem)) <= 14, "make checks of code plain asserts"


def test_tags_are_known(notebook):
    used = [tag for cell in notebook.cells for tag in cells.tags(cell)]
    assert {tag for tag in used if not re.fullmatch(r"pitfall-[a-z0-9-]+", tag)} <= TAGS


def test_exercises_are_well_formed(path, notebook):
    exercises = contents.exercises(notebook, path.stem)
    assert len(exercises) >= 4
    for index, exercise in enumerate(exercises, 1):
        assert exercise.number == f"{int(path.stem[:2])}.{index}"
        parts = [set(cells.tags(cell)) & set(contents.EXERCISE_PARTS) for cell in exercise.parts]
        order = "".join(f"{' '.join(part)} " for part in parts)
        coding = "stub (solution )+check hidden-check (solution )*"
        assert re.fullmatch(f"{coding}|(solution )+", order), exercise.number
        for cell in exercise.tagged("check") + exercise.tagged("hidden-check"):
            name = ast.parse(exercise.parts[0].source).body[0].name
            assert not re.search(rf"(?<![\w.]){name}\(", cell.source), "call it through attempt"
        for cell in exercise.tagged("solution"):
            assert "claims.check" not in cell.source
            assert not any(tag.startswith("pitfall-") for tag in cells.tags(cell))


def test_the_student_edition_is_plain_and_holds_no_answer(path, notebook):
    student = Handouts(BOOK, ()).for_students(path)
    sources = "\n".join(cell.source for cell in student.cells)
    for cell in notebook.cells:
        if {"solution", "hidden-check"} & set(cells.tags(cell)):
            assert cell.source not in sources
    for cell in student.cells:
        if cell.cell_type == "markdown":
            assert not RAW_MYST.search(cell.source), cell.source
        elif set(cells.tags(cell)) & set(contents.EXERCISE_PARTS):
            assert not cell.outputs


def test_student_notebooks_use_no_name_that_only_a_solution_defines(tmp_path):
    for name in ("notebooks", "book", "_config.yml"):
        (tmp_path / name).symlink_to(BOOK.root / name)
    pack = write_course(Project(tmp_path), [], pdf=False)
    students = [*pack.glob("student/*.ipynb"), *pack.glob("homework/source/*/*.ipynb")]
    assert len(students) == 2 * len(BOOK.chapters())
    for path in students[len(BOOK.chapters()) :]:
        # As it is marked: with the hidden checks, and without the book's solutions.
        assignment = cells.read(path)
        MetadataValidator().validate_nb(assignment)
        for cell in assignment.cells:
            cell.source = cell.source.partition("### BEGIN SOLUTION")[0]
        cells.write(assignment, path)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F82", *students]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout
