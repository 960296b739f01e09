"""Odd rows, by their likelihood."""

import math
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import saving
from beliefnet.estimators.base import Callback
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.norms import Norms, quantile
from beliefnet.estimators.rbm import RBM
from beliefnet.estimators.wrapper import Wrapper
from beliefnet.io.storage import PathLike, Tree
from beliefnet.selection.auto import Task
from beliefnet.selection.layers import encoding_for
from beliefnet.selection.settings import is_auto
from beliefnet.tables import filling
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks
from beliefnet.training.checks import number
from beliefnet.training.recipe import count_batches

DOUBTED = 1.5  # times the contamination: the share of the rows that the model does not learn from
EPOCHS, STEPS = 20, (600, 10_000)  # short, since a model learns the usual rows first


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
        """Each row's log-likelihood in nats, made comparable between rows. Lower is odder.

        A missing cell counts as a usual one, large groups of rows score alike, and an impossible cell makes an outlier.
        """
        rows = self.as_rows(X)
        return self._norms.scores(self.estimator_, rows)

    def decision_function(self, X: Any) -> Array:
        """`score_samples` less `offset_`, which is negative for an outlier."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Array:
        """-1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    def explain(self, X: Any) -> Any:
        """How many nats more surprising than usual each cell is, given the rest of its row.

        A missing one gets NaN, unless the rest of its row rules out that it is missing.
        """
        rows = self.as_rows(X)
        return filling.shaped_like(X, rows, self._norms.blame(self.estimator_, rows))

    def _check_settings(self) -> None:
        super()._check_settings()
        number(lambda share: 0 < share <= 0.5, "above 0 and at most 0.5")("contamination", self.contamination)

    def _choose_encoding(self, cells: Source) -> Encoding:
        """In bins, a number beside a spike would seem odd merely for being measured finely."""
        return encoding_for(cells, self._template.get_params(), "gaussian", spiked="gaussian")

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loader, doubted = task.data.training, DOUBTED * self.contamination
        independent = RBM(1, n_iter=0, lateral=False, device=self.device, random_state=0)
        independent.fit(loader.rows, sample_weight=loader.weights)
        norms = Norms.of(independent, loader, loader.row_weights, self.contamination, doubted)
        scores = norms.scores(independent, loader.rows)
        weights = loader.row_weights * (scores >= quantile(scores, doubted, loader.row_weights))

        rows, model = loader.rows, clone(self._template)
        if is_auto(model.n_iter):
            n_batches = count_batches(int(np.count_nonzero(weights)), model.batch_size)
            model.set_params(n_iter=math.ceil(np.clip(EPOCHS * n_batches, *STEPS) / n_batches))
        self.estimator_ = self._fitted(model, rows, weights, task.groups, callbacks)
        self._adopt(Norms.of(self.estimator_, loader, weights, self.contamination, doubted))

    def _adopt(self, norms: Norms) -> None:
        self._norms, self.offset_, self.usual_surprises_ = norms, norms.offset, norms.surprises

    def _state(self) -> Tree:
        norms = replace(self._norms, offset=self.offset_)
        return super()._state() | {"model": saving.as_tree(self.estimator_), "norms": vars(norms)}

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        self.estimator_ = saving.from_tree(state["model"], self.device)
        self._adopt(Norms(**state["norms"]).check(self.n_features_in_))
