"""How to fit every estimator to every kind of table, and call each of its public methods."""

import inspect
import re
from importlib.util import find_spec

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone

import beliefnet
from beliefnet import (
    RBM,
    BayesNet,
    DBNRegressor,
    GenerativeClassifier,
    JointDBNClassifier,
    OutlierDetector,
)
from beliefnet.inference import annealing, likelihood, missing, mixture, particles, queries, sampling
from beliefnet.training import Loader, contrastive

ESTIMATORS = [x for name in beliefnet.__all__ if hasattr(x := getattr(beliefnet, name), "fit")]
N_ROWS, WIDE = 12, 24  # no layer of so many units is enumerated
TABLES = ["bits", "labels", "numbers", "missing", "mixed"]
Y = np.arange(N_ROWS) % 2


def make_table(kind, n_bits):
    rng = np.random.default_rng(0)
    bits = pd.DataFrame(rng.permuted(np.tile([1, 0, 0], (n_bits, N_ROWS // 3)), axis=1).T).add_prefix("bit")
    labels = pd.DataFrame({name: rng.permutation(np.resize(list(name), N_ROWS)) for name in ("abc", "wxyz")})
    numbers = pd.DataFrame(rng.normal(size=(N_ROWS, 2)), columns=["x", "y"])
    table = {"labels": labels, "numbers": numbers, "mixed": bits.iloc[:, :2].join([labels, numbers])}.get(kind, bits)
    if kind in ("missing", "mixed"):  # two rows for each way to fill them in, since one would broadcast over any shape
        n_columns = table.shape[1]
        n_known = np.array([n_columns - 1] * 2 + [1] * 2 + [n_columns] * (N_ROWS - 4))
        table = table.mask(np.arange(n_columns) >= n_known[:, None])
    return table


def two_valued(column):
    values = np.unique(column.dropna())
    return column.map({value: values[0 if place <= len(values) // 5 else -1] for place, value in enumerate(values)})


def make_model(estimator, size, table):
    sizes = (3, 2) if size == "small" else (WIDE, WIDE)
    settings = {
        "n_components": sizes[0],
        "hidden_layer_sizes": sizes,
        "parents": {name: list(table)[max(0, n - 2) : n] for n, name in enumerate(table)},
        "estimator": estimator in (GenerativeClassifier, OutlierDetector) and make_model(RBM, size, table),
        "n_iter": 1,
        "pretrain_iter": 0,  # it is an RBM's fit, but by Adam, which magnifies rounding where a slope is near zero
        "fine_tune_iter": 1,
        "n_particles": 2,
        "tempering": False,
        "optimizer": "sgd",
        "learning_rate": 0.05,
        "random_state": 0,
    }
    return estimator(**{name: settings[name] for name in inspect.signature(estimator).parameters if name in settings})


def whole(X):
    return X.dropna().iloc[:2]


def given(X):
    return {X.columns[0]: X.iloc[0, 0]}


def hidden(model):
    return np.linspace(0, 1, 2 * len(model.biases_[-1])).reshape(2, -1)


def sample(model, X):
    if isinstance(model, BayesNet):
        return model.sample(3, given={X.columns[-1]: X.iloc[-1, -1]}), model.sample(3)
    options = [{"label": 1}] if isinstance(model, JointDBNClassifier) else [{}, {"given": given(X), "means": True}]
    return [model.sample(3, n_steps=2, **each) for each in options]


def compress(model, X):
    """Numbers cannot be given back exactly."""
    return None if "x" in X else model.compress(whole(X))


def to_torch(model, X):
    """A tensor holds no labels."""
    if "abc" in X or not find_spec("torch"):
        return None
    import torch

    return model.to_torch().cpu()(torch.tensor(whole(X).to_numpy("f"))).detach().numpy()


TAKE_ROWS = """decision_function explain encode free_energy gibbs predict predict_log_proba predict_proba
recognize reconstruct score_samples surprise transform"""
# How to call each public method. X is six rows.
CALLS = {
    **{name: lambda model, X, name=name: getattr(model, name)(X) for name in TAKE_ROWS.split()},
    "as_rows": lambda model, X: model.as_rows(X).take(slice(None)).states,
    "compress": compress,
    "decompress": lambda model, X: (data := compress(model, X)) and model.decompress(data),
    "description_length": lambda model, X: model.description_length(whole(X), n_particles=2),
    "evaluate": lambda model, X: model.evaluate(X, n_particles=4, n_chains=2, n_temperatures=2),
    "from_network": lambda model, X: model.from_network(
        model.network_, Loader(model.network_.backend, model.as_rows(X)), device=model.device
    ).transform(X),
    "from_parameters": lambda model, X: model.from_parameters(
        model.weights_, model.biases_, device=model.device
    ).transform(np.eye(2, len(model.biases_[0]))),
    "from_weights": lambda model, X: model.from_weights(model.weights_, device=model.device).query(X.columns[0]),
    "get_feature_names_out": lambda model, X: model.get_feature_names_out(),
    "impute": lambda model, X: (model.impute(X), model.impute(X, n_draws=1)),
    "inverse_transform": lambda model, X: model.inverse_transform(hidden(model)),
    "log_partition": lambda model, X: model.log_partition(n_chains=2, n_temperatures=2),
    "predict_interval": lambda model, X: model.predict_interval(X, 0.5),
    "query": lambda model, X: model.query(X.columns[-1], given(X), n_particles=8),
    "sample": sample,
    "score": lambda model, X: model.score(X[-2:], Y[:2]),
    "to_torch": to_torch,
    "was_fitted_on": lambda model, X: model.was_fitted_on(X),
}
OTHERS = {"fit", "fit_predict", "fit_transform", "partial_fit", "save"}  # which the test itself calls


def public_methods(estimator):
    """But for scikit-learn's own ways to read and change settings."""
    names = {name for name in dir(estimator) if callable(getattr(estimator, name))} - set(dir(BaseEstimator))
    return {name for name in names if not re.fullmatch(r"_.*|set_output|set_callbacks|set_\w+_request", name)}


def make_little_effort(monkeypatch):
    monkeypatch.setattr(likelihood.Likelihood.__init__, "__defaults__", (likelihood.Effort(4, 2, (2,)),))
    monkeypatch.setattr(missing.Conditional._infer, "__defaults__", (None, 4))
    monkeypatch.setattr(missing.Conditional.surprise, "__defaults__", (4,))
    for module, constants in {
        annealing: {"PILOT_CHAINS": 4, "PILOT_TEMPERATURES": 1},
        mixture: {"SCOUTS": 4, "SCOUT_SWEEPS": 1},
        missing: {"CHAINS": 2, "SWEEPS": 1, "POOL": 4, "POOL_SWEEPS": 1, "VIEWS": 1, "MOST_COMPLETIONS": 4},
        contrastive: {"FEWEST_FILLING_SWEEPS": 1},
        particles: {"SETTLING_SWEEPS": 1, "SWEEPS_FROM_THE_POOL": 1},
        queries: {"PARTICLES": 8, "PARTICLES_FOR_A_ROW": 8, "PARTICLES_FOR_A_SAMPLE": 2},
        sampling: {"FEWEST_CHAINS": 4},
    }.items():
        for name, value in constants.items():
            monkeypatch.setattr(module, name, value)
    annealed = particles.annealed
    monkeypatch.setattr(particles, "annealed", lambda *x, **options: annealed(*x, **options | {"n_steps": 2}))


def trained(model, X, device):
    model = clone(model).set_params(**{"estimator__device" if hasattr(model, "estimator") else "device": device})
    if hasattr(model, "fit_transform"):
        return model, [model.fit_transform(X), model.weights_, model.partial_fit(X).weights_, model.biases_]
    model.fit(X, Y, **({"X_val": X, "y_val": Y} if isinstance(model, DBNRegressor) else {}))
    return model, [
        (each.weights_, each.biases_) for each in getattr(model, "estimators_", [getattr(model, "estimator_", model)])
    ]
