"""Default settings on mixed and numeric tables, with the peers beside them.

python benchmarks/mixed.py DATA [JOB ...] [--tables abalone ...] [--model RBM] [--seed 1]

DATA is a folder with adult-train.csv.gz, abalone.csv, winequality-white.csv, pollution.csv.gz and anomalies/*.npz.
Tables are split 3 to 1. Times are those of the processor. TabularARGN runs where mostlyai-engine is installed.
"""

import argparse
import tempfile
import time
import warnings
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor, IsolationForest
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import StratifiedKFold, cross_val_score, train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import beliefnet

FILES = {"adult": "adult-train.csv.gz", "abalone": "abalone.csv", "white wine": "winequality-white.csv"}
BUNDLED = {"cancer": datasets.load_breast_cancer, "diabetes": datasets.load_diabetes, "cultivars": datasets.load_wine}
HIDDEN_SHARE = 0.2


def timed(call, *arguments):
    began = time.process_time()
    return call(*arguments), time.process_time() - began


def codes(table, like):
    """Labels as their places among those of another table."""
    labels = like.select_dtypes(exclude="number")
    return table.assign(**{j: pd.Index(np.unique(like[j])).get_indexer(table[j]) for j in labels}).astype(float)


def one_hot(table, like, first=0):
    """With the numbers first, standardised. Labels from the `first` on, since all of them are collinear."""
    numbers, labels = like.select_dtypes("number"), like.select_dtypes(exclude="number")
    blocks = [table[j].to_numpy()[:, None] == np.unique(like[j])[first:] for j in labels]
    return np.hstack([(table[numbers.columns].astype(float) - numbers.mean()) / numbers.std(), *blocks])


def copula_samples(train, n_rows, rng):
    """A Gaussian copula with the columns' own distributions. Ties are broken at random."""
    values = codes(train, train).to_numpy()
    ranks = np.array([np.lexsort([rng.random(len(column)), column]).argsort() for column in values.T])
    drawn = rng.multivariate_normal(np.zeros(len(ranks)), np.corrcoef(norm.ppf((ranks + 0.5) / len(train))), n_rows)
    places = np.minimum((norm.cdf(drawn) * len(train)).astype(int), len(train) - 1)
    return pd.DataFrame({j: np.sort(train[j])[column] for j, column in zip(train, places.T, strict=True)})


def argn_samples(train, n_rows):
    from mostlyai.engine import TabularARGN

    with tempfile.TemporaryDirectory() as folder:
        return TabularARGN(workspace_dir=folder, verbose=0).fit(train).sample(n_rows)[list(train)]


