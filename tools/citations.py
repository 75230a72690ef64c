"""Head each entry of the bibliography with the words that cite it, in place of a number."""

from bs4 import BeautifulSoup
from pybtex.database import Entry
from pybtex.richtext import Text
from sphinx.application import Sphinx


def label_entries(app: Sphinx, soup: BeautifulSoup) -> None:
    works = {one.citation_id: one.entry for one in app.env.domaindata["cite"]["citations"]}
    for entry in soup.find_all("div", class_="citation"):
        if (work := works.get(entry.get("id"))) and (label := entry.find(class_="label")):
            label.string = _label(work)


def _label(work: Entry) -> str:
    people = work.persons.get("author") or work.persons.get("editor", [])
    names = [str(Text.from_latex(" ".join(one.prelast_names + one.last_names))) for one in people]
    authors = f"{names[0]} et al." if len(names) > 2 else " and ".join(names)
    return f"{authors} [{work.fields.get('year', 'no date')}]"
