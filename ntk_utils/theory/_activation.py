"""Arguments shared by the theories that take an activation."""

import math

from ntk_utils._checks import as_number
from ntk_utils.nets import Activation


def as_activation(activation: str | Activation) -> Activation:
    if isinstance(activation, Activation):
        return activation
    if not isinstance(activation, str):
        raise TypeError(
            f"activation={activation!r} is not an activation; pass a name such as 'tanh', or "
            "Activation(function, derivative)."
        )
    return Activation(activation)


def bias_variance(b_std: float | None) -> float:
    return 0.0 if b_std is None else squared_scale(b_std, "b_std")


def squared_scale(value: float, name: str) -> float:
    scale = as_number(value, name, minimum=0)
    if scale * scale == math.inf:
        raise ValueError(f"{name}={value} has a square beyond float64; pass a smaller one.")
    return scale**2
