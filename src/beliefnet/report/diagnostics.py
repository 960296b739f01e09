"""What may be wrong with a model, in plain words."""

from typing import Any, Literal, NamedTuple

import numpy as np

from beliefnet import RBM, Evaluation
from beliefnet.estimators.base import Estimator
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.predictor import Predictor
from beliefnet.plots import comparisons
from beliefnet.plots.models import Trained
from beliefnet.selection.predictor_rules import ROWS_TO_STOP_EARLY, PredictorRules

DEAD_SPREAD, MANY_DEAD = 0.01, 0.5
LARGE_DROP = 0.1  # of what the model gains over independent columns, or of its own measure
FAR_SHARE, FEW_PARTICLES = 0.1, 3


class Finding(NamedTuple):
    topic: str
    verdict: Literal["fine", "look", "unknown"]
    text: str


def dead_units(model: GenerativeModel, rows: Any) -> Finding:
    layers = [np.asarray(model.transform(rows, layer)) for layer in range(1, len(model.weights_) + 1)]
    dead = [int(np.sum(means.std(axis=0) < DEAD_SPREAD)) for means in layers]
    counts = "; ".join(f"{dead[k]} of {means.shape[1]} in layer {k + 1}" for k, means in enumerate(layers))
    if len(layers[0]) < 10:
        return Finding("Dead units", "unknown", "There are too few rows to see which units respond to them.")
    if not any(dead):
        return Finding("Dead units", "fine", "Every hidden unit responds to the rows.")
    if sum(dead) <= MANY_DEAD * sum(means.shape[1] for means in layers):
        return Finding("Dead units", "fine", f"Some units hardly respond to the rows ({counts}), which does no harm.")
    cure = "Smaller layers would do as well, and sooner; or the penalties are too strong."
    return Finding("Dead units", "look", f"Most units hardly respond to the rows ({counts}). {cure}")


def fit_to_rows(model: GenerativeModel, rows: Any, evaluation: Evaluation) -> Finding:
    """Compare the model with independent columns, which are an RBM that has not been trained."""
    encoded = model.as_rows(rows)
    gain = evaluation.log_likelihood - RBM(1, n_iter=0, random_state=0).fit(encoded).score(encoded)
    if gain > 2 * evaluation.standard_error:
        return Finding("Fit", "fine", f"It scores {gain:.2f} nats a row above independent columns.")
    cure = "It is overfitted or barely trained, or these rows are unlike those that it learned from."
    return Finding("Fit", "look", f"It does no better than independent columns ({gain:+.2f} nats a row). {cure}")


def _was_cross_validated(model: Trained) -> bool:
    """Only a fit in this process has a `recipe_`. A file may be from a release that did not cross-validate."""
    if not (isinstance(model, Predictor) and hasattr(model, "recipe_")):
        return False
    n_rows = min(model.encoding_.n_rows, ROWS_TO_STOP_EARLY - 1)  # more were unlabelled, or some would be held out
    return PredictorRules(model.get_params(), model.encoding_, model.output_encoding_, n_rows).cross_validates()


def overfitting(model: Trained) -> Finding:
    history = [record for record in model.history_ if record["stage"] == model.history_[-1]["stage"]]
    if history and history[-1]["validation"] is not None:
        last, best = history[-1], max(history, key=lambda record: record["validation"])
        text = "Its {measure} ends at {train:.2f} on training rows and {validation:.2f} on others.".format(**last)
        if max(last["train"], best["validation"]) - last["validation"] <= LARGE_DROP * abs(last["validation"]):
            return Finding("Overfitting", "fine", text)
        cure = "If new rows matter, train for fewer epochs or raise weight_decay."
        if last["measure"] == "log-likelihood":
            cure = f"The validation rows did best after epoch {best['epoch']}, where early stopping keeps the weights."
        return Finding("Overfitting", "look", f"{text} It knows the former better. {cure}")
    if trials := getattr(model, "trials_", None):
        best = max(trial["validation"] for trial in trials)
        text = f"Its penalties come from {len(trials)} trials on held-out rows; the best scored {best:.2f}."
        return Finding("Overfitting", "fine", f"{text} Rows that it was trained on score higher than new ones will.")
    if _was_cross_validated(model):
        text = "Cross-validation chose its length of training and its penalty, and the final fit took all the rows."
        return Finding("Overfitting", "fine", f"{text} Rows that it was trained on score higher than new ones will.")
    cure = "Fit with validation rows, or compare this page for the training rows and for new ones."
    return Finding("Overfitting", "unknown", f"It keeps no score of held-out rows. {cure}")


def mixing(evaluation: Evaluation) -> Finding:
    if evaluation.directions_agree is False:
        assert evaluation.reverse_ais is not None
        apart = abs(evaluation.log_likelihood - evaluation.reverse_ais)
        text = f"Its chains move poorly: the two directions of annealing end {apart:.1f} nats apart."
        cure = "The likelihood lies between them. More gibbs_steps or weight_decay help."
        return Finding("Mixing", "look", f"{text} {cure}")
    n_effective = evaluation.effective_sample_size
    if n_effective and n_effective < FEW_PARTICLES and evaluation.kind == "estimate":
        text = f"A row's particles are worth only {n_effective:.1f} independent ones, so the likelihood errs low."
        return Finding("Mixing", "look", f"{text} Train for longer, or with more n_particles.")
    if evaluation.directions_agree:
        return Finding("Mixing", "fine", "Annealing gives the same likelihood in both directions.")
    return Finding("Mixing", "fine", "Its likelihood and its samples need no Markov chain.")


def likeness(model: Estimator, rows: Any, drawn: Any) -> Finding:
    names, real, sampled = comparisons.shares(model, rows, drawn)
    worst, noise = int(np.abs(real - sampled).argmax()), 1 / np.sqrt(np.shape(rows)[0])
    text = f"{names[worst]} holds in {real[worst]:.0%} of the rows and {sampled[worst]:.0%} of the samples."
    if abs(real - sampled)[worst] <= FAR_SHARE + noise:
        return Finding("Samples", "fine", f"Each column's values come about as often as in the data. At worst, {text}")
    return Finding("Samples", "look", f"They differ from the data: {text} Some kind of row may have the wrong weight.")
