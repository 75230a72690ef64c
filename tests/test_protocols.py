"""Readers' own kernels and models, and the forms in which their data arrive."""

import functools
import threading

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ntk_utils as ntk
from ntk_utils.predict import Kernel, TangentModel
from ntk_utils.predict._adapters import as_kernel

NET = ntk.mlp(1, b_std=0.3)
_rng = np.random.default_rng(0)
X, X_TEST, Y = _rng.normal(size=(150, 4)), _rng.normal(size=(5, 4)), _rng.normal(size=(150, 2))
TOKENS, EMBEDDING = _rng.integers(0, 9, (150, 3)), _rng.normal(size=(9, 2))


def linear_fit(features, test_features, ridge=0.5):
    normal = features.T @ features + ridge * np.eye(features.shape[1])
    return test_features @ np.linalg.solve(normal, features.T @ Y)


def embed(tokens):
    return EMBEDDING[tokens].reshape(len(tokens), -1)


def by_solver(solver):
    return lambda k, x, x_test: (
        ntk.KernelRidge(k, ridge=0.5, solver=solver).fit(x, Y).predict(x_test)
    )


ROUTES = {solver: by_solver(solver) for solver in ("cholesky", "cg", "nystrom")}
ROUTES["flow"] = lambda k, x, x_test: ntk.gradient_flow(k, x, Y, x_test, ridge=0.5).mean


class Linear(Kernel):
    def __init__(self, thread_safe=False, fresh_results=False):
        self.thread_safe, self.fresh_results = thread_safe, fresh_results
        self.threads, self.types, self.last = set(), set(), None

    def __call__(self, x1, x2=None):
        self.threads.add(threading.get_ident())
        self.types.add(x1.dtype)
        result = self.last = x1 @ (x1 if x2 is None else x2).T
        return result


@pytest.mark.parametrize("route", ROUTES)
def test_a_declared_kernel_fits(route):
    assert_allclose(ROUTES[route](Linear(), X, X_TEST), linear_fit(X, X_TEST), atol=1e-7)


@pytest.mark.parametrize("safe", [False, True])
def test_only_a_thread_safe_kernel_is_called_from_other_threads(safe):
    kernel = Linear(thread_safe=safe)
    ntk.KernelRidge(kernel, ridge=1, solver="cg", memory="300kB", rank=4, n_jobs=3).fit(X, Y)
    assert (len(kernel.threads) > 1) == safe


@pytest.mark.parametrize("fresh", [False, True])
def test_only_a_fresh_result_is_overwritten(fresh):
    kernel = Linear(fresh_results=fresh)
    ntk.KernelRidge(kernel, ridge=1).fit(X, Y)
    assert np.array_equal(kernel.last, X @ X.T) != fresh


def test_a_declared_diagonal_is_used_and_checked():
    class Told(Linear):
        def diagonal(self, x):
            return self.answer(np.square(x).sum(axis=1))

    kernel = Told()
    fit = ntk.KernelRidge(kernel, ridge=1).fit(X, Y)
    plain = ntk.KernelRidge(Linear(), ridge=1).fit(X, Y).variance(X_TEST)
    kernel.answer = lambda prior: prior + 1
    assert_allclose(fit.variance(X_TEST), plain + 1)
    kernel.answer = np.diag
    with pytest.raises(ValueError, match=r"diagonal has shape \(5, 5\)"):
        fit.variance(X_TEST)


def test_trust_follows_the_method_and_not_its_name():
    class Overriding(ntk.Network):
        def ntk(self, x1, x2=None):
            return 2 * super().ntk(x1, x2)

    def impostor(x1, x2=None):
        return NET.ntk(x1, x2)

    functools.update_wrapper(impostor, NET.ntk)
    trusted = [NET.ntk, NET.nngp, functools.partial(NET.ntk, n_jobs=1)]
    assert all(as_kernel(kernel).thread_safe for kernel in trusted)
    for kernel in (impostor, Overriding(*NET.layers).ntk):
        assert not as_kernel(kernel).thread_safe
        assert not as_kernel(kernel).fresh_results
        assert_allclose(as_kernel(kernel).diagonal(X), kernel(X).diagonal())


def test_the_training_matrix_comes_from_the_call_with_one_argument():
    def noisy(x1, x2=None):
        return x1 @ x1.T + 0.5 * np.eye(len(x1)) if x2 is None else x1 @ x2.T

    fit = ntk.KernelRidge(noisy, ridge=0).fit(X, Y)
    assert_allclose(fit.predict(X_TEST), linear_fit(X, X_TEST))


@pytest.mark.parametrize("route", ROUTES)
def test_tokens_reach_a_function_that_needs_integers(route):
    got = ROUTES[route](lambda a, b: embed(a) @ embed(b).T, TOKENS, TOKENS[:5, ::-1])
    assert_allclose(got, linear_fit(embed(TOKENS), embed(TOKENS[:5, ::-1])), atol=1e-7)


def test_a_declared_kernel_gets_integers_as_integers():
    kernel = Linear()
    ROUTES["cholesky"](kernel, TOKENS.astype(np.uint8), TOKENS[:5].tolist())
    assert kernel.types == {np.dtype(np.int64)}


