"""Turn a table into a prediction problem: a target, inputs, and a way to encode them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ntk_utils._checks import Array, Seed, as_count, as_generator, require_choice
from ntk_utils.data._outliers import MOST_WILD, tame_range
from ntk_utils.data.tables import Table

if TYPE_CHECKING:
    import pandas as pd

MIN_ROWS = 30
MAX_INPUTS = 2000
MAX_CLASSES = 30
MAX_LEVELS = 20
_LARGEST = 1e150  # a variance needs the square
_IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id|index|column 1|unnamed: 0)|.*[a-z]I[dD]")
# These also name counts, so they mark an identifier only where it rises from row to row.
_SERIAL = re.compile(r"(?i:(.*[ _.-])?(no|nr|key|code)\.?|.*#)|.*[a-z]N[or]")
# Weeks and elements are numbered too, but from near 1; and a Reynolds number is not consecutive.
_NUMBERED = re.compile(r"(?i:(.*[ _.-])?num(ber)?\.?)")
_IDENTIFIES = "a row number or identifier"
_LONG_RUN = 200  # in any order; years and wavelengths run as long, but are sorted


@dataclass(frozen=True, eq=False)
class Problem:
    """What to predict, and from what. Made by :func:`make_problem`.

    Attributes
    ----------
    x : pandas.DataFrame
        The input columns, floats or text, with their gaps. Dates are days since 1970.
    y : ndarray, shape (n,)
        Floats for regression, text for classification.
    target : str
        The target column's name.
    task : {"regression", "classification"}
    columns : pandas.DataFrame
        For each column of the table: how it was read, its range, its gaps, and how it is used.
    notes : tuple of str
        The table's notes, then the choices made here and the wild cells.
    dates : tuple of str
        The columns that hold dates, the target included.
    kept : tuple of str
        The columns passed as ``keep``.
    """

    x: "pd.DataFrame"
    y: Array
    target: str
    task: str
    columns: "pd.DataFrame"
    notes: tuple[str, ...]
    dates: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    def encoder(self, *, robust: bool = False) -> Any:
        """Return an unfitted scikit-learn transformer from rows of ``x`` to an array of floats.

        Numbers have their gaps filled with the median and flagged, and are standardised. A date
        also gives its weekday, season and time of day. Text becomes one 0/1 column for each
        label, the rarest sharing one above 20. Fit it on training rows only.

        Parameters
        ----------
        robust : bool
            Return a pipeline whose first step, from data frame to data frame, moves each wild
            cell to the nearest end of its column's other training cells, and adds a column
            ``log(name)`` for each skewed one. A wild cell is over three times as far from the
            median as the rest.
        """
        from ntk_utils.data._encoding import make_encoder

        cycles = {name: _cycles(self.x[name]) for name in self.dates if name in self.x}
        return make_encoder(self.x, cycles, MAX_LEVELS, spared=list(self.kept) if robust else None)


def make_problem(
    table: Table,
    target: str | float = "",
    *,
    task: str = "auto",
    ignore: Iterable[str] = (),
    max_rows: int | None = None,
    rng: Seed = 0,
    keep: Iterable[str] = (),
) -> Problem:
    """Choose the target, the rows and the input columns of a table.

    Rows without a target are dropped. Constant columns, row numbers and text that hardly ever
    repeats are left out. Nothing is scaled or filled in: that is for :meth:`Problem.encoder`.

    Parameters
    ----------
    table : Table
        From :func:`read_table`.
    target : str or number
        A column's name, in any letter case. By default the last column.
    task : {"auto", "regression", "classification"}
        ``"auto"`` takes text, two values, or at most ten whole numbers as classes.
    ignore : iterable of str
        Columns to leave out.
    max_rows : int, optional
        Above this, a random sample of rows is taken.
    rng : int or numpy.random.Generator
        Draws that sample.
    keep : iterable of str
        Columns to take as they are: none is an identifier, and none of their cells is wild.

    Returns
    -------
    Problem

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from ntk_utils.data import read_table
    >>> rows = [f"{i},{i * i % 7},{'ab'[i % 2]}" for i in range(40)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "trial.csv")
    ...     _ = file.write_text("\\n".join(["id,dose,group", *rows]))
    ...     problem = make_problem(read_table(file), "group")
    >>> problem.task, list(problem.x)
    ('classification', ['dose'])
    """
    import pandas as pd

    require_choice(task, "task", ("auto", "regression", "classification"))
    notes = list(table.notes)
    if target == "":
        target = table.frame.columns[-1]
        notes.append(f"No target was named, so it is the last column, {target!r}.")
    target = _find_column(table, target, "target")
    if target in table.unusable:
        raise ValueError(f"target={target!r} cannot be used: {table.readings[target]}.")
    ignored, kept = _find_columns(table, ignore, "ignore"), _find_columns(table, keep, "keep")
    if both := set(ignored) & set(kept):
        raise ValueError(f"{sorted(both)} are in both ignore and keep; take them out of one.")

    frame = table.frame.dropna(subset=[target])
    if dropped := len(table.frame) - len(frame):
        notes.append(f"Rows dropped for having no target: {dropped:,}.")
    if len(frame) < MIN_ROWS:
        raise ValueError(
            f"{table.name} has {len(frame)} rows with a value of {target!r}; "
            f"at least {MIN_ROWS} are needed to test a model."
        )
    if max_rows is not None and len(frame) > as_count(max_rows, "max_rows", minimum=MIN_ROWS):
        notes.append(f"A random {max_rows:,} of the {len(frame):,} rows are used (max_rows).")
        frame = frame.iloc[np.sort(as_generator(rng).choice(len(frame), max_rows, replace=False))]
    y, task, note = _make_target(_without_dates(frame[target]), task)
    notes.append(note)

    uses, inputs = {target: "target"}, {}
    for name in frame.columns.drop(target):
        values = _without_dates(frame[name])
        reason = "as asked" if name in ignored else _reason_to_omit(table, values, name in kept)
        if reason:
            uses[name] = f"left out: {reason}"
            if reason == _IDENTIFIES:
                notes.append(
                    f"Column {name!r} is left out as {reason}; to use it, list it in keep."
                )
        else:
            inputs[name], uses[name] = values, _describe_use(frame[name])
    if not inputs:
        raise ValueError(
            f"{table.name} has no column to predict {target!r} from: {uses}. "
            "To use a column that was left out, list it in keep; if columns ran together, pass "
            "separator."
        )
    if len(inputs) > MAX_INPUTS:
        raise ValueError(
            f"{table.name} has {len(inputs):,} input columns; keep at most {MAX_INPUTS:,}."
        )
    x = pd.DataFrame(inputs)
    columns = pd.DataFrame(
        [
            (name, table.readings[name], cells.isna().sum(), uses[name], _span(cells))
            for name, cells in frame.items()
        ],
        columns=["column", "read as", "missing", "use", "range"],
    )
    used = [*inputs, target] if task == "regression" else list(inputs)
    notes += filter(None, (_wild_cells(frame[name]) for name in used if name not in kept))
    dates = tuple(name for name in used if frame[name].dtype.kind == "M")
    return Problem(x, y, target, task, columns, (*notes, *_leaks(x, y)), dates, kept)


def _find_columns(table: Table, wanted: Iterable[str], argument: str) -> tuple[str, ...]:
    names = wanted if isinstance(wanted, Iterable) and not isinstance(wanted, str) else [wanted]
    return tuple(_find_column(table, name, argument) for name in names)


def _find_column(table: Table, wanted: Any, argument: str) -> str:
    from ntk_utils.data._grid import tidy

    names, text = list(table.frame.columns), tidy(str(wanted))
    if text in names:
        return text
    matches = [name for name in names if name.casefold() == text.casefold()]
    if not matches and isinstance(wanted, int | float):  # a command line turns 1.50 into 1.5
        numbers = [name for name in names if re.fullmatch(r"-?\d+\.?\d*", name)]
        matches = [name for name in numbers if float(name) == wanted]
    if len(matches) != 1:
        listed = ", ".join(map(repr, names[:200])) + (" and more" if len(names) > 200 else "")
        raise ValueError(
            f"{argument}={wanted!r} is not a column of {table.name}. Its columns are {listed}."
        )
    return matches[0]


def _without_dates(values: "pd.Series") -> "pd.Series":
    if values.dtype.kind != "M":
        return values
    return (values - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def _make_target(values: "pd.Series", task: str) -> tuple[Array, str, str]:
    name, count, numeric = values.name, values.nunique(), values.dtype.kind == "f"
    if count < 2:
        raise ValueError(f"target={name!r} has one value in every row used; choose another.")
    if task == "auto":
        few = numeric and (count == 2 or (count <= 10 and (values % 1 == 0).all()))
        task = "classification" if few or not numeric else "regression"
        why = f"as the target has {count} different {'numbers' if numeric else 'labels'}"
        why += "; task overrides this" if numeric else ""
    else:
        why = "as asked"
    if task == "regression":
        if not numeric:
            raise ValueError(
                f"task='regression' needs numbers, but {name!r} holds text such as "
                f"{values.iloc[0]!r}; pass task='classification' or another target."
            )
        if values.abs().max() > _LARGEST:
            raise ValueError(f"target={name!r} has numbers beyond {_LARGEST:g}; rescale it.")
        return values.to_numpy(float), task, f"Regression, {why}."
    if count > min(MAX_CLASSES, len(values) / 2):
        raise ValueError(
            f"target={name!r} has {count} different values in {len(values)} rows, such as "
            f"{values.tolist()[0]!r}: too many classes (at most {MAX_CLASSES}, and half the "
            "rows). Merge classes, choose another target or, for numbers, use regression."
        )
    labels = values.map("{:.15g}".format) if numeric else values
    sizes = labels.value_counts()
    spread = f"Classes have {sizes.min():,} to {sizes.max():,} rows."
    return labels.to_numpy(str), task, f"Classification, {why}. {spread}"


def _reason_to_omit(table: Table, values: "pd.Series", kept: bool) -> str | None:
    name, count = values.name, values.nunique()
    if name in table.unusable:
        return "unusable as read"
    if values.nunique(dropna=False) < 2:
        return "the same in every row"
    if values.dtype.kind != "f":
        rare = count > max(2, values.count() / 2) and not kept
        return f"{count} labels, too few repeats" if rare else None
    if values.abs().max() > _LARGEST:
        return f"numbers beyond {_LARGEST:g}"
    if not kept and _is_identifier(table.frame[name]):
        return _IDENTIFIES
    return None


def _is_identifier(values: "pd.Series") -> bool:
    name, values = values.name, values.dropna()
    if values.dtype.kind != "f" or not values.is_unique or (values % 1 != 0).any():
        return False
    consecutive = values.max() - values.min() == len(values) - 1
    rising = values.is_monotonic_increasing
    shuffled = len(values) >= _LONG_RUN and not (rising or values.is_monotonic_decreasing)
    counts_rows = consecutive and (shuffled or (rising and values.min() in (0, 1)))
    serial = (consecutive or rising) and _SERIAL.fullmatch(name)
    numbered = consecutive and values.min() >= 100 and _NUMBERED.fullmatch(name)
    return bool(counts_rows or serial or numbered or _IDENTIFIER.fullmatch(name))


def _cycles(days: "pd.Series") -> list[str]:
    """The cycles of the calendar that these dates go round at least twice."""
    span, whole = days.max() - days.min(), np.unique(np.floor(days.dropna()))
    # The first days of months fall on any weekday, and mean nothing by it.
    monthly = len(whole) < 2 or np.diff(whole).min() >= 28
    found = {
        "weekday": span >= 13 and not monthly and len(set(whole % 7)) > 1,
        "season": span >= 700,
        "time of day": span >= 1.9 and (days % 1).round(6).nunique() > 1,
    }
    return [cycle for cycle, present in found.items() if present]


def _show(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def _span(values: "pd.Series") -> str:
    if values.dtype.kind not in "fM" or not values.count():
        return ""
    return f"{_show(values.min())} to {_show(values.max())}"


def _wild_cells(values: "pd.Series") -> str | None:
    if values.dtype.kind not in "fM":
        return None
    numbers = _without_dates(values)
    is_wild, verdict = _beyond(numbers, MOST_WILD), "Wild"
    if not is_wild.any():
        is_wild, verdict = _beyond(numbers, len(numbers)), "Far out, but too many to be slips,"
    if not is_wild.any():
        return None
    cells = [f"{_show(value)} in row {row}" for row, value in values[is_wild].head(5).items()]
    more = f" and {is_wild.sum() - 5} more" if is_wild.sum() > 5 else ""
    return (
        f"{verdict} in column {values.name!r}: {', '.join(cells)}{more}. Its other cells run from "
        f"{_span(values[~is_wild])}."
    )


def _beyond(numbers: "pd.Series", most: int) -> "pd.Series":
    low, high, *_ = tame_range(numbers, most)
    return (numbers < low) | (numbers > high)


def _describe_use(values: "pd.Series") -> str:
    if values.dtype.kind not in "fM":
        count = values.nunique(dropna=False)
        pooled = f", the rarest pooled to leave {MAX_LEVELS}" if count > MAX_LEVELS else ""
        return f"one 0/1 input for each of {count} labels{pooled}"
    use = "standardised"
    if values.dtype.kind == "M":
        use = "; ".join(["days, standardised", *_cycles(_without_dates(values))])
    return use + ("; gaps filled with the median and flagged" if values.hasnans else "")


def _leaks(x: "pd.DataFrame", y: Array) -> list[str]:
    """Signs that a test score will flatter: repeated rows, or the target among the inputs."""
    import pandas as pd

    notes = []
    if repeats := int(pd.concat([x, pd.Series(y, x.index)], axis=1).duplicated().sum()):
        notes.append(
            f"Rows that repeat an earlier one: {repeats:,}. If they are copies, remove them: a "
            "test row whose copy was trained on flatters every model."
        )
    for name, values in x.items():
        if y.dtype.kind == "f" and values.dtype.kind == "f":
            with np.errstate(all="ignore"):
                same = values.count() >= MIN_ROWS and (
                    abs(values.corr(pd.Series(y, x.index))) > 0.9999
                )
        else:
            pairs = set(zip(pd.factorize(values)[0], y, strict=True))
            same = len(pairs) == values.nunique(dropna=False) == len(set(y)) <= MAX_CLASSES
        if same:
            notes.append(f"Column {name!r} gives the target away; consider passing it to ignore.")
    return notes
