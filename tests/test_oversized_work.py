"""Work beyond the memory is refused before it starts, and large matrices are taken in panels."""

import tracemalloc

import numpy as np
import pytest
from reference_cases import assert_close

import ntk_utils as ntk
from ntk_utils import _linalg, _machine, data, theory

ROWS = np.random.default_rng(0).standard_normal((20_000, 3))
X, Y = ROWS[:12], np.sin(ROWS[:12, 0])
MODEL = ntk.mlp(1).init(3, width=4, rng=0)


def many_outputs():
    return ntk.mlp(1).init(3, width=4, outputs=10**5, rng=0)


def train(**options):
    return ntk.train(MODEL, X, Y, learning_rate=0.01, **options)[1]


def posterior(x=X, **options):
    return theory.NetworkPosterior(x, Y, **{"width": 20, "gamma": 2, "ridge": 1, **options})


@pytest.mark.parametrize(
    ("call", "subject"),
    [
        (lambda: ntk.mlp(10**10), "depth=10000000000"),
        (lambda: ntk.mlp(0).init(8000, outputs=8000, weights="orthogonal", rng=0), "weights"),
        (lambda: many_outputs()(ROWS), "100,000 outputs of 20,000"),
        (lambda: many_outputs().linearize()(X), "gradients of 100,000 outputs"),
        (lambda: many_outputs().ntk_blocks(X), "empirical kernel"),
        (lambda: many_outputs().jacobian(X), "Jacobian"),
        (lambda: MODEL.ntk(ROWS), "empirical kernel"),
        (lambda: train(steps=10**10), "steps=10000000000"),
        (lambda: train(steps=10**7, snapshots=1), "snapshots"),
        (lambda: train(steps=10**7, snapshots=range(10**7)), "snapshots"),
        (lambda: train(steps=200, snapshots=1).kernels(ROWS[:1000]), "201 kernels"),
        (lambda: train(steps=4000, snapshots=1).outputs(ROWS), "4,001 outputs"),
        (
            lambda: ntk.Activation("relu").expectations(ROWS[:, :1] ** 2, ROWS[:, 0] ** 2, 0),
            "shape",
        ),
        (lambda: data.sample_hypercube(10**9, 100, rng=0), "n=1000000000"),
        (lambda: data.sample_hypercube(2, 10**12, rng=0), "d=1000000000000"),
        (lambda: theory.propagate(X, range(10**10), "relu", w_std=1), "depths"),
        (lambda: theory.sphere_spectrum(ntk.mlp(1).ntk, 10**10, 2), "d=10000000000"),
        (lambda: theory.ntk_spectrum("relu", 1, 2e8, output_weights=[1, 2]), "gamma2"),
        (lambda: theory.gibbs_sample(posterior(), draws=10**10, rng=0), "draws=10000000000"),
        (lambda: theory.hmc_sample(posterior(width=10**6), rng=0), "width=1000000"),
        (lambda: theory.kernel_theory(posterior(), "tree").adapted_kernel(ROWS[:9000]), "9,000"),
        (
            lambda: theory.kernel_theory(posterior(np.eye(12, 10**5)), "tree").weight_covariance(),
            "100000 features",
        ),
    ],
)
def test_refused_before_the_memory_is_taken(call, subject, monkeypatch):
    monkeypatch.setattr(_machine, "memory_limit", lambda: 10**9)
    tracemalloc.start()
    try:
        with pytest.raises(_machine.TooLargeError, match=subject):
            call()
        assert tracemalloc.get_traced_memory()[1] < 70e6
    finally:
        tracemalloc.stop()


def variational():
    solution = theory.variational_gaussian(posterior(activation="erf"))
    return np.append(solution.train, solution.weight_covariance())


@pytest.mark.parametrize(
    ("compute", "tolerance"),
    [
        (lambda: MODEL.ntk(X), 1e-13),
        (lambda: MODEL.ntk(X, X[:7]), 1e-13),
        (lambda: ntk.mlp(1).init(3, width=4, outputs=2, rng=0).ntk_blocks(X), 1e-13),
        (lambda: theory.propagate(X, 2, "erf", w_std=1).ntk, 1e-13),
        (lambda: theory.kernel_theory(posterior(), "tree").train, 1e-11),
        (variational, 1e-5),
    ],
)
def test_the_path_for_large_matrices_gives_the_same_answers(compute, tolerance, monkeypatch):
    whole, reads = compute(), []

    class Limit(int):
        """A size limit that notes being compared with."""

        def __ge__(self, size):
            reads.append(size)
            return int(self) >= size

    monkeypatch.setattr(_linalg, "WHOLE_ROWS", Limit(2))
    monkeypatch.setattr(_linalg, "DIVIDE_AND_CONQUER_ROWS", Limit(2))
    monkeypatch.setattr(_linalg, "PANEL_COLUMNS", 5)
    assert_close(compute(), whole, tolerance)
    assert max(reads) > 2
