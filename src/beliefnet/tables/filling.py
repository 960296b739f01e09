"""Cells from a network, in the user's own table: samples, imputed values and surprises."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from beliefnet.arrays import Array, Doubles, Floats
from beliefnet.inference import sampling
from beliefnet.inference.importance import PARTICLES
from beliefnet.inference.missing import Conditional
from beliefnet.limits import check_rows
from beliefnet.models.batch import Batch
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.intake import as_array, library_of
from beliefnet.tables.labels import numbers_of
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source

ROWS_AT_ONCE = 4096
POINTS = 8  # that stand for a row with a wide interval


def sample(
    conditional: Conditional,
    encoding: Encoding,
    n_rows: int,
    given: Mapping,
    seed: int,
    n_sweeps: int | None,
    means: bool,
) -> Any:
    check_rows(n_rows, encoding.n_columns, are_bits=encoding.is_plain and not means)
    network, rng, fixed = conditional.network, np.random.default_rng(seed), given_row(encoding, given)
    row = Rows(Source(encoding.form, fixed), encoding).take(slice(1)).each(network.backend.array) if given else None
    blocks: Iterator[Array]
    if row is None or (row.known is not None and not (network.generative or conditional.lists)):
        blocks = sampling.sample(network, conditional.mixture, n_rows, seed, n_sweeps, means=means, given=row)
    else:
        copies = (np.zeros(min(ROWS_AT_ONCE, n_rows - first), int) for first in range(0, n_rows, ROWS_AT_ONCE))
        batches = (row.at(network.backend.array(places)) for places in copies)
        blocks = (
            network.backend.numpy(x.states) if x.known is None else conditional.draws(x, rng, means=means)
            for x in batches
        )
    cells, first, keeps_types = None, 0, not means and _types_hold(encoding, fixed)
    dtype = keeps_types and encoding.only_type
    for block in blocks:
        drawn = encoding.emptied(encoding.expect(block) if means else encoding.draw(block, rng))
        drawn = np.where(np.isnan(fixed), drawn, fixed) if given else drawn
        cells = np.empty((n_rows, encoding.n_columns), dtype or drawn.dtype) if cells is None else cells
        cells[first : (first := first + len(drawn))] = drawn
    assert cells is not None
    return encoding.table(cells, keep_types=keeps_types)


def _types_hold(encoding: Encoding, fixed: Doubles) -> bool:
    """Whether the given values fit their columns' types, as a fraction or 300 does not fit a byte."""
    types, (columns,) = encoding.form.types, np.nonzero(fixed[0] == fixed[0])
    pairs = ((types[column % len(types)], fixed[0, column]) for column in columns)
    whole = ((name, value) for name, value in pairs if "int" in name)
    return all(value % 1 == 0 and np.iinfo(name).min <= value <= np.iinfo(name).max for name, value in whole)


def given_row(encoding: Encoding, given: Mapping) -> Doubles:
    """Make one row of cells from the given values, with NaN in the columns that are free."""
    if not isinstance(given, Mapping):
        raise ValueError(f"given must map columns to values, such as {{0: 1}}, not {given!r}.")
    form, row = encoding.form, np.full((1, encoding.n_columns), np.nan)
    for key, value in given.items():
        column = form.position(key, encoding.n_columns)
        if column in form.labels:
            row[0, column] = numbers_of([value], form.labels[column], learn=False)[0]
        elif isinstance(value, Real | np.bool_):
            row[0, column] = value
        known = encoding.encode(row).known
        if np.isnan(row[0, column]) or (known is not None and not known[0, encoding.unit_columns == column].all()):
            choices = f" Its labels are {form.labels[column]!r:.300}." if column in form.labels else ""
            raise ValueError(f"{form.title(column)} cannot be given {value!r}, which training never showed.{choices}")
    return row


def impute(conditional: Conditional, X: Any, rows: Rows, rng: np.random.Generator | None = None) -> Any:
    """Fill the missing values of X with the best guesses or, given `rng`, with draws."""
    encoding, backend, cells = rows.encoding, conditional.backend, rows.source.parts[0].copy()
    for first, block in rows.source.blocks(rows.n_units) if rows.source.extent.has_missing else ():
        if len(places := np.flatnonzero((missing := np.isnan(block)).any(axis=1))):
            batch = encoding.encode(block[places]).each(backend.array)
            units = conditional.draws(batch, rng) if rng else conditional.means(batch)
            fills = encoding.emptied(encoding.draw(units, rng) if rng else encoding.guess(units))
            which, columns = np.divmod(np.flatnonzero(missing[places]), encoding.n_columns)
            cells[first + places[which], columns] = fills[which, columns]
    if library_of(X) == "numpy" and not encoding.form.labels and len(rows.source.form.types) == 1:
        return cells if sparse.issparse(cells) else np.asarray(cells)
    from beliefnet.tables.text import with_missing_filled

    return with_missing_filled(as_array(X), np.isnan(rows.source.parts[0]) & ~np.isnan(cells), cells, encoding.form)


def _surprise(conditional: Conditional, batch: Batch, log_ratios: Floats) -> Array:
    """1 / p(cell | rest) is the mean over the row's points, by weight, of the same at each point over its own ratio."""
    n_rows, n_points, n_intervals = log_ratios.shape
    if n_points == 1:
        return conditional.surprise(batch)
    nats = conditional.surprise(batch, PARTICLES // n_points).astype(float).reshape(n_rows, n_points, -1)
    nats[:, :, -n_intervals:] -= log_ratios
    log_weights = conditional.log_weights(batch, PARTICLES // n_points).reshape(n_rows, n_points) + log_ratios.sum(
        axis=2
    )
    return logsumexp(log_softmax(log_weights, axis=1)[:, :, None] + nats, axis=1)


def surprise(conditional: Conditional, X: Any, rows: Rows) -> Any:
    encoding = rows.encoding
    by_column, order = np.empty((len(rows), encoding.n_columns)), np.argsort(encoding.cell_columns)
    for first, block in rows.source.blocks():
        some = Rows(Source(encoding.form, block), encoding)
        nats = some.map_points(conditional.network, partial(_surprise, conditional), POINTS, conditional.seed)
        if not encoding.is_plain:
            nats = np.where(encoding.new_cells(block), 0, nats.take(order, axis=1)) - encoding.log_density(block)
        nats = np.where(block == block, nats, np.nan) if rows.source.extent.has_missing else nats
        by_column[first : first + len(block)] = nats
    if library_of(X) == "numpy":
        return by_column
    plain = replace(rows.source.form, types=["float64"] * encoding.n_columns, labels={})
    table = replace(encoding, form=plain).table(by_column)
    return table.set_axis(X.index).set_axis(X.columns, axis=1) if plain.library == "pandas" else table
