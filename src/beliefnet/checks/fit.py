"""How well a model has learned: its likelihood, how far to trust that, and whether it holds on new rows."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from beliefnet.checks.cells import rows_at
from beliefnet.checks.copies import copying
from beliefnet.checks.findings import Finding, beating, check, judged
from beliefnet.checks.prediction import performance
from beliefnet.checks.study import Study, Table, is_generative, is_predictor
from beliefnet.checks.verdicts import Gain, gain_of
from beliefnet.estimators.rbm import RBM
from beliefnet.wording import plural

SAMPLES_TO_SCORE = 200
LOST_SHARE = 0.5  # of its gain over the baseline
LARGE_DROP = 0.1  # of the best held-out figure in a history
DEAD_SPREAD, MANY_DEAD, FEW_PARTICLES = 0.01, 0.9, 3
CURE = "More rows help. So do fewer epochs or higher penalties, above all if you set those yourself."


def _baseline(study: Study) -> RBM:
    """Independent columns in the model's own units, which are an RBM that has not been trained."""
    rows = study.model.as_rows((study.training or study.rows).X)
    return RBM(1, n_iter=0, lateral=False, random_state=0).fit(rows)


def _scored(study: Study, table: Table) -> tuple[dict[str, Any], Gain]:
    """What `beliefnet score` prints, and the lead over independent columns."""
    rows = study.model.as_rows(table.X)
    if hasattr(study.model, "evaluate"):
        evaluation, scores = study.model.evaluate(rows, return_scores=True)
        figures = asdict(evaluation)
    else:
        scores = study.model.score_samples(rows)
        figures = {"log_likelihood": float(scores.mean()), "n_rows": len(rows)}
    _, baseline, error = gain_of(scores, study.once(_baseline).score_samples(rows))
    return figures, Gain(figures["log_likelihood"], baseline, float(np.hypot(error, figures.get("standard_error", 0))))


def _gain(study: Study, table: Table) -> Gain:
    gain: Gain = study.once(performance, table).gain if is_predictor(study.model) else study.once(_scored, table)[1]
    return gain


@check(is_generative)
def likelihood(study: Study) -> Finding:
    """Are the rows likelier than under independent columns? It has the figures of `Evaluation` too."""
    figures, gain = study.once(_scored, study.rows)
    figures = figures | {"baseline": gain.baseline, "gain_standard_error": gain.error}
    text = f"It scores {gain.score:.3f} nats a row, and independent columns {gain.baseline:.3f}."
    return beating(Finding("fine", text, str(study.rows), figures), gain, len(study.rows)).unless(study.doubt)


@check(lambda model: is_generative(model) or is_predictor(model))
def overfitting(study: Study) -> Finding:
    """Do new rows keep half of its lead over the baseline on its training rows?

    With one table alone it can find a fault, but cannot rule one out.
    """
    if study.training and not study.doubt:
        return _by_both_tables(study, study.training).unless(study.training_doubt)
    if study.given and is_generative(study.model):
        if (copies := copying.of(study)).verdict == "fault":
            return replace(copies, text=f"It is overfitted: its samples copy the rows. {CURE}")
        if not study.doubt and (found := _by_own_samples(study)).verdict == "fault":
            return found
    return _by_history(study)


def _by_both_tables(study: Study, training: Table) -> Finding:
    trained, new = _gain(study, training), _gain(study, study.rows)
    measure = study.once(performance, study.rows).measure if is_predictor(study.model) else "log-likelihood"
    form = ".1%" if measure == "accuracy" else ".3f"
    text = f"Its {measure} is {trained.score:{form}} on training rows and {new.score:{form}} on new ones."
    figures = {"measure": measure, "training": trained.score, "new": new.score}
    figures |= {"training_baseline": trained.baseline, "new_baseline": new.baseline}
    found = Finding("fine", text, f"{study.rows}; {training}", figures)
    return _kept(found, trained, new, f"It is overfitted: most of its lead is lost. {CURE}")


def _by_own_samples(study: Study) -> Finding:
    """A model expects as much of new rows as of its own samples."""
    samples = study.model.as_rows(rows_at(study.samples, np.arange(SAMPLES_TO_SCORE)))
    own = gain_of(*(model.score_samples(samples) for model in (study.model, study.once(_baseline))))
    new = _gain(study, study.rows)
    text = f"Its own samples score {own.score:.3f} nats a row, and these rows {new.score:.3f}."
    rows = f"{study.rows}; {SAMPLES_TO_SCORE} samples with seed {study.seed}"
    found = Finding("fine", text, rows, {"samples": own.score, "new": new.score})
    return _kept(found, own, new, f"It is overfitted, or these rows are unlike those that it learned from. {CURE}")


