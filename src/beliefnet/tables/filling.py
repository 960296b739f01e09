"""Cells from a network, in the user's own table: imputed values and surprises."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_softmax, logsumexp

from beliefnet.arrays import Array, Floats, Numbers
from beliefnet.inference.importance import PARTICLES
from beliefnet.inference.missing import Conditional
from beliefnet.models.batch import Batch
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.intake import as_array, library_of
from beliefnet.tables.intervals import Intervals, few_at_a_time
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source, is_time

POINTS = 8  # that stand for a row with a wide interval
SCATTER_BLOCKS = 8  # a block of intervals makes so many of rows whose every cell has many draws


def impute(conditional: Conditional, X: Any, rows: Rows, rng: np.random.Generator | None = None) -> Any:
    """Fill the missing values of X with the best guesses or, given `rng`, with draws."""
    encoding, cells = rows.encoding, rows.source.parts[0].copy()
    for first, block in rows.source.blocks(rows.n_units) if rows.source.extent.has_missing else ():
        if len(places := np.flatnonzero((missing := np.isnan(block)).any(axis=1))):
            some = block[places]
            fills = encoding.emptied(
                draws(conditional, encoding, some, rng) if rng else _guesses(conditional, encoding, some)
            )
            which, columns = np.divmod(np.flatnonzero(missing[places]), encoding.n_columns)
            cells[first + places[which], columns] = fills[which, columns]
    if (
        library_of(X) == "numpy"
        and not encoding.form.labels
        and len(rows.source.form.types) == 1
        and not is_time(rows.source.form.types[0])
    ):
        return cells if sparse.issparse(cells) else np.asarray(cells)
    from beliefnet.tables.text import with_missing_filled

    return with_missing_filled(as_array(X), np.isnan(rows.source.parts[0]) & ~np.isnan(cells), cells, encoding.form)


def _guesses(conditional: Conditional, encoding: Encoding, cells: Numbers) -> Array:
    """A known interval stands at its mean, which is what training drew on average."""
    if not encoding.quantiles:
        return encoding.guess(conditional.means(encoding.encode(cells).each(conditional.backend.array)))
    n_mapped = len(encoding.quantiles.columns)
    batches = (encoding.encode(cells[rows]) for rows in few_at_a_time(len(cells), n_mapped * SCATTER_BLOCKS))
    return np.concat(
        [encoding.guess(*conditional.scatter(x.each(conditional.backend.array), n_mapped)) for x in batches]
    )


def draws(conditional: Conditional, encoding: Encoding, cells: Numbers, rng: np.random.Generator) -> Array:
    """A row with a wide interval first picks one of its points, by weight."""

    def draw(batch: Batch, log_ratios: Floats) -> Array:
        n_rows, n_points, _ = log_ratios.shape
        if n_points > 1:
            picks = (_log_weights(conditional, batch, log_ratios) + rng.gumbel(size=(n_rows, n_points))).argmax(axis=1)
            batch = batch.at(conditional.backend.array(np.arange(n_rows) * n_points + picks))
        return conditional.draws(batch, rng)

    seed = int(rng.integers(2**63)) if encoding.quantiles else 0
    return encoding.draw(
        Rows(Source(encoding.form, cells), encoding).map_points(conditional.network, draw, POINTS, seed), rng
    )


def _log_weights(conditional: Conditional, batch: Batch, log_ratios: Floats) -> Array:
    """Of the points of each row, with shape (n_rows, n_points)."""
    by_point = conditional.log_weights(batch, PARTICLES // 2 // POINTS)
    return by_point.reshape(log_ratios.shape[:2]) + log_ratios.sum(axis=2)


def _surprise(conditional: Conditional, batch: Batch, log_ratios: Floats, intervals: Intervals | None = None) -> Array:
    """1 / p(cell | rest) is the mean over the row's points, by weight, of the same at each point over its own ratio.

    For a wide interval that mean has a heavy tail, and mostly falls short. So it is taken as 1 + the odds against the
    interval, where only the odds are estimated: the error then shrinks with the surprise.
    """
    n_rows, n_points, n_mapped = log_ratios.shape
    if n_points == 1 or intervals is None:
        return conditional.surprise(batch)
    is_wide, (lows, highs) = intervals.are_wide, np.where(intervals.are_wide, intervals.ends, 0)
    n_gaussians = len(conditional.network.architecture.visible.finest_spreads)
    ends = np.zeros((n_rows * n_points, n_gaussians, 2), np.float32)
    ends[:, -n_mapped:] = np.stack([lows, highs], axis=2).repeat(n_points, axis=0)
    nats = conditional.surprise(batch, PARTICLES // n_points, left_out=ends).astype(float).reshape(n_rows, n_points, -1)
    nats[:, :, -n_mapped:] -= log_ratios
    nats = logsumexp(log_softmax(_log_weights(conditional, batch, log_ratios), axis=1)[:, :, None] + nats, axis=1)
    mapped = nats[:, -n_mapped:]
    mapped[is_wide] = np.logaddexp(mapped[is_wide], np.log((highs - lows)[is_wide]))
    return nats


def surprise(conditional: Conditional, X: Any, rows: Rows) -> Any:
    encoding = rows.encoding
    by_column, order = np.empty((len(rows), encoding.n_columns)), np.argsort(encoding.cell_columns)
    for first, block in rows.source.blocks():
        some = Rows(Source(encoding.form, block), encoding)
        nats = some.map_points(
            conditional.network,
            partial(_surprise, conditional),
            POINTS,
            conditional.seed,
            with_intervals=bool(encoding.quantiles),
        )
        if not encoding.is_plain:
            nats = np.where(encoding.new_cells(block), 0, nats.take(order, axis=1)) - encoding.log_density(block)
        if quantiles := encoding.quantiles:  # the density at one point of a narrow step can overshoot its probability
            stepped = quantiles.columns[quantiles.steps > 0]
            nats[:, stepped] = nats[:, stepped].clip(0)
        nats = np.where(block == block, nats, np.nan) if rows.source.extent.has_missing else nats
        by_column[first : first + len(block)] = nats
    return shaped_like(X, rows, by_column)


def shaped_like(X: Any, rows: Rows, by_column: Array) -> Any:
    """A number for each cell, in a frame if X is one."""
    if library_of(X) == "numpy":
        return by_column
    plain = replace(rows.source.form, types=["float64"] * rows.encoding.n_columns, labels={})
    table = replace(rows.encoding, form=plain).table(by_column)
    return table.set_axis(X.index).set_axis(X.columns, axis=1) if plain.library == "pandas" else table
