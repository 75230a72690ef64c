"""A page of the site, made fit for paper and for a place among the other pages."""

import json
import posixpath
from collections.abc import Mapping
from html import escape
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup, Tag

_SCREEN_TAGS = {"script", "button", "input", "select", "textarea", "label", "fieldset", "form"}
_SCREEN_CLASSES = {"ntk-screen-only", "ntk-drawing-fold", "headerlink", "toctree-wrapper"}
# Links whose words, such as "see it measured", do not say where to look.
_NEED_A_PAGE = ("claim-", "code-of-", "pitfall-")


def element(html: str) -> Tag:
    return BeautifulSoup(html, "html.parser").find_all(True, limit=1)[0]


def read(site: Path, page: str) -> Tag:
    """The page's text, with its folds open and without what only works on a screen."""
    html = (site / f"{page}.html").read_text("utf-8")
    article = element(html[html.index('<article class="bd-article') : html.rindex("</article>")])
    # One pass: a CSS selector for each of these would take longer than the parsing.
    for tag in article.find_all(True):
        classes = tag.get_attribute_list("class")
        if tag.name in _SCREEN_TAGS or _SCREEN_CLASSES.intersection(classes):
            tag.extract()
        elif tag.name == "details":
            _open_fold(tag)
        elif "ntk-slider" in classes:
            _still_slider(tag)
        elif tag.name in ("h1", "h2", "h3", "h4"):
            # A label left before its heading could stay behind on the previous page.
            for label in tag.find_previous_siblings("span"):
                tag.append(label)
    return article


def _open_fold(fold: Tag) -> None:
    fold.name = "div"
    for summary in fold.find_all("summary", recursive=False):
        if "ntk-fold" in fold.get_attribute_list("class"):
            summary.extract()
        else:
            summary.name, summary["class"] = "p", "ntk-fold-title"


def _still_slider(slider: Tag) -> None:
    """The still frames are there already; the text around them may say "move the slider"."""
    name = json.loads(str(slider.attrs.pop("data-spec")))["name"]
    for cell in slider.find_parents(class_="cell"):
        for source in cell.find_all(class_="cell_input"):
            source.extract()
    note = f"On the site, a slider sets {escape(name)}. Each panel here is one of its positions."
    for figure in slider.find_parents("figure"):
        figure.select("figcaption")[0].append(element(f'<p class="ntk-still">{note}</p>'))


def localise(
    article: Tag, site: Path, page: str, pages: list[str], page_numbers: Mapping[str, int]
) -> None:
    """Make each id ``PAGE:ID``, point links at such ids, and drop links to what is not printed."""
    for tag in article.find_all(id=True):
        # A drawing refers to its own parts by id.
        if not tag.find_parent("svg"):
            tag["id"] = f"{page}:{tag['id']}"
    article["id"] = f"{page}:"
    for image in article.find_all("img"):
        if not urlsplit(source := str(image["src"])).scheme:
            image["src"] = ((site / page).parent / unquote(source)).resolve().as_uri()
    for link in article.find_all("a", href=True):
        if urlsplit(str(link["href"])).scheme:
            continue
        there, fragment = destination(page, link)
        if there not in pages:
            link.unwrap()
            continue
        link["href"] = f"#{there}:{fragment}"
        if fragment.startswith(_NEED_A_PAGE) and (found := page_numbers.get(f"{there}:{fragment}")):
            link.append(f" (page\N{NO-BREAK SPACE}{found})")


def destination(page: str, link: Tag) -> tuple[str, str]:
    """The page of the site, and the id in it, that a link on ``page`` leads to."""
    url = urlsplit(str(link["href"]))
    path = posixpath.normpath(posixpath.join(posixpath.dirname(page), url.path))
    return path.removesuffix(".html") if url.path else page, url.fragment


def anchors(printed: Tag) -> str:
    """Hidden links and targets, for Chromium records only what has both ends in one document."""
    here = {str(tag["id"]) for tag in [printed, *printed.find_all(id=True)] if tag.get("id")}
    links = (str(link["href"]) for link in printed.find_all("a", href=True))
    elsewhere = {link[1:] for link in links if link.startswith("#")} - here
    hidden = [f'<a href="#{escape(name)}"></a>' for name in sorted(here)]
    hidden += [f'<a id="{escape(name)}"></a>' for name in sorted(elsewhere)]
    return f"<div hidden>{''.join(hidden)}</div>"
