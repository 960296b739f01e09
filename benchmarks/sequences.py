"""Default RBMs of two protein families, beside independent sites, mean-field DCA and adabmDCA.

python benchmarks/sequences.py FOLDER [mutants contacts weights units] [--peer-seconds 240]

FOLDER holds blat.a2m.gz, blat-mutants.csv, kunitz.fasta.gz and kunitz-distances.csv. Times are CPU seconds, but for
`weights`. The mutants' fitness and the distances are only ever scored against.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logsumexp, softmax
from scipy.stats import spearmanr
from sklearn.datasets import load_digits

from beliefnet import RBM, read_table, sequences
from beliefnet.io.alphabets import ALPHABETS
from beliefnet.io.formats import open_sheet
from beliefnet.io.options import Options
from beliefnet.models import HIDDEN_UNITS

LETTERS = ALPHABETS["protein"].letters
TEST_SHARE, CONTACT, SEPARATION = 0.1, 8.0, 5


def timed(function, *arguments, **options):
    start = time.process_time()
    return function(*arguments, **options), time.process_time() - start


def default_fit(X, seed, *, with_groups=False, **settings):
    groups = sequences.clusters(X) if with_groups else None
    return RBM(**settings, random_state=seed).fit(X, sample_weight=sequences.weights(X), groups=groups)


def one_hot(X):
    """With shape (n_sequences, n_sites, n_letters); a missing cell is all zeros."""
    codes = np.column_stack([column.cat.codes for _, column in X.items()])
    return (codes[:, :, None] == np.arange(len(LETTERS))).astype(np.float32)


def log_frequencies(X):
    counts = 1 + np.tensordot(sequences.weights(X), one_hot(X), 1)
    return np.log(counts / counts.sum(axis=1, keepdims=True))


def mutants(folder, options):
    X = read_table(folder / "blat.a2m.gz").drop(columns="name")
    residues = open_sheet(folder / "blat.a2m.gz", Options()).residue_numbers(0)
    measured = pd.read_csv(folder / "blat-mutants.csv")
    sites = pd.Index(residues).get_indexer(measured.mutant.str[1:-1].astype(int))
    old, new = (measured.mutant.str[place].map(LETTERS.index).to_numpy() for place in (0, -1))
    assert np.array_equal(X.iloc[0].map(LETTERS.index).to_numpy()[sites], old)
    print(f"β-lactamase: Spearman of {len(measured):,} mutants")
    profile = log_frequencies(X)
    print(f"  independent sites  {spearmanr(profile[sites, new] - profile[sites, old], measured.log_fitness)[0]:.3f}")
    for seed in range(options.seeds):
        model, seconds = timed(default_fit, X, seed, **options.settings)
        effects, more = timed(sequences.mutation_effects, model, X.iloc[0])
        spearman = spearmanr(effects.to_numpy()[sites, new], measured.log_fitness)[0]
        print(f"  RBM, seed {seed}        {spearman:.3f} in {seconds:.1f} s, and {more:.2f} s for the scan", flush=True)


def contact_scores(couplings):
    """Of a Potts model's (n_sites, n_letters, n_sites, n_letters), as `sequences.contacts` scores an RBM's."""
    couplings = couplings - couplings.mean(axis=1, keepdims=True)
    couplings -= couplings.mean(axis=3, keepdims=True)
    norms = np.sqrt(np.sum(couplings[:, 1:, :, 1:] ** 2, axis=(1, 3))) * (1 - np.eye(len(couplings)))
    return norms - np.outer(norms.sum(axis=0), norms.sum(axis=0)) / norms.sum()


def mean_field(X, pseudocount=0.5):
    """The couplings are minus the inverse covariance (Morcos et al. 2011)."""
    states, weights, q = one_hot(X)[:, :, 1:].reshape(len(X), -1), sequences.weights(X), len(LETTERS)
    n_sites, weights = X.shape[1], weights / weights.sum()
    singles = (1 - pseudocount) * weights @ states + pseudocount / q
    pairs = (1 - pseudocount) * (states.T * weights) @ states + pseudocount / q**2
    same_site = np.kron(np.eye(n_sites), np.ones((q - 1, q - 1))) > 0
    covariance = np.where(same_site, np.diag(singles), pairs) - np.outer(singles, singles)
    couplings = -np.linalg.inv(covariance).reshape(n_sites, q - 1, n_sites, q - 1)
    return np.pad(couplings, [(0, 0), (1, 0), (0, 0), (1, 0)])


def adabm(X, seconds):
    """Its fields and couplings with 1,000 chains, after as many updates as two short runs say will fit the time."""
    from adabmDCA import train_model

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "training.fasta"
        path.write_text("".join(f">{n}\n{''.join(row)}\n" for n, row in enumerate(X.to_numpy())))

        def train(n_steps):
            return timed(train_model, path, n_chains=1000, max_gradient_steps=n_steps, device="cpu", anchor="low-rank")

        train(1)  # it compiles its kernels
        (_, short), (_, long) = train(1), train(21)
        result, spent = train(int((seconds - short) / (long - short) * 20))
    fields, couplings = (result.model.params[name].numpy() for name in ("bias", "coupling_matrix"))
    return fields, couplings, spent, f"{result.gradient_steps:,} updates, stopped by {result.stop_reason}"


def potts_nll(fields, couplings, states, weights, n_chains=200, n_temperatures=500):
    """By annealing from its fields alone, with a sweep of Gibbs sampling at each temperature."""
    (n_sites, q), rng = fields.shape, np.random.default_rng(0)
    matrix, eye = couplings.reshape(n_sites * q, -1), np.eye(q, dtype=np.float32)

    def coupled(x):
        flat = x.reshape(len(x), -1)
        return np.sum(flat @ matrix * flat, axis=1) / 2

    chains, log_weights = np.zeros((n_chains, n_sites, q), np.float32), np.zeros(n_chains)
    for step in range(n_temperatures):
        for site in range(n_sites):
            field = fields[site] + step / n_temperatures * (
                chains.reshape(n_chains, -1) @ couplings[site].reshape(q, -1).T
            )
            chains[:, site] = eye[np.argmax(field + rng.gumbel(size=field.shape), axis=1)]
        log_weights += coupled(chains) / n_temperatures
    log_partition = logsumexp(fields, axis=1).sum() + logsumexp(log_weights, b=1 / n_chains)
    error = np.sqrt(np.sum(softmax(log_weights) ** 2) - 1 / n_chains)
    return log_partition - np.average(np.tensordot(states, fields) + coupled(states), weights=weights), error


def contacts(folder, options):
    """Every model learns from the same clusters, and the others give its likelihood."""
    X = read_table(folder / "kunitz.fasta.gz").drop(columns="name")
    clusters, n_sites = sequences.clusters(X), X.shape[1]
    is_test = np.random.default_rng(0).random(clusters.max() + 1)[clusters] < TEST_SHARE
    training, test, weights = X[~is_test], X[is_test], sequences.weights(X[is_test])
    pairs = pd.read_csv(folder / "kunitz-distances.csv")
    pairs = pairs[abs(pairs.site_1 - pairs.site_2) >= SEPARATION]

    def show(name, scores, nll, seconds, note=""):
        is_near = pairs.angstroms.to_numpy()[np.argsort(-scores[pairs.site_1 - 1, pairs.site_2 - 1])] < CONTACT
        shares = f"{is_near[:n_sites].mean():.3f}  {is_near[: 2 * n_sites].mean():.3f}"
        print(
            f"  {name:26}{shares}  {f'{nll[0]:.2f} ± {nll[1]:.2f}' if nll else '':14}{seconds:6.1f} s  {note}",
            flush=True,
        )

    print(f"Kunitz: true contacts among the best {n_sites} and {2 * n_sites} pairs; NLL of {len(test):,} held-out rows")
    independent = -np.average(np.tensordot(one_hot(test), log_frequencies(training)), 0, weights)
    print(f"  independent sites{'':23}{independent:.2f}")
    couplings, seconds = timed(mean_field, training)
    show("mean-field DCA", contact_scores(couplings), None, seconds)
    for seed, with_groups in [(seed, False) for seed in range(options.seeds)] + [(0, True)]:
        model, seconds = timed(default_fit, training, seed, with_groups=with_groups, **options.settings)
        result = model.evaluate(test, sample_weight=weights)
        name = f"RBM, seed {seed}" + ", with groups" * with_groups
        show(name, sequences.contacts(model, training), (-result.log_likelihood, result.standard_error), seconds)
    if options.peer_seconds:
        fields, couplings, seconds, note = adabm(training, options.peer_seconds)
        show("adabmDCA", contact_scores(couplings), potts_nll(fields, couplings, one_hot(test), weights), seconds, note)


def weights(folder, options):
    """Run it alone, for the sake of its peak memory."""
    rng, dtype = np.random.default_rng(0), pd.CategoricalDtype(list(LETTERS))
    for name, n_families, change in ("500 families", 500, 0.1), ("one family, all alike", 1, 0.02):
        columns = {}
        for site in range(250):
            inherited = np.resize(rng.integers(21, size=n_families), 50_000)
            codes = np.where(rng.random(50_000) < change, rng.integers(21, size=50_000), inherited)
            columns[site] = pd.Categorical.from_codes(codes, dtype=dtype)
        sequences.weights((X := pd.DataFrame(columns))[:10])
        start, (found, seconds) = time.perf_counter(), timed(sequences.weights, X)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"Weights of 50,000 sequences of 250 sites, {name}: {found.sum():,.0f} effective, ", end="")
        print(f"{time.perf_counter() - start:.1f} s ({seconds:.1f} of CPU), {peak:.0f} MB for the whole process")


def units(folder, options):
    """The least time between two records of the history, over their updates."""
    proteins = read_table(folder / "kunitz.fasta.gz").drop(columns="name")[:5000]
    images = np.resize(np.kron(load_digits().images >= 8, np.ones((3, 3), bool)).reshape(-1, 576), (5000, 576))
    print("Milliseconds for an update, and their ratio to bits:", *HIDDEN_UNITS)
    for name, X, n_hidden in ("576 bits", images, 100), ("576 bits", images, 500), ("Kunitz", proteins, 320):
        for n_sweeps in 1, 3:
            times = []
            for kind in HIDDEN_UNITS:
                model, clock = RBM(n_hidden, hidden_units=kind, n_iter=6, gibbs_steps=n_sweeps, tempering=False), []
                model.set_params(learning_rate=0.002).fit(X, callback=lambda _, c=clock: c.append(time.process_time()))
                times.append(1000 * np.diff(clock).min() / (len(X) / model.batch_size))
            print(f"  {name}, {n_hidden} units, {n_sweeps} sweeps:", *(f"{t:.2f} ({t / times[0]:.1f})" for t in times))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mutants, contacts, weights, units)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seconds", type=float, default=240, help="For adabmDCA; 0 leaves it out.")
    parser.add_argument("--hidden-units", default="bernoulli")
    arguments = parser.parse_args()
    arguments.settings = {"hidden_units": arguments.hidden_units}
    for part in arguments.parts:
        parts[part](arguments.folder, arguments)
