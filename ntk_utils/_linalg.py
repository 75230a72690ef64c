"""Dense linear algebra that survives matrices too large for one call of BLAS or LAPACK."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import blas, lapack

from ntk_utils._checks import Array
from ntk_utils._parallel import spans

# OpenBLAS's threaded SYRK, which is behind a @ a.T and Cholesky, overruns a buffer and ends the
# process from about 15,000 rows (NumPy issue 19685).
WHOLE_ROWS = 8192
PANEL_COLUMNS = 1024
# Beyond this, the size of the divide-and-conquer workspace, 2n² + 6n + 1, overflows 32 bits.
DIVIDE_AND_CONQUER_ROWS = 32_766


def inner_products(a: Array, b: Array | None = None) -> Array:
    """``a @ b.T``; without ``b``, or with ``a`` again, the exactly symmetric ``a @ a.T``."""
    b = a if b is None else b
    if min(len(a), len(b)) <= WHOLE_ROWS:
        return a @ b.T
    products = np.empty((len(a), len(b)), np.result_type(a, b))
    for rows in spans(len(a), PANEL_COLUMNS):
        if b is a:
            earlier = slice(rows.start)
            np.matmul(a[rows], a[earlier].T, out=products[rows, earlier])
            products[earlier, rows] = products[rows, earlier].T
            products[rows, rows] = a[rows] @ a[rows].T
        else:
            np.matmul(a[rows], b.T, out=products[rows])
    return products


def cholesky_in_place(matrix: Array) -> bool:
    """Put L, with LLᵀ = ``matrix``, in its lower triangle; False if it is not positive definite.

    ``matrix`` is float64 in Fortran order. What lies above its diagonal is left as it was.
    """
    if matrix.dtype != np.float64 or not matrix.flags.f_contiguous:
        raise ValueError("LAPACK would factorise a copy; pass float64 in Fortran order.")
    n = len(matrix)
    if n <= WHOLE_ROWS:
        return not lapack.dpotrf(matrix, lower=True, clean=False, overwrite_a=True)[1]
    for panel in spans(n, PANEL_COLUMNS):
        done = matrix[:, : panel.start]
        corner = matrix[panel, panel]
        pivot, failed = lapack.dpotrf(corner - done[panel] @ done[panel].T, lower=True)
        if failed:
            return False
        np.copyto(corner, pivot, where=np.tri(len(pivot), dtype=bool))
        for start in range(panel.stop, n, 4 * PANEL_COLUMNS):
            rows = slice(start, start + 4 * PANEL_COLUMNS)
            rest = (done[panel] @ done[rows].T).T
            np.subtract(matrix[rows, panel], rest, out=rest)
            matrix[rows, panel] = blas.dtrsm(
                1.0, pivot, rest, side=1, lower=True, trans_a=True, overwrite_b=True
            )
    return True


def eigh(matrix: Array, **options: Any) -> Any:
    """``scipy.linalg.eigh`` of a finite matrix, by the fastest driver that its size allows."""
    driver = "evd" if len(matrix) <= DIVIDE_AND_CONQUER_ROWS else "evr"
    return scipy.linalg.eigh(matrix, check_finite=False, driver=driver, **options)
