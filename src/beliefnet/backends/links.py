"""What a back end may do in one pass for a layer whose cells depend on each other. `models` has the array code."""

from typing import Any, NamedTuple, Protocol, TypeGuard

from beliefnet.arrays import Array, Doubles, Floats, Indices, Mask, States


class Turns(NamedTuple):
    """The order in which discrete cells are drawn, and the fields that each then adds to."""

    edges: Indices  # as in `Cells`
    order: Indices  # of the cells
    starts: Indices  # unit u adds to children[starts[u] : starts[u + 1]]
    children: Indices


class SpreadCells(NamedTuple):
    """A layer whose field ends in one more entry u for each Gaussian, whose variance is floor + exp(gain * u)."""

    edges: Indices  # as in `Cells`
    floors: Floats
    gain: float
    farthest: float  # the exponent is held within this of zero


class Clues(NamedTuple):
    """What is known of the rows that are being drawn."""

    rows: States
    known: Mask
    tilts: Floats | None = None  # what the known cells say of the others, as a field
    leans: Floats | None = None  # for each draw, a column: 1 if it follows the tilts, and 0 if not


class FusesLinks(Protocol):
    def draw_in_turn(
        self, turns: Turns, weights: Any, bias: Floats, field: Array, chances: Floats | None, clues: Clues | None
    ) -> tuple[States, Floats, Doubles]:
        """See `Links.in_turn`."""

    def compare_spread(self, cells: SpreadCells, field: Array, states: States, *, slopes: bool) -> tuple[Array, Array]:
        """The log-probabilities, less the Gaussians' constants, and their slopes if those are wanted."""

    def compare_options(
        self, cells: SpreadCells, weights: Any, field: Array, states: States, wanted: Mask | None, counted: Mask | None
    ) -> Floats:
        """See `LinkedLayer.messages`."""


def fuses_links(backend: object) -> TypeGuard[FusesLinks]:
    return hasattr(backend, "draw_in_turn")
