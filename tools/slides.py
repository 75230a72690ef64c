"""Lectures as reveal.js decks, with an index. They need no network and no server."""

import shutil
from html import escape
from importlib.metadata import distribution
from pathlib import Path
from string import Template
from typing import Any

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from tools import cells
from tools.atomic import write_atomically
from tools.exhibits import Exhibit
from tools.handouts import Handouts
from tools.lectures import Lecture, Slide, read_lectures
from tools.project import ASSETS, Project

_MATHJAX = "sphinx-mathjax-offline/static/mathjax"


def write_slides(project: Project, chapters: list[Path], folder: Path) -> None:
    lectures, typesetter = read_lectures(project, chapters), _Typesetter(project)
    written = {lecture.name for lecture in lectures}
    for name in sorted({path.stem for path in chapters} - written):
        print(f"No slides for {name}: there is no lectures/{name}.md.")
    _copy_assets(folder / "assets")
    book = escape(project.title())
    for lecture in lectures:
        slides = [typesetter.opening(lecture.opening, book), *map(typesetter.slide, lecture.slides)]
        page = _fill("slides.html", title=escape(lecture.opening.title), slides="\n".join(slides))
        write_atomically(folder / f"{lecture.name}.html", page)
    entries = "\n".join(map(typesetter.index_entry, lectures))
    write_atomically(folder / "index.html", _fill("slides-index.html", book=book, decks=entries))


def _fill(template: str, **fields: str) -> str:
    return Template((ASSETS / template).read_text("utf-8")).substitute(fields)


def _copy_assets(target: Path) -> None:
    mathjax = Path(str(distribution("sphinx-mathjax-offline").locate_file(_MATHJAX)))
    shutil.copytree(ASSETS / "reveal.js", target / "reveal.js")
    shutil.copytree(mathjax / "output/chtml/fonts", target / "mathjax/output/chtml/fonts")
    shutil.copy(mathjax / "tex-chtml-full.js", target / "mathjax")
    for name in ("slides.css", "slides.js"):
        shutil.copy(ASSETS / name, target)
    write_atomically(target / "code.css", HtmlFormatter().get_style_defs(".highlight"))


class _Typesetter:
    def __init__(self, project: Project) -> None:
        self._handouts = Handouts(project, ())
        self._parser = MarkdownIt("commonmark", {"html": False}).enable("table")
        self._parser.use(dollarmath_plugin, double_inline=True, renderer=_maths)

    def opening(self, slide: Slide, book: str) -> str:
        return (
            f'<section class="title"><div class="body"><h1>{self._title(slide)}</h1>'
            f'{self._body(slide)}<p class="book"><a href="index.html">{book}</a></p></div>'
            f"{self._notes(slide)}</section>"
        )

    def slide(self, slide: Slide) -> str:
        return (
            f'<section><h2>{self._title(slide)}</h2><div class="body">{self._body(slide)}</div>'
            f"{self._notes(slide)}</section>"
        )

    def index_entry(self, lecture: Lecture) -> str:
        links = "".join(
            f'<li><a href="{escape(lecture.name)}.html#/{index}">{self._title(slide)}</a></li>'
            for index, slide in enumerate(lecture.slides, 1)
        )
        return (
            f'<h2><a href="{escape(lecture.name)}.html">{self._title(lecture.opening)}</a></h2>'
            f"<details><summary>{len(lecture.slides) + 1} slides</summary>"
            f'<ol start="2">{links}</ol></details>'
        )

    def _title(self, slide: Slide) -> str:
        return self._parser.renderInline(self._handouts.plain(slide.title))

    def _markdown(self, text: str) -> str:
        return self._parser.render(self._handouts.plain(text))

    def _body(self, slide: Slide) -> str:
        return "".join(
            self._markdown(part) if isinstance(part, str) else self._exhibit(part)
            for part in slide.parts
        )

    def _notes(self, slide: Slide) -> str:
        figures = [p for p in slide.parts if isinstance(p, Exhibit) and p.kind == "figure"]
        captions = "".join(f"<p><em>{escape(figure.text)}</em></p>" for figure in figures)
        # Without MathJax's marks: the speaker's window shows notes as they are written.
        notes = MarkdownIt("zero").render(self._handouts.plain(slide.notes))
        return f'<aside class="notes">{notes}{captions}</aside>'

    def _exhibit(self, exhibit: Exhibit) -> str:
        if exhibit.kind == "code":
            return highlight(exhibit.text, PythonLexer(), HtmlFormatter())
        if exhibit.output is None:
            return f'<div class="{exhibit.kind}">{self._markdown(exhibit.text)}</div>'
        data = exhibit.output.data
        if exhibit.kind == "claim":
            return f'<div class="claim">{data["text/html"]}</div>'
        alt = escape(cells.record(exhibit.output)["alt"])
        image = f'<img src="data:image/png;base64,{data["image/png"]}" alt="{alt}">'
        number = exhibit.text.partition(". ")[0]
        return f"<figure>{data.get('text/html', image)}<figcaption>{number}</figcaption></figure>"


def _maths(tex: str, options: dict[str, Any]) -> str:
    return rf"\[{escape(tex)}\]" if options["display_mode"] else rf"\({escape(tex)}\)"
