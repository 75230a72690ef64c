"""Threads and progress bars for long work."""

import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any, TypeVar

Task = TypeVar("Task")

_QUIET_SECONDS = 3.0
_ANNOUNCED_SECONDS = 120.0
# Even disabled, tqdm starts a thread and takes a lock that a fork can leave held.
NO_BAR = SimpleNamespace(update=lambda count=1: None)


def spans(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


@contextmanager
def progress_bar(total: int | None, label: str, progress: bool | None) -> Iterator[Any]:
    """A bar on stderr with ``update()``: at once if True, after a few seconds if None."""
    if progress is False:
        yield NO_BAR
        return
    from tqdm import tqdm  # here, to keep the package's import short

    delay = 0 if progress else _QUIET_SECONDS
    with tqdm(total=total, desc=label, delay=delay, leave=False) as bar:
        yield bar


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{seconds:.0f} seconds"


def announce(work: str, seconds: float, progress: bool | None) -> None:
    """Say on stderr how long ``work`` will take, if that is long."""
    if progress is not False and seconds > _ANNOUNCED_SECONDS:
        print(f"{work} will take about {format_duration(seconds)}.", file=sys.stderr, flush=True)


@functools.cache
def _blas_controller() -> Any:
    import scipy.linalg  # noqa: F401 - SciPy brings its own BLAS, which must be seen too
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _OneBlasThread:
    """Holds BLAS to one thread.

    The setting is the whole process's, and threadpoolctl lets only the thread that changed it
    change it back. So the first caller owns it, and others neither wait nor touch it.
    """

    def __init__(self) -> None:
        self._owned = threading.Lock()
        self._limit: Any = None
        self._calls = threading.local()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._forget_owner)

    def _forget_owner(self) -> None:
        if self._limit is not None:
            self._limit.restore_original_limits()
        self._owned, self._limit = threading.Lock(), None

    def __enter__(self) -> None:
        with ExitStack() as undo:
            if self._owned.acquire(blocking=False):
                undo.callback(self._owned.release)
                undo.callback(setattr, self, "_limit", None)
                self._limit = undo.enter_context(
                    _blas_controller().limit(limits=1, user_api="blas")
                )
            vars(self._calls).setdefault("undo", []).append(undo.pop_all())

    def __exit__(self, *exception: object) -> None:
        self._calls.undo.pop().close()


one_blas_thread = _OneBlasThread()


def run_tasks(
    work: Callable[[Task, threading.Event], None],
    tasks: Iterable[Task],
    threads: int,
    bar: Any = NO_BAR,
) -> None:
    """Call ``work(task, stop)`` for each task on ``threads`` threads, this one among them.

    An error or Ctrl-C sets ``stop``, which long tasks should poll, and is raised here once every
    thread has ended. Tasks are drawn as they are needed, since there can be millions.
    """
    stop, later = threading.Event(), iter(tasks)
    first = list(itertools.islice(later, threads))
    if len(first) == 1 and threads > 1:
        work(first[0], stop)
        bar.update()
        return
    pending, lock = itertools.chain(first, later), threading.Lock()
    finished: list[None] = []

    # Only the caller's thread draws: Ctrl-C inside tqdm can leave its lock held for good.
    def show_progress() -> None:
        while finished:
            finished.pop()
            bar.update()

    def drain(after_each: Callable[[], None] = lambda: None) -> None:
        while not stop.is_set():
            with lock:
                task = next(pending, None)
            if task is None:
                return
            work(task, stop)
            finished.append(None)
            after_each()

    def stop_on_error(done: Future[None]) -> None:
        if done.exception():
            stop.set()

    with one_blas_thread, ThreadPoolExecutor(threads) as pool:
        others = []
        try:
            # Once the main thread has ended no pool takes work, and this thread does it all.
            with suppress(RuntimeError):
                for _ in first[1:]:
                    others.append(pool.submit(drain))
                    others[-1].add_done_callback(stop_on_error)
            drain(show_progress)
            for other in others:
                other.result()
        finally:
            stop.set()
    show_progress()
