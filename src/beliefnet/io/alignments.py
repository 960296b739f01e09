"""Aligned sequences in FASTA, A2M, A3M, Stockholm or Clustal, as a table with a name and a column for each site."""

import io
import re
import string
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from beliefnet.arrays import Array, Bits, Indices, Mask
from beliefnet.io import alphabets
from beliefnet.io.alphabets import ALPHABETS, FOREIGN, Alphabet, as_codes
from beliefnet.io.options import Expected, Options
from beliefnet.io.sheet import ReadAs, Sheet
from beliefnet.wording import plural

_MARK = rb"(\xef\xbb\xbf)?\s*"
STOCKHOLM_START = re.compile(_MARK + rb"# ?STOCKHOLM")
CLUSTAL_START = re.compile(_MARK + rb"(CLUSTAL |MUSCLE \()[^\r\n]*(\r?\n){2}")
# A table's first name may begin with ">" too, but then it has separators in its next line.
FASTA_START = re.compile(
    _MARK + rb"([;#][^\r\n]*\s+)*(>[^\r\n]*[\r\n]\s*)+[A-Za-z*.?~-][^\r\n,;\t]*\s*([\r\n]|$)"
    rb"|" + _MARK + rb">[^\r\n,;\t]*\s*$"
)
ANNOTATIONS = re.compile(r"(ss_(pred|conf|dssp)|sa_dssp|aa_(pred|dssp))\b")  # records of HH-suite that are no sequences
INSERTED = string.ascii_lowercase + "."
_WITHOUT_INSERTIONS = str.maketrans("", "", INSERTED)


class Records(NamedTuple):
    names: list[str]
    sequences: list[str]  # as written
    place: Callable[[int], str]  # of a record, for an error
    reference: str | None = None  # Stockholm's RF line, which has a gap in each column of insertions


def is_alignment(contents: bytes) -> bool:
    return bool(
        STOCKHOLM_START.match(contents) or CLUSTAL_START.match(contents) or FASTA_START.match(contents, 0, 2**20)
    )


def without_insertions(sequence: str) -> str:
    return sequence.translate(_WITHOUT_INSERTIONS)


