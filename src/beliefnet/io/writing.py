"""Write a table in the format that a file's name asks for. Text stays text in a spreadsheet."""

import gzip
import json
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.spelling import guarded
from beliefnet.io.workbooks import write_workbook
from beliefnet.tables.intake import library_of

FASTA = ".fa", ".fasta", ".fas", ".faa", ".fna", ".afa", ".a2m", ".a3m"
UNWRITTEN = dict.fromkeys((".xls", ".xlsm", ".xlsb", ".ods"), "an .xlsx")  # and what to write instead
UNWRITTEN |= dict.fromkeys((".sto", ".stk", ".sth", ".aln"), "a .fasta")
CELLS_AT_ONCE, FEWEST_ROWS_AT_ONCE = 2**19, 256
MAY_NEED_GUARD = re.compile(r"\0 *(?:[=+@\t\r]|-(?![0-9.]+\0))")  # in cells that are joined by NUL

Holds: TypeAlias = Literal["text", "types", "numbers"]


class Dialect(NamedTuple):
    """What an output keeps of the file that its cells came from."""

    separator: str = ","
    arrow_types: Mapping[int, Any] = {}  # by the column's position
    unnamed: Sequence[str] = ()  # names that stay blank, in the formats that allow it


def _suffix(name: str) -> str:
    return Path(name.lower().removesuffix(".gz")).suffix


def format_holds(name: str) -> Holds:
    """Whether the cells of such a file are all text, have types of their own, or are all numbers."""
    suffix = _suffix(name)
    return "numbers" if suffix in (".npy", ".npz") else "types" if suffix in (".xlsx", ".parquet", ".json") else "text"


def as_frame(table: Any) -> pd.DataFrame:
    """Make a frame of a result in any of the forms that the estimators give."""
    frame = pd.DataFrame(table.to_dict(as_series=False) if library_of(table) == "polars" else table)
    return frame.infer_objects()


def check_writable(name: str) -> None:
    """Refuse an output that is bound to fail, before any work is spent on it."""
    if (suffix := _suffix(name)) in UNWRITTEN:
        raise ValueError(f"A {suffix} file can be read but not written. Write {UNWRITTEN[suffix]} or a .csv file.")
    if suffix == ".parquet":
        import pyarrow  # noqa: F401


def write_table(file: IO[bytes], table: Any, name: str = "", dialect: Dialect = Dialect()) -> None:  # noqa: B008
    """Write a table, with a header if some column has a name. A file name with no known suffix gets CSV."""
    frame, suffix = table if isinstance(table, pd.DataFrame) else as_frame(table), _suffix(name)
    has_header = any(isinstance(column, str) for column in frame.columns)
    if dialect.unnamed and suffix not in (".parquet", ".json"):
        frame = frame.rename(columns=dict.fromkeys(dialect.unnamed, ""))
    with gzip.GzipFile("", "wb", 6, file, 0) if name.lower().endswith(".gz") else nullcontext(file) as out:
        if suffix in (".npy", ".npz"):
            _write_numpy(out, frame.infer_objects(), suffix)
        elif suffix == ".parquet":
            _write_parquet(out, frame, dialect.arrow_types)
        elif suffix == ".json":
            _write_json(out, frame, has_header)
        elif suffix == ".xlsx":
            write_workbook(out, frame, has_header)  # type: ignore[arg-type]
        elif suffix in FASTA:
            _write_fasta(out, frame)
        else:
            _write_text(out, frame, has_header, "\t" if suffix == ".tsv" else dialect.separator)


def _write_numpy(file: Any, frame: pd.DataFrame, suffix: str) -> None:
    if texts := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
        raise ValueError(f"Column {texts[0]!r} holds text, which a {suffix} file cannot. Write a .csv file.")
    shared = np.result_type(*{getattr(dtype, "numpy_dtype", dtype) for dtype in frame.dtypes})
    if shared.kind != "f" and frame.isna().any(axis=None):
        frame, shared = frame.astype(float), np.dtype(float)
    for name, column in frame.items() if shared.kind == "f" else ():
        if column.dtype.kind in "iu" and (column.abs() > 2**53).any():
            raise ValueError(
                f"Column {name!r} holds whole numbers that a {suffix} file would round. Write a .csv file."
            )
    save: Any = np.save if suffix == ".npy" else np.savez_compressed
    save(file, frame.to_numpy(shared))


def _write_parquet(file: Any, frame: pd.DataFrame, types: Mapping[int, Any]) -> None:
    import pyarrow
    import pyarrow.parquet

    frame, fields = frame.rename(columns=str), []
    for place, (name, column) in enumerate(list(frame.items())):
        if place not in types and pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):  # as a sheet may be
            frame.isetitem(place, column := column.map(str, na_action="ignore"))
        try:
            fields.append((name, pyarrow.array(column, types.get(place), from_pandas=True).type))
        except (pyarrow.ArrowException, OverflowError) as error:
            raise ValueError(f"Column {name!r} does not fit a Parquet type ({error}). Write a .csv file.") from error
    pyarrow.parquet.write_table(pyarrow.Table.from_pandas(frame, pyarrow.schema(fields), preserve_index=False), file)


