"""The commands that put a saved model to use."""

import json
import secrets
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beliefnet
from beliefnet.cli import facts, options
from beliefnet.cli.output import check_output, opened
from beliefnet.cli.reading import MatchedFile
from beliefnet.estimators.arguments import checked_weights
from beliefnet.io import dates
from beliefnet.io.roles import Roles
from beliefnet.io.sheet import narrowed
from beliefnet.io.spelling import as_number, spelled_like
from beliefnet.io.writing import Dialect, as_frame, format_holds, write_table
from beliefnet.tables.labels import numbers_of
from beliefnet.tables.source import has_name
from beliefnet.training.progress import progress_bars, say
from beliefnet.wording import plural

ROWS_AT_ONCE = 8192
CURES = {"predict": "with --target", "compress": "with --model helmholtz", "explain": "with --model outliers"}


@dataclass
class Job:
    model_path: Path
    data: Path | None
    reading: Mapping[str, Any]
    device: str = "cpu"
    output: Path | None = None
    as_json: bool = False

    def load(self, method: str, verb: str = "") -> Any:
        check_output(self.output, self.model_path, self.data)
        model = beliefnet.load(self.model_path, device=self.device)
        if hasattr(model, "explain") and method not in ("explain", "was_fitted_on"):  # its own model does all else
            model.estimator_.notes_, model = model.notes_, model.estimator_
        if not hasattr(model, method):
            usual = "without --target" if hasattr(model, "predict") else "with beliefnet fit"
            kind, cure = type(model).__name__, CURES.get(method.removeprefix("de"), usual)
            raise ValueError(f"{self.model_path} holds a {kind}, which cannot {verb or method}. Fit a model {cure}.")
        return model

    @property
    def format_name(self) -> str:
        """The file name whose suffix tells the format."""
        name = self.output.name if self.output else ""
        return "out.json" if self.as_json and "." not in name else name

    def read(self, model: Any, *, returns_rows: bool = True) -> MatchedFile:
        assert self.data is not None
        holds = format_holds(self.format_name) if returns_rows else None
        return MatchedFile(self.data, self.reading, Roles.of(model), model.labels_, model.columns_, holds)

    def write(self, table: Any, dialect: Dialect = Dialect()) -> None:  # noqa: B008
        with opened(self.output) as file:
            write_table(file, table, self.format_name, dialect)

    def as_in_training(self, table: Any, roles: Roles) -> pd.DataFrame:
        """Write the model's columns as its training file did: truths, dates, and whole numbers that had gaps."""
        frame, is_text = self.with_truths(table, roles, roles.inputs), format_holds(self.format_name) == "text"
        for place, (column, dtype) in enumerate(zip(roles.inputs, frame.dtypes, strict=True)):
            if column in roles.times:
                frame.isetitem(
                    place, (dates.spelled if is_text else dates.typed)(frame.iloc[:, place], roles.times[column])
                )
            elif is_text and dtype.kind == "f" and narrowed(frame.iloc[:, place].dropna().to_numpy()).dtype.kind != "f":
                frame.isetitem(place, frame.iloc[:, place].astype("Int64"))
        return frame

    def with_truths(self, table: Any, roles: Roles, columns: Sequence[int]) -> pd.DataFrame:
        """Write true and false where the training file did. `columns` are the table's places in that file."""
        frame, holds = as_frame(table), format_holds(self.format_name)
        for place, column in enumerate(columns if holds != "numbers" else ()):
            if column in roles.truths and (bits := frame.iloc[:, place]).dropna().isin((0, 1)).all():
                words = [spelled_like(bit, roles.truths[column], None) for bit in (0, 1)]
                cells = np.array([*(words if holds == "text" else [False, True]), *[None] * bits.hasnans])
                frame.isetitem(place, cells[bits.fillna(-1).to_numpy(int) if bits.hasnans else bits.to_numpy(int)])
        return frame