class AlignmentSheet(Sheet):
    """Each site is a categorical column of the whole alphabet, gap included. An ambiguous letter is missing."""

    identifiers = (0,)

    def __init__(self, contents: bytes, options: Options) -> None:
        text = contents.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")
        parse = _stockholm if STOCKHOLM_START.match(contents) else _clustal if CLUSTAL_START.match(contents) else _fasta
        self.records = records = parse(text)
        if not any(records.sequences):
            raise ValueError("it holds no sequence.")
        self._n_expected = _count_sites(options.expected)
        letters, self._is_site = _sites(records, self._n_expected)
        self.alphabet = _alphabet(letters, options)
        self.numbers = self.alphabet.numbers(letters)
        if self.numbers.min() == FOREIGN:
            raise ValueError(self._describe_foreign(options))
        dtype = pd.CategoricalDtype(list(self.alphabet.letters))
        sites = (pd.Categorical.from_codes(codes, dtype=dtype, validate=False) for codes in self.numbers.T.copy())
        cells = {"name": records.names} | {f"site{number}": site for number, site in enumerate(sites, start=1)}
        super().__init__(pd.DataFrame(cells, copy=False), list(cells), options)
        self._columns: list[Any] = list(cells.values())
        if any(len(sequence) > letters.shape[1] for sequence in records.sequences):
            self.notes.append(f"Insertions are left out, which leaves {plural(letters.shape[1], 'site')}.")

    def columns(self, read_as: Mapping[int, ReadAs], labels: Mapping[int, Sequence[Any]] = {}) -> dict[int, Array]:
        """Letters need no reading. Nor do names, which may be numbers or a word for a missing value."""
        columns = {column: self._columns[column] for column in read_as}
        if missing := list(set(self.options.missing) & set(self.alphabet.letters)):
            columns |= {column: columns[column].remove_categories(missing) for column in columns.keys() - {0}}
        return columns | ({0: np.array(self.records.names, object)} if 0 in columns else {})

    def check_fits_the_model(self) -> None:
        """Sites go by their order, so one too many would shift the others and still match them by name."""
        if self._n_expected not in (0, n_sites := self.width - 1):
            raise ValueError(
                f"{self.title}: {self.records.place(0)} has {plural(n_sites, 'site')}, but the model has "
                f"{self._n_expected}. Align it as in training, with - for a gap and any insertions in lower case."
            )

    def residue_numbers(self, row: int) -> Indices:
        """Of a sequence's letter at each site. Insertions count, and a name such as P62593/24-286 gives the first.

        On the minus strand, as in X01556.1/562-501, they fall.
        """
        span = re.match(r"\S*/(\d+)-(\d+)(\s|$)", self.records.names[row])
        first, last = (int(span[1]), int(span[2])) if span else (1, 1)
        is_residue = self.alphabet.numbers(as_codes(self.records.sequences[row])) != 0
        return first + (1 if first <= last else -1) * (np.cumsum(is_residue)[self._places(row)] - 1)

    def _places(self, row: int) -> Indices:
        """Those of the sites in a sequence as it was written."""
        written = as_codes(self.records.sequences[row])
        return np.flatnonzero(~_is_any_of(written, INSERTED) if self._is_site is None else self._is_site)

    def _describe_foreign(self, options: Options) -> str:
        row, site = divmod(int(self.numbers.argmin()), self.numbers.shape[1])
        letter = self.records.sequences[row][self._places(row)[site]]
        may_be_protein = letter in string.ascii_letters and not alphabets.alphabet_of(options.expected.labels)
        return (
            f"{self.records.place(row)} holds {letter!r} at site {site + 1}, which is no letter of "
            f"{self.alphabet.name}. Mend it, or write X for a letter that is not known."
            + f" If these are proteins, give {options.spell('alphabet', 'protein')}."
            * may_be_protein
        )


def _count_sites(expected: Expected) -> int:
    """Those of the model that the file is for; 0 if that is not known."""
    if len(expected.widths) == 1 and not any(isinstance(name, str) for name in expected.names):
        return max(expected.widths)
    numbered = (re.fullmatch(r"site(\d+)", str(name)) for name in expected.names)
    return max((int(match[1]) for match in numbered if match), default=0)


def _fasta(text: str) -> Records:
    from Bio.SeqIO.FastaIO import SimpleFastaParser

    lines = [line.strip() for line in text.split("\n")]
    records = list(SimpleFastaParser(line for line in lines if line and line[0] not in ";#"))
    kept = [number for number, (title, _) in enumerate(records) if not ANNOTATIONS.match(title)]
    names = [records[number][0].strip() for number in kept]

    def place(row: int) -> str:
        headers = (number for number, line in enumerate(lines, start=1) if line.startswith(">"))
        return f"line {next(islice(headers, kept[row], None))}: {names[row]!r:.80}"

    return Records(names, [records[number][1] for number in kept], place)


def _stockholm(text: str) -> Records:
    from Bio.AlignIO.StockholmIO import StockholmIterator

    lines = [" ".join(line.split()) for line in text.split("\n")]
    lines = [line for line in lines if line and (line[0] != "#" or line.startswith("#=GC RF "))]
    if "//" not in lines:
        raise ValueError("it is truncated: a Stockholm alignment ends in a line of //.")
    if lines.index("//") < len(lines) - 1:
        raise ValueError(f"it goes on after the // of its first alignment, with {lines[-2]!r:.60}. Give each a file.")
    parser = StockholmIterator(io.StringIO("\n".join(["# STOCKHOLM 1.0", *lines])))
    try:
        alignment = next(parser, None)
    except ValueError:
        if len(set(map(len, getattr(parser, "sequences", {}).values()))) < 2:
            raise
        _check_lengths(_named(parser.sequences), "columns", "Mend it, or give it a name of its own.")  # to say which
    if alignment is None:
        return _named({})
    reference = alignment.column_annotations.get("reference_annotation")
    return _named({record.id: str(record.seq) for record in alignment})._replace(reference=reference)


