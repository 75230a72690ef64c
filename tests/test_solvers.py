"""Conjugate gradients, Nyström regression, random features and the choice between solvers."""

import threading
import tracemalloc
from types import SimpleNamespace

import numpy as np
import proclimits
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ntk_utils import nets
from ntk_utils.nets import mlp
from ntk_utils.predict import ConvergenceWarning, KernelRidge, TangentFeatures

NET = mlp(depth=1, b_std=0.3)
_rng = np.random.default_rng(0)
X, X_TEST = _rng.normal(size=(211, 6)), _rng.normal(size=(9, 6))
Y = np.sin(X[:, :3]) + 0.1 * _rng.normal(size=(211, 3))
RIDGE = 0.01


def system(x=X, ridge=RIDGE):
    return NET.ntk(x) + ridge * np.eye(len(x))


def true_residual(fit, x=X, y=Y):
    missed = y - system(x, fit.ridge) @ fit.coefficients_
    return np.max(np.linalg.norm(missed, axis=0) / np.linalg.norm(y, axis=0))


def cg(kernel=NET.ntk, **options):
    return KernelRidge(kernel, **{"ridge": RIDGE, "solver": "cg"} | options)


@pytest.mark.parametrize("n_jobs", [1, 3])
@pytest.mark.parametrize("memory", [None, "330kB"])
def test_cg_is_exact_under_any_budget(memory, n_jobs):
    fit = cg(memory=memory, n_jobs=n_jobs).fit(X, Y)
    expected = NET.ntk(X_TEST, X) @ np.linalg.solve(system(), Y)
    assert_allclose(fit.predict(X_TEST), expected, atol=1e-6)
    assert fit.residual_ == pytest.approx(true_residual(fit), rel=1e-3)
    assert fit.residual_ <= 1e-8
    assert fit.stored_share_ == 1 if memory is None else 0 < fit.stored_share_ < 1


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_budget_is_kept(dtype):
    x = np.random.default_rng(1).normal(size=(2000, 6))
    cg().fit(X, Y)  # so that no import is counted
    tracemalloc.start()
    fit = KernelRidge(mlp(0).ntk, ridge=1, memory="8MB", dtype=dtype).fit(x, x[:, 0])
    fit.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fit.solver_ == "cg"
    assert 4e6 < peak < 8e6


def test_dependent_zero_and_unequal_outputs():
    y = np.column_stack([Y[:, 0], -Y[:, 0], 0 * Y[:, 0], 1e-30 * Y[:, 1], 1e30 * Y[:, 2]])
    got, expected = cg().fit(X, y).coefficients_, np.linalg.solve(system(), y)
    assert (np.abs(got - expected) <= 1e-6 * np.abs(expected).max(axis=0)).all()


def test_preconditioner_saves_iterations():
    assert cg(rank=100).fit(X, Y[:, 0]).iterations_ < cg(rank=1).fit(X, Y[:, 0]).iterations_ / 3


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_float32_storage_at_any_scale(scale):
    fit = cg(lambda a, b: scale * NET.ntk(a, b), ridge=scale * RIDGE, dtype="float32").fit(X, Y)
    assert_allclose(fit.predict(X_TEST), cg().fit(X, Y).predict(X_TEST), atol=0.01)


def test_float32_residual_owns_up_to_the_rounding():
    with pytest.warns(ConvergenceWarning, match="float64"):
        fit = cg(dtype="float32", tolerance=1e-10).fit(X, Y)
    assert fit.residual_ == pytest.approx(true_residual(fit), rel=1e-4)


@pytest.mark.filterwarnings("ignore::ntk_utils.predict.ConvergenceWarning")
@pytest.mark.parametrize("tolerance", [1e-2, 1e-4, 1e-6])
def test_float32_residual_is_true_with_one_huge_row(tolerance):
    x = np.concatenate([X[:-1], 1e3 * X[-1:]])
    fit = cg(dtype="float32", tolerance=tolerance, memory="400kB").fit(x, Y)
    assert fit.residual_ == pytest.approx(true_residual(fit, x), rel=0.05)


def test_stopping_early_warns_with_the_true_residual():
    with pytest.warns(ConvergenceWarning, match="After 3 iterations"):
        fit = cg(max_iterations=3).fit(X, Y)
    assert fit.residual_ == pytest.approx(true_residual(fit))


@pytest.mark.parametrize("rank", [3, None])
@pytest.mark.parametrize(
    ("depth", "last_row"), [(0, X[-1]), (1, 0 * X[0]), (1, 2 * X[0])], ids=["low", "0", "parallel"]
)
def test_cg_without_an_exact_solution_gives_least_squares(depth, last_row, rank):
    kernel, x = mlp(depth).ntk, np.vstack([X[:-1], last_row])
    with pytest.warns(ConvergenceWarning, match="singular"):
        fit = cg(kernel, ridge=0, rank=rank).fit(x, Y)
    expected = kernel(X_TEST, x) @ np.linalg.pinv(kernel(x), 1e-10, hermitian=True) @ Y
    assert_allclose(fit.predict(X_TEST), expected, atol=1e-5)


def test_residual_counts_what_repeated_rows_leave_unfitted():
    x = np.vstack([X[:-1], X[0]])
    fit = cg(ridge=0).fit(x, Y)
    assert fit.residual_ == pytest.approx(true_residual(fit, x))


def test_cg_on_a_smooth_kernel_with_a_small_ridge():
    kernel, x = mlp(2, "erf", b_std=0.3).ntk, np.linspace(-1, 1, 300)[:, None]
    fit = cg(kernel, ridge=1e-9).fit(x, np.sin(3 * x))
    direct = KernelRidge(kernel, ridge=1e-9).fit(x, np.sin(3 * x))
    assert_allclose(fit.predict(x), direct.predict(x), atol=1e-6)


