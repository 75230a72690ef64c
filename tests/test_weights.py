"""Sample weights in ridge regression, against repeated rows and dense algebra."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from ntk_utils import KernelRidge, mlp

NET = mlp(2, b_std=0.3)
_rng = np.random.default_rng(0)
X, X_TEST, Y = _rng.normal(size=(40, 3)), _rng.normal(size=(6, 3)), _rng.normal(size=(40, 2))
COUNTS = _rng.integers(0, 4, 40)
SOLVERS = ["cholesky", "cg", "nystrom"]


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("ridge", "expected"), [(1, 2 / 3), (0, 3 / 4)])
def test_equal_rows_are_fitted_to_their_weighted_mean(solver, ridge, expected):
    fit = KernelRidge(mlp(1).ntk, ridge=ridge, solver=solver)
    assert fit.fit([[1, 0], [1, 0]], [0, 1], [1, 3]).predict([[1, 0]]) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [{"solver": solver} for solver in SOLVERS] + [{"dtype": "float32", "tolerance": 1e-5}],
)
def test_whole_weights_are_repeats(options):
    x, y = X.repeat(COUNTS, axis=0), Y.repeat(COUNTS, axis=0)
    expected = NET.ntk(X_TEST, x) @ np.linalg.solve(NET.ntk(x) + 0.5 * np.eye(len(x)), y)
    fit = KernelRidge(NET.ntk, ridge=0.5, **options).fit(X, Y, sample_weight=COUNTS)
    assert_allclose(fit.predict(X_TEST), expected, atol=100 * fit.tolerance)
    assert_allclose(NET.ntk(X_TEST, X) @ fit.coefficients_, fit.predict(X_TEST), atol=1e-10)
    assert not fit.coefficients_[COUNTS == 0].any()


@pytest.mark.parametrize("precomputed", [False, True])
def test_weights_divide_the_noise_of_the_gaussian_process(precomputed):
    weights, kept = 0.7 * COUNTS, COUNTS > 0
    gram, cross, prior = NET.ntk(X[kept]), NET.ntk(X_TEST, X[kept]), NET.diagonal(X_TEST).ntk
    noisy = gram + np.diag(0.5 / weights[kept])
    if precomputed:
        fit = KernelRidge("precomputed", ridge=0.5).fit(NET.ntk(X), Y, weights)
        variance = fit.variance(NET.ntk(X_TEST, X), prior=prior)
    else:
        fit = KernelRidge(NET.ntk, ridge=0.5).fit(X, Y, weights)
        variance = fit.variance(X_TEST)
    assert_allclose(variance, prior - np.diag(cross @ np.linalg.solve(noisy, cross.T)))
    density = multivariate_normal(cov=noisy).logpdf(Y[kept].T).sum()
    assert fit.negative_log_likelihood() == pytest.approx(-density)
    assert fit.effective_dimension() == pytest.approx(np.trace(np.linalg.solve(noisy, gram)))


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_huge_weight_pins_its_row_and_leaves_the_others(solver):
    weights = np.append(1e14, np.ones(39))
    expected = np.linalg.solve(NET.ntk(X) + np.diag(0.5 / weights), Y)
    fit = KernelRidge(NET.ntk, ridge=0.5, solver=solver).fit(X, Y, weights)
    assert_allclose(fit.predict(X_TEST), NET.ntk(X_TEST, X) @ expected, atol=1e-5)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1], r"shape \(2,\); pass one for each of the 3 rows"),
        ([1, -1, 1], "negative in row 1"),
        ([0, 0, 0], "Every weight .* is zero"),
        ([1, 1, np.nan], "nan in row 2"),
    ],
)
def test_wrong_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        KernelRidge(NET.ntk, ridge=1).fit(X[:3], Y[:3], weights)
