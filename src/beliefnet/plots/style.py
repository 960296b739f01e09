"""What the pictures share."""

from matplotlib.axes import Axes

BLUE, ORANGE, GREY, PALE, INK = "#2a6fb0", "#d9731a", "#9aa3ad", "#c9d1da", "#22272e"
LONGEST_NAME = 28


def axes(ax: Axes | None, size: tuple[float, float] = (7, 4)) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def legend_above(ax: Axes) -> None:
    ax.legend(frameon=False, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))


def plain(text: object, longest: int = LONGEST_NAME) -> str:
    """Shorten a label, and escape its dollar signs, between which Matplotlib would read mathematics."""
    text = " ".join(str(text).split())
    return (text if len(text) <= longest else f"{text[: longest // 2]}…{text[1 - longest // 2 :]}").replace("$", r"\$")
