"""Kernel ridge regression at many ridges for the price of one eigendecomposition."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, as_real, as_targets
from ntk_utils.predict._direct import Spectrum, require_eigen_memory
from ntk_utils.predict._gram import as_gram, require_finite
from ntk_utils.predict._leave_one_out import best_index, ordinary_rows, solve_path
from ntk_utils.predict._rounding import epsilon_of, warn_of_coarse_entries


@dataclass(frozen=True, eq=False)
class RidgePath:
    """What :func:`ridge_path` returns. The leading axis runs over the ridges.

    Attributes
    ----------
    ridges : ndarray of shape (ridges,)
    coefficients : ndarray of shape (ridges, n) or (ridges, n, outputs)
    loo_predictions : ndarray shaped like ``coefficients``
        The prediction for each example from a fit to all the others.
    loo_error : ndarray of shape (ridges,)
        Their squared error, averaged over examples and outputs.
    effective_dimension : ndarray of shape (ridges,)
    negative_log_likelihood : ndarray of shape (ridges,)
        A total over examples and outputs; ``inf`` where the system is singular.
    eigenvalues : ndarray of shape (n,)
        Of the kernel matrix, largest first.
    best_index : int
        Position of the ridge with the smallest leave-one-out error. Rows far from the rest cannot
        decide it alone: only ridges that keep the other rows' error within 10% of its least are
        considered.
    """

    ridges: Array
    coefficients: Array = field(repr=False)
    loo_predictions: Array = field(repr=False)
    loo_error: Array
    effective_dimension: Array
    negative_log_likelihood: Array
    eigenvalues: Array = field(repr=False)
    best_index: int

    @property
    def best_ridge(self) -> float:
        """The ridge at ``best_index``."""
        return float(self.ridges[self.best_index])

    def predict(self, cross: ArrayLike) -> Array:
        """Predictions at every ridge from ``cross``, the (n_test, n) matrix k(x_test, x)."""
        cross, n = as_real(cross, "cross"), len(self.eigenvalues)
        if cross.ndim != 2 or cross.shape[1] != n:
            raise ValueError(
                f"cross has shape {cross.shape}; pass kernel(x_test, x), of shape (n_test, {n})."
            )
        return np.moveaxis(np.tensordot(cross, self.coefficients, axes=(1, 1)), 0, 1)


def ridge_path(gram: ArrayLike, y: ArrayLike, ridges: ArrayLike) -> RidgePath:
    r"""Fit kernel ridge regression, and score it by leave-one-out, at many ridges.

    With :math:`G = (K + rI)^{-1}` and :math:`c = Gy`, leaving example :math:`i` out changes its
    prediction to :math:`y_i - c_i / G_{ii}`. One eigendecomposition of :math:`K` gives both for
    every :math:`r`. A singular system is given the limit :math:`r \to 0`.

    Parameters
    ----------
    gram : array_like of shape (n, n)
        The kernel matrix of the training examples, such as ``net.ntk(x)``.
    y : array_like of shape (n,) or (n, outputs)
    ridges : array_like of shape (ridges,)
        Absolute ridges, each at least 0.

    Returns
    -------
    RidgePath

    Examples
    --------
    >>> path = ridge_path([[2, 1], [1, 2]], [1, 1], ridges=[0, 2])
    >>> path.loo_predictions.round(6)
    array([[0.5 , 0.5 ],
           [0.25, 0.25]])
    >>> path.best_ridge
    0.0
    """
    matrix = as_gram(gram, "gram")
    n = len(matrix)
    y = as_targets(y, n)
    ridges = _as_ridges(ridges)
    require_eigen_memory(n)
    spectrum, columns = Spectrum(matrix.copy()), y.reshape(n, -1)
    coefficients, residuals, _ = solve_path(spectrum, columns, ridges)
    with np.errstate(over="ignore"):
        loo_error = require_finite(np.square(residuals).mean(axis=(1, 2)), "The squared error")
    spectrum.warn_of_loss(min(ridges[ridges > 0], default=0.0), stacklevel=2)
    warn_of_coarse_entries(
        epsilon_of(gram),
        matrix.diagonal(),
        coefficients,
        columns,
        "leave out the smallest ridges",
        stacklevel=2,
    )
    projected, equal = spectrum.vectors.T @ columns, np.ones(n)
    shape = (len(ridges), *y.shape)
    return RidgePath(
        ridges=ridges,
        coefficients=coefficients.reshape(shape),
        loo_predictions=(columns - residuals).reshape(shape),
        loo_error=loo_error,
        effective_dimension=np.array([spectrum.inverse(r) @ spectrum.values for r in ridges]),
        negative_log_likelihood=np.array([_likelihood(spectrum, projected, r) for r in ridges]),
        eigenvalues=spectrum.values[::-1],
        best_index=best_index(residuals, columns, equal, ordinary_rows(matrix, equal)),
    )


def _likelihood(spectrum: Spectrum, projected: Array, ridge: float) -> float:
    if not spectrum.resolved(ridge).all():
        return math.inf
    n, outputs = projected.shape
    normaliser = np.log(spectrum.values + ridge).sum() + n * math.log(2 * math.pi)
    misfit = np.vdot(projected, spectrum.inverse(ridge)[:, None] * projected)
    return float(misfit + outputs * normaliser) / 2


def _as_ridges(values: ArrayLike) -> Array:
    ridges = np.array(as_real(values, "ridges"), ndmin=1)
    if ridges.ndim != 1 or ridges.size == 0:
        raise ValueError(f"ridges has shape {ridges.shape}; pass a list of one or more numbers.")
    if ridges.min() < 0:
        raise ValueError(f"ridges holds {ridges.min():g}; pass numbers of at least 0.")
    return ridges
