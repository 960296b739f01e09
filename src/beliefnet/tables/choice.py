"""What `visible` means: which kind of unit each column gets. See docs/tables.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from beliefnet.arrays import Array, Doubles, Floats, Indices, Numbers
from beliefnet.caching import cached
from beliefnet.tables.bins import Bins
from beliefnet.tables.encoding import Encoding
from beliefnet.tables.identifiers import are_dates, is_identifier
from beliefnet.tables.kinds import Categories, Pairs, Probabilities, Reals
from beliefnet.tables.quantiles import Quantiles
from beliefnet.tables.source import CELLS_AT_ONCE, Source
from beliefnet.tables.survey import Survey, sorted_columns
from beliefnet.tables.translation import Part
from beliefnet.wording import plural

KINDS = "auto", "bernoulli", "quantile", "gaussian", "categorical", "binned"
CELLS_TO_STUDY, ROWS_TO_STUDY = 2**21, 50_000
FEW_VALUES, ROWS_FOR_A_VALUE = 8, 5  # so few whole numbers, each so often on average, get a unit each
ROWS_FOR_TWICE_AS_MANY = 1000
SPIKE_SHARE, SPIKE_ROWS = 0.25, 5
HEAVY = 3  # a standard deviation of so many robust ones
IMAGE_COLUMNS = 16
ROWS_FOR_BOTH, COLUMNS_FOR_BOTH = 2_000, 200
MOST_CATEGORIES = 10_000


def choose_encoding(
    source: Source,
    visible: Any = "auto",
    *,
    for_prediction: bool = False,
    numbers: tuple[str, str] = ("quantile", "quantile"),
) -> Encoding:
    """Decide which units stand for each column of a table.

    `for_prediction` needs no density, so it keeps numbers as numbers, and reads grey images as probabilities.
    `numbers` are the kinds that "auto" otherwise gives a column of plain numbers, and one with a spike.
    """
    numbers, ordered = ("gaussian", "binned") if for_prediction else numbers, []
    wanted = _wanted(visible, source)
    sample = source.spaced(int(np.clip(CELLS_TO_STUDY // source.n_columns, 200, ROWS_TO_STUDY)))
    asked, everything, extent = set(wanted), np.arange(source.n_columns), source.extent
    extrapolates = for_prediction and "bernoulli" not in asked
    may_be_plain = not source.form.labels and asked <= {"auto", "bernoulli"}
    are_probabilities = asked == {"bernoulli"} and extent.is_within_bits and not extent.has_missing
    if may_be_plain and (extent.only_bits or are_probabilities):
        means = _smoothed(sample.sum(axis=0, dtype=float), len(sample))
        parts: list[Part] = [Probabilities(everything)]
        return Encoding(source.form, parts, len(source), means, not extent.only_bits, extrapolates=extrapolates)

    survey = Survey(source)
    has_fractions = not survey.whole.all()
    if may_be_plain and not has_fractions and extent.is_within_bits:
        parts = [Probabilities(everything)]
    elif for_prediction and may_be_plain and asked == {"auto"} and _is_image(survey):
        parts, has_fractions = [Probabilities(everything, float(survey.high.max()), strict=False)], True
    else:
        values = _Values(sample)
        kinds = np.array([_kind(kind, j, values, survey, for_prediction, numbers) for j, kind in enumerate(wanted)])
        parts, has_fractions = _parts(kinds, values, survey), not survey.whole[kinds == "bernoulli"].all()
        ordered = [] if for_prediction else _ordered(parts, kinds, survey)
    empty, means = np.flatnonzero(survey.n_present == 0).tolist(), np.zeros(1, np.float32)
    encoding = Encoding(
        source.form, parts, len(source), means, has_fractions, extent.has_missing, empty, extrapolates, ordered
    )
    return replace(encoding, means=_means(encoding, sample))


def _wanted(visible: Any, source: Source) -> Sequence[str]:
    n_columns = source.n_columns
    wanted: Sequence[Any] = [visible] * n_columns if isinstance(visible, str) else visible
    if isinstance(visible, dict):
        chosen = {source.form.position(key, n_columns): kind for key, kind in visible.items()}
        wanted = [chosen.get(column, "auto") for column in range(n_columns)]
    is_list = isinstance(visible, str) or np.ndim(wanted) == 1
    if not (is_list and len(wanted) == n_columns and set(wanted) <= set(KINDS)):
        raise ValueError(
            f"visible must be one of {', '.join(map(repr, KINDS))}; a list of {n_columns} of them, one for each "
            f"column; or a dict from some columns to them. It is {visible!r:.200}."
        )
    return wanted


def _is_image(survey: Survey) -> bool:
    """Whether there are many columns that start at zero and share a scale, as pixels do."""
    top = survey.high.max()
    starts_at_zero = survey.low.min() >= 0 and np.mean(survey.low == 0) > 0.5
    return bool(len(survey.low) >= IMAGE_COLUMNS and starts_at_zero and np.mean(survey.high >= 0.9 * top) > 0.5)


@dataclass
class _Values:
    """The values of each column of a sample, in order and without the missing ones."""

    sample: Numbers

    @cached
    def _sorted(self) -> tuple[Array, Array]:
        ordered = sorted_columns(self.sample)
        return ordered, np.array([np.searchsorted(values, np.inf) for values in ordered])

    def __getitem__(self, column: int) -> Array:
        ordered, counts = self._sorted
        return ordered[column, : counts[column]]

    def quartiles(self, columns: Indices) -> Array:
        ordered, counts = self._sorted
        places = np.outer([0.25, 0.5, 0.75], np.maximum(counts[columns] - 1, 0))
        lower, upper = (ordered[columns, end(places).astype(int)].astype(float) for end in (np.floor, np.ceil))
        return np.nan_to_num(lower + places % 1 * (upper - lower))


def _recurs(values: Array, n_times: float) -> bool:
    """Whether any of the sorted values is there so often."""
    span = max(math.ceil(n_times), 1) - 1
    return span < len(values) and bool((values[span:] == values[: len(values) - span]).any())


def _kind(
    asked: str, column: int, sample: _Values, survey: Survey, for_prediction: bool, numbers: tuple[str, str]
) -> str:
    form, is_pair = survey.source.form, survey.is_pair[column]
    if column in form.labels:
        if asked in ("quantile", "gaussian", "binned") or (asked == "bernoulli" and not is_pair):
            labels = form.labels[column]
            raise ValueError(
                f"{form.title(column)} holds {plural(len(labels), 'label')}, such as {labels[0]!r}, which "
                f'visible="{asked}" cannot model. Use visible="auto" or "categorical".'
            )
        if asked == "auto":
            _check_labels(column, sample, survey)
        return "pair" if is_pair and asked != "categorical" else "categorical"
    if asked not in ("auto", "binned"):
        return asked
    numeric = for_prediction and asked == "auto"
    if is_pair:
        return "gaussian" if numeric and (survey.low[column], survey.high[column]) != (0, 1) else "pair"
    if numeric and (len(survey.source) < ROWS_FOR_BOTH or survey.source.n_columns > COLUMNS_FOR_BOTH):
        return "gaussian"
    values = sample[column]
    n_distinct = np.count_nonzero(values[1:] != values[:-1]) + bool(len(values))
    if numeric:  # a spike squeezes the other values together; bins beside the number set them apart again
        return "both" if n_distinct > 2 * FEW_VALUES and _recurs(values, len(values) / 2) else "gaussian"
    is_mapped = asked == "auto" and numbers[0] == "quantile"
    few = FEW_VALUES * (2 if is_mapped and len(values) >= ROWS_FOR_TWICE_AS_MANY else 1)
    if asked == "auto" and survey.whole[column] and n_distinct <= min(few, len(values) / ROWS_FOR_A_VALUE):
        return "few"
    is_spiked = _recurs(values, max(SPIKE_SHARE * len(values), SPIKE_ROWS))
    return numbers[is_spiked] if asked == "auto" else "binned" if n_distinct else "gaussian"


def _ordered(parts: list[Part], kinds: Array, survey: Survey) -> list[int]:
    """The columns of numbers that got a unit for each value because those are few, and not because they are labels."""
    form, discrete = survey.source.form, (x.columns.tolist() for x in parts if isinstance(x, Pairs | Categories))
    columns = (j for each in discrete for j in each if kinds[j] in ("pair", "few") and survey.n_present[j])
    return [j for j in columns if j not in form.labels and form.type(j) != "bool"]


def _check_labels(column: int, sample: _Values, survey: Survey) -> None:
    form = survey.source.form
    labels, name = form.labels[column], form.title(column)
    override = f'If they really are labels, pass visible={{{form.name(column)[7:]}: "categorical"}}.'
    if form.types[column] == "text" and len(labels) > 2 * FEW_VALUES:
        strays = [x for x in labels if not str(x).strip(" +-%$").replace(",", "").replace(".", "").isdigit()]
        if len(strays) <= len(labels) // 10:
            cause = f"numbers, but also {strays[0]!r}" if strays else f"numbers stored as text, such as {labels[0]!r}"
            raise ValueError(f"{name} holds {cause}. Convert it to numbers, with NaN for what is missing. {override}")
    if column in survey.declared:  # only those that occur can tell
        labels = [labels[int(number)] for number in np.unique(sample[column])]
    if is_identifier(form.names[column] if form.names else None, labels, int(survey.n_present[column])):
        if are_dates(labels):
            raise ValueError(f"{name} holds dates as text, such as {labels[0]!r}. Convert it with pd.to_datetime.")
        raise ValueError(f"{name} has {len(labels):,} different values, like an identifier. Leave it out. {override}")


def _parts(kinds: Array, sample: _Values, survey: Survey) -> list[Part]:
    def columns(*wanted: str) -> Array:
        return np.flatnonzero([kind in wanted for kind in kinds.tolist()])

    pairs, reals = columns("pair"), columns("gaussian", "both")
    parts: list[Part] = [Probabilities(columns("bernoulli")), Pairs(pairs, survey.low[pairs], survey.high[pairs])]
    distinct = survey.distinct(columns("categorical", "few"), MOST_CATEGORIES)
    for column in columns("categorical", "few", "binned", "both").tolist():
        if kinds[column] in ("binned", "both") or (kinds[column] == "few" and len(distinct[column]) > 2 * FEW_VALUES):
            values = np.append(sample[column], [survey.low[column], survey.high[column]])
            parts.append(Bins.of(column, values, bool(survey.whole[column])))
        else:
            parts.append(Categories(np.array([column]), distinct[column]))
    if len(reals):
        parts.append(_reals(reals, sample, survey))
    if len(mapped := columns("quantile")):
        parts.append(Quantiles.of(mapped, (sample[column] for column in mapped), survey.source.form, sample.sample))
    return [part for part in parts if len(part.columns)]


def _reals(columns: Indices, sample: _Values, survey: Survey) -> Reals:
    deviation, quartiles = survey.deviation[columns], sample.quartiles(columns)
    robust = (quartiles[2] - quartiles[0]) / 1.349  # the standard deviation, for a Gaussian
    heavy = (robust > 0) & (deviation > HEAVY * robust)
    centre = np.where(heavy, quartiles[1], survey.mean[columns])
    spread = np.where(heavy, robust, np.where(deviation > 0, deviation, np.maximum(abs(centre), 1)))
    return Reals(columns, centre, spread, heavy, survey.whole[columns], survey.low[columns], survey.high[columns])


def _smoothed(totals: Doubles, counts: Doubles | int, n_values: Doubles | int = 2) -> Floats:
    return ((totals + 1 / n_values) / (counts + 1)).astype(np.float32)


def _means(encoding: Encoding, sample: Numbers) -> Floats:
    """Find the smoothed mean of each unit. The `means` that the encoding holds so far must be zero."""
    layout = encoding.layout
    totals, counts = np.zeros((2, layout.n_units))
    for first in range(0, len(sample), size := max(1, CELLS_AT_ONCE // layout.n_units)):
        states, known, *_ = encoding.encode(sample[first : first + size])
        totals += states.sum(axis=0, dtype=float)
        counts += len(states) if known is None else known.sum(axis=0, dtype=float)
    n_values = np.repeat(layout.cell_sizes, layout.cell_sizes).astype(float)
    n_values[: layout.n_bits], n_values[layout.n_discrete_units :] = 2, np.inf
    return _smoothed(totals, counts, n_values)
