"""What the matrix races: each public method on one table, and the same job done by a peer or by a minimal version."""

import copy
import warnings
from functools import cache, partial
from itertools import pairwise

import minimal
import minimal_coder
import minimal_training
import numpy as np
import pandas as pd
import peers
import torch
from inputs import N_CLASSES, with_gaps
from scipy.special import expit
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.neural_network import BernoulliRBM, MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import beliefnet

BUDGET, LEAST_COST = 6e9, 40_000  # weights that a slow job meets in all, and at least for a row
SWEEPS, FEWEST_UPDATES, TRAINED_UPDATES = 50, 20, 200
GENERATIVE = """fit partial_fit fit_transform transform inverse_transform reconstruct sample impute surprise
    score_samples score evaluate description_length"""
CLASSIFYING = "fit predict predict_proba predict_log_proba score"
METHODS = {
    "RBM": f"{GENERATIVE} gibbs free_energy log_partition",
    "DBN": f"{GENERATIVE} recognize",
    "HelmholtzMachine": f"{GENERATIVE} recognize compress decompress",
    "DBNClassifier": f"{CLASSIFYING} encode",
    "DBNRegressor": "fit predict predict_interval score encode",
    "GenerativeClassifier": CLASSIFYING,
    "JointDBNClassifier": f"{CLASSIFYING} sample",
    "BayesNet": "fit query sample score_samples score",
}


