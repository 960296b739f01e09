"""A whole fit whose length is "auto": trials on most of the rows, then the final fit, and the better of the two."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.inference.likelihood import CHAINS, Effort, Likelihood
from beliefnet.io.storage import Tree
from beliefnet.models.network import Network
from beliefnet.models.parameters import Parameters
from beliefnet.selection.holdout import hold_out
from beliefnet.selection.rules import Choice, Planner
from beliefnet.selection.search import Search, Trial
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import Source
from beliefnet.training import Callbacks, Data, Loader, Recipe, Result, fit

FEWEST_ROWS, HELD_OUT_SHARE = 50, 0.15
ROWS_TO_SCORE, GAPPY_ROWS_TO_SCORE, CELLS_TO_SCORE = 2_000, 400, 2**22
PARTICLES, FEWEST_TEMPERATURES, MOST_TEMPERATURES = 100, 300, 2_000
STRAY_MASS, MOST_CREDIT = 0.5, 2.0  # nats
LARGE_GAP = 0.1  # between training and held-out rows, as a share of a row's entropy under independent columns
TOLERANCE, NOISE = 0.001, 0.04  # as such shares too; the second for one row


class Split(NamedTuple):
    training: Loader
    held_out: Rows


def split(data: Data, groups: Array | None, seed: int) -> Split | None:
    """None if no rows can be spared."""
    (training, validation), rng = data, np.random.default_rng(seed)
    if validation is None:
        share = min(HELD_OUT_SHARE, ROWS_TO_SCORE / training.n_rows)
        kept, held = hold_out(len(training.rows), share, rng, training.weights, groups)
        if held is None or training.n_rows < FEWEST_ROWS:
            return None
        training, validation = training.weighted(kept), training.weighted(held)
    return Split(training, _some_rows(validation, rng))


def _some_rows(loader: Loader, rng: np.random.Generator) -> Rows:
    rows = loader.rows
    most = min(GAPPY_ROWS_TO_SCORE if rows.encoding.has_missing else ROWS_TO_SCORE, 1 + CELLS_TO_SCORE // rows.n_units)
    cells = rows.source.take(np.sort(loader.shuffled(rng, min(loader.n_rows, most))))
    return Rows(Source(rows.source.form, cells), rows.encoding)


def _merit(trial: Trial) -> tuple[bool, float]:
    """Longer annealing may find far more stray mass than this did, so any such model ranks below all others."""
    return not trial.model["strays"], trial.score


@dataclass
class Trials:
    planner: Planner
    data: Data
    split: Split
    callbacks: Callbacks
    scores: list[tuple[Recipe, float]] = field(default_factory=list)

    def run(self, *, rows_are_alike: bool) -> tuple[Result, Recipe]:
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
        if choice != best.choice or self.split.training is not self.data.training:
            final = self._final(choice)
            # Its rows may include the held-out ones, so this catches a fit gone astray and little else.
            if self.callbacks.is_stopped or _merit(final) > _merit(best._replace(score=best.score - tolerance)):
                best = final
        if (
            best is search.best and self.callbacks.on_record
        ):  # it is the final fit after all, so the callback must see it
            trial_rows = self.data._replace(training=self.split.training)
            best = self._attempt(
                best.choice, trial_rows, watching := Callbacks(self.callbacks.on_record), is_trial=True
            )
            self.callbacks.is_stopped = watching.is_stopped
        model, backend = best.model, self.data.training.backend
        network = Network.from_parameters(backend, planner.architecture, Parameters(*model["parameters"]))
        chains = None if model["chains"] is None else backend.array(model["chains"].copy())
        return Result(network, model["history"], chains, model["n_steps"]), best.recipe

    def _final(self, choice: Choice) -> Trial:
        final = self._attempt(choice, self.data, self.callbacks, is_trial=False)
        may_temper = (
            not (final.is_tempered or self.callbacks.is_stopped) and self.planner.settings.get("tempering") == "auto"
        )
        if final.model["strays"] and may_temper:
            tempered = self._attempt(choice._replace(tempers=True), self.data, self.callbacks, is_trial=False)
            return tempered if self.callbacks.is_stopped else max(final, tempered, key=_merit)
        return final

    def _trial(self, choice: Choice) -> Trial:
        trial_rows = self.data._replace(training=self.split.training)
        trial = self._attempt(choice, trial_rows, self.callbacks.for_trial(), is_trial=True)
        self.scores.append((trial.recipe, trial.score))
        return trial

    def _attempt(self, choice: Choice, data: Data, callbacks: Callbacks, *, is_trial: bool) -> Trial:
        recipe = replace(self.planner, n_rows=data.training.n_rows, choice=choice, is_trial=is_trial).recipe()
        stages = [stage and asdict(stage) for stage in (recipe.greedy, recipe.wake_sleep)]
        if (
            model := callbacks.checkpoint.recall_result({"stages": stages, "seed": recipe.seed} | data.selection())
        ) is None:
            model = self._scored(choice, fit(data, recipe, callbacks))
            if not callbacks.is_stopped:
                callbacks.checkpoint.keep_result(model)
        is_tempered = Parameters(*model["parameters"]).reservoir is not None
        return Trial(choice, recipe, model["score"], model, is_tempered, model["memorises"])

    def _scored(self, choice: Choice, result: Result) -> Tree:
        """Annealing this short errs in each direction by about as much, so the score is the mean of the two.

        But where forward chains find the more mass, that is real: a mode far from the rows, which training never met.
        And where they miss the rows' own mode they flatter without limit, so they get little credit.
        """
        network, seed = result.network, self.planner.seed
        n_temperatures = int(np.clip(choice.n_steps // 5, FEWEST_TEMPERATURES, MOST_TEMPERATURES))
        effort = Effort(PARTICLES, CHAINS, (n_temperatures,), allow_exact=False)
        likelihood, held_out = Likelihood(network, seed, effort), self.split.held_out
        evaluation, gap = likelihood.evaluate(held_out), 0.0
        if (rbm := network.prior.rbm) and rbm.reservoir is not None:  # log Z, which is unsure there, drops out of this
            seen = _some_rows(self.split.training, np.random.default_rng(seed))
            gap = float(likelihood.score(seen).mean()) - evaluation.log_likelihood
        forward, entropy = evaluation.log_likelihood, held_out.encoding.entropy()
        reverse = forward if evaluation.reverse_ais is None else evaluation.reverse_ais
        return {
            "score": min(forward, (forward + reverse) / 2, reverse + MOST_CREDIT),
            "memorises": gap > LARGE_GAP * entropy,
            "strays": reverse - forward > STRAY_MASS or forward - reverse > entropy / 2,
            "parameters": list(network.parameters()),
            "chains": None if result.chains is None else network.backend.numpy(result.chains),
            "history": result.history,
            "n_steps": result.n_steps,
        }
