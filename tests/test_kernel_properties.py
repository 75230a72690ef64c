"""What must hold for every network and every input."""

import os
import pickle
import re
import signal
import subprocess
import sys
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from architectures import ACTIVATIONS, ARCHITECTURES
from hypothesis import given, settings
from hypothesis import strategies as st
from reference_cases import assert_close
from scipy.stats import ortho_group

import ntk_utils as ntk
from ntk_utils.kernels import engine, recursion

quick = settings(max_examples=40, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 2**32 - 1)
mlps = st.builds(
    ntk.mlp,
    st.integers(0, 4),
    st.sampled_from(list(ACTIVATIONS.values())),
    w_std=st.floats(0.5, 1.8),
    b_std=st.none() | st.floats(0.01, 1),
)


@quick
@given(mlps, seeds, st.integers(1, 20), st.integers(1, 6))
def test_symmetric_and_positive_semidefinite(net, seed, n, d):
    x = np.random.default_rng(seed).standard_normal((n, d))
    nngp, tangent = net.kernels(x)
    for kernel in (nngp, tangent, tangent - nngp):
        assert np.array_equal(kernel, kernel.T)
        assert np.linalg.eigvalsh(kernel)[0] >= -1e-11 * tangent.max()


@quick
@given(mlps, seeds)
def test_rotation_invariant(net, seed):
    rng = np.random.default_rng(seed)
    x, rotation = rng.standard_normal((8, 5)), ortho_group.rvs(5, random_state=rng)
    assert_close(net.ntk(x @ rotation), net.ntk(x), 1e-11)


@quick
@given(st.sampled_from(list(ARCHITECTURES)), seeds, st.sampled_from([1, 7, 13]), st.data())
def test_independent_of_tiles_groups_and_threads(name, seed, n, data):
    net, shape = ARCHITECTURES[name]
    x = np.random.default_rng(seed).standard_normal((n, *shape))
    x[-1] = x[0]
    whole = net.ntk(x)
    with (
        mock.patch.object(recursion, "TILE_ENTRIES", data.draw(st.sampled_from([6, 30, 500]))),
        mock.patch.object(engine, "TAPE_BYTES", data.draw(st.sampled_from([200, 3000, 10**6]))),
    ):
        tiled = net.ntk(x, n_jobs=data.draw(st.integers(1, 3)))
        assert_close(net.ntk(x, x[-3:], n_jobs=2), whole[:, -3:], 1e-12)
        assert_close(net.diagonal(x).ntk, np.diag(whole), 1e-12)
    assert np.array_equal(tiled, tiled.T)
    assert_close(tiled, whole, 1e-12)


@pytest.mark.parametrize("name", ["relu", "erf", "gelu", "tanh"])
def test_a_prime_above_the_tile_size(name):
    net, x = ntk.mlp(2, name, b_std=0.1), np.random.default_rng(0).standard_normal((263, 30))
    whole = net.ntk(x)
    assert np.array_equal(whole, whole.T)
    assert_close(whole, np.vstack([net.ntk(rows, x) for rows in np.array_split(x, 20)]), 1e-12)


def test_memory_does_not_grow_with_depth(monkeypatch):
    monkeypatch.setattr(engine, "TAPE_BYTES", 400_000)
    net, x = ntk.mlp(100), np.random.default_rng(0).standard_normal((4000, 3))
    net.ntk(x[:2])
    tracemalloc.start()
    net.ntk(x, x[:1], n_jobs=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * len(x) * 8 / 2  # half of what the whole tape would take


@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_progress_is_shown_and_ctrl_c_stops_the_work():
    program = (
        "import signal, numpy as np, ntk_utils as ntk\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "ntk.mlp(500).ntk(np.random.default_rng(0).random((12000, 3)), n_jobs=2, progress=True)"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.PIPE) as child:
        try:
            shown = b""
            while not re.search(rb" [1-9]\d*/", shown) and child.poll() is None:
                shown += child.stderr.read1()
            child.send_signal(signal.SIGINT)
            _, rest = child.communicate(timeout=30)  # the whole job takes minutes
        finally:
            child.kill()
    assert b"kernel tiles" in shown
    assert b"KeyboardInterrupt" in rest


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_networks_pickle_compare_and_stay_unchanged(name):
    net, shape = ARCHITECTURES[name]
    twin, x = pickle.loads(pickle.dumps(net)), np.ones((1, *shape))
    assert (twin, hash(twin)) == (net, hash(net))
    model = net.init(shape, width=3, rng=0)
    assert np.array_equal(pickle.loads(pickle.dumps(model))(x), model(x))
    with pytest.raises(AttributeError):
        net.layers = ()


def test_import_loads_no_extras():
    program = "import sys, ntk_utils; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    extras = {"matplotlib", "pandas", "sklearn", "distributed", "ntk_utils.theory"}
    assert not loaded & extras
