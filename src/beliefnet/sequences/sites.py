"""Alignments in the forms that users hold them, and the sites and letters of a model."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Array, Bits, Doubles
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.io.alphabets import Alphabet, alphabet_of, are_sequences, named_sites, split_sequences
from beliefnet.io.writing import as_frame
from beliefnet.tables.intake import as_array, library_of

MOST_LETTERS = 255


def as_sites(X: Any, alphabet: Alphabet | None = None) -> pd.DataFrame:
    """A table, without the column of names that `read_table` gives; or strings of equal length, split into letters."""
    table = as_array(X) if library_of(X) == "numpy" else X
    if are_sequences(table):
        return split_sequences(list(table), alphabet)
    if len(np.shape(table)) != 2 or 0 in np.shape(table):
        raise ValueError(
            "X must be a table with a row for each sequence and a column for each site, or a list of aligned "
            f"strings. Its shape is {np.shape(table)}. Open a file with beliefnet.read_table."
        )
    return (table if library_of(table) == "pandas" else as_frame(table)).drop(columns="name", errors="ignore")


def letter_numbers(X: Any) -> Bits:
    """With shape (n_sequences, n_sites). At each site, equal letters have equal numbers."""
    sites = as_sites(X)
    numbers = np.empty(sites.shape[::-1], np.uint8)
    for place, (name, column) in enumerate(sites.items()):
        values = column.array
        codes, letters = (values.codes, values.categories) if _is_site(values) else pd.factorize(column)
        if len(letters) > MOST_LETTERS:
            raise ValueError(f"Column {name!r} has {len(letters):,} different values, unlike a site. Leave it out.")
        numbers[place] = codes.astype(np.uint8) + 1
    return numbers.T


def _is_site(values: Any) -> bool:
    return isinstance(values, pd.Categorical) and len(values.categories) <= MOST_LETTERS


def for_model(model: GenerativeModel, X: Any) -> Any:
    """The alignment under the model's own names for its sites."""
    sites = as_sites(X, alphabet_of(all_letters(site_letters(model))))
    names = model.columns_ if library_of(X) == "numpy" else model.columns_ and list(sites.columns)
    return named_sites(sites, model.n_features_in_, names)


def site_names(model: GenerativeModel) -> pd.Index:
    return pd.Index(model.columns_ or range(model.n_features_in_), name="site")


def site_letters(model: GenerativeModel) -> list[list[Any]]:
    """What each site may hold."""
    if not isinstance(model, GenerativeModel):
        raise ValueError(f"This needs an RBM, a DBN or a HelmholtzMachine, not a {type(model).__name__}.")
    categories, labels, letters = model.categories_, model.labels_, []
    for column, (site, kind) in enumerate(zip(site_names(model), model.visible_, strict=True)):
        if kind not in ("categorical", "bernoulli"):
            raise ValueError(
                f"The model reads column {site!r} as a quantity, and so not as a site. "
                'Fit it to an alignment, with visible="categorical" if numbers stand for the letters.'
            )
        letters.append(categories.get(site) or labels.get(column) or _two_values(model, column))
    return letters


def _two_values(model: GenerativeModel, column: int) -> list[Any]:
    n_units = model.encoding_.layout.n_units
    off_and_on = model.encoding_.guess(np.indices((2, n_units), np.float32)[0])
    return np.unique(off_and_on[:, column]).tolist()


def by_letter(model: GenerativeModel, letters: list[list[Any]], by_unit: Array) -> Array:
    """From a row for each visible unit, one for each of the `site_letters`. A bit's first, which is off, gets zeros."""
    columns, ends = model.unit_columns_, np.cumsum(list(map(len, letters)))
    order, rows = np.argsort(columns, kind="stable"), np.zeros((ends[-1], by_unit.shape[1]), by_unit.dtype)
    n_skipped = ends - np.cumsum(np.bincount(columns))
    rows[np.arange(len(order)) + n_skipped[columns[order]]] = by_unit[order]
    return rows


def cell_values(model: GenerativeModel, letters: list[list[Any]]) -> list[Doubles]:
    """The `site_letters` as the cells of the model's rows hold them."""
    labels = model.labels_
    return [np.array(range(len(each)) if site in labels else each, float) for site, each in enumerate(letters)]


def all_letters(letters: Sequence[Sequence[Any]]) -> pd.Index:
    """Those of any site: in the alphabet's order if all have the same, and otherwise sorted."""
    found = list(dict.fromkeys(chain.from_iterable(dict.fromkeys(map(tuple, letters)))))
    return pd.Index(found if found == letters[0] else sorted(found, key=str), name="letter")
