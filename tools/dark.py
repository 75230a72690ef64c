"""Tell which figures a dark page may redraw, light on dark, and which must keep their colours."""

import re

from bs4 import BeautifulSoup, Tag

# The first matrix flips lightness and keeps hue. Alone it would turn amber and yellow brown, so
# the second keeps what is yellow in a colour. The flood makes the paper the page's own.
_FILTER = """<svg class="ntk-filters" aria-hidden="true">
<filter id="ntk-dark" x="0" y="0" width="1" height="1" color-interpolation-filters="sRGB">
<feColorMatrix result="flipped"
 values=".6 -1.345 -.135 0 .88  -.4 -.345 -.135 0 .88  -.4 -1.345 .865 0 .88  0 0 0 1 0"/>
<feColorMatrix in="SourceGraphic" values="1 0 -1 0 0  0 1 -1 0 0  0 0 0 0 0  0 0 0 1 0"/>
<feBlend in2="flipped" mode="lighten" result="drawing"/>
<feFlood/><feBlend in2="drawing" mode="screen"/><feComposite in2="SourceAlpha" operator="in"/>
</filter></svg>"""
_NAMES_A_SHADE = re.compile(
    r"(?i)\b(black|white(?! noise)|(dark|bright|pale)(e?r|e?st)?|light(er|est| blue| grey))\b"
    r"(?![ -]box)"
)
_MAPS_COLOURS = re.compile(r"\b(imshow|matshow|pcolormesh|contourf|hexbin|hist2d)\(|\bcmap\b")
_NAMED_MAP = re.compile(r"""\bcmap["']? ?[=:] ?["'](\w+)""")
# In these, zero is the paper and a value is ink, which reads as well on dark paper.
_INK_MAPS = {"gray_r", "binary", "Greys", "Blues", "Oranges", "Reds", "RdBu", "RdBu_r"}
_FUNCTION = re.compile(r"(?m)^def (\w+)\(.*\n(?:[ )].*\n|\n)*")


def mark_figures(soup: BeautifulSoup) -> None:
    figures = soup.find_all("figure")
    functions = {found[1]: found[0] for found in _FUNCTION.finditer(_code(soup))}
    for figure in figures:
        cell = figure.find_parent("div", class_="cell") or figure
        code = _code(cell)
        code += "".join(source for name, source in functions.items() if f"{name}(" in code)
        beside = [cell.find_previous_sibling(), cell.find_next_sibling()]
        texts = [figure.figcaption, *(one for one in beside if one and one.name == "p")]
        if not keeps_colours(code, " ".join(text.get_text() for text in texts if text)):
            figure["class"] = " ".join([*figure.get_attribute_list("class"), "ntk-redrawn"])
    if figures:
        soup.append(BeautifulSoup(_FILTER, "html.parser"))


def keeps_colours(code: str, words: str) -> bool:
    """Whether lightness means something: in a photograph, a colour map, or "the black curve"."""
    maps = set(_NAMED_MAP.findall(code))
    only_ink = bool(maps) and maps <= _INK_MAPS
    return bool(_NAMES_A_SHADE.search(words) or (_MAPS_COLOURS.search(code) and not only_ink))


def _code(element: Tag) -> str:
    return "\n".join(part.get_text() for part in element.find_all("div", class_="cell_input"))
