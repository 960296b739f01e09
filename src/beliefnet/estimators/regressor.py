"""The regressor."""

import math
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from beliefnet.backends.primitives import Array
from beliefnet.estimators.predictor import Predictor
from beliefnet.tables import targets
from beliefnet.tables.rows import Rows


class DBNRegressor(RegressorMixin, Predictor):
    """A stack of RBMs that becomes a multilayer perceptron (MLP), and is fine-tuned to predict numbers.

    y may have several columns, in any units. The arguments and attributes are those of `DBNClassifier`, but for
    the ones about classes. Unless `early_stopping` is False it always holds rows out, for `predict_interval`.
    """

    def predict(self, X: Any) -> Array:
        """The mean of the target for each row, in its own units."""
        return self._predicted(X, self._in_units)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> tuple[Array, Array]:
        """Lower and upper ends that hold the target in about this share of rows like the training rows.

        They come from the errors on held-out rows (split conformal prediction), so all are equally wide.
        """
        self._ready()
        n_errors = len(self._errors)
        if not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, not {coverage!r}.")
        if (rank := math.ceil((n_errors + 1) * coverage - 1e-9)) > n_errors:
            raise ValueError(
                f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-9)} held-out rows; "
                f"there are {n_errors}. Pass X_val and y_val, or early_stopping=True and more validation_fraction."
            )
        reach = self._errors[rank - 1]
        ends = self._predicted(X, lambda field: np.stack([self._in_units(field + x) for x in (-reach, reach)], axis=1))
        return ends[:, 0], ends[:, 1]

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

    def _note_errors(self, errors: Array) -> None:
        self._errors = np.sort(abs(errors), axis=0).astype(np.float32)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"errors": self._errors, "is_flat": self._is_flat}

    def _restore(self, state: dict[str, Any]) -> None:
        super()._restore(state)
        self._errors = state["errors"].reshape(-1, self.output_encoding_.n_columns)
        self._is_flat = bool(state["is_flat"])
