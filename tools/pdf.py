"""The printed book. Chromium prints each of the site's pages by itself, and they are then bound.

Printing in order tells each page the number that it starts from. The index follows what it points
to, and the contents, which has Roman numbers, is printed last: nothing is printed twice.
"""

import tempfile
from html import escape
from pathlib import Path
from string import Template

from playwright.sync_api import Browser

from tools import browser, print_contents, print_index, print_pages
from tools.binding import Binding
from tools.errors import BookError
from tools.project import ASSETS, Project

# What a pack of a few chapters needs besides them.
_ALWAYS_PRINTED = ("book/notation", "book/background", print_index.PAGE, "book/bibliography")
# A4 less the margins in print.css, in CSS pixels.
_TEXT_WIDTH = 642
_FIRST_WITH_MARGIN_BOXES = 131


def write_pdf(
    project: Project, chapters: list[Path], site: Path, target: Path, chromium: str
) -> None:
    print("Printing the PDF.", flush=True)
    pages = project.pages()
    if chapters != project.chapters():
        wanted = {*_ALWAYS_PRINTED, *(f"notebooks/{path.stem}" for path in chapters)}
        pages = [page for page in pages if page in wanted]
    index = print_index.Index(site, pages)
    contents = print_contents.Contents(project, chapters)
    binding = Binding()
    with browser.launch(chromium) as running, tempfile.TemporaryDirectory() as folder:
        press = _Press(running, site, Path(folder))
        for page in pages:
            article = print_pages.read(site, page)
            if page == print_index.PAGE:
                index.fill(article, binding.page_numbers)
            index.mark(article, page)
            print_pages.localise(article, site, page, pages, binding.page_numbers)
            title = contents.add(article, page)
            html = f"{article}{print_pages.anchors(article)}"
            binding.append(press.run(html, title, first=binding.next_page))
        front = contents.front_matter(site, binding.page_numbers)
        binding.prepend(press.run(front, "Contents", first=1))
    binding.write(target, project.title(), contents.headings)


class _Press:
    """One tab for all the pages, so that MathJax is loaded once and sets each formula once."""

    def __init__(self, running: Browser, site: Path, folder: Path) -> None:
        if int(running.version.partition(".")[0]) < _FIRST_WITH_MARGIN_BOXES:
            print(
                f"Chromium {running.version} cannot print page numbers or running heads; "
                f"for those, install version {_FIRST_WITH_MARGIN_BOXES} or later."
            )
        template = Template((ASSETS / "print.html").read_text("utf-8"))
        blank = folder.resolve() / "print.html"
        html = template.substitute(site=escape(site.resolve().as_uri()), assets=ASSETS.as_uri())
        blank.write_text(html, encoding="utf-8")
        self._tab = running.new_page(viewport={"width": _TEXT_WIDTH, "height": 1000})
        self._tab.set_default_timeout(600_000)
        self._tab.emulate_media(media="print")
        self._tab.goto(blank.as_uri())
        browser.wait_for_maths(self._tab)

    def run(self, html: str, head: str, first: int) -> bytes:
        self._tab.evaluate("page => setPage(...page)", [html, head, first])
        if clipped := self._tab.evaluate((ASSETS / "print.js").read_text("utf-8")):
            raise BookError(f"Too wide to print; break these into lines: {'; '.join(clipped)}")
        return self._tab.pdf(prefer_css_page_size=True, print_background=True)
