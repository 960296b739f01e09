"""How well a classifier or regressor predicts, where it errs, and whether it knows how sure it can be."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import r2_score, root_mean_squared_error

from beliefnet.arrays import Array, Doubles, Indices
from beliefnet.checks.findings import Finding, beating, check, judged
from beliefnet.checks.study import NotChecked, Study, Table, is_predictor
from beliefnet.checks.verdicts import Gain, chance, gain_of
from beliefnet.wording import plural, rounded

MOST_BANDS, ROWS_IN_A_BAND = 8, 40
FAR_BIAS = 0.5  # of the root mean squared error
FAR_PROBABILITY, GROSS_PROBABILITY = 0.05, 0.25
COVERAGES = 0.5, 0.8, 0.9, 0.95


def score_figures(predicted: Array, answers: Array, *, are_labels: bool) -> dict[str, Any]:
    """What `beliefnet score` prints. Both arrays have a column for each target."""
    if are_labels:
        share = float(np.all(predicted == answers, axis=1).mean())
        figures = {"accuracy": share, "standard_error": float(np.sqrt(share * (1 - share) / len(answers)))}
        return figures | {"n_rows": len(answers)}
    r2 = float(r2_score(answers, predicted)) if len(answers) > 1 else None
    return {"r2": r2, "rmse": float(root_mean_squared_error(answers, predicted)), "n_rows": len(answers)}


class Performance(NamedTuple):
    """The arrays have a column for each target."""

    measure: str
    gain: Gain
    answers: Array
    predicted: Array
    probabilities: list[Doubles]  # of a classifier, for each target


def performance(study: Study, table: Table) -> Performance:
    """The baseline gives every row the commonest answer, or the mean, of these rows."""
    model, answers = study.model, table.y
    if is_classifier(model):
        probabilities = _for_each_target(model.predict_proba(table.X))
        best = zip(_for_each_target(model.classes_), probabilities, strict=True)
        predicted = np.column_stack([classes.astype(object)[shares.argmax(axis=1)] for classes, shares in best])
    else:
        probabilities, predicted = [], np.asarray(model.predict(table.X), float).reshape(len(table), -1)
    if predicted.shape != answers.shape:
        raise ValueError(f"The model predicts {predicted.shape[1]} columns, but the answers have {answers.shape[1]}.")
    if probabilities:
        commonest = np.array(Counter(map(tuple, answers)).most_common(1)[0][0], object)
        scores = (np.all(guess == answers, axis=1).astype(float) for guess in (predicted, commonest))
        return Performance("accuracy", gain_of(*scores), answers, predicted, probabilities)
    answers = answers.astype(float)
    if not (variances := answers.var(axis=0)).all():
        raise NotChecked("The right answers are all the same, so there is nothing to predict.")
    scores = (1 - np.mean((guess - answers) ** 2 / variances, axis=1) for guess in (predicted, answers.mean(axis=0)))
    return Performance("R²", gain_of(*scores), answers, predicted, [])


def _for_each_target(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


def _targets(result: Performance) -> Iterator[tuple[dict[str, int], Array, Array]]:
    """Each one's answers and predictions, and what names it in a table if there are several."""
    for k, (answers, predicted) in enumerate(zip(result.answers.T, result.predicted.T, strict=True)):
        yield {"target": k + 1} if result.answers.shape[1] > 1 else {}, answers, predicted


