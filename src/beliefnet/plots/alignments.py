"""Pictures of a model of an alignment."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.ticker import MaxNLocator

from beliefnet.estimators.generative import GenerativeModel
from beliefnet.io.alphabets import GAP, alphabet_of
from beliefnet.plots.labels import name_ticks
from beliefnet.plots.models import require
from beliefnet.plots.style import GREY, INK, ORANGE, SMALL, axes, letters_in, lines_in, room
from beliefnet.sequences import labelled_weights
from beliefnet.sequences.sites import all_letters, site_letters
from beliefnet.training.checks import count
from beliefnet.wording import plural

LOGO_SITES = 60
FAINT = 0.04  # of a logo's tallest letter: smaller ones could not be read, and each takes a millisecond to draw
FAINTEST_PAIR = 0.1  # of the largest dot's area
_CHEMISTRY = {"KRH": "#2a6fb0", "DE": "#c8372d", "STNQ": "#8a4fb5", "GP": "#d9731a", "C": "#b59a00", "FWY": "#2b8a6e"}
_BASES = {"A": "#2b8a6e", "C": "#2a6fb0", "G": "#d9731a", "TU": "#c8372d"}


def is_of_an_alignment(model: GenerativeModel) -> bool:
    labels = model.labels_
    return len(labels) == model.n_features_in_ and alphabet_of(all_letters(list(labels.values()))) is not None


def logos(model: GenerativeModel, ax: Axes | None = None, *, units: int | Sequence[int] = 4) -> Axes:
    """A sequence logo of each of these hidden `units`, or of that many of the strongest. Letters above excite it.

    Strength leaves out the gap, whose runs would take every place. A long alignment shows a unit's strongest
    sites: as many as fit, up to 60.
    """
    require(model, GenerativeModel, "logos")
    weights = labelled_weights(model)
    letters = all_letters(site_letters(model))
    if stray := [letter for letter in letters if len(str(letter)) != 1]:
        raise ValueError(f"A logo needs labels of one character, unlike {stray[0]!r}. Use plots.weights.")
    if isinstance(units, int | np.integer):
        squares = (weights**2).groupby(weights.index.get_level_values("letter") == GAP).sum()
        strength = squares.loc[False] - (len(letters) * squares.loc[True] if True in squares.index else 0)
        units = strength.nlargest(count("units", units)).index.tolist()
    units = [count("Each of units", unit, 0, weights.shape[1] - 1) for unit in np.ravel(units).tolist()]
    ax = axes(ax, (11, 0.4 + 1.3 * len(units)))
    ax.axis("off")
    for place, unit in enumerate(units):
        panel = ax.inset_axes((0, 1 - (place + 0.78) / len(units), 1, 0.78 / len(units)))
        _draw_logo(panel, weights[unit].unstack(sort=False).reindex(columns=letters).fillna(0).rename(columns=str))
        panel.set_ylabel(f"unit {unit}", fontsize=9)
    panel.set_xlabel("site", fontsize=9)
    return ax


def _draw_logo(ax: Axes, heights: pd.DataFrame) -> None:
    import logomaker

    sites = np.sort(np.argsort(-np.linalg.norm(heights, axis=1))[: min(LOGO_SITES, lines_in(room(ax)[0]))])
    shown = heights.iloc[sites].reset_index(drop=True).astype(float)
    shown = shown.where(shown.abs() >= FAINT * shown.abs().max(axis=None), 0)
    groups = _BASES if shown.shape[1] <= len("-ACGT") else _CHEMISTRY
    colours = {letter: next((c for group, c in groups.items() if letter in group), INK) for letter in shown} | {
        GAP: GREY
    }
    if shown.any(axis=None):
        logomaker.Logo(shown, color_scheme=colours, flip_below=False, width=0.92, ax=ax)
    ax.set_xticks(range(len(sites)), sites + 1, rotation=90, fontsize=SMALL - 1)
    ax.tick_params(axis="y", labelsize=SMALL)
    ax.spines[["top", "right"]].set_visible(False)


def contact_map(scores: Any, ax: Axes | None = None, *, separation: int = 5, n_pairs: int | None = None) -> Axes:
    """What `sequences.contacts` gave: every score above the diagonal, and the best pairs below it.

    Those are `separation` or more sites apart, and by default as many as there are sites. A dot's area follows its
    score, so that a few true pairs stand out from the noise that fills the list.
    """
    if np.ndim(scores) != 2 or len(scores) != np.shape(scores)[1]:
        given = f"{type(scores).__name__} of the shape {np.shape(scores)}"
        raise ValueError(f"scores must be the square array of sequences.contacts, not this {given}.")
    scores = np.asarray(scores, float)
    ax, n_sites = axes(ax, (6, 5)), len(scores)
    first, second = np.triu_indices(n_sites, count("separation", separation))
    best = np.argsort(-scores[first, second])[: n_sites if n_pairs is None else count("n_pairs", n_pairs)]
    top = np.quantile(scores[first, second][best], 0.9) if len(best) else 0
    top = top if top > 0 else 1
    above, edges = np.where(np.tri(n_sites, dtype=bool), np.nan, scores), (0.5, n_sites + 0.5)
    style = {"cmap": "Blues", "vmin": 0, "vmax": top, "interpolation": "nearest"}
    ax.figure.colorbar(ax.imshow(above, extent=(*edges, *edges[::-1]), **style), ax=ax, label="score", extend="both")
    label = f"the best {plural(len(best), 'pair')},\n{separation} or more sites apart"
    areas = np.clip(1200 / n_sites, 4, 40) * np.clip(scores[first, second][best] / top, FAINTEST_PAIR, 1)
    ax.scatter(first[best] + 1, second[best] + 1, areas, ORANGE, linewidths=0, label=label)
    ax.plot(edges, edges, color=GREY, linewidth=0.6)
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1))
    ax.set(xlabel="site", ylabel="site")
    for axis in ax.xaxis, ax.yaxis:
        axis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))
    return ax


def mutation_map(effects: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """What `sequences.mutation_effects` gave. Blue is harmful, and a dot marks the sequence's own letter.

    Sites at which the sequence has a gap are grey, since it has no residue there to mutate.
    """
    if not isinstance(effects, pd.DataFrame):
        raise ValueError(f"effects must be the frame of sequences.mutation_effects, not a {type(effects).__name__}.")
    is_gap = effects[GAP].to_numpy() == 0 if GAP in effects else False
    ax, effects = axes(ax, (11, 4)), effects.drop(columns=GAP, errors="ignore")
    values = np.where(is_gap, np.nan, effects.to_numpy(float).T)
    reach = np.quantile(sizes, 0.99) if (sizes := np.abs(values[np.abs(values) > 0])).size else 1
    extent = 0.5, len(effects) + 0.5, len(values) - 0.5, -0.5
    style = {"cmap": "RdBu_r", "norm": TwoSlopeNorm(0, -reach, reach), "aspect": "auto", "interpolation": "nearest"}
    ax.figure.colorbar(
        ax.imshow(values, extent=extent, **style), ax=ax, label="change in log-likelihood (nats)", pad=0.01
    )
    letters, sites = np.nonzero(values == 0)
    ax.scatter(sites + 1, letters, 4, INK, linewidths=0)
    name_ticks(ax.yaxis, range(len(values)), effects.columns, letters_in(room(ax)[0] / 3), fontsize=SMALL)
    ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.set(xlabel="site", ylabel="new letter", facecolor="0.8")
    return ax
