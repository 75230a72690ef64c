"""The calls on the porting page give neural-tangents' numbers."""

import json
from pathlib import Path

import numpy as np
import pytest
from reference_cases import assert_close
from scipy.linalg import expm

import ntk_utils as ntk

PEER = json.loads((Path(__file__).parent / "data/neural_tangents_porting.json").read_text())
INPUTS = {name: np.array(value) for name, value in PEER["inputs"].items()}
X, Y, X_TEST = INPUTS["x"], INPUTS["y"], INPUTS["x_test"]
SCALES = {"w_std": 1.5, "b_std": 0.3}
NET = ntk.Network(ntk.Dense(6, **SCALES), ntk.Activation("erf"), ntk.Dense(2, **SCALES))
# The peer was given learning_rate=0.5, t=8 and diag_reg=0.1.
TIME, DIAG_REG = 0.5 * 8 / Y.size, 0.1


@pytest.fixture
def model():
    return NET.init(3, rng=0).with_params([INPUTS[name] for name in ("w1", "b1", "w2", "b2")])


def assert_gives(name, found):
    assert_close(found, PEER["results"][name]["expected"], 1e-10)


def ridge_for(kernel):
    return DIAG_REG * kernel(X).diagonal().mean()


def test_descent_with_the_kernel_averaged_over_outputs(model):
    flow = ntk.gradient_flow(model.ntk, X, Y - model(X), X_TEST, TIME, ridge=ridge_for(model.ntk))
    assert_gives("descent_averaged", model(X_TEST) + flow.mean)


def test_descent_with_coupled_outputs(model):
    flow = ntk.gradient_flow(model, X, Y, X_TEST, TIME, ridge=ridge_for(model.ntk))
    assert_gives("descent_coupled", flow.mean)


def test_on_the_training_rows_the_peer_counts_the_ridge_as_kernel(model):
    def unlearned(kernel):
        return expm(-TIME * (kernel(X) + ridge_for(kernel) * np.eye(len(X))))

    assert_gives("ensemble_training_rows", Y - unlearned(NET.ntk) @ Y)
    assert_gives("descent_training_rows", Y - unlearned(model.ntk) @ (Y - model(X)))
    assert_gives("ensemble_training_rows_at_infinity", Y)


def test_without_test_rows_we_predict_as_the_peer_does_at_x():
    flow = ntk.gradient_flow(NET, X, Y, t=TIME, ridge=ridge_for(NET.ntk))
    assert_gives("ensemble_x_as_test_rows", flow.mean)


@pytest.mark.parametrize(("get", "kernel"), [("nngp", NET.nngp), ("ntkgp", NET.ntk)])
def test_gaussian_process_posteriors(get, kernel):
    fit = ntk.KernelRidge(kernel, ridge=ridge_for(kernel)).fit(X, Y)
    assert_gives(f"gp_{get}_mean", fit.predict(X_TEST))
    assert_gives(f"gp_{get}_variance", fit.variance(X_TEST))


def test_the_peers_ntk_inference_is_the_end_of_the_flow():
    flow = ntk.gradient_flow(NET, X, Y, X_TEST, ridge=ridge_for(NET.ntk))
    assert_gives("gp_ntk_mean", flow.mean)
    assert_gives("gp_ntk_variance", flow.var)


def test_linearize(model):
    moved = model.linearize().with_params([array + 0.25 for array in model.params])
    assert_gives("linearize", moved(X_TEST))
