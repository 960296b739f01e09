"""What an outlier detector flags."""

import numpy as np
from sklearn.base import is_outlier_detector

from beliefnet.arrays import Array
from beliefnet.checks.cells import as_numbers, column_name, in_words, rows_at
from beliefnet.checks.findings import Finding, check, judged
from beliefnet.checks.study import Study
from beliefnet.tables.intake import library_of
from beliefnet.wording import plural

N_ROWS, N_CELLS = 10, 3
GROSS_SHARE = 0.25


@check(is_outlier_detector)
def outliers(study: Study) -> Finding:
    """Does it flag at most twice the share that it was set to? The table has the oddest rows and cells."""
    model, rows = study.model, study.rows
    names = _names(study)
    oddness, form = -model.decision_function(rows.X), model.encoding_.form
    oddest = np.argsort(-oddness, kind="stable")[:N_ROWS]
    chosen, table = rows_at(rows.X, oddest), []
    for place, cells, nats in zip(oddest, as_numbers(model, chosen), np.asarray(model.explain(chosen)), strict=True):
        blamed = [j for j in np.argsort(-nats, kind="stable")[:N_CELLS] if nats[j] > 0]
        odd = [{"column": column_name(form, j), "value": in_words(form, j, cells[j]), "nats": nats[j]} for j in blamed]
        table.append({"row": str(names[rows.places[place]]), "oddness": oddness[place], "cells": odd})
    n_flagged, usual = int(np.sum(oddness > 0)), model.contamination
    share = n_flagged / len(rows)
    text = f"It flags {n_flagged:,} of {plural(len(rows), 'row')}, or {share:.1%}. It was set to flag {usual:.1%}."
    figures = {"n_outliers": n_flagged, "n_rows": len(rows), "share": share, "contamination": usual}
    cure = "Either these rows are unlike those that it learned from, or it has learned those too closely."
    found, error = Finding("fine", text, str(rows), figures, table), np.sqrt(usual * (1 - usual) / len(rows))
    found = judged(found, share - usual, error, min(usual, GROSS_SHARE), cure, GROSS_SHARE)
    return found.unless(study.doubt and "That share was set on these rows. A verdict needs new ones.")


def _names(study: Study) -> Array:
    """Those that were given, or a frame's index, or positions from 0."""
    whole, n_rows = study.rows.whole, np.shape(study.rows.whole)[0]
    if study.row_names is None:
        return np.asarray(whole.index) if library_of(whole) == "pandas" else np.arange(n_rows)
    if len(study.row_names) != n_rows:
        raise ValueError(f"There are {plural(n_rows, 'row')}, but {plural(len(study.row_names), 'name')} for them.")
    return np.asarray(study.row_names)
