"""Weights and rows, as pictures where the rows are pictures."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from beliefnet.arrays import Array
from beliefnet.checks.cells import as_numbers, complete_samples, rows_at
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.plots import alignments, comparisons
from beliefnet.plots.labels import name_ticks
from beliefnet.plots.models import Layered, Sampler, require
from beliefnet.plots.style import GREY, SMALL, axes, letters_in, lines_in, room
from beliefnet.tables.labels import UnseenLabelWarning
from beliefnet.training.checks import count
from beliefnet.wording import plural

MOST_NAMES, MOST_LOGOS = 80, 4
MISSING = "#f3ddc4"  # no shade of grey or of blue

Shape = Sequence[int] | None  # of a row as a picture


def image_shape(model: Estimator, shape: Shape = None) -> tuple[int, int] | None:
    """Check the given shape, or choose a square one if the rows may be pictures: 16 or more nameless numbers."""
    n_columns, side = model.n_features_in_, math.isqrt(model.n_features_in_)
    if shape is not None and (len(shape) != 2 or math.prod(shape) != n_columns or model.labels_):
        columns = plural(n_columns, "column")
        raise ValueError(f"An image of shape {tuple(shape)} does not fit rows of {columns}, all numbers.")
    if shape is None and side**2 == n_columns >= 16 and not (model.labels_ or model.columns_):
        return side, side
    return None if shape is None else (shape[0], shape[1])


def mosaic(ax: Axes, images: Array, names: Sequence[str] = (), **style: object) -> None:
    """Draw a grid of images, of shape (n_down, n_across, height, width). Each row of them may have a name."""
    n_down, n_across, height, width = images.shape
    cells = images.swapaxes(1, 2).reshape(n_down * height, -1)
    ax.imshow(cells, extent=(0, n_across * width, n_down * height, 0), interpolation="nearest", **style)
    ax.hlines(height * np.arange(n_down + 1), 0, n_across * width, GREY, linewidths=1 if n_across > 1 else 3)
    ax.vlines(width * np.arange(n_across + 1), 0, n_down * height, GREY, linewidths=1)
    ax.set_yticks(height * (np.arange(len(names)) + 0.5), names)
    ax.set(xticks=[], facecolor=MISSING)
    ax.tick_params(length=0)
    ax.spines[:].set_color(GREY)
    ax.spines[:].set_visible(True)


def _strips(ax: Axes, model: Estimator, strips: dict[str, Any], shape: Shape) -> Axes:
    """A labelled row of pictures for each table, with high values light, as in an image file.

    Rows that are no pictures are drawn as bands of cells.
    """
    # A reconstruction holds means, which lie between the values of a column of numbered labels.
    with warnings.catch_warnings(action="ignore", category=UnseenLabelWarning):
        cells = np.array([as_numbers(model, table) for table in strips.values()])
    if shape := image_shape(model, shape):
        mosaic(ax, cells.reshape(*cells.shape[:2], *shape), list(strips), cmap="gray")
    else:
        low, high = np.fmin.reduce(cells, axis=(0, 1)), np.fmax.reduce(cells, axis=(0, 1))
        shades = (cells - low) / np.where(high > low, high - low, 1)
        mosaic(ax, shades[:, None], list(strips), cmap="Blues", aspect="auto")
        ax.set_xlabel("columns; darker is greater")
        width, height = room(ax)
        if (names := model.columns_) and len(names) <= lines_in(0.6 * width):
            style = {"fontsize": SMALL, "rotation": 45, "ha": "right", "rotation_mode": "anchor"}
            name_ticks(ax.xaxis, np.arange(len(names)) + 0.5, names, letters_in(0.6 * min(width, height)), **style)
    return ax


def weights(model: Layered, ax: Axes | None = None, *, shape: Shape = None, n_units: int = 48) -> Axes:
    """The strongest units of the first hidden layer: as pictures, or as a column each. Red is positive.

    A column of labels shows the range of their weights. A model of an alignment gets the `logos` of four units at most.
    """
    require(model, Layered, "weights")
    if shape is None and isinstance(model, GenerativeModel) and alignments.is_of_an_alignment(model):
        return alignments.logos(model, ax, units=min(n_units, MOST_LOGOS))
    n_names, matrix = len(model.columns_ or ()), comparisons.weights_by_column(model)
    ax = axes(ax, (7, max(4, n_names / 6.5) if n_names <= MOST_NAMES else 4))
    matrix = matrix[:, np.argsort(-np.linalg.norm(matrix, axis=0))[: count("n_units", n_units)]]
    width, height = room(ax)
    if shape := image_shape(model, shape):
        across = min(matrix.shape[1], math.ceil(math.sqrt(matrix.shape[1] * width / height * shape[0] / shape[1])))
        images = matrix.T / np.maximum(np.abs(matrix).max(axis=0), 1e-9)[:, None]
        images = np.pad(images, [(0, -len(images) % across), (0, 0)], constant_values=np.nan)
        mosaic(ax, images.reshape(-1, across, *shape), cmap="RdBu_r", vmin=-1, vmax=1)
        ax.set_facecolor("none")
        return ax
    reach = np.abs(matrix).max() or 1
    image = ax.imshow(matrix, cmap="RdBu_r", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, label="weight" + "; of labels, its range" * (len(model.weights_[0]) > len(matrix)))
    ax.set(xlabel="hidden units,\nthe strongest first", xticks=[])
    if model.columns_ and n_names <= lines_in(height):
        name_ticks(ax.yaxis, range(len(matrix)), model.columns_, letters_in(width / 2), fontsize=SMALL)
    else:
        ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
        ax.set_ylabel("column")
    return ax


def samples(
    model: Sampler,
    X: Any = None,
    ax: Axes | None = None,
    *,
    shape: Shape = None,
    n_samples: int = 12,
    random_state: Any = 0,
) -> Axes:
    """Samples; and with the training rows X, some of those and the nearest one to each sample, which shows copying."""
    require(model, Sampler, "samples")
    drawn = complete_samples(model, n_samples, random_state)
    strips = {"samples": drawn}
    if X is not None:
        nearest = rows_at(X, comparisons.nearest(model, drawn, X)[0])
        strips = {"data": comparisons.some_rows(X, n_samples), **strips, "nearest rows": nearest}
    return _strips(axes(ax, (7, 2.5)), model, strips, shape)


def reconstructions(
    model: GenerativeModel, X: Any, ax: Axes | None = None, *, shape: Shape = None, n_rows: int = 12
) -> Axes:
    """Some rows, and what comes back from each hidden layer."""
    require(model, GenerativeModel, "reconstructions")
    rows = comparisons.some_rows(X, count("n_rows", n_rows))
    passes = {f"from layer {layer}": model.reconstruct(rows, layer) for layer in range(1, len(model.weights_) + 1)}
    return _strips(axes(ax, (7, 2.5)), model, {"data": rows, **passes}, shape)
