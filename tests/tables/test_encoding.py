"""An encoding as files and checkpoints hold it."""

import numpy as np
import pytest

from beliefnet.tables import intake
from beliefnet.tables.choice import choose_encoding
from beliefnet.tables.encoding import Encoding

STORED_PARTS = [
    ("Probabilities", "columns top strict"),
    ("Pairs", "columns off on"),
    ("Categories", "columns values"),
    ("Bins", "columns atoms edges centres spreads whole low high"),
    ("Reals", "columns centre spread heavy whole low high"),
    ("Quantiles", "columns starts values scores tails origins steps scales calendars sentinels"),
]


@pytest.fixture
def tree():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.random(60), rng.choice([2, 5], 60), rng.integers(3, size=60), *rng.normal(size=(3, 60))])
    X[0, -1] = np.nan
    return choose_encoding(intake.read(X), ["bernoulli", "auto", "categorical", "binned", "gaussian", "auto"]).tree()


def test_stored_names_keep_their_spelling_and_order(tree):
    assert " ".join(tree) == "form parts n_rows means has_fractions has_gaps empty_columns extrapolates ordered_columns"
    assert " ".join(tree["form"]) == "library types names labels"
    assert [(part["type"], " ".join(list(part)[1:])) for part in tree["parts"]] == STORED_PARTS
    assert Encoding.from_tree(tree).has_missing


@pytest.mark.parametrize(
    ("part", "name"),
    [
        (1, "on"),
        (3, "centres"),
        (4, "spread"),
        (4, "heavy"),
        (4, "low"),
        (5, "starts"),
        (5, "scores"),
        (5, "tails"),
        (5, "steps"),
    ],
)
def test_an_array_of_the_wrong_length_is_refused(tree, part, name):
    tree["parts"][part][name] = np.tile(tree["parts"][part][name], 2)
    with pytest.raises(ValueError, match="do not fit"):
        Encoding.from_tree(tree)
