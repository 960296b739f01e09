"""One column of a frame as numbers, and back."""

import copy
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.tables import times
from beliefnet.tables.identifiers import MANY_VALUES
from beliefnet.tables.intake import library_of, name_of, widened
from beliefnet.tables.labels import numbers_of, warn_of_unseen
from beliefnet.tables.source import Form, is_time

NUMERIC = "floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"
FEW_ROWS = 32
TEXTUAL = "string", "bytes", "mixed", "mixed-integer", "categorical", "interval"


def as_numbers(column: Any, place: int, form: Form, known: Form | None, learn_labels: bool) -> Array:
    """Also notes the column's type and labels in `form`."""
    series = _as_series(column)
    known_time = known.type(place) if known and is_time(known.type(place)) else None
    if known_time or series.dtype.kind in "Mm":
        return _as_seconds(series, place, form, known)
    if known is None and _holds_long_codes(series):
        form.labels[place] = []
        form.types.append("int64")
        return _numbered(series, form, place, True)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biuf" and not (known and place in known.labels):
        form.types.append(name_of(series.dtype))
        return widened(series.values)
    is_known_text = known and place in known.labels and isinstance(series.dtype, pd.StringDtype)
    if known and place in known.labels and isinstance(series.dtype, pd.CategoricalDtype) and not learn_labels:
        form.labels[place] = list(known.labels[place])
        form.types.append("category")
        return _numbered(series, form, place, learn_labels)
    if not is_known_text and series.isna().all():  # whatever its type, it has no labels to learn
        series = pd.Series(np.nan, series.index)
    kind = "string" if is_known_text else pd.api.types.infer_dtype(series, skipna=True)
    if kind in times.KINDS:
        return _as_seconds(series, place, form, known)
    if kind not in NUMERIC + TEXTUAL:
        cure = " Derive numbers or labels from it, such as the hour or the weekday, or leave it out."
        raise ValueError(f"{form.title(place)} holds values of the kind {kind!r}, which no unit can model.{cure}")
    if known is None and kind in TEXTUAL:
        form.labels[place] = []
        if kind == "categorical":  # each is a label, whether or not these rows show it
            numbers_of(series.cat.categories.tolist(), form.labels[place], learn=True)
    elif known and place in known.labels:
        form.labels[place] = list(known.labels[place])
    if place in form.labels:
        form.types.append("category" if kind == "categorical" else "text")
        return _numbered(series, form, place, learn_labels or known is None)

    if kind in TEXTUAL:
        numbers = pd.to_numeric(series.astype(object), errors="coerce")
        if len(stray := series[numbers.isna() & series.notna()]):
            raise ValueError(f"{form.title(place)} held numbers in training, but now holds {stray.iloc[0]!r}.")
        series = numbers
    dtype = np.dtype(getattr(series.dtype, "numpy_dtype", getattr(series.dtype, "subtype", series.dtype)))
    if dtype.kind == "O":
        dtype = np.dtype({"boolean": bool, "integer": np.int64}.get(kind, np.float64))
    form.types.append(dtype.name)
    return series.to_numpy(np.float64, na_value=np.nan) if series.hasnans else series.to_numpy(dtype)


def _as_seconds(series: pd.Series, place: int, form: Form, known: Form | None) -> Array:
    if series.isna().all():
        form.types.append("float64")
        return np.full(len(series), np.nan)
    if known and not is_time(known.type(place)):
        raise ValueError(f"{form.title(place)} held no dates or durations in training, but now does.")
    kind = pd.api.types.infer_dtype(series.dropna()[:FEW_ROWS].astype(object))
    seconds, name = times.as_seconds(series, kind, known.type(place) if known else None, form.title(place))
    form.types.append(name)
    return seconds


def _holds_long_codes(series: pd.Series) -> bool:
    """Whether a few whole numbers recur that a float would round. Many, such as nanoseconds, are a quantity."""
    if not (series.dtype.kind in "iu" or (series.dtype == object and pd.api.types.infer_dtype(series) == "integer")):
        return False
    present = series.dropna()
    is_long = len(present) > 0 and max(int(present.max()), -int(present.min())) > 2**53
    return is_long and present.nunique() <= min(MANY_VALUES, len(present) / 2)


def _as_series(column: Any) -> pd.Series:
    if isinstance(column, pd.Series):
        return column.astype(object).astype("category") if _is_dictionary(column.dtype) else column
    if isinstance(column, np.ndarray):
        return pd.Series(column, dtype=object if column.dtype.kind in "OUS" else None)
    if type(column.dtype).__name__ in ("Categorical", "Enum"):  # Polars, without the need for Arrow
        declared = column.dtype.categories.to_list() if type(column.dtype).__name__ == "Enum" else None
        return pd.Series(column.to_numpy(), dtype=pd.CategoricalDtype(declared))
    if type(column.dtype).__name__ in ("Date", "Datetime", "Duration"):
        return times.from_polars(column)
    if column.dtype.is_integer() and column.null_count():  # NumPy would make floats of them
        return pd.Series(pd.array(column.to_list(), "UInt64" if str(column.dtype) == "UInt64" else "Int64"))
    return pd.Series(column.to_numpy())


