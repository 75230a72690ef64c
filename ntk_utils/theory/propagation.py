"""Follow a few inputs through a very deep, infinitely wide network, one layer at a time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ntk_utils._checks import Array, as_count, as_inputs
from ntk_utils._linalg import inner_products
from ntk_utils._machine import require_memory
from ntk_utils.nets import Activation
from ntk_utils.theory._activation import as_activation, bias_variance, squared_scale
from ntk_utils.theory._leaps import iterate

_FAINTEST = 1e-290


@dataclass(frozen=True)
class Trace:
    r"""What :func:`propagate` recorded. Each kernel has shape ``(len(depths), n, n)``.

    Attributes
    ----------
    depths : array of int
        The numbers of hidden layers.
    nngp, ntk : array
        :math:`\Sigma^\ell` and :math:`\Theta^\ell`.
    jacobian : array
        :math:`\dot\Sigma^1 \cdots \dot\Sigma^\ell`. Its diagonal is the mean squared singular
        value of :math:`\partial z^\ell / \partial z^0`.
    """

    depths: Array
    nngp: Array
    ntk: Array
    jacobian: Array

    @property
    def variance(self) -> Array:
        """The diagonal of ``nngp``, of shape ``(len(depths), n)``."""
        return np.diagonal(self.nngp, axis1=1, axis2=2)

    @property
    def correlation(self) -> Array:
        """``nngp`` scaled to a unit diagonal."""
        dead = np.argwhere(self.variance == 0)
        if len(dead):
            raise ValueError(
                f"Row {dead[0, 1]} of x has no variance at depth {self.depths[dead[0, 0]]}, so no "
                "correlation; drop zero rows, or use fewer layers or a larger w_std."
            )
        scale = np.sqrt(self.variance)
        return self.nngp / scale[:, :, None] / scale[:, None, :]


def propagate(
    x: ArrayLike,
    depths: ArrayLike,
    activation: str | Activation,
    *,
    w_std: float,
    b_std: float | None = None,
) -> Trace:
    r"""The kernels of ``mlp(depth, activation, ...)`` at many depths, in one pass.

    .. math::
        \Sigma^\ell = \sigma_w^2\,\mathbb E[\phi(u)\phi(v)] + \sigma_b^2, \qquad
        \Theta^\ell = \Sigma^\ell + \dot\Sigma^\ell\,\Theta^{\ell-1},

    from :math:`\Theta^0 = \Sigma^0 = \sigma_w^2\,x\cdot x'/d + \sigma_b^2`. This is the NTK
    parameterisation, with biases trained if there are any. Where the kernels change slowly, the
    expectations are interpolated between layers and spot-checked to :math:`10^{-11}`.

    Parameters
    ----------
    x : array of shape (n, d)
        The inputs. The cost is proportional to :math:`n^2` and to the largest depth.
    depths : int or increasing sequence of int
        The depths to record, such as ``range(101)`` or ``[10, 1000, 100_000]``.
    activation : str or Activation
        The activation.
    w_std, b_std : float
        The scales of the weights and the biases; ``b_std=None`` means no biases.

    Examples
    --------
    >>> trace = propagate([[1.0, 0.0], [0.6, 0.8]], [0, 1000], "sin", w_std=1.0)
    >>> trace.correlation[:, 0, 1].round(3)
    array([0.6  , 0.562])
    >>> trace.ntk[-1].round(2)
    array([[1.  , 0.56],
           [0.56, 1.  ]])
    """
    x, wanted, phi = as_inputs(x), _as_depths(depths), as_activation(activation)
    if x.ndim != 2:
        raise ValueError(f"x has shape {x.shape}; flatten each example with x.reshape(len(x), -1).")
    gain, bias = squared_scale(w_std, "w_std"), bias_variance(b_std)
    n = len(x)
    require_memory(
        8.0 * n * n * (4 * len(wanted) + 12),
        f"A trace of {n} inputs at {len(wanted)} depths",
        "Pass fewer inputs or record fewer depths.",
    )

    def layer(covariance: Array) -> tuple[Array, Array]:
        q = np.diagonal(covariance, axis1=-2, axis2=-1)
        values, slopes = phi.expectations(q[..., :, None], q[..., None, :], covariance)
        following = gain * values + bias
        # Subnormal numbers are too coarse to remain a covariance.
        if q.min() <= _FAINTEST:
            faint = np.diagonal(following, axis1=-2, axis2=-1) <= _FAINTEST
            following[faint[..., :, None] | faint[..., None, :]] = 0.0
        return following, gain * slopes

    recorded = np.empty((3, len(wanted), n, n))
    depth = 0
    try:
        with np.errstate(over="raise"):
            nngp = gain * inner_products(x) / x.shape[1] + bias
            ntk, jacobian = nngp, np.ones_like(nngp)
            layers = iterate(layer, nngp, int(wanted[-1]))
            for place, stop in enumerate(wanted.tolist()):
                while depth < stop:
                    depth += 1
                    nngp, slopes = next(layers)
                    ntk, jacobian = nngp + slopes * ntk, slopes * jacobian
                recorded[:, place] = nngp, ntk, jacobian
    except FloatingPointError as error:
        raise OverflowError(
            f"The kernels overflow at depth {depth} with w_std={w_std}; use fewer layers, "
            "smaller inputs, or a w_std nearer to critical_line(activation, b_std)."
        ) from error
    rows, columns = np.triu_indices(n, 1)
    recorded[:, :, columns, rows] = recorded[:, :, rows, columns]
    return Trace(wanted, *recorded)


def _as_depths(depths: ArrayLike) -> Array:
    if isinstance(depths, range):  # the one sequence that can be longer than the memory
        count = (depths.stop - depths.start) // depths.step
        require_memory(128 * count, f"A trace at depths={depths}", "Record fewer depths.")
    wanted = np.array([as_count(depth, "depths", minimum=0) for depth in np.ravel(depths).tolist()])
    if not wanted.size or np.any(np.diff(wanted) <= 0):
        raise ValueError(
            f"depths={np.array2string(wanted, threshold=8)} is empty or not increasing; pass "
            "distinct depths in order, such as np.unique(depths)."
        )
    return wanted
