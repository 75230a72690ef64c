"""The printed book's title page and contents."""

import re
from collections.abc import Mapping
from html import escape
from itertools import groupby
from pathlib import Path

import yaml
from bs4 import Tag

from tools.binding import Heading
from tools.print_pages import anchors, element
from tools.project import Project

# With more chapters than this the contents runs to several pages, so a short one comes first.
_FEW_CHAPTERS = 6


class Contents:
    """Gathers the headings of the pages as they are printed."""

    def __init__(self, project: Project, chapters: list[Path]) -> None:
        self.headings: list[Heading] = []
        self._project, self._chapters = project, chapters
        parts = yaml.safe_load((project.root / "_toc.yml").read_text("utf-8"))["parts"]
        self._parts = {one["file"]: part["caption"] for part in parts for one in part["chapters"]}
        self._part = ""
        self._solutions = False

    def add(self, article: Tag, page: str) -> str:
        """Note the headings of ``article``, name its part above it, and return its title."""
        first, *sections = article.find_all(["h1", "h2"])
        if first.get_text() == self._project.title():
            first.string = "Preface"
        if part := self._parts.get(page, ""):
            article.insert(0, element(f'<p class="ntk-part">{escape(part)}</p>'))
            if part != self._part:
                self.headings.append(Heading("part", f"{page}:", part, escape(part)))
        self._part = part
        self._solutions |= article.find(class_="ntk-solution") is not None
        chapter = _heading("chapter", f"{page}:", first)
        self.headings.append(chapter)
        for section in sections:
            if section.parent and section.parent.name == "section":
                self.headings.append(_heading("section", str(section.parent["id"]), section))
        return chapter.text

    def front_matter(self, site: Path, page_numbers: Mapping[str, int]) -> str:
        lists = {"Contents": self.headings}
        if len(self._chapters) > _FEW_CHAPTERS:
            lists = {"Contents in brief": [h for h in self.headings if h.kind != "section"]} | lists
        html = self._title_page(site)
        for title, headings in lists.items():
            lines = "".join(_line(heading, page_numbers) for heading in headings)
            html += f'<nav class="ntk-contents"><h1>{title}</h1>{lines}</nav>'
        front = element(f'<section id="front">{html}</section>')
        front.select("nav")[0]["id"] = "contents"
        return f"{front}{anchors(front)}"

    def _title_page(self, site: Path) -> str:
        settings = yaml.safe_load((self._project.root / "_config.yml").read_text("utf-8"))
        lines = []
        if self._chapters != self._project.chapters():
            lines.append(name_chapters([int(path.stem[:2]) for path in self._chapters]))
        if self._solutions:
            lines.append("With solutions to the exercises")
        if author := settings.get("author"):
            lines.append(f"By {author}")
        logo = site.resolve() / "_static/mark.svg"
        picture = f'<img src="{logo.as_uri()}" alt="">' if logo.is_file() else ""
        text = "".join(f"<p>{escape(line)}</p>" for line in lines)
        return f"<header>{picture}<h1>{escape(self._project.title())}</h1>{text}</header>"


def name_chapters(numbers: list[int]) -> str:
    """Such as "Chapters 1–4, 13"."""
    runs = [[n for _, n in run] for _, run in groupby(enumerate(numbers), lambda p: p[1] - p[0])]
    spans = (f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return f"Chapter{'s' if len(numbers) > 1 else ''} {', '.join(spans)}"


def _heading(kind: str, anchor: str, tag: Tag) -> Heading:
    text = " ".join(tag.get_text().split())
    # A bookmark cannot hold mathematics; the contents can.
    maths = re.compile(r"\\\((.*?)\\\)")
    html = maths.sub(r'<span class="math">\g<0></span>', escape(text))
    return Heading(kind, anchor, maths.sub(lambda found: found[1].replace("\\", ""), text), html)


def _line(heading: Heading, page_numbers: Mapping[str, int]) -> str:
    number = "" if heading.kind == "part" else f"<i></i><span>{page_numbers[heading.anchor]}</span>"
    return (
        f'<a class="ntk-{heading.kind}" href="#{escape(heading.anchor)}">'
        f"<span>{heading.html}</span>{number}</a>"
    )
