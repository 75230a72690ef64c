"""Recognise rows of totals and other statistics, by their numbers."""

import re
from decimal import Decimal

import numpy as np
import pandas as pd

from ntk_utils.data._cells import is_word
from ntk_utils.data._columns import rough_numbers

_MOST_ROWS = 10
_MOST_COLUMNS = 30
# The chance of a coincidence that is accepted: for a row whose label stands out, for one that has
# a name of its own as most rows do, and for one without.
_CHANCE_LABELLED, _CHANCE_NAMED, _CHANCE_UNLABELLED = 1e-2, 1e-4, 1e-5
_TOTAL = re.compile(
    r"(grand |sub)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|итого|合计|合計):?",
    re.IGNORECASE,
)


def summary_rows(body: pd.DataFrame, numeric: pd.Index, mark: str) -> list[int]:
    """The longest run of closing rows, else the first row, that only summarises the others."""
    numbers = body[numeric[:_MOST_COLUMNS]].apply(rough_numbers, mark=mark)
    numbers = numbers.dropna(axis=1, how="all")
    if numbers.empty:
        return []
    counts = range(min(_MOST_ROWS, len(body) - 2), 0, -1)
    for rows in [*(body.index[-count:] for count in counts), body.index[:1]]:
        if _summarises(rows, body, numbers):
            return list(rows)
    return []


def _summarises(rows: pd.Index, body: pd.DataFrame, numbers: pd.DataFrame) -> bool:
    data, opening = numbers.drop(index=rows), numbers.loc[rows[0]]
    # A row of data that comes just before the totals may happen to hold each column's minimum.
    if len(data) < 2 or opening.isna().all() or (data == opening).all(axis=1).any():
        return False
    with np.errstate(all="ignore"):
        statistics = data.describe().T.assign(sum=data.sum(), var=data.var(), rms=data.std(ddof=0))
    chance = 1.0
    for row in rows:
        cells = numbers.loc[row].dropna()
        labels = {
            column: cell
            for column, cell in body.loc[row].items()
            if is_word(cell) and (body[column] == cell).sum() == 1
        }
        found = _chance_of_match(cells, data[cells.index], statistics.loc[cells.index])
        # The total of rows that were since filtered out matches nothing, but fits nowhere either.
        ordinary = cells.between(*(statistics[end][cells.index] for end in ("min", "max")))
        if any(map(_TOTAL.fullmatch, labels.values())) and not ordinary.all():
            found = 0.0
        if found is None:
            return False
        if row == rows[0]:
            accepted = _CHANCE_NAMED if labels else _CHANCE_UNLABELLED
            if any(not _holds_names(body[column].drop(index=rows)) for column in labels):
                accepted = _CHANCE_LABELLED
            if not labels and found > accepted:
                return False
        else:  # a row has that many tries at a match
            found = min(1.0, found * statistics.shape[1])
        chance *= found
    return chance < accepted


def _holds_names(cells: pd.Series) -> bool:
    return sum(map(is_word, cells.unique())) > len(cells) / 2


def _chance_of_match(
    cells: pd.Series, data: pd.DataFrame, statistics: pd.DataFrame
) -> float | None:
    """How easily a row of data could be as near to a statistic; None if it is near to none."""
    if cells.empty:
        return 1.0
    rounding = cells.map(_last_digit) * 0.51 + cells.abs() * 1e-9
    # Nothing but a sum is so large, and a sum may be of cells that were rounded afterwards.
    huge = cells.abs() > 2 * data.abs().max()
    chances = (2 * rounding / (statistics["max"] - statistics["min"])).clip(upper=1).fillna(1)
    found = []
    for name, values in statistics.items():
        total = huge & (name == "sum")
        near = (cells - values).abs() <= rounding + total * cells.abs() / 200
        # Rows of sums often hold something else under rates and years.
        if near.mean() >= (0.5 if (near & total).any() else 0.75):
            telling = near & ~(data == cells).any() & (name != "count")
            found.append(chances.mask(total, 0.0)[telling].prod())
    return min(found, default=None)


def _last_digit(value: float) -> float:
    """0.01 for 3.25, and 1 for a whole number."""
    return 10.0 ** min(int(Decimal(str(value)).normalize().as_tuple().exponent), 0)
