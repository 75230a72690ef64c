"""Replace files and folders so that an interruption never leaves a part of one."""

import os
import shutil
from pathlib import Path


def write_atomically(path: Path, text: str) -> None:
    """Write so that an interruption leaves the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_text(text, encoding="utf-8", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def empty_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    return path


def swap_in(new: Path, target: Path) -> None:
    """Replace a folder by two renames; ``recover`` mends an interruption between them."""
    recover(target)
    if target.exists():
        target.rename(target.with_suffix(".old"))
    new.rename(target)
    recover(target)


def recover(target: Path) -> None:
    old = target.with_suffix(".old")
    if old.exists() and not target.exists():
        old.rename(target)
    shutil.rmtree(old, ignore_errors=True)
