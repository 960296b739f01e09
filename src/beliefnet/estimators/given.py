"""The columns behind the visible units of a model that is given by its parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.arrays import Array
from beliefnet.tables import intake
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.wording import plural


def flattened(arrays: Sequence[Any] | None, n_axes: int) -> Any:
    """The first array may have an axis for the columns and one for their labels, in place of one for the units."""
    if arrays is None or len(arrays) == 0 or np.ndim(arrays[0]) != n_axes + 1:
        return arrays
    return [np.reshape(arrays[0], (-1, *np.shape(arrays[0])[2:])), *arrays[1:]]


def encoding_of(shape: tuple[int, ...], visible: Any, categories: Any) -> Encoding:
    """`shape` is that of the first weights, without the last axis: (n_units,), or (n_columns, n_labels)."""
    kinds = {*(visible.values() if isinstance(visible, Mapping) else np.ravel(visible).tolist())} - {"auto"}
    if categories is None and len(shape) == 1 and kinds <= {"bernoulli"}:
        return Encoding.of_bits(np.full(shape, 0.5))
    if not kinds <= {"categorical"}:
        raise ValueError(
            f"from_parameters makes a model of bits alone or of categories alone, so visible cannot be {visible!r:.80}"
            f"{' beside categories' * (kinds == {'bernoulli'})}. For other columns, use from_network."
        )
    if categories is None and len(shape) == 1:
        raise ValueError(
            f"A categorical model must know which of its {shape[0]} visible units share a column. Pass categories, "
            "such as 21 or each column's labels; or weights[0] in the shape (n_columns, n_labels, n_hidden)."
        )
    n_units, labels = int(np.prod(shape)), _labels(shape[1] if categories is None else categories, shape)
    sizes = list(map(len, labels))
    if sum(sizes) != n_units or (len(shape) == 2 and set(sizes) != {shape[1]}):
        raise ValueError(
            f"categories has {plural(sum(sizes), 'label')} in {plural(len(sizes), 'column')}, but weights[0] has "
            f'units in the shape {shape}. A column of two labels has two units only under visible="categorical".'
        )
    table = _every_label(labels, list(categories) if isinstance(categories, Mapping) else None)
    return replace(choose_encoding(intake.read(table), "categorical"), n_rows=0)


def _labels(categories: Any, shape: tuple[int, ...]) -> list[list[Any]]:
    if isinstance(categories, int | np.integer | str):  # the same for all columns
        size = len(categories) if isinstance(categories, str) else int(categories)
        categories = [categories] * max(int(np.prod(shape)) // max(size, 1), 1)
    listed = categories.values() if isinstance(categories, Mapping) else categories
    labels = [
        [*range(each)] if isinstance(each, int | np.integer) else np.array([*each], object).tolist() for each in listed
    ]
    for column, each in enumerate(labels):
        if not each or len(set(each)) < len(each):
            raise ValueError(f"categories must give each column distinct labels, but column {column} has {each!r:.80}.")
    return labels


def _every_label(labels: list[list[Any]], names: list[Any] | None) -> Array:
    """A table in which each label occurs: an array if they are ascending numbers without names, else a frame."""
    n_rows = max(map(len, labels))
    is_nameless = names is None or names == list(range(len(labels)))
    are_numbers = [np.array(each).dtype.kind in "iuf" and each == sorted(each) for each in labels]
    columns: list[Any] = [
        np.resize(np.array(x, None if is_number else object), n_rows)
        for x, is_number in zip(labels, are_numbers, strict=True)
    ]
    if is_nameless and all(are_numbers):
        return np.column_stack(columns)
    import pandas as pd

    columns = [
        x if is_number else pd.Categorical(x, each)
        for x, each, is_number in zip(columns, labels, are_numbers, strict=True)
    ]
    return pd.DataFrame(dict(zip(names or range(len(labels)), columns, strict=True)))
