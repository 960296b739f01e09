"""What a model makes of every single substitution in a sequence."""

from typing import Any

import numpy as np
import pandas as pd

from beliefnet.arrays import Doubles, Indices
from beliefnet.estimators.generative import GenerativeModel
from beliefnet.estimators.rbm import RBM
from beliefnet.io import alphabets
from beliefnet.io.alignments import without_insertions
from beliefnet.sequences.sites import all_letters, as_sites, by_letter, cell_values, site_letters, site_names
from beliefnet.tables.rows import Rows
from beliefnet.tables.source import CELLS_TO_SCAN, Source
from beliefnet.wording import plural


def mutation_effects(model: GenerativeModel, sequence: Any) -> pd.DataFrame:
    """The change in log-likelihood, in nats, if one site of a sequence had another letter: a frame of sites by letters.

    `sequence` is a string, which may have insertions in lower case, or a row of the alignment. The figures of an RBM
    are exact, and those of other models as good as their `score_samples`. A letter that a site has no unit for is NaN.
    """
    values = cell_values(model, letters := site_letters(model))
    numbers = _letter_numbers(sequence, letters)
    original = np.array([np.nan if n < 0 else each[n] for each, n in zip(values, numbers, strict=True)])
    sites = np.repeat(np.arange(len(letters)), list(map(len, letters)))
    changes, columns = np.concat(values), all_letters(letters)
    if isinstance(model, RBM) and min(numbers) >= 0:
        effects = _by_shifts(model, letters, original, np.flatnonzero(changes == original[sites])[sites])
    else:
        effects = _by_scoring(model, original, sites, changes)
    table = np.full((len(letters), len(columns)), np.nan)
    table[sites, columns.get_indexer([letter for each in letters for letter in each])] = np.where(
        changes == original[sites], 0, effects
    )
    return pd.DataFrame(table, site_names(model), columns)


def _by_shifts(model: RBM, letters: list[list[Any]], original: Doubles, replaced: Indices) -> Doubles:
    """Each letter, in place of the `replaced` one, adds the difference of their weights to an RBM's hidden field."""
    up, backend = model.network_.upward[0], model.network_.backend
    field = backend.values(up.field(backend.array(model.encoding_.encode(original[None]).states)))
    weights = by_letter(model, letters, np.column_stack([model.network_.downward[0].biases(), up.matrix()]))
    shifts = weights - weights[replaced]
    ones = backend.array(np.ones((1, len(shifts)), np.float32))
    logs = backend.numpy(up.units.shifted_log_normalizers(field, backend.array(shifts[:, 1:]), ones))[0]
    return logs - logs[replaced] + shifts[:, 0]


def _by_scoring(model: GenerativeModel, original: Doubles, sites: Indices, changes: Doubles) -> Doubles:
    scores, size = [], max(1, CELLS_TO_SCAN // len(original))
    for first in range(0, len(sites), size):
        mutants = np.tile(original, (len(sites[first : first + size]), 1))
        mutants[np.arange(len(mutants)), sites[first : first + size]] = changes[first : first + size]
        scores.append(_log_weights(model, mutants))
    return np.concat(scores) - _log_weights(model, original[None])


def _log_weights(model: GenerativeModel, cells: Any) -> Doubles:
    """An RBM's Z cancels, so it needs no annealing."""
    rows = Rows(Source(model.encoding_.form, cells), model.encoding_)
    return -model.free_energy(rows) if isinstance(model, RBM) else model.score_samples(rows)


def _letter_numbers(sequence: Any, letters: list[list[Any]]) -> list[int]:
    """The place of each of the sequence's letters among those of its site; -1 where it is not known."""
    title, given = _as_letters(sequence, len(letters))
    if len(given) != len(letters):
        raise ValueError(
            f"{title} has {plural(len(given), 'site')}, but the model has {len(letters)}. "
            "Give it as it stands in the alignment, with - for a gap and any insertions in lower case."
        )
    alphabet, numbers = alphabets.alphabet_of(all_letters(letters)), []
    for site, (letter, known) in enumerate(zip(given, letters, strict=True), start=1):
        if alphabet and isinstance(letter, str) and len(letter) == 1:
            (number,) = alphabet.numbers(alphabets.as_codes(letter))
            letter = {alphabets.AMBIGUOUS: None, alphabets.FOREIGN: letter}.get(number, alphabet.letters[number])
        if not (pd.isna(letter) or letter in known):
            choices = " ".join(map(str, known))
            raise ValueError(f"{title} holds {letter!r} at site {site}, where the model knows only {choices:.200}.")
        numbers.append(-1 if pd.isna(letter) else known.index(letter))
    return numbers


def _as_letters(sequence: Any, n_sites: int) -> tuple[str, list[Any]]:
    """With what to call it in an error."""
    if isinstance(sequence, str):
        text = "".join(sequence.split())
        is_plain = len(text) == n_sites or text.islower()
        return f"The sequence {text[:20] + '…' * (len(text) > 20)!r}", [
            *(text if is_plain else without_insertions(text))
        ]
    if isinstance(sequence, pd.Series):
        sequence = sequence.astype(object).to_frame().T  # or pandas makes a Categorical for each site
    rows = as_sites(np.array([sequence], object) if np.ndim(sequence) == 1 else sequence)
    if len(rows) != 1:
        raise ValueError(f"sequence must be one sequence, not {len(rows)}. Pass a string, or a row such as X.iloc[0].")
    return "The sequence", rows.iloc[0].tolist()
