"""Tables as people save them must give the values they typed, or a message that says why not."""

import datetime
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from ntk_utils.data import _grid, read_table

PLAIN = "town,area,rent\nKöln,41.5,620\nLyon,78,1150.25\nKöln,,-3\nGraz,12.125,0\n"
EXPECTED = {
    "town": ["Köln", "Lyon", "Köln", "Graz"],
    "area": [41.5, 78, np.nan, 12.125],
    "rent": [620, 1150.25, -3, 0],
}
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
HEADER, BODY = PLAIN.split("\n", 1)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read


def assert_values(table, expected=EXPECTED):
    found = table.frame.reset_index(drop=True)
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected), check_dtype=False)


def column(*cells):
    return "key\tvalue\n" + "".join(f"k\t{cell}\n" for cell in cells)


SAME_TABLE = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "spaces after commas": PLAIN.replace(",", ", "),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1150", "1.150"),
    "thousands spaces": GERMAN.replace("1150", "1\u00a0150"),
    "thousands commas": PLAIN.replace("1150.25", '"1,150.25"'),
    "separator hint": "sep=;\n" + GERMAN,
    "BOM": PLAIN.encode("utf-8-sig"),
    "Windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": PLAIN.encode("utf-16"),
    "UTF-16 without a mark": PLAIN.encode("utf-16-le"),
    "old Mac": PLAIN.replace("\n", "\r"),
    "separate accents": PLAIN.replace("ö", "o\u0308", 1),
    "title": "Rents, spring\n\n" + GERMAN,
    "export details": "Exported,2024-01-31\nRows,4\nBy,me\n\n" + PLAIN,
    "group names": "Place,Flat,Flat\n" + PLAIN,
    "units": f"{HEADER}\n,m2,EUR\n{BODY}",
    "blank rows": PLAIN.replace("\nLyon", "\n\n  \n,,\nLyon") + ",,\n\n",
    "names again": PLAIN.replace("Graz", f"{HEADER}\nGraz"),
    "total and footnote": PLAIN + "Total,131.625,1767.25\nSource: a survey\n",
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "aligned": PLAIN.replace(",,", ",?,").replace(",", "   "),
    "UTF-32": PLAIN.encode("utf-32"),
    "padded with zero bytes": PLAIN + "\0" * 200,
    "end-of-file mark": PLAIN + "\x1a",
    "code fence": f"```csv\n{PLAIN}```\n",
    "spreadsheet error": PLAIN.replace(",,", ",#DIV/0!,"),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_one_table_in_many_forms(read, form):
    assert_values(read(SAME_TABLE[form]))


def test_skipped_rows_are_reported_by_their_number_in_the_file(read):
    table = read("Rents\n\n" + PLAIN + "Total,1,2\n")
    assert list(table.frame.index) == [4, 5, 6, 7]
    assert "row 1 ('Rents')" in " ".join(table.notes)
    assert "row 8 ('Total')" in " ".join(table.notes)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["(1.5)", "2-", "−3", "４", "1e-3"], [-1.5, -2, -3, 4, 0.001]),
        (["$1,200.50", "-$3", "4"], [1200.5, -3, 4]),
        (["5 kg", "6,5 kg", "7 kg", "0"], [5, 6.5, 7, 0]),
        (["12%", "7.5%"], [12, 7.5]),
        (["1,234", "2,345,678", "12,34,567"], [1234, 2345678, 1234567]),
        (["1,234", "0,5"], [1.234, 0.5]),
        (["1.234", "5,5"], [1234, 5.5]),
        (["1", "inf", "2", "3", "4", "-"], [1, np.nan, 2, 3, 4, np.nan]),
    ],
)
def test_numbers(read, cells, values):
    np.testing.assert_array_equal(read(column(*cells)).frame["value"], values)


def test_a_doubtful_number_stops_the_reading_until_it_is_settled(read):
    text = column("987", "1,234")
    with pytest.raises(ValueError, match=r"Row 3 has '1,234'.*1\.234 or 1234.*decimal"):
        read(text)
    assert list(read(text, decimal=".").frame["value"]) == [987, 1234]
    assert list(read(text, decimal=",").frame["value"]) == [987, 1.234]


def test_an_unreadable_number_is_named(read):
    table = read(column("1.5", "about 2", "3", "4", "5"))
    assert "'about 2' in row 3" in table.readings["value"]
    assert table.frame["value"].isna().sum() == 1


