"""Checks on kernel matrices, and on what is computed from them."""

import numpy as np
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, as_real
from ntk_utils._parallel import spans

# Wide enough for a kernel computed in float32, or through arccos near 1.
KERNEL_TOLERANCE = 1e-5
_CHUNK_ENTRIES = 4_000_000
_TILE = 256


def row_chunks(rows: int, columns: int) -> list[slice]:
    """Runs of rows small enough that a (run, columns) matrix takes little memory."""
    return spans(rows, max(_TILE, _CHUNK_ENTRIES // columns))


def as_gram(values: ArrayLike, name: str) -> Array:
    """A square, symmetric matrix with no negative diagonal; it may share the input's memory."""
    gram = as_real(values, name)
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1] or gram.size == 0:
        raise ValueError(
            f"{name} has shape {gram.shape}; pass the square (n, n) kernel matrix of the "
            "training examples, such as net.ntk(x)."
        )
    allowed = KERNEL_TOLERANCE * max(gram.max(), -gram.min())
    for rows in spans(len(gram), _TILE):
        gap = np.abs(gram[rows, : rows.stop] - gram[: rows.stop, rows].T)
        if gap.max() > allowed:
            i, j = np.unravel_index(gap.argmax(), gap.shape)
            i += rows.start
            raise ValueError(
                f"{name} is not symmetric: entry ({i}, {j}) is {gram[i, j]:.6g} and entry "
                f"({j}, {i}) is {gram[j, i]:.6g}. Use a kernel with k(a, b) = k(b, a)."
            )
    if gram.diagonal().min() < -allowed:
        row = gram.diagonal().argmin()
        raise indefinite_error(f"diagonal entry {row} is {gram[row, row]:.3g}")
    return gram


def require_cross_shape(cross: Array, rows: int, name: str) -> None:
    if cross.shape[1:] != (rows,):
        raise ValueError(
            f"{name} has shape {cross.shape}; with a 'precomputed' kernel pass "
            f"k(x_test, x_train), of shape (n_test, {rows})."
        )


def indefinite_error(evidence: str) -> ValueError:
    return ValueError(
        f"The kernel matrix is not positive semi-definite: {evidence}. "
        "Use a kernel that is an inner product of features, such as net.ntk."
    )


def require_finite(result: Array, what: str, remedy: str = "rescale y or the kernel") -> Array:
    if not np.isfinite(result).all():
        raise ValueError(f"{what} overflowed float64; {remedy}.")
    return result


def relative_residual(residual: Array, targets: Array) -> float:
    """‖residual‖ / ‖targets‖ for the worst column; a column of zero targets counts for nothing."""
    peaks = np.abs(targets).max(axis=0)
    live = peaks > 0
    lengths = [np.linalg.norm(part[:, live] / peaks[live], axis=0) for part in (residual, targets)]
    return float(np.max(lengths[0] / lengths[1], initial=0))
