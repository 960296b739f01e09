"""Time the same job in several libraries, in turns."""

import time

import numpy as np


def settle(step=0.005):
    """Wait for the last library's threads to stop spinning."""
    for _ in range(500):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 4:
            return


def race(title, runs, n_rounds, n_units=1, unit="update", warm_up=True):
    """Alternate the runs, ours first, and print the medians. Returns each one's last result.

    A run that does another amount of work than `n_units` is given as a pair with that amount.
    """
    runs = {name: run if isinstance(run, tuple) else (run, n_units) for name, run in runs.items()}
    times, results = {name: [] for name in runs}, {}
    for _ in range(warm_up + n_rounds):
        for name, (run, amount) in runs.items():
            settle(0.05)
            began = time.perf_counter()
            results[name] = run()
            times[name].append((time.perf_counter() - began) / amount)
    medians = {name: np.median(seconds[warm_up:]) for name, seconds in times.items()}
    ours, *theirs = medians.values()
    figures = (f"{name} {s:.2f} s" if n_units == 1 else f"{name} {s * 1e6:,.1f} µs" for name, s in medians.items())
    print(f"{min(theirs) / ours:5.1f}x  {title}, each {unit}: {', '.join(figures)}", flush=True)
    return results
