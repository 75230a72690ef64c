"""``run.py book`` and ``run.py course`` on a miniature book."""

import json
import shutil
import subprocess
import sys

import pytest
from miniature import (
    ANSWERS,
    answers_in,
    code,
    cubes,
    make_book,
    read_page,
    require_chromium,
    text,
    write_chapter,
)

from tools import cache, cells, site
from tools.__main__ import main
from tools.atomic import recover
from tools.course import choose_chapters
from tools.errors import BookError
from tools.fingerprint import fingerprint
from tools.lock import build_lock
from tools.project import ROOT, Project
from tools.provenance import seal


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = make_book(tmp_path_factory.mktemp("book"))
    before = fingerprint(project.notebooks, project.root / "book")
    assert main(project, ["book"]) == 0
    assert fingerprint(project.notebooks, project.root / "book") == before
    return project


@pytest.fixture
def project(built, tmp_path):
    return Project(shutil.copytree(built.root, tmp_path / "book"))


@pytest.fixture
def committed(project):
    """The book with its outputs stored in its notebooks."""
    for path, result in zip(project.chapters(), cache.executed_chapters(project, {}), strict=True):
        notebook = cells.read(result)
        seal(notebook)
        cells.write(notebook, path)
    return project


def test_figures_keep_their_caption_and_alternative_text(built):
    figure, moving = read_page(built, "notebooks/01-squares.html").select("figure")
    assert figure.select_one(".caption-text").get_text() == "Figure 1.1. It *bends* <b>up</b>."
    assert figure.img["alt"] == 'A "rising" curve.'
    assert moving.select_one(".ntk-slider img")["alt"] == "A sagging curve."


def test_a_solutions_fold_holds_nothing_else(built):
    coded, written = read_page(built, "notebooks/01-squares.html").select("details.ntk-solution")
    assert "secret output" in coded.get_text()
    assert "assert" not in coded.get_text()
    assert " ".join(written.get_text().split()) == r"Solution Differentiate twice: \(y'' = 2\)."


def test_claims_pitfalls_and_exercises_link_to_their_cells(built):
    (claim,) = json.loads((built.build / "claims.json").read_text("utf-8"))
    assert (claim["chapter"], claim["measured"], claim["verdict"]) == (
        "01-squares",
        9,
        "reproduced",
    )
    listed = read_page(built, "book/claims.html").select_one(".ntk-claim")
    assert "Three <i>squared</i> is nine." in listed.get_text()
    assert listed.a["href"] == f"../{claim['page']}"

    chapter = read_page(built, "notebooks/01-squares.html")
    links = read_page(built, "book/welcome.html").select("a[href*='squares.html#']")
    assert [link.get_text() for link in links] == ["powers", "1.1", "1.2"]
    for link in [listed.a, *links]:
        assert chapter.find(id=link["href"].partition("#")[2])


def test_an_unchanged_book_is_not_executed_or_built_again(project, monkeypatch):
    monkeypatch.delattr(cache, "_execute_apart")
    monkeypatch.delattr(site, "_run_jupyter_book")
    assert main(project, ["book"]) == 0


@pytest.mark.parametrize(
    ("change", "expected"),
    [("notebook", ["02"]), ("library", ["01", "02"]), ("seed", ["01", "02"])],
)
def test_a_change_executes_what_depends_on_it(project, monkeypatch, change, expected):
    executed = []
    monkeypatch.setattr(cache, "_execute_apart", lambda _, path, *rest: executed.append(path))
    if change == "notebook":
        write_chapter(project, "02-cubes", [*cubes(), code("1")])
    if change == "library":
        (project.root / "ntk_utils").mkdir()
        (project.root / "ntk_utils/new.py").touch()
    main(project, ["book", "--seed", "1"] if change == "seed" else ["book"])
    assert sorted(path.stem[:2] for path in executed) == expected


