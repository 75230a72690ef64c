"""The subject index: where the chapters use the glossary's terms, and their named results."""

import re
from collections.abc import Iterator, Mapping
from itertools import groupby

from myst_parser.mdit_to_docutils.base import default_slugify
from nbformat import NotebookNode

from tools import numbering

_TERM = re.compile(r"(?m)^(.+)\n: ")
_NAMED = re.compile(rf"{numbering.STATEMENT.pattern} \((.+?)(?:; [^;]*)?\)\.\*\*")
_ARTICLE = re.compile(r"(?i)^(the|an?) ")
_TOOL = re.compile(rf"{numbering.BACKGROUND.pattern} (.+?)\.\*\*")
NOT_INDEXED = ("Summary", "Exercises", "Further reading")


def subject_index(glossary: str, chapters: Mapping[str, NotebookNode]) -> str:
    """MyST for the index, with a paragraph for each initial."""
    entries: dict[str, tuple[str, list[str]]] = {}

    def add(subject: str, place: str) -> None:
        subject = _ARTICLE.sub("", subject)
        _, places = entries.setdefault(key(subject), (subject[0].upper() + subject[1:], []))
        if place not in places:
            places.append(place)

    for chapter, notebook in chapters.items():
        passages = list(_passages(chapter, notebook))
        for term in _TERM.findall(glossary):
            used = uses(term)
            if first := next((link for link, text in passages if used.search(text)), None):
                add(term, first)
        for link, text in passages:
            if named := _NAMED.match(text):
                add(named[3], f"{named[1]} {named[2]}")
            elif tool := _TOOL.match(text):
                add(tool[1], link)

    ordered = sorted(entries.values(), key=lambda entry: _letters(entry[0]))
    return "\n\n".join(
        "\\\n".join(f"**{subject}**: {', '.join(places)}" for subject, places in group)
        for _, group in groupby(ordered, key=lambda entry: initial(entry[0]))
    )


def key(subject: str) -> str:
    """A box on "Hermite polynomials" belongs under the term "Hermite polynomial"."""
    return _ARTICLE.sub("", subject).casefold().partition(" (")[0].removesuffix("s")


def uses(term: str) -> re.Pattern[str]:
    """Finds a term, or its plural. "Neural tangent kernel (NTK)" goes by either name."""
    names = term.removesuffix(")").split(" (")
    # A page has curly apostrophes, and keeps the line breaks of its source.
    spelt = (r"\s+".join(map(re.escape, name.split())) for name in names)
    either = re.sub("['’]", "['’]", "|".join(spelt))
    return re.compile(rf"(?i)\b({either})(e?s)?\b")


def initial(subject: str) -> str:
    return _letters(subject)[:1]


def _letters(subject: str) -> str:
    return re.sub(r"[^\w ]", "", subject.casefold())


def _passages(chapter: str, notebook: NotebookNode) -> Iterator[tuple[str, str]]:
    """The prose of the chapter's sections, a line for each cell, with a link to its section."""
    anchor = ""
    # The first cell is the title, the objectives and the prerequisites.
    for cell in notebook.cells[1:]:
        if cell.cell_type != "markdown":
            continue
        for text in re.split(r"(?m)^(?=###? )", cell.source):
            if heading := re.match(r"###? (.+)", text):
                if heading[1] in NOT_INDEXED:
                    return
                anchor = "#" + default_slugify(re.sub(r"\$.*?\$", "", heading[1]))
            link = f"[{int(chapter[:2])}](/notebooks/{chapter}.ipynb{anchor})"
            yield link, " ".join(text.split())
