"""Held-out log-loss of the default classifiers on small tables, beside scikit-learn's.

python benchmarks/log_loss.py DATA [TABLE ...] [--models NAME ...] [--splits N]

DATA is a folder with german.csv and house-votes-84.csv. Each split trains on three quarters of the rows.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from beliefnet import DBNClassifier, GenerativeClassifier, JointDBNClassifier

TABLES = "german", "votes", "iris", "wine", "breast_cancer", "digits"
PEERS = {  # they get one-hot labels
    "base rate": lambda seed: DummyClassifier(),
    "logistic": lambda seed: make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000)),
    "MLP": lambda seed: make_pipeline(StandardScaler(), MLPClassifier(early_stopping=True, random_state=seed)),
}
OURS = {
    "default": lambda seed: DBNClassifier(random_state=seed),
    "uncalibrated": lambda seed: DBNClassifier(early_stopping=False, random_state=seed),
    "joint": lambda seed: JointDBNClassifier(random_state=seed),
    "generative": lambda seed: GenerativeClassifier(random_state=seed),
}


def read(folder, name):
    if name == "german":
        table = pd.read_csv(folder / "german.csv", header=None)
        return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()
    if name == "votes":
        table = pd.read_csv(folder / "house-votes-84.csv")
        return table.iloc[:, 1:], table.iloc[:, 0].to_numpy(str)
    rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    return pd.DataFrame(rows), labels


def measure(make, table, labels, n_splits):
    """The log-loss, accuracy and processor seconds of each split."""
    figures, splits = [], StratifiedShuffleSplit(n_splits, test_size=0.25, random_state=0)
    for seed, (train, test) in enumerate(splits.split(table, labels)):
        began = time.process_time()
        with warnings.catch_warnings(action="ignore"):
            model = make(seed).fit(table.iloc[train], labels[train])
            seconds, shares = time.process_time() - began, model.predict_proba(table.iloc[test])
        is_right = model.classes_[shares.argmax(axis=1)] == labels[test]
        figures.append((log_loss(labels[test], shares), is_right.mean(), seconds))
    return np.transpose(figures)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tables", nargs="*", default=TABLES, help=f"any of {', '.join(TABLES)}")
    parser.add_argument("--models", nargs="*", choices=list(OURS), default=["default", "uncalibrated"])
    parser.add_argument("--splits", type=int, default=10)
    options = parser.parse_args()
    for name in options.tables:
        table, labels = read(options.data, name)
        numbers = pd.get_dummies(table).to_numpy(float)
        results = {peer: measure(make, pd.DataFrame(numbers), labels, options.splits) for peer, make in PEERS.items()}
        results |= {model: measure(OURS[model], table, labels, options.splits) for model in options.models}
        best = min((results[peer][0] for peer in PEERS), key=np.mean)
        for model, (losses, accuracies, seconds) in results.items():
            print(
                f"{name}, {model}: log-loss {losses.mean():.3f} (worst {losses.max():.3f}), "
                f"{accuracies.mean():.1%} right, {np.median(seconds):.2f} s; "
                f"within 10% of the best peer on {np.sum(losses <= 1.1 * best)} of {len(best)} splits",
                flush=True,
            )