def _by_blocks(method: Callable[[Any], Any], rows: Any) -> pd.DataFrame:
    """Apply a method to a block of rows at a time, and show the time left if there are many."""
    blocks = []
    with progress_bars(len(rows) > 2 * ROWS_AT_ONCE) as report:
        for first in range(0, len(rows), ROWS_AT_ONCE):
            report("Rows", first, len(rows))
            blocks.append(as_frame(method(rows[first : first + ROWS_AT_ONCE])))
        report("Rows", len(rows), len(rows))
    return pd.concat(blocks, ignore_index=True)


def _any_seed(seed: int | None) -> int:
    """Pick a seed if none is given, or a loaded model would give the same draws every time."""
    return secrets.randbits(32) if seed is None else seed


def score(job: Job, targets: Sequence[str], weights_column: str | None, identity: float | None) -> None:
    check_output(job.output, *map(Path, targets))
    model = job.load("score")
    job, as_json = replace(job, as_json=False), job.as_json  # it is for the figures, and not for the rows
    rows = job.read(model, returns_rows=bool(job.output))
    if hasattr(model, "predict"):
        if weights_column or identity is not None:
            raise ValueError("--weights and --identity weigh a likelihood, but this model predicts. Leave them out.")
        facts.show(_score_predictions(job, model, rows, targets), as_json)
        return
    is_empty = rows.sheet.is_empty_row  # such a row has a likelihood of 1, which would flatter the mean
    inputs = rows.inputs if is_empty is None else rows.inputs[~is_empty]
    weights = row_weights(rows, weights_column, identity)
    if hasattr(model, "evaluate"):
        evaluation, scores = model.evaluate(inputs, sample_weight=weights, return_scores=True)
    else:
        evaluation, scores = None, model.score_samples(inputs)
    if job.output:
        by_row = np.zeros(len(rows.inputs))
        by_row[slice(None) if is_empty is None else ~is_empty] = scores
        job.write(*rows.beside_identifiers(pd.DataFrame({"log_likelihood": by_row})))
    if evaluation is None:
        mean = np.average(scores, weights=checked_weights(weights, len(scores)))
        facts.show({"log_likelihood": float(mean), "n_rows": len(inputs)}, as_json)
    else:
        print(json.dumps(asdict(evaluation)) if as_json else evaluation)


def row_weights(rows: MatchedFile, column: str | None, identity: float | None) -> Any:
    """Those of the rows that are not empty, if any are asked for."""
    kept = slice(None) if rows.sheet.is_empty_row is None else ~rows.sheet.is_empty_row
    if column and identity is not None:
        raise ValueError(options.TWO_WEIGHTS)
    if column:
        (weights,) = rows.sheet.columns({rows.sheet.position(column): "numbers"}).values()
        return weights[kept]
    return None if identity is None else beliefnet.sequences.weights(rows.inputs[kept], identity)


def _score_predictions(job: Job, model: Any, rows: MatchedFile, targets: Sequence[str]) -> dict[str, Any]:
    from beliefnet.checks.prediction import score_figures

    answers = rows.answers(targets, getattr(model, "classes_", None))
    predicted, is_known = _by_blocks(model.predict, rows.inputs), answers.notna().all(axis=1)
    if not is_known.any():
        raise ValueError(f"{rows.sheet.title} has no row with a right answer to score against.")
    if predicted.shape != answers.shape:
        raise ValueError(f"The model predicts {plural(predicted.shape[1], 'column')}. Give --target for each.")
    if are_labels := hasattr(model, "classes_"):
        by_row = (predicted == answers).all(axis=1).astype(float).where(is_known).to_frame("is_right")
    else:
        by_row = (predicted - answers).add_prefix("error_")
    if job.output:
        job.write(*rows.beside_identifiers(by_row))
    return score_figures(*(table[is_known].to_numpy(object) for table in (predicted, answers)), are_labels=are_labels)


