"""Decide whether a column of text cells holds numbers, dates or labels, and convert it."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ntk_utils.data import _cells, _dates, _gaps

# The share of a column's cells that must be numbers (or dates) for the rest to count as gaps.
_MAJORITY = 0.8
_CODE = re.compile(r"0\d{2,}")
# Accounts put these on some rows only, and they never change the size of a number.
_CURRENCIES = {*"$€£¥₹", "R$", "USD", "EUR", "GBP", "CHF"}
_BOOLEANS = {"true", "false", "yes", "no"}


class Column(NamedTuple):
    values: pd.Series
    reading: str
    usable: bool = True


class _Marks(NamedTuple):
    """The decimal mark as asked for, as the file shows it, and as usual with its separator."""

    asked: str | None
    shown: str | None
    customary: str


def convert_columns(
    body: pd.DataFrame,
    *,
    separator: str | None,
    decimal: str | None,
    day_first: bool | None,
    missing: Any,
) -> dict[str, Column]:
    fallback = decimal or usual_mark(body) or ("." if separator == "," else None)
    marks = _Marks(decimal, fallback, "," if separator == ";" else ".")
    columns = {}
    for name, codes in _gaps.codes_by_column(missing, body.columns).items():
        coded = _gaps.is_coded(body[name], codes, fallback or ".")
        column = _convert(body[name].mask(coded, ""), marks, day_first)
        remark = f"; {coded.sum():,} taken as missing, as asked" if coded.any() else ""
        columns[name] = column._replace(reading=column.reading + remark)
    return columns


def usual_mark(body: pd.DataFrame) -> str | None:
    """The file's decimal mark, if its numbers show one and only one."""
    marks = {mark for name in body for mark in _certain_marks(body[name].head(200))}
    return marks.pop() if len(marks) == 1 else None


def rough_numbers(cells: pd.Series, mark: str) -> pd.Series:
    """Each cell's number, whatever its unit, and NaN where it has none."""
    pointed = cells if mark == "." else cells.str.translate(str.maketrans(".,", ",."))
    values = pd.to_numeric(pointed, errors="coerce").astype(float)
    rest = cells[values.isna()].unique()
    found = {cell: q.read(mark) for cell in rest if (q := _cells.parse_quantity(cell))}
    return values.fillna(cells.map(found).astype(float)).replace([np.inf, -np.inf], np.nan)


def _certain_marks(cells: pd.Series) -> set[str]:
    """The decimal marks of those numbers that can be read in only one way."""
    quantities = filter(None, map(_cells.parse_quantity, cells.unique()))
    return {mark for q in quantities if len(q.by_mark) == 1 for mark in q.by_mark}


def _convert(cells: pd.Series, marks: _Marks, day_first: bool | None) -> Column:
    present = cells[[cell.lower() not in _cells.NO_NUMBER for cell in cells]]
    column = None
    if len(present):
        column = _as_numbers(present, marks) or _as_dates(present, day_first)
    if column is None:
        return _as_labels(cells)
    return column._replace(values=column.values.reindex(cells.index))


