"""Fit a network by an estimator's settings, with every "auto" among them decided."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.likelihood import QUICK, Likelihood
from beliefnet.io import migrations
from beliefnet.models import Architecture, Network
from beliefnet.models.parameters import Parameters
from beliefnet.ranks import current_ranks
from beliefnet.selection import trials
from beliefnet.selection.holdout import with_copies
from beliefnet.selection.penalties import caution_for, sparing_structure
from beliefnet.selection.rules import Planner
from beliefnet.selection.settings import Settings, is_auto
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Data, Recipe, Result, fit


class Task(NamedTuple):
    """What an estimator is asked to fit, once its arguments have been checked."""

    data: Data
    settings: Settings
    seed: int
    groups: Array | None = None
    unlabeled: Source | None = None  # the training rows, and below them any that have no target
    streaming: bool = False  # whether the rows are one chunk, from `partial_fit`


class Selected(NamedTuple):
    result: Result
    recipe: Recipe
    trials: list[dict[str, Any]]  # the settings of each, and its score


def select_and_fit(
    task: Task, architecture: Architecture, callbacks: Callbacks, start: Result | None, n_rows_seen: int
) -> Selected:
    """By the rules alone or, where they allow it, by trials. `n_rows_seen` includes the earlier chunks of a stream."""
    data, settings, groups, streaming = task.data, task.settings, task.groups, task.streaming
    loader, rows_are_alike = data.training, data.validation is None and groups is None
    n_distinct, caution, earlier = n_rows_seen, 1.0, callbacks.checkpoint.unkeyed
    if is_auto(settings["n_iter"]) and not streaming and (copies := with_copies(loader.rows, None)) is not None:
        n_distinct = int(np.count_nonzero(np.bincount(copies, loader.weights)))
        groups = copies if groups is None else with_copies(loader.rows, groups)
    scarcity = loader.rows.encoding.entropy() / n_distinct
    if not (streaming or settings["n_iter"] == 0):
        caution = sparing_structure(loader, scarcity, caution_for(loader, scarcity))
    layout = architecture.visible
    n_active = 1 + float(loader.rows.encoding.means[: layout.n_discrete_units].sum()) + len(layout.finest_spreads)
    planner = Planner(settings, loader.n_rows, architecture, scarcity, streaming, caution, task.seed, n_active)
    weights = loader.row_weights if layout.has_many_labels else None
    n_effective = n_distinct if weights is None else min(n_distinct, weights.sum() ** 2 / (weights @ weights))
    planner = replace(planner, n_rows_seen=n_rows_seen, n_effective=n_effective)
    recipe, tried = planner.recipe(), list[trials.Trial]()
    current_ranks().check_same("settings", (recipe, architecture.sizes))

    steps = [] if start or architecture.n_labels else trials.worthwhile_steps(planner, rows_are_alike=rows_are_alike)
    if earlier is not None:
        start = start or _best_of(migrations.results_in(earlier, architecture.sizes), architecture, task)
    elif steps:
        strengths, tried = trials.climb(planner, steps, data, groups, callbacks)
        recipe = replace(planner, strengths=strengths).recipe()
    scores = [as_settings(trial.recipe) | {"validation": trial.score} for trial in tried]
    return Selected(fit(data, recipe, callbacks, start), recipe, scores)


def _best_of(results: list[Parameters], architecture: Architecture, task: Task) -> Result | None:
    """By this fit's own rows, since a checkpoint may hold the fits of several classes."""
    if not results:
        return None
    loader = task.data.training
    rows = trials.some_rows(task.data.validation or loader, np.random.default_rng(task.seed))
    networks = (Network.from_parameters(loader.backend, architecture, parameters) for parameters in results)
    return Result(max(networks, key=lambda network: Likelihood(network, task.seed, QUICK).score(rows).mean()))


def as_settings(recipe: Recipe) -> dict[str, Any]:
    """The arguments that would give the stage that `n_iter` counts."""
    has_rbm = recipe.architecture.has_rbm
    stage = recipe.greedy if has_rbm else recipe.wake_sleep
    assert stage is not None
    return {
        "n_iter": stage.n_epochs,
        "learning_rate": stage.learning_rate,
        "lateral": recipe.architecture.lateral,
        "weight_decay": stage.weight_decay if has_rbm else stage.directed_decay,
        "l1_penalty": stage.l1_penalty if has_rbm else stage.directed_l1_penalty,
        **({"squared_l1_penalty": stage.squared_l1_penalty} if stage.squared_l1_penalty else {}),
    } | ({"gibbs_steps": stage.gibbs_steps} if has_rbm else {"pretrain": recipe.greedy is not None})
