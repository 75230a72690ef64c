"""Threads and progress bars for long work."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

Task = TypeVar("Task")

_QUIET_SECONDS = 3.0


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _SilentBar:
    def update(self, count: float = 1) -> None:
        """Show nothing."""


@contextmanager
def progress_bar(total: int | None, label: str, progress: bool | None) -> Iterator[Any]:
    """A bar on stderr with ``update()``: at once if True, after a few seconds if None."""
    if progress is False:
        yield _SilentBar()
        return
    from tqdm import tqdm  # here, to keep the package's import short

    delay = 0 if progress else _QUIET_SECONDS
    with tqdm(total=total, desc=label, delay=delay, leave=False) as bar:
        yield bar


@functools.cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401 - SciPy brings its own BLAS, which must be seen too
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread:
    """Holds BLAS to one thread. Shared, so that overlapping calls restore the first setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limit: Any = None

    def __enter__(self) -> None:
        with self._lock:
            if self._holders == 0:
                self._limit = _blas_controller().limit(limits=1, user_api="blas")
            self._holders += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                self._limit.restore_original_limits()


one_blas_thread = _OneBlasThread()


def run_tasks(
    work: Callable[[Task, threading.Event], None], tasks: Iterable[Task], threads: int, bar: Any
) -> None:
    """Call ``work(task, stop)`` for each task on ``threads`` threads, this one among them.

    An error or Ctrl-C sets ``stop``, which long tasks should poll, and is raised here once every
    thread has ended.
    """
    stop = threading.Event()
    later = iter(tasks)
    first = list(itertools.islice(later, threads))
    if len(first) == 1 and threads > 1:
        work(first[0], stop)
        bar.update()
        return

    pending, lock = itertools.chain(first, later), threading.Lock()
    errors: list[BaseException] = []
    finished: list[None] = []

    # Only the caller's thread draws: Ctrl-C inside tqdm can leave its lock held for good.
    def show_progress() -> None:
        while finished:
            finished.pop()
            bar.update()

    def drain(after_each: Callable[[], None] = lambda: None) -> None:
        try:
            while not stop.is_set():
                with lock:
                    task = next(pending, None)
                if task is None:
                    return
                work(task, stop)
                finished.append(None)
                after_each()
        except BaseException as error:
            errors.append(error)
            stop.set()

    others = [threading.Thread(target=drain) for _ in first[1:]]
    with one_blas_thread:
        try:
            for thread in others:
                thread.start()
            drain(show_progress)
            for thread in others:
                thread.join()
        finally:
            stop.set()
            for thread in others:
                if thread.is_alive():
                    thread.join()
    if errors:
        raise errors[0]
    show_progress()
