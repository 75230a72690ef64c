"""The Marchenko-Pastur map: from a population spectrum to the spectrum of a Gram matrix."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from ntk_utils._checks import Array, as_number, as_real
from ntk_utils._parallel import spans

# A real point x is approached as x(1 + i * _HEIGHT).
_HEIGHT = 1e-13
_DESCENT = 4.0
_TOLERANCE = 1e-13
_PATH_TOLERANCE = 1e-2
_MAX_STEPS = 200
_BLOCK = 32_768
# The edges next to a point with less of the mass than this cannot be told from the point.
_LIGHTEST = 1e-20


class MarchenkoPastur:
    r"""Limiting eigenvalue law of a Gram matrix of independent random vectors.

    Draw :math:`n` vectors in :math:`\mathbb R^N` whose covariance has eigenvalues with law
    :math:`\nu`, and let :math:`K_{ij} = \omega_i \cdot \omega_j / N`. As
    :math:`n/N \to \gamma`, the Stieltjes transform :math:`s(z) = \int dF(\lambda)/(\lambda - z)`
    of the eigenvalues of :math:`K` solves

    .. math:: z = -\frac1s + \int \frac{\tau \, d\nu(\tau)}{1 + \gamma \tau s}.

    This is the law of the :math:`n \times n` Gram matrix. The :math:`N \times N` sample
    covariance matrix has another scale and another number of zeros.

    Parameters
    ----------
    ratio : float
        :math:`\gamma`, the number of vectors over their dimension.
    population : float or array of shape (k,)
        The eigenvalues :math:`\tau \ge 0`. The default gives the classical law. Those within
        rounding error of zero (``k * eps`` times the largest) count as zero.
    weights : array of shape (k,), optional
        Their masses, which are normalised to sum to one. Equal by default.

    Examples
    --------
    >>> law = MarchenkoPastur(0.25)
    >>> [round(edge, 6) for edge in law.edges]
    [0.25, 2.25]
    >>> law.cdf([0.2, 1.0, 3.0]).round(4)
    array([0.    , 0.5534, 1.    ])
    >>> MarchenkoPastur(2.0, population=[0.0, 1.0, 3.0], weights=[2, 1, 1]).atom
    0.75
    """

    def __init__(
        self, ratio: float, population: ArrayLike = 1.0, weights: ArrayLike | None = None
    ) -> None:
        self.ratio = as_number(ratio, "ratio", positive=True)
        self.population, self.weights = _as_measure(population, weights)
        # The solver sees only the positive eigenvalues, in units of the mean.
        positive = self.population > 0
        self._values = self.population[positive] / self.mean
        self._masses = self.weights[positive]
        self._rank = 1.0 - float(self.weights[~positive].sum())

    def __repr__(self) -> str:
        return f"<MarchenkoPastur ratio={self.ratio:g} mean={self.mean:g} atom={self.atom:g}>"

    @property
    def mean(self) -> float:
        r"""The mean eigenvalue, :math:`\mathbb E\tau`."""
        return float(self.weights @ self.population)

    @property
    def variance(self) -> float:
        r"""The variance of the eigenvalues, :math:`\gamma\,\mathbb E\tau^2`."""
        return self.ratio * float(self.weights @ self.population**2)

    @property
    def atom(self) -> float:
        """The share of eigenvalues that are exactly zero. The law has no other atom."""
        return max(0.0, 1.0 - self._rank / self.ratio)

    @property
    def edges(self) -> tuple[float, float]:
        """The lowest and highest points of the continuous part, which may have gaps between."""
        poles = self.ratio * self._values
        pull = np.sqrt(self.ratio * self._masses) * self._values
        reach = 2 * float(np.linalg.norm(pull))

        def slope(u: float) -> float:
            return 1.0 - float(np.sum((pull / (u - poles)) ** 2))

        # An edge is a turning point of z(u); one lies on each side of the poles.
        turns = np.array(
            [
                brentq(slope, poles[0] - reach, poles[0] - pull[0] / 2, xtol=1e-300, maxiter=2000),
                brentq(slope, poles[-1] + pull[-1] / 2, poles[-1] + reach, xtol=1e-300),
            ]
        )
        low, high = self.mean * self._inverse_transform(turns)[0]
        return max(float(low), 0.0), float(high)

    def stieltjes(self, z: ArrayLike) -> Array:
        """Return :math:`s(z)`, shaped like ``z``, in the upper half-plane or at negative ``z``.

        Raises ``RuntimeError`` if the equation cannot be solved to rounding error.
        """
        points = as_real(np.real(z), "z") + 1j * as_real(np.imag(z), "z")
        allowed = (points.imag > 0) | ((points.imag == 0) & (points.real < 0))
        if not allowed.all():
            raise ValueError(
                f"z has {points[~allowed].flat[0]}; pass points above the real axis or negative "
                "numbers, and use density() on the positive axis."
            )
        s = -1 / (self.mean * self._solve(points.ravel() / self.mean))
        return (s if np.iscomplexobj(z) else s.real).reshape(points.shape)

    def density(self, x: ArrayLike) -> Array:
        """Return the density of the continuous part, shaped like ``x``; 0 for ``x <= 0``.

        It integrates to ``1 - atom``. Raises ``RuntimeError`` if the solver does not converge.
        """
        points = as_real(x, "x")
        low, high = self.edges
        inside = (points > low) & (points < high)
        density = np.zeros(points.shape)
        density[inside] = (-1 / self._solve(points[inside] / self.mean + 0j)).imag
        return density / (np.pi * self.mean)

    def cdf(self, x: ArrayLike) -> Array:
        """Return the share of eigenvalues at or below ``x``, atom included, shaped like ``x``.

        Raises ``RuntimeError`` if the solver does not converge.
        """
        points = as_real(x, "x")
        low, high = self.edges
        inside = (points > low) & (points < high)
        z = points[inside] / self.mean
        s = -1 / self._solve(z + 0j)
        # The integral of s dz has a closed form in s, so no quadrature over x is needed.
        turned = np.empty(len(s))
        for block in self._blocks(len(s)):
            turned[block] = np.angle(1 + self.ratio * s[block, None] * self._values) @ self._masses
        cdf = np.where(points >= high, 1.0, np.where(points >= 0, self.atom, 0.0))
        share = (np.angle(s) + z * s.imag - turned / self.ratio) / np.pi
        cdf[inside] = np.clip(share, self.atom, 1.0)
        return cdf

    def _blocks(self, count: int) -> list[slice]:
        return spans(count, max(1, _BLOCK // len(self._values)))

    def _inverse_transform(self, u: Array) -> tuple[Array, Array, Array]:
        """z as a function of u = -1/s, its derivative, and the size of the terms that made it."""
        gamma, values, masses = self.ratio, self._values, self._masses
        inverse = 1 / (u[:, None] - gamma * values)
        # Two forms of one sum: the first cancels for large u, the second for small u.
        small = np.abs(u) < gamma
        first = np.where(small, 1 - self._rank / gamma, 1.0)
        second = np.where(small, u / gamma * (inverse @ masses), inverse @ (masses * values))
        slope = 1 - gamma * ((inverse * inverse) @ (masses * values**2))
        size = np.abs(u) * (np.abs(first) + np.abs(second) + np.abs(slope))
        return u * (first + second), slope, size

    def _solve(self, z: Array) -> Array:
        """Follow the root u = -1/s down from far above each z, where it is close to z - 1."""
        floor = np.maximum(z.imag, _HEIGHT * np.abs(z))
        start = 4 * max(1.0, self.ratio * self._values[-1])
        roots = np.empty_like(z)
        for block in self._blocks(len(z)):
            x, lowest = z[block].real, floor[block]
            height = np.maximum(lowest, start)
            u = x + 1j * height - 1
            while (moving := height > lowest).any():
                height = np.maximum(height / _DESCENT, lowest)
                u[moving] = self._newton(u[moving], (x + 1j * height)[moving], _PATH_TOLERANCE)
            roots[block] = self._newton(u, x + 1j * lowest, 0.0)
        return roots

    def _newton(self, u: Array, z: Array, tolerance: float) -> Array:
        """Solve z(u) = z to ``tolerance * Im z``; only one root lies above the real axis."""
        u, active = u.copy(), np.arange(len(u))
        for _ in range(_MAX_STEPS):
            value, slope, size = self._inverse_transform(u[active])
            miss = value - z[active]
            step = u[active] - miss / slope
            # The plain iteration is slow, but it never leaves the upper half-plane.
            u[active] = np.where(step.imag > 0, step, u[active] - miss)
            active = active[~(np.abs(miss) <= tolerance * z[active].imag + _TOLERANCE * size)]
            if not active.size:
                return u
        raise RuntimeError(
            f"The Marchenko-Pastur equation did not converge at {z[active[0]].real * self.mean:g} "
            f"with ratio={self.ratio:g}; move the point slightly, or set the tiniest population "
            "eigenvalues to zero."
        )


def _as_measure(population: ArrayLike, weights: ArrayLike | None) -> tuple[Array, Array]:
    """Sorted distinct points with positive masses that sum to one."""
    points = np.atleast_1d(as_real(population, "population"))
    if points.ndim != 1 or not points.size:
        raise ValueError(
            f"population has shape {points.shape}; pass a list of eigenvalues, such as "
            "np.linalg.eigvalsh(covariance)."
        )
    masses = np.ones(len(points)) if weights is None else np.atleast_1d(as_real(weights, "weights"))
    if masses.shape != points.shape:
        raise ValueError(
            f"weights has shape {masses.shape} but population has shape {points.shape}; "
            "pass one weight for each eigenvalue."
        )
    if masses.min() < 0:
        raise ValueError(f"weights has {masses.min():g}; pass masses of at least 0.")
    points = round_zeros(points)
    if points.min() < 0:
        raise ValueError(f"population has {points.min():g}; pass eigenvalues of at least 0.")
    kept = masses > _LIGHTEST * masses.sum()
    if not np.any(points[kept] > 0):
        raise ValueError("population has no mass above 0; give a positive eigenvalue some weight.")
    points, place = np.unique(points[kept], return_inverse=True)
    masses = np.bincount(place, masses[kept])
    return points, masses / masses.sum()


def round_zeros(eigenvalues: Array) -> Array:
    """Set to zero the eigenvalues that are within a symmetric solver's rounding error of it."""
    noise = len(eigenvalues) * np.finfo(float).eps * np.abs(eigenvalues).max()
    return np.where(np.abs(eigenvalues) <= noise, 0.0, eigenvalues)
