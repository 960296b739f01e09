"""The regressor."""

import math
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from beliefnet.backends.primitives import Array
from beliefnet.estimators.memory import explains_memory
from beliefnet.estimators.predictor import Predictor
from beliefnet.models.batch import Batch
from beliefnet.selection.intervals import Errors, Intervals, activities
from beliefnet.tables import targets
from beliefnet.tables.rows import Rows
from beliefnet.training import Loader


class DBNRegressor(RegressorMixin, Predictor):
    """A stack of RBMs that becomes a multilayer perceptron (MLP), and is fine-tuned to predict numbers.

    y may have several columns, in any units. The arguments and attributes are those of `DBNClassifier`, but for
    the ones about classes. Unless `early_stopping` is False it always holds rows out, for `predict_interval`.
    """

    def predict(self, X: Any) -> Array:
        """The mean of the target for each row, in its own units."""
        return self._predicted(X, self._in_units)

    @explains_memory
    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper ends that hold the target in about this share of rows like the training rows.

        They come from the errors on held-out rows (conformal prediction), and widen where a row is less certain.
        """
        self._ready()
        n_errors = len(self._intervals.errors)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage!r}.")
        if (rank := math.ceil((n_errors + 1) * coverage - 1e-9)) > n_errors:
            raise ValueError(
                f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-9)} held-out rows; "
                f"there are {n_errors}. Pass X_val and y_val, or early_stopping=True and more validation_fraction."
            )
        rows, mlp, reach = self.as_rows(X), self.mlp_, self._intervals.errors[rank - 1]

        def ends(batch: Batch) -> Array:
            seen = mlp.backend.numpy(activities(mlp, batch))
            field, widths = seen[:, -len(reach) :], reach * self._intervals.spreads(seen)
            return np.stack([self._in_units(field - widths), self._in_units(field + widths)], axis=1)

        both = rows.map(mlp, ends)
        return both[:, 0], both[:, 1]

    def _in_units(self, field: Array) -> Array:
        reals: Any = self.output_encoding_.parts[0]
        values = reals.centre + reals.spread * field
        return values[:, 0] if self._is_flat else values

    def _learn_targets(self, y: Any, n_rows: int, weights: Array | None) -> Array | None:
        values = targets.checked_targets(self, y, n_rows, numeric=True)
        self.output_encoding_, self._is_flat = targets.value_encoding(values, weights), values.ndim == 1
        return weights

    def _targets(self, y: Any, n_rows: int) -> Rows:
        return targets.value_rows(targets.checked_targets(self, y, n_rows, numeric=True), self.output_encoding_)

    def _note_errors(self, training: Loader, errors: Errors | None) -> None:
        none = np.empty((0, self.output_encoding_.n_columns), np.float32)
        self._intervals = Intervals.fit(self.mlp_, training, errors) if errors else Intervals.of_equal_width(none)

    def _state(self) -> dict[str, Any]:
        weights, line, errors = self._intervals
        return super()._state() | {"errors": errors, "spread": [weights, line], "is_flat": self._is_flat}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        n_outputs, sizes = self.output_encoding_.n_columns, self.mlp_.sizes
        self._intervals = Intervals.of_equal_width(state["errors"].reshape(-1, n_outputs))
        if "spread" in state:  # not in formats 1 and 2
            weights, line = state["spread"]
            shape = (sizes[0] + sizes[-2] + n_outputs) * bool(len(weights)), n_outputs
            self._intervals = self._intervals._replace(weights=weights.reshape(shape), line=line.reshape(3, n_outputs))
        self._is_flat = bool(state["is_flat"])
