"""Find the cell that computes what a claim's ``measured`` reads."""

import ast
from collections.abc import Iterable

from nbformat import NotebookNode

from tools import cells


def note_measuring_cells(notebook: NotebookNode) -> None:
    """In each code cell's metadata, the index of the cell that measures its claims."""
    last_set_in: dict[str, int] = {}
    for index, cell in enumerate(notebook.cells):
        if cell.cell_type != "code" or {"parameters", cells.INJECTED} & set(cells.tags(cell)):
            continue
        try:
            statements = ast.parse(cell.source).body
        except SyntaxError:  # IPython's own syntax
            statements = []
        for statement in statements:
            last_set_in |= dict.fromkeys(_assigned(statement), index)
        measured = [
            node.value
            for statement in statements
            for node in ast.walk(statement)
            if isinstance(node, ast.keyword) and node.arg == "measured"
        ]
        read = _names(measured, ast.Load) - _names(measured, ast.Store)
        sources = [last_set_in[name] for name in read if name in last_set_in]
        cell.metadata["measured_in"] = max(sources, default=index)


def _assigned(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    loops = [node.target for node in ast.walk(statement) if isinstance(node, ast.comprehension)]
    return _names([statement], ast.Store) - _names(loops, ast.Store)


def _names(trees: Iterable[ast.AST], use: type[ast.expr_context]) -> set[str]:
    found = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Name))
    return {node.id for node in found if isinstance(node.ctx, use)}