def test_integers_beyond_float64_stay_distinct():
    keys = 2**60 + np.arange(3)[:, None]
    fit = ntk.KernelRidge(lambda a, b: a == b.T, ridge=0).fit(keys, [1, 2, 3])
    assert_allclose(fit.predict(keys), [1, 2, 3])


def test_arithmetic_on_integer_pixels_does_not_overflow():
    def power(a, b):
        return (a @ b.T) ** 5 / 255**10

    pixels = (28 * TOKENS).astype(np.uint8)
    fit = ROUTES["cholesky"]
    assert_array_equal(fit(power, pixels, pixels[:5]), fit(power, 1.0 * pixels, 1.0 * pixels[:5]))


class Bag:
    """f(x) = 1 + embed(x)·W at W = 0, with no tie to the library's classes."""

    outputs = 2

    def __call__(self, x):
        return np.ones((len(embed(x)), 2))

    def ntk_blocks(self, x1, x2=None):
        return np.multiply.outer(embed(x1) @ embed(x1 if x2 is None else x2).T, np.eye(2))


def test_any_tangent_model_can_be_trained():
    assert isinstance(Bag(), TangentModel)
    assert isinstance(NET.init(4, width=3, rng=0), TangentModel)
    got = ntk.gradient_flow(Bag(), TOKENS, Y + 1, TOKENS[:5], ridge=0.5).mean
    assert_allclose(got, 1 + linear_fit(embed(TOKENS), embed(TOKENS[:5])))


def test_a_model_of_the_wrong_shape_is_told_so():
    class Swapped(Bag):
        def ntk_blocks(self, x1, x2=None):
            return super().ntk_blocks(x1, x2).transpose(0, 2, 1, 3)

    with pytest.raises(ValueError, match=r"\(150, 2, 150, 2\); it must return \(150, 150, 2, 2\)"):
        ntk.gradient_flow(Swapped(), TOKENS, Y)


def test_a_history_is_not_taken_for_a_network():
    history = ntk.train(NET.init(4, width=3, outputs=2, rng=0), X, Y, learning_rate=1e-4, steps=1)
    with pytest.raises(TypeError, match="cannot be trained"):
        ntk.gradient_flow(history, X, Y)


def test_a_precomputed_flow_is_that_of_its_kernel():
    times, gram = [0.01, 1, 10**30, np.inf], NET.ntk(X)
    for x_test, cross in ((X_TEST, NET.ntk(X_TEST, X)), (None, None)):
        got = ntk.gradient_flow("precomputed", gram, Y, cross, times).mean
        assert_allclose(got, ntk.gradient_flow(NET, X, Y, x_test, times).mean, atol=1e-9)
    assert_allclose(got[2:], [Y, Y], atol=1e-9)
    assert_array_equal(gram, NET.ntk(X))
    with pytest.raises(ValueError, match=r"x_test has shape \(150, 5\).*\(n_test, 150\)"):
        ntk.gradient_flow("precomputed", gram, Y, NET.ntk(X, X_TEST))


FRAME_USES = {
    "ridge": lambda a, b: ntk.KernelRidge(NET.ntk, ridge=0).fit(a, [1, 2]).predict(b),
    "variance": lambda a, b: ntk.KernelRidge(NET.ntk, ridge=1).fit(a, [1, 2]).variance(b),
    "flow": lambda a, b: ntk.gradient_flow(NET, a, [1, 2], b).mean,
    "ntk": NET.ntk,
    "nngp": NET.nngp,
}


@pytest.mark.parametrize("use", FRAME_USES.values(), ids=FRAME_USES)
def test_columns_in_another_order_are_named(use):
    frame = pd.DataFrame({"a": [1, 0], "b": [0, 3]})
    with pytest.raises(ValueError, match=r"Column 0 is 'a' in .* but 'b' in"):
        use(frame, frame[["b", "a"]])
    for same in (frame.copy(), frame.to_numpy(), frame.add_prefix("new_")):
        assert_array_equal(use(frame, same), use(frame.to_numpy(), frame.to_numpy()))


def test_an_array_or_tensor_without_axes_is_a_number():
    class Tensor:
        ndim = 0

        def item(self):
            return 0.5

    fit = ntk.KernelRidge(Linear(), ridge=Tensor(), max_iterations=np.array(9), rng=np.array(1))
    assert_allclose(fit.fit(X, Y).predict(X_TEST), linear_fit(X, X_TEST))
    assert ntk.mlp(np.array(2), w_std=Tensor()) == ntk.mlp(2, w_std=0.5)


@pytest.mark.parametrize("labels", [[0, 0, 1, 1, 2, 2], list("ccaabb")])
def test_the_kernel_of_the_classes_is_aligned_with_them(labels):
    perfect = np.kron(np.eye(3), np.ones((2, 2)))
    for center in (False, True):
        assert ntk.kernel_alignment(perfect, labels, classes=True, center=center) == pytest.approx(
            1
        )
    with pytest.raises(ValueError, match="no label in row 1"):
        ntk.kernel_alignment(np.eye(2), [0, np.nan], classes=True)
