"""What `visible` means: which kind of unit each column gets. See docs/tables.md."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from beliefnet.backends.primitives import Array
from beliefnet.tables.bins import Bins
from beliefnet.tables.encoding import Encoding, Part
from beliefnet.tables.kinds import Categories, Pairs, Probabilities, Reals
from beliefnet.tables.source import CELLS_AT_ONCE, Source
from beliefnet.tables.survey import Survey

KINDS = "auto", "bernoulli", "gaussian", "categorical", "binned"
CELLS_TO_STUDY, ROWS_TO_STUDY = 2**21, 50_000
FEW_VALUES, ROWS_FOR_A_VALUE = 8, 5  # so few whole numbers, each so often on average, are labels
SPIKE_SHARE, SPIKE_ROWS = 0.25, 5
HEAVY = 3  # a standard deviation of so many robust ones
IMAGE_COLUMNS = 16
ROWS_FOR_BOTH, COLUMNS_FOR_BOTH = 2_000, 200
MOST_CATEGORIES, MANY_CATEGORIES = 10_000, 100


def choose_encoding(source: Source, visible: Any = "auto", *, for_prediction: bool = False) -> Encoding:
    """`for_prediction` needs no density, so it keeps numbers as numbers, and reads grey images as probabilities."""
    wanted = _wanted(visible, source)
    sample = source.spaced(int(np.clip(CELLS_TO_STUDY // source.n_columns, 200, ROWS_TO_STUDY)))
    may_be_plain = not source.form.labels and np.isin(wanted, ["auto", "bernoulli"]).all()
    if may_be_plain and source.only_bits:
        return replace(
            Encoding.of_bits(_smoothed(sample.sum(axis=0), len(sample))), form=source.form, n_rows=len(source)
        )

    survey, everything = Survey(source), np.arange(source.n_columns)
    has_fractions = not survey.whole.all()
    parts: list[Part]
    if may_be_plain and not has_fractions and survey.low.min() >= 0 and survey.high.max() <= 1:
        parts = [Probabilities(everything)]
    elif for_prediction and may_be_plain and np.all(wanted == "auto") and _is_image(survey):
        parts, has_fractions = [Probabilities(everything, float(survey.high.max()), strict=False)], True
    else:
        kinds = np.array([_kind(asked, j, sample, survey, for_prediction) for j, asked in enumerate(wanted)])
        parts, has_fractions = _parts(kinds, sample, survey), not survey.whole[kinds == "bernoulli"].all()
    encoding = Encoding(
        source.form,
        parts,
        len(source),
        np.zeros(1, np.float32),
        has_fractions,
        bool(survey.n_present.min() < len(source)),
    )
    return replace(encoding, means=_means(encoding, sample))


def _wanted(visible: Any, source: Source) -> Array:
    n_columns = source.n_columns
    wanted: Sequence[Any] = [visible] * n_columns if isinstance(visible, str) else visible
    if isinstance(visible, dict):
        chosen = {source.form.position(key, n_columns): kind for key, kind in visible.items()}
        wanted = [chosen.get(column, "auto") for column in range(n_columns)]
    if np.ndim(wanted) != 1 or len(wanted) != n_columns or not set(wanted) <= set(KINDS):
        raise ValueError(
            f"visible must be one of {', '.join(map(repr, KINDS))}; a list of {n_columns} of them, one for each "
            f"column; or a dict from some columns to them. It is {visible!r:.200}."
        )
    return np.array(wanted)


def _is_image(survey: Survey) -> bool:
    """Many columns that start at zero and share a scale."""
    top = survey.high.max()
    starts_at_zero = survey.low.min() >= 0 and np.mean(survey.low == 0) > 0.5
    return bool(len(survey.low) >= IMAGE_COLUMNS and starts_at_zero and np.mean(survey.high >= 0.9 * top) > 0.5)


def _present(sample: Array, column: int) -> Array:
    values = sample[:, column].astype(np.float64)
    return values[values == values]


def _kind(asked: str, column: int, sample: Array, survey: Survey, for_prediction: bool) -> str:
    form, is_pair = survey.source.form, survey.is_pair[column]
    if column in form.labels:
        if asked in ("gaussian", "binned") or (asked == "bernoulli" and not is_pair):
            labels = form.labels[column]
            raise ValueError(
                f"{form.title(column)} holds {len(labels)} labels, such as {labels[0]!r}, which "
                f'visible="{asked}" cannot model. Use visible="auto" or "categorical".'
            )
        if asked == "auto":
            _check_labels(column, survey)
        return "pair" if is_pair and asked != "categorical" else "categorical"
    if asked not in ("auto", "binned"):
        return asked
    numeric = for_prediction and asked == "auto"
    if is_pair:
        return "gaussian" if numeric and (survey.low[column], survey.high[column]) != (0, 1) else "pair"
    if numeric and (len(survey.source) < ROWS_FOR_BOTH or survey.source.n_columns > COLUMNS_FOR_BOTH):
        return "gaussian"
    counts = np.unique(_present(sample, column), return_counts=True)[1]
    if numeric:  # a spike squeezes the other values together; bins beside the number set them apart again
        return "both" if len(counts) > 2 * FEW_VALUES and counts.max() >= counts.sum() / 2 else "gaussian"
    if asked == "auto" and survey.whole[column] and len(counts) <= min(FEW_VALUES, counts.sum() / ROWS_FOR_A_VALUE):
        return "few"
    is_spiked = counts.max(initial=0) >= max(SPIKE_SHARE * counts.sum(), SPIKE_ROWS)
    return "binned" if is_spiked or (asked == "binned" and len(counts)) else "gaussian"


def _check_labels(column: int, survey: Survey) -> None:
    form = survey.source.form
    labels, name = form.labels[column], form.title(column)
    override = f'If they really are labels, pass visible={{{form.name(column)[7:]}: "categorical"}}.'
    if form.types[column] == "text" and len(labels) > 2 * FEW_VALUES:
        strays = [
            label for label in labels if not str(label).strip(" +-%$").replace(",", "").replace(".", "").isdigit()
        ]
        if len(strays) <= len(labels) // 10:
            cause = f"numbers, but also {strays[0]!r}" if strays else f"numbers stored as text, such as {labels[0]!r}"
            raise ValueError(f"{name} holds {cause}. Convert it to numbers, with NaN for what is missing. {override}")
    if len(labels) > max(MANY_CATEGORIES, survey.n_present[column] / 2):
        raise ValueError(f"{name} has {len(labels):,} different values, like an identifier. Leave it out. {override}")


def _parts(kinds: Array, sample: Array, survey: Survey) -> list[Part]:
    bits, pairs, reals = (np.flatnonzero(np.isin(kinds, own)) for own in ("bernoulli", "pair", ["gaussian", "both"]))
    parts: list[Part] = [Probabilities(bits), Pairs(pairs, survey.low[pairs], survey.high[pairs])]
    distinct = survey.distinct(np.flatnonzero(np.isin(kinds, ["categorical", "few"])), MOST_CATEGORIES)
    for column in np.flatnonzero(np.isin(kinds, ["categorical", "few", "binned", "both"])).tolist():
        if kinds[column] in ("binned", "both") or (kinds[column] == "few" and len(distinct[column]) > 2 * FEW_VALUES):
            values = np.append(_present(sample, column), [survey.low[column], survey.high[column]])
            parts.append(Bins.of(column, values, bool(survey.whole[column])))
        else:
            parts.append(Categories(np.array([column]), distinct[column]))
    return [part for part in (*parts, _reals(reals, sample, survey)) if len(part.columns)]


def _reals(columns: Array, sample: Array, survey: Survey) -> Reals:
    deviation, quartiles = survey.deviation[columns], np.zeros((3, len(columns)))
    for place, column in enumerate(columns):
        if len(values := _present(sample, column)):
            quartiles[:, place] = np.quantile(values, [0.25, 0.5, 0.75])
    robust = (quartiles[2] - quartiles[0]) / 1.349  # the standard deviation, for a Gaussian
    heavy = (robust > 0) & (deviation > HEAVY * robust)
    centre = np.where(heavy, quartiles[1], survey.mean[columns])
    spread = np.where(heavy, robust, np.where(deviation > 0, deviation, np.maximum(abs(centre), 1)))
    return Reals(columns, centre, spread, heavy, survey.whole[columns], survey.low[columns], survey.high[columns])


def _smoothed(totals: Array, counts: Any, n_values: Any = 2) -> Array:
    return ((totals + 1 / n_values) / (counts + 1)).astype(np.float32)


def _means(encoding: Encoding, sample: Array) -> Array:
    """The encoding's own `means` must be zero."""
    layout, totals, counts = encoding.layout, 0.0, 0
    for block in np.array_split(sample, min(len(sample), -(-len(sample) * layout.n_units // CELLS_AT_ONCE))):
        states, known, *_ = encoding.encode(block)
        totals, counts = (
            totals + states.sum(axis=0, dtype=float),
            counts + (len(block) if known is None else known.sum(0)),
        )
    n_values = np.repeat(layout.cell_sizes, layout.cell_sizes).astype(float)
    n_values[: layout.n_bits], n_values[layout.n_discrete_units :] = 2, np.inf
    return _smoothed(np.asarray(totals), counts, n_values)
