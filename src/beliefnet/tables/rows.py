"""A checked table under an encoding, handed out a block at a time."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from beliefnet.arrays import Array, Floats, Indices
from beliefnet.backends.interface import Backend
from beliefnet.backends.randomness import noise_by_content
from beliefnet.models.batch import Batch
from beliefnet.ranks import Ranks, current_ranks
from beliefnet.tables import kernels
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.intervals import Intervals, at_points
from beliefnet.tables.kinds import Probabilities
from beliefnet.tables.source import CELLS_AT_ONCE, Source
from beliefnet.tables.translation import ALL_KNOWN

ALONE = Ranks()


class Model(Protocol):
    @property
    def backend(self) -> Backend: ...

    @property
    def sizes(self) -> list[int]:
        """The number of units in each layer."""


class Rows:
    """A table's rows as visible states. With `targets`, each comes with what is to be predicted from it."""

    def __init__(self, source: Source, encoding: Encoding, targets: "Rows | None" = None) -> None:
        self.source, self.encoding, self.targets = source, encoding, targets
        self.n_units, self.state_type = encoding.layout.n_units, None  # where the cells themselves are the states
        source.check_finite()
        first, may_stray = encoding.parts[0], not (source.extent.is_within_bits or encoding.extrapolates)
        if may_stray and isinstance(first, Probabilities) and first.strict:
            self._check_range(first.columns)
        if encoding.is_plain and source.extent.is_within_bits and not source.extent.has_missing:
            self.state_type = np.uint8 if source.extent.only_bits else np.float32

    def __len__(self) -> int:
        return len(self.source)

    def take(self, indices: Indices | slice) -> Batch:
        if self.state_type:
            states = self.source.take(indices, self.state_type)
            batch = Batch(states if states.flags.writeable else states.copy())  # or kernels would compile anew
        else:
            batch = self.encoding.encode(self.source.take(indices))
        if self.encoding.is_plain and batch.states.dtype != np.uint8 and not _contents(batch).any():
            batch = Batch(batch.states.astype(np.uint8))
        return Batch(*batch[:2], *self.targets.take(indices)[:2]) if self.targets else batch

    def at(self, indices: Indices) -> "Rows":
        """Some of them, without targets."""
        return Rows(Source(self.source.form, self.source.take(indices)), self.encoding)

    def intervals(self, indices: Indices | slice) -> Intervals:
        return self.encoding.intervals(self.source.take(indices))

    def map(self, model: Model, function: Callable[[Batch], Array], ranks: Ranks = ALONE) -> Array:
        """Apply a function that treats each row on its own, and gives NumPy arrays. Any `ranks` share the rows."""
        return self.map_points(model, lambda batch, _: function(batch), ranks=ranks)

    def map_points(
        self,
        model: Model,
        function: Callable[..., Array],
        n_points: int = 1,
        seed: int = 0,
        ranks: Ranks = ALONE,
        *,
        with_intervals: bool = False,
    ) -> Array:
        """The same, where a row with a wide interval comes as `n_points` consecutive ones, which depend on it alone.

        The function also gets their log-ratios, as from `Intervals.stratified`, and gives one result for each row.
        If asked, the rows' `Intervals` follow those.
        """
        backend, share, results = model.backend, ranks.share(len(self)), None
        size = max(1, backend.cells_at_once // max(model.sizes))
        for first in range(share.start, share.stop, size):
            end = min(first + size, share.stop)
            for places, batch, log_ratios in self._by_width(slice(first, end), n_points, seed):
                extras = [self.intervals(np.arange(first, end)[places])] if with_intervals else []
                block = function(batch.each(backend.array), log_ratios, *extras)
                if results is None:
                    if len(block) == share.stop - share.start:
                        return ranks.join(block)
                    results = np.empty((share.stop - share.start, *block.shape[1:]), block.dtype)
                results[first - share.start : end - share.start][places] = block
        return ranks.join(results)

    def add_log_density(self, values: Array, factor: float = 1.0) -> Array:
        """Add to each row's value, in place, what turns the log-probability of its units into that of its cells."""
        for first, block in () if self.encoding.is_plain else self.source.blocks():
            log_density = self.encoding.row_log_density(block, self.source.extent.has_missing)
            values[first : first + len(block)] += factor * log_density
        return values

    def check_ranks_agree(self) -> None:
        if (ranks := current_ranks()).size > 1:
            ranks.check_same("rows", (len(self), self.source.checksum()))

    def _by_width(self, rows: slice, n_points: int, seed: int) -> Iterator[tuple[Indices | slice, Batch, Floats]]:
        """Part the rows further into those that one point stands for, and blocks of the others' points."""
        intervals = self.intervals(rows) if self.encoding.quantiles and n_points > 1 else None
        for places, batch in self._by_content(self.take(rows)):
            if intervals is None or not (is_wide := intervals.at(places).are_wide.any(axis=1)).any():
                yield places, batch, np.zeros((len(batch.states), 1, 0), np.float32)
                continue
            numbers, wide = np.arange(rows.stop - rows.start)[places], np.flatnonzero(is_wide)
            if not is_wide.all():
                yield numbers[~is_wide], batch.at(~is_wide), np.zeros((len(numbers) - len(wide), 1, 0), np.float32)
            for some in np.array_split(wide, min(len(wide), -(-len(wide) * n_points * self.n_units // CELLS_AT_ONCE))):
                noise = noise_by_content(batch.states[some], seed)
                points, log_ratios = intervals.at(numbers[some]).stratified(n_points, noise)
                yield numbers[some], at_points(batch.at(np.repeat(some, n_points)), points, np), log_ratios

    def _by_content(self, batch: Batch) -> Iterator[tuple[Indices | slice, Batch]]:
        """Part incomplete rows, rows of bits and the others, so that a row takes the same path in any batch."""
        has_gaussians = bool(self.encoding.layout.finest_spreads)
        if batch.states.dtype == np.uint8 or (has_gaussians and batch.known is None):
            yield slice(None), batch
            return
        contents = np.maximum(_contents(batch), kernels.NUMBERS * has_gaussians)
        for content, count in enumerate(np.bincount(contents).tolist()):
            if count:
                places = slice(None) if count == len(contents) else np.flatnonzero(contents == content)
                dtype = np.uint8 if content == kernels.ONLY_BITS else np.float32
                known = batch.known[places] if batch.known is not None and content == kernels.INCOMPLETE else None
                yield places, Batch(batch.states[places].astype(dtype, copy=False), known)

    def _check_range(self, columns: Indices) -> None:
        for first_row, block in self.source.blocks():
            cells = block if self.encoding.is_plain else block[:, columns]
            if len(faults := np.argwhere((cells < 0) | (cells > 1))):
                row, place = faults[0]
                raise ValueError(
                    f"The cell in {self.source.form.name(columns[place])}, row {first_row + row} "
                    f"(counting from 0) holds {cells[row, place]:g}, but Bernoulli units need values in [0, 1]. "
                    'Fit on such values with visible="auto" or "gaussian", or scale them.'
                )


def _contents(batch: Batch) -> Array:
    states, known = batch.states, (ALL_KNOWN if batch.known is None else batch.known).view(np.uint8)
    contents = np.empty(len(states), np.uint8)
    kernels.classify_rows(kernels.job(states)[0], known.size + len(states), states, known, contents)
    return contents
