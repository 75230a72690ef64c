"""Leave-one-out errors without refitting, and the ridge that they favour."""

from typing import NamedTuple

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._machine import require_memory
from ntk_utils.predict._direct import EigenFactor, Factor, Spectrum
from ntk_utils.predict._gram import require_finite

# A row with less squared weight than this in the null space is taken to have none.
_NULL_WEIGHT = 1e-12
# Rows enough to fit a noise level; each costs n² operations with a Cholesky factor.
_SAMPLED_ROWS = 2000
# A row is far if its squared distance from a typical row is this many times the upper quartile's.
_FAR = 10
# What far rows may add to the others' error by their say in the ridge.
_TOLERATED_HARM = 1.1


class LeftOut(NamedTuple):
    """For each row, a fit to the others: its error, and its variance as a Gaussian process."""

    residuals: Array  # (..., rows, outputs)
    variances: Array  # (..., rows)

    @classmethod
    def of(cls, scaled: Array, spreads: Array, ridge: Array | float, roots: Array) -> "LeftOut":
        """From the residuals and the 1/Gᵢᵢ of the system whose rows were scaled by ``roots``."""
        return cls(scaled / roots[:, None], np.maximum(spreads - ridge, 0) / np.square(roots))

    def of_one_copy(self, ridge: Array | float, weights: Array, copies: Array) -> "LeftOut":
        """The same, if each row stands for so many equal ``copies`` and only one is left out."""
        informed = weights * (1 - 1 / copies) * self.variances
        share = np.divide(ridge, ridge + informed, out=np.ones_like(informed), where=informed > 0)
        return LeftOut(self.residuals * share[..., None], self.variances * share)


def solve_path(spectrum: Spectrum, columns: Array, ridges: Array) -> tuple[Array, Array, Array]:
    """With G = (K + r·I)⁻¹ and c = G·columns, for each ridge r: c, cᵢ/Gᵢᵢ and 1/Gᵢᵢ."""
    require_memory(
        8 * len(ridges) * (5 * columns.size + 3 * len(columns)),
        f"A path of {len(ridges):,} ridges over {len(columns):,} rows",
        "Pass fewer ridges.",
    )
    vectors = spectrum.vectors
    projected, weights = vectors.T @ columns, np.square(vectors)
    inverses = np.stack([spectrum.inverse(ridge) for ridge in ridges])
    with np.errstate(over="ignore", invalid="ignore"):
        scaled = inverses[:, :, None] * projected
        coefficients = np.moveaxis(np.tensordot(vectors, scaled, axes=(1, 1)), 0, 1)
    require_finite(coefficients, "The coefficients")
    numerators, denominators = coefficients.copy(), inverses @ weights.T
    pinned = np.zeros(denominators.shape, bool)
    for index, ridge in enumerate(ridges):
        null = ~spectrum.resolved(ridge)
        if null.any():
            # As r → 0 the null space's 1/r swamps c and G in each row that it touches.
            null_weight = weights @ null
            touched = pinned[index] = null_weight > _NULL_WEIGHT
            numerators[index, touched] = (vectors @ (null[:, None] * projected))[touched]
            denominators[index, touched] = null_weight[touched]
    return coefficients, numerators / denominators[:, :, None], ~pinned / denominators


def leave_out_rows(factor: Factor, y: Array, roots: Array, ridge: float) -> tuple[Array, LeftOut]:
    """Leave out every row of a factorised fit, or a sample if that is slow; also say which."""
    rows, columns = np.arange(len(y)), roots[:, None] * y
    if isinstance(factor, EigenFactor):
        _, (residuals,), (spreads,) = solve_path(factor.spectrum, columns, np.array([ridge]))
    else:
        rows = np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLED_ROWS])
        spreads = 1 / factor.inverse_diagonal(rows)
        residuals = factor.solve(columns)[rows] * spreads[:, None]
    return rows, LeftOut.of(residuals, spreads, ridge, roots[rows])


def ordinary_rows(gram: Array, copies: Array) -> Array:
    """Which rows are not far from the rest, as the kernel measures distance."""
    diagonal = gram.diagonal()
    typical = _quantile_row(diagonal, copies, 0.5)
    distances = diagonal / 4 + diagonal[typical] / 4 - gram[typical] / 2  # in quarters: no overflow
    return not_far(np.where(distances > 1e-12 * diagonal[typical], distances, 0), copies)


def not_far(distances: Array, copies: Array) -> Array:
    """Which of these squared distances are ordinary. Zeros, from equal rows, set no standard."""
    apart = distances > 0
    if not apart.any():
        return ~apart
    yardstick = distances[apart][_quantile_row(distances[apart], copies[apart], 0.75)]
    return distances / _FAR <= yardstick


def _quantile_row(values: Array, copies: Array, share: float) -> int:
    order = np.argsort(values, kind="stable")
    counted = np.cumsum(copies[order])
    return int(order[np.searchsorted(counted, share * counted[-1])])


def best_index(residuals: Array, columns: Array, weights: Array, ordinary: Array) -> int:
    """The ridge with the least error, among those that serve the ``ordinary`` rows nearly best.

    A far row is predicted by extrapolation, and its one error can outweigh all the others.
    """
    # In units of the largest target, so that tiny errors do not all round to zero.
    with np.errstate(over="ignore"):
        errors = np.square(residuals / (np.abs(columns).max() or 1)).sum(axis=2) * weights
        of_ordinary, of_all = errors[:, ordinary].sum(axis=1), errors.sum(axis=1)
    allowed = np.flatnonzero(of_ordinary <= _TOLERATED_HARM * of_ordinary.min())
    return int(allowed[of_all[allowed].argmin()])
