"""Bits and probabilities in delimited text, as people save it. Any doubt is an error that names its line."""

import csv
import gzip
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array

LINES_TO_STUDY, CELLS_AT_ONCE = 200, 2**21
SEPARATORS = "\t;|,"  # the comma is last, because beside any other it is a decimal mark
TRUTHS = {"true": "1", "false": "0"}


class Layout(NamedTuple):
    separator: str
    n_lines_above: int  # titles, empty lines and the header
    n_cells: int  # on a line, with any empty ones at its end
    columns: range  # those that hold data
    names: list[str] | None


def read_delimited(path: Path) -> Array | pd.DataFrame:
    """A frame if the file has a header, and otherwise an array."""
    try:
        with _open(path) as file:
            layout = _study(list(islice(file, LINES_TO_STUDY)))
        with _open(path) as file:
            chunks = pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                names=range(layout.n_cells + 1),  # the spare one catches a line that is too long
                skiprows=layout.n_lines_above,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
                low_memory=False,
                chunksize=max(1, CELLS_AT_ONCE // layout.n_cells),
            )
            values = np.concat([_numbers(chunk, layout) for chunk in chunks])
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8, or as .npy or .npz.") from error
    except (ValueError, EOFError, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from error
    return values if layout.names is None else pd.DataFrame(values, columns=layout.names, copy=False)


def _open(path: Path) -> IO[str]:
    return gzip.open(path, "rt", encoding="utf-8-sig") if path.suffix == ".gz" else path.open(encoding="utf-8-sig")


def _as_numbers(cells: pd.Series) -> pd.Series:
    """NaN where a cell is no number."""
    text = cells.astype(str).str.strip().str.lower().replace(TRUTHS).str.replace(",", ".")
    return pd.to_numeric(text, errors="coerce")


def _width(cells: list[str]) -> int:
    return max((place + 1 for place, cell in enumerate(cells) if cell), default=0)


def _holds_data(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    counts_up = any(filled == [str(first + place) for place in range(len(filled))] for first in (0, 1))
    if counts_up and len(filled) > 2:  # the header that pandas gives to unnamed columns
        return False
    return bool(_as_numbers(pd.Series(filled, dtype=object)).notna().any())


def _study(lines: list[str]) -> Layout:
    last = next((line for line in reversed(lines) if line.strip()), None)
    if last is None:
        raise ValueError("the file has no rows.")
    separator = next((mark for mark in SEPARATORS if mark in last), " " if len(last.split()) > 1 else ",")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [[cell.strip() for cell in row] for row in reader]
    first = next((place for place, row in enumerate(rows) if _holds_data(row)), None)
    if first is None:
        raise ValueError(
            f"no row holds numbers, or true and false. Line {len(lines)} reads {lines[-1].strip()[:60]!r}."
        )

    width = _width(rows[first])
    # A line above the data is a title if it is much narrower than the data.
    wide = [place for place in range(first) if _width(rows[place]) > width // 2]
    header = rows[wide[-1]] if wide else []
    if len(wide) > 1 and 2 < width <= _width(rows[wide[-2]]):
        raise ValueError(f"lines {wide[-2] + 1} and {wide[-1] + 1} both look like a header. Keep one line of names.")
    if header and _width(header) != width:
        raise ValueError(f"line {wide[-1] + 1} names {_width(header)} columns, but line {first + 1} fills {width}.")
    columns = range(int(bool(header) and not header[0]), width)  # a first column without a name holds row labels
    names = header[columns.start : width] if header else None
    if names and len({name.casefold() for name in names}) < len(names):
        raise ValueError(f"line {wide[-1] + 1} gives two columns the same name.")
    return Layout(separator, first, max(map(len, rows[first:])), columns, names)


def _numbers(chunk: pd.DataFrame, layout: Layout) -> Array:
    blank = chunk.isna().to_numpy(copy=True)
    values = np.empty(chunk.shape, np.float32)
    is_text = np.array([dtype.kind not in "biuf" for dtype in chunk.dtypes])
    values[:, ~is_text] = chunk.loc[:, ~is_text]
    for column in np.flatnonzero(is_text):
        values[:, column] = _as_numbers(chunk[column])
        blank[:, column] |= chunk[column].astype(str).str.strip() == ""

    filled, (start, stop) = ~blank.all(axis=1), (layout.columns.start, layout.columns.stop)
    is_share = (values >= 0) & (values <= 1)
    wrong = np.hstack([np.zeros_like(blank[:, :start]), ~is_share[:, start:stop], ~blank[:, stop:]])
    if len(faults := np.argwhere(wrong & filled[:, None])):
        row, column = faults[0]
        line = layout.n_lines_above + chunk.index[row] + 1
        if column >= stop:
            raise ValueError(f"line {line} has more cells than the {stop} of the first row of data.")
        name = repr(layout.names[column - start]) if layout.names else column + 1
        fault = "is empty" if blank[row, column] else f"holds {str(chunk.iat[row, column])!r}"
        raise ValueError(f"line {line}, column {name} {fault}, but every cell must be a number from 0 to 1.")
    return values[filled, start:stop]
