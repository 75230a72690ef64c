"""The subject index on paper: where the site links to a section, the page that holds the term."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from itertools import accumulate, groupby
from pathlib import Path

from bs4 import NavigableString, Tag

from tools import print_pages, subjects
from tools.print_pages import element

PAGE = "book/subject-index"
_PREAMBLE = (
    "The numbers are pages. A bold one defines the term or states the result; "
    "a plain one is where a chapter first uses the term."
)
_NOT_PROSE = {"math", "cell_input", "output", "ntk-solution", "ntk-still"}


@dataclass
class _Entry:
    html: str
    subject: str
    # The printed places, each with whether it defines the subject.
    places: list[tuple[str, str, bool]] = field(default_factory=list)


class Index:
    """Marks the places in each chapter before it is printed, and is then filled in."""

    def __init__(self, site: Path, pages: list[str]) -> None:
        self._entries: list[_Entry] = []
        self._links: dict[str, list[tuple[_Entry, str]]] = defaultdict(list)
        if PAGE not in pages:
            return
        for tag in print_pages.read(site, PAGE).find_all(["strong", "a"]):
            if tag.name == "strong":
                self._entries.append(_Entry(tag.decode_contents(), tag.get_text()))
            elif self._entries and not tag.find_parent("strong"):
                page, fragment = print_pages.destination(PAGE, tag)
                self._links[page].append((self._entries[-1], fragment))

    def mark(self, article: Tag, page: str) -> None:
        """Give an id to each word in ``article`` that the index will point to."""
        if page not in self._links:
            return
        prose = _Prose(article)
        for entry, fragment in self._links[page]:
            if fragment in prose.statements:
                entry.places.append((page, fragment, True))
            else:
                entry.places += [(page, *place) for place in prose.find(entry.subject, fragment)]
        prose.mark()

    def fill(self, article: Tag, page_numbers: Mapping[str, int]) -> None:
        """Replace the site's index by one of the chapters that were printed."""
        entries = [entry for entry in self._entries if entry.places]
        groups = (
            f"<div>{''.join(_line(entry, page_numbers) for entry in group)}</div>"
            for _, group in groupby(entries, lambda entry: subjects.initial(entry.subject))
        )
        (title,) = article.find_all("h1")
        for old in title.find_next_siblings():
            old.extract()
        title.insert_after(
            element(f"<p>{_PREAMBLE}</p>"),
            element(f'<div class="ntk-index">{"".join(groups)}</div>'),
        )


def _line(entry: _Entry, page_numbers: Mapping[str, int]) -> str:
    links = {}
    # Where a page both uses and defines a term, the definition comes last and wins.
    for page, fragment, defines in sorted(entry.places, key=lambda place: place[2]):
        number = page_numbers[f"{page}:{fragment}"]
        shown = f"<b>{number}</b>" if defines else number
        links[number] = f'<a href="../{escape(page)}.html#{fragment}">{shown}</a>'
    return f"<p>{', '.join([entry.html, *(links[number] for number in sorted(links))])}</p>"


class _Prose:
    """A chapter's words up to its summary, as one string that remembers where each came from."""

    def __init__(self, article: Tag) -> None:
        self.statements: set[str] = set()
        self._nodes: list[NavigableString] = []
        self._sections: dict[str, int] = {}
        self._boxes: dict[str, int] = {}
        self._gather(article)
        self._text = "\0".join(self._nodes)
        self._starts = [0, *accumulate(len(node) + 1 for node in self._nodes)]
        self._marks: dict[int, set[int]] = defaultdict(set)

    def _gather(self, parent: Tag) -> None:
        for child in parent.children:
            if type(child) is NavigableString:
                self._nodes.append(child)
            elif isinstance(child, Tag):
                classes = child.get_attribute_list("class")
                if child.name == "section":
                    heading = child.find(re.compile(r"^h\d$"))
                    if heading and heading.get_text() in subjects.NOT_INDEXED:
                        return
                    self._sections[str(child.get("id"))] = len(self._nodes)
                elif "ntk-block" in classes and child.get("id"):
                    self.statements.add(str(child["id"]))
                elif child.name == "strong" and child.get_text().startswith("Background:"):
                    title = " ".join(child.get_text().split()[1:]).removesuffix(".")
                    self._boxes[subjects.key(title)] = len(self._nodes)
                if not _NOT_PROSE.intersection(classes):
                    self._gather(child)

    def find(self, subject: str, section: str) -> Iterator[tuple[str, bool]]:
        """Ids for the subject's box, its first use from ``section`` on, and its definition."""
        if (box := self._boxes.get(subjects.key(subject))) is not None:
            yield self._id(box, 0), True
        start = self._starts[self._sections.get(section, 0)]
        for count, use in enumerate(subjects.uses(subject).finditer(self._text, start)):
            index = bisect_right(self._starts, use.start()) - 1
            node = self._nodes[index]
            # The book sets a term in italics or bold where it defines it.
            defines = node == use[0] and getattr(node.parent, "name", "") in ("em", "strong")
            if count == 0 or defines:
                yield self._id(index, use.start() - self._starts[index]), defines
            if defines:
                return

    def _id(self, index: int, offset: int) -> str:
        self._marks[index].add(offset)
        return f"term-{index}-{offset}"

    def mark(self) -> None:
        """Wrap each first letter: an empty mark could stay on the line before its word."""
        for index, offsets in self._marks.items():
            node, done = self._nodes[index], 0
            pieces: list[str | Tag] = []
            for offset in sorted(offsets):
                letter = f'<span id="term-{index}-{offset}">{escape(node[offset])}</span>'
                pieces += [node[done:offset], element(letter)]
                done = offset + 1
            node.replace_with(*pieces, node[done:])
