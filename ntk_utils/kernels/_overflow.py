"""Find the row and the layer at which a kernel overflows or underflows."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ntk_utils._checks import Array
from ntk_utils.kernels.covariance import Covariance, KernelMap

_TINY = np.finfo(np.float64).tiny
# What rounding may add to a number below _TINY, where float64 runs out of digits.
_UNDERFLOW_ERROR = 16 * np.finfo(np.float64).smallest_subnormal


def suspect_rows(
    x: Array, norms: Array, tape: Sequence[Array], diagonal: dict[str, Array], dtype: np.dtype[Any]
) -> Iterator[int]:
    """Rows with a variance at the edge of its type. One row of zeros stands for them all."""
    limits = np.finfo(dtype)
    suspect = np.square(norms) < _TINY * x[0].size
    for values in diagonal.values():
        suspect |= ~((values >= limits.tiny) & (values <= limits.max))
    for variances in tape:
        largest = variances.reshape(-1, len(x)).max(axis=0)
        suspect |= ~((largest >= _TINY) & np.isfinite(largest))
    zero_row_seen = False
    for row in np.flatnonzero(suspect).tolist():
        is_zero = not x[row].any()
        if not (is_zero and zero_row_seen):
            yield row
        zero_row_seen |= is_zero


def diagnose(
    x: Array,
    k: Covariance,
    layers: Sequence[KernelMap],
    wanted: Sequence[str],
    dtype: np.dtype[Any],
) -> str | None:
    """Say where the kernel of one row, which starts at ``k``, leaves the range of the type.

    None if it stays inside, or is truly zero.
    """
    smaller = "scale the inputs down, or lower w_std or the depth"
    larger = "scale the inputs up, raise w_std or lower the depth"
    if not np.isfinite(k.nngp).all():
        return f"overflows float64 at the input, whose size is {np.abs(x).max():.3g}; {smaller}"
    # An underflow is harmless if a bias swamps it. A twin that carries its error tells.
    twin, vanished = k.copy(), None
    if x.any() and k.nngp.max() < _TINY:
        vanished = "the input"
        twin.nngp += _UNDERFLOW_ERROR
    underflows: list[object] = []
    for index, layer in enumerate(layers):
        underflows.clear()
        had_signal = k.nngp.max() > 0
        with np.errstate(under="call", call=lambda *flag: underflows.append(flag)):
            layer.kernel_map(k)
        layer.kernel_map(twin)
        place = f"layer {index}, {layer!r}"
        if not (np.isfinite(k.nngp).all() and (k.ntk is None or np.isfinite(k.ntk).all())):
            return f"overflows float64 or is undefined at {place}; {smaller}"
        if had_signal and underflows and k.nngp.max() < _TINY:
            vanished = vanished or place
            twin.nngp += _UNDERFLOW_ERROR
    for kind in wanted:
        value, other = getattr(k, kind).max(), getattr(twin, kind).max()
        if vanished and not (value >= _TINY and abs(other - value) <= 1e-12 * value):
            return f"underflows float64 at {vanished}; {larger}"
    limits = np.finfo(dtype)
    for size in (getattr(k, kind).max() for kind in wanted):
        if size > limits.max or 0 < size < limits.tiny:
            return f"is {size:.3g}, outside {dtype}; use float64 or rescale the inputs"
    return None
