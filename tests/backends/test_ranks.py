"""Two processes on torch.distributed, with Gloo on loopback."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from beliefnet import RBM, HelmholtzMachine, load

pytest.importorskip("torch")

JOB = """
import itertools, json, os, zlib
import numpy as np
from oracle import mixed_table
from beliefnet import DBN, RBM, DBNRegressor, HelmholtzMachine, load
from beliefnet.selection import rules
from beliefnet.training import loop

rank, digits, table = int(os.environ["RANK"]), np.load("digits.npy"), mixed_table(200, gaps=0.1)
models = {
    "rbm": RBM(40, n_iter=60, batch_size=50, random_state=0, verbose=1).fit(digits[300:]),
    "helmholtz": HelmholtzMachine((40, 10), n_iter=20, batch_size=50, random_state=0).fit(digits[300:]),
    "unseeded": DBN((8, 8), n_iter=3, tempering=True).fit(table),
    "regressor": DBNRegressor(n_iter=3, pretrain_iter=3).fit(table, np.arange(200)),
}

def stop(*_):
    raise KeyboardInterrupt

def fit(**options):
    return DBN((8, 8), n_iter=8, batch_size=50, tempering=False, random_state=0).fit(digits, **options)

rounds, take_round = itertools.count(), loop.take_round
loop.take_round = lambda *given: (next(rounds) == 11 and stop()) or take_round(*given)
try:
    fit(checkpoint="checkpoint")
except KeyboardInterrupt:
    models["resumed"] = fit(checkpoint="checkpoint")
assert np.array_equal(models["resumed"].weights_[1], fit().weights_[1])
rules.RBM_STEPS, rules.EPOCHS = (30, 30), 1
models["trials"] = RBM(8, tempering=False).fit(digits[:300])
assert models["trials"].trials_
models["rbm"].save("model")
result = {
    "fingerprints": [zlib.crc32(b"".join(map(np.ndarray.tobytes, m.weights_ + m.biases_))) for m in models.values()],
    "chains": zlib.crc32(np.split(models["rbm"].network_.prior.reservoir, 2)[rank].tobytes()),
    "rbm": vars(load("model").evaluate(digits[:300])),
    "helmholtz": models["helmholtz"].score(digits[:300]),
    "rows": models["rbm"].free_energy(digits[:5]).tolist() + models["rbm"].free_energy(digits[5:6]).tolist(),
}
try:
    RBM(4, n_iter=1).fit(digits[rank::2])
except ValueError as error:
    result["error"] = str(error)
with open(f"{rank}.json", "w") as file:
    json.dump(result, file)
"""
ENDLESS = """
import numpy as np
from beliefnet import RBM
model, rows = RBM(8, n_iter=1), np.eye(200)
model.fit(rows)
print("training", flush=True)
model.set_params(n_iter=10**6).fit(rows)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def environment(**more):
    paths = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths), "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)} | more


@pytest.fixture(scope="module")
def job(tmp_path_factory, digits):
    """Its folder, what it showed, and each rank's results."""
    folder = tmp_path_factory.mktemp("job")
    np.save(folder / "digits.npy", digits)
    (folder / "job.py").write_text(JOB)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={free_port()}", "job.py"]
    run = subprocess.run(command, cwd=folder, env=environment(), capture_output=True, text=True, timeout=200)
    assert run.returncode == 0, run.stderr
    return folder, run.stderr, [json.loads((folder / f"{rank}.json").read_text()) for rank in range(2)]


def test_ranks_draw_different_noise_and_end_the_same(job):
    first, second = (dict(result) for result in job[2])
    assert first.pop("chains") != second.pop("chains")
    assert first == second


def test_two_ranks_reach_the_likelihood_of_one_process_with_the_doubled_batch(job, digits):
    singles = {"rbm": RBM(40, n_iter=60), "helmholtz": HelmholtzMachine((40, 10), n_iter=20)}
    together = {"rbm": job[2][0]["rbm"]["log_likelihood"], "helmholtz": job[2][0]["helmholtz"]}
    for name, model in singles.items():
        scores = [model.set_params(random_state=seed).fit(digits[300:]).score(digits[:300]) for seed in range(5)]
        assert abs(together[name] - np.mean(scores)) < 4.5 * np.std(scores, ddof=1) < 1


def test_shared_out_rows_and_chains_give_one_processs_scores(job, digits):
    model, result = load(job[0] / "model"), job[2][0]
    alone = model.evaluate(digits[:300])
    assert result["rows"] == model.free_energy(digits[:6]).tolist()
    assert result["rbm"]["standard_error"] == pytest.approx(alone.standard_error, rel=0.5)
    assert abs(result["rbm"]["log_likelihood"] - alone.log_likelihood) < 4.5 * np.sqrt(2) * alone.standard_error


def test_one_rank_shows_progress_and_different_rows_are_refused(job):
    assert job[1].count("bernoulli units for") == 1
    assert "The ranks were given different rows" in job[2][1]["error"]


@pytest.mark.parametrize("victim", [0, 1])
def test_a_killed_rank_ends_the_job_even_without_torchrun(victim):
    shared = {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    ranks = [
        subprocess.Popen([sys.executable, "-c", ENDLESS], env=environment(RANK=r, **shared), **pipes) for r in "01"
    ]
    try:
        assert ranks[victim].stdout.readline() == "training\n"
        ranks[victim].kill()
        assert "Error" in ranks[1 - victim].communicate(timeout=30)[1]
        assert ranks[1 - victim].returncode != 0
    finally:
        for process in ranks:
            process.kill()
            process.communicate()
