"""Keep a second build out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tools.errors import BookError


@contextmanager
def build_lock(folder: Path) -> Iterator[None]:
    """The system holds the lock, so it ends with a process that is killed."""
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise BookError(f"Another build is using {folder}; wait for it to end.") from error
    with held:
        yield
