"""What one layer hands to the next at infinite width."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from ntk_utils._checks import Array
from ntk_utils.kernels._rounding import Shortfall

VarianceSource = Callable[[Array], tuple[Array, Array]]


@dataclass
class Covariance:
    """A tile of both kernels between two layers, which :meth:`Layer.kernel_map` updates.

    The last two axes run over pairs of inputs. For images, pixel axes come first:
    ``(height, width)`` when only same-pixel covariances are needed, and
    ``(height, width, height, width)`` when a layer mixes pixels.

    Attributes
    ----------
    nngp : ndarray
        The mean over units of ``h(x) * h(x')``. It may be changed in place.
    ntk : ndarray or None
        The tangent kernel of one unit; None when only the NNGP kernel was asked for.
    width : int or None
        The number of units, where it is known.
    """

    nngp: Array
    ntk: Array | None
    width: int | None
    _variance_source: VarianceSource = field(repr=False)
    _shortfalls: dict[Shortfall, float] = field(repr=False)
    # The indices of the pairs of equal inputs, whose kernels are exact; None if all are such.
    _equal: tuple[Array, Array] | None = field(default=None, repr=False)
    # False once the standard parameterisation has put factors of the width into the NTK.
    _ntk_sums_covariances: bool = field(default=True, repr=False)

    def variances(self) -> tuple[Array, Array]:
        """Return ``nngp(x, x)`` and ``nngp(x', x')``: read-only, and broadcastable to ``nngp``."""
        first, second = self._variance_source(self.nngp)
        if self.nngp.ndim == 6:
            return first[:, :, None, None], second[None, None]
        return first, second

    def apply(self, linear_map: Callable[[Array], Array]) -> None:
        """Replace each kernel by ``linear_map(kernel)``, as a fixed linear layer does."""
        self.nngp = linear_map(self.nngp)
        if self.ntk is not None:
            self.ntk = linear_map(self.ntk)

    def copy(self) -> "Covariance":
        """Return kernels that a branch can change without touching these."""
        twin = replace(self)
        twin.apply(np.copy)
        return twin

    def note_shortfall(self, subject: Shortfall, error: float) -> None:
        """Record a missed accuracy, so that the whole computation warns of it once."""
        self._shortfalls[subject] = max(error, self._shortfalls.get(subject, 0.0))


class KernelMap(Protocol):
    def kernel_map(self, k: Covariance) -> None: ...


def same_pixel(kernel: Array) -> Array:
    """The entries of a tile that pair each pixel with itself."""
    return np.einsum("hwhwij->hwij", kernel) if kernel.ndim == 6 else kernel
