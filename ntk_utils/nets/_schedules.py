"""What training does at each step: its rates, its batch, and whether it keeps a snapshot."""

import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from ntk_utils._checks import Array, Seed, as_count, as_generator, as_number, require_choice
from ntk_utils._machine import require_memory
from ntk_utils.nets._passes import Evaluator
from ntk_utils.nets.finite import FiniteNetwork

# Python's objects for one snapshot, which outweigh the parameters of a small network.
_SNAPSHOT_OVERHEAD = 600


def per_step(setting: float | Callable[[int], float], name: str, steps: int) -> Array:
    if not callable(setting):
        return np.full(steps, as_number(setting, name, minimum=0))
    return np.array(
        [as_number(setting(step), f"{name}({step})", minimum=0) for step in range(steps)]
    )


def rate_factors(schedule: str | Callable[[int], float], steps: int) -> Array:
    if callable(schedule):
        return per_step(schedule, "schedule", steps)
    require_choice(schedule, "schedule", ("constant", "cosine"))
    phase = np.linspace(0, math.pi if schedule == "cosine" else 0, steps, endpoint=False)
    return (1 + np.cos(phase)) / 2


def snapshot_steps(snapshots: int | Iterable[int] | None, steps: int, size: int) -> set[int]:
    """The steps at which to keep a network whose parameters take ``size`` bytes."""

    def require_room(count: int) -> None:
        needed = count * (size + _SNAPSHOT_OVERHEAD)
        require_memory(needed, f"Keeping {count:,} snapshots", "Ask for fewer.")

    if snapshots is None:
        return {0, steps}
    if not isinstance(snapshots, Iterable):
        regular = range(0, steps, as_count(snapshots, "snapshots"))
        require_room(len(regular) + 1)
        return {*regular, steps}
    if isinstance(snapshots, range):
        require_room(len(snapshots[: steps + 1]))
    kept = set()
    for step in snapshots:
        if as_count(step, "snapshots", minimum=0) > steps:
            raise ValueError(f"snapshots has {step}; name steps from 0 to steps={steps}.")
        kept.add(int(step))
    if not kept:
        raise ValueError(f"snapshots is empty; name steps from 0 to steps={steps}.")
    require_room(len(kept))
    return kept


def batches(
    model: FiniteNetwork, x: Array, y: Array, batch_size: int | None, rng: Seed | None
) -> Iterator[tuple[Evaluator, Array]]:
    size = len(x) if batch_size is None else as_count(batch_size, "batch_size")
    if size >= len(x):
        with np.errstate(all="ignore"):
            whole = (model._evaluator(x), y)
        while True:
            yield whole
    if rng is None:
        raise ValueError(f"batch_size={size} draws batches at random; pass rng, such as rng=0.")
    generator = as_generator(rng)
    while True:
        # A short last batch would be scaled up to a noisy step, so each pass leaves it out.
        order = generator.permutation(len(x))[: len(x) - len(x) % size]
        for rows in order.reshape(-1, size):
            yield model._evaluator(x[rows]), y[rows]
