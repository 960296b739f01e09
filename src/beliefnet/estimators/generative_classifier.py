"""One generative model for each class."""

from collections.abc import Callable
from itertools import islice
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, targets
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.calibration import Calibration, HeldOut, folds, rows_in_a_group
from beliefnet.estimators.checkpoint import journal_at
from beliefnet.estimators.helmholtz import HelmholtzMachine
from beliefnet.estimators.holdout import numbered_groups, with_copies
from beliefnet.estimators.predictor_defaults import is_small
from beliefnet.estimators.shell import Shell
from beliefnet.storage import PathLike
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training.snapshots import Journal

N_FOLDS = 2  # each costs a fit of every class


class ClassifiesByJoint(ClassifierMixin):
    """For a model that gives log p(row, class), up to a constant of the row."""

    classes_: Array

    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        """A function of that, for the rows of X."""
        raise NotImplementedError

    def predict_log_proba(self, X: Any) -> Array:
        """With shape (n_rows, n_classes)."""
        return self._by_joint(X, targets.log_shares)

    def predict_proba(self, X: Any) -> Array:
        """With shape (n_rows, n_classes)."""
        return self._by_joint(X, lambda log_joint: np.exp(targets.log_shares(log_joint)))

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row."""
        return self._by_joint(X, lambda log_joint: self.classes_[log_joint.argmax(axis=1)])


class GenerativeClassifier(ClassifiesByJoint, Shell, name_in_files="GenerativeClassifier"):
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

    def __init__(self, estimator: GenerativeModel | None = None, *, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def device(self) -> str:  # type: ignore[override]
        return getattr(self.estimator, "device", "cpu")

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Train a model on each class. Rows that are held out never split any of the `groups`.

        Progress is kept in the file `checkpoint`, and resumed from it.
        """
        template = HelmholtzMachine() if self.estimator is None else self.estimator
        if not isinstance(template, GenerativeModel):
            raise ValueError(f"estimator must be an RBM, a DBN or a HelmholtzMachine, not {template!r}.")
        with self._unchanged_on_failure():
            arguments.check_settings(template.get_params())
            cells = self._read_first(X)
            labels = targets.single_output(targets.checked_targets(self, y, len(cells), numeric=False))
            weights = arguments.checked_weights(sample_weight, len(cells))
            weights = np.ones(len(cells)) if weights is None else weights
            self._choose_units(cells, template.visible, weights)
            rows, (self.classes_,) = Rows(cells, self._encoding), targets.find_classes(labels[weights > 0])
            shares = [weights * (labels == label) for label in self.classes_]
            self.class_log_prior_ = np.log(np.sum(shares, axis=1) / weights.sum())
            groups = numbered_groups(groups, len(rows))
            with journal_at(checkpoint, self, rows, shares, *([] if groups is None else [groups])) as journal:
                self.estimators_ = [self._fitted(template, rows, own, groups, journal) for own in shares]
                self.temperature_ = 1.0
                if arguments.is_auto(template.n_iter) and is_small(int(np.count_nonzero(weights))):
                    self._calibrate(rows, np.array(shares), with_copies(rows, groups), journal)
        return self

    def _fitted(
        self, template: GenerativeModel, rows: Rows, weights: Array, groups: Array | None, journal: Journal
    ) -> GenerativeModel:
        model = clone(template)
        model._begin(self._encoding, self._next_seed(self.random_state_) if template.random_state is None else None)
        model._train(rows, weights, groups=groups, journal=journal)
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        return model

    def _calibrate(self, rows: Rows, shares: Array, groups: Array | None, journal: Journal) -> None:
        """Models of few rows differ by chance in every column, and those differences add up to false confidence."""
        templates = [clone(model).set_params(**model.chosen_) for model in self.estimators_]  # they need no trials
        weights, labels, parts = shares.sum(axis=0), shares.argmax(axis=0), []
        for kept, held in islice(folds(weights, np.random.default_rng(self._seed), groups, labels), N_FOLDS):
            places = np.flatnonzero(held)
            pairs = zip(templates, shares * (kept > 0), strict=True)
            models = [self._fitted(template, rows, own, groups, journal) for template, own in pairs]
            scores = _scores(models, Rows(Source(rows.source.form, rows.source.take(places)), self._encoding))
            parts.append(HeldOut(scores + self.class_log_prior_, np.eye(len(shares))[labels[places]], held[places]))
        if parts:
            calibration = Calibration(self.class_log_prior_, (len(shares),), rows_in_a_group(groups, weights))
            self.temperature_ = float(1 / calibration.gains(HeldOut.joined(parts))[0])

    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        rows = self._rows(X)
        return from_log_joint(_scores(self.estimators_, rows) / self.temperature_ + self.class_log_prior_)

    def _state(self) -> dict[str, Any]:
        models = [model._tree() for model in self.estimators_]
        state = {"classes": self.classes_, "class_log_prior": self.class_log_prior_, "temperature": self.temperature_}
        return super()._state() | state | {"models": models}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.temperature_ = float(state.get("temperature", 1.0))  # not in older files
        self.estimators_ = [self._from_tree(tree, self.device)._ready() for tree in state["models"]]
        self.classes_, self.class_log_prior_ = (
            state[name].reshape(len(self.estimators_)) for name in ("classes", "class_log_prior")
        )


def _scores(models: list[GenerativeModel], rows: Rows) -> Array:
    return np.stack([model._likelihood.score(rows) for model in models], axis=1)
