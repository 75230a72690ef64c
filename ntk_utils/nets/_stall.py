"""Notice when the steps of training are too small for the parameters' type to record."""

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._warn import warn_caller
from ntk_utils.nets._accuracy import AccuracyWarning
from ntk_utils.nets.optimizers import Update

# Of the final loss.
_TOLERATED_SHARE = 0.1
# Any run stalls in the end. A loss within this many rounding errors of its scale has converged.
_CONVERGED = 100


class StallWatch:
    """An update rule that also estimates how much loss rounding kept it from removing."""

    def __init__(self, update: Update, steps: int) -> None:
        self._update, self._steps = update, steps
        self._count, self._forgone = 0, 0.0

    def __call__(self, params: Array, gradient: Array, rate: float, decay: float) -> None:
        self._count += 1
        # Only steps 1, 2, 4, ... are measured, and each stands for those up to the next.
        if self._count.bit_count() > 1:
            self._update(params, gradient, rate, decay)
            return
        lost, slope = -params, gradient.copy()
        intended = self._update(params, gradient, rate, decay)
        lost += params
        lost += intended
        stands_for = min(self._count, self._steps + 1 - self._count)
        self._forgone += stands_for * float(np.einsum("i,i", slope, lost, dtype=np.float64))

    def report(self, losses: Array, targets: Array, alpha: float | None) -> None:
        scale = losses[0] + np.square(targets, dtype=np.float64).sum()
        if losses[-1] <= _CONVERGED * float(np.finfo(targets.dtype).eps) * scale:
            return
        # The gradient is that of the loss over alpha².
        forgone = self._forgone if alpha is None else self._forgone * alpha * alpha
        if forgone > _TOLERATED_SHARE * losses[-1]:
            remedy = "Raise the learning rate" if alpha is None else f"Lower alpha={alpha:g}"
            if targets.dtype == np.float32:
                remedy += ", or make the network with init(dtype='float64')"
            warn_caller(
                f"Training stalled at a loss of {losses[-1]:.3g}: its steps are so small that much "
                f"of them is lost in rounding the parameters to {targets.dtype}. {remedy}.",
                AccuracyWarning,
            )
