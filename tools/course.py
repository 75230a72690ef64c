"""The ``course`` command: notebooks, homework, slides and a PDF, from the committed outputs."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from nbformat import NotebookNode

from tools import browser, cells
from tools.atomic import empty_folder, write_atomically
from tools.delivery import deliver
from tools.errors import BookError
from tools.handouts import Handouts
from tools.lock import build_lock
from tools.pdf import write_pdf
from tools.project import ASSETS, Project
from tools.provenance import require_as_refreshed
from tools.site import build_site
from tools.slides import write_slides

_HANDED_OUT = ("notation.md", "background.md", "glossary.md")
_WITH_SOLUTIONS = ("instructor", "homework")


def write_course(
    project: Project, names: list[str], *, solutions: bool = True, pdf: bool = True
) -> Path:
    chapters = choose_chapters(project, names)
    chromium = browser.find_chromium() if pdf else None
    course = project.course
    require_as_refreshed(project.chapters())
    with build_lock(project.build):
        staging = empty_folder(course.with_suffix(".staging"))
        try:
            write_handouts(project, chapters, staging / "student", Handouts.for_students)
            if solutions:
                write_handouts(project, chapters, staging / "instructor", Handouts.complete)
                _write_homework(project, chapters, staging / "homework")
            write_slides(project, chapters, staging / "slides")
            if chromium:
                site = project.build / "cache/pages-for-print"
                build_site(project, project.chapters(), site, solutions=solutions)
                write_pdf(project, chapters, site, staging / "book.pdf", chromium)
            elif pdf:
                print(f"No PDF: {browser.NOT_FOUND}.")
            deliver(staging, course, spare=_being_marked(course))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    written = ", ".join(sorted(path.name for path in course.glob("[!.]*")))
    print(f"The course pack ({written}) is at {course}")
    if not solutions and (left := [name for name in _WITH_SOLUTIONS if (course / name).exists()]):
        print(f"Hand out only student/ and slides/: solutions remain in {' and '.join(left)}.")
    return course


def choose_chapters(project: Project, names: list[str]) -> list[Path]:
    """The chapters that names, numbers and ranges such as ``1-4`` stand for; all if none."""
    chosen: set[Path] = set()
    for name in ",".join(names).replace(",", " ").split():
        if span := re.fullmatch(r"(\d+)-(\d+)", name):
            first, last = project.chapter(span[1]), project.chapter(span[2])
            if first > last:
                raise BookError(f"The range {name} runs backwards; write {span[2]}-{span[1]}.")
            chosen.update(path for path in project.chapters() if first <= path <= last)
        else:
            chosen.add(project.chapter(name))
    return sorted(chosen) or project.chapters()


def write_handouts(
    project: Project,
    chapters: list[Path],
    folder: Path,
    edition: Callable[[Handouts, Path], NotebookNode],
) -> None:
    """An edition of each chapter, beside the pages that they all lean on."""
    pages = [page for name in _HANDED_OUT if (page := project.root / "book" / name).exists()]
    handouts = Handouts(project, {path.name for path in pages + chapters})
    for page in pages:
        write_atomically(folder / page.name, handouts.plain(page.read_text("utf-8")))
    for path in chapters:
        cells.write(edition(handouts, path), folder / path.name)


def _write_homework(project: Project, chapters: list[Path], folder: Path) -> None:
    handouts = Handouts(project, ())
    for path in chapters:
        cells.write(handouts.for_marking(path), folder / "source" / path.stem / path.name)
    shutil.copy(ASSETS / "nbgrader_config.py", folder)


def _being_marked(course: Path) -> list[str]:
    """What nbgrader still needs for the assignments that were set from an earlier pack."""
    sources = [f"homework/source/{path.name}/" for path in course.glob("homework/release/*")]
    return [*sources, "homework/nbgrader_config.py"] if sources else []