def _as_numbers(cells: pd.Series, marks: _Marks) -> Column | None:
    distinct = cells.unique()
    if any(map(_CODE.fullmatch, distinct)):  # postcodes and part numbers are names
        return None
    # The usual cases, without a regular expression for each cell.
    joined = "".join(distinct)
    comma = marks.shown == "," and "." not in joined
    if comma or marks.shown == ".":
        pointed = cells.str.replace(",", ".") if comma else cells
        plain = pd.to_numeric(pointed, errors="coerce").astype(float)
        if np.isfinite(plain).all():
            return Column(plain, "numbers; decimal comma" if "," in joined else "numbers")
    found = {cell: q for cell in distinct if (q := _cells.parse_quantity(cell))}
    found = {c: q for c, q in found.items() if not (q.unit and _dates.is_date_or_month(c))}
    # Zero is the same in every unit.
    sized = {cell: q.unit for cell, q in found.items() if q.unit or any(q.by_mark.values())}
    units = cells.map(sized).dropna().value_counts().to_dict()
    if "" in units and len(_CURRENCIES & set(units)) == len(units) - 1:
        del units[""]
    if len(units) > 1 and units.get("", 0) >= _MAJORITY * sum(units.values()):
        # 1.2m among plain numbers is not 1.2, nor is 12A the same as 12.
        found, units = {cell: q for cell, q in found.items() if not q.unit}, {}
    readable = cells.isin(list(found))
    # A few repeated numbers among words, such as 0, 1, 2, "more", are labels.
    few = len(found) <= min(10, len(cells) / 4)
    words = cells[~readable]
    if readable.mean() < _MAJORITY or (few and words.duplicated().any()):
        return None
    if len(units) > 1:
        if few:  # 1st, 2nd, 3rd
            return None
        rows = [(cells.map(sized) == unit).idxmax() for unit in list(units)[:3]]
        examples = ", ".join(f"{cells[row]!r} in row {row}" for row in rows)
        return Column(cells, f"numbers in mixed units ({examples}); convert them to one", False)

    mark, remarks = _choose_mark(cells[readable], found, marks)
    numbers = {cell: quantity.read(mark) for cell, quantity in found.items()}
    values = cells.map(numbers).astype(float).replace([np.inf, -np.inf], np.nan)
    remarks += [f"unit {unit!r} removed" for unit in units if unit]
    return Column(values, "; ".join(["numbers", *remarks, *_unread(cells, values)]))


def _choose_mark(
    cells: pd.Series, found: dict[str, _cells.Quantity], marks: _Marks
) -> tuple[str, list[str]]:
    """The mark for cells such as 1,234: as asked, else as in the column, else as in the file."""
    own = {mark for q in found.values() if len(q.by_mark) == 1 for mark in q.by_mark}
    doubtful = [cell for cell, q in found.items() if len(set(q.by_mark.values())) > 1]
    if not doubtful:
        return ".", ["decimal comma"] if "," in own else []
    example = doubtful[0]
    mark = marks.asked or (own.pop() if len(own) == 1 else marks.shown)
    if mark is None and len(doubtful) == len(found) and marks.customary in example:
        mark = marks.customary  # written with three decimals, as many programs do
    if mark is None:
        low, high = sorted(found[example].by_mark.values(), key=abs)
        raise ValueError(
            f"Row {(cells == example).idxmax()} has {example!r} in column {cells.name!r}, which "
            f"may mean {low:g} or {high:g}; pass decimal='.' or decimal=','."
        )
    if mark == "." == marks.shown and "," not in "".join(doubtful):
        return mark, []
    return mark, [f"{example!r} read as {found[example].by_mark[mark]:g}"]


def _as_dates(cells: pd.Series, day_first: bool | None) -> Column | None:
    dated = cells[[_dates.is_date_or_month(cell) for cell in cells]]
    if len(dated) < _MAJORITY * len(cells) or _dates.only_look_like_months(dated):
        return None
    values, remarks = _dates.parse_dates(dated, day_first)
    if values is None:
        return Column(cells, "; ".join(["dates", *remarks]), False)
    values = values.reindex(cells.index)
    return Column(values, "; ".join(["dates", *remarks, *_unread(cells, values)]))


def _unread(cells: pd.Series, values: pd.Series) -> list[str]:
    lost = cells[values.isna()]
    if lost.empty:
        return []
    return [
        f"{len(lost)} unreadable and taken as missing, "
        f"first {lost.iloc[0][:40]!r} in row {lost.index[0]}"
    ]


def _as_labels(cells: pd.Series) -> Column:
    counts = Counter(cells)
    gaps = [cell for cell in counts if cell.lower() in _cells.MISSING]
    labels = {cell: cell for cell in counts if cell not in gaps}
    if not labels:
        return Column(pd.Series(np.nan, index=cells.index), "empty", False)
    if {label.lower() for label in labels} <= _BOOLEANS:
        labels = {label: label.lower() for label in labels}
    remarks = [f"{cell!r} taken as missing" for cell in gaps if cell]
    if len({label.casefold() for label in labels.values()}) < len(set(labels.values())):
        remarks.append("some labels differ only in letter case, and are kept apart")
    return Column(cells.map(labels).astype(object), "; ".join(["text", *remarks]))
