"""Print ``name==lower`` for each dependency of the library and of its extras."""

import re
import sys
import tomllib
from pathlib import Path


def lower_bounds(pyproject: str) -> list[str]:
    project = tomllib.loads(pyproject)["project"]
    # The book's tools, in "dev", are installed from requirements.txt.
    extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
    pins = []
    for requirement in (entry for group in [project["dependencies"], *extras] for entry in group):
        if requirement.startswith(f"{project['name']}["):
            continue
        if not re.search(r"^[^;]*(>=|==)", requirement):
            sys.exit(f"{requirement!r} has no lower bound; write name>=version in pyproject.toml.")
        pins.append(requirement.replace(">=", "==", 1))
    return pins


if __name__ == "__main__":
    print(*lower_bounds(Path(sys.argv[1]).read_text("utf-8")), sep="\n")
