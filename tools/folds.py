"""Fold what a reader may pass over: set-up, drawing, the source of claims, and solutions."""

import ast
import re
from itertools import groupby

from docutils import nodes
from nbformat import NotebookNode

from tools import cells

_SOLUTION_OPENS = '<details class="ntk-solution"><summary>Solution</summary>'
_SUMMARIES = {
    "settings": "Settings",
    "imports": "Imports",
    "opening": "The code behind this",
    "drawing": "The code that draws this",
    "claim": "The code that checks this",
}


def plan_folds(notebook: NotebookNode) -> None:
    """Note in each code cell's metadata its stretches of source, and the fold of each."""
    code = cells.code(notebook)
    pictured = [any(map(cells.is_figure, cell.outputs)) for cell in code]
    first_figure = pictured.index(True) if any(pictured) else -1
    for index, cell in enumerate(code):
        tags = cells.tags(cell)
        if "parameters" in tags or cells.INJECTED in tags:
            stretches = [("settings", cell.source)]
        elif "hide-input" in tags:
            cell.metadata.tags.remove("hide-input")  # or myst-nb would fold it again
            stretches = [("drawing" if pictured[index] else "opening", cell.source)]
        elif index <= first_figure and "show-input" not in tags:
            imports = cell.source.startswith(("import ", "from "))
            stretches = [("imports" if imports else "opening", cell.source)]
        else:
            stretches = _split_off_claims(cell.source)
        cell.metadata["stretches"] = stretches
    _fold_solutions(notebook.cells)


def _split_off_claims(source: str) -> list[tuple[str, str]]:
    try:
        statements = ast.parse(source).body
    except SyntaxError:  # IPython's own syntax
        statements = []
    lines, stretches, start = source.split("\n"), [], 0
    for is_claim, group in groupby(statements, _is_claim):
        *_, last = group
        end = len(lines) if last is statements[-1] else last.end_lineno or 0
        stretches.append(("claim" if is_claim else "", "\n".join(lines[start:end]).strip("\n")))
        start = end
    return stretches or [("", source)]


def _is_claim(statement: ast.stmt) -> bool:
    """A call of ``claims.check``, or a loop or condition that ends with one."""
    if isinstance(statement, ast.For | ast.If):
        return _is_claim(statement.body[-1])
    return ast.unparse(statement).startswith("claims.check(")


def _fold_solutions(all_cells: list[NotebookNode]) -> None:
    inside = [False, *("solution" in cells.tags(cell) for cell in all_cells), False]
    for cell, before, here, after in zip(all_cells, inside, inside[1:], inside[2:], strict=False):
        if not here:
            continue
        opening, closing = "" if before else _SOLUTION_OPENS, "" if after else "</details>"
        if cell.cell_type == "code":
            cell.metadata["wrap"] = [opening, closing]
        else:
            # A heading would start a section outside the fold, which says "Solution" itself.
            body = re.sub(r"(?m)^#{2,} +(.*)", r"**\1**", cell.source)
            body = re.sub(r"^\*\*Solution[.:]?\*\*[.:]?\s*", "", body)
            cell.source = f"{opening}\n\n{body}\n\n{closing}"


def fold(cell: nodes.Element) -> None:
    """Carry out on a code cell of the page what ``plan_folds`` noted."""
    metadata, whole = cell["cell_metadata"], cell.children[0]
    pieces: list[nodes.Node] = []
    for kind, source in metadata["stretches"]:
        piece = whole.deepcopy()
        (listing,) = piece.findall(nodes.literal_block)
        listing.rawsource, listing.children = source, [nodes.Text(source)]
        if kind:
            opening = f'<details class="ntk-fold ntk-{kind}-fold"><summary>{_SUMMARIES[kind]}'
            pieces += [html(f"{opening}</summary>"), piece, html("</details>")]
        else:
            pieces.append(piece)
    cell.replace(whole, pieces)
    if "wrap" in metadata:
        opening, closing = metadata["wrap"]
        cell.parent.replace(cell, [html(opening), cell, html(closing)])


def html(text: str) -> nodes.raw:
    return nodes.raw("", text, format="html")
