"""One generative model for each class."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, saving
from beliefnet.estimators.base import Callback, Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.helmholtz import HelmholtzMachine
from beliefnet.io.storage import PathLike
from beliefnet.selection.auto import Task
from beliefnet.selection.calibration import Calibration, HeldOut, folds, rows_in_a_group
from beliefnet.selection.holdout import with_copies
from beliefnet.selection.layers import encoding_for
from beliefnet.selection.predictor_rules import is_small
from beliefnet.selection.settings import is_auto
from beliefnet.tables import targets
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks

N_FOLDS = 2  # each costs a fit of every class


class ClassifiesByJoint(ClassifierMixin):
    """For a model that gives log p(row, class), up to a constant of the row."""

    classes_: Array

    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        """A function of that, for the rows of X."""
        raise NotImplementedError

    def _labels_in(self, y: Any, n_rows: int, *, warns: bool = False) -> Array:
        return targets.single_output(targets.checked_targets(self, y, n_rows, numeric=False), warns=warns)

    def predict_log_proba(self, X: Any) -> Array:
        """With shape (n_rows, n_classes)."""
        return self._by_joint(X, targets.log_shares)

    def predict_proba(self, X: Any) -> Array:
        """With shape (n_rows, n_classes)."""
        return self._by_joint(X, lambda log_joint: np.exp(targets.log_shares(log_joint)))

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row."""
        return self._by_joint(X, lambda log_joint: self.classes_[log_joint.argmax(axis=1)])


@dataclass(repr=False, eq=False)
class GenerativeClassifier(ClassifiesByJoint, Estimator):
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

    @property
    def device(self) -> str:  # type: ignore[override]
        return getattr(self.estimator, "device", "cpu")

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

    @property
    def _template(self) -> GenerativeModel:
        return HelmholtzMachine() if self.estimator is None else self.estimator

    def _check_settings(self) -> None:
        if not isinstance(self._template, GenerativeModel):
            raise ValueError(f"estimator must be an RBM, a DBN or a HelmholtzMachine, not {self.estimator!r}.")
        arguments.check_settings(self._template.get_params())

    def _choose_encoding(self, cells: Source) -> Encoding:
        return encoding_for(cells, self._template.get_params())

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        labels = self._labels_in(y, n_rows, warns=True)
        (self.classes_,) = targets.find_classes(labels if weights is None else labels[weights > 0])
        return weights

    def _targets(self, y: Any, n_rows: int) -> Rows:
        return targets.label_rows(self._labels_in(y, n_rows), [self.classes_])

    def _train(self, task: Task, callbacks: Callbacks) -> None:
        loader, template = task.data.training, self._template
        assert loader.rows.targets is not None
        labels, weights = (
            loader.rows.targets.source.parts[0][:, 0],
            np.ones(len(loader.rows)) if loader.weights is None else loader.weights,
        )
        shares = weights * (labels == np.arange(len(self.classes_))[:, None])
        self.class_log_prior_, self.temperature_ = np.log(shares.sum(axis=1) / weights.sum()), 1.0
        self.estimators_ = [self._fitted(template, task, share, callbacks) for share in shares]
        if is_auto(template.get_params()["n_iter"]) and is_small(loader.n_rows):
            self._calibrate(task._replace(groups=with_copies(loader.rows, task.groups)), shares, callbacks.for_trial())

    def _fitted(self, template: GenerativeModel, task: Task, weights: Array, callbacks: Callbacks) -> GenerativeModel:
        model = clone(template).set_params(
            random_state=self.random_state_ if template.random_state is None else template.random_state
        )
        model.fit(task.data.training.rows, sample_weight=weights, groups=task.groups, callback=replace(callbacks))
        return model.set_params(random_state=template.random_state)

    def _calibrate(self, task: Task, shares: Array, callbacks: Callbacks) -> None:
        """Models of few rows differ by chance in every column, and those differences add up to false confidence."""
        templates = [clone(model).set_params(**model.chosen_) for model in self.estimators_]  # they need no trials
        weights, labels, cells, parts = shares.sum(axis=0), shares.argmax(axis=0), task.data.training.rows.source, []
        for kept, held in islice(folds(weights, np.random.default_rng(self._seed), task.groups, labels), N_FOLDS):
            places, pairs = np.flatnonzero(held), zip(templates, shares * (kept > 0), strict=True)
            models = [self._fitted(template, task, share, callbacks) for template, share in pairs]
            scores = _scores(models, Rows(Source(cells.form, cells.take(places)), self.encoding_))
            parts.append(HeldOut(scores + self.class_log_prior_, np.eye(len(shares))[labels[places]], held[places]))
        if parts:
            calibration = Calibration(self.class_log_prior_, (len(shares),), rows_in_a_group(task.groups, weights))
            self.temperature_ = float(1 / calibration.gains(HeldOut.joined(parts))[0])

    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        rows = self.as_rows(X)
        return from_log_joint(_scores(self.estimators_, rows) / self.temperature_ + self.class_log_prior_)

    def _state(self) -> dict[str, Any]:
        models = [saving.as_tree(model) for model in self.estimators_]
        state = {"classes": self.classes_, "class_log_prior": self.class_log_prior_, "temperature": self.temperature_}
        return super()._state() | state | {"models": models}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.temperature_ = float(state.get("temperature", 1.0))  # not in older files
        self.estimators_ = [saving.from_tree(tree, self.device) for tree in state["models"]]
        self.classes_, self.class_log_prior_ = (
            state[name].reshape(len(self.estimators_)) for name in ("classes", "class_log_prior")
        )


def _scores(models: list[GenerativeModel], rows: Rows) -> Array:
    return np.stack([model.score_samples(rows) for model in models], axis=1)
