"""Curves and bars."""

from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from beliefnet.checks.cells import complete_samples
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.inference import components
from beliefnet.plots import comparisons
from beliefnet.plots.labels import fonts, legible, name_ticks
from beliefnet.plots.models import Sampler, Trained, require
from beliefnet.plots.style import BLUE, GREY, INK, ORANGE, SMALL, axes, legend_above, letters_in, lines_in, room

MOST_MARGINALS, MOST_POINTS = 30, 3_000


def learning_curves(model: Trained, ax: Axes | None = None) -> Axes:
    """Each stage's measure on training rows and on any validation rows, by epoch."""
    require(model, Trained, "learning_curves")
    if not (history := model.history_):
        raise ValueError("This model has not been trained, so it has no learning curve.")
    starts = [0, *(k + 1 for k, (a, b) in enumerate(pairwise(history)) if a["stage"] != b["stage"]), len(history)]
    is_last_apart = history[-1]["measure"] == "log-likelihood"  # of the targets, on a scale of its own
    ax, spans, first = axes(ax), list(pairwise(starts))[-1 if is_last_apart else 0 :], 0
    above = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points", "fontsize": SMALL}
    above |= {"rotation": 45 * (len(spans) > 1), "rotation_mode": "anchor"}  # a stage may be shorter than its name
    for start, end in spans:
        records = history[start:end]
        steps = np.diff([0, *(record["epoch"] for record in records)])
        epochs = first + np.cumsum(np.where(steps > 0, steps, [record["epoch"] for record in records]))
        for rows, colour in ("train", BLUE), ("validation", ORANGE):
            if None not in (scores := [record[rows] for record in records]):
                name = rows.replace("train", "training") + " rows" if first == 0 else None
                ax.plot(epochs, scores, "-" if len(records) > 1 else "o", color=colour, label=name)
        ax.annotate(records[0]["stage"], (first, 1), (0, 2), **above)
        ax.axvline(first, color=GREY, linewidth=0.6)
        first = int(epochs[-1])
    measures = dict.fromkeys(history[start]["measure"] for start, _ in spans)
    ax.set(xlabel="epoch", ylabel=",\nthen ".join(measures) + " (nats)", xlim=(0, first + 0.1))
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.legend(frameon=False, loc="best")
    return ax


def description_length(model: GenerativeModel, X: Any, ax: Axes | None = None) -> Axes:
    """The mean bits that each layer costs, and those that its free choice gives back."""
    require(model, GenerativeModel, "description_length")
    ax, length = axes(ax), model.description_length(X, n_particles=10)
    sent, back = length.by_layer.mean(axis=0), length.bits_back.mean(axis=0)
    names = ["visible", *(f"hidden {layer}" for layer in range(1, len(sent)))]
    ax.bar_label(ax.barh(names, sent, color=BLUE, label="sent"), fmt="%.1f", padding=3)
    returned = ax.barh(names[1:], -back[1:], color=ORANGE, label="given back")
    ax.bar_label(returned, [f"{x:.1f}" for x in back[1:]], padding=3)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.margins(x=max(0.15, 55 / room(ax)[0]))  # for the figures beside the bars
    ax.set_xlabel(f"bits for a row; {length.total.mean():.1f} in all")
    legend_above(ax)
    return ax


def marginals(model: Sampler, X: Any, ax: Axes | None = None, *, drawn: Any = None) -> Axes:
    """The share of rows with each label, or below each quartile, in X and in samples: those `drawn`, or new ones."""
    require(model, Sampler, "marginals")
    names, real, sampled = comparisons.shares(model, X, complete_samples(model, 1000) if drawn is None else drawn)
    width, height = room(ax := axes(ax))
    if len(names) <= min(MOST_MARGINALS, lines_in(height)):
        places = np.arange(len(names))
        ax.barh(places - 0.2, real, 0.4, color=GREY, label="data")
        ax.barh(places + 0.2, sampled, 0.4, color=BLUE, label="samples")
        name_ticks(ax.yaxis, places, names, letters_in(0.6 * width), fontsize=SMALL)
        ax.set(xlabel="share of rows", ylim=(len(names) - 0.4, -0.6))
        legend_above(ax)
        return ax
    ax.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    ax.scatter(real, sampled, 12, BLUE, alpha=0.6, linewidths=0)
    worst = int(np.abs(real - sampled).argmax())
    style = {"arrowprops": {"arrowstyle": "-", "color": ORANGE}, "color": ORANGE, "fontsize": SMALL, "va": "top"}
    text = "farthest off:\n" + legible([names[worst]], letters_in(0.8 * width), among=names)[0]
    ax.annotate(text, (real[worst], sampled[worst]), (0.03, 1), textcoords="axes fraction", family=fonts(text), **style)
    ax.set(xlabel="share of rows in the data", ylabel="share in the samples")
    return ax


def principal_components(model: Sampler, X: Any, ax: Axes | None = None, *, drawn: Any = None) -> Axes:
    """Rows of X and samples, those `drawn` or new ones, along the first two principal components of X's units."""
    require(model, Sampler, "principal_components")
    ax, drawn = axes(ax, (6, 5)), model.sample(500, random_state=0) if drawn is None else drawn
    real, sampled = (
        model.as_rows(comparisons.at_most(table, MOST_POINTS)).take(slice(None)).states.astype(np.float32)
        for table in (X, drawn)
    )
    directions, centre = components.principal_components(real, 2)[1], real.mean(axis=0)
    directions = np.pad(directions, [(0, 2 - len(directions)), (0, 0)])
    places = [(states - centre) @ directions.T for states in (real, sampled)]
    ax.scatter(*places[0].T, 9, GREY, alpha=0.5, linewidths=0, label="data")
    ax.scatter(*places[1].T, 7, BLUE, alpha=0.8, linewidths=0, label="samples")
    shares = places[0].var(axis=0) / (real.var(axis=0).sum() or 1)
    ax.set(xlabel=f"first component ({shares[0]:.0%} of variance)", ylabel=f"second component ({shares[1]:.0%})")
    legend_above(ax)
    return ax
