"""A network's units and links."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from beliefnet.arrays import Array
from beliefnet.estimators.bayes_net import BayesNet
from beliefnet.plots.graphs import draw_graph
from beliefnet.plots.models import Layered, Trained, require
from beliefnet.plots.style import BLUE, GREEN, INK, ORANGE, PALE, axes, room
from beliefnet.wording import plural

UNITS_IN_A_ROW = 8
TEXT_WIDTH, LEAST_PITCH, LARGEST_UNIT = 85, 13, 15  # points

Point = tuple[float, float]


def diagram(model: Trained, ax: Axes | None = None) -> Axes:
    """The units and their links. Blue arrows are directed, orange lines undirected, and green arcs lateral.

    A `BayesNet` shows each weight. If its graph would not be legible on `ax`, it gets a table of them instead.
    """
    require(model, Trained, "diagram")
    return draw_graph(model.weights_, ax) if isinstance(model, BayesNet) else _draw_stack(model, axes(ax))


def _draw_stack(model: Layered, ax: Axes) -> Axes:
    """Across, it is measured in points; upward, in layers. A wide layer shows its first and last units."""
    matrices, network, (width, height) = model.weights_, getattr(model, "network_", None), room(ax)
    sizes, span = [*map(len, matrices), matrices[-1].shape[1]], max(width - TEXT_WIDTH, 5 * LEAST_PITCH)
    n_places = min(int(span / LEAST_PITCH), UNITS_IN_A_ROW + 1, max(sizes))
    shown, places = zip(*(_row(size, n_places) for size in sizes), strict=True)
    xs, diameter = [x * span / n_places for x in places], min(LARGEST_UNIT, 0.75 * span / n_places)

    def link(start: Point, end: Point, colour: str, bend: float = 0) -> None:
        style = {"mutation_scale": 7, "linewidth": 0.6, "alpha": 0.7, "shrinkA": diameter / 2, "shrinkB": diameter / 2}
        head, curve = "-" if colour == ORANGE else "-|>", f"arc3,rad={bend}"
        ax.add_patch(FancyArrowPatch(start, end, arrowstyle=head, color=colour, connectionstyle=curve, **style))

    def note(y: float, text: str, colour: str) -> None:
        ax.text(span / 2 + 2, y, text, color=colour, va="center", fontsize=9, linespacing=1)

    def count(y: float, exists: Array, kind: str, colour: str) -> None:
        text = plural(int(exists.sum()), f"{kind} link")
        note(y, text.replace(" link", "\nlink") if height / len(sizes) > 36 else text, colour)

    for depth, size in enumerate(sizes):
        ax.scatter(xs[depth], [depth] * len(xs[depth]), diameter**2, "white" if depth else PALE, ec=INK, zorder=3)
        if len(xs[depth]) < size:
            ax.text(0, depth, "…", ha="center", va="center")
        role = "visible" if depth == 0 else "output" if network is None and depth == len(matrices) else "hidden"
        n_labels = size - matrices[depth - 1].shape[1] if depth else 0
        note(depth, f"{size - n_labels:,} {role}" + f", {plural(n_labels, 'label')}" * (n_labels > 0), INK)
    for depth, matrix in enumerate(matrices):
        is_directed = network is None or depth < len(network.generative)
        kind, colour = ("directed", BLUE) if is_directed else ("undirected", ORANGE)
        mask = network and network.architecture.mask(depth)
        exists = np.ones(matrix.shape, bool) if mask is None else mask
        drawn = np.pad(exists, [(0, 0), (0, sizes[depth + 1] - matrix.shape[1])])[np.ix_(*shown[depth : depth + 2])]
        for below, above in np.argwhere(drawn):
            start, end = [(xs[depth + 1][above], depth + 1), (xs[depth][below], depth)][:: 1 if network else -1]
            link(start, end, colour)
        count(depth + 0.5, exists, kind, colour)
    limits = {-1: -0.2, 1: len(matrices) + 0.2}
    laterals = getattr(model, "lateral_weights_", None), network and network.parameters().top_lateral
    for depth, side, weights in zip((0, len(matrices)), limits, laterals, strict=True):
        if weights is not None and weights.any():
            limits[side] += side * 0.6
            bend = -side * min(0.6, 1.2 * height / (len(matrices) + 1.6) / span)  # the longest arc must fit
            for parent, child in np.argwhere(weights[np.ix_(shown[depth], shown[depth])]):
                link((xs[depth][parent], depth), (xs[depth][child], depth), GREEN, bend)
            count(depth + side / 2, weights != 0, "lateral", GREEN)
    ax.set(xlim=(-span / 2, span / 2 + TEXT_WIDTH), ylim=list(limits.values()))
    ax.axis("off")
    return ax


def _row(size: int, n_places: int) -> tuple[Array, Array]:
    """The units to show, and their places about 0. Where some are left out, 0 is free for an ellipsis."""
    if size <= n_places:
        return np.arange(size), np.arange(size) - (size - 1) / 2
    half = np.arange((n_places - 1) // 2)
    return np.concat([half, size - len(half) + half]), np.concat([half - len(half), half + 1])
