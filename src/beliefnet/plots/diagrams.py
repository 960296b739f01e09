"""A network's units and links."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch

from beliefnet.estimators.bayes_net import BayesNet
from beliefnet.plots.models import Layered, Trained
from beliefnet.plots.style import BLUE, INK, ORANGE, PALE, axes, plain

UNITS_IN_A_ROW = 8

Point = tuple[float, float]


def diagram(model: Trained, ax: Axes | None = None) -> Axes:
    """The units and their links. Blue arrows are directed, and orange lines undirected."""
    ax = axes(ax)
    ax.axis("off")
    if isinstance(model, BayesNet):
        _draw_graph(ax, model)
    else:
        _draw_stack(ax, model)
    return ax


def _link(ax: Axes, start: Point, end: Point, *, directed: bool, margin: float, **style: object) -> None:
    style = {"color": BLUE if directed else ORANGE, "mutation_scale": 8, "linewidth": 0.6} | style
    ax.add_patch(
        FancyArrowPatch(start, end, arrowstyle="-|>" if directed else "-", shrinkA=margin, shrinkB=margin, **style)
    )


def _draw_stack(ax: Axes, model: Layered) -> None:
    matrices, network = model.weights_, getattr(model, "network_", None)
    sizes = [len(matrices[0]), *(matrix.shape[1] for matrix in matrices)]
    places = [np.arange(shown := min(size, UNITS_IN_A_ROW)) - (shown - 1) / 2 for size in sizes]
    edge = UNITS_IN_A_ROW / 2
    for depth, (size, xs) in enumerate(zip(sizes, places, strict=True)):
        ax.scatter(xs, [depth] * len(xs), 230, "white" if depth else PALE, edgecolors=INK, zorder=3)
        role = "visible" if depth == 0 else "output" if network is None and depth == len(matrices) else "hidden"
        ax.text(-edge - 0.2, depth, f"{size:,} {role}", ha="right", va="center")
        ax.text(edge - 0.1, depth, "…" * (size > UNITS_IN_A_ROW), va="center")
    for depth, matrix in enumerate(matrices):
        directed = network is None or depth < len(network.generative)
        mask = network and network.architecture.mask(depth)
        exists = np.ones(matrix.shape, bool) if mask is None else mask
        for below, above in np.argwhere(exists[: len(places[depth]), : len(places[depth + 1])]):
            ends = (places[depth + 1][above], depth + 1), (places[depth][below], depth)
            _link(ax, *ends[:: 1 if network else -1], directed=directed, margin=8, alpha=0.7)
        text = f"{exists.sum():,} {'directed' if directed else 'undirected'} links"
        ax.text(edge + 0.2, depth + 0.5, text, color=BLUE if directed else ORANGE, va="center")
    ax.set(xlim=(-edge - 2.6, edge + 4.2), ylim=(-0.3, len(matrices) + 0.3))


def _draw_graph(ax: Axes, net: BayesNet) -> None:
    """Draw a Bayesian network level by level. A link that skips a level bends around it."""
    levels, names, places = net.graph_.levels, net.units_, dict[str, tuple[float, int]]()
    for depth, level in enumerate(levels):
        aside = 0.5 * (depth % 2) * (len(level) == 1 < len(levels) - depth)
        places |= {names[unit]: (number - (len(level) - 1) / 2 + aside, -depth) for number, unit in enumerate(level)}
    box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": INK}
    for child, parents in net.weights_.items():
        ax.text(*places[child], plain(child), ha="center", va="center", bbox=box, zorder=3)
        for parent, weight in parents.items():
            (x0, y0), (x1, y1) = places[parent], places[child]
            bend = "arc3,rad=0.15" if y0 - y1 > 1 else "arc3"
            _link(
                ax, (x0, y0), (x1, y1), directed=True, margin=18, linewidth=1.3, mutation_scale=14, connectionstyle=bend
            )
            middle = (x0 + x1) / 2, (y0 + y1) / 2
            ax.text(*middle, f"{weight:+.1f}", color=BLUE, ha="center", va="center", backgroundcolor="white")
    reach = max(map(len, levels)) / 2 + 0.3
    ax.set(xlim=(-reach, reach + 0.2), ylim=(0.7 - len(levels), 0.3))
