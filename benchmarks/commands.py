"""The matrix's cells for commands: each in this process and as a whole process, beside a minimal script."""

import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, suppress
from functools import partial
from io import StringIO
from pathlib import Path

import cloudpickle
import joblib
import minimal_coder
import minimal_training
import numpy as np
import pandas as pd
from cells import durable_dump
from inputs import with_gaps

from beliefnet.cli.app import app

ROUNDS = 3
KINDS = {"predict": "DBNClassifier", "compress": "HelmholtzMachine", "decompress": "HelmholtzMachine"}
LINES = {
    "fit": "fit rows.csv --epochs 1 --hidden {} --set tempering=False -q -o out",
    "score": "score model rows.csv",
    "predict": "predict model rows.csv -o out.csv",
    "impute": "impute model rows.csv -o out.csv",
    "surprise": "surprise model rows.csv -o out.csv",
    "transform": "transform model rows.csv -o out.csv",
    "sample": "sample model -n 256 -o out.csv",
    "compress": "compress model rows.csv --particles 1 -o out",
    "decompress": "decompress model packed -o out.csv",
    "info": "info model",
    "report": "report model rows.csv -o out.html",
    "demo": "demo",
    "explore": "explore --headless --port {}",
}
ONCE = "demo", "explore"  # they read no table


def listed(title, group):
    for name in LINES:
        if name not in ONCE or title == "mixed":
            yield f"command {name} {title}", partial(set_up, name, group)


def read(is_frame):
    frame = pd.read_csv("rows.csv")
    return frame if is_frame else frame.to_numpy(copy=True)


def write(table):
    pd.DataFrame(np.asarray(table) if not isinstance(table, pd.DataFrame) else table).to_csv("out.csv", index=False)


def script(name, cells, X):
    """What a user would write instead, given the model in a file; None where nothing compares."""
    table, rows = cells.table, partial(read, isinstance(X, pd.DataFrame))
    if name == "predict":
        Path("theirs").write_bytes(cloudpickle.dumps(cells.fitted_peer()))
    else:
        stack = cells.stack()
        stack.visible.table = table = type(table)(
            **{x: getattr(table, x) for x in table.__dataclass_fields__} | {"X": X[:1]}
        )
        joblib.dump(stack, "theirs")
    model, n_rows = partial(joblib.load, "theirs"), len(X)
    if name == "decompress":
        minimal_coder.compress(model(), X).tofile("their words")
    n_temperatures = name == "score" and cells.fitted().evaluate(X).n_temperatures
    return {
        "fit": lambda: durable_dump(minimal_training.fit("RBM", table, rows(), 1, 100), "out"),
        "score": lambda: print(model().evaluate(rows(), n_temperatures)),
        "predict": lambda: write(model().predict(rows())),
        "impute": lambda: write(model().impute(rows())),
        "surprise": lambda: write(model().surprise(rows())),
        "transform": lambda: write(model().transform(rows())),
        "sample": lambda: write(model().sample(256, 2_000)),
        "compress": lambda: minimal_coder.compress(model(), rows()).tofile("out"),
        "decompress": lambda: write(
            minimal_coder.decompress(model(), np.fromfile("their words", np.uint32), n_rows).astype(int)
        ),
        "info": lambda: print(vars(model())),
    }.get(name)


def set_up(name, group):
    if name == "explore":
        return 0, open_explorer, {}
    cells, words = group(KINDS.get(name, "RBM"), None), LINES[name]
    if "compress" in name and not cells.table.is_discrete:
        return None
    X = cells.table.X[: {"score": 500, "impute": 500, "surprise": 100, "report": 100, "sample": 256}.get(name, 5_000)]
    X, words = with_gaps(X) if name == "impute" else X, words.format(cells.sizes[0]).split()
    frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("bit").convert_dtypes()
    frame.to_csv("rows.csv", index=False)
    cells.fitted().save("model")
    if name == "decompress":
        Path("packed").write_bytes(cells.fitted().compress(X, n_particles=1))

    def ours():
        with redirect_stderr(StringIO()):
            app(words, standalone_mode=False)

    theirs = script(name, cells, X)
    return len(X), ours, {"script": theirs} if theirs else {}, theirs and partial(as_processes, words, theirs)


def as_processes(words, theirs):
    """The median seconds of both."""
    Path("script").write_bytes(cloudpickle.dumps(theirs))
    start = f"import pickle, sys; sys.path.append({str(Path(__file__).parent)!r}); pickle.load(open('script', 'rb'))()"

    def seconds(*arguments):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - began

    return np.median([(seconds("-m", "beliefnet", *words), seconds("-c", start)) for _ in range(ROUNDS)], 0).tolist()


def open_explorer():
    """Until it accepts a connection."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = [sys.executable, "-m", "beliefnet", *LINES["explore"].format(address[1]).split()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None:
            with suppress(ConnectionRefusedError), socket.create_connection(address):
                server.terminate()
                return
            time.sleep(0.01)
    raise RuntimeError("The explorer did not start.")
