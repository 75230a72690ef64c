"""The loss that training minimises."""

import numpy as np
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, as_targets
from ntk_utils.nets.finite import FiniteNetwork


def targets_for(model: FiniteNetwork, y: ArrayLike, rows: int) -> Array:
    targets = as_targets(y, rows, dtype=model.dtype).reshape(rows, -1)
    if targets.shape[1] != model.outputs:
        raise ValueError(
            f"y has {targets.shape[1]} columns but the network has {model.outputs} outputs; "
            f"make it with init(outputs={targets.shape[1]})."
        )
    return targets


def squared_loss(outputs: Array, targets: Array) -> tuple[float, Array]:
    """Half the sum of squared errors, in float64, and its gradient in the outputs."""
    residual = outputs - targets
    return np.square(residual, dtype=np.float64).sum() / 2, residual
