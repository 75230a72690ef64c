"""Codes that stand for a gap, such as -999: those that were named, and those that seem to."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ntk_utils.data._cells import parse_quantity

_NINES = re.compile(r"-?9+(\.9+)?")


def codes_by_column(missing: Any, names: pd.Index) -> dict[str, list[str | float]]:
    given = missing if isinstance(missing, Mapping) else dict.fromkeys(names, missing)
    codes: dict[str, list[str | float]] = {name: [] for name in names}
    for name, some in given.items():
        if str(name) not in codes:
            raise ValueError(f"missing names {name!r}, which is not among {list(names[:200])}.")
        some = list(some) if isinstance(some, Iterable) and not isinstance(some, str) else [some]
        if not all(map(_is_code, some)):
            raise ValueError(f"missing={missing!r} is unknown; pass codes, such as [-999, 'ND'].")
        codes[str(name)] = some
    return codes


def _is_code(code: Any) -> bool:
    return isinstance(code, str) or pd.api.types.is_number(code)


def is_coded(cells: pd.Series, codes: list[str | float], mark: str) -> pd.Series:
    """Which cells hold one of the codes. Numbers match by value: -999 is also -999,00."""
    if not codes:
        return pd.Series(False, index=cells.index)
    numbers = {_value(code, ".") if isinstance(code, str) else code for code in codes} - {None}
    equal = [cell for cell in cells.unique() if cell in codes or _value(cell, mark) in numbers]
    return cells.isin(equal)


def _value(cell: str, mark: str) -> float | None:
    quantity = parse_quantity(cell)
    return None if quantity is None or quantity.unit else quantity.read(mark)


def suspected_code(values: pd.Series) -> str | None:
    """A note on a repeated number that does not look measured."""
    counts = values.value_counts()
    if len(counts) < 3:
        return None
    for code in (counts.index.min(), counts.index.max(), counts.index[0]):
        others = counts.drop(code)
        low, high = float(others.index.min()), float(others.index.max())
        apart = max(low - code, code - high) > 3 * (high - low)
        heaped = counts[code] > 2 * others.max() and len(others) >= 5
        nines = _NINES.fullmatch(f"{code:.15g}") and (code < 0 or code > high + 1)
        if counts[code] > 1 and (apart or (heaped and (nines or code < 0 <= low))):
            return (
                f"Column {values.name!r} has {code:.15g} in {counts[code]:,} rows, which is used "
                f"as a number. If it stands for a gap, pass missing={code:.15g}."
            )
    return None
