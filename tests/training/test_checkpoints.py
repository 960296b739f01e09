"""A fit that is stopped anywhere resumes to the model of one that was not."""

import itertools
import multiprocessing
import os
import shutil
import signal
import time

import numpy as np
import pytest
import stored_checkpoints
from conftest import TRITON
from numpy.testing import assert_equal
from oracle import clusters, mixed_table
from sklearn.base import clone

import beliefnet
from beliefnet import (
    DBN,
    RBM,
    BayesNet,
    DBNClassifier,
    GenerativeClassifier,
    HelmholtzMachine,
    JointDBNClassifier,
)
from beliefnet.io import storage
from beliefnet.selection import rules
from beliefnet.training import checkpoint

TABLE = mixed_table(300, gaps=0.05)
LABELS = np.arange(300) % 3
BITS = clusters(1000, 0.05)[0]


def learned(model):
    """All that it would save, but for the time that it took."""

    def without_seconds(tree):
        if isinstance(tree, dict):
            return {key: without_seconds(value) for key, value in tree.items() if key != "seconds"}
        return list(map(without_seconds, tree)) if isinstance(tree, list) else tree

    return without_seconds(model._state())


class Stopped(BaseException):
    pass


def fit_with_stops(model, data, path, monkeypatch, every):
    """Stops at every so many rounds, by a real signal, and starts again with a new estimator."""
    offer, rounds, n_stops = checkpoint.CheckpointFile.offer, itertools.count(1), 0

    def signalling(self, snapshot):
        if next(rounds) % every == 0:
            self.is_prompt = True
            signal.raise_signal(signal.SIGTERM)
        offer(self, snapshot)

    def stop(*_):
        raise Stopped

    monkeypatch.setattr(checkpoint.CheckpointFile, "offer", signalling)
    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        while True:
            try:
                return clone(model).fit(*data, checkpoint=path), n_stops
            except Stopped:
                n_stops += 1
    finally:
        assert signal.signal(signal.SIGTERM, earlier) is stop