def _is_dictionary(dtype: Any) -> bool:
    """Arrow's type for categories."""
    return isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type")


def has_categories(values: Any, labels: list[Any]) -> bool:
    """Whether the values are a `Categorical` of just these labels in this order, so that its codes number them."""
    return isinstance(values, pd.Categorical) and values.categories.tolist() == labels


def _numbered(series: pd.Series, form: Form, place: int, learn_labels: bool) -> Array:
    if len(series) <= FEW_ROWS and isinstance(series.dtype, pd.StringDtype) and not learn_labels:
        cells = series.array.tolist()  # factorising them would take five times as long
        numbers = numbers_of(cells, form.labels[place], learn=False)
        if -1 not in (known := [n if isinstance(x, str) else np.nan for x, n in zip(cells, numbers, strict=True)]):
            return np.array(known, np.float32)
    if has_categories(series.array, form.labels[place]):
        return np.where((codes := series.array.codes) < 0, np.float32("nan"), codes.astype(np.float32))
    try:
        codes, found = pd.factorize(series, sort=learn_labels)
    except TypeError as error:
        raise TypeError(
            f"Each cell of the argument must be a string or a number, unlike some in {form.name(place)}."
        ) from error
    numbers = numbers_of(found.tolist(), form.labels[place], learn=learn_labels)
    numbered = np.array([*numbers, np.nan], np.float32)[codes]  # a missing cell has the code -1
    if unseen := [label for label, number in zip(found.tolist(), numbers, strict=True) if number < 0]:
        warn_of_unseen(form.title(place), unseen, np.sum(numbered < 0), np.sum(codes >= 0), form.labels[place])
    return numbered


def as_values(numbers: Array, place: int, form: Form, *, keep_type: bool) -> Any:
    """The inverse of `as_numbers`. Whole numbers and truths with missing values get pandas' types that allow those."""
    if place in form.labels:
        return np.array([*form.labels[place], None], object)[_codes(numbers)]
    if is_time(name := form.type(place)):
        return times.from_seconds(numbers, name)
    if keep_type and "float" not in name and (is_missing := numbers != numbers).any():
        masked = pd.arrays.BooleanArray if name == "bool" else pd.arrays.IntegerArray
        return masked(np.nan_to_num(numbers).astype(name), is_missing)
    return numbers.astype(name) if keep_type else numbers


def _codes(numbers: Array) -> Array:
    return np.nan_to_num(numbers, nan=-1).astype(int)


def _as_array(values: Any) -> Array:
    """NumPy's, of objects where it has no type for them."""
    is_plain = isinstance(values, np.ndarray) or isinstance(values.dtype, np.dtype)
    return np.asarray(values) if is_plain else np.asarray(pd.Series(values).astype(object).where(~values.isna(), None))


def as_table(cells: Array, form: Form, *, keep_types: bool) -> Any:
    """A frame or an array of objects, like the one that the form describes."""
    if form.library == "pandas":
        return _as_frame(cells, form, keep_types)
    if form.library == "numpy":
        columns = [as_values(numbers, place, form, keep_type=keep_types) for place, numbers in enumerate(cells.T)]
        has_objects = form.labels or (any(map(is_time, form.types)) and len(set(form.types)) > 1)
        return np.stack(
            [_as_array(x.astype(object) if has_objects and x.dtype.kind in "Mm" else x) for x in columns],
            axis=1,
            dtype=object if has_objects else None,
        )
    import polars as pl

    return pl.DataFrame([_for_polars(numbers, place, form, keep_types) for place, numbers in enumerate(cells.T)])


def _as_frame(cells: Array, form: Form, keep_types: bool) -> pd.DataFrame:
    is_uniform = len(set(form.types)) == 1 and ("float" in form.types[0] or not np.isnan(cells).any())
    if not (form.labels or any(map(is_time, form.types))) and (is_uniform or not keep_types):
        return pd.DataFrame(
            cells.astype(form.types[0], copy=False) if keep_types else cells, columns=form.names, copy=False
        )
    columns = {}
    for place, numbers in enumerate(cells.T):
        if place not in form.labels:
            columns[place] = as_values(numbers, place, form, keep_type=keep_types)
        elif form.types[place] == "category":
            columns[place] = pd.Categorical.from_codes(_codes(numbers), form.labels[place])
        else:
            labels = pd.Index(np.array(form.labels[place], object)).values
            columns[place] = pd.api.extensions.take(labels, _codes(numbers), allow_fill=True)
    return pd.DataFrame(columns, copy=False).set_axis(form.names, axis=1)


