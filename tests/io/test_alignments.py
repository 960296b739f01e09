"""Alignments as they are downloaded."""

import gzip

import pandas as pd
import pytest

from beliefnet import read_table

PROTEIN = list("-ACDEFGHIKLMNPQRSTVWY")
STOCKHOLM = """# STOCKHOLM 1.0
#=GF ID   family
#=GF CC
#=GS one  AC P12345

one   MK..
two   M-ac
#=GR two PP 9.**
three\tLKe.

one   LV.
two   IVw
three L-.
//
"""
SAME = {
    "FASTA": ">one\nMKLV\n>two\nM-IV\n>three\nLKL-\n",
    "lower case": ">one\nmklv\n>two\nm-iv\n>three\nlkl-\n",
    "masked in lower case": ">one\nMKLV\n>two\nm-iV\n>three\nLkL-\n",
    "dots for gaps": ">one\nMKLV\n>two\nM.IV\n>three\nLKL.\n",
    "untidy": "\ufeff; of a family\r\n>one\r\nMK\r\n LV\r\n\r\n>two\r\nM- IV\r\n; last\r\n>three \r\nLKL-",
    "A2M": ">one\nMK..LV.\n>two\nM-acIVw\n>three\nLKe.L-.\n",
    "A2M with dashes among insertions": ">one\nMK--LV-\n>two\nM-acIVw\n>three\nLKe-L--\n",
    "A2M without the sequences that insert": ">one\nMK..LV\n>two\nM-..IV\n>three\nLK..L-\n",
    "A3M": ">one\nMKLV\n>two\nM-acIVw\n>three\nLKeL-\n",
    "A3M of equal lengths": ">one\nMaKLV\n>two\nM-IVw\n>three\nLKeL-\n",
    "A3M of ColabFold": "#4\t1\n>one\nMKLV\n>two\nM-acIVw\n>three\nLKeL-\n\0",
    "A3M of HH-suite": "#24\n>ss_pred PSIPRED\nCHHC\n>ss_conf PSIPRED\n9887\n>one\nMKLV\n>two\nM-acIV\n>three\nLKL-\n",
    "Clustal": "CLUSTAL O\n\n\none    MK 2\ntwo    M- 1\nthree  LK 2\n       : \n\none    LV\ntwo    IV\nthree  L-\n",
    "Stockholm": STOCKHOLM,
    "Stockholm with a reference": "# STOCKHOLM 1.0\none MK.LV\ntwo M-AIV\nthree lK.L.\n#=GC RF xx.xx\n//\n",
    "Stockholm without marks": "# STOCKHOLM 1.0\none MKLV\ntwo M.IV\nthree LKL.\n//\n",
}


@pytest.fixture
def read(tmp_path):
    def run(contents, **options):
        (tmp_path / "file").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return read_table(tmp_path / "file", **options)

    return run


def as_text(table):
    return ["".join(row) for row in table.drop(columns="name").astype(object).fillna("?").to_numpy()]


@pytest.mark.parametrize("form", SAME)
def test_every_format_gives_the_match_columns(read, form):
    table = read(SAME[form])
    assert list(table) == ["name", "site1", "site2", "site3", "site4"]
    assert (table.name.tolist(), as_text(table)) == (["one", "two", "three"], ["MKLV", "M-IV", "LKL-"])
    assert set(table.dtypes.iloc[1:]) == {pd.CategoricalDtype(PROTEIN)}
    assert read(gzip.compress(SAME[form].encode())).equals(table)


@pytest.mark.parametrize(
    ("sequences", "options", "letters", "expected"),
    [
        ("MKXLB ZKU*?", {}, PROTEIN, "MK?L? ?K???"),
        ("ACGTNACGTR acgt-acgua", {}, "-ACGT", "ACGT?ACGT? ACGT-ACGTA"),
        ("ACGUNUU ACGT-UU", {}, "-ACGU", "ACGU?UU ACGU-UU"),
        ("GAGANG GAGATG", {"alphabet": "protein"}, PROTEIN, "GAGANG GAGATG"),
    ],
)
def test_every_site_has_the_whole_alphabet_and_ambiguous_letters_are_missing(
    read, sequences, options, letters, expected
):
    table = read("".join(f">{n}\n{sequence}\n" for n, sequence in enumerate(sequences.split())), **options)
    assert (list(table.site1.cat.categories), as_text(table)) == (list(letters), expected.split())
    assert table.name.tolist() == ["0", "1"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (">a\nMKLV\n>b\nMKacL\n>c\nMKLVw\n", "line 3: 'b' has 3 match columns, but 'a' has 4"),
        (">a\nMK.LV\n>b\nMKalV\n>c\nMKeLV\n", "line 3: 'b' has 3 match columns"),
        (">a\nMKL\n>b\nMKLV\n>c\nMKLV\n", "line 1: 'a' has 3 sites, but 'b' has 4. Align them first"),
        (">a\nmkl\n>b\nmklv\n", "'b' has 4 sites"),
        (">a\n>b\nMKLV\n", "'a' has 0 sites"),
        (">a\nMK1V\n>b\nMKLV\n", "line 1: 'a' holds '1' at site 3, which is no letter of protein"),
        (">a\nMKLV\n>b\nMaKéV\n", "'b' holds 'é' at site 3"),
        (">a\nACGTACGT\n>b\nACGTECGT\n", "'b' holds 'E' at site 5, which is no letter of DNA.*alphabet='protein'"),
        (STOCKHOLM.replace("IVw", "IV"), "the sequence 'two' has 6 columns, but 'one' has 7"),
        (STOCKHOLM.replace("//", ""), "truncated"),
        (STOCKHOLM * 2, "goes on after the // of its first alignment"),
        ("# STOCKHOLM 1.0\n//\n", "holds no sequence"),
        (">only a name\n", "holds no sequence"),
        ("", "no rows|empty"),
    ],
    ids=range(14),
)
def test_an_error_names_the_sequence_and_the_cause(read, contents, message):
    with pytest.raises(ValueError, match=message):
        read(contents)


def test_a_table_whose_first_name_begins_like_a_sequence_stays_a_table(read):
    assert list(read(">50K,sex\nyes,f\nno,m\n")) == [">50K", "sex"]


@pytest.mark.parametrize("rest", ["", "one  MKLV\ntwo  MKL\n", "one  MK\ntwo  MK\n\none  LV\n"])
def test_a_damaged_clustal_file_is_no_table(read, rest):
    with pytest.raises(ValueError, match=r"'two' has . columns|no sequence"):
        read("CLUSTAL W (1.83) multiple sequence alignment\n\n" + rest)
