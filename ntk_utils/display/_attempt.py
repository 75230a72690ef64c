"""Call a student's function, and turn the usual slips into hints."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

_Shape = tuple[int, ...] | None


def attempt(
    function: Callable[..., Any],
    /,
    *arguments: Any,
    shape: _Shape | list[_Shape] = (),
    library: bool | Collection[str] = False,
) -> Any:
    """Return ``function(*arguments)``, an answer to an exercise, or fail with a hint.

    Parameters
    ----------
    function : callable
        The student's function.
    *arguments
        What to call it with.
    shape : tuple, None or list of these
        The shape of the numbers that it must return: ``()`` for one number, None for anything
        at all, and a list for several results.
    library : bool or collection of str
        Whether it may call ``ntk_utils``, or the names of the only functions and methods that
        it may call. ``"__call__"`` lets it evaluate a model. Reading a property is always allowed.

    Returns
    -------
    object
        Its result, with lists of numbers as arrays.

    Raises
    ------
    AssertionError
        If it calls what it may not, or returns nothing, NaN or another shape.

    Examples
    --------
    >>> attempt(lambda x: [x, 2 * x], 3, shape=(2,))
    array([3, 6])
    >>> attempt(lambda x: [x, 2 * x], 3)
    Traceback (most recent call last):
    AssertionError: <lambda> should return one number, not an array of shape (2,).
    """
    name = getattr(function, "__name__", "Your function")
    if library is True:
        result = function(*arguments)
    else:
        allowed = [library] if isinstance(library, str) else list(library or ())
        with _library_calls() as calls:
            result = function(*arguments)
        if refused := [call for call in calls if call not in allowed]:
            may = f" It may call only: {', '.join(allowed)}." if allowed else ""
            raise AssertionError(
                f"{name} calls the library's {refused[0]}; work the answer out yourself.{may}"
            )
    if result is None:
        raise AssertionError(f"{name} returned nothing. Is a return statement missing?")
    if not isinstance(shape, list):
        return _shaped(result, shape, f"{name} should return")
    if not isinstance(result, tuple | list | np.ndarray) or _length(result) != len(shape):
        raise AssertionError(f"{name} should return {len(shape)} results, separated by commas.")
    return tuple(
        _shaped(part, wanted, f"As its result number {index}, {name} should return")
        for index, (part, wanted) in enumerate(zip(result, shape, strict=True), 1)
    )


def _length(result: Any) -> int:
    return 1 if getattr(result, "ndim", 1) == 0 else len(result)


def _shaped(result: Any, shape: _Shape, should: str) -> Any:
    if shape is None:
        return result
    wanted = _in_words(shape)
    # A tensor stays one, so that a check can differentiate it.
    is_tensor = "torch" in sys.modules and isinstance(result, sys.modules["torch"].Tensor)
    try:
        numbers = result.detach().cpu().numpy() if is_tensor else np.asarray(result)
    except (ValueError, RuntimeError):
        raise AssertionError(f"{should} {wanted}, not a list of unlike pieces.") from None
    if numbers.dtype.kind not in "biufc":
        raise AssertionError(f"{should} {wanted}, not a {type(result).__name__}.")
    if numbers.shape != tuple(shape):
        raise AssertionError(f"{should} {wanted}, not {_in_words(numbers.shape)}.")
    if np.isnan(numbers).any():
        raise AssertionError(f"{should} {wanted}, not NaN. Look for 0/0, or a root of a negative.")
    return result if is_tensor else numbers[()]


def _in_words(shape: tuple[int, ...]) -> str:
    return f"an array of shape {tuple(map(int, shape))}" if shape else "one number"


@contextmanager
def _library_calls() -> Iterator[list[str]]:
    """Collects the names of the library's functions that code outside the library calls."""
    calls: list[str] = []

    def note(frame: FrameType, event: str, argument: Any) -> None:
        if not _in_library(frame) or _is_property(frame):
            return
        caller = frame.f_back
        while caller and caller.f_code is not attempt.__code__:
            if _in_library(caller):
                return
            caller = caller.f_back
        calls.append(frame.f_code.co_name)

    previous = sys.gettrace()
    sys.settrace(note)
    try:
        yield calls
    finally:
        sys.settrace(previous)


def _in_library(frame: FrameType) -> bool:
    module = str(frame.f_globals.get("__name__"))
    return module.partition(".")[0] == "ntk_utils" and module != __name__


def _is_property(frame: FrameType) -> bool:
    owner = type(frame.f_locals.get("self"))
    return isinstance(getattr(owner, frame.f_code.co_name, None), property)
