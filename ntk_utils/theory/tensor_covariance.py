r"""The spectrum of the covariance of a two-layer network's tangent features.

On d x m matrices, with B = W diag(a) / sqrt(d), that covariance is

    Q(Y) = linear * (Y B^T B + B Y^T B) + residual * Y diag(a^2),

where ``linear`` and ``residual`` are the variances of the linear part of the activation's
derivative and of the rest. Each function returns eigenvalues and their masses as d and m grow.
"""

import heapq
from itertools import pairwise

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._machine import require_memory
from ntk_utils.theory.marchenko_pastur import MarchenkoPastur

_CELLS = 600
_NODES = 300
_SIZE = 200
_COARSE_THRESHOLDS = 32


def explicit_spectrum(
    linear: float, residual: float, squares: Array, gamma2: float
) -> tuple[Array, Array]:
    """Exact if the two terms of Q commute: equal ``squares`` of a, or one term absent."""
    if linear == 0:
        return compress(residual * squares, np.full(len(squares), 1 / len(squares)))
    # The eigenvalues h of B B^T: a Gram matrix of d vectors in m dimensions.
    values, masses = compress(gamma2 * squares, np.full(len(squares), 1 / len(squares)))
    gram = MarchenkoPastur(1 / gamma2, values, masses)
    low, high = gram.edges
    grid = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, _CELLS + 1)) ** 2
    h, share = (grid[1:] + grid[:-1]) / 2, np.maximum(np.diff(gram.cdf(grid)), 0)
    h *= gram.mean / (share @ h)
    if gram.atom > 0:
        h, share = np.append(h, 0.0), np.append(share, gram.atom)
    # Each of the d^2 / 2 pairs gives h + h'; the rest of the d m eigenvalues are zero.
    sums, masses = np.add.outer(h, h).ravel(), np.outer(share, share).ravel() / (2 * gamma2)
    sums, masses = compress(sums[sums > 0], masses[sums > 0])
    values, masses = np.append(sums, 0.0), np.append(masses, max(0.0, 1 - masses.sum()))
    return linear * values + residual * squares.mean(), masses


def counted_spectrum(
    linear: float, residual: float, squares: Array, gamma2: float, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Count the eigenvalues of one large Q between thresholds; the error is about 1 / m."""
    width = round(_SIZE * max(1.0, gamma2 ** (2 / 3)))
    d = max(1, round(width / gamma2))
    require_memory((24 * d + 64) * width, f"gamma2={gamma2:g}", "Bring gamma2 closer to 1.")
    # One neuron for each slice of the sorted weights, so that the mean of a^2 is kept.
    running = np.append(0.0, np.cumsum(np.sort(squares)))
    cuts = np.interp(np.linspace(0, len(squares), width + 1), np.arange(len(running)), running)
    neurons = np.diff(cuts) * width / len(squares)
    neurons = neurons[neurons > 0]
    w = rng.standard_normal((d, len(neurons))) / np.sqrt(d)
    if d > len(neurons):
        w = np.linalg.qr(w, mode="r")

    def below(threshold: float) -> float:
        return count_below(threshold, w, neurons, linear, residual, d) / (d * width)

    def cell(left: float, right: float) -> tuple[float, float, float]:
        return -(cdf[right] - cdf[left]) * np.log(right / left), left, right

    top = 2 * linear * np.linalg.norm(w * np.sqrt(neurons), 2) ** 2 + residual * neurons.max()
    coarse = np.geomspace(0.999 * residual * neurons.min(), 1.001 * top, _COARSE_THRESHOLDS)
    cdf = {threshold: below(threshold) for threshold in coarse}
    cells = sorted(cell(*ends) for ends in pairwise(coarse))
    while len(cells) < _NODES:
        # Halve the cell that holds the most mass over the widest range; this corners the atoms.
        _, left, right = heapq.heappop(cells)
        middle = np.sqrt(left) * np.sqrt(right)
        cdf[middle] = below(middle)
        heapq.heappush(cells, cell(left, middle))
        heapq.heappush(cells, cell(middle, right))
    values = [np.sqrt(left) * np.sqrt(right) for _, left, right in cells]
    masses = [max(0.0, cdf[right] - cdf[left]) for _, left, right in cells]
    return np.append(values, 0.0), np.append(masses, 1 - len(neurons) / width)


def count_below(
    threshold: float, w: Array, squares: Array, linear: float, residual: float, d: int
) -> int:
    """The exact number of Q's eigenvalues below ``threshold``, from a d x d eigenproblem.

    ``w`` is W / sqrt(d), or its triangular factor if W has more rows than columns.
    """
    gaps = residual * squares - threshold
    # On a pole, count just below it.
    gaps = np.where(np.abs(gaps) < 1e-9 * threshold, 1e-9 * threshold, gaps)
    h = np.linalg.eigvalsh((w * (squares / gaps)) @ w.T)
    h = np.sort(np.append(h, np.zeros(d - len(h)))) * linear
    ordered_pairs = np.searchsorted(h, -1 - h).sum()
    return int(d * np.sum(gaps < 0) - (ordered_pairs + np.sum(1 + 2 * h < 0)) // 2)


def compress(values: Array, masses: Array) -> tuple[Array, Array]:
    """Merge neighbours into about ``_NODES`` points, keeping the mean and the mass at zero."""
    values, place = np.unique(values[masses > 0], return_inverse=True)
    masses = np.bincount(place, masses[masses > 0])
    if len(values) <= _NODES:
        return values, masses
    # Bins are narrow in mass, in value and in ratio, so that no peak or tail is blurred.
    relative = values / values[-1]
    decades = np.log10(np.maximum(relative, 1e-4))
    position = np.cumsum(masses) / masses.sum() + np.sqrt(relative) + (decades + 4) / 2
    bins = np.where(values > 0, 1 + (position * _NODES / 3).astype(int), 0)
    total, moment = np.bincount(bins, masses), np.bincount(bins, masses * values)
    return moment[total > 0] / total[total > 0], total[total > 0]
