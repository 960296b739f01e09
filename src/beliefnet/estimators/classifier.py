"""The classifier that is fine-tuned by backpropagation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_sample_weight

from beliefnet.backends.primitives import Array
from beliefnet.estimators.arguments import checked_weights
from beliefnet.estimators.predictor import Predictor
from beliefnet.selection.calibration import log_softmaxes, output_slices
from beliefnet.tables import targets
from beliefnet.tables.rows import Rows


@dataclass(repr=False, eq=False, kw_only=True)
class DBNClassifier(ClassifierMixin, Predictor):
    """A stack of RBMs that becomes a multilayer perceptron (MLP), and is fine-tuned to predict labels.

    y may have several columns, each with its own labels.

    Parameters
    ----------
    hidden_layer_sizes : sequence of int, or "auto"
        "auto" is two layers that grow with the width of the table.
    pretrain : bool, or an RBM, DBN or HelmholtzMachine
        False starts from random weights. A fitted model is the start as it is; one that is not is fitted first.
    pretrain_iter, n_iter : int or "auto"
        Epochs for each RBM, and of fine-tuning. With "auto", held-out rows choose the latter and a temperature.
    dropout, input_dropout : float or "auto"
        The share of hidden units, and of inputs, that each step of fine-tuning leaves out.
    early_stopping : bool or "auto"
        Hold rows out, stop when they have long got no better, and keep the best weights. "auto" does so from 2,000
        rows on, and cross-validates a smaller table. False holds nothing out, and so calibrates nothing.
    validation_fraction : float or "auto"
        The share of rows to hold out.
    class_weight : dict, "balanced" or None
    label_smoothing : float
        The share of each label that is spread evenly over all the classes.
    gibbs_steps : int
        Sweeps for each update of pre-training.

    The other arguments are those of `RBM`. Those of the optimiser apply to fine-tuning.

    Attributes
    ----------
    classes_ : ndarray, or a list of them for several outputs
    weights_, biases_ : lists of ndarray
    visible_, history_
        As in `RBM`.
    """

    class_weight: Any = None
    label_smoothing: float = 0.0

    def predict_log_proba(self, X: Any) -> Any:
        """The log-probability of each class, with shape (n_rows, n_classes); for several outputs, a list of these."""
        return self._for_outputs(self._split(self._predicted(X, self._log_probabilities)))

    def predict_proba(self, X: Any) -> Any:
        """The probability of each class, with shape (n_rows, n_classes); for several outputs, a list of these."""
        return self._for_outputs(self._split(self._predicted(X, lambda field: np.exp(self._log_probabilities(field)))))

    def predict(self, X: Any) -> Array:
        """The likeliest label of each row; for several outputs, a column for each."""
        return self._predicted(X, self._labels)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose labels are all right."""
        predicted = self.predict(X)
        if predicted.ndim == 1:
            return float(super().score(X, targets.plain(y), sample_weight))
        return float(np.average(np.all(predicted == np.asarray(y), axis=1), weights=sample_weight))

    def _split(self, values: Array) -> list[Array]:
        return [values[:, units] for units in output_slices(self.output_encoding_.layout.group_sizes)]

    def _log_probabilities(self, field: Array) -> Array:
        return log_softmaxes(field, self.output_encoding_.layout.group_sizes)

    def _labels(self, field: Array) -> Array:
        labels = [classes[part.argmax(axis=1)] for part, classes in zip(self._split(field), self._classes, strict=True)]
        return labels[0] if len(labels) == 1 else np.stack(labels, axis=1)

    @staticmethod
    def _for_outputs(values: list[Array]) -> Any:
        return values[0] if len(values) == 1 else values

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        labels = targets.checked_targets(self, y, n_rows, numeric=False)
        self._classes = targets.find_classes(labels)
        self.classes_, self.output_encoding_ = self._for_outputs(self._classes), targets.label_encoding(self._classes)
        if self.class_weight is None:
            return weights
        by_class = compute_sample_weight(self.class_weight, labels)
        return checked_weights(by_class if weights is None else by_class * weights, n_rows)

    def _targets(self, y: Any, n_rows: int) -> Rows:
        return targets.label_rows(targets.checked_targets(self, y, n_rows, numeric=False), self._classes)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"classes": self._classes}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        sizes = self.output_encoding_.layout.group_sizes
        self._classes = [part.reshape(size) for part, size in zip(state["classes"], sizes, strict=True)]
        self.classes_ = self._for_outputs(self._classes)