def predict(job: Job, probabilities: bool, coverage: float | None) -> None:
    model = job.load("predict")
    if probabilities and not hasattr(model, "predict_proba"):
        raise ValueError(f"{job.model_path} holds a {type(model).__name__}, which gives no --probabilities.")
    if coverage is not None and not hasattr(model, "predict_interval"):
        raise ValueError(f"{job.model_path} holds a {type(model).__name__}, which gives no --interval.")
    rows = job.read(model)
    roles = rows.roles

    def columns(block: Any) -> pd.DataFrame:
        best = as_frame(model.predict(block))
        best = best.astype(dict.fromkeys(best.select_dtypes(bool), str))
        best = job.with_truths(best, roles, roles.targets)
        usual = ["prediction"] if best.shape[1] == 1 else [f"prediction{number + 1}" for number in best.columns]
        names = [roles.name(column) for column in roles.targets] if roles.names and roles.targets else usual
        parts = [best.set_axis(names, axis=1)]
        if probabilities:
            shares, classes = model.predict_proba(block), model.classes_
            for name, class_shares, labels in zip(
                names, *((shares, classes) if len(names) > 1 else ([shares], [classes])), strict=True
            ):
                parts.append(pd.DataFrame(class_shares, columns=[f"P({name}={label})" for label in labels]))
        if coverage is not None:
            ends = zip(("lower", "upper"), model.predict_interval(block, coverage), strict=True)
            parts += [pd.DataFrame(values, columns=[f"{name} {end}" for name in names]) for end, values in ends]
        return pd.concat(parts, axis=1)

    job.write(*rows.beside_identifiers(_by_blocks(columns, rows.inputs)))


def impute(job: Job, n_draws: int | None, seed: int | None) -> None:
    model, rng = job.load("impute"), np.random.default_rng(_any_seed(seed))
    rows = job.read(model)
    if n_draws is None:
        (table,), dialect = rows.with_fills([_by_blocks(model.impute, rows.inputs)])
        job.write(table, dialect)
        return

    def draw(block: Any) -> Any:
        return model.impute(block, n_draws=1, random_state=rng)[0]

    copies, dialect = rows.with_fills([_by_blocks(draw, rows.inputs) for _ in range(n_draws)])
    for number, copy in enumerate(copies, start=1):
        copy.insert(0, "draw" if rows.sheet.names else -1, number, allow_duplicates=True)
    types = {place + 1: arrow_type for place, arrow_type in dialect.arrow_types.items()}
    job.write(pd.concat(copies, ignore_index=True), dialect._replace(arrow_types=types))


def surprise(job: Job) -> None:
    model = job.load("surprise")
    rows = job.read(model)
    job.write(*rows.in_place_of_inputs(_by_blocks(model.surprise, rows.inputs)))


def flag(job: Job) -> None:
    model = job.load("explain", verb="flag")
    rows = job.read(model)
    margins = _by_blocks(model.decision_function, rows.inputs).to_numpy()[:, 0]
    is_outlier, blamed = margins < 0, np.full(len(margins), None)
    if is_outlier.any():
        nats = _by_blocks(model.explain, rows.inputs[is_outlier]).fillna(-np.inf).to_numpy()
        blamed[is_outlier] = [str(rows.roles.name(rows.roles.inputs[place])) for place in nats.argmax(axis=1)]
    columns = {"is_outlier": is_outlier.astype(int), "oddness": -margins, "oddest_column": blamed}
    if format_holds(job.format_name) == "numbers":
        del columns["oddest_column"]
    job.write(*rows.beside_identifiers(pd.DataFrame(columns)))
    say(f"Outliers: {is_outlier.sum():,} of {plural(len(margins), 'row')}.")


def transform(job: Job, layer: int | None) -> None:
    model = job.load("transform")
    rows = job.read(model)
    features = _by_blocks(lambda block: model.transform(block, layer), rows.inputs)
    job.write(*rows.beside_identifiers(features.add_prefix("hidden") if rows.sheet.names else features))


