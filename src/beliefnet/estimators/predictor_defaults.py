"""What "auto" means for a classifier or regressor; see docs/prediction.md."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from beliefnet.estimators.arguments import is_auto, layer_sizes
from beliefnet.estimators.widths import NARROWEST, WIDEST
from beliefnet.tables.encoding import Encoding
from beliefnet.training.settings import count_batches

PRETRAIN_EPOCHS, PRETRAIN_STEPS, MOST_PRETRAIN_STEPS, PRETRAIN_BATCH = 20, 500, 12_000, 100
ROWS_TO_STOP_EARLY, ROWS_FOR_INTERVALS, HELD_OUT_ROWS = 2_000, 45, 2_000
MANY_INPUTS = 50


@dataclass(frozen=True)
class PredictorDefaults:
    """The choices of a classifier or regressor that the `Planner` does not make."""

    settings: Mapping[str, Any]
    inputs: Encoding
    outputs: Encoding
    n_rows: int

    def hidden_sizes(self) -> tuple[int, ...]:
        width = int(min(max(4 * self.inputs.layout.n_units, NARROWEST), WIDEST))
        return layer_sizes(self._or("hidden_layer_sizes", (width, width)))

    def pretrain_epochs(self) -> int:
        n_batches = count_batches(self.n_rows, PRETRAIN_BATCH)
        n_steps = min(max(PRETRAIN_EPOCHS * n_batches, PRETRAIN_STEPS), MOST_PRETRAIN_STEPS)
        return int(self._or("pretrain_iter", math.ceil(n_steps / n_batches))) if self.settings["pretrain"] else 0

    def dropouts(self) -> tuple[float, float]:
        """Of the inputs, which can be spared only where there are many alike; and of the hidden units."""
        is_image = len(self.inputs.parts) == 1 and self.inputs.layout.n_bits >= MANY_INPUTS
        return self._or("input_dropout", 0.2 * is_image), self._or("dropout", 0.2 if self._classifies else 0.0)

    def held_out_share(self) -> float:
        """A regressor needs rows for its intervals. A classifier with few rows does better to train on them all."""
        if not self._or(
            "early_stopping", self.n_rows >= (ROWS_TO_STOP_EARLY if self._classifies else ROWS_FOR_INTERVALS)
        ):
            return 0.0
        return float(
            self._or("validation_fraction", min(0.1 if self._classifies else 0.2, HELD_OUT_ROWS / self.n_rows))
        )

    @property
    def _classifies(self) -> bool:
        return bool(self.outputs.layout.group_sizes)

    def _or(self, name: str, usual: Any) -> Any:
        return usual if is_auto(self.settings[name]) else self.settings[name]
