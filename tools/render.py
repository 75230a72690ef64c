"""Run Jupyter Book's Sphinx on every core: ``python -m tools.render SOURCE OUTPUT``."""

import gc
import os
import sys
from functools import cache
from pathlib import Path

# Each process holds its own copy of the book, and more of them would mostly wait.
_MOST_PROCESSES = 4


def render(source: Path, output: Path) -> bool:
    """Build the pages into ``output``; False after an error or a warning."""
    # Pages are millions of small objects, which the default would search for cycles over and over.
    gc.set_threshold(200_000, 20, 100)
    import pybtex.plugin
    from jupyter_book.sphinx import build_sphinx

    # pybtex would read the metadata of every installed package again for each citation.
    pybtex.plugin.entry_points = cache(pybtex.plugin.entry_points)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # The command ``jupyter-book build`` has no option for ``jobs``.
    status = build_sphinx(
        source,
        output,
        noconfig=True,
        path_config=source / "_config.yml",
        confoverrides={
            "external_toc_path": (source / "_toc.yml").as_posix(),
            "latex_individualpages": False,
        },
        warningiserror=True,
        keep_going=True,
        quiet=True,
        jobs=min(cores or 1, _MOST_PROCESSES),
    )
    return status == 0


if __name__ == "__main__":
    sys.exit(0 if render(*(Path(name).absolute() for name in sys.argv[1:])) else 1)
