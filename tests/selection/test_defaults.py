"""What "auto" chooses, and on which rows."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import independent_log_likelihood, mixed_table
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from beliefnet import DBN, RBM, HelmholtzMachine, load
from beliefnet.backends import backend_for
from beliefnet.selection import trials
from beliefnet.selection.auto import as_settings
from beliefnet.selection.holdout import with_copies
from beliefnet.training import Data, Loader, loader


def weakly_linked(n_rows, seed=0):
    """Bits that share four faint causes."""
    rng, loadings = np.random.default_rng(seed), np.random.default_rng(99).normal(0, 0.6, (4, 60))
    return rng.random((n_rows, 60)) < expit(rng.normal(size=(n_rows, 4)) @ loadings)


@pytest.mark.parametrize(
    ("model", "score", "best"),
    [
        (RBM(4), lambda strength: -abs(np.log(strength / 9)), 9),
        (HelmholtzMachine((4,), lateral=False), lambda strength: -abs(np.log(strength * 3)), 1 / 3),
        (RBM(4), lambda strength: -abs(np.log(strength * 3)), 1),  # a short trial never weakens an RBM's
        (RBM(4), lambda strength: 0.001 * strength, 1),  # no more than noise
        (RBM(4), np.log, 27),
    ],
)
def test_trials_climb_to_the_best_penalty(model, score, best, monkeypatch, shorten_defaults):
    shorten_defaults(1)
    decays = []

    def scored(recipe, *_):
        decays.append(as_settings(recipe)["weight_decay"])
        return score(decays[-1] / decays[0])

    monkeypatch.setattr(trials, "_score", scored)
    assert model.fit(weakly_linked(200)).chosen_["weight_decay"] == pytest.approx(best * decays[0])


def test_few_rows_get_a_model_that_generalises_and_says_what_was_chosen(tmp_path, capsys):
    train, test = weakly_linked(100), weakly_linked(1000, seed=1)
    model = RBM(random_state=0, verbose=1).fit(train)
    assert model.score(test) > independent_log_likelihood(train, test) + 1.5
    assert (
        model.score(test)
        > RBM(n_iter=1000, weight_decay=1e-4, tempering=False, random_state=0)
        .fit(train)
        .evaluate(test, n_temperatures=300)
        .log_likelihood
        + 3
    )
    assert model.chosen_.keys() >= {"n_components", "n_iter", "weight_decay", "l1_penalty"}
    assert f"n_iter={model.n_iter_}," in capsys.readouterr().err
    model.save(tmp_path / "model")
    assert (load(tmp_path / "model").chosen_, load(tmp_path / "model").trials_) == (model.chosen_, model.trials_)


def test_validation_rows_decide_the_penalty():
    """The same training rows; but in the second case, new rows have none of their structure."""
    train = weakly_linked(100)
    alike, unlike = weakly_linked(300, seed=1), np.random.default_rng(0).random((300, 60)) < 0.5
    norms = [np.linalg.norm(RBM(8, random_state=0).fit(train, X_val=rows).weights_[0]) for rows in (alike, unlike)]
    assert norms[1] < norms[0] / 2


def test_held_out_rows_never_split_a_group():
    groups = np.arange(300) % 60
    rows = RBM(2, n_iter=0).fit(np.eye(60)[groups]).as_rows(np.eye(60)[groups])
    training, held_out = trials.split(Data(Loader(backend_for("cpu"), rows)), groups, seed=0)
    held = set(held_out.take(slice(None)).states.argmax(axis=1))
    assert len(held) in (9, 10)
    assert held.isdisjoint(groups[training.weights > 0])


def test_groups_keep_rows_that_are_alike_from_leaking():
    train = np.repeat(weakly_linked(60), 10, axis=0) ^ (np.random.default_rng(0).random((600, 60)) < 0.03)
    test = weakly_linked(500, seed=1)
    grouped = RBM(32, random_state=0).fit(train, groups=[f"g{n // 10}" for n in range(600)])
    leaky = RBM(32, tempering=False, random_state=0).fit(train).evaluate(test, n_temperatures=300).log_likelihood
    assert grouped.score(test) > independent_log_likelihood(train, test) > leaky


def test_repeated_rows_are_not_copied_into_samples():
    patients = np.random.default_rng(0).integers(3, size=(110, 12))
    drawn = RBM(64, random_state=0).fit(np.repeat(patients, 4, axis=0)).sample(1000, n_steps=200)
    assert (drawn[:, None] == patients).all(axis=2).sum() <= 3  # by chance, 0.2


def test_copies_stay_together_but_a_common_row_is_no_copy():
    def groups_of(table, given=None):
        return with_copies(RBM(2, n_iter=0).fit(table).as_rows(table), given)

    table = mixed_table(200).assign(rain=np.resize([np.nan, 0, 1.5], 200)).iloc[np.arange(600) % 200]
    assert_array_equal(groups_of(table), np.arange(600) % 200)
    assert_array_equal(groups_of(table, np.arange(600) // 2), np.arange(600) % 200 // 2)
    assert groups_of(np.random.default_rng(0).integers(2, size=(2000, 7))) is None
    assert groups_of(np.tile(weakly_linked(5), (100, 1))) is None


def test_a_penalty_spares_the_topics_of_few_long_rows():
    """Fewer epochs than by default, for the sake of time. The rule for the penalty is the same."""
    rng, topics, documents = np.random.default_rng(0), np.arange(700) % 3, np.zeros((700, 15_000), bool)
    np.put_along_axis(documents, 5000 * topics[:, None] + rng.integers(5000, size=(700, 35)), True, axis=1)
    features = RBM(16, n_iter=60, random_state=0).fit(documents[:400]).transform(documents)
    assert LogisticRegression().fit(features[:400], topics[:400]).score(features[400:], topics[400:]) > 0.95


def test_a_setting_is_used_or_refused(digits):
    with pytest.raises(ValueError, match='schedule="cosine" needs to know when training ends'):
        RBM(4, schedule="cosine").partial_fit(digits)
    with pytest.raises(ValueError, match="pretrain must be one of True, False"):
        HelmholtzMachine(pretrain=RBM()).fit(digits)


def test_explicit_settings_win_and_cost_no_trials(make, digits):
    model = make(n_iter=2, weight_decay=0.01).fit(digits)
    stage = model.recipe_.wake_sleep or model.recipe_.greedy
    assert (model.trials_, stage.weight_decay, stage.directed_l1_penalty) == ([], 0.01, 0)
    assert not model.chosen_.keys() & {"n_iter", "weight_decay"}


def test_an_l1_penalty_leaves_few_large_weights(digits):
    plain, sparse = (RBM(30, n_iter=50, l1_penalty=x, random_state=0).fit(digits).weights_[0] for x in (0, 0.003))
    assert np.mean(abs(sparse) < 0.04) > 0.4 > 3 * np.mean(abs(plain) < 0.04)


@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_widths_follow_the_table_then_the_masks_and_then_stay(estimator):
    narrow, wide = (estimator(n_iter=0).fit(np.eye(n)) for n in (5, 200))
    assert 2 * narrow.weights_[0].shape[1] < wide.weights_[0].shape[1]
    assert narrow.partial_fit(np.tile(np.eye(5), (2000, 1))).weights_[0].shape == (5, 64)
    assert estimator(n_iter=0, masks=[np.ones((5, 7), bool)]).fit(np.eye(5)).weights_[0].shape == (5, 7)


def test_the_effective_sample_size_is_all_the_particles_where_q_is_the_posterior():
    exact, poor = (HelmholtzMachine.from_parameters([np.full((6, 20), w)], [np.zeros(6), np.zeros(20)]) for w in (0, 1))
    assert exact.evaluate(np.eye(6)).effective_sample_size == pytest.approx(500)
    assert 1 <= poor.evaluate(np.eye(6)).effective_sample_size < 50
    assert "effective sample size" in str(poor.evaluate(np.eye(6)))


def test_an_epoch_of_very_many_rows_meets_each_once_without_a_list_of_them():
    order = loader.Strides(10_000, 10_000, np.random.default_rng(0))
    assert_array_equal(
        np.sort(np.concat([order[first : first + 700] for first in range(0, 10_000, 700)])), range(10_000)
    )
    assert np.bincount(order[:100] // 1000).min() >= 5
