"""The wait for a default fit, 5,000 samples and a score on the binary tables, in turns with another checkout.

python benchmarks/defaults.py DATA [--against OTHER/src] [--tables twenty_book ...] [--models RBM ...] [--split valid]

Times are those of the processor, on one thread.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

MODELS = "RBM", "DBN", "HelmholtzMachine"


def serve():
    """Do a job for each line of input, with whichever beliefnet is on the path."""
    import beliefnet

    for line in sys.stdin:
        name, path, split = json.loads(line)
        rows, model = np.load(path), getattr(beliefnet, name)(random_state=0)
        train, test = rows["train"], rows[split][:10_000]
        warm = getattr(beliefnet, name)(n_iter=1, tempering=False) if name != MODELS[2] else type(model)(n_iter=1)
        warm.fit(train[:200]).score(test[:10])
        marks = [time.process_time()]
        for method, argument in (model.fit, train), (model.sample, 5_000), (model.score, test):
            result = method(argument)
            marks.append(time.process_time())
        print(json.dumps([-result, *np.diff(marks)]), flush=True)


def start(source):
    """On one thread."""
    settings = {"PYTHONPATH": str(source), "NUMBA_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", "import defaults; defaults.serve()"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, cwd=Path(__file__).parent, env=os.environ | settings, **pipes)


def ask(worker, *job):
    print(json.dumps(job), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--tables", nargs="+")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--split", default="test")
    asked, results = parser.parse_args(), []
    tables = asked.tables or sorted(p.stem for kind in ("twenty", "uci") for p in asked.data.glob(f"{kind}_*.npz"))
    workers = [start(each.resolve()) for each in (Path(__file__).parents[1] / "src", asked.against) if each]
    for name in asked.models:
        for table in tables:
            path = str((asked.data / f"{table}.npz").resolve())
            results.append([ask(worker, name, path, asked.split) for worker in workers])
            cells = ("NLL {:7.2f}, fit {:5.1f} s, sample {:5.2f} s, score {:5.2f} s".format(*x) for x in results[-1])
            print(f"{name:17}{table:17}", " | ".join(cells), flush=True)
    if asked.against:
        ours, theirs = np.transpose(results, (1, 2, 0))
        speed, loss = theirs[1:].sum(axis=0) / ours[1:].sum(axis=0), ours[0] / theirs[0] - 1
        print(f"{np.exp(np.log(speed).mean()):.2f}x as fast; NLL {loss.mean():+.2%}, at worst {loss.max():+.2%}")


if __name__ == "__main__":
    main()
