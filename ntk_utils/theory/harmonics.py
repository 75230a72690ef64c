"""Eigenvalues of a kernel on the circle, the sphere and the hypercube."""

import math
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from ntk_utils._checks import Array, as_count, as_number, as_real
from ntk_utils._machine import require_memory

Kernel = Callable[[Array, Array], ArrayLike]

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(16)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2
_HALVINGS = 20
_ROUNDING = 16 * sys.float_info.epsilon
# Loose enough for a cusp, where an arccosine loses half its digits.
_SYMMETRY_TOLERANCE = 1e-6
_PROBES = 32
_ENTRIES_PER_CALL = 2**20


class Spectrum(NamedTuple):
    r"""A kernel's eigenvalues under the uniform probability measure, level by level.

    A level is a frequency on the circle, and a polynomial degree on the sphere or hypercube.

    Attributes
    ----------
    eigenvalues : ndarray
        :math:`\mu_k` for :math:`k = 0, 1, \dots`; exactly 0 where rounding hides the value.
    multiplicities : ndarray
        The number :math:`N_k` of orthonormal eigenfunctions at each level, as floats.
    remainder : float
        :math:`k(x, x) - \sum_k N_k \mu_k`: the part of the trace beyond the levels listed.
    """

    eigenvalues: Array
    multiplicities: Array
    remainder: float = 0.0


