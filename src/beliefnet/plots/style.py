"""What the pictures share."""

from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, GREY, PALE, INK = "#2a6fb0", "#d9731a", "#2b8a6e", "#9aa3ad", "#c9d1da", "#22272e"
SMALL = 8  # points: the least size of text


def axes(ax: Axes | None, size: tuple[float, float] = (7, 4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    elif not isinstance(ax, Axes):
        raise ValueError(f"ax must be one of Matplotlib's Axes, or None, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def room(ax: Axes) -> tuple[float, float]:
    """Its width and height in points, before any layout engine moves it."""
    width, height = ax.bbox.size * 72 / ax.figure.dpi
    return width, height


def letters_in(points: float) -> int:
    """About how many small ones fit side by side."""
    return int(points / (0.6 * SMALL))


def lines_in(points: float) -> int:
    """How many lines of small text fit."""
    return int(points / SMALL)


def legend_above(ax: Axes) -> None:
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=1, handlelength=1)
