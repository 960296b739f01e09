"""Write a table in the format that a file's name asks for. Text stays text in a spreadsheet."""

import gzip
import re
import string
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.files.spelling import guarded
from beliefnet.tables.intake import library_of

FASTA = ".fa", ".fasta", ".fas", ".faa", ".fna", ".afa"
UNWRITTEN = ".xls", ".xlsm", ".xlsb", ".ods"
SHEET_ROWS, SHEET_COLUMNS = 2**20, 2**14
CELLS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 2**19, 256


def as_frame(table: Any) -> pd.DataFrame:
    """A result in any of the forms that the estimators give."""
    frame = pd.DataFrame(table.to_dict(as_series=False) if library_of(table) == "polars" else table)
    return frame.infer_objects()


def check_writable(name: str) -> None:
    """Before the work, so that none is wasted."""
    if (suffix := Path(name.lower()).suffix) in UNWRITTEN:
        raise ValueError(f"A {suffix} file can be read but not written. Write an .xlsx or a .csv file.")
    if suffix == ".parquet":
        import pyarrow  # noqa: F401


def write_table(file: IO[bytes], table: Any, name: str = "") -> None:
    """There is a header only if some column has a name. A name with no known suffix gets CSV."""
    frame, suffix = as_frame(table), Path(name.lower().removesuffix(".gz")).suffix
    texts = [place for place, dtype in enumerate(frame.dtypes) if dtype.kind not in "biuf"]
    has_header = any(isinstance(column, str) for column in frame.columns)
    with gzip.GzipFile("", "wb", 6, file, 0) if name.lower().endswith(".gz") else nullcontext(file) as out:
        if suffix in (".npy", ".npz"):
            if texts:
                raise ValueError(
                    f"Column {frame.columns[texts[0]]!r} holds text, which a {suffix} file cannot. Write a .csv file."
                )
            save: Any = np.save if suffix == ".npy" else np.savez_compressed
            save(out, frame.to_numpy(np.result_type(*set(frame.dtypes))))
        elif suffix == ".parquet":
            out.write(frame.rename(columns=str).to_parquet(index=False))
        elif suffix == ".json":
            out.write(frame.to_json(orient="records" if has_header else "values", double_precision=15).encode() + b"\n")
        elif suffix == ".xlsx":
            _write_workbook(out, frame, has_header)
        elif suffix in FASTA:
            _write_fasta(out, frame)
        else:
            _write_text(out, frame, texts, has_header, "\t" if suffix == ".tsv" else ",")


def _write_text(file: Any, frame: pd.DataFrame, texts: list[int], has_header: bool, separator: str) -> None:
    """Each different value of a column is spelled once, where `to_csv` would spell every cell."""
    header, columns = [guarded(str(name)) for name in frame.columns], [column.values for _, column in frame.items()]
    words = {}
    for place in texts:
        columns[place], found = pd.factorize(columns[place])
        words[place] = [guarded(str(text)) for text in found]
    # A spreadsheet may part cells at these too, and find a formula after one. Then all text is quoted.
    is_risky = any(re.search("[;\t\r]", "".join(own)) for own in (header, *words.values()))
    needs_quotes = re.compile(f'["\n{separator}]').search

    def quoted(own: list[str]) -> list[str]:
        return ['"' + text.replace('"', '""') + '"' if is_risky or needs_quotes(text) else text for text in own]

    def write(rows: Iterable[Sequence[str]]) -> None:
        file.write("".join([(separator.join(row) or '""') + "\n" for row in rows]).encode())  # no line is blank

    write([quoted(header)] * has_header)
    labels = {place: np.array([*quoted(own), ""], object) for place, own in words.items()}
    for first in range(0, len(frame), size := max(FEWEST_ROWS_AT_ONCE, CELLS_AT_ONCE // len(columns))):
        parts = (cells[first : first + size] for cells in columns)
        spelled = (labels[place][part] if place in labels else _spelled(part) for place, part in enumerate(parts))
        write(zip(*(cells.tolist() for cells in spelled), strict=True))


def _spelled(numbers: Any) -> Array:
    """With the fewest digits that read back the same."""
    codes, found = pd.factorize(numbers)
    found = np.asarray(found) + 0  # truths become 0 and 1, and no zero keeps a sign
    is_narrow = found.dtype.kind == "f" and found.itemsize < 8
    return np.array([*map(str, found if is_narrow else found.tolist()), ""], object)[codes]


def _write_workbook(file: Any, frame: pd.DataFrame, has_header: bool) -> None:
    if len(frame) >= SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
        raise ValueError(f"A sheet cannot hold {len(frame):,} rows of {frame.shape[1]:,} columns. Write a .csv file.")
    import xlsxwriter

    with xlsxwriter.Workbook(file, {"constant_memory": True, "nan_inf_to_errors": True}) as book:
        sheet = book.add_worksheet()
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))  # never a formula or a link
        sheet.add_write_handler(
            int, lambda sheet, *at: sheet.write_string(*at[:2], str(at[2])) if abs(at[2]) >= 10**15 else None
        )
        if has_header:
            sheet.write_row(0, 0, list(map(str, frame.columns)))
        for number, row in enumerate(frame.astype(object).where(frame.notna(), None).to_numpy(), start=has_header):
            sheet.write_row(int(number), 0, row)


def _write_fasta(file: Any, frame: pd.DataFrame) -> None:
    cells = frame.astype(object).fillna("?").to_numpy(str)
    is_named = frame.columns[0] == "name"
    names = cells[:, 0] if is_named else [f"sample{number + 1}" for number in range(len(cells))]
    if not np.isin(sites := cells[:, int(is_named) :], list(string.ascii_letters + "*.?-")).all():
        raise ValueError("FASTA holds a name and then one letter at each site, unlike this table. Write a .csv file.")
    file.write("".join(f">{name}\n{''.join(row)}\n" for name, row in zip(names, sites, strict=True)).encode())
