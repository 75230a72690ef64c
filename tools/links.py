"""Turn a page's plain references, and the library's names, into links.

It works on the finished HTML, where prose, captions, claims and code comments are all text.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import soupsieve
from bs4 import BeautifulSoup, NavigableString, Tag
from sphinx.application import Sphinx
from sphinx.util import logging

from tools import numbering

_LOGGER = logging.getLogger(__name__)
_NEVER_LINKED = soupsieve.compile(
    "a, h1, h2, h3, h4, dt, summary, script, style, .math, .ntk-number, .citation, "
    ".ntk-block[id] > p:first-child > strong:first-child, "  # a statement's own title
    ".cell_output .output"  # which may hold any number, and a reader's own text
)
# Pygments' classes for comments and strings.
_WORDS_IN_CODE = {"c1", "sd", "s1", "s2"}
# What the book calls a module, or an instance of a class.
_OWNERS = {"ntk": "ntk_utils", "net": "Network", "model": "FiniteNetwork"}


def add_links(app: Sphinx, page: str, soup: BeautifulSoup) -> None:
    linker = _Linker(app, page, soup)
    linker.link_references()
    linker.link_names()


class _Linker:
    def __init__(self, app: Sphinx, page: str, soup: BeautifulSoup) -> None:
        self._app, self._page, self._soup = app, page, soup
        self._owners = _OWNERS
        self._names = _short_names(app.env.domaindata["py"]["objects"])

    def link_references(self) -> None:
        labels = self._app.env.domaindata["std"]["anonlabels"]
        for text in [text for text in self._soup.strings if "." in text[1:]]:
            found = list(numbering.references(text))
            if not found or not isinstance(text, NavigableString) or not self._is_prose(text):
                continue
            pieces: list[str | Tag] = []
            done = 0
            for one in found:
                words = text[one.start : one.end]
                if target := labels.get(numbering.label(one.kind, one.number)):
                    pieces += [text[done : one.start], self._link(target, "ntk-reference", words)]
                    done = one.end
                else:
                    _LOGGER.warning(
                        f"There is no {one.kind} {one.number}, in "
                        f'"{" ".join(text[max(one.start - 40, 0) : one.end + 40].split())}". '
                        f"Correct it, or write ${one.number}$ if it is not the book's number.",
                        location=self._page,
                    )
            text.replace_with(*pieces, text[done:])

    def link_names(self) -> None:
        listings = [one.pre for one in self._soup.find_all("div", class_="cell_input") if one.pre]
        code = "\n".join(listing.get_text() for listing in listings)
        if "model = TorchModel(" in code:
            self._owners = _OWNERS | {"model": "TorchModel"}
        own = set(re.findall(r"(?m)^(?:def |class |(?=\w+ = ))(\w+)", code)) - set(_OWNERS)
        for literal in self._soup.find_all("code", class_="literal"):
            name = re.sub(r"\(.*", "", literal.get_text(), flags=re.DOTALL)
            if name not in own and not self._is_barred(literal):
                self._link_name(literal, name)
        imports = re.findall(r"(?m)^from ntk_utils\S* import (\([^)]*|.*)", code)
        known = {*_OWNERS, *re.findall(r"\w+", " ".join(imports))} - own
        for listing in listings:
            for parts, last in _dotted_names(listing):
                if parts[0] in known:
                    self._link_name(last, ".".join(parts))

    def _link_name(self, element: Tag, name: str) -> None:
        owner, dot, rest = name.partition(".")
        if entry := self._names.get(f"{self._owners.get(owner, owner)}.{rest}" if dot else name):
            element.wrap(self._link((entry.docname, entry.node_id), "ntk-name"))

    def _is_barred(self, element: Tag | NavigableString) -> bool:
        return bool(element.parent and _NEVER_LINKED.closest(element.parent))

    def _is_prose(self, text: NavigableString) -> bool:
        if self._is_barred(text):
            return False
        if text.find_parent(["pre", "code"]):
            return bool(
                text.parent and _WORDS_IN_CODE & set(text.parent.get_attribute_list("class"))
            )
        return True

    def _link(self, target: tuple[str, str], kind: str, words: str = "") -> Tag:
        page, anchor = target
        address = f"{self._app.builder.get_relative_uri(self._page, page)}#{anchor}"
        return self._soup.new_tag("a", attrs={"href": address, "class": kind}, string=words)


def _short_names(objects: dict[str, Any]) -> dict[str, Any]:
    """The documented objects, by each ending of a full name that only one of them has."""
    endings = defaultdict(list)
    for name, entry in objects.items():
        if entry.aliased or entry.objtype == "module":
            continue
        parts = name.split(".")
        # Alone, a member's name such as "width" is more often someone's variable.
        distinctive = entry.objtype in ("function", "class", "exception") or (
            entry.objtype == "method" and "_" in parts[-1]
        )
        for start in range(len(parts) if distinctive else len(parts) - 1):
            endings[".".join(parts[start:])].append(entry)
    return {name: entries[0] for name, entries in endings.items() if len(entries) == 1}


def _dotted_names(listing: Tag) -> Iterator[tuple[list[str], Tag]]:
    """Each name in highlighted code, as the parts of the dotted path that ends with it."""
    parts: list[str] = []
    for token in listing.find_all("span", class_="n"):
        dot = token.previous_sibling
        if not (isinstance(dot, Tag) and dot.get_text() == "."):
            parts = []
        elif not (
            isinstance(dot.previous_sibling, Tag) and parts[-1:] == [dot.previous_sibling.text]
        ):
            parts = [""]  # an attribute of something that has no name
        parts = [*parts, token.get_text()]
        yield parts, token
