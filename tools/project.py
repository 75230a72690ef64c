"""Where a book keeps its files."""

import difflib
from dataclasses import dataclass
from pathlib import Path

import yaml

from tools.errors import BookError

ROOT = Path(__file__).resolve().parent.parent
ASSETS = ROOT / "tools/assets"


@dataclass(frozen=True)
class Project:
    root: Path = ROOT

    @property
    def notebooks(self) -> Path:
        return self.root / "notebooks"

    @property
    def lectures(self) -> Path:
        return self.root / "lectures"

    @property
    def build(self) -> Path:
        return self.root / "_build"

    @property
    def course(self) -> Path:
        return self.build / "course"

    @property
    def workspace(self) -> Path:
        return self.root / "workspace"

    def chapters(self) -> list[Path]:
        return sorted(self.notebooks.glob("[0-9][0-9]-*.ipynb"))

    def pages(self) -> list[str]:
        """The table of contents in order, as paths without a suffix."""
        contents = yaml.safe_load((self.root / "_toc.yml").read_text("utf-8"))
        entries = [entry for part in contents["parts"] for entry in part["chapters"]]
        return [contents["root"], *(entry["file"] for entry in entries)]

    def title(self) -> str:
        return yaml.safe_load((self.root / "_config.yml").read_text("utf-8"))["title"]

    def chapter(self, name: str) -> Path:
        """The notebook that a name, a path or a chapter number stands for."""
        wanted = Path(name).name.removesuffix(".ipynb")
        known = {path.stem: path for path in self.chapters()}
        for stem, path in known.items():
            if wanted == stem or wanted.zfill(2) == stem[:2]:
                return path
        close = difflib.get_close_matches(wanted, known, n=1)
        advice = f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(known)}."
        raise BookError(f"There is no chapter {name!r}. {advice}")
