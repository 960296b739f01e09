"""Dates as counts that are evenly spaced: of seconds, days or months."""

import numpy as np

from beliefnet.arrays import Array, Doubles
from beliefnet.tables.source import is_time

# A cell holds a number such as 20240131, or else seconds, which may all begin the first or the last day of a month.
CALENDARS = NONE, DIGITS, SECONDS, MONTH_STARTS, MONTH_ENDS = range(5)
EARLIEST, LATEST = 1800_01_01, 2200_12_31
DAY, FARTHEST_MONTH = 86_400, 10**6


def find_calendar(distinct: Doubles, type_name: str) -> int:
    """From a column's sorted values, and the name of its type."""
    if not is_time(type_name):
        return DIGITS if are_digit_dates(distinct) else NONE
    return next((x for x in (MONTH_STARTS, MONTH_ENDS) if type_name.startswith("date") and _fits(distinct, x)), SECONDS)


def are_digit_dates(cells: Array) -> bool:
    """Whether all that are not missing are numbers such as 20240131."""
    if cells.dtype.kind not in "iuf" or cells[0] < EARLIEST or not len(cells := cells[cells == cells]):
        return False
    return bool(cells.min() >= EARLIEST and cells.max() <= LATEST) and _fits(cells, DIGITS)


def _fits(cells: Array, calendar: int) -> bool:
    return np.array_equal(dated(np.rint(counted(cells, calendar)), calendar), cells)


def counted(cells: Array, calendar: int) -> Doubles:
    """Days or months since 1970. A number that is no such date lies between or beyond those that are."""
    if calendar in (NONE, SECONDS):
        return cells
    known = np.nan_to_num(cells)
    if calendar == DIGITS:
        months = (known // 10_000 - 1970) * 12 + (known // 100 % 100).clip(1, 12) - 1
        counts = _first_day(months) + known % 100 - 1
    else:
        days = known / DAY + (calendar == MONTH_ENDS)
        first = _first_day(months := _month(days))
        counts = months + (days - first) / (_first_day(months + 1) - first)
    return np.where(np.isnan(cells), np.nan, counts)


def dated(counts: Doubles, calendar: int) -> Doubles:
    """The inverse of `counted`, for whole counts."""
    if calendar == SECONDS:
        return counts
    if calendar == DIGITS:
        months = _month(counts)
        return (months // 12 + 1970) * 10_000 + (months % 12 + 1) * 100 + counts - _first_day(months) + 1
    return (_first_day(counts) - (calendar == MONTH_ENDS)) * DAY


def _first_day(months: Array) -> Doubles:
    return months.clip(-FARTHEST_MONTH, FARTHEST_MONTH).astype(int).astype("M8[M]").astype("M8[D]").astype(float)


def _month(days: Doubles) -> Doubles:
    whole = np.floor(days).clip(-28 * FARTHEST_MONTH, 28 * FARTHEST_MONTH).astype(int)
    return whole.astype("M8[D]").astype("M8[M]").astype(float)