@pytest.mark.parametrize(
    "cells", [["01234", "75001"], ["1st", "2nd"] * 4, ["0", "1", "2", "3", "more"] * 4, ["None"]]
)
def test_codes_and_ranks_stay_labels(read, cells):
    assert list(read(column(*cells)).frame["value"]) == cells


@pytest.mark.parametrize("cell", ["5%", "12k", "$1.5M", "1.2m", "700 g", "12A"])
def test_a_unit_on_some_cells_only_is_not_dropped(read, cell):
    table = read(f"a,b\n0.05,1\n900,2\n{cell},3\n")
    assert table.unusable == {"a"}
    assert f"mixed units ('0.05' in row 2, {cell!r} in row 4)" in table.readings["a"]
    table = read(column(*range(900, 920), cell))
    assert table.frame["value"].isna().tolist() == [False] * 20 + [True]
    assert f"{cell!r} in row 22" in table.readings["value"]


def test_rows_swallowed_by_stray_quotation_marks_are_reported(read):
    table = read('a,b,c\n1,x,2\n3,"y,4\n5,x,6\n7,y",8\n9,x,1\n')
    assert "Row 3 has a quoted cell of 3 lines" in " ".join(table.notes)


def test_dashes_under_the_names_are_not_data(read):
    assert_values(read("a,b\n-,-\n1,4\n2,7\n5,3\n"), {"a": [1, 2, 5], "b": [4, 7, 3]})


@pytest.mark.parametrize("odd", ["700 g", "700"])
def test_mixed_units_are_not_compared(read, odd):
    assert read(column(*(f"{k} kg" for k in range(1, 20)), odd)).unusable == {"value"}


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-02-01", "2024-01-31"],
        ["01/02/2024", "31/01/2024"],
        ["2/1/2024", "1/31/2024"],
        ["2024-02-01", "31.01.2024"],
        ["1 Feb 2024", "Jan 31, 2024"],
    ],
)
def test_dates(read, cells):
    days = read(column(*cells)).frame["value"]
    assert list(days) == [pd.Timestamp(2024, 2, 1), pd.Timestamp(2024, 1, 31)]


def test_doubtful_dates_are_not_guessed(read):
    text = column("01/02/2024", "03/04/2024")
    assert read(text).unusable == {"value"}
    assert list(read(text, day_first=True).frame["value"].dt.month) == [2, 4]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("5.1,3.5,a\n4.9,3,b\n", ["column 1", "column 2", "column 3"], 2),
        ("land,2019,2020,2021\na,5,3,9\nb,1,2,2\n", ["land", "2019", "2020", "2021"], 2),
        ("colour,2020\n" + "red,0\nblue,1\n" * 15, ["colour", "2020"], 30),
        ("7,3,label\n1,2,0\n4,4,1\n", ["7", "3", "label"], 2),
        (",a,a\n0,1,2\n1,3,4\n", ["column 1", "a", "a (2)"], 2),
        ("Survey\ncap,odour\nflat,none\nbell,foul\n", ["cap", "odour"], 2),
        ("By,me\n\nx,y\n1,2\n3,4\n5,7\n", ["x", "y"], 3),
        ("x   y\n1.5 2\n3   4\n", ["x", "y"], 2),
        ("a,b,y\nu,v,oops\nu,w,2\nt,v,3\nt,w,4\nt,w,5\nu,v,6\n", ["a", "b", "y"], 6),
    ],
)
def test_the_header_is_found(read, text, names, rows):
    frame = read(text).frame
    assert (list(frame), len(frame)) == (names, rows)


