"""Find the table in a grid of cells, among titles, units, totals and blank rows."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from ntk_utils.data._cells import is_value, is_word, parse_quantity
from ntk_utils.data._columns import usual_mark
from ntk_utils.data._summaries import summary_rows

_ROWS_INSPECTED = 200


def find_table(
    cells: pd.DataFrame,
    name: str,
    *,
    header_row: int | None,
    last_row: int | None,
    decimal: str | None,
    separated: bool,
) -> tuple[pd.DataFrame, list[str]]:
    """Return the data rows under their column names, and a note on each row set aside."""
    filled = cells != ""
    if not filled.to_numpy().any():
        raise ValueError(f"{name} is empty; export the table again.")
    below = filled.loc[last_row + 1 :].any(axis=1).sum() if last_row else 0
    filled = filled.loc[:last_row]
    cells = cells.loc[:last_row].loc[filled.any(axis=1), filled.any(axis=0)]
    if last_row and (cells.empty or last_row <= (header_row or 0)):
        raise ValueError(f"last_row={last_row} is above the data in {name}; count rows from 1.")
    top = cells.head(_ROWS_INSPECTED)
    values, words = top.map(is_value), top.map(is_word)
    numeric = top.columns[(values.sum() > 0) & (values.iloc[1:].sum() >= words.iloc[1:].sum())]
    if header_row is None:
        header_row, first_row = _find_header(top, values[numeric], words)
    elif header_row == 0 or header_row in cells.index:
        first_row = header_row + 1
    else:
        raise ValueError(f"header_row={header_row} is blank in {name}; count rows from 1.")

    notes = [f"Rows skipped below last_row: {below:,}."] if below else []
    if header_row:
        header = cells.loc[header_row]
        notes.append(f"Column names from row {header_row}.")
    else:
        header = pd.Series("", index=cells.columns)
        notes.append("No row of names was found, so columns are numbered; header_row sets one.")
    body = cells.loc[first_row:]
    set_aside = {
        "above the table": cells.index[cells.index < (header_row or first_row)],
        "as units or more names": _unit_rows(body, numeric) if header_row else [],
        "as the names again": body.index[(body == header).all(axis=1)],
        "as footnotes (last_row overrides this)": [] if last_row else _footnotes(body),
    }
    for reason, rows in set_aside.items():
        if len(rows):
            notes.append(f"Skipped {reason}: {_list_rows(cells, rows)}.")
            body = body.drop(index=rows, errors="ignore")
    if body.empty:
        raise ValueError(f"{name} has column names but no rows of data; export the table again.")
    if not last_row and (rows := summary_rows(body, numeric, decimal or usual_mark(body) or ".")):
        notes.append(
            "Skipped as totals or other statistics of the rest (last_row overrides this): "
            f"{_list_rows(cells, rows)}."
        )
        body = body.drop(index=rows)
    if blank := body.index[-1] - body.index[0] + 1 - len(cells.loc[body.index[0] : body.index[-1]]):
        notes.append(f"Blank rows skipped: {blank}.")
    if header_row and separated:
        _require_no_overflow(body, header, name)
    used = (header != "") | (body != "").any()
    return body.loc[:, used].set_axis(_unique_names(header[used]), axis=1), notes


def _find_header(top: pd.DataFrame, values: pd.DataFrame, words: pd.DataFrame) -> tuple[int, int]:
    """The row of names (0 if none) and the next row. ``values`` covers the numeric columns."""
    fill = (top != "").sum(axis=1)
    wide = top.index[fill > fill.median() / 2]
    value_count, word_count = values.sum(axis=1), words[values.columns].sum(axis=1)
    is_data = (value_count > word_count) & top.index.isin(wide)
    runs = is_data.rolling(3).sum()
    data_start = runs.index[runs == 3].min() if (runs == 3).any() else np.inf
    named = [row for row in wide if row < data_start and word_count[row] > value_count[row]]
    if named:
        # Titles, group names and units have fewer different words than the names have. Among
        # equals, export details are the ones that a blank row parts from the data.
        def rank(row: int) -> tuple[int, bool]:
            touches_data = is_data.get(row + 1, False) or (
                row + 1 in top.index and is_data.get(row + 2, False)
            )
            return top.loc[row, words.loc[row]].nunique(), bool(touches_data)

        best = max(named, key=rank)
        return best, best + 1
    first = top.index[fill >= fill.median()][0] if values.empty else wide[0]
    if values.empty and _recurs_below(top.loc[first:]):
        return 0, first
    if values.empty or word_count[first] or _counts_upwards(top.loc[first, values.columns]):
        return first, first + 1
    labels = top.loc[first:, words.loc[first]]
    if any(_stands_alone(labels[column]) for column in labels):
        return first, first + 1
    return 0, first


def _recurs_below(rows: pd.DataFrame) -> bool:
    """Whether most cells of the first row come again in their columns, among other labels."""
    same = rows == rows.iloc[0]
    # Not the names again; nor a survey's tick boxes, which hold their column's name or nothing.
    again, other = same[~same.all(axis=1)].any(), (~same & (rows != "")).any()
    return bool((again & other & (rows.iloc[0] != "")).mean() > 0.5)


def _stands_alone(cells: pd.Series) -> bool:
    """Whether the first cell never comes again, in a column that repeats a few labels."""
    return (cells == cells.iloc[0]).sum() == 1 and cells.nunique() <= len(cells) / 10


def _counts_upwards(cells: Iterable[str]) -> bool:
    """Names such as 0, 1, 2 or 2019, 2020, 2021."""
    quantities = filter(None, map(parse_quantity, cells))
    steps = np.diff([max(quantity.by_mark.values()) for quantity in quantities])
    return len(steps) >= 2 and steps[0] > 0 and bool(np.allclose(steps, steps[0]))


def _unit_rows(body: pd.DataFrame, numeric: pd.Index) -> list[int]:
    rows = []
    for row, cells in body.head(2).iterrows():
        unitless = cells.isin(["", "-"]).all()
        if any(map(is_value, cells)) or not (unitless or any(map(is_word, cells[numeric]))):
            break
        # A row of data with a mistyped number gives itself away by labels that come again.
        if ((body.loc[row + 1 :] == cells) & (cells != "")).to_numpy().any():
            break
        rows.append(row)
    return rows


def _footnotes(body: pd.DataFrame) -> list[int]:
    rows: list[int] = []
    for row in body.index[:-6:-1]:
        filled = body.loc[row][body.loc[row] != ""]
        column, label = filled.index[0], filled.iloc[0]
        alone = len(filled) == 1 and body.shape[1] > 2 and (body[column] == label).sum() == 1
        if not (alone and is_word(label)):
            break
        rows.insert(0, row)
    return rows


def _require_no_overflow(body: pd.DataFrame, header: pd.Series, name: str) -> None:
    """A stray separator shifts the rest of its row, which would be read under the wrong names."""
    last_named = header.index[header != ""][-1]
    overflowing = (body.loc[:, body.columns > last_named] != "").any(axis=1)
    if overflowing.any():
        raise ValueError(
            f"Row {overflowing.idxmax()} of {name} has more cells than row {header.name} has "
            "names. Put quotation marks round any cell that holds the separator, name every "
            "column, or pass header_row or separator."
        )


def _list_rows(cells: pd.DataFrame, rows: Iterable[int]) -> str:
    rows = list(rows)
    listed = [f"row {row} ({next(filter(None, cells.loc[row]))[:40]!r})" for row in rows[:3]]
    return ", ".join(listed) + (f" and {len(rows) - 3} more" if len(rows) > 3 else "")


def _unique_names(header: pd.Series) -> list[str]:
    names: dict[str, None] = {}
    for place, cell in enumerate(header, start=1):
        name = stem = cell or f"column {place}"
        copy = 1
        while name in names:
            copy += 1
            name = f"{stem} ({copy})"
        names[name] = None
    return list(names)
