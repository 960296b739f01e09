"""Odd rows, by their likelihood."""

import math
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import saving
from beliefnet.estimators.base import Callback
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.rbm import RBM
from beliefnet.estimators.wrapper import Wrapper
from beliefnet.io.storage import PathLike, Tree
from beliefnet.selection.auto import Task
from beliefnet.selection.layers import encoding_for
from beliefnet.selection.settings import is_auto
from beliefnet.tables import filling
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Loader
from beliefnet.training.checks import number
from beliefnet.training.recipe import count_batches

DOUBTED = 1.5  # times the contamination: the share of the rows that the model does not learn from
EPOCHS, STEPS = 20, (600, 10_000)  # short, since a model learns the usual rows first
ROWS_FOR_THE_OFFSET, ROWS_FOR_SURPRISES = 10_000, 200


@dataclass(repr=False, eq=False)
class OutlierDetector(OutlierMixin, Wrapper):
    """Flags the rows that a generative model finds least likely, and says which cells are to blame.

    A flexible model would learn the outliers among its training rows too. So it leaves out the rows whose cells are
    oddest one by one: one and a half times the `contamination`.

    Parameters
    ----------
    estimator : RBM, DBN, HelmholtzMachine or None
        None is a `HelmholtzMachine`. Here "auto" means a short fit, and "gaussian" numbers, whose far values stay far.
    contamination : float
        The share of the training rows that are flagged, up to 0.5.
    random_state : int, RandomState or None
        Seeds the model, unless `estimator` has a seed of its own.

    Attributes
    ----------
    estimator_ : the fitted model
    offset_ : float
        Rows that score below it are outliers.
    usual_surprises_ : ndarray
        The median surprise of each column in training, in nats.
    """

    estimator: GenerativeModel | None = None
    contamination: float = 0.1
    _: KW_ONLY
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Train on a table that may hold outliers. The arguments are as in `RBM`."""
        return self._fit(X, y, sample_weight, groups=groups, checkpoint=checkpoint, callback=callback)

    def score_samples(self, X: Any) -> Array:
        """Each row's log-likelihood in nats, with a missing cell counted as a usual one. Lower is odder."""
        return self._scores(self._ready().estimator_, self.usual_surprises_, self.as_rows(X))

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Any:
        """How many nats more surprising than usual each cell is, given the rest of its row. A missing one gets NaN."""
        rows = self.as_rows(X)
        return filling.shaped_like(X, rows, self.estimator_.surprise(rows) - self.usual_surprises_)

    def _check_settings(self) -> None:
        super()._check_settings()
        number(lambda share: 0 < share <= 0.5, "above 0 and at most 0.5")("contamination", self.contamination)

    def _choose_encoding(self, cells: Source) -> Encoding:
        """In bins, a number beside a spike would seem odd merely for being measured finely."""
        return encoding_for(cells, self._template.get_params(), "gaussian", spiked="gaussian")

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loader = task.data.training
        independent = RBM(1, n_iter=0, lateral=False, device=self.device, random_state=0)
        independent.fit(loader.rows, sample_weight=loader.weights)
        scores = self._scores(independent, _usual_surprises(independent, loader), loader.rows)
        weights = loader.row_weights * (scores >= _quantile(scores, DOUBTED * self.contamination, loader.row_weights))

        rows, model = loader.rows, clone(self._template)
        if is_auto(model.n_iter):
            n_batches = count_batches(int(np.count_nonzero(weights)), model.batch_size)
            model.set_params(n_iter=math.ceil(np.clip(EPOCHS * n_batches, *STEPS) / n_batches))
        self.estimator_ = self._fitted(model, rows, weights, task.groups, callbacks)
        self.usual_surprises_ = _usual_surprises(self.estimator_, loader.weighted(weights))
        places = loader.spaced(ROWS_FOR_THE_OFFSET)
        scores = self._scores(self.estimator_, self.usual_surprises_, rows.at(places))
        self.offset_ = _quantile(scores, self.contamination, loader.row_weights[places])

    @staticmethod
    def _scores(model: GenerativeModel, usual_surprises: Array, rows: Rows) -> Array:
        scores = model.score_samples(rows)
        for first, block in rows.source.blocks() if rows.source.extent.has_missing else ():
            scores[first : first + len(block)] -= np.isnan(block) @ usual_surprises
        return scores

    def _state(self) -> Tree:
        state = {"model": saving.as_tree(self.estimator_), "offset": self.offset_, "surprises": self.usual_surprises_}
        return super()._state() | state

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        self.estimator_, self.offset_ = saving.from_tree(state["model"], self.device), float(state["offset"])
        self.usual_surprises_ = state["surprises"].reshape(self.n_features_in_)


def _usual_surprises(model: GenerativeModel, loader: Loader) -> Array:
    surprises = model.surprise(loader.rows.at(loader.spaced(ROWS_FOR_SURPRISES)))
    return np.asarray(np.ma.median(np.ma.masked_invalid(surprises), axis=0).filled(0.0))


def _quantile(scores: Array, share: float, weights: Array) -> float:
    """The least score with more than that share of the weight at or below it."""
    return -float(np.quantile(-scores, 1 - share, weights=weights, method="inverted_cdf"))
