"""Read a column of dates, settling the order of day and month, and the century."""

import re
import warnings

import numpy as np
import pandas as pd

from ntk_utils.data._cells import NUMERIC_DATE, is_date

_NAME = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_NUMBER, _YEAR = r"(?:0?[1-9]|1[0-2])", r"(?:1[6-9]|2[01])\d\d"
_MONTH = re.compile(
    rf"{_YEAR}[/-]{_NUMBER}|{_NUMBER}[/-]{_YEAR}|{_YEAR}[ -]{_NAME}|{_NAME}[ -](?:{_YEAR}|\d\d)",
    re.IGNORECASE,
)
_SHORT_YEAR = re.compile(r"^((?:\d\d?[./ -])?(?:\d\d?[./-]|[A-Za-z.]+[ -]))(\d\d)(?=$|[ T,]+\d+:)")
_LATEST_YEAR = 2049


def is_date_or_month(cell: str) -> bool:
    return is_date(cell) or _MONTH.fullmatch(cell) is not None


def only_look_like_months(cells: pd.Series) -> bool:
    """Whether these are seasons such as 2007-08, or days of no year such as Jan-01 to Jan-31."""
    distinct = cells.unique()
    if len(distinct) > 1 and all(re.fullmatch(r"\d{4}[/-]\d\d", cell) for cell in distinct):
        return all((int(cell[:4]) + 1) % 100 == int(cell[5:]) for cell in distinct)
    days = {int(m[1]) for cell in distinct if (m := re.fullmatch(r"[A-Za-z.]+[ -](\d\d)", cell))}
    return len(days) >= 28 and max(days) <= 31


def parse_dates(cells: pd.Series, day_first: bool | None) -> tuple[pd.Series | None, list[str]]:
    """The dates and the choices made; or None and the question, if the order is in doubt."""
    matches = [m for cell in cells.unique() if (m := NUMERIC_DATE.fullmatch(cell))]
    if matches and day_first is None:
        first, second = (max(int(m[part]) for m in matches) > 12 for part in (1, 2))
        if first == second:
            return None, [f"{matches[0][0]!r} leaves day and month in doubt; pass day_first"]
        day_first = first
    remarks = ["day first" if day_first else "month first"] if matches else []
    if _MONTH.fullmatch(cells.iloc[0]):
        remarks.append(f"{cells.iloc[0]!r} read as a month and a year")
    # Separately, since pandas would apply dayfirst to 2024-01-02 too.
    numeric = cells.isin([m[0] for m in matches])
    if years := _full_years({int(m[2]) for cell in cells if (m := _SHORT_YEAR.match(cell))}):
        cells = cells.str.replace(_SHORT_YEAR, lambda m: f"{m[1]}{years[int(m[2])]}", regex=True)
        remarks.append(
            f"two-digit years read as {min(years.values())} to {max(years.values())} "
            "(if not, write them in full)"
        )
    with warnings.catch_warnings(action="ignore"):
        parts = [
            pd.to_datetime(part, format="mixed", dayfirst=order, errors="coerce", utc=True)
            for part, order in ((cells[numeric], bool(day_first)), (cells[~numeric], False))
            if len(part)
        ]
    return pd.concat(parts).dt.tz_localize(None), remarks


def _full_years(short_years: set[int]) -> dict[int, int]:
    """Put the years as close together as they go, the last of them no later than a fixed year."""
    if not short_years:
        return {}
    ordered = sorted(short_years)
    last = ordered[np.diff([*ordered, ordered[0] + 100]).argmax()]
    latest = _LATEST_YEAR - (_LATEST_YEAR - last) % 100
    return {year: latest - (last - year) % 100 for year in ordered}
