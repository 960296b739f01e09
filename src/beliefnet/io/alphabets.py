"""The letters of proteins, DNA and RNA, and sequences as their numbers."""

import string
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from beliefnet.arrays import Array, Bits
from beliefnet.wording import plural

GAP, OTHER_GAPS, UNKNOWN = "-", "._~", "?*"
AMBIGUOUS, FOREIGN = -1, -2  # in place of a letter's number
NUCLEOTIDE_SHARE = 0.8  # of the letters of DNA or RNA are A, C, G, T, U or N; in proteins, about a quarter are


class Alphabet(NamedTuple):
    name: str
    letters: str  # the gap first
    ambiguous: str
    synonyms: str = ""  # a letter, and the one that it is read as

    def numbers(self, text: Bits) -> Array:
        """The place in `letters` of each ASCII code, in either case; or AMBIGUOUS, or FOREIGN."""
        return _numbers(self)[text]


ALPHABETS = {
    "protein": Alphabet("protein", "-ACDEFGHIKLMNPQRSTVWY", "BJOUXZ"),
    "dna": Alphabet("DNA", "-ACGT", "BDHKMNRSVWXY", "UT"),
    "rna": Alphabet("RNA", "-ACGU", "BDHKMNRSVWXY", "TU"),
}


@cache
def _numbers(alphabet: Alphabet) -> Array:
    numbers = {letter: number for number, letter in enumerate(alphabet.letters)}
    numbers |= dict.fromkeys(OTHER_GAPS, numbers[GAP]) | dict.fromkeys(alphabet.ambiguous + UNKNOWN, AMBIGUOUS)
    numbers |= {alphabet.synonyms[0]: numbers[alphabet.synonyms[1]]} if alphabet.synonyms else {}
    return np.array([numbers.get(chr(code).upper(), FOREIGN) if code < 128 else FOREIGN for code in range(256)], "i1")


def as_codes(text: str) -> Bits:
    """A byte for each character. Any that is not ASCII is in no alphabet."""
    if text.isascii():
        return np.frombuffer(text.encode(), np.uint8)
    return np.frombuffer(text.encode("utf-32-le", "replace"), "<u4").clip(max=255).astype(np.uint8)


def alphabet_of(labels: Collection[object]) -> Alphabet | None:
    """The one whose letters are just these labels."""
    return next((alphabet for alphabet in ALPHABETS.values() if set(alphabet.letters) == set(labels)), None)


def likeliest_alphabet(text: Bits) -> Alphabet:
    counts = np.bincount(text.ravel()[:: 1 + text.size // 2**20 | 1], minlength=256)

    def count(letters: str) -> int:
        return int(counts[as_codes(letters + letters.lower())].sum())

    if count("ACGTUN") < NUCLEOTIDE_SHARE * count(string.ascii_uppercase.replace("X", "")):
        return ALPHABETS["protein"]
    return ALPHABETS["rna" if count("U") > count("T") else "dna"]


def are_sequences(table: Any) -> bool:
    return len(table) > 0 and all(isinstance(x, str) for x in table) if getattr(table, "ndim", 0) == 1 else False


def split_sequences(sequences: Sequence[str], alphabet: Alphabet | None) -> Any:
    """A frame with a column for each site. With an alphabet, its letters are read as they are in a file."""
    import pandas as pd

    for row, sequence in enumerate(sequences):
        if len(sequence) != len(sequences[0]) or not sequence:
            raise ValueError(
                f"Sequence {row} (counting from 0) has {plural(len(sequence), 'site')}, but the first has "
                f"{len(sequences[0])}. Align them first."
            )
    text = "".join(sequences).upper().translate(dict.fromkeys(map(ord, OTHER_GAPS), GAP))
    codes = as_codes(text).reshape(len(sequences), -1)
    if alphabet and (codes := alphabet.numbers(codes)).min() == FOREIGN:
        row, site = divmod(int(codes.argmin()), codes.shape[1])
        raise ValueError(
            f"Sequence {row} (counting from 0) holds {sequences[row][site]!r} at site {site + 1}, which is no letter "
            f"of {alphabet.name}. Mend it, or write X for a letter that is not known."
        )
    dtype = pd.CategoricalDtype(list(alphabet.letters if alphabet else map(chr, range(256))))
    return pd.DataFrame({site: pd.Categorical.from_codes(each, dtype=dtype) for site, each in enumerate(codes.T)})


def named_sites(sites: Any, n_sites: int, names: Sequence[Any] | None) -> Any:
    """A frame under a model's names for its sites, or an array if it has none."""
    if sites.shape[1] != n_sites:
        raise ValueError(f"X has {plural(sites.shape[1], 'site')}, but the model has {n_sites}.")
    return sites.to_numpy() if names is None else sites.set_axis(names, axis=1)
