"""The random weights of a finite network."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntk_utils._checks import Array
from ntk_utils._machine import require_memory
from ntk_utils.nets.layer import Shape


@dataclass
class WeightSource:
    """Draws one parameter array after another, and stops before they fill the memory."""

    rng: np.random.Generator
    orthogonal: bool
    dtype: np.dtype[Any]
    held: int = 0

    def __call__(self, shape: Shape) -> Array:
        require_memory(
            self.held + 8 * math.prod(shape),
            f"The network, up to its weights of shape {shape},",
            "Lower the width or the depth.",
        )
        self.held += self.dtype.itemsize * math.prod(shape)
        values = self.rng.standard_normal(shape)
        if self.orthogonal and len(shape) > 1:
            matrix = values.reshape(-1, shape[-1])
            tall = len(matrix) >= shape[-1]
            q, r = np.linalg.qr(matrix if tall else matrix.T)
            # LAPACK's choice of signs is not uniform.
            q *= np.copysign(math.sqrt(len(q)), np.diag(r))
            values = (q if tall else q.T).reshape(shape)
        return np.ascontiguousarray(values, dtype=self.dtype)
