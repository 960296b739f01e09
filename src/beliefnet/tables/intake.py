"""Whatever a user passes as a table, as a `Source`."""

import sys
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from beliefnet.backends.primitives import Array
from beliefnet.tables.source import Form, Source, is_time


def library_of(table: Any) -> str:
    for library in "pandas", "polars":
        if isinstance(table, getattr(sys.modules.get(library), "DataFrame", ())):
            return library
    return "numpy"


def as_array(values: Any) -> Any:
    """A tensor as NumPy's array, and nested lists without turning their numbers into text. All else is unchanged."""
    if (torch := sys.modules.get("torch")) and torch.is_tensor(values):
        values = values.detach().cpu().to_dense()
        return (values.float() if values.is_floating_point() and values.itemsize < 4 else values).numpy()
    if isinstance(values, list | tuple):
        array = np.asarray(values)
        return np.asarray(values, object) if array.dtype.kind in "US" else array
    return np.ma.filled(values.astype(float), np.nan) if np.ma.isMaskedArray(values) else values


def read(table: Any, known: Form | None = None, *, learn_labels: bool = False) -> Source:
    """Text gets the numbers that it has in a `known` form, and -1 if it is new there, unless we `learn_labels`."""
    library, has_text = library_of(table), bool(known and (known.labels or any(map(is_time, set(known.types)))))
    if library == "numpy":
        table = _checked(table)
        if table.dtype.kind in "biuf" and not has_text:
            return Source(Form(library, [name_of(table.dtype)]), table)
        form, columns = Form(library, []), list((table.toarray() if sparse.issparse(table) else table).T)
    else:
        if 0 in table.shape:
            check_array(np.empty(table.shape))  # for its errors
        form = Form(library, [], [name if isinstance(name, str | int) else str(name) for name in list(table.columns)])
        if library == "pandas" and not has_text and (cells := _only_numbers(table, form, is_new=not known)) is not None:
            return Source(form, cells)
        columns = table.get_columns() if library == "polars" else [column for _, column in table.items()]

    from beliefnet.tables.text import as_numbers  # it needs pandas, which is slow to import

    numbers = [as_numbers(column, place, form, known, learn_labels) for place, column in enumerate(columns)]
    return Source(form, np.array(numbers, np.result_type(*{column.dtype for column in numbers})).T)


name_of = cache(attrgetter("name"))  # NumPy works it out anew each time


def widened(numbers: Array) -> Array:
    """A frame's numbers with missing values are float64, whatever their type: a checkpoint holds a checksum of them."""
    return numbers.astype(np.float64) if numbers.dtype.char in "ef" and np.isnan(numbers.min()) else numbers


def _checked(table: Any) -> Any:
    if type(table) is np.ndarray and table.ndim == 2 and table.size and table.dtype.kind in "biuf":
        return table  # scikit-learn would take longer to say so than a small model takes to predict
    return check_array(as_array(table), accept_sparse="csr", dtype=None, ensure_all_finite=False)


def _only_numbers(frame: Any, form: Form, *, is_new: bool) -> Array | None:
    """All at once, and as a rule without a copy, if each column has one of NumPy's types of number."""
    kinds = set(dtypes := frame.dtypes.tolist())
    if not all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in kinds):
        return None
    cells, has_long = frame.to_numpy(np.result_type(*kinds)), any(kind.name.endswith("int64") for kind in kinds)
    if is_new and has_long and (np.fmax.reduce(cells, None) >= 2**53 or np.fmin.reduce(cells, None) <= -(2**53)):
        return None  # they may be codes
    form.types = list(map(name_of, dtypes))
    return widened(cells)
