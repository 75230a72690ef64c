"""From a file to a grid of text cells: encodings, separators and worksheets."""

import csv
import datetime
import io
import itertools
import re
import unicodedata
import zipfile
from collections import Counter
from pathlib import Path
from typing import Any

import chardet
import numpy as np
import pandas as pd
import python_calamine as calamine

from ntk_utils._machine import format_bytes
from ntk_utils.data._cells import AMBIGUOUS

MAX_FILE_BYTES = 20_000_000
MAX_UNPACKED_BYTES = 100_000_000
MAX_CELLS = 20_000_000

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
# A table has too few words to tell code pages apart, so only the Western one is guessed.
_ENCODINGS = [
    "ascii",
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    "utf-32",
    "cp1252",
    "latin-1",
]
_ALIGNED_NUMBERS = re.compile(r"(?<!\S)[+-]?[\d.]+ {2,}[+-]?[\d.]+(?!\S)")
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an .xls or password-protected workbook",
    b"\x1f\x8b": "a gzip archive",
    b"PAR1": "a Parquet file",
    b"%PDF": "a PDF",
    b"\x93NUMPY": "a NumPy array",
}
_SAVE_AS = "save it as CSV, TSV or xlsx."
_TOO_LARGE = "Save a random sample of its rows, or fewer columns, and pass that."
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\ufeff]")


def read_grid(
    path: Path, *, sheet: str | None, encoding: str | None, separator: str | None
) -> tuple[pd.DataFrame, str | None, list[str]]:
    """Return the cells (rows and columns numbered from 1), the separator, and what was found."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise FileNotFoundError(f"path={str(path)!r} {problem}; pass a CSV, TSV or xlsx file.")
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise ValueError(
            f"{path.name} has {size:,} bytes, above the limit of "
            f"{format_bytes(MAX_FILE_BYTES)}. {_TOO_LARGE}"
        )
    content = path.read_bytes()
    for signature, kind in _OTHER_FORMATS.items():
        if content.startswith(signature):
            raise ValueError(f"{path.name} is {kind}; {_SAVE_AS}")
    if content.startswith(b"PK\x03\x04"):
        cells, notes = _read_workbook(content, path.name, sheet)
        separator = None
    else:
        text, encoding_note = _decode(content, path.name, encoding)
        cells, separator = _split(text, path.name, separator)
        between = _SEPARATORS.get(separator, repr(separator))
        notes = [f"Text separated by {between}, {encoding_note}.", *_swallowed(cells, separator)]
    cells = cells.map(tidy).astype(object)
    cells.index, cells.columns = range(1, len(cells) + 1), range(1, cells.shape[1] + 1)
    return cells, separator, notes


def tidy(text: str) -> str:
    """One line of visible text, with accents in their composed form."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return " ".join(text.split())


def _decode(content: bytes, name: str, encoding: str | None) -> tuple[str, str]:
    chosen = encoding or (
        chardet.detect(content, max_bytes=MAX_FILE_BYTES, include_encodings=_ENCODINGS)["encoding"]
        or "utf-8"
    )
    try:
        text, note = content.decode(chosen), f"encoded as {chosen.lower()}"
    except LookupError:
        raise ValueError(f"encoding={encoding!r} is unknown; try 'cp1252'.") from None
    except UnicodeError as error:
        raise ValueError(
            f"{name} is not {encoding or 'text'} ({error}); pass its encoding, or {_SAVE_AS}"
        ) from None
    if encoding is None and not chosen.lower().startswith(("ascii", "utf-8")):
        note += (
            " (a guess; if letters look wrong, pass encoding, such as 'cp1250', 'cp1251', 'cp932' "
            "or 'gbk')"
        )
    start = text[:4000]
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", start)) > len(start) / 50:
        raise ValueError(f"{name} is not text; pass encoding if it is, or {_SAVE_AS}")
    if re.match(r'\s*(<\?xml|<!doctype|<html|<table|\[?\s*\{\s*")', start, re.IGNORECASE):
        raise ValueError(f"{name} holds HTML, XML or JSON; {_SAVE_AS}")
    return re.sub(r"\r\n?", "\n", text.lstrip("\ufeff").replace("\0", "")), note


def _split(text: str, name: str, separator: str | None) -> tuple[pd.DataFrame, str]:
    # Emptied and not removed, so that rows keep their numbers.
    text = re.sub(r"(?m)^```\w*$", "", text)
    if hint := re.match(r'"?sep=(.)"?\n', text, re.IGNORECASE):
        separator, text = separator or hint[1], text[hint.end() - 1 :]
    if not text.strip():
        raise ValueError(f"{name} is empty; export the table again.")
    try:
        separator = separator or _find_separator(text)
        if separator == " ":
            text = text.replace("\t", " ")
        widths = [len(record) for record in _records(text, separator)]
        _require_few_cells(len(widths), max(widths), name)
        cells = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=None,
            names=range(max(widths)),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise ValueError(
            f"{name} cannot be split into cells ({str(error).strip()}); look for a quotation "
            "mark that is never closed."
        ) from None
    return cells, separator


