"""A replay on the CPU must give the bits of the plain steps, and whatever it cannot record must run plainly."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

from beliefnet import DBN, RBM, BayesNet, DBNClassifier, DBNRegressor, HelmholtzMachine
from beliefnet.backends import Factors, backend_for, seeded_noise
from beliefnet.backends.cpu import replay
from beliefnet.backends.interface import scan
from beliefnet.backends.primitives import Rule, Trainable
from beliefnet.jit import tape
from beliefnet.models import HIDDEN_UNITS
from beliefnet.models.units import Bernoulli

backend = backend_for("cpu")
rng = np.random.default_rng(0)
BITS = (rng.random((60, 9)) < 0.4).astype(float)
MIXED = pd.DataFrame(
    {"x": rng.normal(size=60), "y": rng.normal(size=60), "bit": BITS[:, 0], "label": rng.choice(list("abc"), 60)}
)
TABLES = {
    "bits": BITS,
    "bits with missing cells": np.where(rng.random(BITS.shape) < 0.03, np.nan, BITS),
    "mixed": MIXED,
    "mixed with missing cells": MIXED.mask(rng.random(MIXED.shape) < 0.05),
}
SHORT = {"n_iter": 3, "batch_size": 6, "random_state": 0}
MODELS = {
    "RBM": RBM(5, gibbs_steps=2, **SHORT),
    "CD": RBM(5, gibbs_steps=1, persistent=False, optimizer="sgd", squared_l1_penalty=0.1, **SHORT),
    **{name: RBM(3, hidden_units=name, gibbs_steps=1, **SHORT) for name in ("gaussian", "relu", "drelu")},
    "DBN": DBN((5, 4), gibbs_steps=1, **SHORT),
    "linked DBN": DBN((5, 4), gibbs_steps=1, lateral=True, **SHORT),
    "wake-sleep": HelmholtzMachine((5, 3), n_particles=1, lateral=False, pretrain=False, **SHORT),
    "reweighted": HelmholtzMachine((5, 3), n_particles=3, lateral=False, pretrain=False, **SHORT),
    "linked": HelmholtzMachine((5, 3), n_particles=3, lateral=True, pretrain=False, **SHORT),
    "classifier": DBNClassifier((5, 4), early_stopping=False, **SHORT),
    "regressor": DBNRegressor((5,), early_stopping=False, **SHORT),
}


@pytest.fixture
def replays(monkeypatch):
    """For each replay, whether it took all its steps; and false for each recording that failed."""
    outcomes, record, play = [], replay.Replayed._record, replay.Recording.replay

    def watched_record(*arguments):
        if (recording := record(*arguments)) is None:
            outcomes.append(False)
        return recording

    def watched_replay(self, noise, n_steps, *arguments):
        n_taken, state = play(self, noise, n_steps, *arguments)
        outcomes.append(n_taken == n_steps)
        return n_taken, state

    monkeypatch.setattr(replay.Replayed, "_record", watched_record)
    monkeypatch.setattr(replay.Recording, "replay", watched_replay)
    for name, value in ("STEPS_TO_REPAY", 0), ("LONGEST_STEP", math.inf), ("TOLERANCE", math.inf):
        monkeypatch.setattr(replay, name, value)
    return outcomes


def plainly(monkeypatch, work):
    with monkeypatch.context() as patch:
        patch.setattr(replay.Replayed, "__call__", lambda self, *arguments: scan(self.step, *arguments))
        return work()


def fitted_arrays(model, table):
    model = clone(model).fit(table, np.arange(len(table)) % 3)
    return np.concat([array.ravel() for array in (*model.weights_, *model.biases_)])


def backward(branches, n_threads):
    """Threads may take branches in any order, so the last goes first."""
    return branches[::-1] if all(isinstance(entry, tuple) for branch in branches for entry in branch) else []


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("name", MODELS)
def test_a_replayed_fit_equals_a_plain_one(name, table, replays, monkeypatch):
    monkeypatch.setattr(tape, "N_THREADS", 2)
    monkeypatch.setattr(tape, "deal", backward)
    model = clone(MODELS[name])
    if name in HIDDEN_UNITS and "mixed" in table:  # unbounded units need bounded ones on the other side
        model.set_params(visible={"x": "categorical", "y": "bernoulli"})
    table = TABLES[table]
    if name in HIDDEN_UNITS and isinstance(table, pd.DataFrame):
        table = table.assign(x=table.x.round(), y=np.sign(table.y).clip(0))
    assert_array_equal(fitted_arrays(model, table), plainly(monkeypatch, lambda: fitted_arrays(model, table)))
    assert replays
    assert all(replays)


@pytest.mark.parametrize("table", ["bits", "bits with missing cells"])
def test_a_replayed_fit_of_a_graph_equals_a_plain_one(table, replays, monkeypatch):
    def fit():
        parents = {name: list("abcdefghi"[:place]) for place, name in enumerate("abcdefghi")}
        return BayesNet(parents, **SHORT).fit(pd.DataFrame(TABLES[table], columns=list(parents))).weights_

    assert_array_equal(fit(), plainly(monkeypatch, fit))
    assert replays
    assert all(replays)


@pytest.mark.parametrize("table", ["bits", "mixed with missing cells"])
def test_replayed_chains_and_annealing_equal_plain_ones(table, replays, monkeypatch):
    model = RBM(25, **SHORT).fit(TABLES[table])

    def results():
        ends = [np.asarray(model.gibbs(TABLES[table][:7], 60, random_state=seed)).astype(str) for seed in (0, 1)]
        return repr([ends, model.log_partition(n_chains=8, n_temperatures=80)])

    replays.clear()
    assert results() == plainly(monkeypatch, results)
    assert replays
    assert all(replays)
    model = pickle.loads(pickle.dumps(model))
    assert results() == plainly(monkeypatch, results)


def test_a_unit_type_from_elsewhere_may_read_values_back(replays, monkeypatch):
    class Warming(Bernoulli):
        n_draws = 0

        def draw(self, field, noise):
            self.n_draws += 1
            return super().draw(field * min(self.n_draws / 20, 1), noise)

    monkeypatch.setitem(HIDDEN_UNITS, "warming", Warming)
    model = RBM(5, hidden_units="warming", gibbs_steps=1, **SHORT)
    assert_array_equal(fitted_arrays(model, BITS), plainly(monkeypatch, lambda: fitted_arrays(model, BITS)))
    assert not any(replays)


def write(target, values):
    target[...] = values


UNRECORDABLE = {
    "a branch": lambda x, kept: x * (2 if x.sum() > 0 else 3),
    "a number": lambda x, kept: x + float(x[0, 0]),
    "a conversion": lambda x, kept: np.asarray(x) + x,
    "a selection": lambda x, kept: x + x[x > 0].sum(),
    "an unlisted function": lambda x, kept: x + np.unique(x).sum(),
    "an array made off the tape": lambda x, kept: x + np.exp(kept),
    "a view of one": lambda x, kept: x + (2 * kept)[:1],
    "a number made off the tape": lambda x, kept: x + kept.sum(),
    "a write off the tape": lambda x, kept: write(kept, x / 2) or x,
    "other noise": lambda x, kept: x + backend.uniform(seeded_noise(0), 2, 3),
    "too much memory": lambda x, kept: x + backend.xp.zeros(replay.MOST_BYTES + 1, np.uint8)[:3],
}


@pytest.mark.parametrize("name", UNRECORDABLE)
def test_what_cannot_be_recorded_runs_plainly(name, replays):
    def run(scanned):
        kept = np.zeros((2, 3))

        def step(noise, total, part):
            np.add(kept, part, out=kept)
            return [total + UNRECORDABLE[name](part + backend.uniform(noise, 2, 3), kept)]

        return *scanned(step)(seeded_noise(0), 8, [np.zeros((2, 3))], np.sin(np.arange(48)).reshape(16, 3)), kept

    assert_array_equal(run(backend.scanned), run(lambda step: lambda *arguments: scan(step, *arguments)))
    assert replays == [False]


def test_a_state_may_swap_its_arrays(replays):
    first, second = backend.scanned(lambda _, a, b: (b, a))(seeded_noise(0), 8, (np.zeros(2), np.ones(2)))
    assert [first[0], second[0]] == [0, 1]


def test_an_array_that_was_replaced_is_not_read_again(replays):
    held = [np.ones(2)]
    add = backend.scanned(lambda _, total: [total + held[0]])
    state = add(seeded_noise(0), 10, [np.zeros(2)])
    held[0] = np.full(2, 5.0)
    assert_array_equal(add(seeded_noise(0), 20, state), [[110, 110]])
    assert replays == [True, False, True]


def test_a_replay_follows_weights_through_all_their_copies(replays):
    """They grow through many steps of rounding, until they are too large to round. Then they are overwritten."""

    def run(scanned):
        weights, rule = backend.weights(np.zeros((9, 9)), two_way=True), Rule(False, 0.0, 0.0)
        biases = np.zeros((4, 9), np.float32)
        layer = Trainable(weights, *biases, backend.moments(weights, rule))

        def step(noise, total, rows):
            for transposed, exact in np.ndindex(2, 2):
                total = total + backend.field(rows, weights, biases[0], transposed=transposed, exact=exact)
            backend.update(layer, [Factors(rows, backend.uniform(noise, 2, 9), 1.0)], rule, 1.0)
            return [total]

        steps, noise, state = scanned(step), seeded_noise(0), [np.zeros((2, 9))]
        for _ in range(3):
            state = steps(noise, 30, state, BITS.astype(np.uint8))
            backend.field(BITS.astype(np.uint8), weights, biases[0], transposed=True, exact=True)
            state = steps(noise, 30, state, BITS.astype(np.uint8))
            assert not weights.rounded.scale[1]
            backend.overwrite(weights, np.eye(9))
        return state

    assert_array_equal(run(backend.scanned), run(lambda step: lambda *arguments: scan(step, *arguments)))
    assert set(replays) == {True, False}


def test_a_short_scan_is_not_recorded_and_few_recordings_are_kept(monkeypatch):
    monkeypatch.setattr(replay, "LONGEST_STEP", math.inf)
    double = backend.scanned(lambda _, x: [2 * x])
    for size in range(1, 10):
        double(seeded_noise(0), 10 * (1 + size % 2), [np.ones(size)])
    assert [form.recording is not None for form in double.forms.values()] == [False, True, False, True]


def test_branches_on_threads_of_their_own_change_no_bit(replays, monkeypatch):
    rows, n_branches, play = np.random.default_rng(0).random((600, 300)) < 0.2, [], tape.play_branches
    monkeypatch.setattr(tape, "N_THREADS", 2)
    monkeypatch.setattr(tape, "play_branches", lambda n, *others: n_branches.append(n) or play(n, *others))
    model = clone(MODELS["wake-sleep"]).set_params(hidden_layer_sizes=(100, 70), batch_size=50)
    assert_array_equal(fitted_arrays(model, rows), plainly(monkeypatch, lambda: fitted_arrays(model, rows)))
    assert n_branches == [2, 2]  # wake beside sleep, and then the updates


def test_branches_share_no_scratch_memory(monkeypatch):
    monkeypatch.setattr(tape, "N_THREADS", 2)
    recorded = tape.Tape(1000)

    def scratch():
        return tape.address(recorded.empty(8, float).array)

    before = scratch()
    assert scratch() == before
    first, (second, third) = recorded.together([scratch, lambda: recorded.together([scratch, scratch])])
    assert len({first, second, third}) == 3
    assert scratch() in {before, first, second, third}
