"""Dates and durations as a file spells them. A spelling is a format of `strftime`, or one of the names below."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Array
from beliefnet.io.columns import FEW_LABELS
from beliefnet.tables.calendars import DAY

CLOCK, HOURS, DAYS = "clock", "hours", "days"  # 08:30:00 within a day; 108:30:00; 4 days 12:30:00
DURATIONS = CLOCK, HOURS, DAYS
ISO = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d(:\d\d)?(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?)?")
DURATION = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d:\d\d(\.\d+)?")
# Where several fit, the first wins.
DATES = [
    *(f"%m/%d/{year}" for year in ("%Y", "%y")),
    *(f"%d{mark}%m{mark}{year}" for year in ("%Y", "%y") for mark in "/.-"),
    *(f"%Y{mark}%m{mark}%d" for mark in "/.-"),
    *("%m-%d-%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y"),
]
TIMES = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
MAY_BE_DATE = re.compile(
    r"(\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}|[A-Za-z]{3,9} \d\d?, \d{4})( \d\d?:[\d:]+( [AaPp][Mm])?)?"
)


def find_spelling(cells: Array, title: str, notes: list[str]) -> str | None:
    """How a column of text spells its dates or durations. None unless every cell is one."""
    first = next((cell for cell in cells if not pd.isna(cell)), None) if cells.dtype == object else None
    if not (isinstance(first, str) and any(x.fullmatch(first) for x in (ISO, DURATION, MAY_BE_DATE))):
        return None
    texts = pd.Series(pd.unique(cells[~pd.isna(cells)]), dtype=object)
    if DURATION.fullmatch(first):
        if len(texts) <= FEW_LABELS or (times := _parsed(texts, DAYS)).hasnans:
            return None
        return DAYS if any("day" in text for text in texts) else CLOCK if times.max() < pd.Timedelta(days=1) else HOURS
    if match := ISO.fullmatch(max(texts, key=len)):
        gap, seconds, fraction, zone = match.groups()
        time = (
            f"{gap}%H:%M" + ":%S" * bool(seconds) + ".%f" * bool(fraction) + ("Z" if zone == "Z" else "%z" * bool(zone))
        )
        spellings = ["%Y-%m-%d" + time * bool(gap)]
    else:
        spellings = [date + time for date in DATES for time in TIMES if bool(time) == (":" in first)]
    fitting = [x for x in spellings if not (_parsed(texts[:1], x).hasnans or _parsed(texts, x).hasnans)]
    if not fitting:
        return None
    # 01/02/2024 beside 01/03/2024 are the first days of months.
    best = max(fitting, key=lambda spelling: bool((_parsed(texts, spelling).dt.day == 1).all()))
    if len({spelling[:2] for spelling in fitting}) > 1:
        notes.append(f"In column {title}, {first!r} is read as {_parsed(texts[:1], best)[0]:%d %B %Y}.")
    return best


def iso_spelling(type_name: str, step: float) -> str:
    """For a column that no file has spelled, from the name of its type and a divisor of its times in seconds."""
    if type_name.startswith("timedelta"):
        return DAYS
    if type_name == "date" or (step >= DAY and "," not in type_name):
        return "%Y-%m-%d"
    return "%Y-%m-%d %H:%M:%S" + ".%f" * (step < 1) + "%z" * ("," in type_name)


def read_times(cells: Array, spelling: str, title: str, place: Callable[[int], str]) -> Any:
    """As one of pandas' arrays. ISO 8601 is always understood, since a workbook's and Parquet's dates come as that."""
    codes, found = pd.factorize(cells)
    texts = pd.Series(list(map(str, found)), dtype=object)
    times = _parsed(texts, spelling)
    if times.hasnans and spelling not in DURATIONS and not (iso := _parsed(texts, "%Y-%m-%d")).hasnans:
        times = iso
    if times.hasnans:
        row = int(np.append(times.isna(), False)[codes].argmax())
        example = spelled(
            pd.Series([pd.Timedelta(seconds=5400) if spelling in DURATIONS else pd.Timestamp("2024-01-31", tz="UTC")]),
            spelling,
        )
        raise ValueError(f"{place(row)}, column {title} holds {cells[row]!r:.80}. Write it like {example[0]!r}.")
    return times.array.take(codes, allow_fill=True)


def spelled(times: pd.Series, spelling: str) -> Array:
    """Text for each, and None where one is missing."""
    codes, found = pd.factorize(times)
    if spelling == DAYS:
        texts = list(map(str, found))
    elif spelling in DURATIONS:
        seconds = np.asarray(found.total_seconds()).clip(0, 86_399 if spelling == CLOCK else None).tolist()
        texts = [
            f"{x // 3600:02.0f}:{x // 60 % 60:02.0f}:" + f"{x % 60:09.6f}".rstrip("0").removesuffix(".")
            for x in seconds
        ]
    else:
        found = pd.DatetimeIndex(found)
        texts = (found.tz_convert("UTC") if spelling.endswith("Z") else found).strftime(spelling).tolist()
        texts = [f"{text[:-2]}:{text[-2:]}" for text in texts] if spelling.endswith("%z") else texts
    return np.array([*texts, None], object)[codes]


def typed(times: pd.Series, spelling: str) -> pd.Series:
    """For a format that has types, in which a date without a time of day is a type of its own."""
    return times.dt.date.where(times.notna(), None) if spelling not in DURATIONS and "%M" not in spelling else times


def _parsed(texts: pd.Series, spelling: str) -> pd.Series:
    """NaT where a text does not fit. Offsets from UTC stay if all are the same."""
    if spelling in DURATIONS:
        return pd.to_timedelta(texts.where([bool(DURATION.fullmatch(text)) for text in texts]), errors="coerce")
    if not (spelling.startswith("%Y-%m-%d") and any(matches := [ISO.fullmatch(text) for text in texts])):
        return pd.to_datetime(texts, format=spelling.removesuffix("Z"), errors="coerce", utc=spelling[-1] in "zZ")
    zones = {match[4] for match in matches if match}
    is_mixed = len(zones) > 1 or (zones == {None} and spelling[-1] in "zZ")
    return pd.to_datetime(texts.where(list(map(bool, matches))), format="ISO8601", errors="coerce", utc=is_mixed)