def test_options_override_what_is_found(read):
    assert list(read("9,4\n1,2\n", header_row=1).frame) == ["9", "4"]
    assert list(read("город,n\nа,1\n".encode("cp1251"), encoding="cp1251").frame) == ["город", "n"]
    assert list(read("a:b\n1:2\n", separator=":").frame) == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        (",,\n,,\n", {}, "is empty"),
        (HEADER, {}, "no rows"),
        (PLAIN.replace("Lyon", "Lyon, Rhône"), {}, "Row 3 .* more cells"),
        (PLAIN.replace("Lyon", '"Lyon'), {}, "quotation mark"),
        (b"\xd0\xcf\x11\xe0 old workbook", {}, r"\.xls"),
        (b"PK\x03\x04 cut short", {}, "damaged"),
        (bytes(range(256)), {}, "not text"),
        ('[{"a": 1, "b": 2}]', {}, "JSON"),
        (PLAIN, {"encoding": "klingon"}, "encoding='klingon'"),
        (PLAIN, {"encoding": "ascii"}, "is not ascii"),
        (PLAIN, {"header_row": 40}, "header_row=40"),
        (PLAIN, {"separator": "ab"}, "separator='ab'"),
        ("\n\n" + PLAIN, {"last_row": 2}, "last_row=2 is above"),
        (PLAIN, {"missing": {"size": 0}}, "missing names 'size'"),
        (PLAIN, {"missing": [[0]]}, "missing=.* is unknown"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(ValueError, match=message):
        read(content, **options)


def test_size_limits(read, tmp_path, monkeypatch):
    path = tmp_path / "large.csv"
    with path.open("wb") as file:
        file.truncate(_grid.MAX_FILE_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 20 MB"):
        read_table(path)
    with pytest.raises(ValueError, match="cells"):
        read("a," * 5000 + "\n" + "1\n" * 5000, separator=",")
    monkeypatch.setattr(_grid, "MAX_UNPACKED_BYTES", 1000)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", " " * 2000)
    with pytest.raises(ValueError, match="unpacks to 2 kB"):
        read_table(path)
    with pytest.raises(FileNotFoundError, match="does not exist"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("encoding", "word"),
    [("utf-8", word) for word in ("−3 ４ x", "★★★", "😀", "東京", "encoding: latin_1 é")]
    + [("cp1252", word) for word in ("é", "ñ", "Ærø", "€ – “x”", "Þórshöfn", "São")]
    + [(mark, word) for mark in ("utf-16", "utf-16-le", "utf-16-be") for word in ("東京", "€ ö")]
    + [("utf-8-sig", "é")],
)
@pytest.mark.parametrize("rows", [1, 2, 600])
def test_one_odd_word_is_decoded(read, encoding, word, rows):
    table = read(("town,n\n" + "north,1\n" * rows + f"{word},2\n").encode(encoding))
    assert table.frame["town"].iloc[-1] == word
    assert ("pass encoding" in table.notes[0]) == (not encoding.startswith("utf-8"))


def test_an_unnamed_code_page_keeps_the_numbers_and_says_that_it_guessed(read):
    table = read("町,n\n東京、,1\nさいたま,2\n".encode("cp932"))
    assert list(table.frame["n"]) == [1, 2]
    assert "a guess" in table.notes[0]


def test_runs_of_spaces_and_a_tab_part_columns_alike(read):
    text = '18.0   8   307.0\t"blue van"\n15.0   6    98.5\t"red car"\n'
    expected = [[18, 8, 307, "blue van"], [15, 6, 98.5, "red car"]]
    assert read(text).frame.to_numpy().tolist() == expected
    assert read(text.replace("   ", " "), separator=" ").frame.to_numpy().tolist() == expected


@pytest.mark.parametrize("cell", ["Ann  Lee", "2024-01-31  10:00", "1 200"])
def test_spaces_inside_tab_separated_cells_part_nothing(read, cell):
    assert read("a b\tc\n" + f"{cell}\t5\n" * 9).frame.shape == (9, 2)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("a,y,n\nb,y,y\na,n,n\nb,n,y\n", 4),
        ("ann,y,n\nbob,y,y\ncy,n,n\n", 3),
        ("cap,smell\nflat,none\ncap,smell\nbell,foul\n", 2),
        ("tea,milk\ntea,\n,milk\ntea,milk\n", 2),
    ],
)
def test_words_that_recur_among_other_labels_are_not_names(read, text, rows):
    frame = read(text).frame
    assert len(frame) == rows
    assert ("column 1" in frame) == (rows > 2)


def survey(rows=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "state": rng.choice(["Good", "Poor"], rows),
            "area": rng.uniform(30, 150, rows).round(1),
            "rooms": rng.integers(1, 6, rows),
            "change": rng.normal(size=rows).round(2),
        }
    )


