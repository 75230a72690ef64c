import math

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose

import ntk_utils as ntk
from ntk_utils.theory import (
    correlation_map,
    critical_constants,
    critical_line,
    fixed_point,
    propagate,
    variance_map,
)

PAIR = np.array([[1.0, 0.0], [0.6, 0.8]])
CURVED = ntk.Activation(
    lambda z: np.sin(z) + 0.9 * (1 - np.cos(z)), lambda z: np.cos(z) + 0.9 * np.sin(z)
)
SIGMOID = ntk.Activation(
    lambda z: (1 + np.tanh(z / 2)) / 2, lambda z: (1 - np.tanh(z / 2) ** 2) / 4
)
SIGN = ntk.Activation(np.sign, lambda z: 0 * z)
SOFTPLUS = ntk.Activation(lambda z: np.logaddexp(0, z), lambda z: (1 + np.tanh(z / 2)) / 2)
CONSTANTS = [
    ("sin", 1, 1),
    ("tanh", 1, 2),
    ("erf", np.pi**0.5 / 2, 2),
    (ntk.Activation("sin", a=3.0, b=0.5), 2 / 3, 1 / 4),
    (ntk.Activation("sin", a=-1.0, b=30.0), 1 / 30, 900),
]


def test_maps_match_monte_carlo():
    z = np.random.default_rng(0).standard_normal((400_000, 2)) @ PAIR.T * 2**0.5
    moments = 1.5**2 * np.tanh(z).T @ np.tanh(z) / len(z) + 0.3**2
    assert_allclose(variance_map("tanh", 2, w_std=1.5, b_std=0.3), moments[0, 0], rtol=0.005)
    rho = correlation_map("tanh", 0.6, 2, w_std=1.5, b_std=0.3)
    assert_allclose(rho, moments[0, 1] / moments[0, 0], atol=0.005)


@pytest.mark.parametrize(
    ("activation", "w_std", "b_std"),
    [("erf", 0.8, 0.3), ("erf", 2.0, 0.3), ("sin", 1.5, None), ("relu", 1.2, 2.0)],
)
def test_fixed_point_is_where_a_deep_network_ends(activation, w_std, b_std):
    point = fixed_point(activation, w_std=w_std, b_std=b_std)
    deep, deeper = (
        ntk.mlp(depth, activation, w_std=w_std, b_std=b_std).kernels(PAIR) for depth in (500, 501)
    )
    q = point.variance
    assert_allclose(deep.nngp[0], [q, q * point.correlation], atol=1e-7)
    assert_allclose((deeper.ntk[0, 0] - q) / deep.ntk[0, 0], point.chi, rtol=1e-7)


def test_fixed_points_that_keep_a_memory_have_no_correlation():
    assert fixed_point("tanh", w_std=1.0) == (0, None, pytest.approx(1))
    assert fixed_point("relu", w_std=1.0) == (0, None, pytest.approx(0.5))
    assert fixed_point("identity", w_std=1.0, start=3) == (3, None, 1)
    assert fixed_point("relu", w_std=2**0.5, start=3) == (3, 1, pytest.approx(1))


@pytest.mark.parametrize("b_std", [0.0, 0.3, 1.0])
def test_a_jump_is_chaotic_though_its_derivative_is_zero(b_std):
    rho = 0.5
    for _ in range(500):
        rho = (2 / math.pi * math.asin(rho) + b_std**2) / (1 + b_std**2)
    point = fixed_point(SIGN, w_std=1, b_std=b_std)
    assert point.variance == pytest.approx(1 + b_std**2)
    assert point.correlation == pytest.approx(rho, abs=1e-9)


def test_a_surrogate_derivative_does_not_move_the_fixed_point():
    erf = ntk.Activation("erf")
    with pytest.warns(UserWarning, match="surrogate"):
        damped = ntk.Activation(erf.function, lambda z: 0.1 * erf.derivative(z))
    for w_std in (0.8, 2.0):
        found, expected = (fixed_point(phi, w_std=w_std, b_std=0.3) for phi in (damped, erf))
        assert found[:2] == pytest.approx(expected[:2], rel=1e-8)


