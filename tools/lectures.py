"""Read a lecture in ``lectures/``, and check that it stands alone."""

import re
from dataclasses import dataclass
from pathlib import Path

from tools import numbering
from tools.errors import BookError
from tools.exhibits import Exhibit, Exhibits
from tools.project import Project

_INCLUDE = re.compile(r"(?m)^\{\{(\w+) +(.+?) *\}\} *$")
_MATHS = re.compile(r"(?s)\$\$.*?\$\$|\$.*?\$")


@dataclass(frozen=True)
class Slide:
    title: str
    parts: list[str | Exhibit]
    notes: str


@dataclass(frozen=True)
class Lecture:
    name: str
    opening: Slide
    slides: list[Slide]


def read_lectures(project: Project, chapters: list[Path]) -> list[Lecture]:
    """The decks of these chapters and, if they are the whole book, every other deck too."""
    names = {path.stem for path in chapters}
    whole, exhibits = chapters == project.chapters(), Exhibits(project)
    paths = sorted(project.lectures.glob("*.md"))
    return [read_lecture(path, exhibits) for path in paths if whole or path.stem in names]


def read_lecture(path: Path, exhibits: Exhibits) -> Lecture:
    pieces = re.split(r"(?m)^## +", path.read_text("utf-8-sig").lstrip())
    if not pieces[0].startswith("# "):
        raise BookError(f"lectures/{path.name} must open with its title, as '# Title'.")
    pieces[0] = pieces[0][2:]
    slides, faults = [], []
    shown: set[tuple[str, str]] = set()
    for number, piece in enumerate(pieces, 1):
        try:
            slides.append(_slide(piece, exhibits, shown))
        except BookError as error:
            title = piece.partition("\n")[0]
            faults.append(f"lectures/{path.name}, slide {number} ({title}): {error}.")
    if faults:
        raise BookError("\n".join(faults))
    return Lecture(path.stem, slides[0], slides[1:])


def _slide(source: str, exhibits: Exhibits, shown: set[tuple[str, str]]) -> Slide:
    """Adds to ``shown`` what the slide shows. It may cite only that, and what came before."""
    title, _, rest = source.partition("\n")
    body, _, notes = f"\n{rest}".partition("\nNotes:")
    parts: list[str | Exhibit] = []
    start = 0
    for match in _INCLUDE.finditer(body):
        exhibit = exhibits.find(match[1].lower(), match[2])
        parts += [body[start : match.start()], exhibit]
        shown.add((match[1].lower(), match[2]))
        shown.update(("equation", number) for number in numbering.TAG.findall(exhibit.text))
        start = match.end()
    parts.append(body[start:])
    own = "\n".join([title, *(part for part in parts if isinstance(part, str))])
    if "{{" in _MATHS.sub("", own):
        raise BookError("put each {{kind number}} on a line of its own")
    if numbering.TAG.search(own):
        raise BookError("take a numbered equation from its chapter, as {{equation 4.2}}")
    # A figure's caption goes to the notes.
    taken = [part.text for part in parts if isinstance(part, Exhibit) and part.kind != "figure"]
    if missing := _cited("\n".join([own, *taken])) - shown:
        raise BookError(
            f"it cites {_listed(missing)}, which no slide up to here shows; "
            "show that first, or drop the reference"
        )
    if missing := _cited(notes) - exhibits.numbered.keys():
        raise BookError(f"its notes cite {_listed(missing)}, which the book lacks")
    return Slide(title.strip(), parts, notes.strip())


def _cited(text: str) -> set[tuple[str, str]]:
    return {(one.kind, one.number) for one in numbering.references(_MATHS.sub("x", text))}


def _listed(references: set[tuple[str, str]]) -> str:
    return ", ".join(f"{kind} {number}" for kind, number in sorted(references))