def _kept(found: Finding, expected: Gain, got: Gain, cure: str) -> Finding:
    if expected.value <= 0:
        return found.unless("It has no lead to lose.")
    lost, error = expected.value - got.value, np.hypot(expected.error, got.error)
    return judged(found, lost, error, LOST_SHARE * expected.value, cure, strict=True)


def _by_history(study: Study) -> Finding:
    """What the fit itself measured, at the epoch whose weights it kept."""
    wanted = "new rows beside its training rows" if study.learned else "the training rows too (X_train, or --training)"
    needs = f"A verdict needs {wanted if study.given else 'both new rows and its training rows'}."
    history = getattr(study.model, "history_", [])
    records = [x for x in history if x["stage"] == history[-1]["stage"] and x["validation"] is not None]
    if not records:
        return Finding("not checked", needs)
    best = max(records, key=lambda record: record["validation"])
    saved = best if getattr(study.model, "early_stopping", False) is not False else records[-1]
    text = (
        "It keeps the weights of epoch {epoch}, when its {measure} was {train:.3f} on training rows and "
        "{validation:.3f} on held-out ones."
    ).format(**saved)
    figures = {name: saved[name] for name in ("epoch", "measure", "train", "validation")}
    if best["validation"] - saved["validation"] > LARGE_DROP * abs(best["validation"]):
        text += f" It is overfitted: after epoch {best['epoch']} the latter scored {best['validation']:.3f}. {CURE}"
        return Finding("fault", text, "the rows that the fit watched", figures)
    return Finding("not checked", f"{text} {needs}", "the rows that the fit watched", figures)


@check(lambda model: hasattr(model, "evaluate"))
def estimation(study: Study) -> Finding:
    """Can the likelihood be trusted? Annealing must agree in both directions, and particles must not be few."""
    all_figures, rows = study.once(_scored, study.rows)[0], str(study.rows)
    names = "kind method standard_error ais reverse_ais directions_agree effective_sample_size".split()  # noqa: SIM905
    figures = {name: all_figures[name] for name in names}
    kind, method, error, forward, reverse, agree, n_effective = figures.values()
    if kind != "estimate":
        bound = " It is a bound, since some cells are fractions." * (kind == "bound")
        return Finding("fine", f"The likelihood is summed exactly.{bound}", rows, figures)
    text = f"The likelihood is estimated by {method}, to ± {error:.3f} nats."
    text += f" Annealing gives {forward:.3f} forward and {reverse:.3f} in reverse." if agree is not None else ""
    if agree is False:
        cure = "Its chains mix poorly, so trust neither figure closely. More gibbs_steps or weight_decay help."
        return Finding("fault", f"{text} {cure}", rows, figures)
    if n_effective and n_effective < FEW_PARTICLES:
        cure = f"A row's particles are worth only {n_effective:.1f}, so it errs low. Train with more n_particles."
        return Finding("fault", f"{text} {cure}", rows, figures)
    return Finding("fine", text, rows, figures)


@check(lambda model: is_generative(model) and hasattr(model, "transform"))
def dead_units(study: Study) -> Finding:
    """Does at least a tenth of the hidden units respond to the rows? Some idle ones do no harm."""
    model, rows = study.model, study.model.as_rows(study.rows.X)
    spreads = [np.asarray(model.transform(rows, k + 1)).std(axis=0) for k in range(len(model.weights_))]
    table = [{"layer": k + 1, "n_units": len(x), "n_dead": np.sum(x < DEAD_SPREAD)} for k, x in enumerate(spreads)]
    n_dead, n_units = (sum(layer[name] for layer in table) for name in ("n_dead", "n_units"))
    text = f"The rows move {n_units - n_dead:,} of its {plural(n_units, 'hidden unit')}, and leave {n_dead:,} idle."
    found = Finding("fine", text, str(study.rows), {"n_units": n_units, "n_dead": n_dead}, table)
    if n_dead > MANY_DEAD * n_units:
        return found.faulted("Smaller layers would do as well, and sooner; or the penalties are too strong.")
    return found
