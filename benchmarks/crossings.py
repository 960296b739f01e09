"""Which methods and commands the matrix runs on which tables, and with how many threads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import commands
from cells import METHODS, cells_for
from feature_cells import Alignments, Cold, DefaultFits, Linked, Options, Outliers, RealHidden
from inputs import FEATURE_TABLES, TABLES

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
FEW_TABLES, GRAPH_TABLES = ("mixed", "50%-on"), ("37-wide", "50%-on")
BATCHES = 1, 10, 2_000
BY_BATCH = {
    "RBM": "fit partial_fit transform free_energy",
    "HelmholtzMachine": "fit score_samples",
    "DBNClassifier": "fit predict",
}
LINKED = "fit sample sample_in_a_range score_samples impute surprise surprise_with_gaps"
FEATURES = (  # a name, whose first word is the estimator; the class of its cells; their methods; their tables
    ("HelmholtzMachine linked", Linked, LINKED, "skewed records"),
    ("HelmholtzMachine linked", Linked, "sample_from_a_list", "records"),
    ("HelmholtzMachine linked", Linked, "default_fit", "iris-like skewed"),
    ("DBN linked", Linked, "fit sample score_samples impute", "skewed"),
    ("RBM linked", Linked, "fit transform sample free_energy", "skewed"),
    ("RBM linked", Linked, "default_fit", "iris-like skewed"),
    ("RBM default", DefaultFits, "default_fit", "37-wide"),
    ("DBNClassifier default", DefaultFits, "default_fit", "mixed iris-like"),
    ("DBNRegressor default", DefaultFits, "default_fit", "mixed"),
    ("GenerativeClassifier default", DefaultFits, "default_fit", "iris-like"),
    ("OutlierDetector", Outliers, "default_fit score_samples predict explain", "skewed"),
    ("RBM gaussian", partial(RealHidden, "gaussian"), "fit transform sample free_energy", "50%-on"),
    ("RBM relu", partial(RealHidden, "relu"), "fit transform sample free_energy", "50%-on categories"),
    ("RBM drelu", partial(RealHidden, "drelu"), "fit transform sample free_energy", "50%-on categories"),
    ("RBM options", Options, "fit_with_squared_l1", "categories"),
    ("RBM options", Options, "fit_with_likelihood", "50%-on"),
    ("RBM cold", Cold, "cold_sample", "37-wide 50%-on"),
    ("sequences", Alignments, "read_fasta read_a2m read_a3m read_stockholm read_clustal", "alignment"),
    ("sequences", Alignments, "weights clusters contacts mutation_effects", "alignment"),
)


class Cell(NamedTuple):
    name: str
    threads: int
    set_up: Callable


def listed_cells():
    """Table by table. The cells of a model on a table share one fit, and take one or two threads like a chessboard."""
    models = [(kind, cells_for, x, GRAPH_TABLES if kind == "BayesNet" else TABLES) for kind, x in METHODS.items()]
    models += [(name, make, methods, tables.split()) for name, make, methods, tables in FEATURES]
    names, commands_left = list(dict.fromkeys(name for name, *_ in models)), dict(commands.CROSSINGS)
    for row, (title, make_table) in enumerate((TABLES | FEATURE_TABLES).items()):
        made = {}

        def group(name, make, made=made, make_table=make_table):
            if name not in made:
                made["table"] = made.get("table") or make_table()
                made[name] = make(name.split()[0], made["table"])
            return made[name]

        for name, make, methods, tables in models:
            (kind, *variant), threads = name.split(), 1 + (row + names.index(name)) % 2
            shared = partial(group, name, make)
            for method in methods.split() if title in tables else ():
                label = " ".join([f"{kind}.{method}", *variant, title])
                if variant or kind not in EVERYWHERE or title in FEW_TABLES or method in EVERYWHERE[kind].split():
                    yield Cell(label, threads, partial(_set_up, shared, method, None))
                for batch in BATCHES if title in FEW_TABLES and method in BY_BATCH.get(name, "").split() else ():
                    yield Cell(f"{label} batch={batch}", threads, partial(_set_up, shared, method, batch))
            for command in commands_left.pop((name, title), "").split() if title in tables else ():
                yield Cell(f"command {command} {title}", threads, partial(commands.set_up, command, shared, title))


def _set_up(shared, method, batch):
    (cells := shared()).batch = batch
    return getattr(cells, method)()
