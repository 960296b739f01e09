"""What `info` says of a model."""

import json
from collections import Counter
from typing import Any

from beliefnet.io.roles import Roles

ITEMS_SHOWN = 30


def of_model(model: Any) -> dict[str, Any]:
    roles, inner = Roles.of(model), getattr(model, "estimators_", [getattr(model, "estimator_", model)])
    history = [record for part in inner for record in part.history_]
    if hasattr(model, "graph_"):
        shape = {"weights": model.weights_, "biases": model.biases_}
    else:
        matrices = inner[0].weights_
        shape = {"layers": [len(matrices[0]), *(matrix.shape[1] for matrix in matrices)]}
        shape["weights"] = len(inner) * sum(matrix.size for matrix in matrices)
    return {
        "model": type(model).__name__,
        **shape,
        "columns": [roles.name(column) for column in roles.inputs] if roles.names else None,
        "kinds": model.visible_,
        "targets": [roles.name(column) for column in roles.targets],
        "classes": getattr(model, "classes_", None),
        "training_rows": getattr(model, "n_samples_seen_", None),
        "epochs": {record["stage"]: record["epoch"] for record in history},
        "training_seconds": round(sum(record["seconds"] for record in history), 1),
        "chosen": getattr(model, "chosen_", None),
        "settings": model.get_params(),
    }


def show(facts: dict[str, Any], as_json: bool) -> None:
    text = json.dumps(facts, default=lambda value: value.tolist() if hasattr(value, "tolist") else repr(value))
    if as_json:
        print(text)
        return
    facts = json.loads(text)
    if "kinds" in facts:
        facts["kinds"] = Counter(sorted(facts["kinds"]))
    for name, fact in facts.items():
        if fact not in (None, [], {}):
            print(f"{name.replace('_', ' '):18}{_in_words(fact)}")


def _in_words(fact: Any) -> str:
    if isinstance(fact, dict):
        return ", ".join(
            f"{name}={value if isinstance(value, dict) else _in_words(value)!s:.80}" for name, value in fact.items()
        )
    if isinstance(fact, list):
        return ", ".join(map(repr, fact[:ITEMS_SHOWN])) + f" and {len(fact) - ITEMS_SHOWN:,} more" * (
            len(fact) > ITEMS_SHOWN
        )
    return f"{fact:.6g}" if isinstance(fact, float) else str(fact)
