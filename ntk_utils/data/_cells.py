"""What one cell of text means: nothing, a number, a date or a word."""

import re
import unicodedata
from typing import NamedTuple

# One mark and three digits: a decimal fraction to some, thousands to others.
AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
NUMERIC_DATE = re.compile(r"(\d{1,2})[./-](\d{1,2})[./-](\d{4}|\d{2})(?:[ T,]+\d{1,2}:\d\d.*)?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}[./-]\d{{1,2}}[./-]\d{{1,2}}|\d{{1,2}}[ -]{_MONTH}[ -]\d{{2,4}}"
    rf"|{_MONTH} \d{{1,2}},? \d{{4}})(?:[ T,]+\d{{1,2}}:\d\d.*)?|{NUMERIC_DATE.pattern}",
    re.IGNORECASE,
)
_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#nv"}
MISSING = frozenset({"", "na", "n/a", "n.a.", "nan", "null", "<na>", "?", *_ERRORS})
# Among words these may be labels; among numbers they are gaps.
NO_NUMBER = MISSING | {"none", "missing", "-", "--", "–", "—", ".", "nat"}

_QUANTITY = re.compile(
    r"(?P<sign>[+-]?)(?P<currency>[$€£¥₹]|R\$|(?:USD|EUR|GBP|CHF) )? ?(?P<inner_sign>[+-]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?)(?P<exponent>[eE][+-]?\d+)?(?P<minus>-?)"
    r" ?(?P<unit>(?:[^\W\d_]|[%°$€£¥₹])(?:[^\W\d_]|[/%°$€£¥₹]){0,7}[23]?)?"
)
_DIGITS = {
    mark: re.compile(
        # Groups of three, or the Indian groups of two that end in three.
        rf"(?:\d*|[1-9]\d{{0,2}}(?:[{other}'’ ]\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})"
        rf"(?:[{mark}]\d*)?"
    )
    for mark, other in (".,", ",.")
}


class Quantity(NamedTuple):
    """A number under each decimal mark that can read it, and the unit written beside it."""

    by_mark: dict[str, float]
    unit: str

    def read(self, mark: str) -> float:
        """The number under this mark, or under the only one that can read it."""
        return self.by_mark.get(mark, next(iter(self.by_mark.values())))


def parse_quantity(cell: str) -> Quantity | None:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _QUANTITY.fullmatch(cell[1:-1] if bracketed else cell)
    if match is None:
        return None
    negative = bracketed or "-" in match["sign"] + match["inner_sign"] + match["minus"]
    digits, by_mark = match["digits"], {}
    for mark, pattern in _DIGITS.items():
        if pattern.fullmatch(digits) and digits.count(mark) <= 1:
            plain = re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".")
            by_mark[mark] = (-1 if negative else 1) * float(plain + (match["exponent"] or ""))
    if match["exponent"] and AMBIGUOUS.fullmatch(digits):  # nobody groups a mantissa
        by_mark.pop("," if "." in digits else ".")
    unit = (match["currency"] or "").strip() + (match["unit"] or "")
    return Quantity(by_mark, unit) if by_mark else None


def is_date(cell: str) -> bool:
    return _DATE.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell holds a number or a date."""
    return parse_quantity(cell) is not None or is_date(cell)


def is_word(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_value(cell)