def _clustal(text: str) -> Records:
    """Without its title, counts and lines of conservation, it is Stockholm.

    Biopython's parser of Clustal names no sequence in its errors, and never returns from a title alone.
    """
    lines = [" ".join(line.split()[:2]) for line in text.lstrip().split("\n")[1:] if line[:1].strip()]
    return _stockholm("\n".join([*lines, "//"]))


def _named(sequences: Mapping[str, str]) -> Records:
    names = list(sequences)
    return Records(names, list(sequences.values()), lambda row: f"the sequence {names[row]!r:.80}")


def _sites(records: Records, n_expected: int) -> tuple[Bits, Mask | None]:
    """The letters at the sites; and which columns those are, unless each sequence has insertions of its own.

    Lower case marks an insertion if it keeps to columns of its own, or if most sequences agree in length without it.
    Otherwise it is mere spelling. So it is too for a model that expects as many sites as there are columns.
    """
    sequences, lengths = records.sequences, set(map(len, records.sequences))
    if len(lengths) == 1:
        letters = _as_matrix(sequences)
        is_site = np.ones(letters.shape[1], bool) if lengths == {n_expected} else _match_columns(letters, records)
        if is_site is not None:
            return letters[:, is_site], is_site
    matches = records._replace(sequences=list(map(without_insertions, sequences)))
    n_usual, n_agreeing = Counter(map(len, matches.sequences)).most_common(1)[0]
    usual = "".join(sequence for sequence in matches.sequences if len(sequence) == n_usual)
    has_both_cases = usual != usual.lower() and any(sequence != sequence.upper() for sequence in sequences)
    if has_both_cases and (len(lengths) > 1 or (n_usual < min(lengths) and 2 * n_agreeing > len(sequences))):
        _check_lengths(matches, "match columns", "Upper case and - mark them, and lower case and . mark insertions.")
        return _as_matrix(matches.sequences), None
    _check_lengths(records, "sites", "Align them first.")
    return letters, np.ones(letters.shape[1], bool)


def _match_columns(letters: Bits, records: Records) -> Mask | None:
    """None unless the columns tell. Those with nothing but dots hold the insertions of sequences that are not here."""
    if records.reference:
        return ~_is_any_of(as_codes(records.reference), alphabets.GAP + alphabets.OTHER_GAPS)
    has_upper, has_lower = (_is_any_of(letters, x).any(axis=0) for x in (string.ascii_uppercase, INSERTED[:-1]))
    if not has_upper.any() or np.any(has_upper & has_lower):
        return None
    return ~has_lower & np.any(letters != ord("."), axis=0)


def _check_lengths(records: Records, what: str, cure: str) -> None:
    lengths = list(map(len, records.sequences))
    usual = Counter(filter(None, lengths)).most_common(1)[0][0]
    for row, length in enumerate(lengths):
        if length != usual:
            other = records.names[lengths.index(usual)]
            raise ValueError(f"{records.place(row)} has {length} {what}, but {other!r:.80} has {usual}. {cure}")


def _alphabet(letters: Bits, options: Options) -> Alphabet:
    if options.alphabet is None:
        return alphabets.alphabet_of(options.expected.labels) or alphabets.likeliest_alphabet(letters)
    if (name := str(options.alphabet).lower()) not in ALPHABETS:
        raise ValueError(f"{options.spell('alphabet')} takes {', '.join(ALPHABETS)}, not {options.alphabet!r}.")
    return ALPHABETS[name]


def _as_matrix(sequences: Sequence[str]) -> Bits:
    return as_codes("".join(sequences)).reshape(len(sequences), -1)


def _is_any_of(codes: Bits, characters: str) -> Mask:
    return np.isin(np.arange(256), as_codes(characters))[codes]
