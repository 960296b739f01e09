"""A whole fit whose length is "auto": trials on most of the rows, then the final fit, and the better of the two."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beliefnet.estimators.defaults import Choice, Planner
from beliefnet.estimators.holdout import hold_out
from beliefnet.estimators.search import Search, Trial
from beliefnet.inference.likelihood import CHAINS, Effort, Likelihood
from beliefnet.models.network import Network, Parameters
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training.feed import Feed
from beliefnet.training.loop import Course
from beliefnet.training.settings import Recipe
from beliefnet.training.snapshots import Tree
from beliefnet.training.trainer import Outcome, Trainer

FEWEST_ROWS, HELD_OUT_SHARE = 50, 0.15
ROWS_TO_SCORE, GAPPY_ROWS_TO_SCORE, CELLS_TO_SCORE = 2_000, 400, 2**22
PARTICLES, FEWEST_TEMPERATURES, MOST_TEMPERATURES = 100, 300, 2_000
STRAY_MASS, MOST_CREDIT = 0.5, 2.0  # nats
LARGE_GAP = 0.1  # between training and held-out rows, as a share of a row's entropy under independent columns
TOLERANCE, NOISE = 0.001, 0.04  # as such shares too; the second for one row


class Split(NamedTuple):
    training: Feed
    held_out: Rows


def split(course: Course, groups: Any, seed: int) -> Split | None:
    """None if no rows can be spared."""
    training, validation, rng = course.training, course.validation, np.random.default_rng(seed)
    if validation is None:
        share = min(HELD_OUT_SHARE, ROWS_TO_SCORE / training.n_rows)
        kept, held = hold_out(len(training.rows), share, rng, training.weights, groups)
        if held is None or training.n_rows < FEWEST_ROWS:
            return None
        training, validation = (Feed(training.backend, training.rows, weights) for weights in (kept, held))
    return Split(training, _some_rows(validation, rng))


def _some_rows(feed: Feed, rng: np.random.Generator) -> Rows:
    rows = feed.rows
    assert isinstance(rows, Rows)
    most = min(GAPPY_ROWS_TO_SCORE if rows.encoding.has_gaps else ROWS_TO_SCORE, 1 + CELLS_TO_SCORE // rows.n_units)
    cells = rows.source.take(np.sort(feed.shuffled(rng, min(feed.n_rows, most))))
    return Rows(Source(rows.source.form, cells), rows.encoding)


def _merit(trial: Trial) -> tuple[bool, float]:
    """Longer annealing may find far more stray mass than this did, so any such model ranks below all others."""
    return not trial.model["strays"], trial.score


@dataclass
class Tuning:
    planner: Planner
    recipe_for: Callable[[Planner], Recipe]
    course: Course
    split: Split
    seed: int
    trials: list[tuple[Recipe, float]] = field(default_factory=list)

    def run(self, *, rows_are_alike: bool) -> Outcome:
        held_out, planner = self.split.held_out, self.planner
        tolerance = max(TOLERANCE, NOISE / math.sqrt(len(held_out))) * held_out.encoding.entropy()
        may_overfit, usual = not (planner.is_plentiful and rows_are_alike), planner.usual_steps()
        search = Search(self._trial, tolerance, planner.tunes_penalties, planner.tunes_pretraining)
        choice = search.run(planner.first_choice(), planner.most_steps())
        if choice.n_steps < usual and planner.is_plentiful and may_overfit:
            search.improves(n_steps=usual, by=0)  # an unlucky trial may have ended the search
        best = search.best
        if not may_overfit or (search.is_cut_short and choice.strength <= 1) or best.choice.n_steps == usual:
            choice = choice._replace(n_steps=max(choice.n_steps, usual))
        if choice != best.choice or self.split.training is not self.course.training:
            final = self._final(choice)
            # Its rows may include the held-out ones, so this catches a fit gone astray and little else.
            best = final if _merit(final) > _merit(best._replace(score=best.score - tolerance)) else best
        model, backend = best.model, self.course.training.backend
        network = Network.from_parameters(backend, planner.architecture, Parameters(*model["parameters"]))
        chains = None if model["chains"] is None else backend.array(model["chains"].copy())
        return Outcome(network, best.recipe, model["history"], chains, model["n_steps"])

    def _final(self, choice: Choice) -> Trial:
        final = self._attempt(choice, self.course, is_trial=False)
        if final.model["strays"] and not final.is_tempered and self.planner.settings.get("tempering") == "auto":
            return max(final, self._attempt(choice._replace(tempers=True), self.course, is_trial=False), key=_merit)
        return final

    def _trial(self, choice: Choice) -> Trial:
        def report(name: str, done: int, total: int) -> None:
            self.course.report(f"Trials: {name}", done, total)

        course = replace(self.course, training=self.split.training, report=report)
        trial = self._attempt(choice, course, is_trial=True)
        self.trials.append((trial.recipe, trial.score))
        return trial

    def _attempt(self, choice: Choice, course: Course, *, is_trial: bool) -> Trial:
        recipe = self.recipe_for(replace(self.planner, n_rows=course.training.n_rows, choice=choice, is_trial=is_trial))
        made_by = {"recipe": asdict(recipe), "seed": self.seed} | course.rows()
        model = course.journal.once(made_by, partial(self._fit_and_score, choice, recipe, course))
        is_tempered = Parameters(*model["parameters"]).reservoir is not None
        return Trial(choice, recipe, model["score"], model, is_tempered, model["memorises"])

    def _fit_and_score(self, choice: Choice, recipe: Recipe, course: Course) -> Tree:
        """Annealing this short errs in each direction by about as much, so the score is the mean of the two.

        But where forward chains find the more mass, that is real: a mode far from the rows, which training never met.
        And where they miss the rows' own mode they flatter without limit, so they get little credit.
        """
        network, _, history, chains, n_steps = Trainer(self.planner.architecture, self.seed).train(recipe, course)
        n_temperatures = int(np.clip(choice.n_steps // 5, FEWEST_TEMPERATURES, MOST_TEMPERATURES))
        effort = Effort(PARTICLES, CHAINS, (n_temperatures,), allow_exact=False)
        likelihood, held_out = Likelihood(network, self.seed, effort), self.split.held_out
        result, gap = likelihood.evaluate(held_out), 0.0
        if getattr(network.prior, "reservoir", None) is not None:  # log Z, which is unsure there, drops out of this
            seen = _some_rows(self.split.training, np.random.default_rng(self.seed))
            gap = float(likelihood.score(seen).mean()) - result.log_likelihood
        forward, entropy = result.log_likelihood, held_out.encoding.entropy()
        reverse = forward if result.reverse_ais is None else result.reverse_ais
        return {
            "score": min(forward, (forward + reverse) / 2, reverse + MOST_CREDIT),
            "memorises": gap > LARGE_GAP * entropy,
            "strays": reverse - forward > STRAY_MASS or forward - reverse > entropy / 2,
            "parameters": list(network.parameters()),
            "chains": None if chains is None else network.backend.numpy(chains),
            "history": history,
            "n_steps": n_steps,
        }
