"""Whether samples are like real rows: column by column, in pairs, and to a detector that may use anything."""

import numpy as np

from beliefnet.arrays import Doubles, Indices
from beliefnet.checks.cells import Event, events_of, holding
from beliefnet.checks.findings import Finding, check, judged
from beliefnet.checks.study import NotChecked, Study, is_generative
from beliefnet.checks.verdicts import chance

FAR_SHARE, FAR_CORRELATION, FAR_AUC = 0.1, 0.2, 0.2
MOST_PAIRED, FEWEST_CASES = 400, 10  # events; and the rows in which each must hold, and must not
N_TREES, N_LISTED = 40, 5


def _events(study: Study) -> tuple[list[Event], Doubles, Doubles]:
    """The events, and where they hold in the rows and in the samples."""
    tables = study.cells(study.rows), study.sampled_cells
    if not (events := events_of(study.model, *tables)):
        raise NotChecked("No column is known in both the rows and the samples.")
    return events, holding(events, tables[0]), holding(events, tables[1])


def _worst(differences: Doubles, errors: Doubles, limit: float) -> Indices:
    """The places of the largest, with any faults first."""
    return np.lexsort([-differences, differences <= np.maximum(limit, chance(errors))])[:N_LISTED]


@check(is_generative)
def columns(study: Study) -> Finding:
    """Does each label, and each quartile of a number, come as often in samples as in the rows?"""
    events, *tables = study.once(_events)
    real, sampled = (np.nanmean(table, axis=0) for table in tables)
    sizes = [np.isfinite(table).sum(axis=0) for table in tables]
    errors = np.nanstd(np.concat(tables), axis=0) * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    differences = abs(real - sampled)
    worst = _worst(differences, errors, FAR_SHARE)
    table = [
        {"event": events[k].name, "rows": real[k], "samples": sampled[k], "standard_error": errors[k]} for k in worst
    ]
    text = "At worst, “{event}” holds in {rows:.1%} of the rows and {samples:.1%} of the samples.".format(**table[0])
    figures = {"n_events": len(events), "mean_difference": differences.mean(), "largest_difference": differences.max()}
    found = Finding("fine", text, study.beside_samples(study.rows), figures, table)
    cure = "Some kind of row has the wrong weight in the model, or these rows are unlike those that it learned from."
    return judged(found, differences, errors, FAR_SHARE, cure).unless(study.doubt)


@check(is_generative)
def pairs(study: Study) -> Finding:
    """Are the values of any two columns as correlated in samples as in the rows?"""
    events, *tables = study.once(_events)
    cases = np.min([np.nansum(side, axis=0) for table in tables for side in (table, 1 - table)], axis=0)
    varies = np.all([np.nanstd(table, axis=0) > 0 for table in tables], axis=0)
    kept = [k for k in np.argsort(-cases, kind="stable")[:MOST_PAIRED] if cases[k] >= FEWEST_CASES and varies[k]]
    places = np.array([events[k].column for k in kept], int)
    first, second = np.nonzero(places[:, None] < places)
    if not len(first):
        raise NotChecked("No two columns vary enough, in both the rows and the samples.")
    both = np.array([_correlations(table[:, kept])[:, first, second] for table in tables])
    (real, sampled), variances, sizes = both.swapaxes(0, 1)
    # Were the two alike, either's variance would do. A few rows that correlate by chance understate theirs.
    differences, errors = abs(real - sampled), np.sqrt(variances.max(axis=0) * (1 / sizes).sum(axis=0))
    worst = _worst(differences, errors, FAR_CORRELATION)
    names = [{"event": events[kept[first[k]]].name, "other": events[kept[second[k]]].name} for k in worst]
    table = [
        pair | {"rows": real[k], "samples": sampled[k], "standard_error": errors[k]}
        for pair, k in zip(names, worst, strict=True)
    ]
    text = "At worst, “{event}” and “{other}” correlate by {rows:.2f} in the rows and {samples:.2f} in the samples."
    figures = {"n_pairs": len(first), "mean_difference": differences.mean(), "largest_difference": differences.max()}
    found = Finding("fine", text.format(**table[0]), study.beside_samples(study.rows), figures, table)
    cure = "It has not learned how these columns go together. Unless it is overfitted, give it more epochs or units."
    return judged(found, differences, errors, FAR_CORRELATION, cure).unless(study.doubt)


def _correlations(table: Doubles) -> Doubles:
    """For each pair of columns: its correlation, the variance that a row adds (delta method), and its known rows."""
    known = np.isfinite(table).astype(float)
    z, n_rows = np.nan_to_num((table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0)), known.T @ known
    squares, n_rows = z * z, np.maximum(n_rows, 1)
    r, m22, m31 = (a.T @ b / n_rows for a, b in [(z, z), (squares, squares), (squares * z, z)])
    r, m4 = r.clip(-1, 1), np.diag(m22)
    variances = m22 * (1 + r**2 / 2) - r * (m31 + m31.T) + r**2 / 4 * (m4 + m4[:, None])
    # Two rare events may never meet in these rows, so it is at least what normal variables would have.
    return np.array([r, np.maximum(variances, (1 - r**2) ** 2), n_rows])


@check(is_generative)
def detection(study: Study) -> Finding:
    """Can a random forest tell samples from rows? It is scored by its AUC on those that each tree has not seen."""
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.metrics import roc_auc_score

    real, sampled = study.cells(study.rows), study.sampled_cells
    cells, is_real = np.concat([real, sampled]), np.repeat([True, False], [len(real), len(sampled)])
    ranks = np.array([np.unique(column, return_inverse=True)[1] for column in cells.T]).T  # a missing cell comes last
    forest = RandomForestClassifier(N_TREES, min_samples_leaf=3, oob_score=True, random_state=study.seed)
    auc = roc_auc_score(is_real, forest.fit(ranks, is_real).oob_decision_function_[:, 1])
    error = np.sqrt((len(cells) + 1) / (12 * len(real) * len(sampled)))  # Mann and Whitney's, were they alike
    text = f"The forest's AUC is {auc:.2f}, where 0.5 is guessing and 1 is never erring."
    found = Finding("fine", text, study.beside_samples(study.rows), {"auc": auc, "standard_error": error})
    cure = "The samples should not stand in for real rows."
    return judged(found, auc - 0.5, error, FAR_AUC, cure, gross=FAR_AUC / 2).unless(study.doubt)
