"""Totals and footnotes below a table. A last row is left out only if it cannot be data."""

import math
import re
from collections.abc import Collection, Sequence

from beliefnet.io.spelling import as_number

TOTAL = re.compile(r"(grand |sub)?total\b.*|(totals|sum|summe):?", re.IGNORECASE)
MEAN = re.compile(r"(mean|average):?", re.IGNORECASE)
SUBTOTAL = re.compile(r"\b(sub)?total\b", re.IGNORECASE)
FOOTNOTE = re.compile(r"(source|note)s?:.*", re.IGNORECASE)
ROUNDING = 0.005  # how far a printed total or mean may lie from the true one, as a share of it


def may_be_footer(first: str, others: Sequence[str]) -> bool:
    """Judge a row by its filled cells alone."""
    is_summary = (TOTAL.fullmatch(first) or MEAN.fullmatch(first)) and others and all(map(as_number, others))
    return bool(is_summary or FOOTNOTE.fullmatch(first))


def is_footer(row: Sequence[str], body: Sequence[Sequence[str]], width: int, missing: Collection[str]) -> bool:
    """Check a row that `may_be_footer` against the rows of data: a total must add up."""
    first, *others = (column for column, cell in enumerate(row) if cell not in missing)

    def above(column: int, rows: Sequence[Sequence[str]] = body) -> list[str]:
        return [cells[column] for cells in rows if column < len(cells) and cells[column] not in missing]

    if len(row) < width or all(map(as_number, above(first)[:100])):
        return True
    if FOOTNOTE.fullmatch(row[first]):
        return not others and width > 1
    is_mean = bool(MEAN.fullmatch(row[first]))
    details = [cells for cells in body if not SUBTOTAL.search(" ".join(cells))]  # a grand total counts each row once
    n_agreeing = max(sum(_summarizes(row[j], above(j, rows), is_mean) for j in others) for rows in (body, details))
    return n_agreeing == len(others) if is_mean else 2 * n_agreeing >= len(others)


def _summarizes(cell: str, cells: Sequence[str], is_mean: bool) -> bool:
    figure, numbers = as_number(cell), [number for number in map(as_number, cells) if number]
    if not figure or len(numbers) < 2:
        return False
    by_mark = (
        (figure.by_point, sum(number.by_point or 0 for number in numbers)),
        (figure.by_comma, sum(number.by_comma or 0 for number in numbers)),
    )
    count = len(numbers) if is_mean else 1
    return any(value is not None and math.isclose(value * count, total, rel_tol=ROUNDING) for value, total in by_mark)
