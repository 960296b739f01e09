"""A model's weights by site and letter, and the contacts between sites that they imply (Tubiana et al. 2019)."""

from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Array, Doubles, Floats
from beliefnet.estimators.arguments import checked_weights
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.io.alphabets import GAP
from beliefnet.models.batch import Batch
from beliefnet.sequences import similarity
from beliefnet.sequences.sites import all_letters, by_letter, cell_values, for_model, site_letters, site_names
from beliefnet.tables.rows import Rows

NUDGE = 0.05  # of a field: a unit's variance is the slope of its mean
COUPLINGS_AT_ONCE = 2**22


def labelled_weights(model: GenerativeModel) -> pd.DataFrame:
    """The first layer's weights, with a row for each site and letter and a column for each hidden unit.

    Those of a site are shifted to sum to zero, which is the same model under other biases.
    """
    return _labelled(model, model.weights_[0]).rename_axis(columns="unit")


def _labelled(model: GenerativeModel, matrix: Array) -> pd.DataFrame:
    letters = site_letters(model)
    rows, sizes = by_letter(model, letters, matrix), np.array(list(map(len, letters)))
    rows -= np.repeat(
        np.add.reduceat(rows, np.cumsum(sizes) - sizes) / sizes[:, None].astype(rows.dtype), sizes, axis=0
    )
    levels = site_names(model).repeat(sizes), [letter for each in letters for letter in each]
    return pd.DataFrame(rows, pd.MultiIndex.from_arrays(levels, names=["site", "letter"]))


def contacts(model: GenerativeModel, X: Any, *, sample_weight: Any = None) -> Doubles:
    """A symmetric (sites, sites) array that is higher for sites that are likelier to touch.

    Two letters are coupled by the sum over hidden units of both their weights, times the unit's mean variance given a
    sequence of X; and by any lateral link. A pair of sites has the spread of those couplings over the letters of X,
    less their average product, over its root. Gaps do not count. `sample_weight` is by default `weights(X)`.
    """
    residues, sites = all_letters(site_letters(model)).drop(GAP, errors="ignore"), for_model(model, X)
    rows, every_pair = model.as_rows(sites), pd.MultiIndex.from_product([site_names(model), residues])
    counts = checked_weights(similarity.weights(sites) if sample_weight is None else sample_weight, len(rows))
    weights = labelled_weights(model)
    shares = pd.Series(_frequencies(model, rows, counts), weights.index).reindex(every_pair, fill_value=0)
    shares = shares.to_numpy(np.float32).reshape(-1, len(residues), 1)
    if np.count_nonzero(shares, axis=1).max() < 2:
        raise ValueError(
            "Contacts need the frequencies of the family's residues, but no site varies among these sequences. "
            "Give the alignment that the model was fitted to."
        )

    def by_frequency(labelled: pd.DataFrame) -> Floats:
        """A rare letter's weights are mostly noise, so each counts as often as it occurs."""
        values = labelled.reindex(every_pair, fill_value=0).to_numpy(np.float32).reshape(*shares.shape[:2], -1)
        means = np.sum(shares * values, axis=1, keepdims=True) / shares.sum(axis=1, keepdims=True).clip(1e-30)
        return ((values - means) * np.sqrt(shares)).reshape(len(every_pair), -1)

    loadings = by_frequency(weights) * np.sqrt(np.average(_hidden_variances(model, rows), 0, counts), dtype=np.float32)
    if (links := model.lateral_weights_) is not None:
        links = by_frequency(_labelled(model, by_frequency(_labelled(model, links + links.T)).T))
    return _beyond_average_product(_norms(loadings, links, len(residues)))


def _frequencies(model: GenerativeModel, rows: Rows, counts: Array | None) -> Doubles:
    """Of each letter of each site."""
    cells, shares = rows.source.take(slice(None)), np.ones(len(rows)) if counts is None else counts
    sites = zip(cells.T, cell_values(model, site_letters(model)), strict=True)
    totals = [shares @ (column[:, None] == values) for column, values in sites]
    return np.concat(totals) / shares.sum()


def _hidden_variances(model: GenerativeModel, rows: Rows) -> Floats:
    network = model.network_
    up, backend = network.upward[0], network.backend

    def variances(batch: Batch) -> Array:
        field = backend.values(up.field(network.filled(batch)))
        return backend.numpy(up.units.mean(field + NUDGE) - up.units.mean(field - NUDGE)).clip(0) / (2 * NUDGE)

    return rows.map(network, variances)


def _norms(loadings: Floats, links: Floats | None, n_letters: int) -> Doubles:
    """Of each pair of sites' block of loadings @ loadings.T, which is never held whole, and any links."""
    n_sites = len(loadings) // n_letters
    squares, size = np.zeros((n_sites, n_sites)), max(1, COUPLINGS_AT_ONCE // (len(loadings) * n_letters))
    for first in range(0, n_sites, size):
        some, later = slice(first * n_letters, (first + size) * n_letters), slice(first * n_letters, None)
        couplings = loadings[some] @ loadings[later].T + (0 if links is None else links[some, later])
        blocks = couplings.reshape(-1, n_letters, n_sites - first, n_letters)
        squares[first : first + size, first:] = np.einsum("iajb,iajb->ij", blocks, blocks)
    above = np.sqrt(np.triu(squares, 1))
    return above + above.T


def _beyond_average_product(norms: Doubles) -> Doubles:
    """Variable sites are coupled to all others, by chance and by descent (Dunn et al. 2008), and more noisily."""
    totals = norms.sum(axis=1)
    expected = np.outer(totals, totals) / (totals.sum() or 1)
    scores = (norms - expected) / np.sqrt(np.where(expected > 0, expected, 1))
    np.fill_diagonal(scores, 0)
    return scores
