"""From the options of `beliefnet fit` to an estimator."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import beliefnet
from beliefnet.cli.options import Request
from beliefnet.io.formats import read_table
from beliefnet.tables import intake
from beliefnet.tables.survey import Survey
from beliefnet.training.progress import say

MOST_CLASSES, ROWS_FOR_A_CLASS = 20, 5  # a target of so few whole numbers, each so often on average, holds labels
GENERATIVE = {"rbm": "RBM", "dbn": "DBN", "helmholtz": "HelmholtzMachine"}


def _holds_labels(column: pd.Series) -> bool:
    values = column.dropna().infer_objects()
    if values.dtype.kind not in "biuf":
        return True
    return bool(np.all(values % 1 == 0)) and values.nunique() <= max(
        2, min(MOST_CLASSES, len(values) / ROWS_FOR_A_CLASS)
    )


def suitable_model(request: Request, X: Any, is_alignment: bool) -> str:
    """For a table without a target. Lateral links win where there are numbers or labels, and an RBM is quicker."""
    given = {text.partition("=")[0] for text in request.settings}
    if given - beliefnet.HelmholtzMachine().get_params().keys():
        name, reason = "rbm", "takes the arguments of --set"
    elif is_alignment or Survey(intake.read(X)).is_pair.all():
        name, reason = "rbm", "suits an alignment" if is_alignment else "suits columns of two values"
    else:
        name, reason = "helmholtz", "suits numbers and labels"
    if not request.quiet:
        say(f"Fitting --model {name}, which {reason}.")
    return name


def estimator_for(request: Request, y: pd.DataFrame | None, labels: Sequence[Any]) -> Any:
    """Build the estimator that the options ask for. `labels` are the columns that must be categorical."""
    model = request.model or "dbn"
    if y is None and model not in (*GENERATIVE, "outliers"):
        raise ValueError(f"--model {model} needs a --target.")
    if y is not None and model == "outliers":
        raise ValueError("--model outliers takes no --target. Leave that column out with --drop.")
    shared: dict[str, Any] = {"random_state": request.seed, "verbose": int(not request.quiet), "device": request.device}
    shared |= {"n_iter": "auto" if request.epochs is None else request.epochs}
    shared |= {"visible": dict.fromkeys(labels, "categorical") or "auto"}
    sized = shared | ({} if request.hidden is None else _sizes(model, request.hidden))
    if model == "outliers":
        estimator: Any = beliefnet.OutlierDetector(beliefnet.HelmholtzMachine(**sized), random_state=request.seed)
    elif y is None:
        estimator = getattr(beliefnet, GENERATIVE[model])(**sized)
    elif model == "joint":
        estimator = beliefnet.JointDBNClassifier(**sized)
    elif model == "generative":
        estimator = beliefnet.GenerativeClassifier(beliefnet.HelmholtzMachine(**sized), random_state=request.seed)
    else:
        classifies = model == "classifier" or (model != "regressor" and all(_holds_labels(y[j]) for j in y))
        if not classifies and any(dtype.kind not in "biuf" for dtype in y.dtypes):
            raise ValueError(
                "A regressor needs numbers in every target. Fit a model of its own for a target of labels."
            )
        predictor = beliefnet.DBNClassifier if classifies else beliefnet.DBNRegressor
        if model in ("rbm", "helmholtz"):
            sized = shared | {"pretrain": getattr(beliefnet, GENERATIVE[model])(**sized)}
        estimator = predictor(**sized)
        if not request.quiet:
            other = "regressor" if classifies else "classifier"
            say(f"The target is read as {'labels' if classifies else 'a quantity'}; --model {other} would change that.")
    for name, value in map(_setting, request.settings):
        if name not in (known := estimator.get_params()):
            raise ValueError(f"Invalid parameter {name!r}. A {type(estimator).__name__} takes {', '.join(known)}.")
        estimator.set_params(**{name: value})
    return estimator


def _sizes(model: str, hidden: str) -> dict[str, Any]:
    sizes = hidden.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--hidden takes positive whole numbers, such as 500 or 500,2000, not {hidden!r}.")
    if model != "rbm":
        return {"hidden_layer_sizes": tuple(map(int, sizes))}
    if len(sizes) > 1:
        raise ValueError(f"An RBM has one hidden layer, but --hidden lists {len(sizes)}. Add --model dbn.")
    return {"n_components": int(sizes[0])}


def files_in(settings: Sequence[str]) -> list[Path]:
    values = (text.partition("=")[2] for text in settings if text.startswith(("masks=", "pretrain=")))
    return [Path(path) for value in values if not value.startswith("[") for path in value.split(",") if path]


def _setting(text: str) -> tuple[str, Any]:
    """Parse a --set. The value is JSON, a word or a number; or files for `masks`, and a saved model for `pretrain`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as n_particles=25, not {text!r}.")
    if name == "masks" and not value.startswith("["):
        return name, [None if path.lower() == "none" else np.asarray(read_table(path)) for path in value.split(",")]
    if name == "pretrain" and Path(value).is_file():
        return name, beliefnet.load(value)
    for parse in json.loads, float, lambda word: {"true": True, "false": False, "none": None}[word.lower()]:
        try:
            return name, parse(value)
        except (KeyError, ValueError):
            continue
    return name, value
