"""Every public method and command on many kinds of table, each beside its baseline, worst first. Linux only.

python benchmarks/matrix.py [PATTERN] [--results FILE]

A cell is named like "RBM.fit grey" or "command predict mixed"; PATTERN is a regular expression for the names to run.
"""

import argparse
import ctypes
import faulthandler
import gc
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from contextlib import chdir
from pathlib import Path

import numpy as np
from racing import settle

ROUNDS, SHORTEST_ROUND, BUDGET, LIMIT = 3, 0.005, 0.25, 180  # seconds: the last two for a side's rounds, and a cell
THREAD_VARIABLES = "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"
GROUPS = {  # a cell is in the first that matches its name
    "Commands, less start-up": "^command",
    "Alignments": "^sequences",
    "Default fits": "default_fit",
    "Fits of a set length": r"\.(partial_)?fit",
    "`compress`, `decompress`": "compress",
    "`impute`, `surprise`, `explain`": "impute|surprise|explain",
    "Likelihoods": r"^Outlier|score_samples|(RBM|DBN|Machine|Net)\.score|evaluate|energy|partition|description",
    "Samples, chains and queries": "sample|gibbs|query",
    "Passes up and down, and predictions": "",
}


def peak_of(run, clock):
    """Its seconds, and the most memory that it added to the process, in MB."""

    def megabytes(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, began = megabytes("VmRSS"), clock()
    run()
    return clock() - began, megabytes("VmHWM") - before


def measure(clock, n_rows, ours, others, processes=None):
    """Each side runs once for its memory, and then in turns. That first run counts only if it used up the budget."""
    runs, pause = {"ours": ours, **others}, settle if os.environ["NUMBA_NUM_THREADS"] != "1" else lambda: None
    ours()  # a first call may import, compile or find log Z
    gc.freeze()  # or one search through all the libraries' objects could spoil a side's only run
    firsts, times = {}, {who: [] for who in runs}
    for who, run in runs.items():
        pause()
        n_modules, firsts[who] = len(sys.modules), peak_of(run, clock)
        if len(sys.modules) > n_modules:  # so may a baseline's
            firsts[who] = peak_of(run, clock)
    for round_ in range(1, ROUNDS + 1):
        for who, (seconds, _) in firsts.items():
            if round_ * seconds <= BUDGET:
                pause()
                repeats, began = int(SHORTEST_ROUND / seconds) + 1, clock()
                for _ in range(repeats):
                    runs[who]()
                times[who].append((clock() - began) / repeats)
    gc.unfreeze()
    medians = {who: float(np.median(times[who] or firsts[who][0])) for who in runs}
    best = min(others, key=medians.get, default=None)
    return {
        "rows": n_rows,
        "baseline": best,
        "seconds": [medians["ours"], medians.get(best, np.nan)],
        "megabytes": [firsts["ours"][1], firsts[best][1] if best else np.nan],
        "processes": processes() if processes and clock is time.perf_counter else None,
    }


def read_results(path):
    """A cell's last line stands."""
    return {cell["name"]: cell for cell in map(json.loads, path.read_text().splitlines())}


def work(options):
    """Run the cells that have no line yet. Each first gets that of a failure, which stays if the process dies."""
    from crossings import listed_cells

    done, clock = read_results(options.results), time.process_time if options.busy else time.perf_counter
    warnings.simplefilter("ignore")
    with options.results.open("a") as file, tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, threads, set_up in listed_cells():
            if name in done or not re.search(options.pattern, name) or (options.threads or threads) != options.worker:
                continue
            cell, began = {"name": name, "threads": options.worker}, clock()
            print(json.dumps(cell | {"error": f"It crashed, or took over {LIMIT} s."}), file=file, flush=True)
            faulthandler.dump_traceback_later(LIMIT, exit=True)
            try:
                cell |= measure(clock, *sides) if (sides := set_up()) else {}
            except Exception as error:
                traceback.print_exc()
                cell["error"] = repr(error)
            except KeyboardInterrupt:
                print(json.dumps(cell | {"interrupted": True}), file=file, flush=True)
                raise
            faulthandler.cancel_dump_traceback_later()
            print(json.dumps(cell | {"cost": clock() - began}), file=file, flush=True)
            if "seconds" in cell:
                print(as_line(cell), file=sys.stderr, flush=True)


def run_workers(options):
    """Every library reads its number of threads when it is imported. After a crash, a new worker goes on."""
    path = options.results
    path.touch()
    kept = (cell for cell in read_results(path).values() if not ("error" in cell or "interrupted" in cell))
    path.write_text("".join(json.dumps(cell) + "\n" for cell in kept))
    for n_threads in [options.threads] if options.threads else [2, 1]:
        command = [sys.executable, __file__, *sys.argv[1:], "--results", path, "--worker", str(n_threads)]
        environment, size = os.environ | dict.fromkeys(THREAD_VARIABLES, str(n_threads)), path.stat().st_size
        while subprocess.run(command, env=environment, stdout=subprocess.DEVNULL, check=False).returncode:
            if size == (size := path.stat().st_size):
                sys.exit("A worker failed outside any cell.")


def ratio(cell):
    return cell["seconds"][1] / cell["seconds"][0]


def as_line(cell):
    (ours, theirs), (our_peak, their_peak) = np.multiply(cell["seconds"], 1e3), cell["megabytes"]
    whole = "  process {:.2f} s, {:.2f} s".format(*cell["processes"]) if cell["processes"] else ""
    return (
        f"{ratio(cell):6.2f}x {cell['name']:50} {cell['threads']} {cell['rows']:9,} {ours:9.3f} {theirs:9.3f} "
        f"{our_peak:5.0f} {their_peak:5.0f}  {cell['baseline'] or 'none'}{whole}"
    )


def summary(cells):
    """The lines of a Markdown table, the best group first."""
    groups = {}
    for cell in cells:
        title = next(title for title, pattern in GROUPS.items() if re.search(pattern, cell["name"]))
        groups.setdefault(title, []).append(ratio(cell))
    rows = sorted(groups.items(), key=lambda group: -np.log(group[1]).mean())
    yield "| Cells | Number | Geometric mean | Worst | Slower than the baseline |\n|---|---|---|---|---|"
    for title, ratios in *rows, ("**All**", list(map(ratio, cells))):
        mean, n_slower = np.exp(np.log(ratios).mean()), np.less(ratios, 1).sum()
        yield f"| {title} | {len(ratios):,} | {mean:.1f}× | {min(ratios):.2f}× | {n_slower} |"  # noqa: RUF001


def report(results):
    timed = [cell for cell in results if "seconds" in cell]
    print(f"{'ratio':7} {'cell':44} threads      rows  ms: ours  baseline  MB: ours, baseline")
    print(*map(as_line, sorted(timed, key=lambda cell: np.nan_to_num(ratio(cell), nan=np.inf))), sep="\n")
    if raced := [cell for cell in timed if cell["baseline"]]:
        print("", *summary(raced), sep="\n")
    if peaks := [ours / max(theirs, 1) for ours, theirs in (x["megabytes"] for x in raced) if max(ours, theirs) >= 10]:
        print(f"\nWhere either side needs 10 MB or more, our peak is {np.median(peaks):.2f} of the baseline's.")
    print(f"The cells took {sum(cell.get('cost', 0) for cell in results):.0f} s.")
    if failed := [f"{cell['name']} failed: {cell['error']}" for cell in results if "error" in cell]:
        sys.exit("\n".join(failed))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="")
    parser.add_argument("--results", type=Path, help="add each result to this file, and skip the cells that it has")
    parser.add_argument("--threads", type=int, help="for all the cells; by default, half have one and half have two")
    parser.add_argument("--busy", action="store_true", help="on a busy machine: one thread, by the processor's time")
    parser.add_argument("--worker", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.threads = 1 if options.busy else options.threads
    if options.worker:
        work(options)
        return
    with tempfile.TemporaryDirectory() as folder:
        options.results = (options.results or Path(folder, "results")).absolute()
        run_workers(options)
        report([cell for name, cell in read_results(options.results).items() if re.search(options.pattern, name)])


if __name__ == "__main__":
    main()
