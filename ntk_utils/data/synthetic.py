"""Targets that a small network computes exactly and a fixed kernel learns slowly."""

import math

import numpy as np
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, Seed, as_count, as_generator, as_inputs, as_real
from ntk_utils._machine import require_memory

# Each fold uses up one of a float64's 53 binary digits.
_DEEPEST_SAWTOOTH = 40
# The number of corners must fit a signed 64-bit integer to be sampled by index.
_INDEXED_DIMENSIONS = 62


def sawtooth(u: ArrayLike, depth: int) -> Array:
    r"""The tent map iterated ``depth`` times, scaled to mean 0 and variance 1.

    .. math:: f_L(u) = \sqrt{12}\,\bigl(T^L(u) - \tfrac12\bigr), \qquad T(z) = 1 - |2z - 1|

    This is a triangle wave with :math:`2^{L-1}` teeth on :math:`[0, 1]`, repeated with period 1.

    Parameters
    ----------
    u : array_like
        Positions on the circle, in turns: the angle divided by :math:`2\pi`.
    depth : int
        The number of iterations :math:`L`, from 1 to 40.

    Returns
    -------
    ndarray shaped like ``u``

    Examples
    --------
    >>> (sawtooth([0, 0.125, 0.25, 0.5], depth=2) / 3**0.5).round(6)
    array([-1.,  0.,  1., -1.])
    """
    depth = as_count(depth, "depth")
    if depth > _DEEPEST_SAWTOOTH:
        raise ValueError(
            f"depth={depth} has teeth too fine for float64; pass at most {_DEEPEST_SAWTOOTH}."
        )
    # The wave is even, and the remainder of a negative number would lose its last digits.
    phase = np.abs(as_real(u, "u")) % 1 * 2.0 ** (depth - 1) % 1
    return math.sqrt(12) * (0.5 - np.abs(2 * phase - 1))


def sample_hypercube(n: int, d: int, *, rng: Seed) -> Array:
    r"""Draw ``n`` different corners of :math:`\{-1, 1\}^d`, uniformly and in random order.

    No row is repeated, so slices of the result are disjoint training and test sets.

    Parameters
    ----------
    n, d : int
        The number of corners, at most :math:`2^d`, and their dimension.
    rng : int or numpy.random.Generator

    Returns
    -------
    ndarray of shape (n, d)

    Examples
    --------
    >>> sorted(sample_hypercube(4, 2, rng=0).tolist())
    [[-1.0, -1.0], [-1.0, 1.0], [1.0, -1.0], [1.0, 1.0]]
    """
    n, d, generator = as_count(n, "n"), as_count(d, "d"), as_generator(rng)
    indexed = min(d, _INDEXED_DIMENSIONS)
    if n > 2**indexed:
        raise ValueError(f"n={n} is more than the {2**indexed} corners for d={d}; ask for fewer.")
    require_memory(4 * 8 * n * d, f"Drawing n={n} corners with d={d}", "Ask for fewer.")
    codes = generator.choice(2**indexed, size=n, replace=False)
    bits = (codes[:, None] >> np.arange(indexed)) & 1
    return 1.0 - 2.0 * np.hstack([bits, generator.integers(2, size=(n, d - indexed))])


def parity(x: ArrayLike, support: ArrayLike) -> Array:
    r"""The product of some coordinates, :math:`\chi_S(x) = \prod_{i \in S} x_i`.

    Parameters
    ----------
    x : array_like of shape (n, d)
        Corners of the hypercube: every entry is -1 or 1.
    support : array_like of int
        The set :math:`S`, as different column numbers from 0 to ``d - 1``.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> parity([[1, -1, -1], [1, 1, -1]], support=[1, 2])
    array([ 1., -1.])
    """
    corners = as_inputs(x)
    if corners.ndim != 2:
        raise ValueError(f"x has shape {corners.shape}; reshape it to (n, d).")
    others = corners[np.abs(corners) != 1]
    if others.size:
        raise ValueError(f"x holds {others[0]:g}; pass only -1 and 1, such as 1 - 2 * bits.")
    columns, d = np.asarray(support), corners.shape[1]
    if columns.ndim != 1 or (columns.size and columns.dtype.kind not in "iu"):
        raise TypeError(f"support={support!r} is not a list of columns; pass one, such as [0, 1].")
    if len(set(columns.tolist()) & set(range(d))) != len(columns):
        raise ValueError(f"support={columns.tolist()}; name different columns from 0 to {d - 1}.")
    return corners[:, columns.astype(int)].prod(axis=1)
