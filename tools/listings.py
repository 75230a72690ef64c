"""Directives that gather something from every chapter."""

from collections import Counter
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any

from docutils import nodes
from nbformat import NotebookNode
from sphinx import addnodes
from sphinx.util.docutils import SphinxDirective

from tools import cells, contents, folds, subjects
from tools.project import Project

_VERDICTS = ("reproduced", "conditional", "not reproduced")


def code_label(claim_label: str) -> str:
    """The label of the cell that measures a claim."""
    return f"code-of-{claim_label}"


def _style(verdict: str) -> str:
    return "ntk-" + verdict.replace(" ", "-")


def claim_card(claim: dict[str, Any]) -> nodes.container:
    verdict = claim["verdict"]
    statement = nodes.paragraph()
    statement += nodes.strong("", verdict.capitalize(), classes=["ntk-verdict"])
    instead = " Seen instead:" if verdict == "not reproduced" else ""
    statement += nodes.Text(f"{instead} {claim['statement']}")
    text = f"{claim['quantity']} = {claim['shown']}; criterion: {claim['criterion']}"
    evidence = nodes.paragraph("", text, classes=["ntk-evidence"])
    return nodes.container("", statement, evidence, classes=["ntk-claim", _style(verdict)])


class _Listing(SphinxDirective):
    def chapters(self) -> Iterator[tuple[str, NotebookNode]]:
        for path in Project(Path(self.env.srcdir)).chapters():
            self.env.note_dependency(str(path))
            yield path.stem, cells.read(path)


class ClaimsList(_Listing):
    """A choice of verdict, which ``book.css`` acts on, then a fold of claims for each chapter."""

    def run(self) -> list[nodes.Node]:
        total: Counter[str] = Counter()
        listing = nodes.container(classes=["ntk-claims"], is_div=True)
        for chapter, notebook in self.chapters():
            if not (claims := contents.claims(notebook, chapter)):
                continue
            verdicts = Counter(claim["verdict"] for claim in claims)
            total += verdicts
            counts = "".join(
                f' <span class="ntk-count {_style(verdict)}">{verdicts[verdict]} {verdict}</span>'
                for verdict in _VERDICTS
                if verdicts[verdict]
            )
            title = f"<strong>{escape(contents.title(notebook))}</strong>"
            listing += folds.html(
                f'<details id="claims-of-{chapter}" open><summary>{title}{counts}</summary>'
            )
            listing += [*map(self._card, claims), folds.html("</details>")]
        choices = [("all", total.total()), *((verdict, total[verdict]) for verdict in _VERDICTS)]
        buttons = "".join(
            f'<label class="{_style(name)}"><input type="radio" name="verdict" '
            f'value="{_style(name)}"{" checked" if name == "all" else ""}> '
            f"{name.capitalize()} ({count})</label>"
            for name, count in choices
        )
        listing.insert(0, folds.html(f"<fieldset><legend>Show</legend>{buttons}</fieldset>"))
        return [listing]

    def _card(self, claim: dict[str, Any]) -> nodes.container:
        card = claim_card(claim)
        card[-1] += [nodes.Text(" · "), self._link("in its chapter", claim["label"])]
        card[-1] += [nodes.Text(" · "), self._link("see it measured", code_label(claim["label"]))]
        return card

    def _link(self, text: str, label: str) -> nodes.Element:
        return addnodes.pending_xref(
            "",
            nodes.inline("", text),
            refdomain="std",
            reftype="ref",
            reftarget=label,
            refdoc=self.env.docname,
            refexplicit=True,
            refwarn=True,
        )


class ExerciseTable(_Listing):
    """A row for each chapter and a column for each difficulty."""

    def run(self) -> list[nodes.Node]:
        rows = [["Chapter", *map(str.capitalize, contents.DIFFICULTIES)], ["---"] * 4]
        for chapter, notebook in self.chapters():
            links: dict[str, list[str]] = {level: [] for level in contents.DIFFICULTIES}
            for exercise in contents.exercises(notebook, chapter):
                links[exercise.difficulty].append(f"[{exercise.number}](#{exercise.label})")
            rows.append([f"{{doc}}`/notebooks/{chapter}`", *map(", ".join, links.values())])
        return self.parse_text_to_nodes("\n".join(f"| {' | '.join(row)} |" for row in rows))


class SubjectIndex(_Listing):
    """The terms of the glossary that the argument names, and the chapters' named results."""

    required_arguments = 1

    def run(self) -> list[nodes.Node]:
        relative, path = self.env.relfn2path(self.arguments[0])
        self.env.note_dependency(relative)
        index = subjects.subject_index(Path(path).read_text("utf-8"), dict(self.chapters()))
        return self.parse_text_to_nodes(index)
