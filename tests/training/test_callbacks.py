"""A callback sees each record of the final fit and can stop it, whether it is a function or one of scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from oracle import bars
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from training.test_checkpoints import learned

from beliefnet import (
    DBN,
    RBM,
    BayesNet,
    DBNClassifier,
    DBNRegressor,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
    load,
)
from beliefnet.selection import rules

X = pd.DataFrame(bars(150)[:, :6], columns=list("abcdef"))
Y = X.a.to_numpy() | X.e.to_numpy()
MODELS = {
    "RBM": RBM(4, n_iter=4),
    "DBN": DBN((4, 3), n_iter=4, fine_tune_iter=4),
    "Helmholtz": HelmholtzMachine((4, 3), n_iter=4, pretrain=True),
    "classifier": DBNClassifier((4, 3), pretrain_iter=4, n_iter=4),
    "regressor": DBNRegressor((4,), pretrain_iter=4, n_iter=4),
    "generative": GenerativeClassifier(RBM(4, n_iter=4)),
    "joint": JointDBNClassifier((4, 3), n_iter=4, fine_tune_iter=4),
    "BayesNet": BayesNet({"a": ["b", "c", "d"], "e": ["a", "f"]}, n_iter=4),
}
WITH_TRIALS = {
    "default RBM": RBM(4),
    "default DBN": DBN((4, 3)),
    "default Helmholtz": HelmholtzMachine((4,)),
    "default classifier": DBNClassifier((4,), pretrain_iter=4),
    "default regressor": DBNRegressor((4,), pretrain_iter=4),
    "default generative": GenerativeClassifier(HelmholtzMachine((4,))),
    "default joint": JointDBNClassifier((4, 3)),
}


@pytest.fixture(autouse=True)
def short_defaults(shorten_defaults, monkeypatch):
    shorten_defaults(40)
    monkeypatch.setattr(rules, "BACKPROP_STEPS", 20)


def each_of(models):
    seeded = [clone(model).set_params(random_state=0) for model in models.values()]
    return pytest.mark.parametrize("model", seeded, ids=list(models))


def history(model):
    return [record for part in getattr(model, "estimators_", [model]) for record in part.history_]


def answers(model):
    return next(getattr(model, name) for name in ("predict_proba", "predict", "score_samples") if hasattr(model, name))(
        X
    )


def stop_at(number, seen):
    return lambda record: seen.append(record) or len(seen) >= number


@each_of(MODELS | WITH_TRIALS)
def test_a_passive_callback_gets_the_history_and_changes_nothing(model):
    seen = []
    watched = clone(model).fit(X, Y, callback=lambda record: seen.append((record, record.network.parameters())))
    assert [record for record, _ in seen] == history(watched) != []
    assert_equal(learned(watched), learned(clone(model).fit(X, Y)))


@each_of(MODELS)
def test_a_record_offers_the_network_as_it_is_then(model):
    seen = []
    model = clone(model).set_params(**{"early_stopping": False} if hasattr(model, "dropout") else {})
    model.fit(X, Y, callback=lambda record: seen.append(record["network"].parameters()[0]))
    last = getattr(model, "estimators_", [model])[-1]
    (network,) = (getattr(last, name) for name in ("network_", "mlp_", "graph_") if hasattr(last, name))
    assert_equal(seen[-1], network.parameters()[0])
    assert not np.array_equal(seen[-1][0], seen[-2][0]) or not np.array_equal(seen[-1][-1], seen[-2][-1])


@pytest.mark.parametrize(
    ("name", "number"),  # the second record is in the first stage, and the sixth in a later one
    [*((name, 2) for name in MODELS | WITH_TRIALS), *((name, 6) for name in [*MODELS, "default classifier"])],
)
def test_a_stopped_fit_gives_a_usable_model_and_its_checkpoint_goes_on(name, number, tmp_path):
    model = clone((MODELS | WITH_TRIALS)[name]).set_params(random_state=0)
    seen, whole = [], clone(model).fit(X, Y)
    stopped = clone(model).fit(X, Y, callback=stop_at(number, seen), checkpoint=tmp_path / "checkpoint")
    assert history(stopped) == seen
    is_first_class = isinstance(model, GenerativeClassifier) and number <= len(whole.estimators_[0].history_)
    assert len(seen) == min(number, len(history(whole))) + is_first_class  # the second class takes one more
    assert np.isfinite(answers(stopped)).all()
    stopped.save(tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(stopped)):
        assert_array_equal(answers(copy), answers(stopped))
    assert_equal(learned(clone(model).fit(X, Y, checkpoint=tmp_path / "checkpoint")), learned(whole))


def test_with_validation_rows_too_it_sees_only_the_final_fit():
    seen = []
    model = RBM(4, random_state=0).fit(X[:100], X_val=X[100:], callback=seen.append)
    assert model.trials_
    assert seen == model.history_
    assert all(record["validation"] is not None for record in seen)


def test_a_bad_callback_is_refused_and_one_that_fails_leaves_the_model_as_it_was():
    model = RBM(4, n_iter=2).fit(X)
    before = learned(model)
    with pytest.raises(ValueError, match="callback must be a function"):
        model.fit(X, callback=[print])
    with pytest.raises(KeyError, match="loss"):
        model.fit(X, callback=lambda record: record["loss"])
    assert_equal(learned(model), before)


@pytest.fixture
def theirs():
    return pytest.importorskip("sklearn.callback")


class Stopper:
    """One of scikit-learn's kind, which asks to stop from the second record of a stage on."""

    def setup(self, estimator, context):
        self.is_torn_down = False

    def teardown(self, estimator, context):
        self.is_torn_down = True

    def on_fit_task_begin(self, estimator, context):
        pass

    def on_fit_task_end(self, estimator, context):
        return context.task_id >= 1


