"""Samples of a network as a table: under what is given, and with missing cells where the data had them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from beliefnet.arrays import Array, Doubles, Mask
from beliefnet.backends.randomness import systematic_picks
from beliefnet.inference import sampling
from beliefnet.inference.missing import Conditional
from beliefnet.inference.temperature import NetworkWalk, count_chains, temper
from beliefnet.limits import check_rows
from beliefnet.models.batch import Batch
from beliefnet.tables import filling
from beliefnet.tables.contradictions import RULED_OUT, check_given, warn_of_guesswork
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.given import Given
from beliefnet.tables.missingness import Missingness
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source

ROWS_AT_ONCE, FIRST_TRIES, MOST_TRIES = 4096, 1024, 2**20
FAIR_SHARE = 1 / 50  # where fewer of the model's rows fit what is given, it is quicker to infer each one
LEAST_SHARE, TRIES_TO_JUDGE = 1e-3, 20_000
REDRAWS = 4  # of implausible rows, which may be all that an untrained model has
FEWEST_PROPOSALS, PARTICLES_FOR_A_PROPOSAL = 1024, 100
TRIES_FOR_A_ROW = 10  # beyond TRIES_TO_JUDGE, in the search for rows whose given cells are present
WEIGHT_TO_JUDGE = 20  # in such rows. With less, a small group that outweighs all others may not have come up yet


def sample(
    conditional: Conditional,
    encoding: Encoding,
    n_rows: int,
    given: Mapping[Any, Any],
    seed: int,
    n_sweeps: int | None,
    means: bool,
    missingness: Missingness | None = None,
    temperature: float = 1.0,
    gaps: bool = True,
) -> Any:
    check_rows(n_rows, encoding.n_columns, are_bits=encoding.is_plain and not means)
    conditions, rng = Given(encoding, given), np.random.default_rng(seed)
    cells, first, keeps_types = None, 0, not means and conditions.fits_types()
    dtype = keeps_types and encoding.only_type
    dtype = dtype and (not (missingness and gaps) or dtype.startswith("float")) and dtype
    sampler = _Sampler(conditional, conditions, rng, seed, n_sweeps, means)
    for block in sampler.rows(n_rows, temperature, missingness, gaps and not means):
        cells = np.empty((n_rows, encoding.n_columns), dtype or block.dtype) if cells is None else cells
        cells[first : (first := first + len(block))] = block
    assert cells is not None
    check_given(conditional, conditions, cells)
    return encoding.table(cells, keep_types=keeps_types)


@dataclass
class _Sampler:
    """Rows are drawn freely and kept if they fit, which is exact. Where few would, each is inferred instead."""

    conditional: Conditional
    given: Given
    rng: np.random.Generator
    seed: int
    n_sweeps: int | None
    means: bool

    def rows(self, n_rows: int, temperature: float, missingness: Missingness | None, gaps: bool) -> Iterator[Array]:
        encoding, kept = self.given.encoding, list(self.given.ranges)
        if missingness and missingness.depends_on_the_row(kept):
            cells, is_missing = self._present(n_rows, temperature, missingness)
            yield np.where(is_missing, np.nan, cells) if gaps else cells
            return
        for cells in self.complete(n_rows, temperature):
            if missingness and gaps:
                cells = np.where(missingness.draw(encoding, cells, kept, self.rng)[0], np.nan, cells)
            yield cells

    def complete(self, n_rows: int, temperature: float) -> Iterator[Array]:
        return self.blocks(n_rows) if temperature == 1 else self.tempered_blocks(n_rows, temperature)

    def _present(self, n_rows: int, temperature: float, missingness: Missingness) -> tuple[Array, Mask]:
        """Rows, and their missing cells, by rejection on the probability that the given cells are present.

        Its bound is the highest such weight so far, so a row passes while its weight over a uniform draw exceeds that.
        If too few pass, they are used again, with new draws in the cells that have no bearing on what is missing.
        """
        encoding, kept, most_tries = (
            self.given.encoding,
            list(self.given.ranges),
            TRIES_TO_JUDGE + TRIES_FOR_A_ROW * n_rows,
        )
        passed: list[tuple[Array, Mask, Doubles]] = []
        n_tried, n_passed, weight, bound = 0, 0, 0.0, -math.inf
        while n_tried < most_tries and (progress := min(n_passed / n_rows, weight / WEIGHT_TO_JUDGE)) < 1:
            size = math.ceil(n_tried * (1.1 / max(progress, 0.1) - 1)) or max(n_rows, 4 * WEIGHT_TO_JUDGE)
            sampler = replace(self, seed=int(self.rng.integers(2**62)))
            for cells in sampler.complete(min(size, most_tries - n_tried), temperature):
                is_missing, log_weights = missingness.draw(encoding, cells, kept, self.rng)
                keys, bound = log_weights + self.rng.exponential(size=len(cells)), max(bound, log_weights.max())
                passed.append((cells[keys >= bound], is_missing[keys >= bound], keys[keys >= bound]))
                n_tried, weight = n_tried + len(cells), weight + np.exp(log_weights).sum()
            n_passed = sum(int(np.count_nonzero(keys >= bound)) for _, _, keys in passed)
        if weight / n_tried < RULED_OUT * missingness.share_present(kept):
            warn_of_guesswork(f"Hardly any such row has a value in each of {self.given.names(kept):.200}")
        cells, is_missing, keys = map(np.concat, zip(*passed, strict=True))
        picks = np.resize(self.rng.permutation(np.flatnonzero(keys >= bound)), n_rows)
        cells, is_free = cells[picks], ~np.isin(np.arange(encoding.n_columns), [*kept, *missingness.causes(encoding)])
        if n_passed < n_rows and is_free.any() and temperature == 1 and not self.means:
            for first in range(n_passed, n_rows, ROWS_AT_ONCE):
                again = cells[first : first + ROWS_AT_ONCE]
                drawn = filling.draws(self.conditional, encoding, np.where(is_free, np.nan, again), self.rng)
                again[:, is_free] = encoding.emptied(drawn)[:, is_free]
        return cells, is_missing[picks]

    def blocks(self, n_rows: int) -> Iterator[Array]:
        given, network = self.given, self.conditional.network
        # The chains of a large RBM can hold cells fixed.
        held = np.where(given.is_wide, np.nan, given.values)
        can_hold = not (network.generative or self.conditional.lists) and np.isnan(held).any()
        held = held if can_hold else np.full_like(held, np.nan)
        checked = [column for column in given.ranges if np.isnan(held[0, column])]
        if self.means and given.unaimed:
            raise ValueError(f'With means, a range needs visible="quantile", unlike {given.names(given.unaimed)}.')
        infers = bool(checked) and (self.means or (given.has_points and not can_hold))
        n_left, n_tried, n_fit = n_rows, 0, 0
        for attempt in count():
            tested, share = given.unaimed if infers else checked, (n_fit + 1) / (n_tried + 1)
            size = min(max(math.ceil(1.1 * n_left / share), FIRST_TRIES), MOST_TRIES) if n_tried else FIRST_TRIES
            size = size if tested else n_left
            for cells in self._inferred(size) if infers else self._free(size, held, self.seed + 2 * attempt):
                n_tried, cells = n_tried + len(cells), cells[given.holds(cells, tested)] if tested else cells
                n_fit += len(cells)
                cells = self._plausible(cells) if attempt < REDRAWS else cells
                if len(cells := cells[:n_left]):
                    yield cells
                if not (n_left := n_left - len(cells)):
                    return
            if not infers and n_fit < FAIR_SHARE * n_tried and checked != given.unaimed:
                infers, n_tried, n_fit = True, 0, 0
            elif n_tried >= TRIES_TO_JUDGE and n_fit < LEAST_SHARE * n_tried:
                raise ValueError(
                    f"Only {n_fit} of {n_tried:,} rows fell in the range given for {given.names(given.unaimed)}. "
                    'Widen it, or fit with visible="quantile" there, which can aim at any range.'
                )

    def tempered_blocks(self, n_rows: int, temperature: float) -> Iterator[Array]:
        """Chains hold the cells that have one exact value, and refuse any move out of the other given ranges."""
        given, network, encoding = self.given, self.conditional.network, self.given.encoding
        backend, held = network.backend, np.isfinite(given.values[0]) & ~given.is_wide
        walk = NetworkWalk(self.conditional, held[encoding.cell_columns], self.seed)
        checked, plain = [column for column in given.ranges if not held[column]], replace(self, means=False)

        def values(states: Array) -> Array:
            return backend.numpy(network.units.unscaled(states))

        def allows(states: Array) -> Array:
            return given.holds(encoding.draw(values(states), self.rng), checked)

        while n_rows > 0:
            starts = replace(plain, seed=int(self.rng.integers(2**63))).blocks(count_chains(n_rows, network.sizes[0]))
            rows = Rows(Source(encoding.form, np.concat(list(starts))), encoding).take(slice(None))
            states = network.units.observe(backend.array(rows.states), walk.noise)
            states = temper(walk, states, temperature, allows if checked else None)[:n_rows]
            cells = drawn = encoding.emptied(encoding.draw(values(states), self.rng))
            if self.means:
                hidden = network.upward[0].draw(states, walk.noise)
                cells = self._cells(values(network.downward[0].mean_beside(hidden, states)))
            cells = cells.astype(float) if given.ranges else cells
            for column, ranges in given.ranges.items():  # a bin may reach beyond its range
                cells[:, column] = np.clip(drawn[:, column], ranges.min(), ranges.max())
            n_rows -= len(cells)
            yield cells

    def _free(self, n_rows: int, held: Doubles, seed: int) -> Iterator[Array]:
        network, mixture = self.conditional.network, self.conditional.mixture
        row = None if np.isnan(held).all() else self._checked(held).each(network.backend.array)
        for states in sampling.sample(network, mixture, n_rows, seed, self.n_sweeps, means=self.means, given=row):
            yield self._cells(states) if row is None else np.where(np.isnan(held), self._cells(states), held)

    def _inferred(self, n_rows: int) -> Iterator[Array]:
        """The given cells are picked among proposals by their likelihood, and the others are drawn given those."""
        conditional, given, backend = self.conditional, self.given, self.conditional.backend
        self._checked(given.values)
        has_choice = given.is_wide.any() or len(given.ranges) > np.isfinite(given.values).sum() + len(given.unaimed)
        for first in range(0, n_rows, ROWS_AT_ONCE):
            size = min(ROWS_AT_ONCE, n_rows - first)
            cells, batch, log_weights = given.proposals(max(2 * size, FEWEST_PROPOSALS) if has_choice else 1, self.rng)
            if has_choice:  # equal proposals, such as those of a list of labels, are scored once, and so more closely
                _, firsts, which = np.unique(batch.states, axis=0, return_index=True, return_inverse=True)
                n_particles = PARTICLES_FOR_A_PROPOSAL * min(len(which) // len(firsts), 50)
                log_weights += conditional.log_weights(batch.at(firsts).each(backend.array), n_particles)[which.ravel()]
            picks = self.rng.permutation(systematic_picks(log_weights, self.rng, size))
            rows = batch.at(picks)
            states = (
                rows.states
                if rows.known is None
                else conditional.draws(rows.each(backend.array), self.rng, means=self.means)
            )
            yield np.where(np.isnan(cells[picks]), self._cells(states), cells[picks])

    def _plausible(self, cells: Array) -> Array:
        """A rare hidden state can have a huge spread, which a map's tail would turn into an absurd number.

        But one that is given may lie anywhere, and take the others with it.
        """
        if (quantiles := self.given.encoding.quantiles) is None or self.given.implausible_columns():
            return cells
        least, most = quantiles.plausible_range()
        return cells[~np.any((cells[:, quantiles.columns] < least) | (cells[:, quantiles.columns] > most), axis=1)]

    def _cells(self, states: Array) -> Array:
        encoding = self.given.encoding
        return encoding.emptied(encoding.expect(states) if self.means else encoding.draw(states, self.rng))

    def _checked(self, row: Doubles) -> Batch:
        return Rows(Source(self.given.encoding.form, row), self.given.encoding).take(slice(1))