def circle_spectrum(kernel: Kernel, max_frequency: int, *, radius: float = 1.0) -> Spectrum:
    r"""Return the eigenvalues of a rotation-invariant kernel on a circle in the plane.

    If the kernel is :math:`g(\psi)` at angle :math:`\psi`, then :math:`\cos k\psi` and
    :math:`\sin k\psi` share the eigenvalue

    .. math:: \mu_k = \frac1\pi \int_0^\pi g(\psi) \cos k\psi \, d\psi .

    The error is about :math:`10^{-15} g(0)` at every frequency, provided that :math:`g` is
    smooth between its ends. Cusps at :math:`0` and :math:`\pi`, as the ReLU NTK has, do no harm.

    Parameters
    ----------
    kernel : callable
        ``kernel(x1, x2)`` of shape ``(n1, n2)``, such as ``net.ntk``. One that depends on more
        than the angle is refused.
    max_frequency : int
        The last level; the arrays have ``max_frequency + 1`` entries.
    radius : float
        The norm of the inputs.

    Examples
    --------
    >>> import ntk_utils as ntk
    >>> spectrum = circle_spectrum(ntk.mlp(depth=1).ntk, 3)
    >>> spectrum.eigenvalues.round(4), spectrum.multiplicities
    (array([0.6079, 0.5   , 0.1576, 0.    ]), array([1., 2., 2., 2.]))
    """
    levels = as_count(max_frequency, "max_frequency", minimum=0) + 1
    require_memory(500 * levels, f"max_frequency={max_frequency}", "Ask for fewer frequencies.")
    profile = _angular_profile(kernel, 2, as_number(radius, "radius", positive=True))
    panels = fft.next_fast_len(max(64, levels // 2 + 1))
    inner, inner_weights = _inner_panels(panels)
    inner_terms = inner_weights * profile(inner.ravel()).reshape(inner.shape)
    ends, end_weights = _end_panels(panels)
    end_terms = end_weights * profile(ends)

    frequencies = np.arange(levels)
    total = np.zeros(levels)
    # The same node of every panel forms an even grid, which one FFT sums at all frequencies.
    for first, terms in zip(inner[0], inner_terms.T, strict=True):
        total += (np.exp(-1j * first * frequencies) * fft.fft(terms, 2 * panels)[:levels]).real
    for angle, term in zip(ends, end_terms, strict=True):
        total += term * np.cos(angle * frequencies)
    multiplicities = np.where(frequencies == 0, 1.0, 2.0)
    return _spectrum(total / np.pi, multiplicities, profile(np.zeros(1))[0])


def sphere_spectrum(kernel: Kernel, d: int, max_degree: int, *, radius: float = 1.0) -> Spectrum:
    r"""Return the eigenvalues of a rotation-invariant kernel on a sphere in :math:`\mathbb R^d`.

    By the Funk-Hecke formula, the spherical harmonics of degree :math:`k` share the eigenvalue

    .. math::

        \mu_k = \frac{\int_0^\pi g(\psi) P_k(\cos\psi) \sin^{d-2}\psi \, d\psi}
                     {\int_0^\pi \sin^{d-2}\psi \, d\psi},

    where :math:`g` is the kernel at angle :math:`\psi` and :math:`P_k` is the Gegenbauer
    polynomial with :math:`P_k(1) = 1`. The error is about :math:`10^{-15} g(0)/\sqrt{N_k}`. In
    high dimension the last eigenvalues fall below that; they are left to ``remainder``.

    Parameters
    ----------
    kernel : callable
        As for :func:`circle_spectrum`.
    d : int
        The number of input features, at least 2: the ordinary sphere has ``d=3``.
    max_degree : int
        The last level.
    radius : float
        The norm of the inputs.

    Examples
    --------
    >>> spectrum = sphere_spectrum(lambda x1, x2: x1 @ x2.T, 4, 2)
    >>> spectrum.eigenvalues.round(4), spectrum.multiplicities
    (array([0.  , 0.25, 0.  ]), array([1., 4., 9.]))
    """
    d, last = as_count(d, "d", minimum=2), as_count(max_degree, "max_degree", minimum=0)
    if d == 2:
        return circle_spectrum(kernel, last, radius=radius)
    require_memory(500 * last, f"max_degree={last}", "Ask for fewer degrees.")
    require_memory(3 * 8 * _PROBES * d, f"Probing the kernel with d={d}", "Use fewer features.")
    multiplicities = _as_floats(
        (math.comb(k + d - 2, k) * (2 * k + d - 2) // (k + d - 2) for k in range(last + 1)),
        f"max_degree={last} with d={d}",
    )
    profile = _angular_profile(kernel, d, as_number(radius, "radius", positive=True))
    panels = 64 + last // 2 + 2 * math.isqrt(d)
    angles, weights = (
        np.concatenate([inner.ravel(), ends])
        for inner, ends in zip(_inner_panels(panels), _end_panels(panels), strict=True)
    )
    weights *= np.sin(angles) ** (d - 2)
    terms = weights / weights.sum() * profile(angles)

    eigenvalues = np.empty(last + 1)
    # Recurring on P_k - P_(k-1), in the gap 1 - cos, keeps the digits of small angles.
    gap = 2 * np.sin(np.minimum(angles, np.pi - angles) / 2) ** 2
    by_parity = terms, np.where(angles > np.pi / 2, -terms, terms)
    polynomial, step = np.ones_like(gap), np.zeros_like(gap)
    for k in range(last + 1):
        eigenvalues[k] = np.sum(by_parity[k % 2] * polynomial)
        step = (k * step - (2 * k + d - 2) * gap * polynomial) / (k + d - 2)
        polynomial += step
    return _spectrum(eigenvalues, multiplicities, profile(np.zeros(1))[0], d)


def hypercube_spectrum(kernel: Kernel, d: int) -> Spectrum:
    r"""Return the eigenvalues of a kernel on the corners :math:`\{-1, 1\}^d`.

    If the kernel is :math:`g(h)` for corners that differ in :math:`h` places, then the
    :math:`\binom dk` products of :math:`k` distinct coordinates share the eigenvalue

    .. math::

        \mu_k = 2^{-d} \sum_{h=0}^d g(h) \sum_i (-1)^i \binom ki \binom{d-k}{h-i} .

    The inner sum, a Krawtchouk polynomial, is computed in exact integers.

    Parameters
    ----------
    kernel : callable
        ``kernel(x1, x2)``, which receives rows of -1 and 1. One that depends on more than
        :math:`h` is refused.
    d : int
        The number of coordinates; the arrays have ``d + 1`` entries.

    Examples
    --------
    >>> spectrum = hypercube_spectrum(lambda x1, x2: (x1 @ x2.T) ** 2, 3)
    >>> spectrum.eigenvalues, spectrum.multiplicities
    (array([3., 0., 2., 0.]), array([1., 3., 3., 1.]))
    """
    d = as_count(d, "d")
    multiplicities = _as_floats((math.comb(d, k) for k in range(d + 1)), f"d={d}")
    corners = 1 - 2 * np.tri(d + 1, d, -1)
    values = _evaluate(kernel, corners[:1], corners)[0]
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, d))
    distances = np.rint((d - probes @ probes.T) / 2).astype(int)
    _require_symmetry(kernel, probes, values[distances], "the number of coordinates that differ")

    eigenvalues = np.empty(d + 1)
    # Python integers, which do not overflow. Row k holds the coefficients of (1-z)^k (1+z)^(d-k).
    row = [math.comb(d, h) for h in range(d + 1)]
    for k in range(d + 1):
        eigenvalues[k] = math.fsum(values * [count / 2**d for count in row])
        following = [1]
        for h in range(1, d + 1):
            following.append(row[h] - row[h - 1] - following[-1])
        row = following
    return _spectrum(eigenvalues, multiplicities, values[0])


def _inner_panels(panels: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on equal panels of [0, pi], one a row, without the outer two."""
    angles = (np.arange(1, panels - 1)[:, None] + _NODES) * (np.pi / panels)
    return angles, np.broadcast_to(_WEIGHTS * (np.pi / panels), angles.shape)


def _end_panels(panels: int) -> tuple[Array, Array]:
    """The outer two panels, halved again and again towards 0 and pi, where kernels are sharp."""
    edges = np.append(0.0, np.pi / panels / 2.0 ** np.arange(_HALVINGS, -1, -1))
    widths = np.diff(edges)[:, None]
    angles, weights = (edges[:-1, None] + widths * _NODES).ravel(), (widths * _WEIGHTS).ravel()
    return np.concatenate([angles, np.pi - angles]), np.tile(weights, 2)


def _angular_profile(kernel: Kernel, d: int, radius: float) -> Callable[[Array], Array]:
    """The kernel as a function of the angle, once it is seen to depend on nothing else."""
    pole = radius * np.eye(1, d)

    def profile(angles: Array) -> Array:
        values = []
        for part in np.array_split(
            angles, min(len(angles), 1 + len(angles) * d // _ENTRIES_PER_CALL)
        ):
            points = np.zeros((len(part), d))
            points[:, 0], points[:, 1] = radius * np.cos(part), radius * np.sin(part)
            values.append(_evaluate(kernel, pole, points)[0])
        return np.concatenate(values)

    probes = np.random.default_rng(0).standard_normal((_PROBES, d))
    probes /= np.linalg.norm(probes, axis=1, keepdims=True)
    angles = np.arccos(np.clip(probes @ probes.T, -1, 1))
    np.fill_diagonal(angles, 0.0)
    expected = profile(angles.ravel()).reshape(angles.shape)
    _require_symmetry(kernel, radius * probes, expected, "the angle between its inputs")
    return profile


def _evaluate(kernel: Kernel, x1: Array, x2: Array) -> Array:
    if not callable(kernel):
        raise TypeError(
            f"kernel is a {type(kernel).__name__}; pass a function k(x1, x2), such as net.ntk."
        )
    values = as_real(kernel(x1, x2), "kernel(x1, x2)")
    if values.shape != (len(x1), len(x2)):
        raise ValueError(
            f"kernel(x1, x2) has shape {values.shape}; "
            f"return one value for each pair of rows, {(len(x1), len(x2))}."
        )
    return values


def _require_symmetry(kernel: Kernel, probes: Array, expected: Array, invariant: str) -> None:
    gap = np.abs(_evaluate(kernel, probes, probes) - expected).max()
    if gap > _SYMMETRY_TOLERANCE * np.abs(expected).max():
        raise ValueError(
            f"kernel must depend only on {invariant}, but its values at two pairs that agree in "
            f"this differ by {gap:.3g}. Pass a fully connected network's net.ntk, or take the "
            "eigenvalues of the Gram matrix on n random inputs and divide by n."
        )


def _as_floats(counts: Iterator[int], setting: str) -> Array:
    try:
        return np.array([float(count) for count in counts])
    except OverflowError:
        raise ValueError(f"{setting} gives multiplicities beyond float64; lower it.") from None


def _spectrum(eigenvalues: Array, multiplicities: Array, trace: float, d: int = 1) -> Spectrum:
    # An eigenvalue averages the kernel against a function of mean square 1/N. On a sphere the
    # weight, a power d - 2, magnifies rounding too.
    floor = _ROUNDING * math.sqrt(d) * abs(trace) / np.sqrt(multiplicities)
    eigenvalues = np.where(np.abs(eigenvalues) <= floor, 0.0, eigenvalues)
    lowest = int(np.argmin(eigenvalues * np.sqrt(multiplicities)))
    if eigenvalues[lowest] * math.sqrt(multiplicities[lowest]) < -_SYMMETRY_TOLERANCE * abs(trace):
        raise ValueError(
            f"kernel has the eigenvalue {eigenvalues[lowest]:.3g} at level {lowest}; "
            "pass a positive semi-definite kernel."
        )
    # Smaller negative values are the kernel's own error, and positive ones of that size are too.
    error = -min(eigenvalues[lowest], 0.0) * math.sqrt(multiplicities[lowest])
    eigenvalues[eigenvalues * np.sqrt(multiplicities) <= 4 * error] = 0.0
    remainder = float(trace - multiplicities @ eigenvalues)
    return Spectrum(eigenvalues, multiplicities, remainder if remainder > 1e-12 * trace else 0.0)
