"""A small object of every public kind, and what can be asked of it."""

import functools
import pathlib
import tempfile

import numpy as np

import ntk_utils as ntk
from ntk_utils import data, display, theory
from ntk_utils.sklearn import NTKClassifier, NTKRegressor

# Made by formula, since a generator's stream may differ between versions of NumPy.
_VALUES = np.sin(np.arange(1.0, 400) ** 2)
X, X_TEST = _VALUES[:36].reshape(12, 3), _VALUES[36:48].reshape(4, 3)
Y, Y_PAIR = _VALUES[48:60], _VALUES[60:84].reshape(12, 2)
IMAGES = _VALUES[100:196].reshape(3, 4, 4, 2)
REPEATED = np.concatenate([X[:10], X[:2]])
NET = ntk.mlp(2, b_std=0.1)


def build():
    return _networks() | _predictors() | _estimators() | _theory() | _tables() | _displays()


def _networks():
    block = ntk.Residual(ntk.LayerNorm(), ntk.Activation("leaky_relu", alpha=0.1), ntk.Dense())
    conv = ntk.Conv(3, size=(2, 3), padding="circular", b_std=0.2), ntk.Activation("erf")
    pooled = ntk.Network(*conv, ntk.GlobalAvgPool(), ntk.Dense())
    model = NET.init(3, width=5, outputs=2, rng=0)
    lazy, history = ntk.train(model, X, Y_PAIR, steps=4, learning_rate=0.01, alpha=3.0)
    try:
        ntk.train(model, X, Y_PAIR, steps=50, learning_rate=50.0)
    except ntk.DivergenceError as error:
        divergence = error
    try:
        ntk.KernelRidge(NET.ntk, ridge=1, solver="cholesky", memory=10).fit(X, Y)
    except MemoryError as error:
        refusal = error
    return {
        "network": NET,
        "network-residual": ntk.Network(ntk.Dense(), block, ntk.Dense()),
        "network-standard": ntk.mlp(1, "tanh", parameterization="standard", width=7),
        "network-own-activation": ntk.mlp(1, ntk.Activation(np.sin, np.cos)),
        "images-pooled": pooled,
        "images-flattened": ntk.Network(*conv, ntk.Flatten(), ntk.Dense()),
        "kernels": NET.kernels(X),
        "finite": model,
        "finite-linearised": ntk.train(model.linearize(), X, Y_PAIR, steps=3, learning_rate=0.01)[
            0
        ],
        "finite-centred": lazy,
        "finite-float32": NET.init(3, width=5, rng=0, dtype="float32"),
        "finite-images": pooled.init((4, 4, 2), rng=0),
        "history": history,
        "error-divergence": divergence,
        "error-too-large": refusal,
        "error-claim": display.ClaimError("A claim failed."),
        "warning-accuracy": ntk.AccuracyWarning("A series fell short."),
        "warning-convergence": ntk.ConvergenceWarning("A solver fell short."),
    }


def _predictors():
    ridge, model = ntk.KernelRidge, NET.init(3, width=5, outputs=2, rng=0)
    read = ntk.gradient_flow(NET, X, Y, X_TEST, [1.0, np.inf], kernel="nngp", ridge=0.1)
    assert read.mean.size and read.var.size
    return {
        "ridge-unfitted": ridge(NET.ntk, ridge=0.1, memory="1GB", n_jobs=1),
        "ridge-cholesky": ridge(NET.ntk, ridge=0.1).fit(X, Y_PAIR),
        "ridge-singular": ridge(NET.ntk, ridge=0).fit(REPEATED, Y),
        "ridge-cg": ridge(NET.nngp, ridge=0.1, solver="cg", tolerance=1e-12).fit(X, Y),
        "ridge-nystrom": ridge(NET.ntk, ridge=0.1, solver="nystrom", rank=6).fit(X, Y),
        "ridge-precomputed": ridge("precomputed", ridge=0.1).fit(NET.ntk(X), Y),
        "ridge-partial": ridge(functools.partial(NET.ntk, n_jobs=1), ridge=0.1).fit(X, Y),
        "ridge-empirical": ridge(model.ntk, ridge=0.1).fit(X, Y),
        "ridge-own-kernel": ridge(np.inner, ridge=0.1).fit(X, Y),
        "path": ntk.ridge_path(NET.ntk(X), Y, [0.0, 0.1, 1.0]),
        "flow": ntk.gradient_flow(NET, X, Y_PAIR, X_TEST, [0.5, np.inf]),
        "flow-already-read": read,
        "flow-singular": ntk.gradient_flow(NET, REPEATED, Y, X_TEST, 9, learning_rate=0.01),
        "flow-finite": ntk.gradient_flow(model, X, Y_PAIR, X_TEST, 0.5),
        "flow-own-kernel": ntk.gradient_flow(np.inner, X, Y, X_TEST, 0.5),
        "features": ntk.TangentFeatures(NET, 3, width=4, rng=0),
    }


