"""A checked table under an encoding, handed out a block at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array, Backend
from beliefnet.backends.ranks import Ranks
from beliefnet.models.batch import Batch
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.kinds import Probabilities
from beliefnet.tables.source import Source, are_bits
from beliefnet.tables.survey import check_finite

WIDEST_LAYER = 1024  # as a rule: what a row costs on its way up a network


class Rows:
    """With `targets`, each row comes with what is to be predicted from it."""

    def __init__(self, source: Source, encoding: Encoding, targets: "Rows | None" = None) -> None:
        self.source, self.encoding, self.targets = source, encoding, targets
        self.n_units = encoding.layout.n_units
        self._are_states = encoding.is_plain and source.only_bits
        for first, block in () if self._are_states else source.blocks():
            self._check(first, block)

    def __len__(self) -> int:
        return len(self.source)

    def take(self, indices: Array | slice) -> Batch:
        cells = self.source.take(indices)
        # Kernels would compile anew for a read-only array.
        batch = Batch(np.require(cells, np.uint8, ["C", "W"])) if self._are_states else self.encoding.encode(cells)
        if self.encoding.is_plain and batch.states.dtype != np.uint8 and batch.known is None and are_bits(batch.states):
            batch = Batch(batch.states.astype(np.uint8))
        return Batch(*batch[:2], *self.targets.take(indices)[:2]) if self.targets else batch

    def map(self, backend: Backend, function: Callable[[Batch], Any], ranks: Ranks | None = None) -> Array:
        """Apply a function that treats each row on its own, and gives NumPy arrays. Any `ranks` share the rows."""
        ranks = ranks or Ranks()
        own, results = ranks.share(len(self)), None
        size = max(1, backend.cells_at_once // max(self.n_units, WIDEST_LAYER))
        for first in range(own.start, own.stop, size):
            end = min(first + size, own.stop)
            for places, batch in self._by_kind(self.take(slice(first, end))):
                block = function(batch.each(backend.array))
                if results is None:
                    if len(block) == own.stop - own.start:
                        return ranks.join(block)
                    results = np.empty((own.stop - own.start, *block.shape[1:]), block.dtype)
                results[first - own.start : end - own.start][places] = block
        return ranks.join(results)

    def log_density(self) -> Any:
        """`Encoding.log_density`, summed over each row."""
        if self.encoding.is_plain:
            return 0.0
        return np.concat([self.encoding.log_density(block).sum(axis=1) for _, block in self.source.blocks()])

    def _by_kind(self, batch: Batch) -> Iterator[tuple[Any, Batch]]:
        """Rows with gaps, rows of bits and the others, so that a row takes the same path in any company."""
        if batch.states.dtype == np.uint8:
            yield slice(None), batch
            return
        has_gaps = np.zeros(len(batch.states), bool) if batch.known is None else ~batch.known.all(axis=1)
        is_bits = ~has_gaps & (not self.encoding.layout.finest_spreads)
        if is_bits.any():
            is_bits &= ((batch.states == 0) | (batch.states == 1)).all(axis=1)
        if has_gaps.any():
            yield has_gaps, batch.at(has_gaps)
        if is_bits.any():
            yield is_bits, Batch(batch.states[is_bits].astype(np.uint8))
        if (others := ~has_gaps & ~is_bits).any():
            yield others, Batch(batch.states[others])

    def _check(self, first_row: int, block: Array) -> None:
        if block.dtype.kind == "f":
            check_finite(self.source, first_row, block)
        if isinstance(part := self.encoding.parts[0], Probabilities) and part.strict:
            cells = block if self.encoding.is_plain else block[:, part.columns]
            if np.fmin.reduce(cells, axis=None) < 0 or np.fmax.reduce(cells, axis=None) > 1:
                row, place = np.argwhere((cells < 0) | (cells > 1))[0]
                raise ValueError(
                    f"The cell in {self.source.form.name(part.columns[place])}, row {first_row + row} "
                    f"(counting from 0) holds {cells[row, place]:g}, but Bernoulli units need values in [0, 1]. "
                    'Fit on such values with visible="auto" or "gaussian", or scale them.'
                )
