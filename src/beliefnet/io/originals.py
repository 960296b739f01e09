"""A column as its file had it, with only the missing cells filled, each in the manner of the others."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io import dates
from beliefnet.io.spelling import decimal_places, spelled_like

FEWEST_EXAMPLES, MOST_EXAMPLES = 5, 1000  # distinct cells; fewer may have few decimal places by chance


def filled(original: pd.Series, values: Array, fills: Array, decimal: str | None) -> pd.Series:
    """Fill a column's missing cells. The model saw the `original` cells as `values`, and made `fills` of those."""
    is_present = ~pd.isna(values)
    if not len(rows := np.flatnonzero(~is_present & ~pd.isna(fills))):
        return original
    if isinstance(original.dtype, np.dtype) and original.dtype.kind == "f":
        return original.where(is_present, fills.astype(original.dtype))
    cells = original.to_numpy(object, copy=True)
    present, (codes, wanted) = np.flatnonzero(is_present), pd.factorize(fills[rows])
    example = cells[present[0]] if len(present) else "" if isinstance(cells[0], str) else None
    if original.dtype.kind in "iu":
        wanted = np.round(wanted) if wanted.dtype.kind == "f" else wanted
    # A value that the column has already is written as it is there.
    numbers, distinct = pd.factorize(values)  # in the order in which they first occur
    examples = cells[np.searchsorted(np.maximum.accumulate(numbers), np.arange(len(distinct)))]
    has_examples = isinstance(example, str) and len(examples) >= FEWEST_EXAMPLES
    places = set(decimal_places(map(str, examples[:MOST_EXAMPLES]), decimal) if has_examples else ())
    alike, spelled = dict(zip(distinct.tolist(), examples, strict=True)), np.empty(len(wanted), object)
    spelled[:] = [alike[x] if x in alike else _like(x, example, decimal, places) for x in wanted.tolist()]
    cells[rows] = spelled[codes]
    if isinstance(original.dtype, pd.CategoricalDtype):
        new = [value for value in dict.fromkeys(spelled) if value not in original.dtype.categories]
        return pd.Series(cells, dtype=original.cat.add_categories(new).dtype)
    return pd.Series(cells, dtype=object if example is None else original.dtype)


def filled_times(original: pd.Series, values: Any, fills: pd.Series, spelling: str) -> pd.Series:
    """The same for dates or durations, which become text only beside text."""
    if not len(rows := np.flatnonzero(values.isna() & fills.notna().to_numpy())):
        return original
    fills, cells, present = fills.iloc[rows], original.array.copy(), original[~values.isna()]
    if original.dtype.kind in "Mm":
        cells[rows] = fills.astype(original.dtype).array
        return pd.Series(cells)
    is_text = not len(present) or isinstance(present.iloc[0], str)
    cells = original.to_numpy(object, copy=True)
    cells[rows] = dates.spelled(fills, spelling) if is_text else dates.typed(fills, spelling).astype(object).to_numpy()
    return pd.Series(cells, dtype=object)


def _like(value: Any, example: Any, decimal: str | None, places: set[int]) -> Any:
    """Give a value the type of another cell of its column."""
    if isinstance(example, str):
        return value if isinstance(value, str) else spelled_like(float(value), example.strip(), decimal, places)
    if isinstance(value, str):
        return int(value) if type(example) is int and value.removeprefix("-").isdecimal() and value[0] != "0" else value
    if isinstance(example, Decimal):
        return Decimal(f"{value:.{max(0, -int(example.as_tuple().exponent))}f}")
    if isinstance(example, bool) and value in (0, 1):
        return bool(value)
    return int(value) if isinstance(example, int) and value % 1 == 0 and abs(value) <= 2**53 else value