def _estimators():
    return {
        "estimator-unfitted": NTKRegressor(2, ridge=0.5),
        "regressor": NTKRegressor().fit(X, Y + 5),
        "regressor-network": NTKRegressor(network=NET, ridge=0.1).fit(X, Y_PAIR),
        "classifier": NTKClassifier().fit(X, list("abc") * 4),
        "classifier-binary": NTKClassifier(ridge=0.1).fit(X, Y > 0),
    }


def _theory():
    linear = theory.NetworkPosterior(X, Y, width=6, gamma=2, ridge=1)
    erf = theory.NetworkPosterior(X, Y, width=6, gamma=2, ridge=1, activation="erf")
    solutions = {
        f"solution-{method}": theory.kernel_theory(linear, method)
        for method in ("nngp", "tree", "exact")
    }
    return solutions | {
        "posterior": linear,
        "variational": theory.variational_gaussian(erf),
        "chain": theory.gibbs_sample(linear, X_TEST, draws=20, warmup=5, rng=0),
        "trace": theory.propagate(X[:3], [0, 4], "tanh", w_std=1.0),
        "fixed-point": theory.fixed_point("erf", w_std=2.0, b_std=0.3),
        "critical-constants": theory.critical_constants("erf"),
        "derivative-coefficients": theory.derivative_coefficients("relu"),
        "spectrum": theory.circle_spectrum(NET.ntk, 3),
        "law": theory.MarchenkoPastur(2.0, population=[0.0, 1.0, 3.0], weights=[2, 1, 1]),
    }


def _tables():
    rows = [
        f"{_VALUES[i]:.3f},{'ab'[i % 2]},2020-01-{1 + i % 28:02},{i * i % 23}" for i in range(32)
    ]
    with tempfile.TemporaryDirectory() as folder:
        file = pathlib.Path(folder, "trial.csv")
        file.write_text("\n".join(["A title", "", "dose,group,day,result", *rows]))
        table = data.read_table(file)
    images = np.arange(8, dtype=np.uint8).reshape(2, 2, 2)
    return {
        "table": table,
        "table-problem": data.make_problem(table, "result"),
        "image-splits": data.images.ImageSplits(images, np.arange(2), images, np.arange(2)),
    }


def _displays():
    report = display.Report("Rents <2024>")
    report.heading("Inputs")
    report.text("Column <b> was left out.")
    report.answer("No.", "The kernel does as well.")
    return {
        "report": report,
        "claims": display.Claims("01-definition", {"width": 8}, width=8),
        "colors": display.COLORS,
    }


def ask(name, thing):
    """Use an object as its owner would, and return the answers as numbers, text and lists."""
    return _plain(
        _QUESTIONS[max((key for key in _QUESTIONS if name.startswith(key)), key=len)](thing)
    )


def _attributes(thing, names):
    return {name: getattr(thing, name) for name in names.split()}


def _ask_finite(model, x=X_TEST):
    zeros = np.zeros((len(x), model.outputs))
    trained, _ = ntk.train(model, x, zeros, steps=2, learning_rate=0.01)
    return [model(x), model.ntk(x), model.ntk_by_layer(x), model.params[0], trained(x)]


