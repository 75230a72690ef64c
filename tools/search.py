"""The passages that ``book/_static/searchtools.js`` searches and quotes.

Sphinx's own index knows only which pages have a word, and its quotations are cut from raw TeX.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup, NavigableString, Tag
from docutils import nodes
from sphinx.application import Sphinx

# Around a formula's TeX, which is set in a quotation but not searched.
_MATHS = "\x01{}\x02"
_HEADINGS = {"h1", "h2", "h3", "h4"}
_PASSAGES = {"p", "dt", "figcaption", "tr"}
# Code and its output, what repeats other pages, and answers, which a quotation would give away.
_SKIPPED = {
    *("highlight", "output", "headerlink", "toctree-wrapper", "ntk-run", "ntk-claims"),
    *("ntk-solution", "ntk-difficulty", "ntk-starred", "ntk-filters"),
}


def leave_out_of_sphinxs_index(app: Sphinx, tree: nodes.document) -> None:
    app.env.metadata[app.env.docname]["nosearch"] = ""


def note_page(app: Sphinx, page: str, soup: BeautifulSoup) -> None:
    """In a file, since pages are written by several processes."""
    sections: list[dict[str, Any]] = []
    for kind, anchor, text in _walk(soup, ""):
        if kind == "heading":
            sections.append({"title": text, "anchor": anchor, "passages": []})
        elif sections and text and [anchor, text] not in sections[-1]["passages"]:
            sections[-1]["passages"].append([anchor, text])
    path = _notes(app, page)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"page": page, "sections": sections}, ensure_ascii=False), "utf-8")


def write_passages(app: Sphinx, error: Exception | None) -> None:
    """As a script, which a page opened from disk may load."""
    if error is None and app.builder.name == "html":
        notes = [_notes(app, page) for page in sorted(app.env.found_docs)]
        pages = ",\n".join(path.read_text("utf-8") for path in notes if path.exists())
        Path(app.outdir, "passages.js").write_text(f"Search.show([{pages}]);\n", "utf-8")


def _notes(app: Sphinx, page: str) -> Path:
    return Path(app.doctreedir, "passages", f"{page}.json")


def _walk(parent: Tag, anchor: str) -> Iterator[tuple[str, str, str]]:
    """Headings and passages in order, each with the nearest id around it."""
    for element in parent.find_all(True, recursive=False):
        classes = set(element.get_attribute_list("class"))
        here = str(element.get("id", anchor))
        if classes & _SKIPPED:
            continue
        if element.name in _HEADINGS:
            yield "heading", here, _text(element)
        elif "sig" in classes:
            yield "heading", here, here
        elif "ntk-equation" in classes:
            maths, number = element.find(class_="math"), element.find(class_="ntk-number")
            if maths and number:
                yield "passage", here, f"Equation {number.get_text()}: {_text(maths)}"
        elif "cell_input" in classes:
            if names := {name.get_text() for name in element.find_all("a", class_="ntk-name")}:
                yield "passage", here, f"The code uses {', '.join(sorted(names))}."
        elif element.name in _PASSAGES:
            yield "passage", here, _text(element)
        else:
            yield from _walk(element, _first_id(element, here))


def _first_id(element: Tag, otherwise: str) -> str:
    """A documented name's id is on its signature, beside its description."""
    signature = element.find_previous_sibling("dt", id=True) if element.name == "dd" else None
    return str(signature["id"]) if signature else otherwise


def _text(element: Tag) -> str:
    return " ".join("".join(_pieces(element)).split()).strip(" ·")


def _pieces(element: Tag) -> Iterator[str]:
    classes = set(element.get_attribute_list("class"))
    if "math" in classes:
        yield _MATHS.format(element.get_text().strip()[2:-2])
    elif not classes & _SKIPPED:
        for child in element.children:
            if isinstance(child, Tag):
                yield from _pieces(child)
            elif type(child) is NavigableString:
                yield child
        if "ntk-verdict" in classes:
            yield ":"
        elif element.name in ("td", "th", "br"):
            yield " · "
