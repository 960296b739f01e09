"""What a cell's text may stand for: a missing value, a number in some country's spelling or a formula."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

MISSING = frozenset(["", "?", "NA", "na", "N/A", "n/a", "N/a", "NaN", "nan", "NAN", "NULL", "null", "#N/A", "<NA>"])
TRUTHS = {"true": 1.0, "false": 0.0}
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
LONGEST_NUMBER = 100  # characters

_PLAIN = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_NUMBER = re.compile(
    r"([+-]?) ?((?:[A-Z]{0,2}[$¢-¥₠-₿])?) ?([+-]?)([.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)([eE][+-]?[0-9]+)?(-?)"
    r" ?((?:[^\W\d_]|[%°‰$¢-¥₠-₿])\S{0,11})?"
)
_SPELLINGS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d\d)*([, ']\d{3})+)(\.\d*)?"),  # in India, groups of two come first
    ",": re.compile(r"(\d*|[1-9]\d{0,2}([. ']\d{3})+)(,\d*)?"),
}
# A quantity, or signs such as +/- with nothing to work on.
_HARMLESS = re.compile(r" *[+-][$€£]?[\d., ]*\d\.?([eE][+-]?\d+)? ?([^\W\d]|[%°‰$€£/])* *|[-+=@/*<>±?. ]*")


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. None where it cannot be."""

    by_point: float | None
    by_comma: float | None
    unit: str = ""


def is_plain(text: str) -> bool:
    """Whether it is a number as programs write them, which `float` and pandas read."""
    return len(text) <= LONGEST_NUMBER and _PLAIN.fullmatch(text) is not None


def as_number(text: str) -> Number | None:
    if len(text) > LONGEST_NUMBER:
        return None
    if (truth := TRUTHS.get(text.lower())) is not None:
        return Number(truth, truth)
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    if text[:1] + text[-1:] == "()":  # an accountant's negative
        text = f"-{text[1:-1]}"
    if not (match := _NUMBER.fullmatch(text)):
        return None
    sign, currency, inner_sign, digits, exponent, last_sign, unit = match.groups("")
    if len(sign := sign + inner_sign + last_sign) > 1:
        return None
    by_point, by_comma = (
        float(sign + re.sub(rf"[^\d{mark}]", "", digits).replace(",", ".") + exponent)
        if spelling.fullmatch(digits)
        else None
        for mark, spelling in _SPELLINGS.items()
    )
    return None if by_point is None and by_comma is None else Number(by_point, by_comma, currency + unit)


def is_code(text: str) -> bool:
    """Whether it is digits that a number would not keep: a leading zero, or more than a float holds."""
    digits = text.removeprefix("-")
    is_long = digits.isdecimal() and (len(digits) > LONGEST_NUMBER or int(digits) > 2**53)
    return is_long or bool(re.fullmatch(r"0\d+(\.\d+)?", text))


def decimal_places(texts: Iterable[str], decimal: str | None) -> list[int]:
    """Count the digits after each number's decimal mark. An exponent may stand for any number of them."""
    matches = [match for text in texts if (match := _NUMBER.search(text))]
    return [] if any(m[5] for m in matches) else [len(m[4].partition(decimal or ".")[2]) for m in matches]


def spelled_like(number: float, example: str, decimal: str | None, places: Collection[int] = ()) -> str:
    """Write a number as `example` is written: as true or false, or with its unit and the file's decimal mark.

    `places` are the decimal places of the other numbers in its column.
    """
    if example.lower() in TRUTHS and number in (0, 1):
        word = "true" if number else "false"
        return word.upper() if example.isupper() else word.title() if example.istitle() else word
    digits = repr(number).removesuffix(".0")
    if any(places):
        whole, _, fraction = f"{number:z.{max(places)}f}".partition(".")
        digits = f"{whole}.{fraction.rstrip('0').ljust(min(places), '0')}".removesuffix(".")
    digits = digits.replace(".", decimal or ".")
    if not (match := _NUMBER.fullmatch(example)):
        return digits
    currency, unit = match[2], match[7] or ""
    return currency + digits + " " * bool(unit and example.endswith(f" {unit}")) + unit


def guarded(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) and not _HARMLESS.fullmatch(text) else text


def unguarded(text: str) -> str:
    """Take off the apostrophe that `guarded` adds."""
    return text[1:] if text[:1] == "'" and guarded(text[1:]) == text else text


def cleaned(text: str) -> str:
    """Strip the spaces around a cell, and an apostrophe that keeps it from being a formula."""
    text = text.strip()
    return text[1:] if text[:1] == "'" and text[1:].startswith(FORMULA_STARTS) else text
