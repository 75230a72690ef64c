"""The maps that one layer applies to a variance and a correlation, and where they are critical."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev
from numpy.typing import ArrayLike
from scipy.optimize import brentq

from ntk_utils._checks import Array, as_number, as_real
from ntk_utils.kernels import hermite
from ntk_utils.nets import Activation
from ntk_utils.theory._activation import as_activation, bias_variance, squared_scale

# Stands in for variance 0, where an activation with a kink has no slope.
_VANISHING = 1e-30
_SMALLEST, _LARGEST = 1e-9, 1e300
# A search gives up at this multiple of the variances that its arguments set.
_REACH = 1e12
_ROUNDING = 1e-12
_NOISE = 4e-15


class FixedPoint(NamedTuple):
    r"""Where a deep network settles.

    Attributes
    ----------
    variance : float
        The limit :math:`q^*`.
    correlation : float or None
        The limit :math:`\rho^*` for distinct, non-opposite inputs. None if the variance dies or
        the map is the identity, for then the limit can depend on the inputs.
    chi : float
        :math:`\chi = \sigma_w^2\,\mathbb E[\phi'(u)^2]` at :math:`q^*`: below 1 in the ordered
        phase and above 1 in the chaotic phase. An activation with a jump, such as the sign, is
        chaotic whatever this is, for its derivative does not show the jump.
    """

    variance: float
    correlation: float | None
    chi: float


class CriticalConstants(NamedTuple):
    r"""An activation's behaviour near zero, with :math:`\phi_k` its k-th derivative there.

    Attributes
    ----------
    w_std : float
        The critical weight scale without biases, :math:`1/|\phi_1|`.
    decay : float
        :math:`A = -\phi_3/\phi_1 - \tfrac34 s^2`. If it is positive, the variance falls as
        :math:`1/(A\ell)`; if negative, the critical point repels.
    curvature : float
        :math:`s = \phi_2/\phi_1`. Unless it is 0, depth erases the inputs' correlation.
    """

    w_std: float
    decay: float
    curvature: float


def variance_map(
    activation: str | Activation, variance: ArrayLike, *, w_std: float, b_std: float | None = None
) -> Array:
    r"""The next layer's variance, :math:`\sigma_w^2\,\mathbb E[\phi(u)^2] + \sigma_b^2`.

    The result is shaped like ``variance``, the variance of :math:`u`.

    Examples
    --------
    >>> variance_map("relu", [1.0, 2.0], w_std=2.0, b_std=1.0)
    array([3., 5.])
    """
    q = _as_nonnegative(variance, "variance")
    values = as_activation(activation).expectations(q, q, q)[0]
    return squared_scale(w_std, "w_std") * values + bias_variance(b_std)


def correlation_map(
    activation: str | Activation,
    correlation: ArrayLike,
    variance: float,
    *,
    w_std: float,
    b_std: float | None = None,
) -> Array:
    r"""The next layer's correlation, for two inputs that have the same ``variance``.

    It is :math:`\sigma_w^2\,\mathbb E[\phi(u)\phi(v)] + \sigma_b^2` over the next variance, and
    is shaped like ``correlation``.

    Examples
    --------
    >>> correlation_map("relu", [-1.0, 0.0, 1.0], 1.0, w_std=1.0).round(4)
    array([0.    , 0.3183, 1.    ])
    """
    phi, rho = as_activation(activation), as_real(correlation, "correlation")
    if np.any(np.abs(rho) > 1 + _ROUNDING):
        worst = rho.flat[np.abs(rho).argmax()]
        raise ValueError(f"correlation has {worst:g}; pass values between -1 and 1.")
    q = as_number(variance, "variance", positive=True)
    following = variance_map(phi, q, w_std=w_std, b_std=b_std)
    if following == 0:
        raise ValueError(f"w_std={w_std} leaves no variance, so no correlation; raise it.")
    values = phi.expectations(q, q, q * np.clip(rho, -1, 1))[0]
    return (w_std**2 * values + bias_variance(b_std)) / following


def fixed_point(
    activation: str | Activation, *, w_std: float, b_std: float | None = None, start: float = 1.0
) -> FixedPoint:
    """The variance and correlation that depth leads to from the variance ``start``.

    Raises ``ValueError`` if the variance grows without bound.

    Examples
    --------
    >>> ordered = fixed_point("relu", w_std=1.0, b_std=1.0)
    >>> round(ordered.variance, 6), ordered.correlation, round(ordered.chi, 6)
    (2.0, 1.0, 0.5)
    >>> fixed_point("tanh", w_std=2.0, b_std=0.3).chi > 1
    True
    """
    phi = as_activation(activation)
    q = _fixed_variance(phi, w_std, b_std, as_number(start, "start", positive=True))
    chi = w_std**2 * _diagonal(phi, max(q, _VANISHING))[1]
    if q == 0:
        return FixedPoint(q, None, chi)

    def drift(rho: float) -> float:
        return float(correlation_map(phi, rho, q, w_std=w_std, b_std=b_std)) - rho

    # The map is convex on [0, 1], so it crosses once below 1 if its slope at 1 is above 1, and
    # otherwise never. That slope is chi, unless the derivative does not describe the function.
    chaotic, misstated = chi > 1 + _ROUNDING, _misstates_slope(phi, q)
    if drift(0.0) < _ROUNDING:
        bent = drift(0.5) < -_SMALLEST if misstated and not chaotic else chaotic
        return FixedPoint(q, 0.0 if bent else None, chi)
    if chaotic or misstated:
        for rho in 1 - 0.5 ** np.arange(1, 26):
            if drift(rho) < (0.0 if chaotic else -_ROUNDING):
                return FixedPoint(q, brentq(drift, 0.0, rho), chi)
    return FixedPoint(q, 1.0, chi)


def critical_line(activation: str | Activation, b_std: ArrayLike | None = None) -> Array:
    r"""The ``w_std`` at which :math:`\chi = 1` at a fixed point, shaped like ``b_std``.

    A fixed point :math:`q` is critical if

    .. math::
        \sigma_w^2 = \frac{1}{\mathbb E[\phi'(u)^2]}, \qquad
        \sigma_b^2 = q - \frac{\mathbb E[\phi(u)^2]}{\mathbb E[\phi'(u)^2]} .

    The smallest such :math:`q` is used. For an unbounded activation such as GELU it may repel;
    :func:`fixed_point` tells. Raises ``ValueError`` if there is none, as for ReLU with biases.

    Examples
    --------
    >>> critical_line("tanh", [0.0, 0.3]).round(4)
    array([1.    , 1.3956])
    """
    phi = as_activation(activation)
    scales = _as_nonnegative(0.0 if b_std is None else b_std, "b_std")
    gains = []
    for scale in scales.ravel().tolist():
        q = _critical_variance(phi, bias_variance(scale))
        if q is None:
            unbiased = scale > 0 and _critical_variance(phi, 0.0) is not None
            remedy = "b_std=0 has one" if unbiased else "try a smooth, bounded one such as 'tanh'"
            raise ValueError(
                f"activation={phi!r} has no critical point with b_std={scale:g}, for no w_std "
                f"gives a fixed variance at which χ is 1; {remedy}."
            )
        gains.append(1 / _diagonal(phi, q)[1])
    return np.sqrt(gains).reshape(scales.shape)


def critical_constants(activation: str | Activation) -> CriticalConstants:
    r"""The critical weight scale and the constants :math:`A` and :math:`s` of an activation.

    The activation must be smooth at zero, with :math:`\phi(0) = 0` and :math:`\phi'(0) \ne 0`.

    Examples
    --------
    >>> constants = critical_constants("erf")
    >>> round(constants.w_std**2, 6), round(constants.decay, 6), constants.curvature
    (0.785398, 2.0, 0.0)
    """
    phi = as_activation(activation)
    for radius in 0.25 ** np.arange(1, 8):
        slope = Chebyshev.interpolate(phi.derivative, 14, domain=(-radius, radius))
        size = np.abs(slope.coef).max()
        if np.abs(slope.coef[-2:]).max() <= 1e-13 * size:
            break
    else:
        raise ValueError(
            f"activation={phi!r} is not smooth at 0, so it has no constant A; use critical_line()."
        )
    value, first = float(phi.function(np.zeros(1))[0]), float(slope(0.0))
    if abs(value) > _ROUNDING * size or abs(first) <= 1e-9 * size:
        raise ValueError(
            f"activation={phi!r} has value {value:g} and slope {first:.2g} at 0; shift it so that "
            "it crosses zero there, or use critical_line()."
        )
    # Below these sizes a derivative of the fit is rounding error.
    second, third = (float(slope.deriv(k)(0.0)) / first for k in (1, 2))
    curvature = second if abs(second) * radius > 1e-11 else 0.0
    third = third if abs(third) * radius**2 > 1e-11 else 0.0
    return CriticalConstants(1 / abs(first), 0.0 - third - 0.75 * curvature**2, curvature)


def _diagonal(phi: Activation, q: float) -> tuple[float, float]:
    values, slopes = phi.expectations(q, q, q)
    return float(values), float(slopes)


def _misstates_slope(phi: Activation, q: float) -> bool:
    """Whether the derivative misses a jump or is a surrogate, by their Hermite coefficients."""
    scale, terms = np.sqrt([q]), 32
    values, energy = hermite.expand(phi.function, scale, terms)
    slopes, slope_energy = hermite.expand(phi.derivative, scale, terms)
    implied = np.sqrt(np.arange(1, terms)) * values[1:, 0]
    gap = np.linalg.norm(implied - scale * slopes[:-1, 0])
    # Loose enough for the quadrature's error at a kink away from zero, and for rounding.
    return bool(gap > 0.05 * np.sqrt(q * slope_energy[0]) + _SMALLEST * np.sqrt(energy[0]))


def _fixed_variance(phi: Activation, w_std: float, b_std: float | None, q: float) -> float:
    """Walk the way the map moves q until it moves it back: iterating is too slow if critical."""

    def image(q: float) -> float:
        with np.errstate(over="ignore"):
            return float(variance_map(phi, q, w_std=w_std, b_std=b_std))

    def growth(q: float) -> float:
        return image(q) / q - 1

    if abs(growth(q)) <= _ROUNDING:
        return q
    direction = 1 if growth(q) > 0 else -1
    can_die = image(0.0) == 0 and growth(_VANISHING) <= _ROUNDING
    limit, behind = min(_REACH * max(1.0, q, image(q)), _LARGEST), q
    while q < limit or direction < 0:
        q *= 2.0**direction
        if q == 0 or (direction < 0 and can_die and q < _SMALLEST):
            return 0.0
        onwards = growth(q) * direction
        # A variance that grows by a constant each layer ends up growing by less than rounding.
        if onwards < -_NOISE:
            return _root(growth, behind, q)
        if onwards > 0:
            behind = q
    if limit == _LARGEST:
        raise ValueError(
            f"The variance passes {_LARGEST:g} at w_std={w_std} and b_std={b_std}; lower them."
        )
    raise ValueError(f"The variance grows without bound at w_std={w_std}; pass a smaller w_std.")


def _critical_variance(phi: Activation, bias: float) -> float | None:
    def excess(q: float) -> float:
        values, slopes = _diagonal(phi, q)
        return (q - bias) * slopes - values

    q = max(bias, _SMALLEST)
    if bias < _SMALLEST and excess(q) >= -_ROUNDING * _diagonal(phi, q)[0]:
        return _VANISHING if _diagonal(phi, _VANISHING)[1] > 0 else None
    while q < min(_REACH * max(1.0, bias), _LARGEST):
        values, slopes = _diagonal(phi, 2 * q)
        if (2 * q - bias) * slopes > values * (1 + _ROUNDING):
            return _root(excess, q, 2 * q)
        q *= 2
    return None


def _root(function: Callable[[float], float], near: float, far: float) -> float:
    """In units of ``near``: Brent's method fails where products of its arguments underflow."""
    return near * brentq(lambda ratio: function(ratio * near), 1.0, far / near, xtol=_ROUNDING)


def _as_nonnegative(values: ArrayLike, name: str) -> Array:
    array = as_real(values, name)
    if np.any(array < 0):
        raise ValueError(f"{name} has {array.min():g}; pass values of at least 0.")
    return array
