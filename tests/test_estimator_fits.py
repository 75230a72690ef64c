"""What the estimators choose for themselves: the ridge, error bars and probabilities."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, load_digits
from sklearn.metrics import log_loss, recall_score
from sklearn.model_selection import KFold
from sklearn.preprocessing import scale

from ntk_utils import Network, mlp
from ntk_utils.kernels import engine
from ntk_utils.predict._solvers import plan, tuning
from ntk_utils.sklearn import NTKClassifier, NTKRegressor

_rng = np.random.default_rng(0)
X, X_TEST = _rng.normal(size=(300, 3)), _rng.normal(size=(2000, 3))
Y, Y_TEST = (np.sin(2 * x[:, 0]) + 0.3 * _rng.normal(size=len(x)) for x in (X, X_TEST))
NEAR = np.linspace(-2, 2, 41)[:, None]


@pytest.mark.parametrize("far", [10, 99, 1e4, 1e9])
def test_a_far_row_leaves_the_others_fitted(far):
    x, between = np.vstack([NEAR, [[far]]]), NEAR[1:] - 0.05
    regressor = NTKRegressor().fit(x, np.append(np.sin(NEAR), 0))
    assert regressor.score(between, np.sin(between[:, 0])) > 0.999
    classifier = NTKClassifier().fit(x, np.append(np.abs(NEAR) > 1.01, False))
    assert classifier.score(NEAR, np.abs(NEAR[:, 0]) > 1.01) == 1
    without = NTKClassifier().fit(NEAR, np.abs(NEAR[:, 0]) > 1.01)
    assert_allclose(classifier.predict_proba(NEAR), without.predict_proba(NEAR), atol=0.05)


def test_a_wild_target_is_named():
    y = Y.copy()
    y[17] = 999
    with pytest.warns(UserWarning, match="y is 999 in row 17"):
        NTKRegressor().fit(X, y)
    assert NTKRegressor().fit(X, y, np.arange(300) != 17).score(X_TEST, Y_TEST) > 0.7


@pytest.mark.parametrize("kernel", ["ntk", "nngp"])
def test_either_kernel_with_weights_against_dense_algebra(kernel):
    weights, k = _rng.random(300), getattr(mlp(3, b_std=1.0), kernel)
    model = NTKRegressor(kernel=kernel).fit(X, Y, weights)
    mean = weights @ Y / weights.sum()
    coefficients = np.linalg.solve(k(X) + np.diag(model.ridge_ / weights), Y - mean)
    assert_allclose(model.predict(X_TEST), mean + k(X_TEST, X) @ coefficients, atol=1e-7)
    rescaled = NTKRegressor(kernel=kernel).fit(X, Y, 1e-9 * weights)
    assert_allclose(rescaled.predict(X_TEST), model.predict(X_TEST), atol=1e-7)


def test_whole_weights_choose_the_ridge_and_spread_of_repeated_rows():
    counts = np.random.default_rng(1).choice([0, 1, 2, 3], 300, p=[0.1, 0.8, 0.05, 0.05])
    weighted = NTKRegressor().fit(X, Y, counts)
    repeated = NTKRegressor().fit(X.repeat(counts, axis=0), Y.repeat(counts))
    assert weighted.ridge_ == pytest.approx(repeated.ridge_)
    assert weighted.ridge_ > 0.01  # not merely the end of the grid
    assert_allclose(weighted.predict(X_TEST, True), repeated.predict(X_TEST, True), atol=1e-7)


@pytest.fixture
def kernel_calls(monkeypatch):
    calls, gram = [], engine.gram

    def recorded(recursion, x1, x2, layer_count, jobs, progress):
        calls.append((len(x1), len(x1 if x2 is None else x2), jobs))
        return gram(recursion, x1, x2, layer_count, jobs, progress)

    monkeypatch.setattr(engine, "gram", recorded)
    return calls


@pytest.mark.parametrize("ridge", [None, 0.1])
def test_a_fit_builds_one_matrix_on_the_threads_asked_for(ridge, kernel_calls):
    NTKRegressor(ridge=ridge, n_jobs=3).fit(X, Y).predict(X_TEST[:5])
    assert kernel_calls == [(300, 300, 3), (5, 300, 3)]


def test_many_rows_choose_the_ridge_on_a_sample_and_say_so(monkeypatch, kernel_calls):
    monkeypatch.setattr(tuning, "TUNING_ROWS", 100)
    with pytest.warns(UserWarning, match="random 100 of the 300 rows") as caught:
        model = NTKRegressor().fit(X, Y)
    assert caught[0].filename == __file__
    assert kernel_calls == [(300, 300, -1)]
    assert_allclose(
        model.predict(X_TEST), NTKRegressor(ridge=model.ridge_).fit(X, Y).predict(X_TEST)
    )
    assert model.score(X_TEST, Y_TEST) > 0.7


def test_rows_beyond_memory_are_fitted_without_error_bars(monkeypatch):
    monkeypatch.setattr(plan, "memory_limit", lambda: 900_000)
    with pytest.warns(UserWarning, match="random 88 of the 300 rows"):
        model = NTKRegressor(n_jobs=1).fit(X, Y)
    assert model.kernel_ridge_.solver_ == "cg"
    assert model.score(X_TEST, Y_TEST) > 0.7
    with pytest.raises(ValueError, match=r"return_std needs .* fewer rows"):
        model.predict(X_TEST, return_std=True)


def test_too_many_rows_are_refused_before_any_kernel(monkeypatch):
    monkeypatch.delattr(Network, "_gram")
    with pytest.raises(MemoryError, match="give KernelRidge solver='nystrom'"):
        NTKRegressor().fit(np.ones((10**6, 1)), np.ones(10**6))


@pytest.mark.parametrize("ridge", [None, 0, 100])
def test_intervals_cover_on_diabetes(ridge):
    x, y = load_diabetes(return_X_y=True)
    x, z = scale(x), np.empty(len(y))
    for train, test in KFold(5).split(x):
        mean, std = NTKRegressor(ridge=ridge).fit(x[train], y[train]).predict(x[test], True)
        z[test] = (y[test] - mean) / std
    # Three standard errors, for 442 rows; the second rules out intervals that are merely wide.
    assert np.mean(np.abs(z) < 1.96) == pytest.approx(0.95, abs=0.031)
    assert np.mean(np.abs(z) < 0.6745) == pytest.approx(0.5, abs=0.072)


def test_the_spread_finds_each_outputs_noise_and_grows_away_from_the_data():
    model = NTKRegressor().fit(X, np.column_stack([Y, 1e3 * Y + 7, np.ones(300)]))
    _, std = model.predict([[0, 0, 0], [30, 30, 30]], return_std=True)
    assert std[0, 0] == pytest.approx(0.3, rel=0.2)
    assert std[1, 0] > 5 * std[0, 0]
    assert_allclose(std[:, 1:], std[:, :1] * [1e3, 0], rtol=1e-6)


def test_probabilities_are_calibrated_on_digits():
    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    (x, x_test), (y, y_test) = (np.split(part[order], [300]) for part in (x / 8 - 1, y))
    model = NTKClassifier().fit(x, y)
    chances = model.predict_proba(x_test)
    assert_array_equal(chances.argmax(axis=1), model.predict(x_test))
    assert chances.max(axis=1).mean() == pytest.approx(model.score(x_test, y_test), abs=0.05)
    assert log_loss(y_test, chances) < 0.25


def test_probabilities_approach_known_ones():
    x, truth = _rng.normal(size=(1500, 1)), lambda x: 1 / (1 + np.exp(-1.5 * x[:, 0]))
    model = NTKClassifier().fit(x, _rng.random(1500) < truth(x))
    assert np.abs(model.predict_proba(NEAR)[:, 1] - truth(NEAR)).mean() < 0.04


def test_class_weights_are_sample_weights_and_help_the_rare_class():
    labels, truth = (np.where(y > 1.1, "rare", "usual") for y in (Y, Y_TEST))
    by_class = NTKClassifier(ridge=1, class_weight={"rare": 4}).fit(X, labels)
    by_row = NTKClassifier(ridge=1).fit(X, labels, np.where(labels == "rare", 4, 1))
    assert_allclose(by_class.decision_function(X_TEST), by_row.decision_function(X_TEST))
    plain, balanced = (
        recall_score(
            truth,
            NTKClassifier(class_weight=weight).fit(X, labels).predict(X_TEST),
            pos_label="rare",
        )
        for weight in (None, "balanced")
    )
    assert balanced > plain + 0.3


def test_released_estimators_gain_the_new_methods():
    folder = Path(__file__).parent / "data" / "release-0.1.0"
    for name in ("regressor", "regressor-network", "classifier", "classifier-binary"):
        old = pickle.loads((folder / f"{name}.pickle").read_bytes())
        x, y = old.kernel_ridge_._x, old.kernel_ridge_._y
        new = type(old)(**old.get_params() | {"ridge": old.ridge_})
        if isinstance(old, NTKRegressor):
            new.fit(x, y + old.intercept_)
            assert_allclose(old.predict(-x, True), new.predict(-x, True), rtol=1e-6)
        else:
            new.fit(x, y.argmax(axis=1))
            assert_allclose(old.predict_proba(-x), new.predict_proba(-x), rtol=1e-6)
