"""Named units and the weights of their links: as a graph where that is legible, and otherwise as a table."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from beliefnet.arrays import Doubles
from beliefnet.plots.labels import fonts, legible, name_ticks
from beliefnet.plots.style import BLUE, INK, SMALL, axes, letters_in, lines_in, room

MOST_LINKS, MOST_UNITS = 80, 80  # no eye follows more, and the layout's time grows fast
FONT_SIZE, MARGIN = 10, 4  # points
LEAST_SCALE = 0.6  # of a graph in `room`, which a layout engine then widens by about a quarter
LARGEST_FIGURE = 16  # inches
WAYS = ("TB", 0.12), ("LR", 0.04)  # downward or to the right, each with the inches between the nodes of a level

Weights = Mapping[Any, Mapping[Any, float]]  # weights[child][parent]


class Box(NamedTuple):
    text: str
    centre: Doubles
    size: Doubles


class Drawing(NamedTuple):
    """In points. A link is two curves, to its weight and on from it, each as the control points of cubics."""

    size: Doubles
    units: list[Box]
    weights: list[Box]
    curves: list[tuple[Doubles, Doubles]]


class ScaledText(Text):
    """Its size is in the data's units, so that it stays in its box whatever becomes of the axes."""

    def draw(self, renderer: Any) -> None:
        self.set_fontsize(FONT_SIZE * room(self.axes)[0] / np.ptp(self.axes.get_xlim()))
        super().draw(renderer)


def draw_graph(weights: Weights, ax: Axes | None) -> Axes:
    is_small = len(weights) <= MOST_UNITS and sum(map(len, weights.values())) <= MOST_LINKS
    drawings = [_lay_out(weights, *x) for x in WAYS] if is_small and find_spec("pygraphviz") else []
    sizes = (drawing.size / 72 for drawing in drawings if drawing.size.max() <= 72 * LARGEST_FIGURE)
    needed = min(sizes, key=max, default=np.full(2, 2 + len(weights) / 5))
    ax = axes(ax, tuple(np.clip(needed + 0.5, (4, 3), LARGEST_FIGURE)))
    scales = [min(1, *room(ax) / drawing.size) for drawing in drawings]
    if max(scales, default=0) >= LEAST_SCALE:
        _draw(ax, drawings[int(np.argmax(scales))], max(scales))
    else:
        _draw_table(ax, weights)
    return ax


def _signed(weight: float) -> str:
    return f"{weight:+.1f}".replace("-", "\N{MINUS SIGN}")


def _lay_out(weights: Weights, direction: str, gap: float) -> Drawing:
    """By Graphviz. A weight is a node too, so that nothing crosses it. Graphviz sees only sizes, and no text."""
    from pygraphviz import AGraph

    numbers = {name: number for number, name in enumerate(weights)}
    links = [(numbers[parent], numbers[child], x) for child in weights for parent, x in weights[child].items()]
    texts = [*legible(weights), *(_signed(weight) for *_, weight in links)]
    font = FontProperties(family=fonts(texts), size=FONT_SIZE)
    graph = AGraph(directed=True, rankdir=direction, nodesep=gap, ranksep=0.2)
    graph.node_attr.update(label="", shape="box", fixedsize=True)
    graph.edge_attr.update(dir="none")
    sizes = np.array([(text_to_path.get_text_width_height_descent(x, font, False)[0], FONT_SIZE) for x in texts])
    sizes += 2, 2 + MARGIN  # all are as high, so that a row of weights lines up with its units
    sizes[: len(numbers), 0] += 2 * MARGIN
    for number, (width, height) in enumerate(sizes / 72):
        graph.add_node(number, width=width, height=height)
    paths = [[(parent, k), (k, child)] for k, (parent, child, _) in enumerate(links, len(numbers))]
    graph.add_edges_from(edge for path in paths for edge in path)
    graph.layout("dot")

    def points(text: str) -> Doubles:
        return np.array(text.replace(",", " ").split(), float).reshape(-1, 2)

    boxes = [Box(text, points(graph.get_node(k).attr["pos"])[0], sizes[k]) for k, text in enumerate(texts)]
    curves = [(points(graph.get_edge(*a).attr["pos"]), points(graph.get_edge(*b).attr["pos"])) for a, b in paths]
    return Drawing(points(graph.graph_attr["bb"])[1] + MARGIN, boxes[: len(numbers)], boxes[len(numbers) :], curves)


def _draw(ax: Axes, drawing: Drawing, scale: float) -> None:
    for halves in drawing.curves:
        for points, head in zip(halves, ("-", "-|>"), strict=True):
            path = Path(points, [Path.MOVETO, *[Path.CURVE4] * (len(points) - 1)])
            ax.add_patch(FancyArrowPatch(path=path, arrowstyle=head, mutation_scale=9 * scale, color=BLUE))
    for _, centre, size in drawing.units:
        ax.add_patch(FancyBboxPatch(centre - size / 2, *size, "round,pad=0,rounding_size=4", fc="white", ec=INK))
    for boxes, colour in (drawing.units, INK), (drawing.weights, BLUE):
        for text, centre, _ in boxes:
            style = {"ha": "center", "va": "center_baseline", "fontfamily": fonts(text), "in_layout": False}
            ax.add_artist(ScaledText(*centre, text, color=colour, **style))
    middle, half = (drawing.size - MARGIN) / 2, np.array(room(ax)) / scale / 2
    xlim, ylim = np.column_stack([middle - half, middle + half])
    ax.set(xlim=xlim, ylim=ylim, aspect="equal")
    ax.axis("off")


def _draw_table(ax: Axes, weights: Weights) -> None:
    """A row for each child, and a column for each parent. Where their names do not all fit, every nth one is given."""
    linked = {parent for parents in weights.values() for parent in parents}
    order = list(TopologicalSorter(weights).static_order())
    parents = [name for name in order if name in linked] or order
    children = [name for name in order if weights[name] or name not in linked]
    matrix = np.array([[weights[child].get(parent, np.nan) for parent in parents] for child in children])
    reach, (width, height) = np.nanmax(np.abs(matrix), initial=0) or 1, room(ax)
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="weight (grey: no link)")
    for axis, names, along, across in (ax.xaxis, parents, width, height), (ax.yaxis, children, height, width):
        places = range(0, len(names), -(-len(names) // lines_in(0.75 * along)))
        style = {"fontsize": SMALL, "rotation": 90 * (axis is ax.xaxis)}
        name_ticks(axis, places, names[:: places.step], letters_in(0.3 * across), **style)
    ax.set(xlabel="parent", ylabel="child", facecolor="0.8")
