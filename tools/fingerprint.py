"""Tell whether the inputs of a result have changed."""

import hashlib
from pathlib import Path


def fingerprint(*paths: Path, extra: object = None) -> str:
    """A hash of the names and contents of files and folders, and of ``repr(extra)``."""
    digest = hashlib.sha256(repr(extra).encode())
    for path in paths:
        for file in [path, *sorted(path.rglob("*"))]:
            name = file.relative_to(path.parent)
            if file.is_file() and not any(p == "__pycache__" or p[0] == "." for p in name.parts):
                digest.update(name.as_posix().encode() + hashlib.sha256(file.read_bytes()).digest())
    return digest.hexdigest()[:20]
