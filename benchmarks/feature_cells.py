"""More of the matrix's cells: lateral links, default fits, outliers, real hidden units and alignments."""

from functools import cache, partial
from pathlib import Path

import minimal
import minimal_links
import minimal_sequences
import minimal_training
import numpy as np
from cells import SWEEPS, Generative, Predicting
from inputs import LETTERS, with_gaps

import beliefnet
from beliefnet import sequences
from beliefnet.inference.likelihood import QUICK
from beliefnet.training.loop import count_epochs
from beliefnet.training.recipe import ROWS_TO_WATCH

LAYOUTS = {  # of the alignments that are not FASTA: the head, a sequence's line and the foot
    "stockholm": ("# STOCKHOLM 1.0\n", "sequence{:<8}{}\n", "//\n"),
    "clustal": ("CLUSTAL W multiple sequence alignment\n\n\n", "sequence{:<8}{}\n", ""),
}


class Linked(Generative):
    """Models as defaults make them: with lateral links, and with their numbers behind monotone maps."""

    def __init__(self, kind, table):
        super().__init__(kind, table)
        like = minimal_links.rbm_like if kind == "RBM" else minimal_links.Linked.like
        self.sizes, self.stack = table.hidden[: 1 + (kind == "DBN")], cache(lambda: like(self.fitted(), table))

    def new(self, n_epochs, batch):
        return super().new(n_epochs, batch).set_params(lateral=True)

    def fit(self):
        X, *length = self.training(30)
        return self.following(self.new(*length), X)

    def following(self, model, X):
        """Ours runs first, so the baseline knows its recipe."""
        theirs = {"PyTorch": lambda: minimal_links.fit(self.table, X, model.recipe_)}
        return len(X), partial(model.fit, X), theirs

    def default_fit(self):
        return self.following(getattr(beliefnet, self.kind)(random_state=0), self.table.X)

    def sample(self):
        if self.kind != "HelmholtzMachine":
            return super().sample()
        n_rows = self.table.n_rows
        return n_rows, partial(self.fitted().sample, n_rows), {"PyTorch": partial(self.stack().sample, n_rows)}

    def sample_in_a_range(self):
        """The upper quarter of the first number."""
        n_rows, column = self.table.n_rows // 4, self.table.n_bits + self.table.n_groups
        least = np.nanquantile(np.asarray(self.table.X)[:, column].astype(float), 0.75)
        ours = partial(self.fitted().sample, n_rows, given={column: (least, None)})
        return n_rows, ours, {"PyTorch": partial(self.stack().sample_if, n_rows, column, lambda x: x >= least)}

    def sample_from_a_list(self):
        """Two of the five labels of the first column that has so many."""
        n_rows, column, labels = self.table.n_rows // 4, self.table.n_bits, ["a", "c"]
        ours = partial(self.fitted().sample, n_rows, given={column: labels})
        return n_rows, ours, {"PyTorch": partial(self.stack().sample_if, n_rows, column, lambda x: x.isin(labels))}

    def surprise(self):
        return self.pair("surprise", self.rows(5_000 if self.has_gaps else 500), self.stack().surprise)

    def surprise_with_gaps(self):
        if self.has_gaps:
            return None
        return self.pair("surprise", with_gaps(self.rows(1_000)), partial(self.stack().surprise, gaps=True))


class Outliers(Linked):
    def __init__(self, kind, table):
        super().__init__("HelmholtzMachine", table)
        self.stack = cache(lambda: minimal_links.Linked.like(self.fitted().estimator_, table))

    def _fitted(self):
        return beliefnet.OutlierDetector(self.new(10, 100), random_state=0).fit(self.table.X[:2_000])

    def default_fit(self):
        X, detector = self.rows(75), beliefnet.OutlierDetector(random_state=0)

        def theirs():
            oddness = np.square((X - X.mean(axis=0)) / X.std(axis=0)).sum(axis=1)
            usual = X[oddness <= np.quantile(oddness, 0.85)]
            model = minimal_links.fit(self.table, usual, detector.estimator_.recipe_, mapped=False)
            return model.score_samples(X).quantile(0.1), model.surprise(usual[:200]).median(0)

        return len(X), partial(detector.fit, X), {"PyTorch": theirs}

    def predict(self):
        offset, score = self.fitted().offset_, self.stack().score_samples
        return self.pair("predict", self.scored_rows(), lambda X: np.where(score(X) < offset, -1, 1))

    def explain(self):
        usual, surprise = self.fitted().usual_surprises_, self.stack().surprise
        return self.pair("explain", self.scored_rows(), lambda X: surprise(X).numpy() - usual)


class DefaultFits(Predicting):
    """A baseline is one fit of the sizes and lengths that we chose, with no trials, folds or balancing of modes."""

    def default_fit(self):
        table, model = self.table, getattr(beliefnet, self.kind)(random_state=0)
        X, y = table.X, self.targets(table.X)

        def rbm():
            stage, visible = model.recipe_.greedy, minimal.Visible(table, X)
            take, shape = minimal_training.batches_of(visible, X), model.weights_[0].shape
            return minimal_training.fit_rbm(
                visible, take, shape, len(X), stage.n_epochs, 100, n_sweeps=stage.gibbs_steps
            )

        def by_class():
            return [minimal_links.fit(table, X[y == k], each.recipe_) for k, each in enumerate(model.estimators_)]

        def predictor():
            self.sizes = [len(bias) for bias in model.biases_[:-1]]
            n_epochs = (count_epochs(model.history_) - model.n_iter_) // len(self.sizes)
            minimal_training.fit_stack(table, X, self.sizes, n_epochs, 100)
            return self.fit_peer(X, model.n_iter_, 100)

        theirs = {"RBM": rbm, "GenerativeClassifier": by_class}.get(self.kind)
        return len(X), partial(model.fit, X, y), {"PyTorch": theirs} if theirs else {"scikit-learn": predictor}