def sample(
    job: Job, n_rows: int, given: Sequence[str], seed: int | None, means: bool, gaps: bool, temperature: float
) -> None:
    model = job.load("sample")
    roles = Roles.of(model)
    pairs = [_column_and_value(text, roles.names or []) for text in given]
    if hasattr(model, "classes_"):
        if temperature != 1:
            raise ValueError("A classifier draws its rows at a temperature of 1. Fit a model without --target.")
        if len(pairs) != 1 or (roles.targets and [roles.position(pairs[0][0])] != roles.targets):
            raise ValueError("This model draws rows of one class at a time. Name it with --given TARGET=LABEL.")
        (number,) = numbers_of([pairs[0][1]], classes := model.classes_.tolist(), learn=False)
        conditions: dict[str, Any] = {"label": classes[number] if number >= 0 else pairs[0][1]}
    else:
        texts: dict[int, list[str]] = {}
        for key, value in pairs:
            texts.setdefault(roles.input_number(key), []).append(value)
        values = {j: _condition(x, model.labels_.get(j), roles, roles.inputs[j]) for j, x in texts.items()}
        conditions = {"given": {model.columns_[j] if model.columns_ else j: value for j, value in values.items()}}
        conditions |= {} if gaps or hasattr(model, "graph_") else {"gaps": False}
        conditions |= {"temperature": temperature}
    if means and hasattr(model, "graph_"):
        raise ValueError("A BayesNet has no hidden states, and so no --means.")
    drawn = model.sample(n_rows, **conditions, **({"means": True} if means else {}), random_state=_any_seed(seed))
    job.write(job.as_in_training(drawn, roles))


def compress(job: Job, n_particles: int | None, dropped: Sequence[str]) -> None:
    model = job.load("compress")
    rows = job.read(model, returns_rows=False)
    if others := sorted(set(range(rows.sheet.width)) - {*rows.places, *map(rows.sheet.position, dropped)}):
        raise ValueError(
            f"Column {rows.sheet.name(others[0])!r} is none of the model's, and would be lost. See --drop."
        )
    data = model.compress(rows.inputs, n_particles=n_particles or "auto")
    with opened(job.output) as file:
        file.write(data)
    n_rows, n_columns = rows.inputs.shape
    say(f"{plural(n_rows, 'row')} in {len(data):,} bytes: {8 * len(data) / (n_rows * n_columns):.3f} bits a cell.")


def decompress(job: Job) -> None:
    assert job.data is not None
    model = job.load("decompress")
    table = model.decompress(sys.stdin.buffer.read() if str(job.data) == "-" else job.data.read_bytes())
    job.write(job.as_in_training(table, Roles.of(model)))


def _column_and_value(text: str, names: Sequence[Any]) -> tuple[str, str]:
    """Split COLUMN=VALUE, in which a name or a label may hold an equals sign too."""
    splits = [(text[:place].strip(), text[place + 1 :].strip()) for place, mark in enumerate(text) if mark == "="]
    if not splits:
        raise ValueError(f"--given takes COLUMN=VALUE, such as party=democrat, not {text!r}.")
    return next((split for split in splits if has_name(split[0], names)), splits[0])


def _condition(texts: Sequence[str], labels: list[Any] | None, roles: Roles, column: int) -> Any:
    """What all the --given options of one column ask of it, as `sample` takes that."""

    def value(text: str) -> Any:
        if column not in roles.times:
            return _number(text)
        return dates.read_times(
            np.array([text], object), roles.times[column], repr(roles.name(column)), "--given".format
        )[0]

    if labels is not None:  # commas part several, unless a label has them
        are_known = np.array(numbers_of(list(texts), labels, learn=False)) >= 0
        return [
            x.strip()
            for text, is_known in zip(texts, are_known, strict=True)
            for x in ([text] if is_known else text.split(","))
        ]
    if not any(".." in text for text in texts):
        return list(map(value, texts))
    if len(texts) > 1:
        raise ValueError(f"--given takes one range for column {roles.name(column)!r}, or else single values.")
    return tuple(value(end.strip()) if end.strip() else None for end in texts[0].split(".."))


def _number(text: str) -> Any:
    number = as_number(text)
    return text if number is None or number.by_point is None else number.by_point