def _ask_ridge(fit):
    precomputed = fit.kernel == "precomputed"
    x = NET.ntk(X_TEST, X) if precomputed else X_TEST
    answers = _attributes(fit, "coefficients_ solver_ iterations_ stored_share_ ridge")
    answers["predictions"] = fit.predict(x)
    if fit.solver_ == "cholesky":
        prior = NET.diagonal(X_TEST).ntk if precomputed else None
        answers["variance"] = fit.variance(x, prior=prior)
        answers["effective dimension"] = fit.effective_dimension()
        answers["likelihood"] = fit.negative_log_likelihood() if fit.ridge else None
    answers["fitted again"] = fit.fit(NET.ntk(X) if precomputed else X, Y).predict(x)
    return answers


def _ask_problem(problem):
    encoded = problem.encoder().fit_transform(problem.x)
    return [_attributes(problem, "x y target task columns notes"), encoded]


def _ask_solution(solution):
    answers = [solution.predict(X_TEST), solution.adapted_kernel(X_TEST)]
    return [*answers, solution.weight_covariance(), solution.train, solution.dual]


def _ask_claims(claims):
    try:
        claims.check("It is small.", quantity="size", measured=2.0, below=1.0)
    except display.ClaimError as error:
        return str(error)


_QUESTIONS = {
    "network": lambda net: [net.kernels(X_TEST, X[:2]), net.diagonal(X_TEST), len(net.layers)],
    "images": lambda net: net.kernels(IMAGES),
    "kernels": lambda pair: _attributes(pair, "nngp ntk"),
    "finite": _ask_finite,
    "finite-images": lambda model: _ask_finite(model, IMAGES),
    "history": lambda run: [_attributes(run, "loss steps times"), run.outputs(X_TEST)],
    "error": str,
    "error-divergence": lambda error: _attributes(error, "args step stable_learning_rate"),
    "warning": str,
    "ridge": _ask_ridge,
    "ridge-unfitted": lambda fit: fit.fit(X, Y).predict(X_TEST),
    "path": lambda path: [
        _attributes(path, "loo_predictions loo_error effective_dimension eigenvalues best_ridge"),
        path.predict(NET.ntk(X_TEST, X)),
    ],
    "flow": lambda flow: _attributes(flow, "mean var cov"),
    "flow-finite": lambda flow: flow.mean,
    "flow-own-kernel": lambda flow: flow.mean,
    "features": lambda features: [features.size, features(X_TEST)],
    "estimator-unfitted": lambda model: model.fit(X, Y).predict(X_TEST),
    "regressor": lambda model: [model.predict(X_TEST), _attributes(model, "ridge_ intercept_")],
    "classifier": lambda model: [model.predict(X_TEST), model.decision_function(X_TEST)],
    "solution": lambda solution: [_ask_solution(solution), solution.scale, solution.method],
    "variational": _ask_solution,
    "posterior": lambda posterior: [
        posterior.nngp(X_TEST),
        theory.kernel_theory(posterior.with_gamma(1), "tree").train,
    ],
    "chain": lambda chain: _attributes(chain, "train test scale weights effective_sample_size"),
    "trace": lambda trace: _attributes(trace, "depths ntk jacobian variance correlation"),
    "fixed-point": tuple,
    "critical-constants": tuple,
    "derivative-coefficients": tuple,
    "spectrum": tuple,
    "law": lambda law: [_attributes(law, "mean variance atom edges"), law.cdf([0.5, 4.0])],
    "table": lambda table: [
        _attributes(table, "name frame readings unusable notes"),
        data.make_problem(table, "result").y,
    ],
    "table-problem": _ask_problem,
    "image-splits": tuple,
    "report": lambda report: [word in report.html() for word in ("&lt;2024", "Inputs", "No.")],
    "claims": _ask_claims,
    "colors": lambda colors: _attributes(colors, "theory measured ntk nngp network baseline cycle"),
}


def _plain(value):
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | frozenset):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if type(value).__name__ == "DataFrame":
        return value.astype(str).to_dict("list")
    return value
