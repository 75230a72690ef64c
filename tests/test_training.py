"""Training against closed forms and against update rules written out with the Jacobian."""

import pickle
import warnings

import numpy as np
import pytest
from reference_cases import assert_close

import ntk_utils as ntk

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((12, 3)), RNG.standard_normal((12, 2))
MODEL = ntk.mlp(2, "erf", b_std=0.2).init(3, width=16, outputs=2, rng=RNG)


def flat(model):
    return np.concatenate([array.ravel() for array in model.params])


def at(theta):
    parts = np.split(theta, np.cumsum([array.size for array in MODEL.params])[:-1])
    return MODEL.with_params([p.reshape(a.shape) for p, a in zip(parts, MODEL.params, strict=True)])


def gradient(theta):
    model = at(theta)
    return np.einsum("nc,ncp->p", model(X) - Y, model.jacobian(X))


def full_kernel(model, x):
    return model.ntk_blocks(x).transpose(0, 2, 1, 3).reshape(len(x) * model.outputs, -1)


@pytest.mark.parametrize(("optimizer", "beta"), [("gd", 0.0), ("momentum", 0.7)])
def test_descent_with_decay_and_schedule(optimizer, beta):
    theta, velocity = flat(MODEL), 0.0
    for step in range(6):
        rate, decay = 0.01 * (1 + np.cos(np.pi * step / 6)) / 2, 0.5 * (step < 3)
        velocity = beta * velocity + rate * (gradient(theta) + decay * theta)
        theta = theta - velocity
    options = {"schedule": "cosine", "weight_decay": lambda step: 0.5 * (step < 3)}
    trained, _ = ntk.train(
        MODEL, X, Y, steps=6, learning_rate=0.01, optimizer=optimizer, momentum=0.7, **options
    )
    assert_close(flat(trained), theta, 1e-13)


def test_adam_with_decoupled_decay():
    theta, mean, square = flat(MODEL), 0.0, 0.0
    for count in range(1, 6):
        g = gradient(theta)
        mean, square = 0.9 * mean + 0.1 * g, 0.999 * square + 0.001 * g**2
        direction = mean / (1 - 0.9**count) / (np.sqrt(square / (1 - 0.999**count)) + 1e-8)
        theta = theta - 0.01 * (direction + 0.1 * theta)
    trained, _ = ntk.train(
        MODEL, X, Y, steps=5, learning_rate=0.01, optimizer="adam", weight_decay=0.1
    )
    assert_close(flat(trained), theta, 1e-12)


def test_the_linearised_model_follows_its_kernel():
    contraction = np.linalg.matrix_power(np.eye(24) - 0.01 * full_kernel(MODEL, X), 30)
    expected = Y + (contraction @ (MODEL(X) - Y).ravel()).reshape(Y.shape)
    trained, history = ntk.train(MODEL.linearize(), X, Y, steps=30, learning_rate=0.01)
    assert_close(trained(X), expected, 1e-12)
    assert history.loss[-1] == pytest.approx(np.square(expected - Y).sum() / 2)


def test_large_alpha_is_lazy_and_starts_from_zero():
    contraction = np.linalg.matrix_power(np.eye(24) - 0.01 * full_kernel(MODEL, X), 30)
    lazy = Y - (contraction @ Y.ravel()).reshape(Y.shape)
    gaps = []
    for alpha in (1e2, 1e4):
        trained, history = ntk.train(MODEL, X, Y, steps=30, learning_rate=0.01, alpha=alpha)
        assert not history.outputs(X)[0].any()
        gaps.append(np.abs(trained(X) - lazy).max())
    assert gaps[0] / gaps[1] == pytest.approx(100, rel=0.05)


def final_loss(dtype, alpha, optimizer="gd"):
    model = ntk.mlp(1).init(3, width=64, outputs=2, rng=0, dtype=dtype)
    options = {"steps": 100, "learning_rate": 0.01, "alpha": alpha, "optimizer": optimizer}
    return ntk.train(model, X, Y, **options)[1].loss[-1]


@pytest.mark.parametrize("optimizer", ["gd", "momentum"])
@pytest.mark.parametrize(
    ("dtype", "alpha", "remedy"),
    [("float32", 1e6, "float64"), ("float32", 1e12, "float64"), ("float64", 1e15, "Lower alpha")],
)
def test_a_run_stalled_by_rounding_warns(dtype, alpha, remedy, optimizer):
    with pytest.warns(ntk.AccuracyWarning, match=f"stalled.*{remedy}") as caught:
        stalled = final_loss(dtype, alpha, optimizer)
    assert [warning.filename for warning in caught] == [__file__]
    assert stalled > 1.1 * final_loss("float64", 1e6, optimizer)


@pytest.mark.parametrize(("optimizer", "rate"), [("gd", 2e-6), ("adam", 2.9e-5)])
def test_many_steps_too_short_for_float32_warn(optimizer, rate):
    model = ntk.mlp(0).init(1, rng=0, dtype="float32").with_params([[[1000.0]]])
    with pytest.warns(ntk.AccuracyWarning, match="Raise the learning rate"):
        trained, _ = ntk.train(
            model, [[1.0]], [1404.0], steps=20_000, learning_rate=rate, optimizer=optimizer
        )
    assert trained.params[0] == 1000


