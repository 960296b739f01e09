"""The explorer's own small pictures."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.special import expit

from beliefnet.arrays import Array
from beliefnet.plots.images import mosaic
from beliefnet.plots.style import BLUE, GREY, ORANGE, axes, legend_above


def bars(heights: Mapping[str, float], label: str, top: float, ax: Axes) -> None:
    """Each with its figure."""
    axes(ax).bar_label(ax.bar(list(heights), list(heights.values()), color=[GREY, BLUE, ORANGE]), fmt="%.2f")
    ax.set(ylabel=label, xlim=(-0.6, 2.6), ylim=(0, top))


def side_by_side(names: Sequence[str], probabilities: Mapping[str, Array], label: str, top: float, ax: Axes) -> None:
    """Two distributions over the same states. The scale is fixed, so that only the bars move with a slider."""
    for (name, heights), shift, colour in zip(probabilities.items(), (-0.2, 0.2), (GREY, BLUE), strict=True):
        axes(ax).bar(np.arange(len(heights)) + shift, heights, 0.4, color=colour, label=name)
    ax.set_xticks(range(len(names)), names, fontsize=9)
    ax.set(xlabel=label, ylabel="probability", ylim=(0, top))
    legend_above(ax)


def sigmoid(inputs: Mapping[str, float], ax: Axes) -> None:
    """The curve, with a mark for each of three total inputs."""
    span = np.linspace(-8, 23, 125)
    axes(ax).plot(span, expit(span), color=GREY)
    for (name, z), colour in zip(inputs.items(), (GREY, BLUE, ORANGE), strict=True):
        ax.plot(z, expit(z), "o", color=colour, label=name)
    ax.set(xlabel="total input z", ylabel="probability of wet grass")
    ax.legend(frameon=False, loc="lower right")


def images(pixels: Array, names: Sequence[str], ax: Axes) -> None:
    """Square ones, from the shape (n_down, n_across, n_pixels), each framed by a margin. Black is on."""
    side = int(np.sqrt(pixels.shape[2]))
    squares = pixels.reshape(*pixels.shape[:2], side, side).astype(float).repeat(4, axis=2).repeat(4, axis=3)
    framed = np.pad(squares, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
    mosaic(ax, framed, names, cmap="gray_r", vmin=0, vmax=1)
