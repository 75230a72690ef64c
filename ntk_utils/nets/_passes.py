"""Forward and backward passes of a plain, a linearised or a centred network."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._machine import require_memory
from ntk_utils.nets.affine import Affine
from ntk_utils.nets.gradients import AffineGradient, jacobian_product
from ntk_utils.nets.layer import Layer, Shape, backward_stack, forward_stack


@dataclass
class Pullback:
    """What a forward pass on ``x`` kept, from which any number of backward passes can start."""

    layers: Sequence[Layer]
    params: Sequence[Array]
    x: Array
    outputs: int
    trace: Sequence[tuple[Sequence[Array], Any]]

    def __call__(self, signal: Array) -> list[AffineGradient]:
        """Take signals (k, examples, outputs) at the output to each layer's gradients."""
        first = self.layers[0]
        if not isinstance(first, Affine):
            return backward_stack(self.layers, self.trace, signal)[1]
        signal, later = backward_stack(self.layers[1:], self.trace[1:], signal)
        return [first.gradient(self.trace[0][1], signal), *later]

    def along(self, directions: Array) -> list[AffineGradient]:
        """The gradients of the output's component along each row of ``directions``."""
        return self(np.repeat(directions[:, None], len(self.x), axis=1))

    def per_output(self, chosen: slice = slice(None)) -> list[AffineGradient]:
        """The gradients of each of some consecutive outputs."""
        start, stop, _ = chosen.indices(self.outputs)
        units = sum(_positions(w, self.x.shape[1:]) * w.shape[-1] for w in _weights(self.params))
        require_memory(
            (stop - start) * (len(self.x) + 1) * units * self.x.itemsize,
            f"Keeping the gradients of {stop - start:,} outputs on {len(self.x):,} examples",
            "Pass fewer rows at a time, or use fewer outputs.",
        )
        return self.along(np.eye(stop - start, self.outputs, start, self.x.dtype))


# Takes parameters to the outputs on some fixed examples, and to the pullback there.
Evaluator = Callable[[Sequence[Array]], tuple[Array, Pullback]]


def plain(layers: Sequence[Layer], x: Array, kept_per_example: int) -> Evaluator:
    require_memory(
        len(x) * kept_per_example * x.itemsize,
        f"A backward pass over {len(x):,} examples",
        "Pass fewer rows at a time, or train with batch_size.",
    )

    def evaluate(params: Sequence[Array]) -> tuple[Array, Pullback]:
        outputs, trace = forward_stack(layers, params, x)
        return outputs, Pullback(layers, params, x, outputs.shape[1], trace)

    return evaluate


def linearised(inner: Evaluator, origin: Sequence[Array]) -> Evaluator:
    start, pullback = inner(origin)
    gradients = pullback.per_output()

    def evaluate(params: Sequence[Array]) -> tuple[Array, Pullback]:
        change = [now - then for now, then in zip(params, origin, strict=True)]
        return start + jacobian_product(gradients, change), pullback

    return evaluate


def centred(inner: Evaluator, start: Array, alpha: float) -> Evaluator:
    def evaluate(params: Sequence[Array]) -> tuple[Array, Pullback]:
        outputs, pullback = inner(params)
        return alpha * (outputs - start), pullback

    return evaluate


def kept_entries(params: Sequence[Array], input_shape: Shape) -> int:
    """About how many numbers a forward pass holds for one example."""
    return sum(
        _positions(w, input_shape) * (math.prod(w.shape[:-1]) + w.shape[-1])
        for w in _weights(params)
    )


def _weights(params: Sequence[Array]) -> list[Array]:
    return [array for array in params if array.ndim > 1]


def _positions(weights: Array, input_shape: Shape) -> int:
    return math.prod(input_shape[:-1]) if weights.ndim == 4 else 1
