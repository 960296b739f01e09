"""scikit-learn's own checks, and its tools around our estimators."""

import numpy as np
import polars as pl
import pytest
from oracle import mixed_table
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import parametrize_with_checks

from beliefnet import (
    DBN,
    RBM,
    BayesNet,
    DBNClassifier,
    DBNRegressor,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
    OutlierDetector,
)

ESTIMATORS = [
    RBM(4, n_iter=3),
    DBN((4, 3), n_iter=3),
    HelmholtzMachine((4, 3), n_iter=3),
    DBNClassifier((16,), pretrain_iter=3, n_iter=60),
    DBNRegressor((16,), pretrain_iter=3, n_iter=60),
    GenerativeClassifier(RBM(3, n_iter=30)),
    JointDBNClassifier((8, 12), n_iter=150),
    OutlierDetector(RBM(3, n_iter=3)),
]


def exemptions(estimator):
    reason = "A weight is how often a row is drawn, which equals repeating the row on average and not bit for bit."
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("default")  # the checks provoke warnings on purpose
@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exemptions)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_in_two_processes():
    table = mixed_table(300, gaps=0.1).drop(columns="umbrella")
    pipeline = make_pipeline(RBM(n_iter=50, random_state=0), LogisticRegression())
    search = GridSearchCV(pipeline, {"rbm__n_components": [4, 16]}, cv=2, n_jobs=2).fit(
        table, mixed_table(300).umbrella
    )
    assert search.best_score_ > 0.88


def test_a_bayes_net_in_a_pipeline_gets_its_weights_by_routing():
    rows, weights = np.array([[0, 0], [1, 1], [1, 0]] * 20), np.resize([1, 3, 0], 60)
    with config_context(enable_metadata_routing=True):
        net = (
            BayesNet({"a": ["b"]}, n_iter=20).set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        )
        pipeline = make_pipeline(net).fit(rows, sample_weight=weights)
        assert pipeline.score(rows) == pytest.approx(net.score_samples(rows).mean())
        assert pipeline.score(rows, sample_weight=weights) == pytest.approx(net.score_samples(rows[:2]) @ [0.25, 0.75])
    assert all(get_tags(x).input_tags.string and get_tags(x).input_tags.categorical for x in (net, *ESTIMATORS))


def test_feature_names_and_frames_come_out():
    table = mixed_table(50)
    model = DBN((4, 2), n_iter=1).fit(table)
    assert list(model.get_feature_names_out()) == ["dbn0", "dbn1"]
    features = model.set_output(transform="polars").transform(table)
    assert (type(features), features.columns) == (pl.DataFrame, ["dbn0", "dbn1"])
    assert model.set_output(transform="pandas").transform(table[10:]).index.equals(table.index[10:])
    assert np.shape(model.transform(table, layer=1)) == (50, 4)
