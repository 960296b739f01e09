"""Generated tables of many shapes, in which a few hidden causes drive every column."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, ndtr, ndtri

N_CAUSES, N_CLASSES, GAPS = 8, 3, 0.05
LETTERS = "-ACDEFGHIKLMNPQRSTVWY"


@dataclass
class Table:
    """Its columns are bits, then labels with `n_labels` values each, then real numbers."""

    X: Any
    hidden: tuple[int, int]
    n_bits: int = 0
    n_groups: int = 0
    n_labels: int = 1
    n_reals: int = 0
    visible: Any = "auto"

    def __post_init__(self):
        self.n_rows, self.n_units = self.X.shape[0], self.n_bits + self.n_groups * self.n_labels + self.n_reals
        self.values = causes(self.n_rows)[:, 0]
        self.classes = (ndtr(self.values) * N_CLASSES).astype(int)
        self.is_plain = self.n_bits == self.n_units  # what scikit-learn's RBM can take
        self.is_discrete = self.visible != "bernoulli" and not self.n_reals


def causes(n_rows):
    return np.random.default_rng(0).standard_normal((n_rows, N_CAUSES), np.float32)


def normal(n_rows, n_columns):
    """Standard normal columns, half of whose variance the causes explain."""
    rng = np.random.default_rng(1)
    loadings = rng.standard_normal((N_CAUSES, n_columns), np.float32)
    signal = causes(n_rows) @ (loadings / np.linalg.norm(loadings, axis=0))
    return (signal + rng.standard_normal(signal.shape, np.float32)) * 0.5**0.5


def reals(n_rows, n_columns, hidden, dtype):
    return Table((50 + 10 * normal(n_rows, n_columns)).astype(dtype), hidden, n_reals=n_columns, visible="gaussian")


def bits(n_rows, n_columns, share_on, hidden):
    return Table((normal(n_rows, n_columns) < ndtri(share_on)).view(np.uint8), hidden, n_bits=n_columns)


def mixed(n_rows=5_000):
    bit, label, number = np.split(normal(n_rows, 30), 3, axis=1)
    labels = np.array(list("abcde"))[(ndtr(label) * 5).astype(int)]
    parts = {"answer": np.where(bit > 0, "yes", "no"), "kind": labels, "reading": (20 + 5 * number).astype(float)}
    frame = pd.concat([pd.DataFrame(cells).add_prefix(name) for name, cells in parts.items()], axis=1)
    visible = ["auto"] * 20 + ["gaussian"] * 10
    return Table(with_gaps(frame), (128, 64), n_bits=10, n_groups=10, n_labels=5, n_reals=10, visible=visible)


def skewed(n_rows, n_columns):
    """Log-normal readings, rounded to two decimals."""
    return Table(np.round(20 * np.exp(normal(n_rows, n_columns) / 2, dtype=float), 2), (64, 32), n_reals=n_columns)


def records(n_rows=5_000):
    """The mixed table with skewed readings, of which the last is a date."""
    frame = mixed(n_rows).X
    frame.iloc[:, 20:] = np.round(np.exp(frame.iloc[:, 20:] / 8), 2)
    frame["date"] = pd.Timestamp("2020-01-01") + pd.to_timedelta((30 * frame.pop("reading9")).round(), "D")
    return Table(frame, (64, 32), n_bits=10, n_groups=10, n_labels=5, n_reals=10)


def grey():
    pixels = np.round(expit(4 * normal(50_000, 784) - 2) * 255) / np.float32(255)
    return Table(pixels, (256, 128), n_bits=784, visible="bernoulli")


def words():
    return Table(sparse.csr_matrix(normal(2_000, 20_000) < ndtri(0.005), dtype=np.float32), (256, 128), n_bits=20_000)


def proteins(n_rows=5_000, n_sites=300):
    letters = np.minimum(ndtr(normal(n_rows, n_sites)) * 21, 20).astype(np.int64)
    return Table(letters, (128, 64), n_groups=n_sites, n_labels=21, visible="categorical")


def with_gaps(X):
    """A table that has gaps keeps just those."""
    rng = np.random.default_rng(2)
    if isinstance(X, pd.DataFrame):
        return X if X.isna().any(axis=None) else X.mask(rng.random(X.shape) < GAPS)
    if sparse.issparse(X):
        return sparse.csr_matrix((with_gaps(X.data), X.indices, X.indptr), X.shape)
    return np.where(rng.random(X.shape) < GAPS, np.nan, X.astype(np.float32))


TABLES = {
    "150x4": lambda: reals(150, 4, (64, 32), np.float64),
    "mixed": mixed,
    "grey": grey,
    "sparse": words,
    "million": lambda: reals(1_000_000, 50, (64, 32), np.float32),
    "categories": proteins,
    "50%-on": lambda: bits(10_000, 500, 0.5, (256, 128)),
    "90%-on": lambda: bits(10_000, 500, 0.9, (256, 128)),
    "37-wide": lambda: bits(20_000, 37, 0.3, (37, 23)),
    "1001-wide": lambda: bits(5_000, 1_001, 0.2, (1_001, 333)),
}
FEATURE_TABLES = {  # for the monotone maps, and for sequences
    "iris-like": lambda: skewed(150, 4),
    "skewed": lambda: skewed(10_000, 20),
    "records": records,
    "alignment": lambda: proteins(2_000),
}