@pytest.mark.parametrize("options", [[], ["--seed", "3"]])
def test_a_change_of_prose_executes_nothing_and_reaches_the_page(project, monkeypatch, options):
    assert main(project, ["book", *options]) == 0
    monkeypatch.delattr(cache, "_execute_apart")
    _, parameters, *rest = cubes()
    write_chapter(project, "02-cubes", [text("# 2. Dice"), parameters, text("Roll them."), *rest])
    assert main(project, ["book", *options]) == 0
    page = read_page(project, "notebooks/02-cubes.html").get_text()
    order = ["2. Dice", "Roll them.", f"[{3 if options else 0}, None", "Report:"]
    assert sorted(order, key=page.index) == order


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (code("raise ValueError('too wide')"), "02-cubes failed in cell 5, line 1"),
        (text("{cite:t}`nobody`"), 'could not find bibtex key "nobody"'),
    ],
)
def test_a_failure_is_named_and_leaves_the_last_site(project, capfd, cell, message):
    before = fingerprint(project.build / "html", project.build / "claims.json")
    write_chapter(project, "02-cubes", [*cubes(), cell])
    assert main(project, ["book"]) == 1
    error = capfd.readouterr().err
    assert message in error
    assert "Traceback" not in error
    assert fingerprint(project.build / "html", project.build / "claims.json") == before


def test_a_swap_that_was_cut_short_is_mended(project):
    html = project.build / "html"
    before = fingerprint(html)
    html.rename(html.with_suffix(".old"))
    recover(html)
    assert fingerprint(html) == before


def test_a_second_build_is_kept_out(project, capsys):
    with build_lock(project.build):
        assert main(project, ["book"]) == 1
    assert "Another build" in capsys.readouterr().err


def test_a_killed_build_leaves_no_lock(tmp_path):
    holder = (
        "import pathlib, sys\nfrom tools.lock import build_lock\n"
        "with build_lock(pathlib.Path(sys.argv[1])):\n    print('held', flush=True)\n    input()"
    )
    folder, pipes = tmp_path / "_build", {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holder, folder], cwd=ROOT, **pipes) as build:
        assert build.stdout.readline().strip() == b"held"
        with pytest.raises(BookError, match="Another build"), build_lock(folder):
            pass
        build.kill()
    with build_lock(folder):
        assert folder.is_dir()


def test_an_unlisted_chapter_is_refused(project, capsys):
    write_chapter(project, "03-extra", cubes())
    assert main(project, ["book"]) == 1
    assert "_toc.yml does not list notebooks/03-extra" in capsys.readouterr().err


def test_no_solutions_leaves_no_answer_in_any_file(project):
    assert answers_in(project.build / "html") == list(ANSWERS)
    assert not answers_in(project.build / "html", ["unseen = 7"])
    (project.build / "html.staging/source").mkdir(parents=True)  # as a killed build leaves it
    assert main(project, ["book", "--no-solutions"]) == 0
    assert answers_in(project.build / "html") == []
    assert "Write square" in read_page(project, "notebooks/01-squares.html").get_text()


def test_the_pdf_holds_solutions_and_the_ends_of_long_lines(committed):
    require_chromium()
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext, from poppler-utils, is not installed")
    assert main(committed, ["course"]) == 0
    printed = subprocess.check_output(["pdftotext", committed.build / "course/book.pdf", "-"])
    for words in ("lastword", "secret_square", "It sags.", "2. Cubes", "(1.2)"):
        assert words in printed.decode()
    # What a browser prints over a fold that has lost its summary.
    assert "Details" not in printed.decode()


def test_chapters_are_chosen_by_name_number_or_range(built):
    assert (
        choose_chapters(built, ["02-cubes,1"])
        == choose_chapters(built, ["1-2"])
        == built.chapters()
    )
    for names, message in ((["2-1"], "backwards"), (["1-9"], "no chapter '9'")):
        with pytest.raises(BookError, match=message):
            choose_chapters(built, names)
