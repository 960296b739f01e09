"""A model, the rows that it is held against, and the work that the checks share."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.utils.validation import check_is_fitted

from beliefnet.arrays import Array, Doubles, Indices
from beliefnet.caching import cached
from beliefnet.checks.cells import as_numbers, complete_samples, rows_at
from beliefnet.checks.twins import have_twins
from beliefnet.checks.verdicts import excess, is_fault
from beliefnet.estimators.arguments import checked_weights
from beliefnet.tables.intake import as_array
from beliefnet.tables.targets import plain
from beliefnet.training.checks import count
from beliefnet.wording import plural

SLOW_ROWS, QUICK_ROWS = 1_000, 100_000  # by whether each needs a likelihood
LEAKED, COPIED = 0.05, 0.01  # the shares of training rows that begin to matter, among new rows and among samples
CELLS_TO_STUDY, N_SAMPLES = 2**24, 1_000


class NotChecked(Exception):
    """Says why a check cannot be made."""


def is_predictor(model: Any) -> bool:
    return bool(is_classifier(model) or is_regressor(model))


def is_generative(model: Any) -> bool:
    return hasattr(model, "sample") and hasattr(model, "score_samples")


@dataclass(eq=False)
class Table:
    """Some of the rows that were given."""

    whole: Any
    answers: Array | None  # of the whole table, with a column for each target
    weights: Array | None
    kind: str  # "row", or "training row"
    places: Indices
    lacking: str  # which answers to ask for, should it have none
    how: str = ""  # they were chosen

    @classmethod
    def of(cls, X: Any, y: Any, weights: Any, kind: str) -> "Table":
        """A row without its right answer is left out."""
        X = as_array(X)
        if len(np.shape(X)) != 2 or not (n_rows := np.shape(X)[0]):
            raise ValueError(f"The {kind}s must be a table of one row or more, not of the shape {np.shape(X)}.")
        lacking = "the rows (y, or --target)" if kind == "row" else "the training rows (y_train, or --training-target)"
        table = cls(X, None, checked_weights(weights, n_rows), kind, np.arange(n_rows), lacking)
        if y is None:
            return table
        if len(answers := np.asarray(as_array(plain(y)), object)) != n_rows:
            raise ValueError(f"There are {plural(n_rows, kind)}, but {plural(len(answers), 'right answer')}.")
        answers = answers.reshape(n_rows, -1)
        if not len(places := np.flatnonzero(pd.notna(answers).all(axis=1))):
            raise ValueError(f"None of the {kind}s has a right answer to score against.")
        return replace(table, answers=answers, places=places, how=" that have a right answer")

    def __len__(self) -> int:
        return len(self.places)

    def __str__(self) -> str:
        n_rows = np.shape(self.whole)[0]
        if len(self) == n_rows:
            return f"{'all' if n_rows > 1 else 'the'} {plural(n_rows, self.kind)}"
        return f"{len(self):,} of the {plural(n_rows, self.kind)}{self.how}"

    @cached
    def X(self) -> Any:
        return self.whole if len(self) == np.shape(self.whole)[0] else rows_at(self.whole, self.places)

    @property
    def y(self) -> Array:
        if self.answers is None:
            raise NotChecked(f"It needs the right answers of {self.lacking}.")
        return self.answers[self.places]

    def at_most(self, n_rows: int, seed: int) -> "Table":
        """A random subset. Each row is first kept as often as its weight asks, so that those left count alike."""
        rng, places = np.random.default_rng(seed), self.places
        if self.weights is not None:
            weights = self.weights[places]
            places = places[rng.random(len(places)) * weights.max() <= weights]
        if len(places) > (n_rows := min(n_rows, 1 + CELLS_TO_STUDY // np.shape(self.whole)[1])):
            places = np.sort(rng.choice(places, n_rows, replace=False))
        how = f", drawn {'at random' if self.weights is None else 'by weight'} with seed {seed}"
        return self if len(places) == len(self) else replace(self, places=places, weights=None, how=how)


@dataclass(eq=False)
class Study:
    """The arguments are those of `run`."""

    model: Any
    X: Any = None
    y: Any = None
    _: KW_ONLY
    sample_weight: Any = None
    X_train: Any = None
    y_train: Any = None
    sample_weight_train: Any = None
    row_names: Any = None
    max_rows: int | None = None
    random_state: int = 0

    def __post_init__(self) -> None:
        if not hasattr(model := self.model, "was_fitted_on"):
            raise ValueError(f"The model must be one of beliefnet's estimators, not a {type(model).__name__}.")
        check_is_fitted(model)
        is_slow = is_generative(model) or hasattr(model, "estimators_")
        usual = SLOW_ROWS if is_slow else QUICK_ROWS
        self.most_rows = usual if self.max_rows is None else count("max_rows", self.max_rows)
        self.seed, self.results = count("random_state", self.random_state, 0), dict[Any, Any]()
        self.given = self._table(self.X, self.y, self.sample_weight, "row")
        self.learned = self._table(self.X_train, self.y_train, self.sample_weight_train, "training row")
        if self.given is not None and model.was_fitted_on(self.given.X):
            self.learned = self.given = replace(self.given, kind="training row")
        elif self.given is None:
            self.given = self.learned
        if self.given and np.isnan(self.cells(self.rows)).all():
            raise ValueError("The rows have no known cell to hold the model against.")

    def _table(self, X: Any, y: Any, weights: Any, kind: str) -> Table | None:
        return None if X is None else Table.of(X, y if is_predictor(self.model) else None, weights, kind)

    @cached
    def rows(self) -> Table:
        """Those that the figures are about."""
        if self.given is None:
            raise NotChecked("It needs rows to hold the model against.")
        return self.given.at_most(self.most_rows, self.seed)

    @cached
    def training(self) -> Table | None:
        """As many training rows as can be scored."""
        if self.learned is None:
            return None
        return self.rows if self.learned is self.given else self.learned.at_most(self.most_rows, self.seed)

    @cached
    def searched(self) -> Table:
        """The rows to look for copies of: the training rows, or else those that there are."""
        table = self.learned or self.given or self.rows
        return replace(table, weights=None).at_most(QUICK_ROWS, self.seed)

    @cached
    def doubt(self) -> str | None:
        """Why the rows cannot stand for new ones, if that is so."""
        if self.given is None:
            return None
        if self.learned is self.given:
            return "But these are its training rows, which flatter it. A verdict needs new rows."
        if self.learned and self._repeat(self.cells(self.rows), LEAKED):
            return "But many of these rows are training rows too, which flatter it. A verdict needs new rows."
        if not self.learned and is_generative(self.model) and self._repeat(self.sampled_cells, COPIED):
            return "But its samples copy these rows, so it was trained on them. A verdict needs new rows."
        return None

    def _repeat(self, cells: Doubles, limit: float) -> bool:
        """Whether they repeat the searched rows more often than those repeat each other."""
        known = self.cells(self.searched)
        more, error, usual = excess(have_twins(cells, known), have_twins(known, known, least=2))
        return is_fault(more, error, max(usual, limit))

    @cached
    def training_doubt(self) -> str | None:
        """Why the rows that were given as its training rows cannot stand for those, if that is so."""
        if self.learned and self.model.was_fitted_on(self.learned.X) is False:
            return "But the training rows are not the table that it was fitted on. A verdict needs that one, unchanged."
        return None

    @cached
    def samples(self) -> Any:
        """They have missing cells only if the rows do."""
        if self.given is not None and np.isnan(self.cells(self.rows)).any():
            return self.model.sample(N_SAMPLES, random_state=self.seed)
        return complete_samples(self.model, N_SAMPLES, self.seed)

    @cached
    def sampled_cells(self) -> Doubles:
        """A column in which the model draws no gaps, such as a unit that is never seen, gets those of the rows."""
        is_missing, cells = np.isnan(self.cells(self.rows)), as_numbers(self.model, self.samples)
        borrowed = is_missing[np.random.default_rng(self.seed).integers(len(is_missing), size=len(cells))]
        return np.where(borrowed & ~np.isnan(cells).any(axis=0), np.nan, cells)

    def beside_samples(self, table: Table) -> str:
        return f"{table}; {N_SAMPLES:,} samples with seed {self.seed}"

    def cells(self, table: Table) -> Doubles:
        return self.once(_cells, table)  # type: ignore[no-any-return]

    def once(self, function: Any, *arguments: Any) -> Any:
        """`function(study, *arguments)`, which is remembered."""
        if (key := (function, *arguments)) not in self.results:
            self.results[key] = function(self, *arguments)
        return self.results[key]


def _cells(study: Study, table: Table) -> Doubles:
    return as_numbers(study.model, table.X)
