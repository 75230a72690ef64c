"""The Sphinx extension that lays out plain notebooks as pages of the book.

``_config.yml`` loads it, so ``jupyter-book build .`` gives the same pages as ``run.py``.
"""

import re
from itertools import count
from pathlib import Path
from typing import Any

import nbformat
from bs4 import BeautifulSoup
from docutils import nodes
from sphinx.application import Sphinx
from sphinx.transforms import SphinxTransform

from tools import (
    cells,
    citations,
    contents,
    dark,
    downloads,
    folds,
    links,
    listings,
    mathematics,
    measuring,
    numbering,
    search,
)


def mark_up_notebook(app: Sphinx, docname: str, source: list[str]) -> None:
    """Turn tags and blocks into MyST. Each cell keeps its number, which Sphinx's warnings give."""
    if not docname.startswith("notebooks/"):
        return
    notebook = nbformat.reads(source[0], as_version=4)
    for exercise in contents.exercises(notebook, docname):
        heading, _, body = exercise.statement.source.partition("\n")
        badge = f'<p class="ntk-difficulty ntk-{exercise.difficulty}">{exercise.difficulty}</p>'
        exercise.statement.source = f"({exercise.label})=\n{heading}\n\n{badge}\n\n{body}"
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.metadata["records"] = [cells.record(out) for out in cell.outputs if "data" in out]
        elif cell.cell_type == "markdown":
            cell.source = mathematics.mark_up(cell.source)
    measuring.note_measuring_cells(notebook)
    folds.plan_folds(notebook)
    source[0] = nbformat.writes(notebook)


class LayOutCells(SphinxTransform):
    """Fold code, and give figures, claims and pitfalls their captions and labels."""

    default_priority = 200

    def apply(self, **kwargs: Any) -> None:
        self._claim_numbers = count(1)
        code = {cell["cell_index"]: cell for cell in _elements(self.document, "cell_code")}
        for cell in code.values():
            metadata = cell["cell_metadata"]
            bundles = _elements(cell, "mime_bundle")
            for bundle, record in zip(bundles, metadata.get("records", []), strict=False):
                self._lay_out(bundle, record, code.get(metadata.get("measured_in"), cell))
            for tag in metadata.get("tags", []):
                # A pitfall that spans several cells is linked to at its first.
                if tag.startswith("pitfall-") and tag not in self.document.nameids:
                    mathematics.add_label(self.document, cell, tag)
            folds.fold(cell)

    def _lay_out(
        self, bundle: nodes.Element, record: dict[str, Any], source: nodes.Element
    ) -> None:
        kind = record.get("kind")
        if kind == "caption":
            bundle.parent.remove(bundle)
        elif kind == "claim":
            card = listings.claim_card(record)
            bundle.parent.replace(bundle, card)
            label = contents.claim_label(Path(self.env.docname).name, next(self._claim_numbers))
            mathematics.add_label(self.document, card, label)
            mathematics.add_label(self.document, source, listings.code_label(label))
        elif kind in ("figure", "slider"):
            for image in bundle.findall(nodes.image):
                image["alt"] = record["alt"]
            figure = nodes.figure(classes=["ntk-figure"])
            bundle.parent.replace(bundle, figure)
            caption = nodes.caption("", record["caption"])
            if numbered := numbering.CAPTION.match(record["caption"]):
                number = nodes.strong("", numbered[0], classes=["ntk-number"])
                caption = nodes.caption(
                    "", "", number, nodes.Text(numbered.string[numbered.end() :])
                )
                mathematics.add_label(self.document, figure, numbering.label("figure", numbered[1]))
            figure += [bundle, caption]


def _elements(root: nodes.Element, kind: str) -> list[nodes.container]:
    return [node for node in root.findall(nodes.container) if node.get("nb_element") == kind]


def drop_thebe(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """Jupyter Book always adds Thebe, which needs a remote kernel and logs an error without."""
    scripts = context.get("script_files", [])
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


def finish_page(app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any) -> None:
    """All that is done to the finished HTML, which is slow to parse and so is parsed once."""
    if "body" in context:
        soup = BeautifulSoup(context["body"], "html.parser")
        links.add_links(app, page, soup)
        citations.label_entries(app, soup)
        dark.mark_figures(soup)
        downloads.add_ways_to_run(app, page, soup)
        search.note_page(app, page, soup)
        context["body"] = str(soup)


def allow_parallel_reading(app: Sphinx) -> None:
    """These two do nothing while pages are read, but do not say so, which rules it out."""
    for name in ("sphinx-mathjax-offline", "sphinx_multitoc_numbering"):
        if name in app.extensions:
            app.extensions[name].parallel_read_safe = True


def name_default_classes(app: Sphinx, *documented: Any) -> tuple[str | None, str | None]:
    """In a signature, ``dtype=numpy.float64`` for ``dtype=<class 'numpy.float64'>``."""
    *_, signature, returns = documented
    return signature and re.sub(r"<class '([\w.]+)'>", r"\1", signature), returns


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("builder-inited", allow_parallel_reading)
    app.connect("autodoc-process-signature", name_default_classes)
    app.connect("source-read", mark_up_notebook)
    app.connect("doctree-read", search.leave_out_of_sphinxs_index)
    app.connect("html-page-context", finish_page)
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("html-page-context", downloads.add_repository_button, priority=900)
    app.connect("build-finished", downloads.write_downloads)
    app.connect("build-finished", search.write_passages)
    app.add_transform(LayOutCells)
    app.add_transform(mathematics.NumberEquations)
    app.add_transform(mathematics.KeepPunctuationWithMaths)
    app.add_directive("claims-list", listings.ClaimsList)
    app.add_directive("exercise-table", listings.ExerciseTable)
    app.add_directive("subject-index", listings.SubjectIndex)
    app.add_directive("wheel-link", downloads.WheelLink)
    app.add_directive("install-commands", downloads.InstallCommands)
    app.add_directive("repository-links", downloads.RepositoryLinks)
    return {"parallel_read_safe": True, "parallel_write_safe": True}
