"""The layers that an estimator's arguments ask for, or that "auto" gives a table."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from beliefnet.limits import check_weights
from beliefnet.models.architecture import Architecture
from beliefnet.models.priors import Prior
from beliefnet.models.units import HIDDEN_UNITS, ScalarUnits
from beliefnet.models.units.layout import Layout
from beliefnet.selection.settings import Settings
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.source import Source

NARROWEST, WIDEST, WIDEST_DIRECTED, WIDEST_TOP = 64, 500, 256, 2_000
UNITS_FOR_A_GAUSSIAN = 4
WEIGHTS_FOR_A_ROW, FEW_WEIGHTS = 8, 64_000  # more of them only overfit a wide table, and slowly
UNITS_FOR_LABELS = 2.5  # times the root of the rows


def rbm_widths(layout: Layout, n_rows: int) -> tuple[int, ...]:
    """Most of many labels are rare, and their weights stay near zero. So there the rows alone set the width."""
    if layout.has_many_labels:
        return (min(NARROWEST * math.ceil(UNITS_FOR_LABELS * math.sqrt(n_rows) / NARROWEST), WIDEST),)
    return (_width(4, layout, n_rows, WIDEST),)


def dbn_widths(layout: Layout, n_rows: int) -> tuple[int, ...]:
    """Only a wide table with many rows can fill a wide top layer."""
    first = _width(2, layout, n_rows, WIDEST)
    return first, int(max(first, min(n_rows // 25, 3 * layout.n_units, WIDEST_TOP)))


def helmholtz_widths(layout: Layout, n_rows: int) -> tuple[int, ...]:
    first = _width(1.5, layout, n_rows, WIDEST_DIRECTED)
    return first, first // 3, first // 12


def linked_widths(layout: Layout) -> tuple[int, ...]:
    """Under lateral links, a second layer adds less than links within the first, and a label needs few units."""
    n_units = len(layout.cell_sizes) + (UNITS_FOR_A_GAUSSIAN - 1) * len(layout.finest_spreads)
    return (min(NARROWEST * math.ceil(n_units / NARROWEST), WIDEST_DIRECTED),)


def _width(per_unit: float, layout: Layout, n_rows: int, most: int) -> int:
    """In steps of 64. It takes several bits to make one number."""
    n_units = layout.n_discrete_units + UNITS_FOR_A_GAUSSIAN * len(layout.finest_spreads)
    affordable = max(WEIGHTS_FOR_A_ROW * n_rows, FEW_WEIGHTS) / layout.n_units
    return min(NARROWEST * math.ceil(min(max(per_unit * n_units, math.sqrt(n_rows)), affordable) / NARROWEST), most)


def _hidden_units(settings: Settings) -> type[ScalarUnits]:
    return HIDDEN_UNITS[settings.get("hidden_units", "bernoulli")]


def encoding_for(cells: Source, settings: Settings, numbers: str = "quantile", spiked: str = "quantile") -> Encoding:
    """Under unbounded hidden units, numbers go into bins: Z could be infinite if both layers were unbounded."""
    kinds = (numbers, spiked) if _hidden_units(settings).is_bounded else ("binned", "binned")
    return choose_encoding(cells, settings["visible"], numbers=kinds)


def architecture_for(
    encoding: Encoding, hidden_sizes: Sequence[int], prior: type[Prior], settings: Settings
) -> Architecture:
    """The first mask has a row for each column, which serves all of that column's units."""
    hidden, masks, units = tuple(map(int, hidden_sizes)), settings["masks"], _hidden_units(settings)
    check_weights([encoding.layout.n_units, *hidden])
    if encoding.layout.finest_spreads and not units.is_bounded:
        raise ValueError(
            f"hidden_units={settings['hidden_units']!r} over Gaussian columns may have no finite likelihood. "
            'Leave those columns at visible="auto", which puts them into bins.'
        )
    if masks is not None:
        masks = _masks([masks] if getattr(masks, "ndim", 0) == 2 else masks, [encoding.n_columns, *hidden])
        masks[0] = None if masks[0] is None else masks[0][encoding.unit_columns]
    return Architecture(encoding.layout, hidden, prior, (units,) * len(hidden), masks)


def sizes_from_masks(masks: Any, usual: Sequence[int]) -> Sequence[int]:
    """As many layers as there are masks, each as wide as the masks beside it say."""
    masks = [masks] if getattr(masks, "ndim", 0) == 2 else masks
    if not isinstance(masks, Sequence) or not masks or len(usual) == 1 < len(masks):
        return usual
    shapes = [np.shape(mask) if np.ndim(mask) == 2 else (0, 0) for mask in masks] + [(0, 0)]
    return [below[1] or above[0] or usual[0] for below, above in pairwise(shapes)]


def _masks(masks: Any, sizes: Sequence[int]) -> list[Any]:
    shapes = list(pairwise(sizes))
    if not hasattr(masks, "__len__") or len(masks) != len(shapes):
        raise ValueError(f"masks must be a list with an array, or None, for each of the shapes {shapes}.")
    arrays = [mask if mask is None else np.asarray(mask.toarray() if sparse.issparse(mask) else mask) for mask in masks]
    for depth, (mask, shape) in enumerate(zip(arrays, shapes, strict=True)):
        if mask is not None and (mask.shape != shape or not np.isin(mask, [0, 1]).all()):
            raise ValueError(
                f"masks[{depth}] must hold True and False in the shape {shape}; its shape is {mask.shape}."
            )
    return [mask if mask is None else mask.astype(bool) for mask in arrays]
