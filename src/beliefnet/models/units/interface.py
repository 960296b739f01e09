"""What every algorithm may ask of a layer's units.

Each type is an exponential family: log p(s | field) = s . field + log_base(s) - log_normalizer(field).
Results have one value, or one row, for each row. Cells that are not `known` are summed out.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

from beliefnet.backends.interface import Backend
from beliefnet.backends.primitives import Array, Field, Noise, stretch

Whitening: TypeAlias = tuple[Array, Array]  # NumPy's centre and upper triangle, for (values - centre) @ triangle


@dataclass
class Units(ABC):
    """Units of any kind, such as those of a table's columns. A cell is one unit, or one group of one-hot units."""

    backend: Backend
    are_bits: ClassVar[bool] = False  # each is 0 or 1, whatever the others are, so that their states can be listed
    is_replayable: ClassVar[bool] = True  # it never reads a value back; a type from elsewhere must say so itself

    def __init_subclass__(cls) -> None:
        cls.is_replayable = vars(cls).get("is_replayable", cls.__module__.startswith("beliefnet."))

    @abstractmethod
    def mean(self, field: Field) -> Array:
        """Of each unit."""

    @abstractmethod
    def draw(self, field: Field, noise: Noise) -> Array:
        """A state for each row of the field."""

    @abstractmethod
    def log_normalizer(self, field: Field) -> Array:
        """log sum_s exp(s . field + log_base(s)), as float64."""

    @abstractmethod
    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        """The log-probability of the states, and its slope in the field."""

    @abstractmethod
    def by_cell(self, field: Field, states: Array) -> Array:
        """The log-probability of each cell, for each row of the field."""

    @abstractmethod
    def field_for(self, means: Array, n_rows: int) -> Array:
        """The field of independent units with these means over `n_rows` rows, smoothed. Both are NumPy's."""

    def log_base(self, states: Array) -> Array | float:
        """The part of the log-probability that no field changes."""
        return 0.0

    def log_probability(self, field: Field, states: Array, known: Array | None = None) -> Array:
        return self.compare(field, states, known)[0]

    def errors(self, field: Field, states: Array, known: Array | None = None) -> Array:
        """The states less their means."""
        return self.compare(field, states, known)[1]

    def draw_particles(self, field: Field, noise: Noise, n_particles: int) -> Array:
        """That many consecutive draws for each row."""
        return self.draw(stretch(self.backend.xp, self.backend.values(field), len(field) * n_particles), noise)

    def observe(self, rows: Array, noise: Noise) -> Array:
        """States for rows of data, in which a fraction of a bit is the probability of a one."""
        return self.scaled(rows)

    def clamp(self, known: Array, kept: Array, others: Array) -> Array:
        """States with the `known` values of `kept`. Where `others` are means or draws, they are so given those."""
        return self.backend.where(known, kept, others)

    def blanked(self, known: Array, states: Array, usual: Array) -> Array:
        """States that say nothing of the missing cells, which have their means in the `usual` rows of data."""
        return self.backend.where(known, states, self.scaled(usual))

    # A type may learn a scale for each unit: its state is then its value times exp(log_scale).

    @property
    def log_scale(self) -> Array | None:
        return None

    @property
    def whitening(self) -> Whitening | None:
        """What its Gaussians' values go through before that."""
        return None

    def scaled(self, rows: Array) -> Array:
        """States for rows of data, with any fractions left as they are."""
        return rows

    def unscaled(self, states: Array) -> Array:
        """The inverse of `scaled`."""
        return states

    def scale_step(self, states: Array, errors: Array, known: Array | None, row_weights: Array | float) -> Array:
        """The slope of the log-likelihood in `log_scale`, over its curvature."""
        raise NotImplementedError

    def rescale(self, step: Array) -> None:
        """Add to `log_scale`, in place."""
        raise NotImplementedError

    def _by_particle(self, field: Field, states: Array, known: Array | None) -> tuple[Array, Array, Array | None]:
        """The three with a row for each particle, and the states zero in the missing cells."""
        xp, n_rows = self.backend.xp, max(len(field), len(states))
        values, states = stretch(xp, self.backend.values(field), n_rows), stretch(xp, states, n_rows)
        if known is None:
            return values, states, None
        known = stretch(xp, known, n_rows)
        return values, states * known, known

    def _total(self, terms: Array) -> Array:
        return terms.sum(axis=1, dtype=self.backend.xp.float64)


class ScalarUnits(Units):
    """Units that are one number each, and so can be hidden.

    A new type writes `mean`, `draw`, `field_for` and `log_normalizer_by_unit`, and `log_base_by_unit` unless that is 0.
    """

    is_bounded: ClassVar[bool] = True  # an RBM with unbounded units on both sides may have no finite Z
    starting_bias: ClassVar[float] = 0.0  # of a hidden unit

    @abstractmethod
    def log_normalizer_by_unit(self, field: Array) -> Array:
        """In the shape of the field. Its slope is the mean."""

    def log_base_by_unit(self, states: Array) -> Array:
        """In the shape of the states."""
        return 0 * states

    def log_normalizer(self, field: Field) -> Array:
        return self._total(self.log_normalizer_by_unit(self.backend.values(field)))

    def log_base(self, states: Array) -> Array | float:
        return self._total(self.log_base_by_unit(states))

    def by_cell(self, field: Field, states: Array) -> Array:
        values, states, _ = self._by_particle(field, states, None)
        return states * values + self.log_base_by_unit(states) - self.log_normalizer_by_unit(values)

    def compare(self, field: Field, states: Array, known: Array | None = None) -> tuple[Array, Array]:
        values, states, known = self._by_particle(field, states, known)
        terms, errors = self.by_cell(values, states), states - self.mean(values)
        return (self._total(terms), errors) if known is None else (self._total(terms * known), errors * known)

    # A type may learn a `shape` for the units on top of an RBM: so many numbers for each, which begin at zero.

    n_shape_parameters: ClassVar[int] = 0
    shape: Array | None = None

    def shaped(self, shape: Array) -> Self:
        """Units like these, with a copy of NumPy's (n_shape_parameters, n_units)."""
        return self

    def shape_step(self, data_field: Array, model_field: Array) -> Array:
        """Along the slope of the log-likelihood in `shape`, given the fields of some rows and of the chains."""
        raise NotImplementedError

    def reshape(self, shape: Array) -> None:
        """Change `shape` in place."""
        raise NotImplementedError

    # What follows is done so often to hidden units that a type may have a kernel for it.

    def draw_scored(self, field: Field, noise: Noise, n_particles: int) -> tuple[Array, Array]:
        """`draw_particles`, and their `log_probability`."""
        states = self.draw_particles(field, noise, n_particles)
        return states, self.log_probability(field, states)

    def draw_into(self, states: Array, field: Field, noise: Noise) -> Array:
        """Overwrite the result of an earlier `draw` with a new one, and return the means."""
        self.backend.xp.asarray(states)[...] = self.draw(field, noise)
        return self.mean(field)

    def shifted_log_normalizers(self, field: Array, shifts: Array, scales: Array) -> Array:
        """At [r, k], the log-normaliser of field[r] + scales[r, k] * shifts[k]."""
        shifted = (field + scales[:, k, None] * shift for k, shift in enumerate(shifts))
        return self.backend.xp.stack([self.log_normalizer(each) for each in shifted], axis=1)
