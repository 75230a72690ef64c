"""A far row, a huge row or a coarse matrix changes no fit in silence."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ntk_utils as ntk

NET = ntk.mlp(2, b_std=0.5)
_rng = np.random.default_rng(0)
X, X_TEST, Y = _rng.normal(size=(20, 3)), _rng.normal(size=(5, 3)), _rng.normal(size=20)


def by_solver(solver):
    def predict(net, x, y, x_test, ridge):
        return ntk.KernelRidge(net.ntk, ridge=ridge, solver=solver).fit(x, y).predict(x_test)

    return predict


ROUTES = {
    **{solver: by_solver(solver) for solver in ("cholesky", "cg", "nystrom")},
    "flow": lambda net, x, y, x_test, r: ntk.gradient_flow(net, x, y, x_test, ridge=r).mean,
    "path": lambda net, x, y, x_test, r: ntk.ridge_path(net.ntk(x), y, [r]).predict(
        net.ntk(x_test, x)
    )[0],
}


def precisely(gram, cross, y, ridge):
    with mpmath.workdps(150):
        system = mpmath.matrix(gram.tolist()) + ridge * mpmath.eye(len(y))
        result = mpmath.matrix(cross.tolist()) * mpmath.lu_solve(system, list(y))
        return np.array(result.tolist(), float)[:, 0]


def with_huge_rows(size):
    x = X.copy()
    x[7] *= size
    x[12] *= size**0.5
    return x


@pytest.mark.parametrize("route", ROUTES)
def test_a_huge_row_leaves_its_neighbour_fitted(route):
    got = ROUTES[route](ntk.mlp(1), [[1e8, 0], [0, 1]], [1, 1], [[0, 1]], 1e-3)
    left = 2 - 1 / (2 * np.pi**2)  # of k(e2, e2), once the huge row has taken its share
    assert got == pytest.approx(left / (left + 1e-3), abs=1e-8)


@pytest.mark.filterwarnings("ignore::ntk_utils.ConvergenceWarning")  # the huge row's own residual
@pytest.mark.parametrize("ridge", [0, 1e-3])
@pytest.mark.parametrize(
    ("route", "size"),
    [(route, size) for route in ROUTES for size in (1e3, 1e5, 1e8)]
    + [(route, 1e30) for route in ("cholesky", "flow", "path")],
)
def test_huge_rows_against_high_precision(route, size, ridge):
    x = with_huge_rows(size)
    expected = precisely(NET.ntk(x), NET.ntk(X_TEST, x), Y, ridge)
    assert_allclose(ROUTES[route](NET, x, Y, X_TEST, ridge), expected, atol=1e-6)


def test_a_huge_row_beside_repeated_ones():
    x = with_huge_rows(1e8)
    mean = Y.copy()
    mean[0] += 1
    expected = precisely(NET.ntk(x), NET.ntk(X_TEST, x), mean, 0)
    got = ROUTES["cholesky"](NET, np.vstack([x, x[0]]), [*Y, Y[0] + 2], X_TEST, 0)
    assert_allclose(got, expected, atol=1e-9)


def test_a_huge_row_that_nystrom_does_not_sample():
    x, net = with_huge_rows(1e9), ntk.mlp(0)
    with mpmath.workdps(60):
        features = mpmath.matrix(x.tolist()) * mpmath.sqrt(mpmath.mpf(2) / 3)
        weights = mpmath.lu_solve(
            features.T * features + mpmath.eye(3) / 10, features.T * mpmath.matrix(Y)
        )
        expected = np.sqrt(2 / 3) * X_TEST @ np.array(weights.tolist(), float)[:, 0]
    fits = [
        ntk.KernelRidge(net.ntk, ridge=0.1, solver="nystrom", rank=3, rng=seed).fit(x, Y)
        for seed in range(5)
    ]
    assert any(fit.coefficients_[7] == 0 for fit in fits)
    for fit in fits:
        assert_allclose(fit.predict(X_TEST), expected, atol=1e-6)


def test_a_ridge_keeps_a_small_row_among_huge_ones():
    x, y = np.array([[1e8, 0], [0, 1e8], [-1, -1]]), np.ones(3)
    expected = precisely(NET.ntk(x), NET.ntk(x[2:], x), y, 1e-3)
    assert_allclose(ROUTES["cholesky"](NET, x, y, x[2:], 1e-3), expected, atol=1e-7)


@pytest.mark.parametrize("route", ["cholesky", "flow", "path"])
def test_what_rounding_leaves_out_is_named(route):
    with pytest.warns(ntk.AccuracyWarning, match=r"ridge=0.001 is lost.* 1 of its 4 dir") as caught:
        ROUTES[route](NET, [[1e8, 0], [1e8, 0], [0, 1], [1, 1]], [1, 2, 1, 0], [[0, 1]], 1e-3)
    assert caught[0].filename == __file__
    with pytest.warns(ntk.AccuracyWarning, match="Row 2 is so small"):
        ROUTES[route](NET, [[1e9, 0], [0, 1e9], [-1, -1]], [1, 2, 1], [[0, 1]], 0)


@pytest.mark.parametrize(("shift", "far"), [(0, 20), (0, 99), (0, 1e8), (50, -50), (50, 0)])
def test_a_far_row_does_not_choose_the_ridge(shift, far):
    near = np.linspace(-2, 2, 41)
    x, y = np.append(near + shift, far)[:, None], np.append(np.sin(near), 0)
    path = ntk.ridge_path(NET.ntk(x), y, np.logspace(-5, 5, 31))
    errors = np.square(path.loo_predictions - y)[:, :41].mean(axis=1)
    assert errors[path.best_index] <= 1.1 * errors.min() < 0.01


def test_without_far_rows_the_least_error_wins():
    path = ntk.ridge_path(NET.ntk(X), Y + 2 * X[:, 0], np.logspace(-3, 3, 61))
    assert 0 < path.best_index == path.loo_error.argmin() < 60


COARSE_ROUTES = {
    "matrix": lambda k, x, y, r: ntk.KernelRidge("precomputed", ridge=r).fit(k(x), y),
    "function": lambda k, x, y, r: ntk.KernelRidge(k, ridge=r).fit(x, y),
    "flow": lambda k, x, y, r: ntk.gradient_flow(k, x, y, ridge=r),
    "flow of a matrix": lambda k, x, y, r: ntk.gradient_flow("precomputed", k(x), y, ridge=r),
    "path": lambda k, x, y, r: ntk.ridge_path(k(x), y, [r, 10]),
}


@pytest.mark.parametrize("route", COARSE_ROUTES)
def test_a_float32_kernel_warns_where_its_rounding_shows(route):
    def coarse(x1, x2=None):
        return (x1 @ (x1 if x2 is None else x2).T).astype(np.float32)

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(300, 20)), rng.normal(size=300)
    with pytest.warns(ntk.AccuracyWarning, match="only 7 digits.*float64") as caught:
        COARSE_ROUTES[route](coarse, x, y, 1e-4)
    assert caught[0].filename == __file__
    COARSE_ROUTES[route](coarse, x, y, 0.1)
    quiet = COARSE_ROUTES["function"](coarse, x, y, 0.1).predict(x)
    assert_allclose(quiet, x @ np.linalg.solve(x.T @ x + 0.1 * np.eye(20), x.T @ y), atol=1e-3)
