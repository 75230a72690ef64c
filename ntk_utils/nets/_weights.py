"""Draw the weights of a finite network, and see that each will have a gradient."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._machine import require_memory
from ntk_utils.nets.blocks import Residual
from ntk_utils.nets.conv import Conv
from ntk_utils.nets.dense import Dense
from ntk_utils.nets.gradients import AffineGradient
from ntk_utils.nets.layer import Layer, Shape, forward_stack


@dataclass
class WeightSource:
    """Draws one parameter array after another, and stops before they fill the memory."""

    rng: np.random.Generator
    orthogonal: bool
    dtype: np.dtype[Any]
    held: int = 0

    def __call__(self, shape: Shape) -> Array:
        factorised = self.orthogonal and len(shape) > 1
        # A QR factorisation holds four copies, and rounding to float32 half of one more.
        entry_bytes = 32 if factorised else 8 if self.dtype == np.float64 else 12
        require_memory(
            self.held + entry_bytes * math.prod(shape),
            f"The network, up to its weights of shape {shape},",
            "Lower the width or the depth.",
        )
        self.held += self.dtype.itemsize * math.prod(shape)
        values = self.rng.standard_normal(shape)
        if factorised:
            matrix = values.reshape(-1, shape[-1])
            tall = len(matrix) >= shape[-1]
            q, r = np.linalg.qr(matrix if tall else matrix.T)
            # LAPACK's choice of signs is not uniform.
            q *= np.copysign(math.sqrt(len(q)), np.diag(r))
            values = (q if tall else q.T).reshape(shape)
        return np.ascontiguousarray(values, dtype=self.dtype)


def require_gradients(layers: Sequence[Layer], params: Sequence[Array], shape: Shape) -> None:
    """Pass one example through a reader's layers: a missing gradient would shrink the kernel."""
    weighted = [inner for layer in layers for inner in layer.walk() if inner.array_count]
    if all(type(layer) in (Dense, Conv, Residual) for layer in weighted):
        return
    with np.errstate(all="ignore"):
        output, trace = forward_stack(layers, params, np.ones((1, *shape), params[0].dtype))
        signal = np.ones_like(output)[None]
        for layer, (own, saved) in zip(layers[::-1], trace[::-1], strict=True):
            signal, gradients = layer.backward(own, saved, signal)
            _require_cover(layer, own, gradients)


def _require_cover(layer: Layer, params: Sequence[Array], gradients: object) -> None:
    remedy = (
        "Return a list with one ntk_utils.nets.AffineGradient for each matrix of weights and its "
        "biases, in the order of initialize; keep fixed arrays as attributes of the layer."
    )
    if not isinstance(gradients, list) or not all(
        isinstance(gradient, AffineGradient) for gradient in gradients
    ):
        raise TypeError(f"The backward of {layer!r} returns gradients of another type. {remedy}")
    sizes = [array.size for array in params]
    covered = [part.size for gradient in gradients for part in gradient.total()]
    if covered != sizes:
        raise ValueError(
            f"{layer!r} has parameter arrays of sizes {sizes}, but its backward returns "
            f"gradients of sizes {covered}. {remedy}"
        )