@pytest.mark.parametrize(
    "closing",
    [
        {"": "sum"},
        {"All": "sum"},
        {"Yhteensä": "sum"},
        {"Average": "mean"},
        {"Mean": "mean", "SD": "std"},
        {"n": "count", "low": "min", "mid": "median", "high": "max", "µ": "mean", "Σ": "sum"},
    ],
)
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
@pytest.mark.parametrize("labelled", [True, False])
def test_closing_statistics_are_known_by_their_numbers(read, closing, style, labelled):
    data = survey()
    extra = data.iloc[:, 1:].agg(list(closing.values())).round(2).assign(state=list(closing))
    frame = pd.concat([data, extra]).iloc[:, 0 if labelled or len(closing) > 2 else 1 :]
    text = frame.to_csv(index=False, **style)
    table = read(text + "Source: a survey\n")
    np.testing.assert_array_equal(table.frame["area"], data["area"])
    assert "statistics of the rest (last_row overrides this): row 62" in " ".join(table.notes)
    assert len(read(text, last_row=61 + len(closing)).frame) == len(frame)


def test_a_total_may_come_first_or_be_out_of_date(read):
    head, body = survey().to_csv(index=False).split("\n", 1)
    sums = ",".join(map("{:.2f}".format, survey().iloc[:, 1:].sum()))
    assert list(read(f"{head}\nWorld,{sums}\n{body}").frame.index) == list(range(3, 63))
    assert len(read(f"{head}\n{body}Total,99999,999,0\n").frame) == 60
    assert len(read(f"{head}\n{body}", last_row=41).frame) == 40


@pytest.mark.parametrize("last", ["Average,47.5,3,0.61", "Total,47.5,3,0.61", "Good,6500,3,0.61"])
def test_a_last_row_of_data_is_kept_whatever_its_label(read, last):
    assert len(read(survey().to_csv(index=False) + last).frame) == 61


def test_rows_of_data_do_not_pass_for_statistics(read):
    rng = np.random.default_rng(1)
    tables = [survey(12, seed) for seed in range(10)]
    tables += [pd.DataFrame(rng.poisson(0.2, (30, width))) for width in (3, 4, 40)]
    tables += [pd.DataFrame({"step": range(12), "width": 2 ** np.arange(12)})]
    for frame in tables:
        assert len(read(frame.to_csv(index=False)).frame) == len(frame)


@pytest.mark.parametrize(("between", "usual", "odd"), ["\t.,", ";,."])
def test_three_digits_after_an_unusual_mark_in_every_cell_are_a_question(read, between, usual, odd):
    text = "name:value\na:1#200\nb:2#500\nc:3#100\n".replace(":", between)
    with pytest.raises(ValueError, match=r"1\.2 or 1200; pass decimal"):
        read(text.replace("#", odd))
    for table in (read(text.replace("#", odd), decimal=odd), read(text.replace("#", usual))):
        assert list(table.frame["value"]) == [1.2, 2.5, 3.1]
    assert "read as 1.2" in table.readings["value"]


def test_a_named_row_that_happens_to_hold_the_mean_is_kept(read):
    salaries = [*range(1, 300, 6), 148]
    text = "name,pay\n" + "".join(f"{'x' * (row + 1)},{pay}\n" for row, pay in enumerate(salaries))
    assert list(read(text).frame["pay"]) == salaries
    assert list(read(text + f"all,{sum(salaries)}\n").frame["pay"]) == salaries


def test_plain_text_needs_no_guess(read):
    assert "guess" not in read("name,group,y\nName Aa,b,40\nName Ba,c,31\n").notes[0]


@pytest.mark.parametrize(
    ("cells", "years"),
    [
        (["15/03/65", "15/03/85"], [1965, 1985]),
        (["15-Mar-45", "15-Mar-72", "1 Apr 99"], [1945, 1972, 1999]),
        (["3/15/98 10:30", "3/15/03 11:00"], [1998, 2003]),
        (["15.03.19", "15.03.24"], [2019, 2024]),
        (["Dec-99", "Jan-00"], [1999, 2000]),
    ],
)
def test_two_digit_years_lie_together_and_are_stated(read, cells, years):
    table = read(column(*cells))
    assert list(table.frame["value"].dt.year) == years
    assert f"read as {years[0]} to {years[-1]}" in table.readings["value"]


@pytest.mark.parametrize("form", ["%Y-%m", "%Y/%m", "%m/%Y", "%b-%y", "%B %Y", "%Y %b"])
def test_months_are_dates(read, form):
    months = pd.date_range("2019-01", periods=14, freq="MS")
    assert list(read(column(*months.strftime(form))).frame["value"]) == list(months)


