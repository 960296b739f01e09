"""The truth about a tiny model of a mixed table, by enumeration and quadrature over its public parameters."""

from itertools import product

import numpy as np
import pandas as pd
from oracle import all_states, log_bernoulli
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

LEVELS = {"switch": ["off", "on"], "colour": ["blue", "green", "red"]}
GRID = np.linspace(-12, 12, 1201)  # in standard deviations of the column


def small_table(n_rows=600, seed=0):
    rng = np.random.default_rng(seed)
    cause = rng.integers(3, size=n_rows)
    return pd.DataFrame(
        {
            "level": rng.normal(1000 + 40 * cause, 20),
            "colour": np.array(LEVELS["colour"])[
                np.where(rng.random(n_rows) < 0.7, cause, rng.integers(3, size=n_rows))
            ],
            "switch": np.where(rng.random(n_rows) < 0.15 + 0.35 * cause, "on", "off"),
        }
    )


class MixedTruth:
    """The units are the switch, then the three colours, then the standardised level; those that the table has."""

    def __init__(self, model, table):
        self.w, self.b = ([array.astype(float) for array in arrays] for arrays in (model.weights_, model.biases_))
        self.precision, self.columns = model.precisions_.astype(float), list(table)
        self.centre, self.spread = (table.level.mean(), table.level.std(ddof=0)) if "level" in table else (0, 1)
        self.is_rbm, self.boltzmann_top = (
            len(self.w) == 1 and type(model).__name__ == "RBM",
            type(model).__name__ == "DBN",
        )
        self.hidden = all_states(len(self.b[1])).astype(float)
        sizes = {name: size for name, size in [("switch", 1), ("colour", 3), ("level", 1)] if name in table}
        self.spans = {
            name: slice(end - sizes[name], end) for name, end in zip(sizes, np.cumsum([*sizes.values()]), strict=True)
        }

    def _log_causes(self):
        w, b, h = self.w, self.b, self.hidden
        if self.is_rbm:  # sum and integrate the exponent over each cell
            log_weights, pull = h @ b[1], h @ w[0].T
            for name, own in self.spans.items():
                if name == "level":
                    exponent = -self.precision / 2 * (GRID - b[0][own]) ** 2 + self.precision * GRID * pull[:, own]
                else:
                    exponent = (pull + b[0])[:, own] @ (np.eye(3) if name == "colour" else [[0, 1]])
                log_weights += logsumexp(exponent, axis=1)
            return log_softmax(log_weights)
        top = all_states(len(b[2])).astype(float)
        if self.boltzmann_top:
            return log_softmax(logsumexp((h @ b[1])[:, None] + top @ b[2] + h @ w[1] @ top.T, axis=1))
        return logsumexp(log_bernoulli(b[2], top) + log_bernoulli(top @ w[1].T + b[1], h[:, None]), axis=1)

    def log_likelihood(self, table):
        """Of each row's known cells, in the table's units."""
        field, terms = self.hidden @ self.w[0].T + self.b[0], np.tile(self._log_causes(), (len(table), 1))
        for name, own in self.spans.items():
            known, f = table[name].notna().to_numpy(), field[:, own]
            values = table[name].to_numpy()[known]
            if name == "level":
                means, deviation = self.centre + self.spread * f[:, 0], self.spread / np.sqrt(self.precision)
                terms[known] += norm.logpdf(values.astype(float)[:, None], means, deviation)
            else:
                by_level = log_softmax(f if name == "colour" else f * [0, 1], axis=1)
                terms[known] += by_level.T[np.searchsorted(LEVELS[name], values.astype(str))]
        return logsumexp(terms, axis=1)

    def everything(self):
        """A table of all rows, with the level on a grid, and each one's probability."""
        values = LEVELS | {"level": self.centre + self.spread * GRID}
        table = pd.DataFrame(product(*(values[name] for name in self.columns)), columns=self.columns)
        step = self.spread * (GRID[1] - GRID[0]) if "level" in table else 1
        return table, np.exp(self.log_likelihood(table)) * step