def test_runs_that_rounding_does_not_spoil_are_quiet():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert final_loss("float32", 100) == pytest.approx(final_loss("float64", 100), rel=1e-2)
        # One converges to a loss of zero and one to least squares, where each is then resumed.
        for rows in (2, 12):
            model = ntk.mlp(0).init(3, outputs=2, rng=0, dtype="float32")
            for _ in range(2):
                model, _ = ntk.train(model, X[:rows], Y[:rows], steps=3000, learning_rate=0.05)
            best = X[:rows] @ np.linalg.lstsq(X[:rows], Y[:rows], rcond=None)[0]
            assert_close(model(X[:rows]), best, 1e-3)


@pytest.mark.filterwarnings("error")
def test_rounding_errors_in_long_steps_are_no_stall():
    net = ntk.mlp(4, b_std=0.5, parameterization="standard", width=32)
    for seed in range(4):
        model = net.init(3, outputs=2, rng=seed, dtype="float32")
        options = {"optimizer": "adam", "learning_rate": 0.01, "schedule": "cosine"}
        _, history = ntk.train(model, X, Y, steps=60, **options)
        assert history.loss[-1] < 0.05 * history.loss[0]


def test_training_can_be_resumed():
    options = {"learning_rate": 0.01, "alpha": 0.3}
    halfway, _ = ntk.train(MODEL, X, Y, steps=4, **options)
    resumed, _ = ntk.train(halfway, X, Y, steps=4, learning_rate=0.01)
    assert_close(resumed(X), ntk.train(MODEL, X, Y, steps=8, **options)[0](X), 1e-13)
    with pytest.raises(ValueError, match="leave alpha out"):
        ntk.train(halfway, X, Y, steps=1, learning_rate=0.01, alpha=2)


def test_one_pass_of_small_batches_adds_up_to_the_full_gradient():
    trained, _ = ntk.train(MODEL, X, Y, steps=3, learning_rate=1e-8, batch_size=4, rng=0)
    assert_close((flat(MODEL) - flat(trained)) / 3e-8, gradient(flat(MODEL)), 1e-5)


def test_history():
    before = flat(MODEL)
    trained, history = ntk.train(MODEL, X, Y, steps=10, learning_rate=0.01, snapshots=4)
    assert history.steps.tolist() == [0, 4, 8, 10]
    assert history.times == pytest.approx([0, 0.04, 0.08, 0.1])
    losses = np.square(history.outputs(X) - Y).sum(axis=(1, 2)) / 2
    assert history.loss[history.steps] == pytest.approx(losses)
    assert_close(history.kernels(X)[[0, -1]], [MODEL.ntk(X), trained.ntk(X)], 1e-15)
    assert np.array_equal(flat(MODEL), before)
    same, chosen = ntk.train(MODEL, X, Y, steps=10, learning_rate=0.01, snapshots=[4])
    assert np.array_equal(chosen.outputs(X)[0], history.outputs(X)[1])
    assert np.array_equal(same(X), trained(X))


@pytest.mark.parametrize("copies", [1, 4])
@pytest.mark.parametrize(("optimizer", "factor"), [("gd", 2.0), ("momentum", 3.8)])
def test_divergence_names_the_step_and_the_stable_rate(copies, optimizer, factor):
    x, y, linear = np.tile(X, (copies, 1)), np.tile(Y, (copies, 1)), MODEL.linearize()
    limit = factor / np.linalg.eigvalsh(full_kernel(MODEL, x))[-1]
    _, history = ntk.train(linear, x, y, steps=300, learning_rate=0.95 * limit, optimizer=optimizer)
    assert history.loss[-1] < history.loss[0]
    with pytest.raises(ntk.DivergenceError, match=rf"step \d+ .* {limit:.4g}") as caught:
        ntk.train(linear, x, y, steps=300, learning_rate=1.05 * limit, optimizer=optimizer)
    assert pickle.loads(pickle.dumps(caught.value)).stable_learning_rate == pytest.approx(limit)


def test_divergence_names_the_scheduled_rate():
    with pytest.raises(ntk.DivergenceError, match=r"learning_rate=10\..*Lower it below"):
        ntk.train(MODEL.linearize(), X, Y, steps=99, learning_rate=0.01, schedule=lambda step: 1000)


def test_divergence_with_a_kernel_of_zeros():
    model, x = ntk.mlp(1).init(3, width=4, rng=0), np.zeros((99, 3))
    with pytest.raises(ntk.DivergenceError, match="weight decay"):
        ntk.train(model, x, np.ones(99), steps=900, learning_rate=1.0, weight_decay=9.0)


def test_an_outlier_in_a_later_batch_is_not_divergence():
    model, x = ntk.mlp(0).init(3, outputs=2, rng=0), X.copy()
    x[0] *= 1e7
    _, history = ntk.train(model, x, Y, steps=12, learning_rate=1e-17, batch_size=1, rng=0)
    assert history.loss.max() > 1e10 * history.loss[0]


def test_progress(capsys):
    ntk.train(MODEL, X, Y, steps=3, learning_rate=0.01, progress=True)
    assert "training steps" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": Y[:5]}, "5 rows but x has 12"),
        ({"y": Y[:, 0]}, r"init\(outputs=1\)"),
        ({"model": ntk.mlp(1)}, "Network.init"),
        ({"steps": -1}, "steps=-1"),
        ({"learning_rate": 0}, "learning_rate=0"),
        ({"optimizer": "lbfgs"}, "'adam'"),
        ({"momentum": 1.0}, "below 1"),
        ({"batch_size": 4}, "pass rng"),
        ({"schedule": lambda step: float("nan")}, r"schedule\(0\)"),
        ({"snapshots": [9]}, "from 0 to steps=2"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ntk.train(**{"model": MODEL, "x": X, "y": Y, "steps": 2, "learning_rate": 0.01, **options})