def _bands(values: Doubles) -> list[Indices]:
    """Equally many rows in each, by ascending value. Ties are not parted, or the order of the file would count."""
    shares = np.linspace(0, 1, 1 + int(np.clip(len(values) // ROWS_IN_A_BAND, 1, MOST_BANDS)))[1:-1]
    bands = np.searchsorted(np.quantile(values, shares), values)
    return [np.flatnonzero(bands == band) for band in np.unique(bands)]


@check(is_predictor)
def score(study: Study) -> Finding:
    """Does it beat always giving the commonest class, or the mean? It has the figures of `beliefnet score` too."""
    result = study.once(performance, study.rows)
    gain, figures = result.gain, score_figures(result.predicted, result.answers, are_labels=bool(result.probabilities))
    if result.probabilities:
        text = f"It is right in {gain.score:.1%} of the rows. The commonest answer would be in {gain.baseline:.1%}."
        figures |= {"baseline": gain.baseline}
    else:
        figures |= {"baseline": 0.0, "baseline_rmse": result.answers.std(axis=0).mean()}
        errors = rounded(figures["rmse"]), rounded(figures["baseline_rmse"])
        text = "Its typical error (RMSE) is {}. Always giving the mean would err by {}, for an R² of 0.".format(*errors)
    found = Finding("fine", text, str(study.rows), figures | {"gain_standard_error": gain.error})
    return beating(found, gain, len(study.rows)).unless(study.doubt)


@check(is_classifier)
def errors_by_class(study: Study) -> Finding:
    """Does it find most rows of every class? The table has what each class is taken for."""
    table: list[dict[str, Any]] = []
    result, class_sizes = study.once(performance, study.rows), []
    parts = _targets(result), _for_each_target(study.model.classes_)
    for (target, answers, predicted), classes in zip(*parts, strict=True):
        n_predicted, n_answers = Counter(predicted), Counter(answers)
        class_sizes += [(n_answers[label], str(label)) for label in classes.tolist()]
        for label, guesses in pd.Series(predicted).groupby(answers, sort=False):
            counts = Counter(guesses)
            n_right, mistakes = counts.pop(label, 0), counts.most_common()
            figures = {"class": label, "n_rows": len(guesses), "recall": n_right / len(guesses)}
            figures |= {"precision": n_right / n_predicted[label] if n_predicted[label] else None}
            table.append(target | figures | {"taken_for": [{"class": x, "n_rows": n} for x, n in mistakes]})
    table.sort(key=lambda row: (row["recall"], str(row["class"])))
    recalls, sizes = (np.array([row[name] for row in table]) for name in ("recall", "n_rows"))
    worst = table[np.argmax((0.5 - recalls) * np.sqrt(sizes)) if recalls[0] < 0.5 else 0]
    text = "It does worst on “{class}”, and finds {recall:.1%} of those rows.".format(**worst)
    found = Finding("fine", text, str(study.rows), {"mean_recall": recalls.mean()}, table)
    cure = "If that class matters, give it more rows or more weight, or act on its probability."
    errors, (fewest, rarest) = 0.5 / np.sqrt(sizes), min(class_sizes)
    found = judged(found, 0.5 - recalls, errors, 0, cure, gross=0.5, strict=True).unless(study.doubt)
    would_show = fewest > chance(np.ones(len(sizes)))[0] ** 2  # as a fault, were none of its rows found
    return found.unless(None if would_show else f"But “{rarest}” has {plural(fewest, 'row')}, too few to judge it by.")


@check(is_regressor)
def errors_by_size(study: Study) -> Finding:
    """Are its low, middling and high predictions each right on average?"""
    table, limits = [], []
    for target, answers, predicted in _targets(study.once(performance, study.rows)):
        errors = predicted - answers
        for band in _bands(predicted):
            figures = {"n_rows": len(band), "predicted": predicted[band].mean(), "actual": answers[band].mean()}
            figures |= {"rmse": np.sqrt(np.mean(errors[band] ** 2))}
            table.append(target | figures | {"standard_error": errors[band].std() / np.sqrt(len(band))})
            limits.append(FAR_BIAS * np.sqrt(np.mean(errors**2)) or 1.0)
    biases = np.array([abs(row["predicted"] - row["actual"]) for row in table]) / limits
    worst = table[biases.argmax()]
    said, actual = rounded(worst["predicted"]), rounded(worst["actual"])
    text = f"At worst, where it predicts about {said}, the answers average {actual}."
    found = Finding("fine", text, str(study.rows), {"largest_bias": worst["predicted"] - worst["actual"]}, table)
    cure = "It is biased there: it is barely trained, or the answers have drifted since."
    return judged(found, biases, np.divide([x["standard_error"] for x in table], limits), 1, cure).unless(study.doubt)


@check(is_predictor)
def calibration(study: Study) -> Finding:
    """Do its probabilities, or a regressor's intervals, come true as often as they say?"""
    result = study.once(performance, study.rows)
    claims = _probabilities(study, result) if result.probabilities else _intervals(study, result)
    table: list[dict[str, Any]] = [
        name
        | {"n_rows": len(said), "said": said.mean(), "came_true": came_true.mean()}
        | {"standard_error": np.sqrt(np.sum(said * (1 - said))) / len(said)}
        for name, said, came_true in claims
    ]
    if not table:
        raise NotChecked("It held out too few rows to give intervals. Fit it with X_val, or with early_stopping=True.")
    said, came_true, errors = (np.array([x[name] for x in table]) for name in ("said", "came_true", "standard_error"))
    # A narrow interval rests on the same few held-out errors as a wide one, but moves further with them.
    limits = FAR_PROBABILITY if result.probabilities else np.maximum(FAR_PROBABILITY, (1 - said) / 2)
    worst = table[np.argmax(abs(said - came_true) / np.maximum(limits, chance(errors)))]
    text = {
        "answer": "At worst, where it is {said:.1%} sure, it is right in {came_true:.1%} of the rows.",
        "class": "At worst, it expects “{class}” in {said:.1%} of the rows, and that comes in {came_true:.1%}.",
        "interval": "At worst, its {said:.0%} intervals hold {came_true:.1%} of the answers.",
    }[worst["claim"]].format(**worst)
    found = Finding("fine", text, str(study.rows), {"largest_difference": abs(said - came_true).max()}, table)
    cure = "Do not take those figures at their word. Fit with validation rows that are like these."
    found = judged(found, abs(said - came_true), errors, limits, cure, GROSS_PROBABILITY)
    return replace(found, verdict="fine", text=text).unless(study.doubt) if study.doubt else found


Claim = tuple[dict[str, Any], Doubles, Array]  # what it is about, each row's probability, and whether it came true


def _probabilities(study: Study, result: Performance) -> Iterator[Claim]:
    parts = _targets(result), result.probabilities, _for_each_target(study.model.classes_)
    for (target, answers, predicted), shares, classes in zip(*parts, strict=True):
        sureness = shares.max(axis=1).astype(float).clip(0, 1)
        for band in _bands(sureness):
            yield target | {"claim": "answer"}, sureness[band], predicted[band] == answers[band]
        for label, column in zip(classes.tolist(), shares.T, strict=True):
            yield target | {"claim": "class", "class": label}, column.astype(float).clip(0, 1), answers == label


def _intervals(study: Study, result: Performance) -> Iterator[Claim]:
    rows, n_rows = study.model.as_rows(study.rows.X), len(study.rows)
    for coverage in COVERAGES:
        with suppress(ValueError):  # it held out too few rows for this one
            lower, upper = (end.reshape(n_rows, -1).T for end in study.model.predict_interval(rows, coverage))
            for (target, answers, _), low, high in zip(_targets(result), lower, upper, strict=True):
                yield target | {"claim": "interval"}, np.full(n_rows, coverage), (low <= answers) & (answers <= high)
