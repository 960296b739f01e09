"""The rows of one call to fit, on their way to the back end."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, NamedTuple, Self

import numpy as np

from beliefnet.backends import backend_for
from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Noise
from beliefnet.backends.randomness import mix, systematic_picks
from beliefnet.caching import cached
from beliefnet.models.batch import Batch
from beliefnet.models.units.layout import Layout
from beliefnet.tables import intake
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.intervals import Intervals, at_points, few_at_a_time
from beliefnet.tables.rows import Rows
from beliefnet.wording import plural

CELLS_AT_ONCE, MOST_CELLS_TO_KEEP = 2**21, 2**26
MOST_ROWS_TO_PERMUTE = 2**18
GOLDEN_SHARE = (5**0.5 - 1) / 2  # strides of this share spread each batch most evenly over the table


class Strides:
    """An order that takes no memory: long, equal strides that wrap around, and meet every row once."""

    def __init__(self, n_rows: int, n_picks: int, rng: np.random.Generator) -> None:
        self.n_rows, self.n_picks, self.first = n_rows, n_picks, int(rng.integers(n_rows))
        nominal = int(n_rows * (GOLDEN_SHARE + rng.uniform(-1e-4, 1e-4)))
        self.stride = next(stride for stride in count(nominal) if math.gcd(stride, n_rows) == 1)

    def __getitem__(self, picks: slice) -> Array:
        start, stop, _ = picks.indices(self.n_picks)
        return ((self.first + start * self.stride) % self.n_rows + np.arange(stop - start) * self.stride) % self.n_rows


class Loader:
    """Keeps the rows at hand if the back end has room, unless they serve only `once`, and otherwise fetches them.

    A row's weight is how often it is drawn. So a row of weight zero is left out, which is how rows are held out.
    """

    def __init__(self, backend: Backend, rows: Rows, weights: Array | None = None, *, once: bool = False) -> None:
        self.backend, self.rows, self.weights, self.once = backend, rows, weights, once
        self._counted = np.flatnonzero([] if weights is None else weights)
        self.n_rows = len(rows) if weights is None else len(self._counted)

    @classmethod
    def from_table(cls, X: Any, *, visible: Any = "auto", device: str = "cpu") -> Self:
        """A loader of any table that an estimator takes, with the units that it would choose."""
        cells = intake.read(X)
        return cls(backend_for(device), Rows(cells, choose_encoding(cells, visible)))

    def with_table(self, X: Any) -> "Loader":
        """A loader of other rows, such as those for validation, with the units, labels and scales of these."""
        encoding = self.rows.encoding
        names = None if intake.library_of(X) == "numpy" else list(X.columns)
        is_in_order = not (names and encoding.form.names) or names == encoding.form.names
        if not is_in_order or (cells := intake.read(X, encoding.form)).n_columns != encoding.n_columns:
            raise ValueError(
                f"X must have the {plural(encoding.n_columns, 'column')} of the first table, in the same order."
            )
        return Loader(self.backend, Rows(cells, encoding))

    @property
    def layout(self) -> Layout:
        """The visible units that the columns became, for an `Architecture`."""
        return self.rows.encoding.layout

    @property
    def row_weights(self) -> Array:
        """The weight of every row, which is 1 if none were given."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights

    @property
    def labels(self) -> Array:
        """The rows' class numbers, with shape (n_rows, n_outputs)."""
        assert self.rows.targets is not None
        return self.rows.targets.source.parts[0]

    def weighted(self, weights: Array | None) -> "Loader":
        """The same rows under other weights."""
        return Loader(self.backend, self.rows, weights)

    def batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        """The batches of one epoch, in random order."""
        order = self.epochs(rng, self.n_rows, 1)
        noise = Noise(rng.integers(2**64, size=1, dtype=np.uint64)) if self._has_intervals else None
        return (self.take(order[first : first + batch_size], noise) for first in range(0, self.n_rows, batch_size))

    def shuffled(self, rng: np.random.Generator, n_picks: int) -> Array:
        """Row numbers in random order. Each comes as often as its weight asks, to within one."""
        if self.weights is None and n_picks <= self.n_rows:
            return rng.choice(self.n_rows, n_picks, replace=False)
        return self.epochs(rng, n_picks, 1)[:]

    def epochs(self, rng: np.random.Generator, n_picks: int, n_epochs: int) -> "Array | Strides":
        """Several such orders, one after the other, to take slices of."""
        if self.weights is None and self.n_rows > MOST_ROWS_TO_PERMUTE:
            return Strides(self.n_rows, n_picks * n_epochs, rng)
        return np.concat([np.empty(0, int), *(self._permuted(rng, n_picks) for _ in range(n_epochs))])

    def _permuted(self, rng: np.random.Generator, n_picks: int) -> Array:
        if self.weights is None:
            return np.resize(rng.permutation(self.n_rows), n_picks)
        order = rng.permutation(self._counted)
        return rng.permutation(order[systematic_picks(np.log(self.weights[order]), rng, n_picks)])

    def spaced(self, most: int) -> Array:
        """The numbers of evenly spaced rows."""
        places = np.arange(min(most, self.n_rows)) * self.n_rows // min(most, self.n_rows)
        return places if self.weights is None else self._counted[places]

    def take(self, indices: Array, noise: Noise | None = None) -> Batch:
        """With a point drawn in each cell that is an interval. Without `noise`, a row always has the same."""
        batch = self._take(indices)
        if not self._has_intervals:
            return batch
        for rows in few_at_a_time(len(indices), self.rows.n_units):
            some = np.asarray(indices[rows])
            intervals = self.rows.intervals(some) if self.once or not self._intervals else self._intervals.at(some)
            points = intervals.draw(noise or Noise(mix(some.astype(np.uint64))))
            at_points(batch.at(rows), self.backend.array(points), self.backend.xp)
        return batch

    def _take(self, indices: Array) -> Batch:
        if self.once or self._resident is None:
            return self.rows.take(indices).each(self.backend.array)
        if self.backend.xp is np:  # several times as fast as indexing, for narrow rows
            return self._resident.each(lambda rows: rows.take(indices, axis=0))
        return self._resident.at(self.backend.array(indices))

    def targets_of(self, indices: Array) -> Array:
        """As a NumPy array."""
        assert self.rows.targets is not None
        return self.rows.targets.take(indices).states

    def blocks(self, indices: Array, function: Callable[[Batch], Array]) -> list[Array]:
        """A function of these rows, a block at a time, as NumPy arrays."""
        size = max(1, min(1024, CELLS_AT_ONCE // self.rows.n_units))
        parts = (indices[first : first + size] for first in range(0, len(indices), size))
        return [self.backend.numpy(function(self.take(part))) for part in parts]

    @property
    def _has_intervals(self) -> bool:
        """A predictor learns from the intervals' means, since it predicts from them."""
        return self.rows.encoding.quantiles is not None and self.rows.targets is None

    @cached
    def _intervals(self) -> Intervals | None:
        """They stay in the host's memory, which no back end's room speaks of."""
        if self._resident is None or len(self.rows) * self.rows.n_units > MOST_CELLS_TO_KEEP:
            return None
        blocks = (self.rows.encoding.intervals(block).ends for _, block in self.rows.source.blocks())
        return Intervals(np.concat(list(blocks), axis=1))

    @cached
    def _resident(self) -> Batch | None:
        size, blocks, xp = max(1, CELLS_AT_ONCE // self.rows.n_units), [], self.backend.xp
        room = self.backend.room() / len(self.rows)
        for first in range(0, len(self.rows), size):
            block = self.rows.take(slice(first, first + size))
            if sum(array[0].nbytes for array in block if array is not None) > room:
                return None
            blocks.append(block.each(self.backend.array))

        def joined(values: list[Any], known: list[Any]) -> list[Any]:
            if any(part is not None for part in known):
                pairs = zip(values, known, strict=True)
                return [xp.concat(values), xp.concat([part == part if mask is None else mask for part, mask in pairs])]
            return [None if values[0] is None else xp.concat(values), None]

        states, known, targets, known_targets = map(list, zip(*blocks, strict=True))
        return blocks[0] if len(blocks) == 1 else Batch(*joined(states, known), *joined(targets, known_targets))


class Data(NamedTuple):
    """What a fit trains on, and what it only watches."""

    training: Loader
    validation: Loader | None = None

    def selection(self) -> dict[str, Any]:
        """Which of the fit's rows these are, for the key of a checkpoint's entry."""
        return {name: loader and [loader.n_rows, loader.weights] for name, loader in self._asdict().items()}
