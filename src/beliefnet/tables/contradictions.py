"""Warn that hardly any row is like what is `given`, so that its samples are the model's guesswork."""

import math
import warnings

import numpy as np
from scipy.special import xlogy

from beliefnet.arrays import Doubles, Numbers
from beliefnet.inference.missing import Conditional
from beliefnet.models.batch import Batch
from beliefnet.models.units.whitened import HALF_LOG_TAU
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.given import Given

RULED_OUT = 0.1  # of the probability under unrelated columns. Penalties leave about so much to what never occurs
ROWS, PARTICLES = 15, 200


def warn_of_guesswork(cause: str) -> None:
    warnings.warn(f"{cause}, so few training rows or none support these samples. Check what is given.", stacklevel=2)


def check_given(conditional: Conditional, given: Given, samples: Numbers) -> None:
    """Each value must be plausible, and those of a usual sample not far rarer together than in unrelated columns."""
    encoding, backend, columns = given.encoding, conditional.backend, list(given.ranges)
    if far := given.implausible_columns():
        warn_of_guesswork(f"What is given for {given.names(far)} lies far outside the training values")
    elif len(columns) > 1 and encoding.n_rows:
        values = samples[:ROWS, columns] if np.isnan(given.values[0, columns]).any() else given.values[:, columns]
        cells = np.full((1 + len(values), encoding.n_columns), np.nan)  # a blank row's weight is Z
        cells[1:, columns] = values
        blank, rows = encoding.encode(cells[:1]), encoding.encode(cells[1:])
        log_z, together = (conditional.log_weights(x.each(backend.array), PARTICLES) for x in (blank, rows))
        if np.median(together - log_z - _if_unrelated(encoding, rows)) < math.log(RULED_OUT):
            warn_of_guesswork(f"The values given for {given.names(columns):.200} hardly ever go together")


def _if_unrelated(encoding: Encoding, batch: Batch) -> Doubles:
    """The log-probability of each row's known cells."""
    states, means, layout = batch.states.astype(float), encoding.means.astype(float), encoding.layout
    discrete, bits = slice(layout.n_discrete_units), slice(layout.n_bits)
    terms = -(states**2) / 2 - HALF_LOG_TAU
    terms[:, discrete] = xlogy(states[:, discrete], means[discrete])
    terms[:, bits] += xlogy(1 - states[:, bits], 1 - means[bits])
    return terms.sum(axis=1, where=True if batch.known is None else batch.known)