def _for_polars(numbers: Array, place: int, form: Form, keep_type: bool) -> Any:
    import polars as pl

    name, title = form.type(place), (form.names or [])[place]
    if is_time(name):
        return times.for_polars(numbers, name, title)
    if place in form.labels:
        series = pl.Series(title, as_values(numbers, place, form, keep_type=False).tolist())
        return series.cast(pl.Categorical) if name == "category" else series
    series = pl.Series(title, np.nan_to_num(numbers).astype(name if keep_type else numbers.dtype))
    return series.scatter(rows, None) if len(rows := np.flatnonzero(numbers != numbers)) else series


def with_missing_filled(table: Any, missing: Array, cells: Array, form: Form) -> Any:
    """A copy of a frame or an array of objects. Only the cells that are `missing` change, to what `cells` has there."""
    library = library_of(table)
    filled: Any = np.array(table, object) if library == "numpy" else copy.deepcopy(table)
    for place in np.flatnonzero(missing.any(axis=0)).tolist():
        rows = np.flatnonzero(missing[:, place])
        values = as_values(cells[rows, place], place, form, keep_type=False)
        if library == "numpy":
            filled[rows, place] = values.astype(object) if values.dtype.kind in "Mm" else values
        elif is_time(form.type(place)):
            _fill_times(filled, place, rows, cells[rows, place], form.type(place))
        elif library == "polars":
            filled.replace_column(place, _filled_polars(filled.to_series(place), rows, values))
        else:
            filled.isetitem(place, _filled_pandas(filled.iloc[:, place], rows, values, place in form.labels))
    return filled.astype(table.dtype) if library == "numpy" and np.asarray(table).dtype.kind in "Mm" else filled


def _fill_times(frame: Any, place: int, rows: Array, seconds: Array, name: str) -> None:
    """In the column's own type, unless it is so empty that it has none."""
    if library_of(frame) == "polars":
        series = frame.to_series(place)
        fills = times.for_polars(seconds, name, series.name)
        frame.replace_column(
            place, fills if len(rows) == len(series) else series.scatter(rows, fills.cast(series.dtype))
        )
        return
    series, fills = frame.iloc[:, place], pd.Series(times.from_seconds(seconds, name))
    if len(rows) < len(series):
        values = series.array.copy()
        values[rows] = (
            fills.astype(str) if isinstance(series.dropna().iloc[0], str) else fills.astype(series.dtype)
        ).array
        fills = pd.Series(values, dtype=series.dtype)
    frame.isetitem(place, fills.set_axis(series.index))


def _filled_polars(series: Any, rows: Array, values: Array) -> Any:
    merged: Array = np.array(series.to_list(), object)
    merged[rows] = _in_type_of(values, np.delete(merged, rows))
    filled = type(series)(series.name, merged.tolist(), strict=False)
    is_whole = not (series.dtype.is_float() or series.dtype.is_decimal())
    fits = len(rows) < len(merged) and (values.dtype == object or not is_whole or np.all(values % 1 == 0))
    return filled.cast(series.dtype) if fits else filled


def _in_type_of(values: Array, others: Array) -> Array:
    """Truth values, whole numbers and decimals stay what they are, the last with as many places as the others have."""
    if values.dtype == object or len(others) == 0:
        return values
    if (kind := pd.api.types.infer_dtype(others)) == "decimal":
        n_places = max(0, -min(cell.as_tuple().exponent for cell in others))
        return np.array([Decimal(f"{value:.{n_places}f}") for value in values.tolist()], object)
    return values if np.any(values % 1) else values.astype({"boolean": bool, "integer": np.int64}.get(kind, float))


def _filled_pandas(series: pd.Series, rows: Array, values: Array, has_labels: bool) -> Any:
    is_text = isinstance(series.dtype, pd.StringDtype) and pd.api.types.infer_dtype(values) == "string"
    if is_text or (series.dtype == np.float64 and values.dtype != object):  # these need no detour through objects
        (copied := series.values.copy())[rows] = values
        return copied
    merged, is_category = np.array(series.tolist(), object), isinstance(series.dtype, pd.CategoricalDtype)
    if has_labels:  # the model knows such as an interval by its text alone
        present = series.cat.categories if is_category else series.dropna().unique()
        originals = {str(label): label for label in present.tolist()}
        values = np.array([originals.get(str(label), label) for label in values.tolist()], object)
    merged[rows] = _in_type_of(values, np.delete(merged, rows))
    if is_category:
        new = [label for label in pd.unique(values) if label not in series.cat.categories]
        return pd.Series(merged, series.index).astype(series.cat.add_categories(new).dtype)
    filled = pd.Series(merged, series.index).infer_objects()
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "OU" and len(rows) < len(series):
        return pd.array(merged.tolist(), series.dtype)
    same_kind = filled.dtype.kind == series.dtype.kind or (series.dtype.kind == "f" and filled.dtype.kind in "iu")
    return filled.astype(series.dtype) if same_kind else filled
