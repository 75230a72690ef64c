"""Turn what users pass into clean arrays and numbers, or say what is wrong with it."""

import math
import numbers
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
Seed = int | np.random.Generator | np.random.SeedSequence


def as_real(values: ArrayLike, name: str, dtype: DTypeLike = np.float64) -> Array:
    """Return ``values`` as a finite floating array, which may share their memory."""
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is a sparse matrix; pass {name}.toarray().")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; drop those rows or fill them in.")
    try:
        raw = np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is ragged; give every row the same length.") from error
    if raw.dtype.kind == "O":
        raw = _from_objects(raw, name)
    if raw.dtype.kind == "c":
        raise TypeError(
            f"{name} is complex ({raw.dtype}); pass real and imaginary parts as separate columns."
        )
    if raw.dtype.kind not in "biuf":
        held = "text" if raw.dtype.kind in "US" else "values that are not numbers"
        raise TypeError(f"{name} holds {held} ({raw.dtype}); encode them as numbers first.")
    with np.errstate(over="ignore"):
        array = np.asarray(raw, dtype=dtype)
    # The extremes show any NaN or inf without a mask as large as the array.
    if array.size and not (np.isfinite(array.min()) and np.isfinite(array.max())):
        first = tuple(np.argwhere(~np.isfinite(array))[0])
        place = f" in row {first[0]}" if first else ""
        if np.isfinite(raw[first]):
            raise ValueError(f"{name} has {raw[first]}{place}, beyond {array.dtype}; rescale it.")
        raise ValueError(f"{name} has {raw[first]}{place}; drop the row or fill in the value.")
    return array


def _from_objects(raw: Array, name: str) -> Array:
    for place, value in np.ndenumerate(raw):
        if isinstance(value, str | bytes | complex) or not hasattr(value, "__float__"):
            row = f" in row {place[0]}" if place else ""
            raise TypeError(
                f"{name} has {value!r}{row}, which is not a real number; "
                "encode text as numbers and fill in missing values first."
            )
    try:
        return raw.astype(np.float64)
    except OverflowError as error:
        raise ValueError(f"{name} has an integer beyond float64; rescale it.") from error


def as_inputs(x: ArrayLike, name: str = "x", dtype: DTypeLike = np.float64) -> Array:
    """Return examples as a C-ordered array with one example per row."""
    array = as_real(x, name, dtype)
    if array.size == 0:
        missing = "rows" if array.shape[0] == 0 else "features"
        raise ValueError(f"{name} has no {missing} (shape {array.shape}); pass at least one.")
    if array.ndim < 2:
        raise ValueError(
            f"{name} has shape {array.shape}, but must hold one example per row. Use "
            f"{name}.reshape(-1, 1) for one feature or {name}.reshape(1, -1) for one example."
        )
    return np.ascontiguousarray(array)


def as_targets(y: ArrayLike, rows: int, name: str = "y", dtype: DTypeLike = np.float64) -> Array:
    """Return targets of shape ``(rows,)`` or ``(rows, outputs)``, as they were given."""
    array = as_real(y, name, dtype)
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise ValueError(f"{name} has shape {array.shape}; reshape it to (n,) or (n, outputs).")
    if len(array) != rows:
        raise ValueError(
            f"{name} has {len(array)} rows but x has {rows}; pass one target for each example."
        )
    return array


def as_examples(x: ArrayLike, name: str = "x") -> Array:
    """Like :func:`as_inputs`, but integers, which may be tokens, stay integers."""
    inputs, given = as_inputs(x, name), np.asarray(x)
    if given.dtype.kind not in "iu":
        return inputs
    return np.ascontiguousarray(given, np.int64 if np.can_cast(given.dtype, np.int64) else None)


def as_weights(weights: ArrayLike | None, rows: int, name: str = "sample_weight") -> Array:
    """Return one weight for each row: none negative, and not all zero."""
    array = as_real(1.0 if weights is None else weights, name)
    if array.shape not in ((), (rows,)):
        raise ValueError(f"{name} has shape {array.shape}; pass one for each of the {rows} rows.")
    array = np.full(rows, array)
    if array.min() < 0:
        raise ValueError(f"{name} is negative in row {array.argmin()}; pass weights of at least 0.")
    if not array.any():
        raise ValueError(f"Every weight in {name} is zero; give some row a weight above 0.")
    return array


def column_names(x: Any) -> tuple[Any, ...]:
    """A data frame's column names; none for an array."""
    return tuple(getattr(x, "columns", ()))


def require_same_columns(
    first: tuple[Any, ...], second: tuple[Any, ...], names: tuple[str, str] = ("x1", "x2")
) -> None:
    """Columns are matched by position, so a name that has moved would be silently mistaken."""
    known = set(first)
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if other in known and other != one:
            raise ValueError(
                f"Column {place} is {one!r} in {names[0]} but {other!r} in {names[1]}; put the "
                "columns of both in the same order."
            )


def require_same_features(x1: Array, x2: Array, names: tuple[str, str] = ("x1", "x2")) -> None:
    if x1.shape[1:] != x2.shape[1:]:
        raise ValueError(
            f"{names[0]} has shape {x1.shape} and {names[1]} has shape {x2.shape}; "
            "give both the same features."
        )


def _unwrapped(value: Any) -> Any:
    """An array or tensor with no axes is the number it holds."""
    return value.item() if getattr(value, "ndim", None) == 0 else value


def as_number(
    value: Any, name: str, *, minimum: float = -math.inf, positive: bool = False
) -> float:
    """Return a finite real number that is at least ``minimum``, and above 0 if ``positive``."""
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name}={value!r} is not a real number; pass one.")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name}={number} is not finite; pass a finite number.")
    if positive and number <= 0:
        raise ValueError(f"{name}={value} is not positive; pass a number above 0.")
    if number < minimum:
        raise ValueError(f"{name}={value} is too small; pass a number of at least {minimum:g}.")
    return number


def as_count(value: Any, name: str, *, minimum: int = 1) -> int:
    value = _unwrapped(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name}={value!r} is not an integer; pass a whole number.")
    if int(value) < minimum:
        raise ValueError(f"{name}={value} is too small; pass an integer of at least {minimum}.")
    return int(value)


def require_choice(value: Any, name: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        known = ", ".join(repr(choice) for choice in choices)
        raise ValueError(f"{name}={value!r} is unknown; choose one of {known}.")


def as_float_type(dtype: DTypeLike) -> np.dtype[Any]:
    try:
        if np.dtype(dtype) in (np.float32, np.float64):
            return np.dtype(dtype)
    except TypeError:
        pass
    raise ValueError(f"dtype={dtype!r} is not supported; choose 'float64' or 'float32'.")


def as_generator(rng: Seed) -> np.random.Generator:
    if isinstance(rng, np.random.Generator | np.random.SeedSequence):
        return np.random.default_rng(rng)
    if not isinstance(_unwrapped(rng), numbers.Integral):
        raise TypeError(f"rng={rng!r} is not a seed; pass an integer or a numpy Generator.")
    return np.random.default_rng(as_count(rng, "rng", minimum=0))
