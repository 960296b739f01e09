"""Whether samples copy the training rows. Real rows repeat each other too, so they set what is to be expected."""

import numpy as np

from beliefnet.checks.findings import Finding, check, judged
from beliefnet.checks.study import COPIED, N_SAMPLES, NotChecked, Study, is_generative
from beliefnet.checks.twins import as_points, distances, have_twins
from beliefnet.checks.verdicts import excess

NEAR = 0.05  # a near copy is as close to a training row as this share of real rows are
MANY = COPIED, 0.15  # of the samples, beyond what is expected: exact copies, and near ones


@check(is_generative)
def copying(study: Study) -> Finding:
    """Do samples repeat the training rows? They may do so, exactly or nearly, up to twice as often as real rows."""
    searched, sampled = study.searched, study.sampled_cells
    known, rng = study.cells(searched), np.random.default_rng(study.seed)
    if len(known) < 2:
        raise NotChecked("It needs more than one row.")
    if study.learned is None and not study.doubt:  # or else these are training rows
        raise NotChecked("It needs the training rows (X_train, or --training).")
    # Without new rows, each training row stands for one, and its nearest row is the second: the first is itself.
    has_new = study.learned is not None and study.doubt is None
    real, rank = (study.cells(study.rows), 1) if has_new else (known, 2)
    real = real[rng.permutation(len(real))[:N_SAMPLES]]
    exact = have_twins(sampled, known), have_twins(real, known, rank)
    labelled = [column for column, kind in enumerate(study.model.visible_) if kind == "categorical"]
    known_points, real_points, sampled_points = as_points([known, real, sampled], labelled)
    usual = distances(real_points, known_points, rank)
    radius = np.quantile(usual, NEAR, method="lower")
    near = distances(sampled_points, known_points) <= radius, usual <= radius
    more, errors, shares = np.transpose([excess(*exact), excess(*near)])

    n_exact, n_near, expected = exact[0].sum(), near[0].sum(), N_SAMPLES * shares
    text = (
        f"Of {N_SAMPLES:,} samples, {n_exact:,} equal a {searched.kind}, and {n_near:,} equal one or lie very near it. "
        f"{'New rows' if has_new else 'The other rows'} would give {expected[0]:,.0f} and {expected[1]:,.0f}."
    )
    figures = {"n_samples": N_SAMPLES, "n_copies": n_exact, "n_near_copies": n_near}
    figures |= {"expected_copies": expected[0], "expected_near_copies": expected[1]}
    rows = study.beside_samples(searched) + f"; {len(real):,} new rows at random" * has_new
    cure = (
        "It has learned rows by heart, so its samples give them away. Train for fewer epochs, or raise the penalties."
    )
    found = Finding("fine", text, rows, figures)
    found = judged(found, more, errors, np.maximum(shares, MANY), cure, 2 * MANY[1], strict=True).unless(
        study.training_doubt
    )
    if shares[0] > 0.5 and not has_new and have_twins(rng.permuted(known, axis=0)[:N_SAMPLES], known).mean() < 0.5:
        return found.unless(
            "Most training rows are there twice or more. Only new rows can tell whether that is natural."
        )
    return found
