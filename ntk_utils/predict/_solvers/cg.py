"""Preconditioned conjugate gradients, for all outputs together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntk_utils._checks import Array
from ntk_utils.predict._gram import KERNEL_TOLERANCE, indefinite_error, relative_residual

# Directions with less than this share of the longest are combinations of the others.
_INDEPENDENT = 1e-10
# A residual this many times its best value is not going to come back.
_DIVERGED = 1e8


@dataclass(frozen=True)
class Solution:
    coefficients: Array
    residual: Array
    history: list[float]


def conjugate_gradients(
    multiply: Callable[[Array, bool], Array],
    precondition: Callable[[Array], Array],
    columns: Array,
    *,
    scale: float,
    sizes: Array | float = 1.0,
    tolerance: float,
    max_iterations: int,
    bar: Any,
) -> Solution:
    """Solve A·c = columns, where ``multiply(v, precise)`` is A·v and ``scale`` is about ‖A‖.

    Where rows are very unequal, ``sizes`` is a column of their sizes D, and ``scale`` is about
    ‖D⁻¹AD⁻¹‖.

    The recurrence's own residual drifts from the true one, so its word is never taken: each run
    ends by recomputing the residual, and another starts from there for as long as that helps.
    """
    solution, residual = np.zeros_like(columns), columns
    error = relative_residual(residual, columns)
    history: list[float] = []

    def record(value: float) -> bool:
        history.append(value)
        bar.update()
        # A little beyond the tolerance, since a restart costs more than an iteration.
        return value <= 0.8 * tolerance or len(history) >= max_iterations

    while error > tolerance and len(history) < max_iterations:
        proposal = solution + _run(multiply, precondition, residual, columns, scale, sizes, record)
        new_residual = columns - multiply(proposal, True)
        previous, new_error = error, relative_residual(new_residual, columns)
        if new_error < error or not solution.any():
            solution, residual, error = proposal, new_residual, new_error
        if new_error > previous / 2:
            break
    return Solution(solution, residual, history)


def _run(
    multiply: Callable[[Array, bool], Array],
    precondition: Callable[[Array], Array],
    residual: Array,
    targets: Array,
    scale: float,
    sizes: Array | float,
    record: Callable[[float], bool],
) -> Array:
    """Block conjugate gradients from zero: each output is searched along all outputs' directions.

    Returns the iterate with the smallest residual.
    """
    step = best = np.zeros_like(residual)
    smallest = np.inf
    directions = _orthonormal(sizes * precondition(residual)) / sizes
    while directions.size:
        images = multiply(directions, False)
        curvatures, rotation = np.linalg.eigh(directions.T @ images)
        if curvatures[0] < -KERNEL_TOLERANCE * scale:
            raise indefinite_error(f"vᵀKv is {curvatures[0]:.3g} or less for a unit vector v")
        curved = curvatures > np.finfo(float).eps * scale
        if not curved.any():
            break
        # Now directionsᵀ·A·directions = I, and both small solves of the method disappear.
        basis = rotation[:, curved] / np.sqrt(curvatures[curved])
        directions, images = directions @ basis, images @ basis
        lengths = directions.T @ residual
        step, residual = step + directions @ lengths, residual - images @ lengths
        error = relative_residual(residual, targets)
        if error < smallest:
            best, smallest = step, error
        if record(error) or error > _DIVERGED * smallest:
            break
        search = precondition(residual)
        directions = _orthonormal(sizes * (search - directions @ (images.T @ search))) / sizes
    return best


def _orthonormal(columns: Array) -> Array:
    peaks = np.abs(columns).max(axis=0)
    if not peaks.any():
        return columns[:, :0]
    basis, lengths, _ = np.linalg.svd(columns[:, peaks > 0] / peaks[peaks > 0], full_matrices=False)
    return basis[:, lengths > _INDEPENDENT * lengths[0]]
