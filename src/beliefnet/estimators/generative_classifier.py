"""One generative model for each class."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import saving
from beliefnet.estimators.base import Callback, Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.memory import explains_memory
from beliefnet.estimators.wrapper import Wrapper
from beliefnet.io.storage import PathLike, Tree
from beliefnet.selection.auto import Task
from beliefnet.selection.calibration import Calibration, HeldOut, folds, log_base_rates, rows_in_a_group
from beliefnet.selection.holdout import with_copies
from beliefnet.selection.layers import encoding_for
from beliefnet.selection.predictor_rules import is_small
from beliefnet.selection.settings import is_auto
from beliefnet.tables import targets
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks

N_FOLDS = 2  # each costs nearly a whole fit


class ClassifiesByJoint(ClassifierMixin, Estimator):
    """A classifier whose model gives log p(row, class), up to a constant of the row."""

    classes_: Array
    class_log_prior_: Array
    temperature_: float

    def _by_joint(self, rows: Rows, from_log_joint: Callable[[Array], Array], model: Any = None) -> Array:
        """A function of log p(row, class), under the fitted model or one that a fold trained."""
        raise NotImplementedError

    def _labels_in(self, y: Any, n_rows: int, *, warns: bool = False) -> Array:
        return targets.single_output(targets.checked_targets(self, y, n_rows, numeric=False), warns=warns)

    def _note_classes(self, labels: Array, weights: Array) -> None:
        (self.classes_,), self.temperature_ = targets.find_classes(labels), 1.0
        self.class_log_prior_ = log_base_rates(np.searchsorted(self.classes_, labels)[:, None], weights)

    def _calibrate(self, task: Task, train: Callable[[Array], Any]) -> None:
        """Choose the temperature of a small table. `train` fits a model to the rows under a fold's weights.

        Models of few rows differ by chance in every column, and those differences add up to false confidence.
        """
        loader, n_classes, parts = task.data.training, len(self.classes_), []
        if not is_small(loader.n_rows):
            return
        labels, weights = loader.labels[:, 0], loader.row_weights
        groups = with_copies(loader.rows, task.groups)
        for kept, held in islice(folds(weights, np.random.default_rng(self._seed), groups, labels), N_FOLDS):
            places = np.flatnonzero(held)
            rows = loader.rows.at(places)
            log_joint = self._by_joint(rows, np.asarray, train(kept))
            parts.append(HeldOut(log_joint, np.eye(n_classes)[labels[places]], held[places]))
        if parts:
            calibration = Calibration(self.class_log_prior_, (n_classes,), rows_in_a_group(groups, weights))
            self.temperature_ = 1 / calibration.gain(HeldOut.joined(parts))

    @explains_memory
    def _predicted(self, X: Any, from_field: Callable[[Array], Array]) -> Array:
        rows, prior = self.as_rows(X), self.class_log_prior_
        return self._by_joint(rows, lambda log_joint: from_field(prior + (log_joint - prior) / self.temperature_))

    def predict_log_proba(self, X: Any) -> Array:
        """The log-probability of each class, with shape (n_rows, n_classes)."""
        return self._predicted(X, targets.log_shares)

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, with shape (n_rows, n_classes)."""
        return self._predicted(X, lambda field: np.exp(targets.log_shares(field)))

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row."""
        return self._predicted(X, lambda field: self.classes_[field.argmax(axis=1)])

    def _state(self) -> Tree:
        state = {"classes": self.classes_, "class_log_prior": self.class_log_prior_, "temperature": self.temperature_}
        return super()._state() | state

    def _restore(self, state: Tree) -> None:
        """Older files have no temperature, and without one a joint DBN's prior has no effect."""
        self.classes_, self.temperature_ = state["classes"].ravel(), float(state.get("temperature", 1.0))
        n_classes = len(self.classes_)
        self.class_log_prior_ = state.get("class_log_prior", np.log(np.ones(n_classes) / n_classes)).reshape(n_classes)
        super()._restore(state)


@dataclass(repr=False, eq=False)
class GenerativeClassifier(ClassifiesByJoint, Wrapper):
    """Fits a copy of a generative model to each class. The class that describes a row in the fewest bits wins.

    The models share one choice of units, made from all the rows, so that their likelihoods can be compared.

    Parameters
    ----------
    estimator : RBM, DBN, HelmholtzMachine or None
        None is a `HelmholtzMachine`, as in the 1995 paper.
    random_state : int, RandomState or None
        Seeds the models, unless `estimator` has a seed of its own.

    Attributes
    ----------
    classes_, class_log_prior_ : ndarray
    temperature_ : float
        Divides the log-likelihoods. Out-of-fold predictions choose it under 2,000 rows, if the estimator's `n_iter`
        is "auto". Otherwise it is 1.
    estimators_ : list
        The model of each class. Each can sample and impute.
    """

    estimator: GenerativeModel | None = None
    _: KW_ONLY
    random_state: Any = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        checkpoint: PathLike | None = None,
        callback: Callback = None,
    ) -> Self:
        """Train a model on each class. The arguments are as in `RBM`; a callback stops one class's fit."""
        return self._fit(X, y, sample_weight, groups=groups, checkpoint=checkpoint, callback=callback)

    def _choose_encoding(self, cells: Source) -> Encoding:
        return encoding_for(cells, self._template.get_params(), "gaussian", spiked="binned")

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        counts = np.ones(n_rows) if weights is None else weights
        self._note_classes(self._labels_in(y, n_rows, warns=True)[counts > 0], counts[counts > 0])
        return weights

    def _targets(self, y: Any, n_rows: int) -> Rows:
        return targets.label_rows(self._labels_in(y, n_rows), [self.classes_])

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loader, template = task.data.training, self._template
        shares = loader.row_weights * (loader.labels[:, 0] == np.arange(len(self.classes_))[:, None])

        def fitted(template: GenerativeModel, weights: Array, callbacks: Callbacks) -> GenerativeModel:
            return self._fitted(clone(template), loader.rows, weights, task.groups, callbacks)

        def train_fold(kept: Array) -> list[GenerativeModel]:
            pairs = zip(self.estimators_, shares * (kept > 0), strict=True)  # their choices spare them the trials
            return [fitted(clone(x).set_params(**x.chosen_), share, callbacks.for_trial()) for x, share in pairs]

        by_class = [replace(callbacks) for _ in shares]
        self.estimators_ = [fitted(template, *pair) for pair in zip(shares, by_class, strict=True)]
        if is_auto(template.get_params()["n_iter"]) and not any(each.is_stopped for each in by_class):
            self._calibrate(task, train_fold)

    def _by_joint(self, rows: Rows, from_log_joint: Callable[[Array], Array], model: Any = None) -> Array:
        scores = np.stack([each.score_samples(rows) for each in model or self.estimators_], axis=1)
        return from_log_joint(scores + self.class_log_prior_)

    def _state(self) -> Tree:
        return super()._state() | {"models": [saving.as_tree(model) for model in self.estimators_]}

    def _restore(self, state: Tree) -> None:
        super()._restore(state)
        pairs = zip(self.classes_, state["models"], strict=True)
        self.estimators_ = [saving.from_tree(tree, self.device) for _, tree in pairs]
