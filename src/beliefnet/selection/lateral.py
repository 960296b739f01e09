"""Whether a network gets lateral links; see docs/models.md."""

import numpy as np

from beliefnet.models import Architecture, Network
from beliefnet.selection.settings import Settings, is_auto
from beliefnet.training.loader import Loader

MOST_UNITS, MOST_GAUSSIANS = 1_000, 256  # the links grow with the square of the width
FEWEST_ROWS, ROWS_FOR_A_GAUSSIAN = 20, 2
# Past these, missing cells would double the time of a fit. An RBM's steps are cheaper, and so feel them sooner.
MOST_INCOMPLETE_UNITS, MOST_WORK, MOST_WORK_OF_AN_RBM = 500, 60_000, 16_000
ROWS_TO_COUNT = 200


def has_links(
    settings: Settings, architecture: Architecture, loader: Loader, start: Network | None, *, streaming: bool
) -> bool:
    """A network that is trained on stays as it is."""
    setting, is_possible = (
        settings.get("lateral", False),
        architecture.n_directed or architecture.visible.finest_spreads,
    )
    if is_auto(setting):
        return start.architecture.lateral if start else _pays(settings, architecture, loader, streaming)
    if start and bool(setting and is_possible) != start.architecture.lateral:
        raise ValueError("Training on cannot add or remove lateral links. Start a new fit instead.")
    return bool(setting and is_possible)


def _pays(settings: Settings, architecture: Architecture, loader: Loader, streaming: bool) -> bool:
    layout, encoding, n_gaussians = architecture.visible, loader.rows.encoding, len(architecture.visible.finest_spreads)
    if settings.get("n_particles") == 1 or architecture.masks is not None or encoding.has_fractions:
        return False
    if n_gaussians > MOST_GAUSSIANS or loader.n_rows < max(FEWEST_ROWS, ROWS_FOR_A_GAUSSIAN * n_gaussians):
        return False
    if encoding.has_missing and _are_dear_to_complete(architecture, loader):
        return False
    if not architecture.n_directed:
        return n_gaussians > 1
    if layout.n_units > MOST_UNITS or len(layout.cell_sizes) == 1:
        return False
    # Among bits alone they pay only under the right penalty, which takes the trials of a default fit.
    is_default = is_auto(settings["n_iter"]) and not streaming
    return layout.n_units > layout.n_bits or (is_default and not architecture.has_rbm)


def _are_dear_to_complete(architecture: Architecture, loader: Loader) -> bool:
    """A row takes the square of its missing Gaussians, or of its known ones if those are fewer, times their total."""
    layout, known = loader.layout, loader.rows.take(loader.spaced(ROWS_TO_COUNT)).known
    n_gaussians = len(layout.finest_spreads)
    n_known = 0 if known is None else known[:, layout.n_discrete_units :].sum(axis=1)
    work = n_gaussians * (np.mean(np.minimum(n_known, n_gaussians - n_known) ** 2) + n_gaussians)
    is_wide = architecture.n_directed > 0 and layout.n_units > MOST_INCOMPLETE_UNITS
    return is_wide or bool(work > (MOST_WORK_OF_AN_RBM if architecture.has_rbm else MOST_WORK))
