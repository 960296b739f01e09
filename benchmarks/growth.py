"""What ten times the rows cost each method and command, and the private memory of a fit on a mapped file of 4 GB.

python benchmarks/growth.py [methods] [commands] [mapped]

With NUMBA_NUM_THREADS=1, methods are timed by the processor's clock, which suits a busy machine.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
import tracemalloc
from contextlib import chdir, suppress
from functools import cache, partial

import numpy as np
import pandas as pd
import psutil

METHODS = {  # by the models' variant, the table and the fewer rows, which are enough to fill a block
    ("", "reals", 100_000): """RBM.fit RBM.partial_fit RBM.transform RBM.inverse_transform RBM.reconstruct
        RBM.score_samples RBM.evaluate HelmholtzMachine.sample HelmholtzMachine.recognize DBNClassifier.fit
        DBNClassifier.predict DBNClassifier.predict_proba DBNRegressor.predict_interval JointDBNClassifier.predict""",
    ("", "reals", 20_000): """RBM.sample RBM.gibbs RBM.impute RBM.surprise DBN.fit HelmholtzMachine.fit
        HelmholtzMachine.description_length""",
    ("", "reals", 2_000): """HelmholtzMachine.score_samples HelmholtzMachine.impute HelmholtzMachine.surprise
        GenerativeClassifier.predict""",
    ("", "bits", 100_000): "BayesNet.score_samples",
    ("", "bits", 20_000): "HelmholtzMachine.compress HelmholtzMachine.decompress",
    ("linked", "skewed", 30_000): """RBM.fit RBM.transform RBM.free_energy HelmholtzMachine.sample
        HelmholtzMachine.sample_in_a_range""",
    ("linked", "skewed", 8_000): "DBN.sample",
    ("linked", "records", 5_000): """HelmholtzMachine.fit HelmholtzMachine.sample HelmholtzMachine.sample_in_a_range
        HelmholtzMachine.sample_from_a_list""",
    ("linked", "records", 300): "HelmholtzMachine.score_samples HelmholtzMachine.impute",
    ("linked", "records", 30): "HelmholtzMachine.surprise",
    ("linked", "skewed", 300): "HelmholtzMachine.surprise_with_gaps",
    ("outliers", "skewed", 500): "OutlierDetector.default_fit OutlierDetector.predict OutlierDetector.explain",
    ("gaussian", "bits", 20_000): "RBM.fit RBM.transform RBM.sample",
    ("relu", "bits", 20_000): "RBM.fit RBM.transform RBM.sample",
    ("drelu", "bits", 20_000): "RBM.fit RBM.transform RBM.sample",
    ("options", "bits", 20_000): "RBM.fit_with_squared_l1 RBM.fit_with_likelihood",
    ("cold", "bits", 8_000): "RBM.cold_sample",
    ("alignments", "proteins", 5_000): """sequences.read_a2m sequences.read_a3m sequences.read_stockholm
        sequences.read_clustal sequences.contacts sequences.weights""",
}
ROUNDS, BUDGET = 3, 1.0  # the second is in seconds, after which a method gets no more rounds
COMMANDS = (
    "fit rows.csv --epochs 2 --hidden 64 -q -o model",
    "fit rows.csv --epochs 2 --model outliers -q -o detector",
    "fit rows.csv --epochs 2 --set pretrain_iter=1 --target sky -q -o predictor",
    "score model rows.csv -o out.csv",
    "flag detector rows.csv -o out.csv",
    "predict predictor rows.csv -o out.csv",
    "impute model rows.csv -o out.csv",
    "surprise model rows.csv -o out.csv",
    "transform model rows.csv -o out.csv",
    "sample model -n {n_rows} -o out.csv",
)


def run(command):
    """Its seconds, and the peak of its memory less the pages of files, in bytes."""
    began, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with psutil.Popen([sys.executable, "-m", "beliefnet", *command.split()], **quiet) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.01)
    assert process.returncode == 0, command
    return time.perf_counter() - began, peak


def table(n_rows):
    rng = np.random.default_rng(0)
    cause = rng.normal(size=(n_rows, 1))
    frame = pd.DataFrame((cause + rng.normal(size=(n_rows, 4))).round(3)).add_prefix("number")
    frame = frame.join(pd.DataFrame(np.where(cause > rng.normal(size=(n_rows, 8)), "y", "n")).add_prefix("vote"))
    frame = frame.mask(rng.random(frame.shape) < 0.002)
    return frame.assign(sky=np.array(["blue", "grey", "red"])[np.digitize(cause[:, 0], [-0.5, 0.5])])


def commands():
    seconds = {}
    for n_rows in 5_000, 50_000:
        table(n_rows).to_csv("rows.csv", index=False)
        seconds[n_rows] = [run(command.format(n_rows=n_rows))[0] for command in COMMANDS]
    for command, few, many in zip(COMMANDS, *seconds.values(), strict=True):
        print(f"{few:5.1f} s {many:6.1f} s {many / few:5.1f}x  {command}")


def working_memory(run):
    """What NumPy and Python hold at their peak, less what the result keeps, in MB."""
    tracemalloc.start()
    result = run()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del result
    return (peak - kept) / 2**20


def methods():
    import cells
    import feature_cells
    import inputs

    cells.BUDGET, clock = 1e18, time.process_time if os.environ.get("NUMBA_NUM_THREADS") == "1" else time.perf_counter
    tables = {
        "reals": lambda n_rows: inputs.reals(n_rows, 50, (64, 32), np.float32),
        "bits": lambda n_rows: inputs.bits(n_rows, 50, 0.3, (64, 32)),
        "skewed": lambda n_rows: inputs.skewed(n_rows, 20),
        "records": inputs.records,
        "proteins": lambda n_rows: inputs.proteins(n_rows, 50),
    }
    variants = {
        "": cells.cells_for,
        "linked": feature_cells.Linked,
        "outliers": feature_cells.Outliers,
        "options": feature_cells.Options,
        "cold": feature_cells.Cold,
        "alignments": feature_cells.Alignments,
    } | {units: partial(feature_cells.RealHidden, units) for units in ("gaussian", "relu", "drelu")}
    for (variant, title, n_rows), names in METHODS.items():
        both = [tables[title](n) for n in (n_rows, 10 * n_rows)]
        groups = cache(lambda kind, make=variants[variant], both=both: sharing_a_fit(*(make(kind, x) for x in both)))
        for kind, method in (name.split(".") for name in names.split()):
            runs, rounds = [getattr(group, method)()[1] for group in groups(kind)], []
            runs[0]()
            small, large = map(working_memory, runs)
            while len(rounds) < ROUNDS and np.sum(rounds) < BUDGET:
                rounds.append([timeit.timeit(run, number=1, timer=clock) for run in runs])
            few, many = np.median(rounds, axis=0)
            name = f"{kind}.{method} {variant} from {n_rows:,} rows of {title}"
            print(f"{many / few:5.1f}x time, {small:5.1f} then {large:5.1f} MB  {name}", flush=True)


def sharing_a_fit(few, many):
    """Rows cost more under some weights than under others."""
    few.fitted = many.fitted
    return few, many


def mapped():
    rows = np.lib.format.open_memmap("rows.npy", "w+", np.uint8, (2**32 // 784, 784))
    block = np.random.default_rng(0).random((10_000, 784)) < 0.1
    for first in range(0, len(rows), len(block)):
        rows[first : first + len(block)] = block[: len(rows) - first]
    rows.flush()
    seconds, peak = run("fit rows.npy --epochs 1 --hidden 64 -q -o model")
    print(f"{rows.nbytes / 2**30:.1f} GB in {seconds:.0f} s, with {peak / 2**20:.0f} MB of private memory")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in sys.argv[1:] or ["methods", "commands", "mapped"]:
            {"methods": methods, "commands": commands, "mapped": mapped}[name]()
