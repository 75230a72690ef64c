"""What a reader who has only the site needs to run a chapter: its notebook, and the library."""

import json
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from docutils import nodes
from hatchling.builders.wheel import WheelBuilder
from nbformat import NotebookNode
from packaging.requirements import Requirement
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from tools import cells
from tools.handouts import Handouts
from tools.project import ROOT, Project
from tools.repository import Repository, find_repository

_INSTRUCTIONS = "book/running"
_IMPORTS_TORCH = re.compile(r"(?m)^(import|from) (ntk_utils\.)?torch\b")


def needs_torch(notebook: NotebookNode) -> bool:
    return any(_IMPORTS_TORCH.search(cell.source) for cell in cells.code(notebook))


@cache
def wheel_name() -> str:
    return f"{WheelBuilder(str(ROOT)).artifact_project_id}-py3-none-any.whl"


def _requirements(*, torch: bool) -> tuple[str, list[str]]:
    """The library's extras and the other packages: the extra "book", or that less PyTorch."""
    if torch:
        return "[book]", []
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    library, *others = map(Requirement, project["optional-dependencies"]["book"])
    return f"[{','.join(sorted(library.extras - {'torch'}))}]", [one.name for one in others]


def install_command(*, torch: bool) -> str:
    extras, others = _requirements(torch=torch)
    return " ".join(["python -m pip install", f'"./{wheel_name()}{extras}"', *others, "jupyterlab"])


def opening_cells(notebook: NotebookNode, repository: Repository | None) -> list[NotebookNode]:
    """How to install what the chapter imports; for Colab, also a cell that does it."""
    torch = needs_torch(notebook)
    text = (
        "**Before you run this.** It needs Python 3.11 or later and the book's library, "
        f'`ntk_utils`. Save `{wheel_name()}` from the book\'s page "Run a chapter" beside this '
        "notebook, and run once, in a terminal there:\n\n"
        f"```sh\n{install_command(torch=torch)}\n```"
    )
    if not (repository and repository.opens_in_colab):
        return [cells.new("markdown", text)]
    extras, others = _requirements(torch=torch)
    packages = " ".join([f'"ntk-utils{extras} @ {repository.pip_address}"', *others])
    return [
        cells.new("markdown", f"{text}\n\nIn Colab, the next cell does that for you."),
        cells.new(
            "code",
            f'import sys\n\nif "google.colab" in sys.modules:\n    %pip install --quiet {packages}',
        ),
    ]


def write_downloads(app: Sphinx, error: Exception | None) -> None:
    """Add the wheel, and replace the notebooks behind the buttons by ones that stand alone."""
    if error is not None or app.builder.name != "html":
        return
    folder, project = Path(app.outdir, "_sources"), Project(Path(app.srcdir))
    # Of the library that ran the chapters, wherever their sources are.
    list(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))
    handouts = Handouts(project, {path.name for path in project.chapters()})
    for path in project.chapters():
        notebook, target = handouts.complete(path), folder / "notebooks" / path.name
        notebook.cells[:0] = opening_cells(notebook, find_repository())
        cells.normalise(notebook)
        cells.write(notebook, target)
        # A page opened from disk may load a script, but may not fetch or download a file.
        arguments = json.dumps([path.name, target.read_text("utf-8")])
        target.with_suffix(".js").write_text(f"saveNotebook(...{arguments});\n", "utf-8")


def add_repository_button(
    app: Sphinx, page: str, template: str, context: dict[str, Any], tree: Any
) -> None:
    """The theme's own button for it knows only three hosts."""
    if repository := find_repository():
        button = {"type": "link", "url": repository.address, "icon": "fas fa-code-branch"}
        button |= {"tooltip": "The book's repository", "classes": "pst-navbar-icon"}
        context["header_buttons"].insert(0, button)


def add_ways_to_run(app: Sphinx, page: str, soup: BeautifulSoup) -> None:
    """A line of links under a chapter's title."""
    if not page.startswith("notebooks/") or soup.h1 is None:
        return
    name, repository = f"{Path(page).name}.ipynb", find_repository()
    links = {"Download the notebook": {"href": f"../_sources/notebooks/{name}", "download": name}}
    if _INSTRUCTIONS in app.env.found_docs:
        links["How to run it"] = {"href": app.builder.get_relative_uri(page, _INSTRUCTIONS)}
    if repository and repository.opens_in_colab:
        links["Open in Colab"] = {"href": repository.colab(name)}
    line = soup.new_tag("p", attrs={"class": "ntk-run"})
    line.extend([soup.new_tag("a", attrs=link, string=words) for words, link in links.items()])
    soup.h1.insert_after(line)


class _Instruction(SphinxDirective):
    """Part of the instructions that only the build can write."""

    def run(self) -> list[nodes.Node]:
        return self.parse_text_to_nodes(self.text())

    def text(self) -> str:
        raise NotImplementedError


class WheelLink(_Instruction):
    def text(self) -> str:
        link = f'<a href="../_sources/{wheel_name()}" download>{wheel_name()}</a>'
        return f'<p class="ntk-wheel">{link}</p>'


class InstallCommands(_Instruction):
    def text(self) -> str:
        chapters = Project(Path(self.env.srcdir)).chapters()
        heavy = [
            f"[{int(path.stem[:2])}](/notebooks/{path.name})"
            for path in chapters
            if needs_torch(cells.read(path))
        ]
        light = f"```sh\n{install_command(torch=False)}\n```"
        if not heavy:
            return light
        which = f"chapters {', '.join(heavy[:-1])} and" if heavy[1:] else "chapter"
        return (
            f"{light}\n\nThat leaves out PyTorch, which can be a download of several gigabytes. "
            f"You need it only for {which} {heavy[-1]}. To have it too:\n\n"
            f"```sh\n{install_command(torch=True)}\n```"
        )


class RepositoryLinks(_Instruction):
    """Nothing, unless the build knows the repository's address."""

    def text(self) -> str:
        if not (repository := find_repository()):
            return ""
        text = f"The repository is at <{repository.address}>."
        if repository.opens_in_colab:
            text += (
                ' To install nothing at all, choose "Open in Colab" under a chapter\'s title, and '
                "run every cell. The first installs the library there. It needs a Google account."
            )
        return text
