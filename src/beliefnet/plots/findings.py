"""Pictures of what the checks of a predictor found."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from beliefnet.checks import Finding
from beliefnet.plots.style import GREY, axes, legend_above

STANDARD_ERRORS = 2  # to either end of a bar
MARGIN = 0.04  # of an axis, beyond a share of 0 or 1


def calibration(finding: Finding, ax: Axes | None = None) -> Axes:
    """What `checks.calibration` gave: how often the model is right, by how sure it was. Bars are what chance allows."""
    rows = [row for row in _table(finding, "claim", "calibration") if row["claim"] != "class"]
    ax = _against_the_diagonal(axes(ax, (5, 4)), rows, "said", "came_true")
    low = max(min(ax.get_xlim()[0], ax.get_ylim()[0]), -MARGIN)
    ax.set(xlim=(low, 1 + MARGIN * (1 - low)), ylim=(low, 1 + MARGIN * (1 - low)))
    if rows[0]["claim"] == "interval":
        ax.set(xlabel="coverage asked for", ylabel="share of answers inside")
    else:
        ax.set(xlabel="probability of its answer", ylabel="share that was right")
    return ax


def errors_by_size(finding: Finding, ax: Axes | None = None) -> Axes:
    """What `checks.errors_by_size` gave: the mean answer for each band of predictions, with what chance allows."""
    ax = _against_the_diagonal(axes(ax, (5, 4)), _table(finding, "actual", "errors_by_size"), "predicted", "actual")
    ax.set(xlabel="mean prediction", ylabel="mean answer")
    return ax


def _table(finding: Finding, key: str, check: str) -> list[dict[str, Any]]:
    if not (isinstance(finding, Finding) and finding.table and key in finding.table[0]):
        raise ValueError(f"plots.{check} draws what checks.{check} gives for rows and their right answers.")
    return finding.table


def _against_the_diagonal(ax: Axes, rows: list[dict[str, Any]], across: str, up: str) -> Axes:
    targets = sorted({row.get("target", 1) for row in rows})
    for target in targets:
        own = [[x[across], x[up], x["standard_error"]] for x in rows if x.get("target", 1) == target]
        xs, ys, errors = np.transpose(own)
        ax.errorbar(xs, ys, STANDARD_ERRORS * errors, fmt="o", markersize=4, label=f"target {target}")
    ax.axline((xs[0], xs[0]), slope=1, color=GREY, linewidth=0.8)
    if len(targets) > 1:
        legend_above(ax)
    return ax
