"""Every public method and command on many kinds of table, each beside its baseline, worst first. Linux only.

python benchmarks/matrix.py [PATTERN] [--threads 1 2]

A cell is named like "RBM.fit grey" or "command predict mixed"; PATTERN is a regular expression for the names to run.
"""

import argparse
import ctypes
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import cache, partial
from pathlib import Path

import numpy as np
from racing import settle

# These run on every table. The other methods wrap or inherit them, and run on a few.
EVERYWHERE = {
    "RBM": "fit partial_fit transform inverse_transform reconstruct sample gibbs impute surprise "
    "free_energy evaluate log_partition",
    "DBN": "fit transform sample score_samples impute",
    "HelmholtzMachine": "fit sample score_samples impute surprise description_length recognize compress decompress",
    "DBNClassifier": "fit predict",
    "DBNRegressor": "fit predict",
    "GenerativeClassifier": "fit predict",
    "JointDBNClassifier": "fit predict",
}
FEW_TABLES, GRAPH_TABLES, BATCH_TABLES = ("mixed", "50%-on"), ("37-wide", "50%-on"), ("mixed", "50%-on")
BATCHES = 1, 10, 2_000
BY_BATCH = {
    "RBM": "fit partial_fit transform free_energy",
    "HelmholtzMachine": "fit score_samples",
    "DBNClassifier": "fit predict",
}
ROUNDS, SHORTEST_ROUND, LONG_RUN = 3, 0.01, 0.05
THREAD_VARIABLES = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"


def listed_cells():
    """The name of each, and a function that sets it up."""
    import cells
    import commands
    from inputs import TABLES

    for title, make in TABLES.items():
        table = cache(make)
        group = cache(lambda kind, batch, table=table: cells.cells_for(kind, table(), batch))

        def set_up(kind, method, batch=None, group=group):
            return getattr(group(kind, batch), method)()

        for kind, methods in cells.METHODS.items():
            for method in methods.split():
                is_usual = method in EVERYWHERE.get(kind, "").split() or title in FEW_TABLES
                if title in GRAPH_TABLES if kind == "BayesNet" else is_usual:
                    yield f"{kind}.{method} {title}", partial(set_up, kind, method)
                for batch in BATCHES if title in BATCH_TABLES and method in BY_BATCH.get(kind, "").split() else ():
                    yield f"{kind}.{method} {title} batch={batch}", partial(set_up, kind, method, batch)
        if title in FEW_TABLES:
            yield from commands.listed(title, group)


def peak_of(run):
    """Its seconds, and the most memory that it added to the process, in MB."""

    def megabytes(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, began = megabytes("VmRSS"), time.perf_counter()
    run()
    return time.perf_counter() - began, megabytes("VmHWM") - before


def measure(name, n_rows, ours, others, processes=None):
    runs, n_threads = {"ours": ours, **others}, int(os.environ["NUMBA_NUM_THREADS"])
    for run in runs.values() if peak_of(ours)[0] < LONG_RUN else ():  # a first call may import, compile or find log Z
        run()
    peaks = {who: peak_of(run) for who, run in runs.items()}
    repeats, times = (
        {who: int(SHORTEST_ROUND / seconds) + 1 for who, (seconds, _) in peaks.items()},
        {who: [] for who in runs},
    )
    for _ in range(ROUNDS):
        for who, run in runs.items():
            settle()
            began = time.perf_counter()
            for _ in range(repeats[who]):
                run()
            times[who].append((time.perf_counter() - began) / repeats[who])
    medians = {who: float(np.median(own)) for who, own in times.items()}
    best = min(others, key=medians.get, default=None)
    return {
        "name": name,
        "threads": n_threads,
        "rows": n_rows,
        "baseline": best,
        "seconds": [medians["ours"], medians.get(best, np.nan)],
        "megabytes": [peaks["ours"][1], peaks[best][1] if best else np.nan],
        "processes": processes() if processes and n_threads > 1 else None,
    }


def work(pattern):
    results, sys.stdout = sys.stdout, open(os.devnull, "w")  # noqa: PTH123, SIM115
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, set_up in listed_cells():
            if re.search(pattern, name) and (cell := set_up()):
                print(json.dumps(measure(name, *cell)), file=results, flush=True)


def ratio(cell):
    return cell["seconds"][1] / cell["seconds"][0]


def as_line(cell):
    (ours, theirs), (our_peak, their_peak) = np.multiply(cell["seconds"], 1e3), cell["megabytes"]
    whole = "  process {:.2f} s, {:.2f} s".format(*cell["processes"]) if cell["processes"] else ""
    return (
        f"{ratio(cell):6.2f}x {cell['name']:50} {cell['threads']} {cell['rows']:9,} {ours:9.3f} {theirs:9.3f} "
        f"{our_peak:5.0f} {their_peak:5.0f}  {cell['baseline'] or 'none'}{whole}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--threads", type=int, nargs="+", default=[2, 1])
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options, cells = parser.parse_args(), []
    if options.worker:
        return work(options.pattern)
    for n_threads in options.threads:  # every library reads its number of threads when it is imported
        command, environment = (
            [sys.executable, __file__, "--worker", options.pattern],
            dict.fromkeys(THREAD_VARIABLES, str(n_threads)),
        )
        with subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True) as worker:
            for line in worker.stdout:
                cells.append(json.loads(line))
                print(as_line(cells[-1]), file=sys.stderr, flush=True)
        if worker.returncode:
            sys.exit("A cell failed.")
    print(f"{'ratio':7} {'cell':44} threads      rows  ms: ours  baseline  MB: ours, baseline")
    print(*map(as_line, sorted(cells, key=lambda cell: np.nan_to_num(ratio(cell), nan=np.inf))), sep="\n")
    ratios = np.array([ratio(cell) for cell in cells if cell["baseline"]])
    print(f"{len(ratios)} cells: geometric mean {np.exp(np.log(ratios).mean()):.2f}x; {np.sum(ratios < 1)} are slower.")
    return None


if __name__ == "__main__":
    main()