def _swallowed(cells: pd.DataFrame, separator: str) -> list[str]:
    """Two stray quotation marks turn all the rows between them into one cell."""
    for row, record in enumerate(cells.to_numpy(), start=1):
        for cell in record:
            if "\n" in cell and cell.count(separator) >= max(len(record) - 1, 1):
                lines = cell.count("\n") + 1
                return [
                    f"Row {row} has a quoted cell of {lines} lines that holds separators. If those "
                    "lines are rows of the table, remove the stray quotation marks."
                ]
    return []


def _records(text: str, separator: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)


def _find_separator(text: str) -> str:
    """The separator that cuts most lines into the same number of cells."""

    def agreement(separator: str) -> float:
        try:
            spaced = text.replace("\t", " ") if separator == " " else text
            records = itertools.islice(_records(spaced, separator), 200)
            widths = Counter(len(record) for record in records if "".join(record).strip())
        except csv.Error:
            return 0.0
        return max((n for width, n in widths.items() if width > 1), default=0) / (
            widths.total() or 1
        )

    scores = {separator: agreement(separator) for separator in _SEPARATORS}
    # Commas and spaces also occur inside cells, so they lose ties, and spaces are a last resort.
    best = max("\t;|,", key=scores.__getitem__)
    lines = [line for line in text.split("\n", 200)[:200] if line.strip()]
    aligned = sum(bool(_ALIGNED_NUMBERS.search(line)) for line in lines) > len(lines) / 2
    if scores[" "] > 0.8 and (scores[best] < 0.5 or (aligned and best == "\t")):
        return " "
    return best if scores[best] else ","


def _require_few_cells(rows: int, columns: int, name: str) -> None:
    if rows * columns > MAX_CELLS:
        raise ValueError(
            f"{name} spans {rows:,} rows and {columns:,} columns, above the limit of "
            f"{MAX_CELLS:,} cells. Copy the table alone, or a sample of it, to a new file."
        )


def _read_workbook(content: bytes, name: str, sheet: str | None) -> tuple[pd.DataFrame, list[str]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{name} unpacks to {format_bytes(unpacked)}, above the limit of "
                f"{format_bytes(MAX_UNPACKED_BYTES)}. {_TOO_LARGE}"
            )
        book = calamine.load_workbook(io.BytesIO(content))
        pages = [p for p in book.sheets_metadata if p.typ == calamine.SheetTypeEnum.WorkSheet]
        titles = [page.name for page in pages]
        if sheet is not None and sheet not in titles:
            raise ValueError(f"sheet={sheet!r} is not in {name}; choose one of {titles}.")
        visible = [p.name for p in pages if p.visible == calamine.SheetVisibleEnum.Visible]
        chosen = [sheet] if sheet is not None else visible or titles
        sheets = {title: _read_sheet(book.get_sheet_by_name(title), name) for title in chosen}
    except (zipfile.BadZipFile, calamine.CalamineError) as error:
        raise ValueError(
            f"{name} is a damaged or oversized workbook, or another archive ({error}). Copy the "
            f"table alone to a new file, and {_SAVE_AS}"
        ) from None
    if not sheets:
        raise ValueError(f"{name} has no worksheet; export the table again.")
    title = max(sheets, key=lambda title: (sheets[title][0] != "").sum())
    cells, merged = sheets[title]
    notes = [f"Sheet {title!r} of an Excel workbook."]
    if len(sheets) > 1:
        notes[0] += f" It is the fullest of {list(sheets)}; pass sheet to choose another."
    if merged:
        notes.append(f"Cells filled in from the merged cell that covers them: {merged:,}.")
    return pd.DataFrame(cells), notes


def _read_sheet(page: calamine.CalamineSheet, name: str) -> tuple[np.ndarray, int]:
    """The cells as text, and how many of them took the value of a merged cell."""
    last_row, last_column = page.end or (0, 0)
    _require_few_cells(last_row + 1, last_column + 1, name)
    rows = page.to_python(skip_empty_area=False) or [[""]]
    cells = np.array([[_as_text(value) for value in row] for row in rows], dtype=object)
    filled = cells != ""
    in_table = filled.any(axis=1)[:, None] & filled.any(axis=0)
    for (top, left), (bottom, right) in page.merged_cell_ranges or []:
        area = np.s_[top : bottom + 1, left : right + 1]
        # Titles and footnotes, alone in their rows, are merged only to look wide.
        if filled[area].any() and filled[top].sum() > 1:
            cells[area][in_table[area] & ~filled[area]] = cells[top, left]
    return cells, int((cells != "").sum() - filled.sum())


def _as_text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    # A stored 1.234 is certain; a fourth decimal keeps it from passing for a thousand and more.
    return text + "0" if isinstance(value, float) and AMBIGUOUS.fullmatch(text) else text
