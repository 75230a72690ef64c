"""Join printed pieces into one PDF, with links between them, bookmarks and page labels."""

from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pypdf import PageObject, PdfReader, PdfWriter
from pypdf.constants import PageLabelStyle
from pypdf.generic import ArrayObject, DictionaryObject, Fit, NameObject


@dataclass(frozen=True)
class Heading:
    kind: str  # "part", "chapter" or "section"
    anchor: str
    text: str
    html: str


class Binding:
    """``page_numbers`` has the page, counted from 1, of each id in what has been appended."""

    def __init__(self) -> None:
        self.page_numbers: dict[str, int] = {}
        self._writer = PdfWriter()
        self._destinations = DictionaryObject()
        self._places: dict[str, tuple[PageObject, float]] = {}
        self._front_pages = 0

    @property
    def next_page(self) -> int:
        return len(self._writer.pages) - self._front_pages + 1

    def append(self, piece: bytes) -> None:
        first = self.next_page
        found = self._insert(PdfReader(BytesIO(piece)), len(self._writer.pages))
        self.page_numbers |= {anchor: first + index for anchor, index in found.items()}

    def prepend(self, piece: bytes) -> None:
        """Add the front matter, which comes before page 1."""
        reader = PdfReader(BytesIO(piece))
        self._insert(reader, 0)
        self._front_pages += len(reader.pages)

    def _insert(self, reader: PdfReader, start: int) -> dict[str, int]:
        """Copy the pages and their named destinations; return each one's page in the piece."""
        indices: dict[Any, int] = {}
        copies = []
        for index, page in enumerate(reader.pages):
            indices[page.indirect_reference] = index
            copies.append(self._writer.insert_page(page, start + index))
        found = {}
        destinations: Any = reader.root_object["/Dests"]
        for name, (original, *view) in destinations.items():
            anchor, index = unquote(name[1:]), indices[original]
            self._destinations[name] = ArrayObject([copies[index].indirect_reference, *view])
            _, _, top, _ = view  # /XYZ left top zoom
            self._places[anchor] = copies[index], float(top)
            found[anchor] = index
        return found

    def write(self, target: Path, title: str, headings: list[Heading]) -> None:
        writer = self._writer
        writer.root_object[NameObject("/Dests")] = self._destinations
        # So that a viewer's page box agrees with the number on the page.
        writer.set_page_label(0, self._front_pages - 1, PageLabelStyle.LOWERCASE_ROMAN)
        writer.set_page_label(self._front_pages, len(writer.pages) - 1, PageLabelStyle.DECIMAL)
        part = chapter = None
        for heading in [Heading("chapter", "contents", "Contents", ""), *headings]:
            page, top = self._places[heading.anchor]
            parent: Any = {"part": None, "chapter": part, "section": chapter}[heading.kind]
            bookmark = writer.add_outline_item(
                title=heading.text,
                page_number=page,
                parent=parent,
                fit=Fit.xyz(top=top),
                is_open=heading.kind == "part",
            )
            if heading.kind == "part":
                part = bookmark
            elif heading.kind == "chapter":
                chapter = bookmark
        writer.page_mode = "/UseOutlines"
        writer.add_metadata({"/Title": title})
        writer.write(target)