CASES = {
    "a stack on clusters": (DBN((12, 8), n_iter=10), [BITS]),
    "an RBM on clusters": (RBM(30, n_iter=40), [BITS]),
    "trials": (HelmholtzMachine((8, 4)), [BITS[:300]]),
    "mixed, with gaps and momentum": (DBN((8, 6), n_iter=30, optimizer="sgd", momentum=0.5, persistent=False), [TABLE]),
    "within an epoch": (RBM(8, n_iter=2, batch_size=10, device="reference"), [BITS]),
    "early stopping": (DBNClassifier((8,), pretrain_iter=4, n_iter=60, early_stopping=True), [TABLE, LABELS]),
    "joint": (JointDBNClassifier((6, 6), n_iter=10), [TABLE, LABELS]),
    "one for each class": (GenerativeClassifier(RBM(4, n_iter=10)), [TABLE, LABELS]),
    "graph": (BayesNet({"a": ["b"]}, n_iter=20), [BITS[:, :2]]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_fit_resumes_bit_for_bit(case, tmp_path, monkeypatch, shorten_defaults):
    shorten_defaults(120)
    model, data = CASES[case]
    model = clone(model).set_params(random_state=0)
    resumed, n_stops = fit_with_stops(model, data, tmp_path / "checkpoint", monkeypatch, 10 if case == "trials" else 5)
    assert n_stops >= 2
    assert_equal(learned(resumed), learned(model.fit(*data)))


@pytest.mark.parametrize("device", [TRITON])
def test_the_gpu_kernels_resume_bit_for_bit(device, tmp_path, monkeypatch):
    model = RBM(4, n_iter=3, tempering=False, device=device, random_state=0)
    resumed, n_stops = fit_with_stops(model, [BITS[:20, :9]], tmp_path / "checkpoint", monkeypatch, 3)
    assert n_stops
    assert_equal(learned(resumed), learned(model.fit(BITS[:20, :9])))


def fit_for_a_kill(model, rows, path):
    checkpoint.SHORTEST_PAUSE = checkpoint.PATIENCE = 1e-9  # so that many kills fall within a write
    checkpoint.LONGEST_PAUSE = 1e-9
    model.fit(rows, checkpoint=path)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="a new interpreter for each kill would take minutes")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_fifty_kills_at_random_moments_all_resume_to_the_same_model(digits, tmp_path):
    model, rng = DBN((24, 16), n_iter=6, fine_tune_iter=4, batch_size=50, random_state=0), np.random.default_rng(0)
    expected = learned(clone(model).fit(digits))
    began = time.perf_counter()
    clone(model).fit(digits)
    duration, n_kills, places = time.perf_counter() - began, 0, set()
    for attempt in range(500):
        if n_kills == 50:
            break
        path = tmp_path / str(attempt)
        child = multiprocessing.get_context("fork").Process(target=fit_for_a_kill, args=(model, digits, path))
        child.start()
        while child.is_alive() and not path.exists():
            time.sleep(0.001)
        time.sleep(rng.uniform(0, 2 * duration))
        child.kill()
        child.join()
        n_kills += child.exitcode == -signal.SIGKILL
        entries = list(storage.read(path)["entries"].values())
        places.add((len(entries), entries[-1]["place"]["epoch"]))
        assert_equal(learned(clone(model).fit(digits, checkpoint=path)), expected)
    assert n_kills == 50
    assert len(places) > 2


def test_an_unseeded_fit_keeps_its_seed_and_a_finished_one_is_not_run_again(tmp_path, monkeypatch):
    first = RBM(8, n_iter=3).fit(BITS, checkpoint=tmp_path / "checkpoint")
    monkeypatch.delattr("beliefnet.training.loop.take_round")
    assert_equal(learned(RBM(8, n_iter=3, verbose=1).fit(BITS, checkpoint=tmp_path / "checkpoint")), learned(first))


def test_another_fit_is_refused_and_the_file_stays(tmp_path):
    path, model, changed = tmp_path / "checkpoint", RBM(8, n_iter=3), BITS.copy()
    model.fit(BITS, checkpoint=path).save(tmp_path / "model")
    contents, changed[501, 7] = path.read_bytes(), ~changed[501, 7]
    for fit, message in [
        (lambda: model.fit(changed, checkpoint=path), "another table of data"),
        (lambda: model.fit(BITS, sample_weight=np.arange(1000), checkpoint=path), "another table of data"),
        (lambda: RBM(8, n_iter=4).fit(BITS, checkpoint=path), "another setting of n_iter"),
        (lambda: DBN((8,), n_iter=3).fit(BITS, checkpoint=path), "another kind of model"),
        (lambda: model.fit(BITS, checkpoint=tmp_path / "model"), "a saved model, not a checkpoint"),
        (lambda: beliefnet.load(path), "a checkpoint, not a model"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit()
    assert path.read_bytes() == contents


def test_an_entry_serves_only_the_recipe_that_made_it(tmp_path, monkeypatch, shorten_defaults):
    """As after an upgrade that changes a rule."""
    shorten_defaults(60)
    for model in RBM(4, random_state=0), DBN((4, 4), n_iter=5, random_state=0):
        path = tmp_path / type(model).__name__
        before = learned(model.fit(BITS[:200], checkpoint=path))
        with monkeypatch.context() as patched:
            patched.setattr(rules, "SHORT_RUN_RATE", 0.02)
            assert_equal(learned(model.fit(BITS[:200], checkpoint=path)), learned(clone(model).fit(BITS[:200])))
            patched.undo()
            patched.delattr("beliefnet.training.loop.take_round")
            assert_equal(learned(model.fit(BITS[:200], checkpoint=path)), before)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_an_earlier_default_fit_resumes_from_its_best_weights(release, tmp_path, monkeypatch):
    (model, (rows,), _), path = stored_checkpoints.FITS["default"], tmp_path / "checkpoint"
    shutil.copy(stored_checkpoints.FOLDER / f"checkpoint-{release}-default.safetensors", path)
    held = [entry["result"]["parameters"][:2] for entry in storage.read(path)["entries"] if "result" in entry]
    best = max(RBM.from_parameters(*parameters).score(rows) for parameters in held)
    resumed, n_stops = fit_with_stops(model, [rows], path, monkeypatch, 15)
    afresh = clone(model).set_params(**resumed.chosen_).fit(rows)
    assert n_stops
    assert resumed.history_[0]["train"] > afresh.history_[0]["train"] + 1
    assert resumed.chosen_["n_iter"] == resumed.history_[-1]["epoch"]
    assert resumed.score(rows) == pytest.approx(max(best, afresh.score(rows)), rel=0.02)


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
@pytest.mark.parametrize("name", ["DBN", "DBNClassifier", "BayesNet"])
def test_checkpoints_of_earlier_releases_resume(name, release, tmp_path):
    (model, data, _), path = stored_checkpoints.FITS[name], tmp_path / "checkpoint"
    shutil.copy(stored_checkpoints.FOLDER / f"checkpoint-{release}-{name}.safetensors", path)
    earlier = [record for entry in storage.read(path)["entries"] for record in entry["place"]["history"]]
    resumed, unbroken = clone(model).fit(*data, checkpoint=path), clone(model).fit(*data)
    assert resumed.history_[: len(earlier)] == earlier
    assert 50 < len(earlier) < len(resumed.history_) == len(unbroken.history_)
    before, after = (record["train"] for record in resumed.history_[len(earlier) - 1 :][:2])
    assert after == pytest.approx(before, abs=0.1)
    assert resumed.score(*data) == pytest.approx(unbroken.score(*data), rel=0.1)
