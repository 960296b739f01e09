"""One generative model for each class."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, clone

from beliefnet.backends.primitives import Array
from beliefnet.estimators import arguments, targets
from beliefnet.estimators.base import GenerativeModel
from beliefnet.estimators.checkpoint import journal_at
from beliefnet.estimators.helmholtz import HelmholtzMachine
from beliefnet.estimators.shell import Shell
from beliefnet.storage import PathLike
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.rows import Rows
from beliefnet.training.snapshots import Journal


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
    estimators_ : list
        The model of each class. Each can sample and impute.
    """

    def __init__(self, estimator: GenerativeModel | None = None, *, random_state: Any = None) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @property
    def device(self) -> str:  # type: ignore[override]
        return getattr(self.estimator, "device", "cpu")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, checkpoint: PathLike | None = None) -> Self:
        """Train a model on each class. Progress is kept in the file `checkpoint`, and resumed from it."""
        template = HelmholtzMachine() if self.estimator is None else self.estimator
        if not isinstance(template, GenerativeModel):
            raise ValueError(f"estimator must be an RBM, a DBN or a HelmholtzMachine, not {template!r}.")
        with self._unchanged_on_failure():
            arguments.check_settings(template.get_params())
            cells = self._read_first(X)
            labels = targets.single_output(targets.checked_targets(self, y, len(cells), numeric=False))
            weights = arguments.checked_weights(sample_weight, len(cells))
            weights = np.ones(len(cells)) if weights is None else weights
            self._begin(choose_encoding(cells, template.visible))
            rows, (self.classes_,) = Rows(cells, self._encoding), targets.find_classes(labels[weights > 0])
            shares = [weights * (labels == label) for label in self.classes_]
            self.class_log_prior_ = np.log(np.sum(shares, axis=1) / weights.sum())
            with journal_at(checkpoint, self, rows, shares) as journal:
                self.estimators_ = [self._fitted(template, rows, own, journal) for own in shares]
        return self

    def _fitted(self, template: GenerativeModel, rows: Rows, weights: Array, journal: Journal) -> GenerativeModel:
        model = clone(template)
        model._begin(self._encoding, self._next_seed(self.random_state_) if template.random_state is None else None)
        model._train(rows, weights, journal=journal)
        if hasattr(self, "feature_names_in_"):
            model.feature_names_in_ = self.feature_names_in_
        return model

    def _by_joint(self, X: Any, from_log_joint: Callable[[Array], Array]) -> Array:
        rows = self._rows(X)
        scores = np.stack([model._likelihood.score(rows) for model in self.estimators_], axis=1)
        return from_log_joint(scores + self.class_log_prior_)

    def _state(self) -> dict[str, Any]:
        models = [model._tree() for model in self.estimators_]
        return super()._state() | {"classes": self.classes_, "class_log_prior": self.class_log_prior_, "models": models}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self.estimators_ = [self._from_tree(tree, self.device)._ready() for tree in state["models"]]
        self.classes_, self.class_log_prior_ = (
            state[name].reshape(len(self.estimators_)) for name in ("classes", "class_log_prior")
        )
