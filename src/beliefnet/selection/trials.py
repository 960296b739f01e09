"""Short fits on most of the rows, which choose the strength of the penalties by the likelihood of the others."""

import math
from dataclasses import asdict, replace
from typing import NamedTuple

import numpy as np

from beliefnet.arrays import Array
from beliefnet.inference.likelihood import QUICK, Likelihood
from beliefnet.selection.holdout import hold_out
from beliefnet.selection.rules import SHORT_RUN, Planner, Strengths
from beliefnet.selection.settings import is_auto
from beliefnet.tables.rows import Rows
from beliefnet.training import Callbacks, Data, Loader, Recipe, fit

PLENTIFUL = 0.01  # below this scarcity, the rule's penalty is as good as any
FEW_LINKS = 0.2  # twice their number, for a row: even without a penalty they would lose little
FEWEST_ROWS, HELD_OUT_SHARE, FEWEST_EPOCHS = 50, 0.15, 5
ROWS_TO_SCORE, CELLS_TO_SCORE = 500, 2**22
MOST_WEIGHTS_OF_LABELS = 2**19  # their trials are whole fits, since a short one always asks for too weak a penalty
STEP, MOST_STEPS = 3.0, 3
MARGIN = 0.002  # of a row's entropy under independent columns: a smaller gain may be luck


class Trial(NamedTuple):
    strengths: Strengths
    recipe: Recipe
    score: float  # the mean log-likelihood of the held-out rows


def worthwhile_steps(planner: Planner, *, rows_are_alike: bool) -> list[Strengths]:
    """For each penalty that is worth trials, the factors that raise it.

    `rows_are_alike` where no groups or validation rows suggest that new rows will differ from these.
    """
    is_free = planner.is_default and all(is_auto(planner.settings[name]) for name in ("weight_decay", "l1_penalty"))
    shows_overfitting = FEWEST_EPOCHS * planner.n_batches <= SHORT_RUN
    is_scarce, is_linked = planner.scarcity >= PLENTIFUL or not rows_are_alike, planner.architecture.lateral
    if planner.has_many_labels:  # such rows are often related, and a held-out relative would reward memorising
        is_scarce = not rows_are_alike and math.prod(planner.architecture.sizes) <= MOST_WEIGHTS_OF_LABELS
    has_many_links = is_linked and planner.architecture.sizes[0] ** 2 > FEW_LINKS * planner.n_rows
    is_worthwhile: dict[Strengths, bool] = {
        (1, 1, STEP): planner.is_sparse and has_many_links,
        (1, STEP, 1): planner.is_sparse and is_scarce,
        (STEP, 1, 1): is_scarce and not (planner.is_sparse and is_linked),
    }
    return [step for step in is_worthwhile if is_worthwhile[step] and is_free and shows_overfitting]


def climb(
    planner: Planner, steps: list[Strengths], data: Data, groups: Array | None, callbacks: Callbacks
) -> tuple[Strengths, list[Trial]]:
    """The best strengths, and the trials. Each penalty moves only while that gains, so noise cannot lead it far."""
    if (parts := split(data, groups, planner.seed)) is None:
        return planner.strengths, []
    (training, held_out), n_steps = parts, math.ceil(min(SHORT_RUN, planner.n_steps / 3))
    n_steps = math.ceil(planner.n_steps) if planner.has_many_labels else n_steps
    short, trials = replace(planner, n_rows=training.n_rows, n_trial_steps=n_steps), list[Trial]()

    def attempt(*strengths: float) -> Trial:
        recipe = replace(short, strengths=strengths).recipe()
        trials.append(Trial(strengths, recipe, _score(recipe, Data(training), held_out, callbacks.for_trial())))
        return trials[-1]

    best, margin = attempt(*planner.strengths), MARGIN * held_out.encoding.entropy()
    # An RBM grows false modes, and hidden units over linked Gaussians fit noise, only after a short trial has ended.
    architecture = planner.architecture
    links_gaussians = architecture.lateral and architecture.visible.finest_spreads
    overfits_late = (links_gaussians or architecture.has_rbm) and not planner.has_many_labels
    for step in np.array(steps):
        before = best
        for factors in (step,) if overfits_late and step[2] == 1 else (step, 1 / step):  # so theirs only rise
            for _ in range(MOST_STEPS):
                if (trial := attempt(*(best.strengths * factors).tolist())).score <= best.score + margin:
                    break
                best = trial
            if best is not before:
                break
    return best.strengths, trials


def _score(recipe: Recipe, data: Data, held_out: Rows, callbacks: Callbacks) -> float:
    stages = {name: stage for name in ("greedy", "wake_sleep") if (stage := getattr(recipe, name))}
    made_by = {name: asdict(stage) for name, stage in stages.items()} | {"seed": recipe.seed} | data.selection()
    if (result := callbacks.checkpoint.recall_result(made_by)) is None:
        unwatched = {name: replace(stage, keeps_history=False) for name, stage in stages.items()}
        network = fit(data, replace(recipe, **unwatched), callbacks).network
        result = {"score": float(Likelihood(network, recipe.seed, QUICK).score(held_out).mean())}
        callbacks.checkpoint.keep_result(result)
    return float(result["score"])


def split(data: Data, groups: Array | None, seed: int) -> tuple[Loader, Rows] | None:
    """Rows to train on and rows to score; None if no rows can be spared."""
    (training, validation), rng = data, np.random.default_rng(seed)
    if validation is None:
        share = min(HELD_OUT_SHARE, ROWS_TO_SCORE / training.n_rows)
        kept, held = hold_out(len(training.rows), share, rng, training.weights, groups)
        if held is None or training.n_rows < FEWEST_ROWS:
            return None
        training, validation = training.weighted(kept), training.weighted(held)
    return training, some_rows(validation, rng)


def some_rows(loader: Loader, rng: np.random.Generator) -> Rows:
    """As many as are quick to score."""
    rows = loader.rows
    n_rows = min(loader.n_rows, ROWS_TO_SCORE, 1 + CELLS_TO_SCORE // rows.n_units)
    return rows.at(np.sort(loader.shuffled(rng, n_rows)))