def test_a_jump_whose_limit_the_series_cannot_resolve_warns():
    with pytest.warns(ntk.AccuracyWarning):
        assert 0.999 < fixed_point(SIGN, w_std=0.1, b_std=1).correlation < 1


@pytest.mark.parametrize(
    ("activation", "options", "variance"),
    [
        ("relu", {"w_std": 1, "b_std": 1e7}, 2e14),
        ("relu", {"w_std": 1, "b_std": 1e140}, 2e280),
        ("relu", {"w_std": 1, "b_std": 1, "start": 1e20}, 2),
        ("sin", {"w_std": 1e7}, 5e13),
        ("erf", {"w_std": 0.5, "b_std": 1e-100}, 1e-200 / (1 - 1 / math.pi)),
        ("tanh", {"w_std": 0.5, "b_std": 1e-100}, 1e-200 / 0.75),
        (SIGN, {"w_std": 1e-6}, 1e-12),
    ],
)
def test_fixed_variances_of_any_size(activation, options, variance):
    assert_allclose(fixed_point(activation, **options).variance, variance, rtol=1e-11)


def test_critical_line_at_a_huge_bias():
    with mpmath.workdps(40):
        q = bias = mpmath.mpf(1e14)
        for _ in range(9):
            gain = mpmath.pi / 4 * mpmath.sqrt(1 + 4 * q)
            q = bias + gain * 2 / mpmath.pi * mpmath.asin(2 * q / (1 + 2 * q))
    assert critical_line("erf", 1e7) == pytest.approx(float(gain) ** 0.5, rel=1e-10)


def test_critical_line_matches_the_closed_form_for_sine():
    q = np.array([0, 0.01, 0.5, 4.0])
    assert_allclose(
        critical_line("sin", np.sqrt(q - np.tanh(q))), np.sqrt(2 / (1 + np.exp(-2 * q)))
    )
    assert critical_line("relu") == pytest.approx(2**0.5)


@pytest.mark.parametrize(("activation", "b_std"), [("tanh", 0.3), ("erf", 2.0), (SIGMOID, 0.0)])
def test_critical_line_has_unit_chi(activation, b_std):
    point = fixed_point(activation, w_std=float(critical_line(activation, b_std)), b_std=b_std)
    assert point.chi == pytest.approx(1)


@pytest.mark.parametrize(("activation", "w_std", "decay"), CONSTANTS)
def test_constants_and_the_limit_they_predict(activation, w_std, decay):
    assert_allclose(critical_constants(activation), (w_std, decay, 0), rtol=1e-8)
    trace = propagate(PAIR / w_std / decay**0.5, 10_000, activation, w_std=w_std)
    assert_allclose(decay * 10_000 * trace.variance, 1, atol=2e-3)
    assert_allclose(decay * trace.ntk, trace.correlation, atol=2e-3)


def test_constants_with_curvature():
    assert_allclose(critical_constants(CURVED), (1, 1 - 0.75 * 0.81, 0.9), rtol=1e-8)
    assert_allclose(critical_constants("gelu"), (2, -6 / np.pi, (8 / np.pi) ** 0.5), rtol=1e-8)


def test_sine_obeys_its_exact_identity():
    trace = propagate(PAIR, range(1001), "sin", w_std=1)
    assert_allclose(1 - trace.ntk[:, 0, 0], 0.5 * trace.jacobian[:, 0, 0], atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("activation", "w_std", "b_std"),
    [
        ("tanh", 1.0, None),
        (CURVED, 1.0, None),
        ("relu", 2**0.5, None),
        ("erf", 1.2337, 0.3),
        ("erf", 0.88, None),
        ("erf", 0.9, 0.3),
        ("sin", 1.2, None),
    ],
)
def test_trace_equals_the_network_taken_layer_by_layer(activation, w_std, b_std):
    x = np.array([[1, 0], [0.6, 0.8], [0.6, 0.8], [-2, 0], [0, 0]])
    trace = propagate(x, [0, 3, 300], activation, w_std=w_std, b_std=b_std)
    for depth, nngp, theta in zip(trace.depths, trace.nngp, trace.ntk, strict=True):
        expected = ntk.mlp(depth, activation, w_std=w_std, b_std=b_std).kernels(x)
        assert_allclose(nngp, expected.nngp, atol=1e-9 * nngp.max(), rtol=0)
        assert_allclose(theta, expected.ntk, atol=1e-8 * theta.max(), rtol=0)