@each_of(MODELS)
def test_scikit_learns_callbacks_show_score_and_stop_a_fit(model, theirs, capsys, tmp_path):
    monitor, seen = theirs.ScoringMonitor(scoring=lambda model, X, y: {"score": model.score(X, y)}), []
    model = clone(model).set_params(**{"early_stopping": False} if hasattr(model, "dropout") else {})
    model.set_params(**{"tempering": False} if hasattr(model, "tempering") else {})  # it follows the last record
    watched = clone(model).set_callbacks(theirs.ProgressBar(), monitor).fit(X, Y, callback=seen.append)
    assert type(model).__name__ in capsys.readouterr().out
    assert seen == history(watched)
    assert_equal(learned(watched), learned(model.fit(X, Y)))
    *during, at_end = (
        entry["score"] for entry in sorted(monitor.get_logs().data, key=lambda x: x["task_name"] == "fit")
    )
    assert at_end == model.score(X, Y)
    if not isinstance(model, GenerativeClassifier):  # which has no answer until it has all its classes
        assert len(during) >= 4
        assert during[-1] == pytest.approx(at_end)
    watched.save(tmp_path / "model")

    stopped = clone(model).set_callbacks(stopper := Stopper()).fit(X, Y)
    assert len(history(stopped)) == 2 + isinstance(model, GenerativeClassifier)
    assert stopper.is_torn_down


def test_scikit_learns_callbacks_work_inside_its_own_estimators(theirs, capsys):
    monitor = theirs.ScoringMonitor(scoring="accuracy")
    features, classifier = clone(MODELS["RBM"]).set_callbacks(Stopper()), clone(MODELS["classifier"])
    pipeline = make_pipeline(features, classifier.set_callbacks(monitor))
    search = GridSearchCV(pipeline, {"rbm__n_components": [2, 3]}, cv=2, error_score="raise")
    search.set_callbacks(theirs.ProgressBar(max_propagation_depth=None)).fit(X, Y)
    assert search.best_estimator_[0].n_iter_ == 2
    assert sum(entry["task_name"] == "fine-tuning" for entry in monitor.get_logs().data) == 5 * 4
    assert "DBNClassifier" in capsys.readouterr().out


def test_a_stream_tells_scikit_learns_callbacks_of_each_chunk(theirs):
    model = RBM(4).set_callbacks(
        monitor := theirs.ScoringMonitor(scoring=lambda model, X, y: {"score": model.score(X)})
    )
    for _ in range(3):
        model.partial_fit(X, Y)
    assert len(monitor.get_logs(select="all")) == 3