@pytest.mark.parametrize("rank", [1, 50])
def test_cg_rejects_an_indefinite_kernel(rank):
    with pytest.raises(ValueError, match="not positive semi-definite"):
        cg(lambda a, b: 30 + np.abs(a[:, None] - b).sum(axis=2), rank=rank).fit(X, Y)


def test_a_readers_kernel_is_called_from_one_thread():
    callers = set()

    def kernel(a, b):
        callers.add(threading.get_ident())
        return a @ b.T

    cg(kernel, memory="350kB", n_jobs=3).fit(X, Y)
    assert callers == {threading.get_ident()}


@pytest.mark.parametrize("solver", ["cholesky", "cg", "nystrom"])
def test_precomputed_equals_callable(solver):
    options = {"ridge": RIDGE, "solver": solver, "rank": 40}
    got = KernelRidge("precomputed", **options).fit(NET.ntk(X), Y).predict(NET.ntk(X_TEST, X))
    assert_allclose(got, KernelRidge(NET.ntk, **options).fit(X, Y).predict(X_TEST), atol=1e-6)


@pytest.mark.parametrize("rank", [40, 211, 1000])
def test_nystrom_is_ridge_regression_within_the_span_of_its_centres(rank):
    fit = KernelRidge(NET.ntk, ridge=RIDGE, solver="nystrom", rank=rank).fit(X, Y)
    centres = X[fit.coefficients_.any(axis=1)]
    cross = NET.ntk(X, centres)
    weights = np.linalg.solve(cross.T @ cross + RIDGE * NET.ntk(centres), cross.T @ Y)
    assert len(centres) == min(rank, len(X))
    assert_allclose(fit.predict(X_TEST), NET.ntk(X_TEST, centres) @ weights, atol=1e-7)


def test_same_seed_same_answer():
    first, second = (cg(memory="350kB", rng=4).fit(X, Y).coefficients_ for _ in range(2))
    assert_array_equal(first, second)


def test_auto_sees_a_containers_limit(monkeypatch):
    assert KernelRidge(NET.ntk, ridge=RIDGE).fit(X, Y).solver_ == "cholesky"
    monkeypatch.setattr(proclimits, "get_memory_budget", lambda: SimpleNamespace(limit=480_000))
    fit = KernelRidge(NET.ntk, ridge=RIDGE).fit(X, Y)
    assert fit.solver_ == "cg"
    assert true_residual(fit) < 1e-8


def test_a_million_rows_are_refused_unless_a_solver_is_named():
    x = np.random.default_rng(2).normal(size=(1_000_000, 2))
    with pytest.raises(MemoryError, match=r"about \de\+\d+ operations.*8 TB.*'nystrom'.*'cg'"):
        KernelRidge(NET.ntk, ridge=1).fit(x, x[:, 0])
    with pytest.raises(MemoryError, match="8 TB"):
        KernelRidge(NET.ntk, ridge=1, solver="cholesky").fit(x, x[:, 0])
    fit = KernelRidge(mlp(0).ntk, ridge=1, solver="nystrom", rank=5).fit(x, x[:, 0])
    assert_allclose(fit.predict(x[:5]), x[:5, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("text", "size"), [("1GB", 1e9), ("1.5 gb", 1.5e9), ("512MiB", 2**29), (4096, 4096)]
)
def test_memory_sizes(text, size):
    assert cg(memory=text).memory == size


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cg(memory="lots"), "such as '1GB'"),
        (lambda: cg(memory="0GB"), "positive"),
        (lambda: cg(memory=-1), "memory=-1"),
        (lambda: cg(memory=8).fit(X, Y), "Raise memory"),
        (lambda: cg(solver="cholesky", memory="1kB").fit(X, Y), "solver='cg'"),
        (lambda: cg(mlp(0).ntk, ridge=0, solver="auto", memory="400kB").fit(X, Y), "singular"),
        (lambda: cg(solver="cholesky", dtype="float32"), "solver='cg'"),
        (lambda: cg(dtype="float16"), "float32"),
        (lambda: cg(rank=0), "rank=0"),
        (lambda: cg(tolerance=0), "tolerance=0"),
        (lambda: cg(client="a cluster"), "Client"),
        (lambda: cg().fit(X, Y).variance(X), "solver='cholesky'"),
        (lambda: TangentFeatures(NET.ntk, 6, width=4, rng=0), "pass a Network"),
        (lambda: TangentFeatures(NET, 5, width=4, rng=0)(X), "same features"),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


RELU = nets.Activation("relu")


@pytest.mark.parametrize(
    ("net", "shape"),
    [
        (mlp(0, b_std=1.0), (3,)),
        (mlp(2, "erf", b_std=0.7), (3,)),
        (mlp(2, b_std=0.5, parameterization="standard", width=128), (3,)),
        (nets.Network(nets.Dense(), nets.Residual(RELU, nets.Dense()), nets.Dense(3)), (3,)),
        (nets.Network(nets.Conv(b_std=0.5), RELU, nets.GlobalAvgPool(), nets.Dense()), (3, 3, 2)),
    ],
)
def test_tangent_features_average_to_the_ntk(net, shape):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(4, *shape))
    draws = [TangentFeatures(net, shape, width=128, rng=rng)(x) for _ in range(150)]
    mean = np.mean([features @ features.T for features in draws], axis=0)
    assert_allclose(mean, net.ntk(x), atol=0.06 * net.ntk(x).max())


def test_tangent_features_do_not_depend_on_the_chunking():
    features = TangentFeatures(NET, 6, width=6000, rng=0)
    assert features.size == 12_001
    assert_allclose(features(X)[-2:], features(X[-2:]), atol=1e-14)
