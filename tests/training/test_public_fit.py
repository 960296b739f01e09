"""What docs/extending.md offers does what it says, or refuses with a reason."""

from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from oracle import bars, mixed_table
from sklearn.base import clone
from training.test_callbacks import MODELS, X, Y, answers, each_of

from beliefnet import DBN, RBM, HelmholtzMachine, load
from beliefnet.models import HIDDEN_UNITS, Architecture, IndependentPrior
from beliefnet.training import Callbacks, Data, Loader, Optimizer, Recipe, Stage, fit

TABLE = mixed_table(120, gaps=0.05)


def rbm_recipe(loader, n_epochs=2):
    return Recipe(Architecture(loader.layout, (3,)), Stage(n_epochs))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((field.name, -1) for field in fields(Stage)),
        *((field.name, "auto") for field in fields(Stage)),
        ("n_epochs", None),
        ("optimizer", "Adam"),
        ("schedule", "linear"),
        ("gibbs_steps", 0),
        ("batch_size", 0),
    ],
)
def test_a_stage_names_its_bad_setting(name, value):
    with pytest.raises(ValueError, match=f"^{name} must be"):
        Stage(**{"n_epochs": 5, name: value})


def test_validation_rows_take_the_training_encoding():
    loader = Loader.from_table(TABLE)
    recipe, far = rbm_recipe(loader), TABLE.assign(pressure=TABLE.pressure + 100)
    same, shifted = (fit(Data(loader, loader.with_table(table)), recipe).history[-1] for table in (TABLE, far))
    assert same["validation"] == pytest.approx(same["train"])
    assert shifted["validation"] < same["validation"] - 10
    with pytest.raises(ValueError, match="with_table"):
        fit(Data(loader, Loader.from_table(far)), recipe)


@pytest.mark.parametrize("other", [X.iloc[:, ::-1], X.iloc[:, 1:], X.to_numpy()[:, 1:], bars(5)])
def test_validation_rows_need_the_same_columns(other):
    with pytest.raises(ValueError, match="the 6 columns of the first table"):
        Loader.from_table(X).with_table(other)


@pytest.mark.parametrize("model", [RBM(3), RBM(3, hidden_units="gaussian"), DBN((3, 2)), HelmholtzMachine((3, 2))])
def test_a_network_of_numbers_and_labels_becomes_the_same_model(model, tmp_path):
    model = clone(model).set_params(n_iter=2, random_state=0).fit(TABLE)
    loader = Loader(model.network_.backend, model.as_rows(TABLE))
    twin = type(model).from_network(model.network_, loader, random_state=0)  # a score may come from annealing
    twin.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").score_samples(TABLE.dropna()), model.score_samples(TABLE.dropna()), 1e-5)
    assert list(twin.sample(2)) == list(TABLE)
    before = model.weights_
    twin.partial_fit(TABLE)
    assert_equal(model.weights_, before)


def test_a_network_that_the_estimator_cannot_hold_is_refused():
    loader, mixed = Loader.from_table(X), (HIDDEN_UNITS["bernoulli"], HIDDEN_UNITS["gaussian"])
    for architecture, rows in [
        (Architecture(loader.layout, (3, 2), IndependentPrior), loader),
        (Architecture(loader.layout, (3, 2), hidden_units=mixed), loader),
        (Architecture(loader.layout, (3, 2)), Loader.from_table(TABLE)),
    ]:
        with pytest.raises(ValueError, match="DBN needs a network with"):
            DBN.from_network(fit(Data(loader), Recipe(architecture)).network, rows)


@each_of(MODELS)
def test_a_model_refuses_to_answer_inside_its_own_callback(model):
    model = clone(model)
    for _ in "first fit", "refit":
        with pytest.raises(RuntimeError, match="inside its own callback"):
            model.fit(X, Y, callback=lambda record: answers(model))
        assert np.isfinite(answers(model.fit(X, Y, callback=lambda record: None))).all()


def test_a_stop_ends_one_fit_and_not_the_next():
    loader, callbacks = Loader.from_table(X), Callbacks(lambda record: record["epoch"] == 2)
    for _ in range(2):
        assert len(fit(Data(loader), rbm_recipe(loader, 5), callbacks).history) == 2


def test_a_stage_of_no_epochs_gives_the_weights_that_a_fit_starts_from():
    loader = Loader.from_table(X)
    recipe = rbm_recipe(loader, 0)
    start = fit(Data(loader), recipe).network
    barely = fit(Data(loader), Recipe(recipe.architecture, Stage(1, learning_rate=1e-30))).network
    assert_array_equal(start.parameters().weights, barely.parameters().weights)


def test_a_step_before_follow_names_the_cure():
    with pytest.raises(RuntimeError, match="follow"):
        Optimizer(RBM(3, n_iter=0).fit(X).network_.prior).step([[]], 0.01)


def test_a_bayes_net_counts_its_epochs():
    assert clone(MODELS["BayesNet"]).fit(X).n_iter_ == 4
