"""Set theorems, proofs, starred sections and numbered equations on the site."""

import re
from typing import Any

from docutils import nodes
from sphinx.transforms import SphinxTransform

from tools import numbering

_STARRED = re.compile(rf"(?m)^#+ {numbering.STAR} .*")
_MAY_SKIP = '<p class="ntk-starred">A first reading can skip this section.</p>'
# Longer than the fence of any aside within the block.
_FENCE = ":" * 8


def mark_up(text: str) -> str:
    """A Markdown cell as MyST. One that opens like a block is that block, to its end."""
    target = ""
    if statement := numbering.STATEMENT.match(text):
        kind, target = statement[1].lower(), f"({numbering.label(*statement.groups())})=\n"
    elif numbering.PROOF.match(text):
        kind = "proof"
        text = re.sub(f"{numbering.END_OF_PROOF}\\s*$", r'<span class="ntk-qed">\g<0></span>', text)
    elif numbering.BACKGROUND.match(text):
        kind = "background"
    else:
        return _STARRED.sub(rf"\g<0>\n\n{_MAY_SKIP}\n", text)
    return f"{target}{_FENCE}{{div}} ntk-block ntk-{kind}\n{text}\n{_FENCE}"


def add_label(document: nodes.document, node: nodes.Element, label: str) -> None:
    # docutils would take the node's earlier labels for duplicates, and give this one no id.
    names, ids = node["names"], node["ids"]
    node["names"], node["ids"] = [label.lower()], []
    document.note_explicit_target(node, node)
    node["names"], node["ids"] = names + node["names"], ids + node["ids"]


class NumberEquations(SphinxTransform):
    """Move an equation's number out of its TeX, to stay in view when the equation scrolls."""

    default_priority = 200

    def apply(self, **kwargs: Any) -> None:
        for block in list(self.document.findall(nodes.math_block)):
            tex = block.astext()
            equation = nodes.container(classes=["ntk-equation"], is_div=True)
            block.parent.replace(block, equation)
            equation += block
            if len(numbers := numbering.TAG.findall(tex)) == 1:
                tex = numbering.TAG.sub("", tex)
                equation += nodes.inline("", f"({numbers[0]})", classes=["ntk-number"])
            for number in numbers:
                add_label(self.document, equation, numbering.label("equation", number))
            if not block.get("nowrap"):
                # Sphinx would put several lines in ``split``, where a tag is an error.
                tex, block["nowrap"] = rf"\[{tex}\]", True
            block[:] = [nodes.Text(tex)]


class KeepPunctuationWithMaths(SphinxTransform):
    """A browser would otherwise start a line with the full stop that follows a formula."""

    default_priority = 200

    def apply(self, **kwargs: Any) -> None:
        for maths in list(self.document.findall(nodes.math)):
            after = maths.next_node(descend=False, siblings=True)
            if isinstance(after, nodes.Text) and (marks := re.match(r"[.,;:?)]+", after)):
                together = nodes.inline(classes=["ntk-unbroken"])
                # By position: ``replace`` would take the first text that is equal to this one.
                maths.parent[maths.parent.index(maths) + 1] = nodes.Text(after[marks.end() :])
                maths.parent.replace(maths, together)
                together += [maths, nodes.Text(marks[0])]