class Cells:
    """Each method gives the rows that it takes, our call, and the other calls by name; or None if it does not apply.

    A `batch` is the rows of one update, or else of one call.
    """

    def __init__(self, kind, table):
        self.kind, self.table, self.batch = kind, table, None
        self.sizes = table.hidden[: 1 if kind == "RBM" else 2]
        self.cost = max(sum(a * b for a, b in pairwise([table.n_units, *self.sizes])), LEAST_COST)
        self.fitted, self.n_sweeps = cache(self._fitted), int(np.clip(BUDGET / (100 * self.cost), 10, SWEEPS))

    def rows(self, passes=0, least=1):
        """The first rows: all of them for a job of a pass or two, and otherwise as many as the budget allows."""
        most = max(int(BUDGET / (passes * self.cost)), least) if passes else self.table.n_rows
        return self.table.X[: self.batch or most]

    def training(self, passes=0):
        """The rows, the epochs and the batch size."""
        batch = self.batch or 100
        passes = (passes or 5) * 100 / min(batch, 100) if passes or self.batch else 0
        X = self.table.X[: max(int(BUDGET / (passes * self.cost)), 2 * batch) if passes else None]
        return X, -(-FEWEST_UPDATES * batch // X.shape[0]) if X.shape[0] == self.table.n_rows else 1, batch

    def targets(self, X):
        return (self.table.values if self.kind == "DBNRegressor" else self.table.classes)[: X.shape[0]]

    def new(self, n_epochs, batch):
        """With the settings under which it does what its baseline does."""
        own = {"n_iter": n_epochs, "batch_size": batch, "visible": self.table.visible, "random_state": 0}
        own |= {"lateral": False} if self.kind in ("RBM", "DBN", "HelmholtzMachine", "GenerativeClassifier") else {}
        if self.kind in ("HelmholtzMachine", "GenerativeClassifier"):
            model = beliefnet.HelmholtzMachine(self.sizes, pretrain=False, **own)
            return model if self.kind == "HelmholtzMachine" else beliefnet.GenerativeClassifier(model)
        if self.kind == "RBM":
            return beliefnet.RBM(*self.sizes, tempering=False, **own)
        if self.kind in ("DBN", "JointDBNClassifier"):
            own |= {"fine_tune_iter": n_epochs, "tempering": False} | (
                {} if self.kind == "DBN" else {"label_emphasis": 0}
            )
        else:
            own |= {"pretrain": False, "dropout": 0, "input_dropout": 0, "early_stopping": False}
        return getattr(beliefnet, self.kind)(self.sizes, **own)

    def _fitted(self):
        X = self.table.X[: 100 * TRAINED_UPDATES]
        model = self.new(-(-100 * TRAINED_UPDATES // X.shape[0]), 100)
        return (
            model.set_params(early_stopping=True).fit(X, self.targets(X))
            if self.kind == "DBNRegressor"
            else model.fit(X, self.targets(X))
        )

    def pair(self, method, X, baseline, name="PyTorch", **options):
        return X.shape[0], partial(getattr(self.fitted(), method), X, **options), {name: partial(baseline, X)}


class Generative(Cells):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.stack = cache(lambda: minimal.Stack.like(self.fitted(), self.table))
        self.has_peer, self.has_gaps = self.kind == "RBM" and self.table.is_plain, hasattr(self.table.X, "isna")
        self.particles = 0 if self.kind == "RBM" else 500

    def peer(self, n_epochs, batch):
        return BernoulliRBM(*self.sizes, n_iter=n_epochs, batch_size=batch, learning_rate=0.01)

    def fit(self, method="fit"):
        X, *length = self.training({"RBM": 0, "DBN": 30, "HelmholtzMachine": 30}[self.kind])
        others = {"PyTorch": partial(minimal_training.fit, self.kind, self.table, X, *length)}
        if self.has_peer:
            others = {"scikit-learn": lambda: getattr(self.peer(*length), method)(X.astype(np.float32, copy=False))}
        elif method == "fit_transform":
            others = {"PyTorch": lambda fit=others["PyTorch"]: (fit(), self.stack().transform(X))}
        return X.shape[0], partial(getattr(self.new(*length), method), X), others

    def fit_transform(self):
        return self.fit("fit_transform")

    def partial_fit(self):
        """scikit-learn's takes one step a call."""
        X, _, batch = self.training(30)
        X, peer = X[:batch] if self.batch else X, self.peer(1, batch) if self.has_peer else None
        others = {"PyTorch": minimal_training.stream(minimal.Stack.like(self.fitted(), self.table), X, batch)}
        if peer:
            chunks = [X[first : first + batch] for first in range(0, X.shape[0], batch)]
            others = {"scikit-learn": lambda: [peer.partial_fit(x.astype(np.float32, copy=False)) for x in chunks]}
        model = copy.deepcopy(self.fitted()).set_params(batch_size=batch)
        return X.shape[0], partial(model.partial_fit, X), others

    def transform(self):
        if not self.table.is_plain:
            return self.pair("transform", self.rows(), self.stack().transform)
        layers = [BernoulliRBM() for _ in self.stack().upward]
        for layer, (weights, bias) in zip(layers, self.stack().upward, strict=True):
            layer.components_, layer.intercept_hidden_ = weights.numpy().T, bias.numpy()

        def upward(X):
            X = X.astype(np.float32, copy=False)
            for layer in layers:
                X = layer.transform(X)
            return X

        return self.pair("transform", self.rows(), upward, "scikit-learn")

    def inverse_transform(self):
        features, stack = self.fitted().transform(self.rows()), self.stack()
        return self.pair("inverse_transform", features, lambda X: stack.inverse_transform(torch.from_numpy(X)))

    def reconstruct(self):
        stack = self.stack()
        return self.pair("reconstruct", self.rows(), lambda X: stack.inverse_transform(stack.transform(X, 1), 1))

    def recognize(self):
        return self.pair("recognize", self.rows(), self.stack().recognize)

    def sample(self):
        n_rows = self.rows(
            {"RBM": 2 * self.n_sweeps, "DBN": self.n_sweeps, "HelmholtzMachine": 0}[self.kind], 256
        ).shape[0]
        others = (
            self.chains(n_rows) if self.has_peer else {"PyTorch": partial(self.stack().sample, n_rows, self.n_sweeps)}
        )
        return n_rows, partial(self.fitted().sample, n_rows, n_steps=self.n_sweeps, gaps=False), others

    def chains(self, n_rows):
        job = self.fitted(), self.stack().visible.encode(self.table.X[:n_rows])[0].numpy(), self.n_sweeps
        return {"scikit-learn": peers.sklearn_gibbs(*job), "rbms": peers.rbms_gibbs(*job)}

    def gibbs(self):
        X, (visible, rbm) = self.rows(2 * self.n_sweeps), (self.stack().visible, self.stack().rbm)
        n_rows, ours, others = self.pair(
            "gibbs", X, lambda X: visible.decode(rbm.gibbs(visible.encode(X)[0], self.n_sweeps)), n_steps=self.n_sweeps
        )
        return n_rows, ours, self.chains(n_rows) if self.has_peer else others

    def impute(self):
        return self.pair("impute", with_gaps(self.rows(self.particles or 200, 4)), self.stack().impute)

    def surprise(self):
        passes = self.particles or 50 * (1 + 10 * bool(self.table.n_reals)) * (1 + 10 * self.has_gaps)
        return self.pair("surprise", self.rows(passes), self.stack().surprise)

    def scored_rows(self):
        return self.rows(self.particles or 500 * self.has_gaps)

    def free_energy(self):
        return self.pair("free_energy", self.scored_rows(), self.stack().score_samples)

    def score_samples(self):
        """log Z is known by then, on both sides."""
        return self.pair("score_samples", self.scored_rows(), self.stack().score_samples)

    def score(self):
        return self.pair("score", self.scored_rows(), lambda X: self.stack().score_samples(X).mean())

    def evaluate(self):
        X, n = self.rows(self.particles or 500 * self.has_gaps or 5), self.n_temperatures()
        return self.pair("evaluate", X, partial(self.stack().evaluate, n_temperatures=n), n_temperatures=n)

    def n_temperatures(self):
        return int(np.clip(BUDGET / (400 * self.cost), 5, 200))

    def log_partition(self):
        ours = partial(self.fitted().log_partition, n_temperatures=self.n_temperatures())
        theirs = partial(self.stack().rbm.log_partition, minimal.CHAINS, self.n_temperatures())
        return minimal.CHAINS, ours, {"PyTorch": theirs}

    def description_length(self):
        return (
            None if self.has_gaps else self.pair("description_length", self.rows(200), self.stack().description_length)
        )

    def compress(self):
        if self.table.is_discrete:
            return self.pair("compress", self.rows(10), partial(minimal_coder.compress, self.stack()), n_particles=1)
        return None

    def decompress(self):
        if not (cell := self.compress()):
            return None
        theirs = partial(minimal_coder.decompress, self.stack(), cell[2]["PyTorch"](), cell[0])
        return cell[0], partial(self.fitted().decompress, cell[1]()), {"PyTorch": theirs}


class Predicting(Cells):
    """Against scikit-learn's perceptron, behind the preprocessing that it needs."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        X = self.table.X[:2_000]
        self.fitted_peer = cache(lambda: self.fit_peer(X, 1, 100))

    def fit_peer(self, X, n_epochs, batch):
        table, steps = self.table, [FunctionTransformer(lambda X: X.astype(np.float32, copy=False))]
        one_hot = OneHotEncoder(dtype=np.float32, sparse_output=not table.n_reals)
        if table.n_reals and table.n_groups:
            numbers = make_pipeline(SimpleImputer(), StandardScaler()), make_column_selector(dtype_include="number")
            steps.insert(0, make_column_transformer(numbers, remainder=one_hot))
        elif not table.is_plain:
            steps.insert(0, one_hot if table.n_groups else StandardScaler())
        kind = MLPRegressor if self.kind == "DBNRegressor" else MLPClassifier
        network = kind(
            hidden_layer_sizes=self.sizes,
            activation="logistic",
            batch_size=batch,
            max_iter=n_epochs,
            n_iter_no_change=10**6,
        )
        with warnings.catch_warnings(action="ignore"):  # that it has not converged
            return make_pipeline(*steps, network).fit(X, self.targets(X))

    def fit(self):
        X, *length = self.training(5 if self.kind == "DBNRegressor" else 0)
        ours = partial(self.new(*length).fit, X, self.targets(X))
        return X.shape[0], ours, {"scikit-learn": partial(self.fit_peer, X, *length)}

    def same(self, method):
        return self.pair(method, self.rows(), getattr(self.fitted_peer(), method), "scikit-learn")

    def predict(self):
        return self.same("predict")

    def predict_proba(self):
        return self.same("predict_proba")

    def predict_log_proba(self):
        return self.same("predict_log_proba")

    def predict_interval(self):
        """The logarithm of a row's width is linear in its inputs and its last hidden layer."""
        steps, network = self.fitted_peer()[:-1], self.fitted_peer()[-1]
        on_inputs, on_hidden = (np.full(len(network.coefs_[depth]), 0.01, np.float32) for depth in (0, -1))

        def ends(X):
            hidden = inputs = steps.transform(X)
            for weights, bias in zip(network.coefs_[:-1], network.intercepts_, strict=False):
                hidden = hidden @ weights
                hidden += bias
                expit(hidden, out=hidden)
            centre = hidden @ network.coefs_[-1][:, 0] + network.intercepts_[-1]
            width = np.exp(np.clip(inputs @ on_inputs + hidden @ on_hidden, -3, 3))
            return centre - width, centre + width

        return self.pair("predict_interval", self.rows(), ends, "NumPy")

    def score(self):
        y = self.targets(X := self.rows())
        return self.pair("score", X, partial(self.fitted_peer().score, y=y), "scikit-learn", y=y)

    def encode(self):
        """Of a table of bits, it is a mere copy."""
        if self.table.is_plain:
            return None
        return self.pair("encode", self.rows(), self.fitted_peer()[:-1].transform, "scikit-learn")


class ByJoint(Cells):
    """The classifiers that are generative models."""

    def new(self, n_epochs, batch):
        """Its choice of units for prediction would otherwise differ from the baseline's."""
        table, model = self.table, super().new(n_epochs, batch)
        kinds = ["auto"] * (table.n_bits + table.n_groups) + ["gaussian"] * table.n_reals
        return model.set_params(visible=kinds) if self.kind == "JointDBNClassifier" and table.n_reals else model

    def fit(self):
        X, *length = self.training(30)
        y, train = (
            self.targets(X),
            partial(minimal_training.fit, table=self.table, n_epochs=length[0], batch_size=length[1]),
        )
        theirs = partial(train, "DBN", X=X, n_labels=N_CLASSES)
        if self.kind == "GenerativeClassifier":
            theirs = lambda: [train("HelmholtzMachine", X=X[y == label]) for label in range(N_CLASSES)]  # noqa: E731
        return X.shape[0], partial(self.new(*length).fit, X, y), {"PyTorch": theirs}

    def probabilities(self):
        if self.kind == "JointDBNClassifier":
            return self.rows(), partial(self.joint().label_probabilities, n_labels=N_CLASSES)
        stacks = [minimal.Stack.like(model, self.table) for model in self.fitted().estimators_]
        return self.rows(500 * N_CLASSES), lambda X: torch.stack([own.score_samples(X) for own in stacks], 1).softmax(1)

    def joint(self):
        model = copy.copy(self.fitted())
        layers = model.network_.upward
        model.recognition_weights_, model.recognition_biases_ = zip(
            *((x.matrix(), x.biases()) for x in layers), strict=True
        )
        model.recognition_weights_[0][self.table.n_units - self.table.n_reals :] *= model.precisions_[:, None] ** 0.5
        return minimal.Stack.like(model, self.table)

    def predict_proba(self):
        return self.pair("predict_proba", *self.probabilities())

    def predict_log_proba(self):
        X, shares = self.probabilities()
        return self.pair("predict_log_proba", X, lambda X: shares(X).log())

    def predict(self):
        X, shares = self.probabilities()
        return self.pair("predict", X, lambda X: shares(X).argmax(1))

    def score(self):
        X, shares = self.probabilities()
        y = self.targets(X)
        return self.pair("score", X, lambda X: np.mean(shares(X).argmax(1).numpy() == y), y=y)

    def sample(self):
        n_rows, stack = self.rows(self.n_sweeps, 256).shape[0], self.joint()
        w, b, c = stack.rbm.w, stack.rbm.b, stack.rbm.c
        stack.rbm = minimal.Boltzmann(minimal.Bits, w[:-N_CLASSES], b[:-N_CLASSES], c + w[-N_CLASSES])
        ours = partial(self.fitted().sample, n_rows, label=0, n_steps=self.n_sweeps)
        return n_rows, ours, {"PyTorch": partial(stack.sample, n_rows, self.n_sweeps)}


class Graphical(Cells):
    """Each column of a table of bits has three of the earlier ones for parents."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        n_units, rng = self.table.n_units, np.random.default_rng(0)
        self.frame, links = pd.DataFrame(self.table.X).add_prefix("unit"), np.zeros((n_units, n_units), bool)
        for unit in range(n_units):
            links[rng.permutation(unit)[:3], unit] = True
        self.parents = {name: list(self.frame.columns[own]) for name, own in zip(self.frame, links.T, strict=True)}
        self.graph = minimal_training.Graph(links)

    def _fitted(self):
        return beliefnet.BayesNet(self.parents, n_iter=1, random_state=0).fit(self.frame)

    def fit(self):
        return len(self.frame), self._fitted, {"PyTorch": partial(self.graph.fit, self.frame, 1, 100)}

    def score_samples(self):
        return self.pair("score_samples", self.frame, self.graph.score_samples)

    def score(self):
        return self.pair("score", self.frame, lambda X: self.graph.score_samples(X).mean())

    def sample(self):
        n_rows, names = len(self.frame), self.frame.columns
        theirs = {"PyTorch": lambda: pd.DataFrame(self.graph.sample(n_rows)[0].numpy(), columns=names)}
        return n_rows, partial(self.fitted().sample, n_rows), theirs

    def query(self, n_particles=20_000):
        first, *_, last = self.parents
        ours = partial(self.fitted().query, first, {last: 1}, n_particles=n_particles, allow_exact=False)
        return n_particles, ours, {"PyTorch": partial(self.graph.query, n_particles)}


def cells_for(kind, table):
    family = {"DBNClassifier": Predicting, "DBNRegressor": Predicting, "BayesNet": Graphical}
    return family.get(kind, ByJoint if "Classifier" in kind else Generative)(kind, table)
