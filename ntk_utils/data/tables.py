"""Read a table as people save it, and say how it was read."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ntk_utils._checks import as_count, require_choice

if TYPE_CHECKING:
    import pandas as pd

_Codes = str | float | Iterable[str | float]


@dataclass(frozen=True, eq=False)
class Table:
    """A table, and an account of how it was read. Made by :func:`read_table`.

    Attributes
    ----------
    name : str
        The file's name, without its folder.
    frame : pandas.DataFrame
        Columns of floats, dates or text, indexed by the row's number in the file, from 1.
    readings : dict
        For each column, how its cells were understood.
    unusable : frozenset
        The columns that are empty or in doubt. Their readings say why.
    notes : tuple of str
        The format found, the rows skipped, and numbers that may stand for gaps.
    """

    name: str
    frame: "pd.DataFrame"
    readings: dict[str, str]
    unusable: frozenset[str]
    notes: tuple[str, ...]


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    missing: _Codes | Mapping[str, _Codes] = (),
    last_row: int | None = None,
) -> Table:
    """Read a CSV, TSV or xlsx file of up to 20 MB. Needs the extra ``tables``.

    Titles, blank rows, units and totals are skipped. Each option is found from the file unless
    it is given, and every such decision is recorded in the result.

    Parameters
    ----------
    path : str or path
        The file. Its content decides the format, not its extension.
    sheet : str, optional
        A worksheet's name. By default, the visible sheet with the most filled cells.
    header_row : int, optional
        The row of column names, counted from 1; 0 if there is none.
    encoding : str, optional
        By default a guess among UTF-8, UTF-16, UTF-32, ``"cp1252"`` and Latin-1.
    separator : str, optional
        One character. By default a tab, semicolon, bar, comma or space.
    decimal : {".", ","}, optional
        The decimal mark in cells that can be read both ways, such as ``1,234``.
    day_first : bool, optional
        Whether ``01/02/2024`` is in February.
    missing : number, str, list or dict
        Codes that stand for a gap, such as ``-999``; or a dict of them by column name.
    last_row : int, optional
        The last row of data, counted from 1. No row is then taken for a total or a footnote.

    Returns
    -------
    Table

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "flats.csv")
    ...     _ = file.write_text("Rents, 2024\\n\\narea;rent\\n41,5;620\\n78,0;1.150\\n")
    ...     table = read_table(file)
    >>> table.frame
       area    rent
    4  41.5   620.0
    5  78.0  1150.0
    >>> table.readings["rent"]
    "numbers; '1.150' read as 1150"
    """
    try:
        import pandas as pd

        from ntk_utils.data._grid import read_grid
    except ImportError as error:
        raise ImportError(f"read_table needs {error.name}; install the extra 'tables'.") from error
    from ntk_utils.data._columns import convert_columns
    from ntk_utils.data._gaps import suspected_code
    from ntk_utils.data._layout import find_table

    if header_row is not None:
        header_row = as_count(header_row, "header_row", minimum=0)
    if last_row is not None:
        last_row = as_count(last_row, "last_row", minimum=1)
    if decimal is not None:
        require_choice(decimal, "decimal", (".", ","))
    if separator is not None and (not isinstance(separator, str) or len(separator) != 1):
        raise ValueError(f"separator={separator!r} is not one character; pass one, such as ';'.")
    if day_first not in (None, True, False):
        raise ValueError(f"day_first={day_first!r} is unknown; pass True or False.")

    file = Path(path).expanduser()
    sheet = None if sheet is None else str(sheet)
    cells, separator, format_notes = read_grid(
        file, sheet=sheet, encoding=encoding, separator=separator
    )
    body, layout_notes = find_table(
        cells,
        file.name,
        header_row=header_row,
        last_row=last_row,
        decimal=decimal,
        separated=separator is not None,
    )
    columns = convert_columns(
        body, separator=separator, decimal=decimal, day_first=day_first, missing=missing
    )
    doubts = [suspected_code(c.values) for c in columns.values() if c.values.dtype.kind == "f"]
    return Table(
        name=file.name,
        frame=pd.DataFrame({name: column.values for name, column in columns.items()}),
        readings={name: column.reading for name, column in columns.items()},
        unusable=frozenset(name for name, column in columns.items() if not column.usable),
        notes=(*format_notes, *layout_notes, *filter(None, doubts)),
    )
