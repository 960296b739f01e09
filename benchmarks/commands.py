"""The matrix's cells for commands: each in this process and as a whole process, beside a minimal script."""

import os
import pickle
import socket
import subprocess
import sys
import time
from contextlib import redirect_stderr, suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path

import cloudpickle
import minimal_coder
import minimal_links
import minimal_sequences
import minimal_training
import numpy as np
import pandas as pd
from inputs import with_gaps

from beliefnet.cli.app import app_for

GENERATIVE = "fit score impute surprise"
CROSSINGS = {  # by the model and the table
    ("RBM", "mixed"): f"{GENERATIVE} transform info report demo explore",
    ("RBM", "50%-on"): "fit impute surprise transform",
    ("RBM", "37-wide"): "score",  # it chooses how long to anneal, which on a wider table may take its baseline minutes
    ("HelmholtzMachine", "50%-on"): "sample score-rows compress decompress",
    ("DBNClassifier", "mixed"): "predict",
    ("DBNClassifier", "50%-on"): "predict",
    ("HelmholtzMachine linked", "records"): f"{GENERATIVE} sample score-rows",
    ("OutlierDetector", "skewed"): "flag",
    ("sequences", "alignment"): "contacts mutations logos",
}
AS_PROCESSES = "mixed", "alignment"  # the tables whose commands are also timed with their start-up
LINES = {
    "fit": "fit rows.csv --epochs 1 --hidden {} -q -o out",
    "score": "score model rows.csv",
    "score-rows": "score model rows.csv -o out.csv",
    "predict": "predict model rows.csv -o out.csv",
    "impute": "impute model rows.csv -o out.csv",
    "surprise": "surprise model rows.csv -o out.csv",
    "flag": "flag model rows.csv -o out.csv",
    "transform": "transform model rows.csv -o out.csv",
    "sample": "sample model -n 5000 -o out.csv",
    "compress": "compress model rows.csv --particles 1 -o out",
    "decompress": "decompress model packed -o out.csv",
    "contacts": "contacts model family.fasta -o out.csv",
    "mutations": "mutations model family.fasta -o out.csv",
    "logos": "logos model -n 1 -o out.png",
    "info": "info model",
    "report": "report model rows.csv -o out.html",
    "demo": "demo",
    "explore": "explore --headless --port {}",
}
FIT_OPTIONS = {
    "RBM": " --model rbm --set tempering=False --set lateral=False",
    "HelmholtzMachine": " --model helmholtz --set pretrain=False --set lateral=True",
}
ROWS = {"score": 500, "score-rows": 500, "impute": 500, "flag": 500, "surprise": 100, "report": 100}


def read(is_frame, dates):
    frame = pd.read_csv("rows.csv", parse_dates=dates)
    return frame if is_frame else frame.to_numpy(copy=True)


def durable_dump(value, path):
    with Path(path).open("wb") as file:
        cloudpickle.dump(value, file)
        file.flush()
        os.fsync(file.fileno())


def write(table):
    pd.DataFrame(np.asarray(table) if not isinstance(table, pd.DataFrame) else table).to_csv("out.csv", index=False)


def write_scores(scores):
    print(scores.mean())
    write(scores)


def write_flags(model, rows):
    scores, blamed = model.score_samples(rows).numpy(), np.full(len(rows), -1)
    is_outlier = scores < np.quantile(scores, 0.1)
    blamed[is_outlier] = model.surprise(rows[is_outlier]).argmax(1)
    write(pd.DataFrame({"is_outlier": is_outlier, "oddness": -scores, "oddest_column": blamed}))


def write_contacts(rbm):
    codes = minimal_sequences.read_codes("family.fasta")[1]
    scores = minimal_sequences.contacts(rbm, codes, minimal_sequences.weights(codes)).numpy()
    first, second = np.triu_indices(len(scores), 5)
    write(pd.DataFrame({"first": first, "second": second, "score": scores[first, second]}).sort_values("score"))


def write_mutations(rbm):
    effects = minimal_sequences.mutation_effects(rbm, minimal_sequences.read_codes("family.fasta")[1][0])
    write(effects.stack().reset_index())


def script(name, cells, X):
    """What a user would write instead, given the model in a file; None where nothing compares."""
    is_frame, n_rows = isinstance(X, pd.DataFrame), len(X)
    rows = partial(read, is_frame, list(X.select_dtypes("datetime")) if is_frame else [])
    table, peer = replace(cells.table, X=X[:1]), cells.fitted_peer() if name == "predict" else cells.stack()
    if name != "predict":
        peer.visible.table = table  # without its rows
    Path("theirs").write_bytes(cloudpickle.dumps(peer))
    model, fit = lambda: pickle.loads(Path("theirs").read_bytes()), partial(minimal_training.fit, "RBM", table)
    if name == "decompress":
        minimal_coder.compress(model(), X).tofile("their words")
    n_temperatures = name == "score" and cells.fitted().evaluate(X).n_temperatures
    recipe = name == "fit" and cells.kind != "RBM" and cells.new(1, 100).fit(X[:100]).recipe_
    return {
        "fit": lambda: durable_dump(minimal_links.fit(table, rows(), recipe) if recipe else fit(rows(), 1, 100), "out"),
        "score": lambda: print(model().evaluate(rows(), n_temperatures)),
        "score-rows": lambda: write_scores(model().score_samples(rows())),
        "predict": lambda: write(model().predict(rows())),
        "impute": lambda: write(model().impute(rows())),
        "surprise": lambda: write(model().surprise(rows())),
        "flag": lambda: write_flags(model(), rows()),
        "transform": lambda: write(model().transform(rows())),
        "sample": lambda: write(x if isinstance(x := model().sample(n_rows, 0), pd.DataFrame) else x.astype(np.uint8)),
        "compress": lambda: minimal_coder.compress(model(), rows()).tofile("out"),
        "decompress": lambda: write(
            minimal_coder.decompress(model(), np.fromfile("their words", np.uint32), n_rows).astype(int)
        ),
        "contacts": lambda: write_contacts(model().rbm),
        "mutations": lambda: write_mutations(model().rbm),
    }.get(name)


def set_up(name, shared, title):
    if name == "explore":
        return 0, open_explorer, {}
    (cells := shared()).batch = None
    words = (LINES[name].format(cells.sizes[0]) + (FIT_OPTIONS[cells.kind] if name == "fit" else "")).split()
    X = cells.table.X[: ROWS.get(name, 5_000)]
    X = with_gaps(X) if name == "impute" else X
    if "rows.csv" in words:
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("column").convert_dtypes()
        frame.to_csv("rows.csv", index=False)
    cells.fitted().save("model")
    if name == "decompress":
        Path("packed").write_bytes(cells.fitted().compress(X, n_particles=1))

    def ours():
        with redirect_stderr(StringIO()):
            app_for(words)(words, standalone_mode=False)

    if (theirs := script(name, cells, X)) is None:
        return len(X), ours, {}
    return len(X), ours, {"script": theirs}, title in AS_PROCESSES and partial(as_processes, words, theirs)


def as_processes(words, theirs):
    """The seconds of both."""
    Path("script").write_bytes(cloudpickle.dumps(theirs))
    start = f"import pickle, sys; sys.path.append({str(Path(__file__).parent)!r}); pickle.load(open('script', 'rb'))()"

    def seconds(*arguments):
        began = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
        return time.perf_counter() - began

    return seconds("-m", "beliefnet", *words), seconds("-c", start)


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
