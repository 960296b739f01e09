"""What "auto" means for a classifier or regressor; see docs/prediction.md."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from beliefnet.models import Architecture
from beliefnet.selection.layers import NARROWEST, WIDEST
from beliefnet.selection.rules import Planner
from beliefnet.selection.settings import Settings, is_auto, layer_sizes
from beliefnet.tables.encoding import Encoding
from beliefnet.training.recipe import Stage, count_batches

PRETRAIN_EPOCHS, PRETRAIN_STEPS, MOST_PRETRAIN_STEPS, PRETRAIN_BATCH = 20, 500, 12_000, 100
ROWS_TO_STOP_EARLY, ROWS_FOR_INTERVALS, HELD_OUT_ROWS = 2_000, 45, 2_000
MANY_INPUTS, ROWS_FOR_A_SLOPE = 50, 20
MOST_VALIDATION_ROWS = 5_000
PATIENCE = 0.4  # of the planned epochs; much of the gain comes late, as the rate falls
FEWEST_ROWS_FOR_TRIALS = 10
# A share of the usual length, and the precision of a Gaussian prior. Even the weakest keeps 40 rows from learning XOR.
TRIALS = (0.03, 0.3), (0.1, 0.3), (0.3, 0.1), (1.0, 0.0)


def is_small(n_rows: int) -> bool:
    """Whether a table is cross-validated: it cannot spare rows for good, and a tenth would be too few to judge by."""
    return FEWEST_ROWS_FOR_TRIALS <= n_rows < ROWS_TO_STOP_EARLY


@dataclass(frozen=True)
class PredictorRules:
    """The choices of a classifier or regressor that the `Planner` does not make."""

    settings: Settings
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

    def stage(self, architecture: Architecture, n_training_rows: int, n_pretraining_rows: int) -> Stage:
        """The stage of fine-tuning. It drops inputs out only where there are many alike."""
        planner = Planner(self.settings, n_training_rows, architecture, scarcity=0.0, streaming=False)
        is_image = len(self.inputs.parts) == 1 and self.inputs.layout.n_bits >= MANY_INPUTS
        return replace(
            planner.backprop(n_pretraining_rows),
            input_dropout=self._or("input_dropout", 0.2 * is_image),
            dropout=self._or("dropout", 0.2 if self._classifies else 0.0),
            label_smoothing=self.settings.get("label_smoothing", 0.0),
            rows_to_validate=MOST_VALIDATION_ROWS,
            patience=None if self.settings["early_stopping"] is False else PATIENCE,
        )

    def allows_shortcut(self) -> bool:
        """A regressor's, which adds units: so not where the user has laid out the layers."""
        is_free = is_auto(self.settings["hidden_layer_sizes"]) and self.settings["masks"] is None
        is_tall = self.n_rows >= ROWS_FOR_A_SLOPE * self.inputs.layout.n_units and self.inputs.layout.n_units <= WIDEST
        return is_free and is_tall and not (self._classifies or hasattr(self.settings["pretrain"], "fit"))

    def calibrates(self) -> bool:
        """Whoever sets the length of training gets the weights as training left them."""
        return is_auto(self.settings["n_iter"]) and self.settings["early_stopping"] is not False

    def cross_validates(self) -> bool:
        is_free = all(is_auto(self.settings[name]) for name in ("n_iter", "early_stopping", "validation_fraction"))
        return is_free and is_small(self.n_rows)

    def trials(self, usual: Stage) -> Iterator[Stage]:
        """The stages to cross-validate, from the most cautious to the freest."""
        for share, precision in TRIALS:
            decay = self._or("weight_decay", usual.directed_decay + precision / self.n_rows)
            yield replace(usual, n_epochs=math.ceil(share * usual.n_epochs), directed_decay=decay)

    def held_out_share(self) -> float:
        """The share of rows for early stopping. A regressor needs rows for its intervals."""
        is_wanted = not is_auto(self.settings["validation_fraction"])
        fewest = ROWS_TO_STOP_EARLY if self._classifies else ROWS_FOR_INTERVALS
        if not self._or("early_stopping", is_wanted or self.n_rows >= fewest):
            return 0.0
        usual = min(0.1 if self._classifies else 0.2, HELD_OUT_ROWS / self.n_rows)
        return float(self._or("validation_fraction", usual))

    @property
    def _classifies(self) -> bool:
        return bool(self.outputs.layout.group_sizes)

    def _or(self, name: str, usual: Any) -> Any:
        return usual if is_auto(self.settings[name]) else self.settings[name]
