"""Weights, contacts and mutations against plain sums; and the way from a file to its pictures."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.special import logsumexp
from test_cli import shell  # noqa: F401

from beliefnet import DBN, RBM, HelmholtzMachine, load, plots, read_table, sequences
from beliefnet.plots.comparisons import weights_by_column

LETTERS = "-ACDEFGHIKLMNPQRSTVWY"
PLANTED = [(1, 9), (3, 15), (6, 18), (11, 17)]


def family(n_rows, seed=0):
    """20 sites. Each shows five residues, and those of a planted pair go together in half of the rows."""
    rng = np.random.default_rng(seed)
    choices = rng.integers(5, size=(n_rows, 20))
    for first, second in PLANTED:
        choices[:, second] = np.where(rng.random(n_rows) < 0.5, choices[:, first], choices[:, second])
    return ["".join(row) for row in np.array(list(LETTERS))[1 + (3 * choices + np.arange(20)) % 20]]


def as_fasta(rows):
    return "".join(f">seq{number}/11-30\n{row}\n" for number, row in enumerate(rows))


@pytest.fixture(scope="module")
def X(tmp_path_factory):
    (path := tmp_path_factory.mktemp("family") / "family.fasta").write_text(as_fasta(family(1500)))
    return read_table(path).drop(columns="name")


@pytest.fixture(scope="module")
def model(X):
    return RBM(random_state=0).fit(X, sample_weight=sequences.weights(X))


@pytest.mark.parametrize(("n_rows", "n_sites", "identity"), [(1, 3, 0.8), (150, 10, 0.7), (131, 200, 0.8), (70, 64, 1)])
def test_weights_and_clusters_match_a_comparison_of_all_pairs(n_rows, n_sites, identity):
    rng = np.random.default_rng(0)
    rows = rng.integers(4, size=(9, n_sites))[rng.integers(9, size=n_rows)]
    rows = np.where(rng.random(rows.shape) < rng.random((n_rows, 1)) ** 3, rng.integers(4, size=rows.shape), rows)
    are_near = 100 * np.sum(rows[:, None] == rows, axis=2) >= round(100 * identity) * n_sites
    letters = np.array(["A", "C", "-", None])[rows]
    strings = ["".join(row) for row in np.array(list("AC-X"))[rows]]
    for table in rows, letters, pd.DataFrame(letters).assign(name=range(n_rows)), strings:
        assert_allclose(sequences.weights(table, identity), 1 / are_near.sum(axis=1))
    assert_array_equal(sequences.clusters(rows, identity), connected_components(are_near)[1])


def test_a_model_of_an_alignment_takes_strings(X):
    model, rows = RBM(3, n_iter=1).fit(X[:200]), family(1500)[:3]
    assert_array_equal(model.score_samples(rows), model.score_samples(X[:3]))
    assert "".join(model.impute(["X" + rows[0][1:].lower()]).iloc[0, 1:]) == rows[0][1:]
    with pytest.raises(ValueError, match="X has 19 sites, but the model has 20"):
        model.score_samples([rows[0][1:]])


def test_planted_couplings_are_the_top_contacts_of_a_default_fit(model, X):
    scores = sequences.contacts(model, X)
    assert_array_equal(scores, scores.T)
    first, second = np.triu_indices(20, 1)
    best = np.argsort(-scores[first, second])[:4]
    assert sorted(zip(first[best].tolist(), second[best].tolist(), strict=True)) == PLANTED
    assert_allclose(sequences.contacts(model, family(1500)), scores)
    assert model.chosen_["squared_l1_penalty"] > 0 == len(model.trials_)


@pytest.mark.parametrize(
    "make",
    [lambda **x: RBM(16, hidden_units="drelu", **x), lambda **x: HelmholtzMachine((4,), lateral=True, **x)],
    ids=["drelu", "Helmholtz"],
)
def test_other_models_find_them_too(make, X):
    scores = sequences.contacts(make(n_iter=40, random_state=0).fit(X), X)
    assert sorted(map(tuple, np.argwhere(np.triu(scores >= np.sort(scores, None)[-8])).tolist())) == PLANTED


def test_a_letter_unseen_at_its_site_has_a_unit_and_an_effect_of_its_own(model, X):
    assert len(model.biases_[0]) == 20 * 21
    effects, sequence = sequences.mutation_effects(model, X.iloc[0]), "".join(X.iloc[0])
    assert (list(effects.index), "".join(effects.columns)) == (list(X), LETTERS)
    is_seen = X.iloc[:, 0].value_counts(sort=False).to_numpy() > 0
    assert effects.iloc[0, ~is_seen].max() < effects.iloc[0, is_seen].min() - 3
    assert effects.iloc[0, ~is_seen].nunique() == 16
    mutants = X.iloc[[0] * 21].assign(site8=list(LETTERS))
    assert_allclose(effects.loc["site8"], model.score_samples(mutants) - model.score_samples(X[:1]), atol=1e-3)
    for spelling in sequence, sequence.lower(), f"mk{sequence[:5]}a.{sequence[5:]}", X[:1], list(sequence):
        assert sequences.mutation_effects(model, spelling).equals(effects)


@pytest.mark.parametrize("estimator", [RBM, DBN, HelmholtzMachine])
def test_a_categorical_model_from_parameters_and_its_mutations_match_enumeration(estimator, device):
    rng = np.random.default_rng(0)
    w, b, c = rng.normal(size=(3, 4, 2)), rng.normal(size=(3, 4)), rng.normal(size=2)
    rows, hidden = np.array(list(product(range(4), repeat=3))), np.array(list(product([0, 1], repeat=2)))
    fields = b[..., None] + w @ hidden.T
    fields -= logsumexp(fields, axis=1, keepdims=True) * (estimator is HelmholtzMachine)
    exact = logsumexp(fields[range(3), rows].sum(axis=1) + hidden @ c, axis=1)
    exact -= logsumexp(exact)
    model = estimator.from_parameters([w], [b, c], visible="categorical", device=device)
    assert_allclose(model.score_samples(rows), exact, atol=1e-5)
    drawn = model.sample(4000, random_state=0)
    counts = np.bincount(drawn @ [16, 4, 1], minlength=64)
    assert np.all(np.abs(counts - 4000 * np.exp(exact)) < 4.5 * np.sqrt(4000 * np.exp(exact)) + 2)

    cube, named = exact.reshape(4, 4, 4), estimator.from_parameters(model.weights_, model.biases_, categories="TGCA")
    expected = np.array([cube[:, 0, 3], cube[2, :, 3], cube[2, 0]]) - cube[2, 0, 3]
    assert_allclose(sequences.mutation_effects(model, [2, 0, 3]), expected, atol=1e-5)
    assert_allclose(sequences.mutation_effects(named, "CTA"), expected, atol=1e-5)
    unknown = logsumexp(cube, axis=1)
    assert_allclose(
        sequences.mutation_effects(named, ["C", None, "A"]).iloc[0], unknown[:, 3] - unknown[2, 3], atol=1e-5
    )
    assert_allclose(sequences.labelled_weights(named).loc[1, "C"], w[1, 2] - w[1].mean(axis=0), atol=1e-6)


def test_parameters_go_out_and_in_again():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sky": rng.choice(["sun", "fog", "rain"], 99), "floor": rng.choice([1, 2, 5, 7], 99)})
    model = RBM(3, n_iter=20, random_state=0).fit(table)
    assert model.categories_ == {"sky": ["fog", "rain", "sun"], "floor": [1, 2, 5, 7]}
    again = RBM.from_parameters(model.weights_, model.biases_, categories=model.categories_)
    assert_allclose(again.score_samples(table), model.score_samples(table), atol=1e-5)
    assert RBM.from_parameters(model.weights_, model.biases_, categories=[3, 4]).categories_[1] == [0, 1, 2, 3]


def test_declared_categories_are_units():
    sizes = pd.Categorical(["S", "M"] * 6, ["S", "M", "L", *map(str, range(20))])
    table = pd.DataFrame({"size": sizes, "sold": pd.Categorical(["no"] * 12, ["no", "yes"]), "shop": list("abc") * 4})
    model = RBM(2, n_iter=30, random_state=0).fit(table, sample_weight=np.arange(12))
    assert (model.categories_["size"], len(model.biases_[0])) == (list(sizes.categories), 23 + 1 + 3)
    rows = pd.DataFrame(product(sizes.categories, ["no", "yes"], "abc"), columns=table.columns)
    assert np.exp(model.score_samples(rows)).sum() == pytest.approx(1, abs=1e-4)
    assert list(model.sample(3)["size"].cat.categories) == list(sizes.categories)


def test_bad_input_is_named(model, X):
    sequence, flat = "".join(X.iloc[0]), ([np.zeros((6, 2))], [np.zeros(6), np.zeros(2)])
    numbers = RBM(2, n_iter=1).fit(np.random.default_rng(0).normal(size=(50, 2)))
    for call, message in [
        (
            lambda: sequences.mutation_effects(model, sequence[1:]),
            f"'{sequence[1:]}' has 19 sites, but the model has 20",
        ),
        (lambda: sequences.mutation_effects(model, "7" + sequence[1:]), "holds '7' at site 1"),
        (lambda: sequences.mutation_effects(model, X[:2]), "one sequence, not 2"),
        (lambda: sequences.mutation_effects(numbers, [0, 1]), "column 0 as a quantity"),
        (lambda: sequences.contacts(model, X.iloc[:, 1:]), "X has 19 sites, but the model has 20"),
        (lambda: sequences.weights(X, 80), "identity must be .* such as 0.8"),
        (lambda: sequences.weights(["ACGT", "ACG"]), "Sequence 1 .* has 3 sites"),
        (lambda: sequences.weights("family.fasta"), "read_table"),
        (lambda: sequences.weights(X[:0]), r"shape is \(0, 20\)"),
        (lambda: RBM.from_parameters(*flat, visible="categorical"), "Pass categories"),
        (lambda: RBM.from_parameters(*flat, categories=4), "4 labels in 1 column,"),
        (lambda: RBM.from_parameters(*flat, categories="AAC"), "distinct labels"),
        (lambda: RBM.from_parameters(*flat, visible="gaussian"), "use from_network"),
        (lambda: plots.logos(model, Figure().subplots(), units=[999]), "Each of units"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_the_weights_of_labels_cannot_cancel_in_a_picture(model):
    w = np.array([[1, -2, 1], [0.1, 0, 0]])[..., None]  # the first has no trend, and no mean
    labels = RBM.from_parameters([w], [np.zeros(6), [0]], categories=[["red", "green", "blue"]] * 2)
    assert_allclose(weights_by_column(labels), [[3], [0.1]], rtol=1e-6)
    logos = plots.weights(model, Figure().subplots(), n_units=2).child_axes
    assert [len(logo.patches) > 0 for logo in logos] == [True, True]


def test_a_logo_stacks_letters_by_their_weights():
    w = np.array([[0, 3, -2, 1, -2], [0, 0, 0, 0, 0]], float)[..., None]
    model = RBM.from_parameters([w], [np.zeros(10), [0]], categories=[[*"-ACGT"]] * 2)
    (logo,) = plots.logos(model, Figure().subplots(), units=1).child_axes
    spans = sorted(tuple(patch.get_path().get_extents().intervaly) for patch in logo.patches)
    assert_allclose(spans, [[-4, -2], [-2, 0], [0, 1], [1, 4]], atol=1e-5)


def test_samples_lie_over_the_data_in_its_principal_components(model, X):
    data, samples = plots.principal_components(model, X, Figure().subplots(), drawn=X[:50]).collections
    assert_allclose(samples.get_offsets(), data.get_offsets()[:50], atol=1e-5)


def test_the_commands_of_the_manual(shell):  # noqa: F811
    rows = family(400)
    rows[0], rows[1] = f"mk{rows[0][:4]}a{rows[0][4:]}", f"X{rows[1][1:]}"
    Path("family.a3m").write_text(as_fasta(rows + rows[-1:] * 99))
    shell("fit family.a3m --hidden 24 --epochs 60 --seed 0 -o model")
    assert re.search("499 sequences count as 400.0.*linked by 80% identity", shell.messages, re.DOTALL)
    model, X = load("model"), read_table("family.a3m").drop(columns="name")
    same = RBM(24, n_iter=60, random_state=0).fit(X, sample_weight=sequences.weights(X))
    assert_array_equal(model.weights_[0], same.weights_[0])

    shell("contacts model family.a3m -o contacts.csv --picture contacts.svg")
    pairs = pd.read_csv("contacts.csv")
    assert sorted(zip(pairs.site_1[:4] - 1, pairs.site_2[:4] - 1, strict=True)) == PLANTED
    assert (pairs.site_2 - pairs.site_1).min() == 5
    shell("mutations model family.a3m -o scan.csv --picture scan.png")
    scan, effects = pd.read_csv("scan.csv", index_col="mutant"), sequences.mutation_effects(model, X.iloc[0])
    assert len(scan) == 20 * 19
    assert scan.effect[f"{X.site5[0]}18A"] == pytest.approx(effects.loc["site5", "A"])  # 11, 2 + 1 inserted, 4 sites
    assert len(json.loads(shell("mutations model family.a3m --sequence seq1 --json"))) == 19 * 19
    shell("logos model -n 1 -o logos.pdf")
    assert [Path(name).read_bytes()[1:4] for name in ("contacts.svg", "scan.png", "logos.pdf")] == [
        b"?xm",
        b"PNG",
        b"PDF",
    ]

    for name, temperature in ("cold", 0.5), ("usual", 1):
        shell(f"sample model -n 200 --temperature {temperature} --seed 0 -o {name}.fasta")
    cold, usual = (model.free_energy(read_table(f"{name}.fasta").drop(columns="name")) for name in ("cold", "usual"))
    assert cold.mean() < usual.mean() - 1

    Path("site.fa").write_text(as_fasta(letter + rows[2][1:] for letter in LETTERS))  # a full scan of one site
    shell("score model site.fa -o scores.csv")
    assert pd.read_csv("scores.csv").log_likelihood.nunique() == 21
    weighted = json.loads(shell("score model family.a3m --identity 0.8 --json"))["log_likelihood"]
    assert weighted == pytest.approx(model.score(X, sample_weight=sequences.weights(X)), abs=0.3)
    assert shell("impute model family.a3m").splitlines()[2].split(",")[2:] == list(rows[1][1:])
    Path("long.fa").write_text(as_fasta([rows[2] + "A"]))
    for command, message in [
        ("score model long.fa", "'seq0/11-30' has 21 sites, but the model has 20"),
        ("mutations model family.a3m --sequence other", "no sequence named 'other'"),
        ("logos model -o logos.csv", "must end in .png"),
    ]:
        with pytest.raises(SystemExit, match=message):
            shell(command)


def test_a_default_model_of_a_short_rna_does_not_memorise_its_clades():
    rng = np.random.default_rng(0)
    unrelated = rng.integers(4, size=(1000, 60))
    unrelated[:, 42:] = 3 - unrelated[:, 17::-1]
    rows = unrelated[:1]
    for new in unrelated[1:700]:  # each descends from an earlier one, and its stem still pairs
        changes = rng.random(60) < rng.exponential(0.15)
        changes[42:] = changes[17::-1]
        rows = np.vstack([rows, np.where(changes, new, rows[rng.integers(len(rows))])])
    X, others = (pd.DataFrame(x).astype(pd.CategoricalDtype(range(-1, 4))) for x in (rows, unrelated[700:]))
    model = RBM(random_state=0).fit(X, sample_weight=sequences.weights(X))
    score = -model.free_energy(others).mean() - model.log_partition(n_chains=32, n_temperatures=1000)[0]
    counts = 1 + np.tensordot(sequences.weights(X), np.eye(4)[rows], 1)
    independent = np.log(counts / counts.sum(axis=1, keepdims=True))[range(60), unrelated[700:]].sum(axis=1).mean()
    assert score > independent


def test_strings_are_read_as_a_file_is(model, X, recwarn):
    rows = ["X-" + row[2:] for row in family(30)] + family(30, 1)
    table = pd.DataFrame(map(list, rows), columns=X.columns).replace("X", None)
    untidy, weights = [row.replace("-", ".").lower() for row in rows], np.ones(60)
    assert_allclose(*(sequences.contacts(model, each, sample_weight=weights) for each in (untidy, table)))
    assert not recwarn
    assert_allclose(sequences.weights(["AC.D", "AC-D"]), 0.5)
    with pytest.raises(ValueError, match=r"Sequence 1 .* holds '7' at site 2"):
        sequences.contacts(model, [rows[0], "A7" + rows[0][2:]])


def test_pictures_play_down_gaps_and_weak_pairs(model):
    effects = sequences.mutation_effects(model, "--" + family(1)[0][2:])
    shown = plots.mutation_map(effects, Figure().subplots()).images[0].get_array()
    assert shown.mask.all(axis=0).tolist() == [True] * 2 + [False] * 18
    scores = np.full((9, 9), 0.01)
    scores[0, 8] = 1
    areas = plots.contact_map(scores, Figure().subplots()).collections[0].get_sizes()
    assert areas[0] > 5 * areas[1:].max()


def test_commands_on_an_imported_model_and_names_as_databases_write_them(shell):  # noqa: F811
    rng = np.random.default_rng(0)
    model = RBM.from_parameters([rng.normal(size=(6, 5, 2))], [np.zeros((6, 5)), np.zeros(2)], categories="-ACGU")
    model.save("model")
    Path("rna.a3m").write_text(">X01.1/562-557\nAC-gGUA\n>hit\t101\t0.9\nGGCAUU\n")
    Path("query.fa").write_text(">query\nACGUAC\n")
    Path("short.fa").write_text(">short\nACGUA\n")
    scan = pd.DataFrame(json.loads(shell("mutations model rna.a3m --json")))
    assert scan.mutant.str[:-1].unique().tolist() == ["A562", "C561", "G559", "U558", "A557"]
    first = json.loads(shell("mutations model rna.a3m --sequence hit --json"))[0]
    assert first["mutant"] == "G1A"
    assert first["effect"] == pytest.approx(sequences.mutation_effects(model, "GGCAUU").loc[0, "A"])
    assert len(json.loads(shell("contacts model rna.a3m --separation 1 --json"))) == 15
    for command, message in [
        ("contacts model query.fa", "no site varies"),
        ("score model short.fa", "'short' has 5 sites, but the model has 6"),
        ("sample model -o new.sto", "Write a .fasta"),
    ]:
        with pytest.raises(SystemExit, match=message):
            shell(command)
