"""`beliefnet fit`: from a file and the options about its columns to the rows of a fit."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from beliefnet.backends.primitives import Array
from beliefnet.cli import facts
from beliefnet.cli.choosing import estimator_for, files_in, suitable_model
from beliefnet.cli.options import TWO_WEIGHTS, Columns, ModelName, Request
from beliefnet.cli.output import check_output
from beliefnet.cli.reading import MatchedFile, lies_outside, outside_column
from beliefnet.io.alignments import AlignmentSheet
from beliefnet.io.columns import FEW_LABELS
from beliefnet.io.dates import find_spelling
from beliefnet.io.formats import open_sheet
from beliefnet.io.migrations import was_begun_by_0_3
from beliefnet.io.options import Options
from beliefnet.io.roles import Roles
from beliefnet.io.sheet import ReadAs, Sheet, narrowed
from beliefnet.io.spelling import is_code
from beliefnet.sequences import similarity
from beliefnet.tables.calendars import are_digit_dates
from beliefnet.tables.identifiers import find_identifiers, grouping_column, what_it_identifies
from beliefnet.tables.source import has_name
from beliefnet.training.progress import say
from beliefnet.wording import plural

NAMES_SHOWN = 8
AS_IN_0_3 = (
    "If release 0.3 began it on this file, read the file as that did: --keep the columns that it modelled, --drop "
    "the others, and give --numbers for codes such as 01234, --missing NA and --no-groups, where they apply."
)


@dataclass
class Training:
    roles: Roles
    inputs: Any
    targets: pd.DataFrame | None
    labels: list[Any]  # the inputs that must be labels, as `visible` takes them
    extras: dict[str, Array]  # further arguments of fit
    grouping: tuple[str, Array] | None  # which rows belong together, in words and as groups
    is_alignment: bool = False
    identity: float | None = None  # by which its sequences were weighed


def fit(
    data: Path,
    reading: Mapping[str, Any],
    columns: Columns,
    request: Request,
    validation: Path | None,
    checkpoint: Path | None,
    resume: bool,
    output: Path,
    as_json: bool,
) -> None:
    inputs = data, validation, *map(Path, columns.target), *files_in(request.settings)
    if str(output) == "-":
        raise ValueError("A model cannot go to standard output. Give -o a file.")
    check_output(output, *inputs)
    check_output(checkpoint, *inputs, output)
    if resume and not checkpoint:
        raise ValueError("--resume needs the --checkpoint to go on from.")
    if checkpoint and checkpoint.exists() and not resume:
        raise ValueError(f"The checkpoint {checkpoint} exists. Add --resume to go on from it, or delete it.")
    training = _read(data, reading, columns, not request.quiet)
    if not (request.model or columns.target):
        model = (
            "rbm" if was_begun_by_0_3(checkpoint) else suitable_model(request, training.inputs, training.is_alignment)
        )
        request = request._replace(model=ModelName(model))
    estimator = estimator_for(request, training.targets, training.labels)
    X, y, extras = training.inputs, training.targets, training.extras
    accepted = signature(estimator.fit).parameters
    if training.grouping and "groups" in accepted and "groups" not in extras and not (validation or columns.no_groups):
        which, extras["groups"] = training.grouping
        say(f"{which} belong together, and are held out together (see --groups).")
    if y is not None and not (is_known := y.notna().all(axis=1).to_numpy()).all():
        pretrains = "X_unlabeled" in accepted and estimator.pretrain is True
        fate = "will serve pre-training alone" if pretrains else "will be left out"
        say(f"{plural(np.sum(~is_known), 'row has', 'rows have')} no target, and {fate}.")
        extras = {name: values[is_known] for name, values in extras.items()} | (
            {"X_unlabeled": X[~is_known]} if pretrains else {}
        )
        X, y = X[is_known], y[is_known]
    if validation:
        extras |= _validation(validation, reading, training, is_classifier(estimator))
    if unknown := extras.keys() - accepted.keys():
        raise ValueError(f"A {type(estimator).__name__} holds no rows out, so {min(unknown)} is of no use to it.")
    try:
        estimator.fit(X, _as_targets(y), **extras, checkpoint=checkpoint)
    except ValueError as error:
        if "a fit with another table of data" in str(error):
            raise ValueError(f"{error} {AS_IN_0_3}") from error
        raise
    estimator.notes_["roles"] = asdict(training.roles)
    if training.identity:
        estimator.notes_["identity"] = training.identity
    estimator.set_params(**{name: 0 for name in estimator.get_params() if name.endswith("verbose")}).save(output)
    if as_json:
        facts.show(facts.of_model(estimator), as_json)


def _as_targets(y: pd.DataFrame | None) -> Any:
    if y is None:
        return None
    columns = [narrowed(column.infer_objects().to_numpy()) for _, column in y.items()]
    columns = [values.astype(np.int64) if values.dtype == np.uint8 else values for values in columns]
    if any(values.dtype == object for values in columns):  # one array cannot be sorted if it mixes text and numbers
        columns = [values if values.dtype == object else values.astype(str).astype(object) for values in columns]
    return columns[0] if len(columns) == 1 else np.column_stack(columns)


def _positions(sheet: Sheet, keys: Sequence[str]) -> list[int]:
    """Find the columns that an option names. Commas part several, unless a column has that very name."""
    parts = (part for key in keys for part in ([key] if has_name(key, sheet.names) else key.split(",")))
    return list(dict.fromkeys(sheet.position(part.strip()) for part in parts))


def _read(data: Path, reading: Mapping[str, Any], asked: Columns, verbose: bool) -> Training:
    sheet = open_sheet(data, Options(**reading))
    outside = [key for key in asked.target if lies_outside(key, data, sheet)]
    inside = [key for key in asked.target if key not in outside]
    targets, dropped, kept, labels, numbers = (_positions(sheet, keys) for keys in (inside, *asked[1:5]))
    special_keys = {"sample_weight": asked.weights, "groups": asked.groups}
    special = {name: sheet.position(key) for name, key in special_keys.items() if key}
    read_as: dict[int, ReadAs] = dict.fromkeys(range(sheet.width), "auto")
    read_as |= dict.fromkeys(dropped, "verbatim")
    read_as |= dict.fromkeys(labels, "labels")
    read_as |= dict.fromkeys(numbers, "numbers")
    read_as |= {place: "numbers" if name == "sample_weight" else "labels" for name, place in special.items()}
    columns = sheet.columns(read_as, dict.fromkeys(labels, ["NA"]))  # noqa: RUF024

    for place in numbers:  # an estimator would take long whole numbers for codes
        if columns[place].dtype.kind in "iu" and np.abs(columns[place]).max() > 2**53:
            columns[place] = columns[place].astype(float)

    taken, forced = {*targets, *dropped, *special.values()}, {*kept, *labels, *numbers}
    names = list(map(sheet.name, range(sheet.width)))
    free = {} if sheet.is_array else {place: cells for place, cells in columns.items() if place not in taken}
    empty = [j for j, cells in free.items() if j not in kept and pd.isna(cells[0]) and pd.isna(cells).all()]
    # To a predictor a date says which row it is, and new rows lie beyond all those that it saw.
    datable = [] if asked.target else sorted(free.keys() - {*empty, *labels, *numbers, *sheet.identifiers})
    times = {j: spelling for j in datable if (spelling := find_spelling(free[j], repr(names[j]), sheet.notes))}
    forced |= {j for j in datable if j in times or are_digit_dates(free[j])}
    found = find_identifiers(names, {j: free[j] for j in sorted(free.keys() - empty)}, forced)
    identifiers = sorted(found.keys() | (free.keys() - forced) & set(sheet.identifiers))
    taken.update(empty, identifiers)
    if not (inputs := [place for place in columns if place not in taken]):
        raise ValueError(
            f"{sheet.title} has no column left to learn from. Use --keep for one that looks like an identifier."
        )
    if any(columns[place].dtype == object for place in targets) and (truths := sheet.truths.keys() & targets):
        columns |= sheet.columns(dict.fromkeys(truths, "labels"))  # beside text, all classes are text
    answers = [columns[place] for place in targets]
    answers += [outside_column(key, data, len(columns[0]), "auto") for key in outside]
    if verbose:
        say(_describe(sheet, columns, inputs))
    say("\n".join(dict.fromkeys(sheet.omissions + sheet.notes)))
    for places, title in (
        (empty, "Columns without any value, which stay empty and are not modelled"),
        (identifiers, "Identifiers or dates, which are carried through and not modelled (see --keep)"),
    ):
        if places:
            more = f" and {len(places) - NAMES_SHOWN:,} more" * (len(places) > NAMES_SHOWN)
            say(f"{title}: {', '.join(repr(names[place]) for place in places[:NAMES_SHOWN])}{more}")
    unmodelled = {j: pd.Series(columns[j]).replace("", None).to_numpy() for j in dropped if not sheet.is_array}
    entities = found | {j: what_it_identifies(names[j], cells) for j, cells in unmodelled.items()}
    columns |= unmodelled
    grouping = grouping_column(entities, columns, [*answers, *(columns[place] for place in inputs)])
    units = {place: unit for place, unit in sheet.units.items() if unit}
    columns |= {place: sheet.times(place, columns[place], spelling) for place, spelling in times.items()}
    input_names = [names[place] for place in inputs]
    training = Training(
        Roles(
            sheet.names,
            sheet.width,
            inputs,
            targets,
            sheet.decimal,
            units,
            [*sheet.options.missing],
            sheet.truths,
            times,
        ),
        table := sheet.table(columns, inputs, None if sheet.is_array or inputs[-1] < len(inputs) else input_names),
        pd.DataFrame(dict(enumerate(answers))) if answers else None,
        [
            key
            for key, place in zip(getattr(table, "columns", range(len(inputs))), inputs, strict=True)
            if place in labels or _must_be_labels(columns[place], place in kept)
        ],
        {name: columns[place] for name, place in special.items()},
        None if grouping is None else (f"Rows with the same {names[grouping]!r}", columns[grouping]),
        isinstance(sheet, AlignmentSheet) or asked.identity is not None,
    )
    if training.is_alignment:
        _weigh_sequences(training, asked)
    return training


def _weigh_sequences(training: Training, asked: Columns) -> None:
    if asked.weights and asked.identity is not None:
        raise ValueError(TWO_WEIGHTS)
    if asked.no_weights and asked.no_groups:
        return
    identity = similarity.IDENTITY if asked.identity is None else asked.identity
    weights, clusters = similarity.neighbourhoods(training.inputs, identity)
    training.grouping = f"Sequences that are linked by {identity:.0%} identity", clusters
    if not (asked.no_weights or asked.weights):
        training.extras["sample_weight"], training.identity = weights, identity
        counted = plural(len(weights), "sequence counts", "sequences count")
        say(f"At {identity:.0%} identity, {counted} as {weights.sum():,.1f} (see --identity).")


def _must_be_labels(cells: Array, is_kept: bool) -> bool:
    """Whether it is text that an estimator would refuse unless told: an identifier, or codes that look like numbers."""
    if cells.dtype != object or is_kept:
        return cells.dtype == object
    labels = pd.unique(cells[~pd.isna(cells)])
    return len(labels) > FEW_LABELS and any(map(is_code, labels))


def _describe(sheet: Sheet, columns: Mapping[int, Array], inputs: Sequence[int]) -> str:
    text = f"Read {plural(len(columns[0]), 'row')} of {plural(sheet.width, 'column')} from {sheet.title}"
    if sheet.is_array:  # it may be far larger than memory
        size = 1 + 2**22 // sheet.width
        blocks = range(0, len(sheet.cells), size) if sheet.cells.dtype.kind == "f" else ()
        return f"{text}. Missing cells: {sum(np.isnan(sheet.cells[first : first + size]).sum() for first in blocks):,}."
    n_missing = Counter({sheet.name(place): n for place in inputs[::-1] if (n := int(pd.isna(columns[place]).sum()))})
    most = ", ".join(f"{n:,} in column {name!r}" for name, n in n_missing.most_common(3))
    if not isinstance(sheet, AlignmentSheet):
        text += ", with a header" if sheet.names else ", without a header"
    return f"{text}. Missing cells: {n_missing.total():,}" + (f", such as {most}." if most else ".")


def _validation(path: Path, reading: Mapping[str, Any], training: Training, classifies: bool) -> dict[str, Any]:
    frame = training.inputs if isinstance(training.inputs, pd.DataFrame) else pd.DataFrame()
    texts = ((place, column) for place, (_, column) in enumerate(frame.items()) if column.dtype.kind == "O")
    labels = {place: column.astype("category").cat.categories.tolist() for place, column in texts}
    rows = MatchedFile(path, reading, training.roles, labels, list(frame.columns) or None)
    if training.targets is None:
        return {"X_val": rows.inputs}
    classes = [np.unique(narrowed(target.dropna().to_numpy())) for _, target in training.targets.items()]
    answers = rows.answers([], classes if classifies else None)
    is_known = answers.notna().all(axis=1).to_numpy()
    return {"X_val": rows.inputs[is_known], "y_val": _as_targets(answers[is_known])}