class Options(Generative):
    """An RBM's fit with one more setting."""

    def fit_with_squared_l1(self, penalty=0.01):
        X, *length = self.training(10)
        theirs = partial(minimal_training.fit, "RBM", self.table, X, *length, squared_l1_penalty=penalty)
        return len(X), partial(self.new(*length).set_params(squared_l1_penalty=penalty).fit, X), {"PyTorch": theirs}

    def fit_with_likelihood(self):
        """Of one epoch, which ends in one score."""
        X, (_, n_chains, (n_temperatures,), _) = self.table.X, QUICK

        def theirs():
            rbm = minimal_training.fit("RBM", self.table, X, 1, 100)
            return rbm.log_weight(rbm.units.encode(X[:ROWS_TO_WATCH])[0]) - rbm.log_partition(n_chains, n_temperatures)

        return len(X), partial(self.new(1, 100).set_params(monitor="likelihood").fit, X), {"PyTorch": theirs}


class RealHidden(Generative):
    def __init__(self, units, kind, table):
        super().__init__(kind, table)
        self.units, self.hidden, self.has_peer = units, minimal_sequences.HIDDEN_UNITS[units], False
        self.stack = cache(lambda: minimal.Stack.like(self.fitted(), table, self.hidden))

    def new(self, n_epochs, batch):
        return super().new(n_epochs, batch).set_params(hidden_units=self.units)

    def fit(self):
        X, *length = self.training(10)
        theirs = partial(minimal_training.fit, "RBM", self.table, X, *length, hidden=self.hidden)
        return len(X), partial(self.new(*length).fit, X), {"PyTorch": theirs}

    def transform(self):
        visible, rbm = self.stack().visible, self.stack().rbm
        return self.pair("transform", self.rows(), lambda X: self.hidden.mean(rbm.up(visible.encode(X)[0])))


class Alignments(Generative):
    """With the sequences as `read_table` gives them."""

    def __init__(self, kind, table):
        super().__init__("RBM", table)
        self.codes = self.table.X
        self.frame = minimal_sequences.read(self.write("family.fasta")).set_index("name")

    def write(self, path):
        """A2M and A3M have insertions after every tenth site."""
        letters, suffix = np.array(list(LETTERS))[self.codes], Path(path).suffix[1:]
        if suffix in ("a2m", "a3m"):
            places = np.arange(10, letters.shape[1], 10)
            letters = np.insert(
                letters, places, np.where(self.codes[:, places] < 2, "a", "." * (suffix == "a2m")), axis=1
            )
        head, line, foot = LAYOUTS.get(suffix, ("", ">sequence{}\n{}\n", ""))
        Path(path).write_text(head + "".join(line.format(n, "".join(x)) for n, x in enumerate(letters.tolist())) + foot)
        return path

    def _fitted(self):
        return self.new(5, 100).fit(self.frame)

    def read_fasta(self, suffix="fasta"):
        ours = partial(beliefnet.read_table, path := self.write(f"{len(self.codes)}.{suffix}"))
        if suffix in LAYOUTS:
            return len(self.codes), ours, {"Biopython": partial(minimal_sequences.read, path, minimal_sequences.parse)}
        return len(self.codes), ours, {"NumPy": partial(minimal_sequences.read, path)}

    def read_a2m(self):
        return self.read_fasta("a2m")

    def read_a3m(self):
        return self.read_fasta("a3m")

    def read_stockholm(self):
        return self.read_fasta("stockholm")

    def read_clustal(self):
        return self.read_fasta("clustal")

    def frame_codes(self):
        return np.column_stack([site.cat.codes for _, site in self.frame.items()])

    def weights(self, name="weights"):
        theirs = {"NumPy": lambda: getattr(minimal_sequences, name)(self.frame_codes())}
        return len(self.codes), partial(getattr(sequences, name), self.frame), theirs

    def clusters(self):
        return self.weights("clusters")

    def contacts(self):
        weights, rbm = np.ones(len(self.codes)), self.stack().rbm
        ours = partial(sequences.contacts, self.fitted(), self.frame, sample_weight=weights)
        return len(weights), ours, {"PyTorch": lambda: minimal_sequences.contacts(rbm, self.frame_codes(), weights)}

    def mutation_effects(self):
        ours = partial(sequences.mutation_effects, self.fitted(), "".join(self.frame.iloc[0]))
        return 1, ours, {"PyTorch": partial(minimal_sequences.mutation_effects, self.stack().rbm, self.codes[0])}


class Cold(Generative):
    def cold_sample(self):
        n_rows, visible, rbm = self.rows(600, 256).shape[0], self.stack().visible, self.stack().rbm

        def theirs():
            return visible.decode(minimal_sequences.temper(rbm, rbm.gibbs(rbm.start(n_rows), SWEEPS), 1 / 0.7))

        return n_rows, partial(self.fitted().sample, n_rows, n_steps=SWEEPS, temperature=0.7), {"PyTorch": theirs}