def test_a_deep_trace_needs_few_calls(monkeypatch):
    calls, expectations = [], ntk.Activation.expectations
    monkeypatch.setattr(
        ntk.Activation, "expectations", lambda *args: calls.append(1) or expectations(*args)
    )
    trace = propagate(PAIR, 100_000, "tanh", w_std=1)
    assert len(calls) < 2000
    assert_allclose(2 * trace.ntk[0, 0, 0] - 1, 0.75 * np.log(1e5) / 1e5, rtol=0.1)


def test_relu_trace_follows_the_map_of_its_angle():
    angle, theta = math.acos(0.6), 0.6
    for _ in range(5000):
        slope = 1 - angle / math.pi
        # 1 - rho, in a form that keeps its digits at small angles.
        gap = 2 * math.sin(angle / 2) ** 2 - (math.sin(angle) - angle * math.cos(angle)) / math.pi
        angle, theta = 2 * math.asin(math.sqrt(gap / 2)), 1 - gap + slope * theta
    assert_allclose(propagate(PAIR, 5000, "relu", w_std=2**0.5).ntk[0, 0, 1], theta, rtol=1e-6)


def test_training_the_scaled_weights_divides_the_kernel_by_their_variance():
    phi, width = ntk.Activation("sin", a=3.0, b=0.5), 64
    x = np.full((1, width), 1.0)
    net = ntk.mlp(8, phi, w_std=2 / 3, parameterization="standard", width=width)
    # The standard parameterisation's gradients also lack the factor 1 / sqrt(fan-in).
    scaled = net.init((width,), width=width, weights="orthogonal", rng=0).ntk(x) / width
    assert_allclose(scaled, propagate(x, 8, phi, w_std=2 / 3).ntk[0] * 9 / 4, rtol=0.05)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: propagate(PAIR, [5, 2], "sin", w_std=1), "not increasing"),
        (lambda: propagate(PAIR, 1e3, "sin", w_std=1), "depths=1000.0"),
        (lambda: propagate(PAIR, -1, "sin", w_std=1), "depths=-1"),
        (lambda: propagate(np.ones((2, 2, 2)), 1, "sin", w_std=1), "flatten"),
        (lambda: propagate(PAIR, 5000, "sin", w_std=3), "overflow at depth"),
        (lambda: propagate(PAIR, 5000, "relu", w_std=3), "overflow at depth"),
        (lambda: propagate(PAIR, 5000, "erf", w_std=0.5).correlation, "no variance at depth 5000"),
        (lambda: propagate(np.ones((10**6, 1)), 1, "sin", w_std=1), "fewer inputs"),
        (lambda: variance_map("sin", -1, w_std=1), "variance has -1"),
        (lambda: correlation_map("sin", 2, 1, w_std=1), "correlation has 2"),
        (lambda: correlation_map("sin", 0, 1, w_std=0), "w_std=0"),
        (lambda: fixed_point("relu", w_std=2), "without bound"),
        (lambda: fixed_point("identity", w_std=1, b_std=1e-3), "without bound"),
        (lambda: fixed_point("relu", w_std=1, b_std=1e154), r"passes 1e\+300"),
        (lambda: fixed_point("relu", w_std=1, b_std=1e200), "b_std=1e.200 has a square"),
        (lambda: propagate(PAIR, 1, "sin", w_std=1e200), "w_std=1e.200 has a square"),
        (lambda: critical_line("relu", 0.1), "no critical point with b_std=0.1.*b_std=0 has one"),
        (lambda: critical_line(SOFTPLUS, 0), "with b_std=0,[^;]*; try a smooth, bounded one"),
        (lambda: critical_line(SOFTPLUS, 0.3), "with b_std=0.3,[^;]*; try a smooth, bounded one"),
        (lambda: critical_constants("relu"), "not smooth"),
        (lambda: critical_constants(SIGMOID), "value 0.5"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError, OverflowError), match=message):
        call()
