"""Can this model be used? Each check holds it against rows, and gives its figures and a verdict."""

from typing import Any

from beliefnet.checks.copies import copying
from beliefnet.checks.findings import Finding
from beliefnet.checks.fit import dead_units, estimation, likelihood, overfitting
from beliefnet.checks.likeness import columns, detection, pairs
from beliefnet.checks.oddness import outliers
from beliefnet.checks.prediction import calibration, errors_by_class, errors_by_size, score
from beliefnet.checks.study import Study

__all__ = [
    "Finding",
    "calibration",
    "columns",
    "copying",
    "dead_units",
    "detection",
    "errors_by_class",
    "errors_by_size",
    "estimation",
    "likelihood",
    "outliers",
    "overfitting",
    "pairs",
    "run",
    "score",
]

_IN_ORDER = (
    *(likelihood, score, outliers, overfitting, copying, errors_by_class, errors_by_size, calibration),
    *(columns, pairs, detection, estimation, dead_units),
)


def run(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    sample_weight: Any = None,
    X_train: Any = None,
    y_train: Any = None,
    sample_weight_train: Any = None,
    row_names: Any = None,
    max_rows: int | None = None,
    random_state: int = 0,
) -> dict[str, Finding]:
    """Make every check that suits the model, and give each one's `Finding` by its name.

    X and y are rows that it has not seen, and `X_train` and `y_train` those that it learned from. Where a fit had
    weights, give both tables theirs: rows are then drawn by weight. `row_names` name the odd rows of X.
    A longer table than `max_rows` gives a random subset. By default that is 1,000 rows if each needs a likelihood, and
    otherwise 100,000. `random_state` seeds the subsets and the samples.
    """
    training = {"X_train": X_train, "y_train": y_train, "sample_weight_train": sample_weight_train}
    options = {"row_names": row_names, "max_rows": max_rows, "random_state": random_state}
    return findings_of(Study(model, X, y, sample_weight=sample_weight, **training, **options))


def findings_of(study: Study) -> dict[str, Finding]:
    return {check.name: check.of(study) for check in _IN_ORDER if check.suits(study.model)}
