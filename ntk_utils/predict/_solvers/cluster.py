"""Kernel blocks that are built and kept on the workers of a Dask cluster."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from distributed import Client, get_worker, wait

from ntk_utils._checks import Array
from ntk_utils._parallel import spans
from ntk_utils.predict._checked import CheckedKernel
from ntk_utils.predict._solvers.blocks import (
    Block,
    choose_stored,
    lower_triangle,
    multiply_blocks,
    stored_share,
)

# Dask starts to spill a worker's data to disk at 0.6 of its limit.
_WORKER_SHARE = 0.4
_WORKER_WAIT_SECONDS = 60
# Dask warns of a task that carries more than 10 MB.
_TASK_BYTES = 8_000_000


def _hold(value: Any) -> Any:
    return value


def _multiply_on_worker(
    blocks: Sequence[Block], vectors: Sequence[Array], precise: bool, threaded: bool
) -> Array:
    threads = get_worker().state.nthreads if threaded else 1
    return multiply_blocks(blocks, np.concatenate(vectors), precise, threads)


def _memory_limit(dask_worker: Any) -> float:
    return dask_worker.memory_manager.memory_limit or math.inf


def worker_budgets(client: Client, memory: float | None) -> dict[str, float]:
    """Bytes of blocks that each worker may keep."""
    client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
    return {
        worker: min(_WORKER_SHARE * limit, memory or math.inf)
        for worker, limit in sorted(client.run(_memory_limit).items())
    }


class ClusterBlocks:
    """K on a cluster. The scheduler keeps each block's recipe, and rebuilds those that are lost."""

    def __init__(
        self,
        kernel: CheckedKernel,
        x: Array,
        *,
        dtype: np.dtype[Any],
        budgets: dict[str, float],
        size: int,
        client: Client,
    ) -> None:
        self._client = client
        self._threaded = kernel.thread_safe
        # Submitted, not scattered: scattered data dies with the worker that holds it.
        held_kernel = self._submit(_hold, kernel.serial())
        size = max(1, min(size, math.ceil(len(x) / len(budgets) / 2), _TASK_BYTES // x[0].nbytes))
        inputs = {run.start: self._submit(_hold, x[run]) for run in spans(len(x), size)}

        places = lower_triangle(len(x), size)
        self._blocks, kept = [], [False] * len(places)
        for first, (worker, budget) in enumerate(budgets.items()):
            share = slice(first, None, len(budgets))
            kept[share] = choose_stored(places[share], budget / dtype.itemsize)
            for place, keep in zip(places[share], kept[share], strict=True):
                x1, x2 = (inputs[run.start] for run in place)
                storage = dtype if keep else None
                self._blocks.append(
                    self._submit(Block, held_kernel, x1, x2, place, storage, worker=worker)
                )
        self.stored_share = stored_share(places, kept)

    def _submit(self, function: Any, *arguments: Any, worker: str | None = None) -> Any:
        # A preference only: a task tied to a dead worker would wait for ever.
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._client.submit(function, *arguments, pure=False, **placement)

    def _wait(self, futures: Sequence[Any]) -> None:
        with self._client.as_current():  # it need not be the default client
            wait(futures, timeout=1)

    def _blocks_by_worker(self) -> dict[str, list[Any]]:
        """Where the blocks are, once any that were lost have been rebuilt."""
        while True:
            try:
                self._wait(self._blocks)
            except TimeoutError:
                self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)
                continue
            for block in self._blocks:
                if block.status == "error":
                    raise block.exception()
            holders = self._client.who_has(self._blocks)
            if all(holders.get(block.key) for block in self._blocks):
                break
            time.sleep(0.05)
        shares = defaultdict(list)
        for block in self._blocks:
            shares[min(holders[block.key])].append(block)
        return shares

    def multiply(self, vectors: Array, precise: bool = False) -> Array:
        runs = spans(len(vectors), max(1, _TASK_BYTES // vectors[0].nbytes))
        products = []
        # One task for each worker starts at once, so Dask has no queue to move, nor its blocks.
        for worker, blocks in self._blocks_by_worker().items():
            sent = [self._submit(_hold, vectors[run], worker=worker) for run in runs]
            products.append(
                self._submit(
                    _multiply_on_worker, blocks, sent, precise, self._threaded, worker=worker
                )
            )
        while True:
            try:
                self._wait(products)
                return np.sum(self._client.gather(products), axis=0)
            except TimeoutError:
                self._client.wait_for_workers(1, timeout=_WORKER_WAIT_SECONDS)

    def close(self) -> None:
        for block in self._blocks:
            block.release()
        self._blocks = []
