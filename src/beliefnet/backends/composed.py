"""Primitives as array code on top of the others, for back ends that have no kernel for them."""

from typing import Any

from beliefnet.backends.primitives import CERTAIN, Array, Field, stretch


class Composed:
    def where(self: Any, known: Array, kept: Array, others: Array) -> Array:
        n_rows = max(len(known), len(kept), len(others))
        return self.xp.where(*(x if len(x) == 1 else stretch(self.xp, x, n_rows) for x in (known, kept, others)))

    def totals(self: Any, states: Array) -> Array:
        return states.sum(axis=0, dtype=self.xp.float64)

    def softplus_sums(self: Any, field: Array, shifts: Array, scales: Array) -> Array:
        return self.xp.stack([self.softplus_sum(field + scales[:, k, None] * x) for k, x in enumerate(shifts)], axis=1)

    def total_without(self: Any, log_weights: Array, terms: Array) -> Array:
        exponents = log_weights[:, :, None] - terms.reshape(*log_weights.shape, -1)
        largest = self.xp.amax(exponents, axis=1)
        return largest + self.xp.log(self.xp.exp(exponents - largest[:, None]).sum(axis=1))

    def _without_gaps(self: Any, field: Field, states: Array, known: Array | None) -> tuple[Field, Array]:
        """A unit that is off, and certain to be, adds nothing."""
        if known is None:
            return field, states
        field, full_like = self.values(field), self.xp.full_like
        return self.where(known, field, full_like(field[:1], -CERTAIN)), self.where(
            known, states, full_like(states[:1], 0)
        )
