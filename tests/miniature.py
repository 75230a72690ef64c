"""A book of two short chapters that uses every convention, for testing the tools."""

import os
import shutil

import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from tools import browser, cells
from tools.project import ROOT, Project

ANSWERS = ("secret_square", "Differentiate twice", "secret output", "the check saw")

BIBLIOGRAPHY = r"""
@article{gauss1809,
  author = {Gau{\ss}, Carl and M{\"u}ller, Anna and Third, Tom},
  title = {On {S}quares}, journal = {Invented for a test}, year = {1809},
}
"""

LECTURE = """\
# 1. Squares

## A square is a product

{{equation 1.1}}

Notes: Derive (1.1) at the board.

## So (1.1) bends upwards

{{figure 1.1}}

{{claim 1 Three}}
"""


def text(source, *tags):
    return new_markdown_cell(source, metadata={"tags": list(tags)})


def code(source, *tags):
    return new_code_cell(source, metadata={"tags": list(tags)})


def squares():
    wide = " + ".join(f"x_{{{i}}}" for i in range(22))
    return [
        text("# 1. Squares\n\nSee [notation](../book/notation.md) and [cubes](02-cubes.ipynb)."),
        code("seed = 0\npower = 2", "parameters"),
        code(
            "import matplotlib.pyplot as plt\nimport numpy as np\n\n"
            "from ntk_utils.display import Claims, attempt, show, slider, use_style\n\n"
            "use_style()\nrng = np.random.default_rng(seed)\n"
            'claims = Claims("01-squares", globals(), power=2)'
        ),
        text(
            "## The parabola\n\n{cite:t}`gauss1809` knew $x < x^2$ {cite:p}`gauss1809`.\n\n"
            "$$\n\\begin{aligned} y &= x^2 \\\\ y' &= 2x \\end{aligned} \\tag{1.1}\n$$\n\n"
            f"$$\n{wide} \\tag{{1.2}}\n$$\n\n:::{{note}}\nAn aside on $y$.\n:::",
        ),
        code(
            "x = np.linspace(0, 1, 20)\nfig, ax = plt.subplots()\nax.plot(x, x**power)\n"
            'show(fig, caption="Figure 1.1. It *bends* <b>up</b>.", alt="A \\"rising\\" curve.")\n'
            'slider(x, {"NTK": [x, x**2, x**3]}, name="k", values=[1, 2, 3], xlabel="x",\n'
            '       ylabel="y", points={"data": (x[::4], x[::4])},\n'
            '       caption="It sags.", alt="A sagging curve.")',
            "hide-input",
        ),
        code(
            'claims.check("Three <i>squared</i> is nine.", quantity="3²", measured=3**power,\n'
            "             near=9, within=0.1)  # a comment long enough to need wrapping "
            "when it is put on paper, up to its lastword",
            "pitfall-powers",
        ),
        text("## Exercises"),
        text("### Exercise 1.1: Square it\n\nWrite `square`.", "exercise", "easy"),
        code('def square(x):\n    raise NotImplementedError("Exercise 1.1: square x")', "stub"),
        code(
            "def square(x):\n    secret_square = x * x\n    return secret_square\n\n\n"
            'print("secret", "output")',
            "solution",
        ),
        code(
            "z = rng.normal()\n"
            'assert np.isclose(attempt(square, z), z**2), "Multiply x by itself."\n'
            'print("the check", f"saw {z:.3f}")',
            "check",
        ),
        code("unseen = 7\nassert attempt(square, unseen) == 49", "hidden-check"),
        text("### Exercise 1.2: Curvature\n\nFind it.", "exercise", "hard"),
        text("**Solution.** Differentiate twice: $y'' = 2$.", "solution"),
        text("## Further reading\n\nNone."),
    ]


def cubes():
    return [
        text("# 2. Cubes"),
        code('seed = 0\ntable = None\nname = "a"\nsizes = [1]\nrate = 0.5', "parameters"),
        code(
            "import os\nimport sys\n\nprint(repr([seed, table, name, sizes, rate]))\n"
            "print('\\r 50%| 1/2 [00:01<00:01]', end='', file=sys.stderr)"
        ),
        code('print("Report:", os.environ.get("NTK_BOOK_OUTPUT"))', "announce"),
    ]


def write_chapter(project, name, chapter_cells):
    notebook = new_notebook(cells=chapter_cells)
    cells.normalise(notebook)
    cells.write(notebook, project.notebooks / f"{name}.ipynb")


def make_book(root):
    """The miniature's sources, unexecuted, with the real book's settings and styles."""
    project = Project(root)
    shutil.copytree(ROOT / "book/_static", root / "book/_static")
    for name in ("_config.yml", "book/claims.md"):
        shutil.copy(ROOT / name, root / name)
    pages = {
        "welcome.md": "# Welcome\n\n{ref}`powers <pitfall-powers>`\n\n```{exercise-table}\n```",
        "notation.md": "# Notation\n\n$x$ is a number.",
        "bibliography.md": "# Bibliography\n\n```{bibliography}\n```",
        "references.bib": BIBLIOGRAPHY,
    }
    for name, source in pages.items():
        (root / "book" / name).write_text(source, encoding="utf-8")
    write_chapter(project, "01-squares", squares())
    write_chapter(project, "02-cubes", cubes())
    files = ["book/notation", "notebooks/01-squares", "notebooks/02-cubes"]
    chapters = [{"file": file} for file in [*files, "book/claims", "book/bibliography"]]
    parts = [{"caption": "All", "chapters": chapters}]
    toc = {"format": "jb-book", "root": "book/welcome", "parts": parts}
    (root / "_toc.yml").write_text(yaml.safe_dump(toc))
    return project


def answers_in(folder, answers=ANSWERS):
    files = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    return [answer for answer in answers if any(answer.encode() in file for file in files)]


def read_page(project, name):
    page = (project.build / "html" / name).read_text("utf-8")
    return BeautifulSoup(page, "html.parser").select_one("article.bd-article")


def require_chromium():
    """Chromium's path. Without one a test is skipped, except in CI, where it fails."""
    if not (path := browser.find_chromium()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(browser.NOT_FOUND)
    return path
