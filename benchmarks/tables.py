"""Default settings on real tables: prediction, imputation and samples.

python benchmarks/tables.py DATA [JOB ...]

DATA is a folder with adult-train.csv.gz, adult-test.csv.gz, house-votes-84.csv, haplotypes-805.txt.gz and mnist.npz.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer
from sklearn.metrics import pairwise_distances

from beliefnet import RBM, DBNClassifier, HelmholtzMachine

HIDDEN_SHARE = 0.2


def timed(call, *arguments):
    began = time.perf_counter()
    return call(*arguments), time.perf_counter() - began


def peer_impute(imputer, gappy, is_label):
    """On one-hot labels and standardised numbers, unless all the numbers share their units."""
    blocks = []
    for name, column in gappy.items():
        if is_label[name]:
            dummies = pd.get_dummies(column, dtype=float).mask(column.isna())
            blocks.append((dummies.iloc[:, 1:] if dummies.shape[1] == 2 else dummies, dummies.columns))
        else:
            scale = (column.mean(), column.std()) if is_label.any() else (0, 1)
            blocks.append((((column - scale[0]) / scale[1]).to_frame(), scale))
    with warnings.catch_warnings(action="ignore"):  # that the rounds ran out
        filled, seconds = timed(imputer.fit_transform, np.hstack([block for block, _ in blocks]))
    result, edges = {}, np.cumsum([block.shape[1] for block, _ in blocks])[:-1]
    for name, values, (_, key) in zip(gappy, np.split(filled, edges, axis=1), blocks, strict=True):
        if is_label[name]:
            result[name] = key[(values[:, 0] > 0.5).astype(int) if len(key) == 2 else values.argmax(axis=1)]
        else:
            result[name] = key[0] + key[1] * values[:, 0]
    return pd.DataFrame(result), seconds


def errors(filled, table, hidden, is_label):
    labels, numbers, figures = table.columns[is_label], table.columns[~is_label], []
    if len(labels):
        figures.append(
            f"{(filled[labels] != table[labels]).to_numpy()[hidden[:, is_label]].mean():.2%} of labels wrong"
        )
    if len(numbers):
        differences = (filled[numbers] - table[numbers]) / (table[numbers].std() if len(labels) else 1)
        figures.append(f"RMSE {np.sqrt(np.mean(differences.to_numpy()[hidden[:, ~is_label]] ** 2)):.3f}")
    return ", ".join(figures)


class Jobs:
    def __init__(self, folder, peers):
        self._folder, self._peers = Path(folder), peers
        RBM(4, n_iter=1).fit(np.eye(3) / 2), DBNClassifier(n_iter=1).fit(np.eye(3) / 2, [0, 1, 1])  # load the kernels

    def _haplotypes(self):
        return pd.read_csv(self._folder / "haplotypes-805.txt.gz", sep=" ", header=None).iloc[:, 2:]

    def _classify(self, title, train, labels, test, test_labels):
        for pretrain in True, False:
            model, seconds = timed(DBNClassifier(pretrain=pretrain, random_state=0).fit, train, labels)
            print(f"{title}, pretrain={pretrain}: {model.score(test, test_labels):.2%} right, {seconds:.1f} s")

    def iris(self):
        seconds = [timed(DBNClassifier().fit, *load_iris(return_X_y=True))[1] for _ in range(5)]
        print(f"iris: {np.median(seconds):.2f} s for a fit")

    def adult(self):
        train, test = (pd.read_csv(self._folder / f"adult-{split}.csv.gz", header=None) for split in ("train", "test"))
        labels, test_labels = train.pop(14), test.pop(14).str.rstrip(".")
        self._classify("adult", train, labels, test, test_labels)
        kinds = {name: pd.CategoricalDtype(train[name].unique()) for name in train.select_dtypes(exclude="number")}
        trees = HistGradientBoostingClassifier(random_state=0).fit(train.astype(kinds), labels)
        print(f"adult, boosted trees: {trees.score(test.astype(kinds), test_labels):.2%} right")

    def mnist(self):
        splits = np.load(self._folder / "mnist.npz")
        self._classify("MNIST", *(splits[name] for name in ("train", "train_labels", "test", "test_labels")))

    def _impute(self, title, table, is_label):
        hidden = (np.random.default_rng(0).random(table.shape) < HIDDEN_SHARE) & table.notna().to_numpy()
        gappy, is_label = table.mask(hidden), pd.Series(is_label, table.columns)
        model, fitting = timed(RBM(random_state=0).fit, gappy)
        filled, seconds = timed(model.impute, gappy)
        print(
            f"{title}, RBM: {errors(filled, table, hidden, is_label)}; {seconds:.1f} s after a fit of {fitting:.0f} s"
        )
        for name in self._peers:
            imputer = KNNImputer() if name == "knn" else IterativeImputer(random_state=0)
            filled, seconds = peer_impute(imputer, gappy, is_label)
            print(f"{title}, {type(imputer).__name__}: {errors(filled, table, hidden, is_label)}; {seconds:.1f} s")

    def impute_votes(self):
        self._impute("votes", pd.read_csv(self._folder / "house-votes-84.csv", na_values="?"), True)

    def impute_digits(self):
        self._impute("digits", pd.DataFrame(load_digits().data), False)

    def impute_adult(self):
        table = pd.read_csv(self._folder / "adult-train.csv.gz", header=None, na_values="?", skipinitialspace=True)
        self._impute("adult", table, [dtype.kind not in "if" for dtype in table.dtypes])

    def impute_haplotypes(self):
        """IterativeImputer takes over an hour here."""
        self._impute("haplotypes", self._haplotypes(), True)

    def score_haplotypes(self):
        """It also needs haplotypes-805-test-rows.txt. The populations are the clusters of k-means."""
        real = self._haplotypes().to_numpy(np.uint8)
        is_test = np.isin(np.arange(len(real)), np.loadtxt(self._folder / "haplotypes-805-test-rows.txt"))
        clusters = KMeans(4, n_init=3, random_state=0).fit(real[~is_test] * 1.0)
        for model in RBM(random_state=0), HelmholtzMachine(random_state=0), HelmholtzMachine((32,), random_state=0):
            fitting, (result, scoring) = timed(model.fit, real[~is_test])[1], timed(model.evaluate, real[is_test])
            shares = [np.bincount(clusters.predict(x * 1.0)) / len(x) for x in (model.sample(5000), real[~is_test])]
            print(f"{model!r}, {fitting:.0f} s; scored in {scoring:.1f} s\n{result}")
            print(f"The populations' shares in samples are at most {np.abs(np.subtract(*shares)).max():.1%} off")

    def sample_haplotypes(self):
        real = self._haplotypes().to_numpy()
        model, seconds = timed(RBM(random_state=0).fit, real)
        drawn, pairs = model.sample(len(real)), np.triu_indices(real.shape[1], 1)
        frequencies = np.corrcoef(real.mean(axis=0), drawn.mean(axis=0))[0, 1]
        covariances = np.corrcoef(np.cov(real.T)[pairs], np.cov(drawn.T)[pairs])[0, 1]
        print(f"haplotypes, {seconds:.0f} s: r of frequencies {frequencies:.4f}, of covariances {covariances:.4f}")
        to_real, among_real = (pairwise_distances(rows * 1.0, real * 1.0, squared=True) for rows in (drawn, real))
        np.fill_diagonal(among_real, np.inf)
        for name, distances in ("a sample", to_real.min(axis=1)), ("a real row", among_real.min(axis=1)):
            print(f"  {name} to its nearest real row: median {np.median(distances):.0f}, least {distances.min():.0f}")


if __name__ == "__main__":
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("jobs", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--peers", nargs="*", choices=["knn", "iterative"], default=["knn", "iterative"])
    options = parser.parse_args()
    jobs = Jobs(options.data, options.peers)
    for name in options.jobs:
        getattr(jobs, name)()
