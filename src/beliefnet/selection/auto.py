"""Fit a network by an estimator's settings, with every "auto" among them decided."""

from typing import Any, NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.models.architecture import Architecture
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
    is_from_0_3, n_distinct, caution = callbacks.checkpoint.unkeyed is not None, n_rows_seen, 1.0
    if (
        is_auto(settings["n_iter"])
        and not (streaming or is_from_0_3)
        and (copies := with_copies(loader.rows, None)) is not None
    ):
        n_distinct = int(np.count_nonzero(np.bincount(copies, loader.weights)))
        groups = copies if groups is None else with_copies(loader.rows, groups)
    scarcity = loader.rows.encoding.entropy() / n_distinct
    if not (streaming or settings["n_iter"] == 0):
        caution = caution_for(loader, scarcity)
        caution = caution if is_from_0_3 else sparing_structure(loader, scarcity, caution)
    planner = Planner(settings, loader.n_rows, architecture, scarcity, streaming, caution, task.seed)
    recipe = planner.recipe()
    current_ranks().check_same("settings", (recipe, architecture.sizes))

    has_trials = planner.has_trials(rows_are_alike=rows_are_alike) and not (start or architecture.n_labels)
    if has_trials and (split := trials.split(data, groups, task.seed)):
        search = trials.Trials(planner, data, split, callbacks)
        result, recipe = search.run(rows_are_alike=rows_are_alike)
        return Selected(result, recipe, [as_settings(tried) | {"validation": score} for tried, score in search.scores])
    return Selected(fit(data, recipe, callbacks, start), recipe, [])


def as_settings(recipe: Recipe) -> dict[str, Any]:
    """The arguments that would give the stage that `n_iter` counts."""
    has_rbm = recipe.architecture.has_rbm
    stage = recipe.greedy if has_rbm else recipe.wake_sleep
    assert stage is not None
    return {
        "n_iter": stage.n_epochs,
        "learning_rate": stage.learning_rate,
        "weight_decay": stage.weight_decay if has_rbm else stage.directed_decay,
        "l1_penalty": stage.l1_penalty if has_rbm else stage.directed_l1_penalty,
    } | ({"gibbs_steps": stage.gibbs_steps} if has_rbm else {"pretrain": recipe.greedy is not None})
