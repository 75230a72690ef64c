"""Conjugate gradients on a Dask cluster of two processes, started here on loopback."""

import os
import pickle
import signal

import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from ntk_utils.nets import mlp
from ntk_utils.predict import ConvergenceWarning, KernelRidge
from ntk_utils.predict._solvers import cluster as _cluster

NET = mlp(depth=1, b_std=0.3)
X = np.random.default_rng(0).normal(size=(600, 6))
Y = np.sin(X[:, :2])
SETTINGS = {"ridge": 0.1, "rank": 200}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": "2GB"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,  # the harder case: it must be named
    ):
        yield client


@pytest.fixture(scope="module")
def expected():
    return KernelRidge(NET.ntk, **SETTINGS).fit(X, Y).predict(X[:50] + 0.1)


def before_each_product(monkeypatch, action):
    multiply = _cluster.ClusterBlocks.multiply

    def watched(blocks, *arguments):
        action(blocks)
        return multiply(blocks, *arguments)

    monkeypatch.setattr(_cluster.ClusterBlocks, "multiply", watched)


def test_answer_equals_the_local_one_and_blocks_stay_put(client, expected, monkeypatch):
    client.wait_for_workers(2)
    places = []

    def note_places(blocks):
        blocks._blocks_by_worker()
        places.append(client.who_has(blocks._blocks))

    before_each_product(monkeypatch, note_places)
    fit = KernelRidge(NET.ntk, client=client, **SETTINGS).fit(X, Y)
    assert fit.solver_ == "cg"
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(X[:50] + 0.1), expected, atol=1e-6)
    assert len(places) > 5
    assert places[0] == places[-1]
    assert len({tuple(holders) for holders in places[-1].values()}) == 2


def test_workers_recompute_what_they_have_no_room_for(client, expected, monkeypatch):
    monkeypatch.setattr(_cluster, "_WORKER_SHARE", 2e-4)
    fit = KernelRidge(NET.ntk, client=client, **SETTINGS).fit(X, Y)
    assert 0 < fit.stored_share_ < 1
    assert_allclose(fit.predict(X[:50] + 0.1), expected, atol=1e-6)


def test_workers_recompute_the_residual_of_float32_blocks(client):
    settings = SETTINGS | {"dtype": "float32", "tolerance": 1e-10, "max_iterations": 25}
    with pytest.warns(ConvergenceWarning):
        fit = KernelRidge(NET.ntk, client=client, **settings).fit(X, Y)
    missed = Y - NET.ntk(X) @ fit.coefficients_ - fit.ridge * fit.coefficients_
    true = np.max(np.linalg.norm(missed, axis=0) / np.linalg.norm(Y, axis=0))
    assert fit.residual_ == pytest.approx(true, rel=1e-4)


def test_an_error_on_a_worker_is_raised_here(client):
    here = os.getpid()

    def kernel(a, b):
        return a @ b.T * (1 if os.getpid() == here else np.nan)

    with pytest.raises(ValueError, match="the kernel's result has nan"):
        KernelRidge(kernel, client=client, **SETTINGS).fit(X, Y)


@pytest.mark.parametrize("moment", ["between products", "during a product"])
def test_answer_survives_a_killed_worker(client, expected, monkeypatch, moment):
    client.wait_for_workers(2)
    victim = min(client.run(os.getpid).values())
    wait, calls = _cluster.wait, []

    # Each product waits twice: for the blocks, then for the results.
    def wait_and_kill(futures, **options):
        calls.append(futures[0].key.startswith("_multiply"))
        if sum(calls) == 3 and calls[-1] == (moment == "during a product") and not killed:
            os.kill(victim, signal.SIGKILL)
            killed.append(victim)
        return wait(futures, **options)

    killed = []
    monkeypatch.setattr(_cluster, "wait", wait_and_kill)
    fit = KernelRidge(NET.ntk, client=client, **SETTINGS).fit(X, Y)
    assert killed
    assert victim not in client.run(os.getpid).values()
    assert_allclose(fit.predict(X[:50] + 0.1), expected, atol=1e-6)