class Jobs:
    def __init__(self, asked):
        self._asked, self._seed = asked, asked.seed
        self._estimator = partial(getattr(beliefnet, asked.model), random_state=asked.seed)
        self._estimator(n_iter=1).fit(self._split("abalone")[0][:200]).sample(10)  # load the kernels

    def _split(self, name):
        if name in BUNDLED:
            table = BUNDLED[name](as_frame=True).data
        else:
            table = pd.read_csv(self._asked.data / FILES[name], header=None, skipinitialspace=True).drop_duplicates()
        parts = train_test_split(table.add_prefix("c"), random_state=self._seed)
        return [part.reset_index(drop=True) for part in parts]

    @cache  # noqa: B019
    def _fitted(self, name):
        return timed(self._estimator().fit, self._split(name)[0])

    def _detector(self, samples, test, train):
        both = codes(pd.concat([samples[: len(test)], test]), train)
        trees, folds = HistGradientBoostingClassifier(random_state=0), StratifiedKFold(3, shuffle=True, random_state=0)
        return cross_val_score(trees, both, np.repeat([0, 1], len(test)), cv=folds, scoring="roc_auc").mean()

    def synthetic(self):
        for name in self._asked.tables:
            (train, test), (model, fitting) = self._split(name), self._fitted(name)
            makers = {
                "beliefnet": partial(model.sample, len(train)),
                "copula": partial(copula_samples, train, len(train), np.random.default_rng(0)),
                "training rows": train.copy,
            }
            if name == "adult" and find_spec("mostlyai"):
                makers["TabularARGN"] = partial(argn_samples, train, len(train))
            nearest = NearestNeighbors(n_neighbors=1).fit(one_hot(train, train))
            for maker, make in makers.items():
                samples, seconds = timed(make)
                judged = test if maker == "training rows" else samples  # which show how near real rows come
                distances = nearest.kneighbors(one_hot(judged[:2000], train))[0]
                figures = [f"detector {self._detector(samples, test, train):.3f}"]
                figures += [f"nearest row {np.median(distances):.3f}", f"copies {np.mean(distances < 1e-6):.2%}"]
                if name == "adult":
                    (X, y), (test_X, test_y) = (np.hsplit(codes(x, train).to_numpy(), [-1]) for x in (samples, test))
                    trees = HistGradientBoostingClassifier(random_state=0).fit(X, y[:, 0])
                    figures.append(f"AUC of trees {roc_auc_score(test_y, trees.predict_proba(test_X)[:, 1]):.3f}")
                seconds += fitting * (maker == "beliefnet")
                print(f"{name}, {maker}: {', '.join(figures)}; {seconds:.1f} s", flush=True)

    def density(self):
        """Of the measured columns, each value spread over its usual step, so that all figures are densities."""
        for name, rng in (("abalone", np.random.default_rng(0)), ("white wine", np.random.default_rng(0))):
            parts = [part.select_dtypes(float).to_numpy() for part in self._split(name)]
            steps = [np.median(np.diff(np.unique(column))) for column in parts[0].T]
            train, test = (part + steps * rng.uniform(-0.5, 0.5, part.shape) for part in parts)
            scaler = StandardScaler().fit(train)
            kept, held = train_test_split(scaler.transform(train), random_state=0)
            best = max((1, 2, 4, 8, 16, 32), key=lambda n: GaussianMixture(n, random_state=0).fit(kept).score(held))
            mixture = GaussianMixture(best, random_state=0).fit(scaler.transform(train))
            theirs = mixture.score(scaler.transform(test)) - np.log(scaler.scale_).sum()
            print(f"{name}: log-density {self._estimator().fit(train).score(test):.2f}; GaussianMixture {theirs:.2f}")

    def imputation(self):
        """Every method learns from the whole table, with a fifth of its numbers hidden."""
        for name in self._asked.tables:
            table = pd.concat(self._split(name), ignore_index=True)
            numbers = table.select_dtypes("number")
            hidden = np.random.default_rng(self._seed).random(numbers.shape) < HIDDEN_SHARE
            incomplete, truth = table.assign(**numbers.mask(hidden)), one_hot(numbers, numbers)
            imputers = {
                "linear": IterativeImputer(random_state=0, skip_complete=True),
                "trees": IterativeImputer(
                    HistGradientBoostingRegressor(random_state=0), max_iter=5, skip_complete=True
                ),
            }
            ours, seconds = timed(lambda rows: self._estimator().fit(rows).impute(rows), incomplete)
            results = {"beliefnet": (one_hot(ours, table), seconds)}
            with warnings.catch_warnings(action="ignore"):  # that the rounds ran out
                results |= {x: timed(each.fit_transform, one_hot(incomplete, table, 1)) for x, each in imputers.items()}
            errors = {x: (filled[:, : len(truth.T)] - truth)[hidden] for x, (filled, _) in results.items()}
            figures = (f"{x} {np.sqrt(np.mean(errors[x] ** 2)):.3f} in {results[x][1]:.1f} s" for x in results)
            print(f"{name}, RMSE: {', '.join(figures)}", flush=True)

    def anomalies(self):
        for is_clean in True, False:
            results = []
            for path in sorted((self._asked.data / "anomalies").glob("*.npz")):
                X, y = np.load(path)["X"], np.load(path)["y"]
                is_seen = (y == 0) & (np.random.default_rng(self._seed).random(len(y)) < 0.5) | (not is_clean)
                train, test, truth = X[is_seen], X[~is_seen | (not is_clean)], y[~is_seen | (not is_clean)]
                detector, seconds = timed(beliefnet.OutlierDetector(random_state=self._seed).fit, train)
                scaler = StandardScaler().fit(train)
                nearest = NearestNeighbors(n_neighbors=5 + (not is_clean)).fit(scaler.transform(train))
                oddness = [
                    -detector.score_samples(test),
                    nearest.kneighbors(scaler.transform(test))[0][:, -5:].mean(axis=1),
                    -IsolationForest(random_state=0).fit(train).score_samples(test),
                ]
                results.append([*(roc_auc_score(truth, each) for each in oddness), seconds])
                print(f"  {path.stem:17}", *(f"{figure:.3f}" for figure in results[-1]), flush=True)
            figures = "beliefnet {:.3f}, five nearest rows {:.3f}, IsolationForest {:.3f}; {:.1f} s for a fit"
            print("Half of the clean rows:" if is_clean else "All rows:", figures.format(*np.mean(results, axis=0)))

    def intervals(self):
        (train, test), target = self._split("abalone"), "c8"
        model = beliefnet.DBNRegressor(random_state=self._seed).fit(train.drop(columns=target), train[target])
        truth = test.pop(target).to_numpy()
        lower, upper = model.predict_interval(test)
        fifths = np.array_split(((lower <= truth) & (truth <= upper))[np.argsort(model.predict(test))], 5)
        print("abalone, coverage of 90% intervals in each fifth:", *(f"{fifth.mean():.0%}" for fifth in fifths))

    def forecast(self):
        """The next hour's PM2.5 from this hour's readings."""
        table = pd.read_csv(self._asked.data / "pollution.csv.gz", index_col="No")
        table = table.assign(ahead=table["pm2.5"].shift(-1)).dropna()
        for year in 2011, 2014:
            train, test = table[table.year < year], table[table.year >= year]
            model = beliefnet.DBNRegressor(random_state=self._seed).fit(train.drop(columns="ahead"), train.ahead)
            forecasts = model.predict(test.drop(columns="ahead")), test["pm2.5"]
            errors = (root_mean_squared_error(test.ahead, each) for each in forecasts)
            print("pollution from {} on: RMSE {:.2f}; the last value {:.2f}".format(year, *errors))


if __name__ == "__main__":
    names = [name for name in vars(Jobs) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=names, help=f"any of {', '.join(names)}")
    parser.add_argument("--tables", nargs="+", choices=[*FILES, *BUNDLED], default=[*FILES, *BUNDLED])
    parser.add_argument("--model", choices=["RBM", "DBN", "HelmholtzMachine"], default="HelmholtzMachine")
    parser.add_argument("--seed", type=int, default=0)
    jobs = Jobs(options := parser.parse_args())
    for name in options.jobs:
        getattr(jobs, name)()