def _write_json(file: Any, frame: pd.DataFrame, has_header: bool) -> None:
    names = list(map(str, frame.columns))
    if has_header and len(set(names)) < len(names):
        raise ValueError(f"Two columns are named {max(names, key=names.count)!r}, which JSON cannot hold.")
    for name, column in frame.select_dtypes("floating").items():
        if np.isinf(column).any():
            raise ValueError(f"Column {name!r} holds an infinite number, which JSON cannot. Write a .csv file.")

    def plain(cell: Any) -> Any:
        return cell.tolist() if hasattr(cell, "tolist") else getattr(cell, "isoformat", cell.__str__)()

    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    records = [dict(zip(names, row, strict=True)) for row in rows] if has_header else rows
    file.write(json.dumps(records, separators=(",", ":"), allow_nan=False, default=plain).encode() + b"\n")


def _write_text(file: Any, frame: pd.DataFrame, has_header: bool, separator: str) -> None:
    """Write delimited text. Each distinct number is spelled once, and text is searched a whole column at a time."""
    texts, by_type = {-1: list(map(str, frame.columns))}, dict[Any, list[int]]()
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind in "biuf":
            by_type.setdefault(dtype if isinstance(dtype, np.dtype) else place, []).append(place)
        else:
            texts[place] = _texts(frame.iloc[:, place])
    joined = {place: "\0".join(["", *cells, ""]) for place, cells in texts.items()}
    # A spreadsheet may part cells at these too, and find a formula after one. Then all text is quoted.
    is_risky = any(mark in text for text in joined.values() for mark in ";\t\r")
    needs_quotes = re.compile(f'["\n{separator}]').search
    for place, text in joined.items():
        if MAY_NEED_GUARD.search(text):
            texts[place] = list(map(guarded, texts[place]))
        if is_risky or any(mark in text for mark in f'"\n{separator}'):
            texts[place] = [
                '"' + cell.replace('"', '""') + '"' if (is_risky and cell) or needs_quotes(cell) else cell
                for cell in texts[place]
            ]

    def write(rows: Iterable[Sequence[str]]) -> None:
        file.write("".join([(separator.join(row) or '""') + "\n" for row in rows]).encode())  # no line is blank

    write([texts[-1]] * has_header)
    for first in range(0, len(frame), size := max(FEWEST_ROWS_AT_ONCE, CELLS_AT_ONCE // frame.shape[1])):
        rows = slice(first, first + size)
        block, parts = frame.iloc[rows], {place: cells[rows] for place, cells in texts.items()}
        for places in by_type.values():
            numbers = block.iloc[:, places].to_numpy().ravel("F") if places[1:] else block.iloc[:, places[0]].values
            parts |= zip(places, _spelled(numbers).reshape(len(places), -1).tolist(), strict=True)
        write(zip(*(parts[place] for place in range(frame.shape[1])), strict=True))


def _texts(column: pd.Series) -> list[str]:
    cells = column.astype(object).to_numpy()
    if pd.api.types.infer_dtype(cells, skipna=False) == "string":
        return list(cells.tolist())
    return list(map(str, np.where(pd.isna(cells), "", cells).tolist()))


def _spelled(numbers: Any) -> Array:
    """Spell numbers with the fewest digits that read back the same."""
    codes, found = pd.factorize(numbers)
    found = np.asarray(found) + 0  # truths become 0 and 1, and no zero keeps a sign
    is_narrow = found.dtype.kind == "f" and found.itemsize < 8
    return np.array([*map(str, found if is_narrow else found.tolist()), ""], object)[codes]


def _write_fasta(file: Any, frame: pd.DataFrame) -> None:
    cells = frame.astype(object).where(frame.notna(), "?").to_numpy(str)
    is_named = frame.columns[0] == "name"
    names = cells[:, 0] if is_named else [f"sample{number + 1}" for number in range(len(cells))]
    if not np.isin(sites := cells[:, int(is_named) :], list(string.ascii_letters + "*.?-")).all():
        raise ValueError("FASTA holds a name and then one letter at each site, unlike this table. Write a .csv file.")
    if broken := next((name for name in names if "\n" in name or "\r" in name), None):
        raise ValueError(f"The name {str(broken)!r:.80} has a line break, which FASTA cannot hold. Write a .csv file.")
    file.write("".join(f">{name}\n{''.join(row)}\n" for name, row in zip(names, sites, strict=True)).encode())
