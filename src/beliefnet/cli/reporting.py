"""The report command."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import is_outlier_detector

from beliefnet.checks import findings_of
from beliefnet.checks.study import Study, is_predictor
from beliefnet.checks.summary import checks_by_verdict, headline, premise
from beliefnet.cli.options import Checking
from beliefnet.cli.output import check_output, opened
from beliefnet.cli.reading import MatchedFile
from beliefnet.cli.using import Job, row_weights
from beliefnet.training.progress import say


def report(job: Job, asked: Checking) -> None:
    sides = asked.shape and re.fullmatch(r"(\d+)[,x ](\d+)", asked.shape)
    if asked.shape and not sides:
        raise ValueError(f"--shape takes a height and a width, such as 28,20, not {asked.shape!r}.")
    if job.output is None and not job.as_json:
        raise ValueError("Give -o a file for the page, or --json for the figures alone.")
    if str(job.output) == "-" and job.as_json:
        raise ValueError("The page and --json cannot both go to standard output. Give -o a file.")
    if job.output:
        from beliefnet.report.page import page_of  # before the work, should Matplotlib be absent
    check_output(job.output, asked.training, *map(Path, [*asked.target, *asked.training_target]))
    model, tables = job.load("was_fitted_on"), {}
    if (asked.target or asked.training_target) and not is_predictor(model):
        raise ValueError(f"{job.model_path} predicts nothing, and so takes no --target.")
    reader = replace(job, output=None, as_json=False)
    if job.data:
        tables = _table(reader, model, asked.target, asked.weights)
    if asked.training or asked.training_part:
        if not (asked.training or job.data):
            raise ValueError(f"Name the file that holds {asked.training_part!r}, with --training.")
        reading = {**job.reading, "part": asked.training_part}
        reader = replace(reader, data=asked.training or job.data, reading=reading)
        read = _table(reader, model, asked.training_target, asked.weights)
        tables |= {f"{name}_train": value for name, value in read.items() if name != "row_names"}
    study = Study(model, **tables, max_rows=asked.max_rows, random_state=asked.seed)
    if job.output:
        page = page_of(study, job.model_path.name, list(map(int, sides.groups())) if sides else None)
        with opened(job.output) as file:
            file.write(page.encode())
    findings = findings_of(study)
    if job.as_json:
        print(json.dumps({name: asdict(finding) for name, finding in findings.items()}, default=str))
    verdicts = [
        f"{verdict.capitalize()}: {', '.join(names)}." for verdict, names in checks_by_verdict(findings).items()
    ]
    for line in filter(None, [headline(findings), *verdicts, premise(study)]):
        say(line)


def _table(job: Job, model: Any, targets: Sequence[str], weights_column: str | None) -> dict[str, Any]:
    """A file as the arguments of a `Study`. A detector's has the rows that `flag` writes, empty ones too."""
    rows = job.read(model, returns_rows=is_outlier_detector(model))
    if is_outlier_detector(model):  # each row is judged on its own, whatever its weight
        return {"X": rows.inputs, "row_names": _row_names(rows)}
    identity = None if weights_column else model.notes_.get("identity")
    table = {"X": rows.inputs, "sample_weight": row_weights(rows, weights_column, identity)}
    if is_predictor(model) and (targets or rows.target_places):
        table["y"] = rows.answers(targets, getattr(model, "classes_", None)).to_numpy(object)
    return table


def _row_names(rows: MatchedFile) -> list[str]:
    """Each one's number from 1, and the first of its cells that the model does not know."""
    numbers = pd.DataFrame({"row": range(1, len(rows.inputs) + 1)})
    carried = rows.beside_identifiers(numbers)[0]
    if carried.shape[1] == 1:
        return numbers["row"].astype(str).tolist()
    return [
        f"{number} ({name})" if pd.notna(name) else str(number) for number, name in enumerate(carried.iloc[:, 0], 1)
    ]
