"""What is to be predicted, as the states of an output layer."""

import warnings
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from beliefnet.backends.primitives import Array
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.intake import as_array, library_of
from beliefnet.tables.kinds import Categories, Reals
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Form, Source

WILD = 3  # times the range of the other targets
FEWEST_ROWS, ROWS_FOR_A_SLIP, MOST_SLIPS = 20, 200, 10


def plain(y: Any) -> Any:
    """Targets from pandas in NumPy's types, which scikit-learn would make floats. An interval becomes its text."""
    if library_of(y) == "pandas":
        return y.apply(plain)
    if not type(y).__module__.startswith("pandas") or np.ndim(y) != 1 or np.asarray(y.isna()).any():
        return y
    if str(getattr(y.dtype, "categories", y).dtype).startswith("interval"):
        return np.array([str(interval) for interval in y], object)
    return y.to_numpy(y.dtype.numpy_dtype) if hasattr(y.dtype, "numpy_dtype") and y.dtype.kind in "biu" else y


def checked_targets(model: Any, y: Any, n_rows: int, *, numeric: bool) -> Array:
    """With one dimension or two, as they were given."""
    if y is None:
        raise ValueError(f"{type(model).__name__} requires y to be passed, but the target y is None.")
    y = np.asarray(y) if isinstance(y, list | tuple) else as_array(plain(y))
    y = check_array(y, ensure_2d=False, dtype=None, ensure_all_finite=False, input_name="y")
    if len(y) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(y)}.")
    if y.dtype == object:
        y = np.where(pd.isna(y), np.nan, y)
    if len(missing := np.argwhere(y != y)):
        cure = "Leave that row out" + (", or pass it in X_unlabeled." if hasattr(model, "pretrain") else ".")
        raise ValueError(f"Input y contains NaN: the target of row {missing[0, 0]} is missing. {cure}")
    if y.dtype == object and not numeric and not all(isinstance(label, str) for label in y.flat):
        check_classification_targets(y)
    return check_array(y, ensure_2d=False, dtype=np.float64 if numeric else None, input_name="y")


def single_output(y: Array, *, warns: bool) -> Array:
    if y.ndim == 2 and y.shape[1] == 1:
        if warns:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, stacklevel=3
            )
        return y[:, 0]
    if y.ndim == 2:
        raise ValueError(f"y should be a 1d array, but has shape {y.shape}. DBNClassifier takes several outputs.")
    return y


def find_classes(y: Array) -> list[Array]:
    """For each output."""
    columns = list(y.reshape(len(y), -1).T)
    for column in columns:
        check_classification_targets(column)
    return [np.unique(column) for column in columns]


def log_shares(log_weights: Array) -> Array:
    """The log-softmax of each row. NumPy reduces a few long columns far faster than many short rows."""
    by_class = np.array(log_weights.T, np.float64, order="C")
    by_class -= by_class.max(axis=0)
    by_class -= np.log(np.exp(by_class).sum(axis=0))
    return by_class.T


def label_encoding(classes: list[Array]) -> Encoding:
    parts: list[Any] = [Categories(np.array([output]), np.arange(len(labels))) for output, labels in enumerate(classes)]
    return Encoding(Form("numpy", ["int64"]), parts, 0, np.zeros(1, np.float32))


def label_rows(y: Array, classes: list[Array]) -> Rows:
    """A label that is none of the `classes` is missing."""
    columns = list(zip(y.reshape(len(y), -1).T, classes, strict=True))
    numbers = [np.where(np.isin(column, labels), np.searchsorted(labels, column), -1) for column, labels in columns]
    encoding = label_encoding(classes)
    return Rows(Source(encoding.form, np.stack(numbers, axis=1)), encoding)


def value_encoding(y: Array, weights: Array | None) -> Encoding:
    """Plain standardisation, so that predictions are means. Its range leaves out a few wild values."""
    low, high = np.array([_tame_range(column) for column in y.reshape(len(y), -1).T]).T
    values = y.reshape(len(y), -1).clip(low, high)
    centre = np.average(values, axis=0, weights=weights)
    spread, no = np.sqrt(np.average((values - centre) ** 2, axis=0, weights=weights)), np.zeros(len(centre), bool)
    spread = np.where(spread > 0, spread, 1e-12)  # a constant is then predicted as it is
    reals = Reals(np.arange(len(centre)), centre, spread, no, no, low, high)
    return Encoding(Form("numpy", ["float64"]), [reals], 0, np.zeros(1, np.float32))


def value_rows(y: Array, encoding: Encoding) -> Rows:
    """A wild value counts as the nearest end of the others' range, since its square would outweigh all their errors."""
    values, reals = y.reshape(len(y), -1), cast("Reals", encoding.parts[0])
    if (is_wild := _are_wild(values, reals.low, reals.high)).any():
        row, output = np.argwhere(is_wild)[0]
        warnings.warn(
            f"y lies far outside the range of its other values in {is_wild.any(axis=1).sum()} of {len(y):,} rows, such "
            f"as {values[row, output]:g} in row {row}, and counts there as the end of that range. "
            "If that is no slip, fit the logarithm of y.",
            stacklevel=2,
        )
    return Rows(Source(encoding.form, np.where(is_wild, values.clip(reals.low, reals.high), values)), encoding)


def _tame_range(values: Array) -> tuple[float, float]:
    """It begins without the few outermost values, and takes in any that are not wild, until none is left."""
    n_doubted = min(1 + len(values) // ROWS_FOR_A_SLIP, MOST_SLIPS) * (len(values) >= FEWEST_ROWS)
    low, high = np.sort(values)[[n_doubted, -1 - n_doubted]]
    while (tame := values[~_are_wild(values, low, high)]).min() < low or tame.max() > high:
        low, high = tame.min(), tame.max()
    return low, high


def _are_wild(values: Array, low: Array, high: Array) -> Array:
    return (abs(values - values.clip(low, high)) > WILD * (high - low)) & (high > low)
