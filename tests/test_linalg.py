"""The blocked routines, with blocks small enough to be reached by small matrices."""

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal

from ntk_utils import _linalg


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(_linalg, "WHOLE_ROWS", 10)
    monkeypatch.setattr(_linalg, "PANEL_COLUMNS", 4)
    monkeypatch.setattr(_linalg, "DIVIDE_AND_CONQUER_ROWS", 10)


def positive_definite(n):
    features = np.random.default_rng(n).standard_normal((n, 2 * n))
    return np.asfortranarray(features @ features.T)


@pytest.mark.parametrize("n", [1, 10, 11, 12, 53])
def test_cholesky_matches_numpy_and_keeps_the_upper_triangle(n):
    matrix = positive_definite(n)
    packed = matrix.copy(order="F")
    assert _linalg.cholesky_in_place(packed)
    assert_allclose(np.tril(packed), np.linalg.cholesky(matrix), atol=1e-12)
    assert_array_equal(np.triu(packed, 1), np.triu(matrix, 1))


@pytest.mark.parametrize("row", [0, 20, 52])
def test_a_failed_cholesky_says_so_and_keeps_the_upper_triangle(row):
    matrix = positive_definite(53)
    matrix[row, row] = -1
    packed = matrix.copy(order="F")
    assert not _linalg.cholesky_in_place(packed)
    assert_array_equal(np.triu(packed, 1), np.triu(matrix, 1))


def test_cholesky_refuses_what_it_could_not_overwrite():
    with pytest.raises(ValueError, match="Fortran order"):
        _linalg.cholesky_in_place(np.eye(3))


@pytest.mark.parametrize("n", [10, 11, 37])
def test_inner_products_match_the_sum(n):
    a, b = np.random.default_rng(0).standard_normal((2, n, 5))
    own = _linalg.inner_products(a)
    assert_allclose(own, np.einsum("ik,jk->ij", a, a), atol=1e-13)
    assert_array_equal(own, own.T)
    assert_allclose(_linalg.inner_products(a, b), np.einsum("ik,jk->ij", a, b), atol=1e-13)


@pytest.mark.parametrize(("n", "driver"), [(10, "evd"), (11, "evr")])
def test_large_eigenproblems_take_the_driver_with_a_small_workspace(n, driver, monkeypatch):
    drivers, whole = [], scipy.linalg.eigh

    def recorded(matrix, **options):
        drivers.append(options["driver"])
        return whole(matrix, **options)

    monkeypatch.setattr(scipy.linalg, "eigh", recorded)
    matrix = positive_definite(n)
    values, vectors = _linalg.eigh(matrix)
    assert drivers == [driver]
    assert_allclose(vectors * values @ vectors.T, matrix, atol=1e-11)
