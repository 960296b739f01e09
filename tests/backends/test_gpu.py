"""Whole estimators on the GPU kernels: on a GPU if there is one, and otherwise under Triton's interpreter."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from conftest import GPUS
from numpy.testing import assert_allclose, assert_array_equal
from oracle import Truth, mixed_table

from beliefnet import DBN, RBM, DBNClassifier, DBNRegressor, HelmholtzMachine, JointDBNClassifier, load
from beliefnet.backends import backend_for
from beliefnet.backends.primitives import Factors, Rule, Trainable
from beliefnet.backends.randomness import seeded_noise
from beliefnet.inference import annealing, mixture
from beliefnet.training import fitting

torch = pytest.importorskip("torch")
needs_gpu = pytest.mark.skipif(not GPUS, reason="needs a GPU")


def test_a_gpu_that_is_absent_is_an_error(digits, tmp_path):
    absent = f"cuda:{torch.cuda.device_count()}" if GPUS else "cuda"
    model = RBM(4, n_iter=1).fit(digits)
    model.save(tmp_path / "model")
    for call in (
        lambda: RBM(device=absent).fit(digits),
        lambda: DBNClassifier(device=absent).fit(digits, digits[:, 20]),
        lambda: load(tmp_path / "model", device=absent),
        lambda: model.set_params(device=absent).transform(digits),
    ):
        with pytest.raises(ValueError, match=r'asks for GPU \d, but PyTorch .* Use device="cpu"'):
            call()


@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float32])
def test_tensors_are_accepted(fitted, make, digits, dtype):
    tensor = torch.tensor(digits, device=[*GPUS, "cpu"][0]).to(dtype)
    assert_array_equal(make().fit(tensor).transform(tensor), fitted.transform(digits))


@pytest.mark.parametrize(("estimator", "sizes"), [(RBM, (4, 3)), (DBN, (4, 3, 2)), (HelmholtzMachine, (4, 3, 2))])
def test_likelihoods_match_enumeration(estimator, sizes, triton_device, monkeypatch):
    truth = Truth.random(sizes, boltzmann_top=estimator is not HelmholtzMachine)
    model = truth.build(estimator, device=triton_device, random_state=0)
    assert_allclose(model.score_samples(truth.rows), truth.log_likelihood(), atol=1e-5)
    monkeypatch.setattr(mixture, "SCOUT_SWEEPS", 1)  # the interpreter is slow
    monkeypatch.setattr(annealing, "PILOT_TEMPERATURES", 1)
    result = model.evaluate(truth.rows[:3], allow_exact=False, n_particles=40, n_chains=16, n_temperatures=10)
    assert abs(result.log_likelihood - truth.log_likelihood()[:3].mean()) < 4.5 * result.standard_error


@pytest.mark.parametrize("table", ["bits", "mixed"])
@pytest.mark.parametrize(
    "model",
    [RBM(5), DBN((5, 4)), HelmholtzMachine((5, 4), n_particles=2), DBNClassifier((5, 4)), JointDBNClassifier((5, 4))],
    ids=lambda model: type(model).__name__,
)
def test_a_fit_takes_the_steps_of_the_reference(model, table, triton_device, tmp_path, monkeypatch):
    """Both draw the same random numbers, so only rounding sets them apart."""
    monkeypatch.setattr(fitting, "_balancer", lambda *_: None)  # annealing, which is tested above, would take minutes
    rows = mixed_table(12, gaps=0.2) if table == "mixed" else np.random.default_rng(0).random((12, 7)) < 0.4
    settings = {"n_iter": 2, "optimizer": "sgd", "learning_rate": 0.1, "random_state": 0, "pretrain_iter": 0}
    model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
    plain, tuned = (
        pickle.loads(pickle.dumps(model.set_params(device=device).fit(rows, np.arange(12) % 2)))
        for device in ("reference", triton_device)
    )
    tuned.save(tmp_path / "model")
    for ours, theirs in zip(load(tmp_path / "model").weights_, plain.weights_, strict=True):
        assert_allclose(ours, theirs, atol=2e-4)


def test_a_model_moves_between_devices(triton_device, tmp_path):
    rows = mixed_table(40, gaps=0.1)
    model = RBM(4, n_iter=30, random_state=0).fit(rows)
    model.save(tmp_path / "model")
    moved = load(tmp_path / "model", device=triton_device)
    for method in "score_samples", "transform", "surprise":
        assert_allclose(getattr(moved, method)(rows[:4]), getattr(model, method)(rows[:4]), atol=1e-4)
    assert moved.set_params(device="cpu").impute(rows).equals(model.impute(rows))


def test_running_out_of_memory_names_the_settings(digits, triton_device, monkeypatch):
    def exhausted(*arguments, **options):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 9 GiB. GPU 0 has")

    if triton_device == "interpreter":
        monkeypatch.setattr(torch, "empty", exhausted)
    with pytest.raises(MemoryError, match=r"ran out of memory in fit .* Lower batch_size, n_particles, hidden_layer"):
        HelmholtzMachine((5000, 5), n_particles=10**6, pretrain=False, device=triton_device).fit(digits)


def test_the_compile_check_fails_for_a_kernel_that_is_too_large():
    script = """if True:
    import compile_kernels as check, numpy as np
    check.tiling.Card.pipeline = lambda *_: {"DEPTH": 256, "num_stages": 6}
    model = check.RBM.from_parameters([np.ones((9, 9))], [np.ones(9)] * 2)
    check.main(86, [lambda: model.set_params(device="cuda").gibbs(np.eye(9), 1)])"""
    environment = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    options = {"env": environment, "cwd": Path(__file__).parents[1], "capture_output": True, "text": True}
    result = subprocess.run([sys.executable, "-c", script], **options)
    assert result.returncode == 1
    assert "bytes of shared memory: [('respond', " in result.stderr


@needs_gpu
def test_cuda_replays_draw_fresh_noise_and_the_same_as_plain_calls():
    backend, replayed, plain = backend_for("cuda"), seeded_noise(0), seeded_noise(0)
    field = backend.array(np.zeros((50, 70), np.float32))
    draw = backend.replayed(lambda noise, field: [backend.draw(field, noise)])
    draws = [backend.numpy(draw(replayed, field)[0]) for _ in range(5)]
    assert len({states.tobytes() for states in draws}) == 5
    assert_array_equal(draws, [backend.numpy(backend.draw(field, plain)) for _ in range(5)])


@needs_gpu
@pytest.mark.parametrize("table", ["bits", "mixed"])
@pytest.mark.parametrize(
    "model",
    [
        RBM(40, tempering=True),
        DBN((40, 50)),
        HelmholtzMachine((40, 20)),
        DBNClassifier(),
        DBNRegressor(),
        JointDBNClassifier((40, 50)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_cuda_replayed_and_streamed_fits_equal_plain_ones(model, table, digits, monkeypatch):
    """So replays follow the rate schedule, and their branches do not race."""
    rows = mixed_table(len(digits), gaps=0.2) if table == "mixed" else digits
    model.set_params(n_iter=6, batch_size=40, device="cuda", random_state=0)
    replayed = model.fit(rows, digits[:, 20]).weights_
    monkeypatch.setattr(type(backend_for("cuda")), "replayed", lambda self, work: work)
    monkeypatch.setattr(type(backend_for("cuda")), "room", lambda self: 0)
    for ours, theirs in zip(replayed, model.fit(rows, digits[:, 20]).weights_, strict=True):
        assert_array_equal(ours, theirs)


@needs_gpu
def test_cuda_and_cpu_agree_on_a_likelihood(digits):
    model = RBM(100, device="cuda", random_state=0).fit(digits[300:])
    on_gpu, on_cpu = (model.set_params(device=device).evaluate(digits[:300]) for device in ("cuda", "cpu"))
    assert abs(on_gpu.log_likelihood - on_cpu.log_likelihood) < 4.5 * np.hypot(
        on_gpu.standard_error, on_cpu.standard_error
    )
    assert on_gpu.log_likelihood > -18  # independent pixels score -25


@needs_gpu
def test_cuda_fits_in_threads_match_fits_in_turn():
    """The threads use every stream of PyTorch's pool, while others of them record."""
    rows = np.random.default_rng(0).random((5000, 784)) < 0.13

    def train(seed):
        model = DBN((500, 500), fine_tune_iter=2, tempering=False) if seed % 2 else HelmholtzMachine((200, 200))
        with torch.cuda.stream(torch.cuda.Stream()):
            return model.set_params(n_iter=2, device="cuda", random_state=seed).fit(rows).weights_[0]

    with ThreadPoolExecutor(8) as pool:
        for ours, theirs in zip(list(pool.map(train, range(40))), map(train, range(40)), strict=True):
            assert_array_equal(ours, theirs)


@needs_gpu
def test_cuda_updates_a_matrix_of_two_million_inputs():
    n_inputs, backend, rule = 2**21, backend_for("cuda"), Rule(False, 0.0, 0.0)
    states = (np.arange(n_inputs) % 3 == 0).astype(np.uint8)[None]
    weights = backend.weights(np.zeros((n_inputs, 2), np.float32), two_way=True)
    arrays = [backend.array(np.zeros(size, np.float32)) for size in (n_inputs, 2) * 2]
    gradient = [Factors(backend.array(states), backend.array(np.float32([[1, -2]])), 1.0)]
    torch.cuda.reset_peak_memory_stats()
    before, rate = torch.cuda.memory_allocated(), backend.array(np.float32([0.5]))[0]
    backend.update(Trainable(weights, *arrays, backend.moments(weights, rule)), gradient, rule, rate)
    assert torch.cuda.max_memory_allocated() - before < 32 * n_inputs
    assert_array_equal(backend.matrix(weights), states.T * [0.5, -1])
    assert_array_equal(backend.numpy(arrays[0]), states[0] / 2)