def test_months_may_name_columns_and_seasons_stay_labels(read):
    assert list(read("shop,Jan-19,Feb-19\na,5,3\nb,1,2\n").frame) == ["shop", "Jan-19", "Feb-19"]
    days = list(pd.date_range("2024-01-01", periods=120).strftime("%b-%d"))
    for cells in (["2018-19", "2019-20"], ["2007-08", "2008-09"], days):
        assert list(read(column(*cells)).frame["value"]) == cells


@pytest.mark.parametrize(
    ("code", "low"), [(-9.99, 0), (-9.99, -20), (-999, -20), (999, 0), (-1, 0)]
)
def test_a_gap_code_is_noted_and_can_be_named(read, code, low):
    values = np.linspace(low, 30, 40).round(2)
    values[1::4] = code
    text = column(*(f"{value:.2f}".replace(".", ",") for value in values))
    assert f"has {code} in 10 rows" in read(text).notes[-1]
    assert f"missing={code}" in read(text).notes[-1]
    for missing in (code, [code, "ND"], str(code), {"value": code}):
        table = read(text, missing=missing)
        assert table.frame["value"].isna().tolist() == list(values == code)
        assert "missing=" not in " ".join(table.notes)


@pytest.mark.parametrize("cells", [[-1, 0, 1] * 9, [0] * 20 + [*range(9)], [*range(10), 9, 9]])
def test_ordinary_repeats_are_not_called_gap_codes(read, cells):
    assert "missing=" not in " ".join(read(column(*cells)).notes)


def test_a_gap_code_can_belong_to_one_column(read):
    table = read("a,b,c\n0,0,x\n5,7,ND\n", missing={"a": 0, "c": "ND"})
    assert table.frame.isna().to_numpy().tolist() == [[True, False, False], [False, False, True]]


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, merged=(), edit=lambda xml: xml):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for area in merged:
            book.active.merge_cells(area)
        book.save(tmp_path / "saved.xlsx")
        path = tmp_path / "edited.xlsx"
        with zipfile.ZipFile(tmp_path / "saved.xlsx") as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, edit(old.read(name).decode()))
        return path

    return workbook


def test_merged_cells_give_their_value_to_the_rows_that_they_cover(workbook):
    rows = [["Rents"], ["town", "Flat"], [None, "area", "rent"], ["Graz", 41, 620], [None, 78, 990]]
    table = read_table(
        workbook([*rows, ["By post"]], ["A1:C1", "A2:A3", "B2:C2", "A4:A5", "A6:C6"])
    )
    assert_values(table, {"town": ["Graz", "Graz"], "area": [41, 78], "rent": [620, 990]})


def strict(xml):
    usual, strict = "http://schemas.openxmlformats.org/", "http://purl.oclc.org/ooxml/"
    for part in ("spreadsheetml", "officeDocument"):
        xml = xml.replace(f"{usual}{part}/2006/", f"{strict}{part}/")
    return xml


@pytest.mark.parametrize("edit", [strict, lambda xml: xml.replace("A1:B3", "A1:XFD1048576")])
def test_strict_workbooks_and_those_that_overstate_their_size(workbook, edit):
    path = workbook([["a", "b"], [1, 2.5], [7, 4]], edit=edit)
    assert_values(read_table(path), {"a": [1, 7], "b": [2.5, 4]})


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda xml: xml.partition('<row r="3"')[0], "damaged"),
        (lambda xml: xml.replace('r="B3"', 'r="XFD1048576"'), "oversized"),
        (
            lambda xml: xml.partition("<row")[0] + "</sheetData></worksheet>" * ("<row" in xml),
            "empty",
        ),
    ],
)
def test_a_bad_sheet_is_refused_with_the_cause(workbook, edit, message):
    with pytest.raises(ValueError, match=message):
        read_table(workbook([["a", "b"], [1, 2.5], [7, 4]], edit=edit))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    page = book.create_sheet("Data")
    day = datetime.datetime(2024, 2, 1)
    rows = [["a", "b", "when"], [1.234, "2,5", day], [987, "1.000,5", day]]
    for row in [[], ["A title"], *([None, *row] for row in rows)]:
        page.append(row)
    book.save(path := tmp_path / "book.XLSX")
    assert_values(read_table(path), {"a": [1.234, 987], "b": [2.5, 1000.5], "when": [day, day]})
    with pytest.raises(ValueError, match="'Sheet', 'Data'"):
        read_table(path, sheet="data 2")
