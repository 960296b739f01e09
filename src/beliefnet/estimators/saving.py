"""An estimator as a header and arrays, and back."""

from typing import Any

import numpy as np

from beliefnet import __version__
from beliefnet.backends.primitives import Array
from beliefnet.models.network import Parameters
from beliefnet.models.priors import BoltzmannPrior


def contents(model: Any) -> tuple[dict[str, Any], dict[str, Array]]:
    settings = model.get_params()
    del settings["device"]  # where a model runs is no part of it
    if not isinstance(settings["random_state"], int | np.integer):
        settings["random_state"] = None
    if "hidden_layer_sizes" in settings:
        settings["hidden_layer_sizes"] = model.network_.sizes[1:]
    header = {
        "estimator": type(model)._name_in_files,
        "written_by": __version__,
        "settings": settings,
        "columns": getattr(model, "feature_names_in_", None),
        "seed": str(model._seed),  # JSON readers round integers this large
        "n_steps": model._n_steps,
        "n_samples_seen": model.n_samples_seen_,
        "history": model.history_,
    }
    network = model.network_
    lists = network.parameters()._asdict()
    for name in "recognition_weights", "recognition_biases":
        lists[name] = lists[name][: len(network.recognition)]
    arrays = {f"{name}.{depth}": array for name, values in lists.items() for depth, array in enumerate(values)}
    if isinstance(network.prior, BoltzmannPrior) and network.prior.base_rates is not None:
        arrays["base_rates"] = network.prior.base_rates
    if model._chains is not None:
        arrays["chains"] = model._chains
    return header, arrays


def restore(estimator: Any, header: dict[str, Any], arrays: dict[str, Array], device: str) -> Any:
    lists = [
        [arrays[f"{name}.{depth}"] for depth in range(sum(key.startswith(f"{name}.") for key in arrays))]
        for name in Parameters._fields
    ]
    settings = {name: tuple(value) if isinstance(value, list) else value for name, value in header["settings"].items()}
    model = estimator.from_parameters(*lists, **settings, device=device)
    if header["columns"] is not None:
        model.feature_names_in_ = np.array(header["columns"], object).reshape(model.n_features_in_)
    if "base_rates" in arrays:
        model.network_.prior.base_rates = arrays["base_rates"].reshape(model.network_.sizes[-2])
    model._seed, model._n_steps, model._chains = int(header["seed"]), int(header["n_steps"]), arrays.get("chains")
    model.n_samples_seen_, model.history_ = int(header["n_samples_seen"]), list(header["history"])
    model.n_iter_ = len(model.history_)
    model._adopt(model.network_)
    return model
