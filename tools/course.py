"""The ``course`` command: notebooks, slides and a PDF, from the committed outputs."""

import re
import shutil
from pathlib import Path

from tools import browser, cells
from tools.atomic import empty_folder, swap_in, write_atomically
from tools.errors import BookError
from tools.handouts import Handouts
from tools.lock import build_lock
from tools.pdf import write_pdf
from tools.project import Project
from tools.site import build_site
from tools.slides import write_slides


def write_course(
    project: Project, names: list[str], *, solutions: bool = True, pdf: bool = True
) -> Path:
    chapters = choose_chapters(project, names)
    chromium = browser.find_chromium() if pdf else None
    course = project.build / "course"
    with build_lock(project.build):
        staging = empty_folder(course.with_suffix(".staging"))
        try:
            _write_notebooks(project, chapters, staging, solutions)
            write_slides(project, chapters, staging / "slides")
            if chromium:
                site = project.build / "cache/pages-for-print"
                build_site(project, project.chapters(), site, solutions=solutions)
                write_pdf(project, chapters, site, staging / "book.pdf", chromium)
            elif pdf:
                print(f"No PDF: {browser.NOT_FOUND}.")
            swap_in(staging, course)
        finally:
            shutil.rmtree(staging, ignore_errors=True)
    written = ", ".join(sorted(path.name for path in course.iterdir()))
    print(f"The course pack ({written}) is at {course}")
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


def _write_notebooks(project: Project, chapters: list[Path], pack: Path, solutions: bool) -> None:
    notation = project.root / "book/notation.md"
    handouts = Handouts(project, {notation.name, *(path.name for path in chapters)})
    editions = {"student": handouts.for_students}
    if solutions:
        editions["instructor"] = handouts.complete
    for folder, edition in editions.items():
        write_atomically(pack / folder / notation.name, handouts.plain(notation.read_text("utf-8")))
        for path in chapters:
            cells.write(edition(path), pack / folder / path.name)
