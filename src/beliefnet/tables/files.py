"""Tables on disk: .npy, .npz and delimited text."""

import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from beliefnet.tables.delimited import read_delimited
from beliefnet.tables.source import library_of

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path, array: str | None = None) -> Any:
    """A 2-D array, or a frame where the columns have names. A .npy file is mapped, not read."""
    suffix = path.suffix.lower()
    if array is not None and suffix != ".npz":
        raise ValueError(f"--array picks an array of an .npz file, and {path} is not one.")
    if suffix not in (".npy", ".npz"):
        return read_delimited(path)
    values: Any
    try:
        if suffix == ".npy":
            names, values = [], np.lib.format.open_memmap(path, mode="r")
        else:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as contents:
                names = contents.files
                name = names[0] if array is None and len(names) == 1 else array
                values = np.asarray(contents[name]) if name in names else None
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is truncated, or is not a NumPy file of numbers.") from error
    if values is None:
        raise ValueError(f"{path} holds the arrays {', '.join(names)}. Pick one of them with --array.")
    if values.ndim != 2:
        raise ValueError(f"{path} holds an array of shape {values.shape}. Reshape it to (rows, columns).")
    return values


def as_text(cell: Any) -> Any:
    """Text that a spreadsheet will not run as a formula. Numbers stay as they are."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def match_columns(table: Any, names: Sequence[str] | None) -> Any:
    """The table with a model's columns: by name in any letter case if both have names, and otherwise by position."""
    if names is None:
        return np.asanyarray(table)
    if not isinstance(table, pd.DataFrame):
        if table.shape[1] != len(names):
            raise ValueError(f"The data has {table.shape[1]} columns, but the model has {len(names)}.")
        return pd.DataFrame(table, columns=names, copy=False)
    found = {as_text(name).casefold(): name for name in table.columns}
    wanted = [as_text(name.strip()).casefold() for name in names]
    if missing := [name for name, key in zip(names, wanted, strict=True) if key not in found]:
        raise ValueError(f"The data lacks {len(missing)} of the model's columns, such as {missing[0]!r}.")
    return table[[found[key] for key in wanted]].set_axis(names, axis=1)


def write_table(file: IO[bytes], table: Any, suffix: str = ".csv") -> None:
    """In the format that the suffix names. Text has a header only if the columns have names."""
    if library_of(table) == "polars":
        table = pd.DataFrame(table.to_dict(as_series=False))
    frame = pd.DataFrame(table).infer_objects()
    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    if suffix.lower() in (".npy", ".npz"):
        if len(text):
            raise ValueError(f"Column {text[0]!r} holds text, which a {suffix} file cannot. Write a .csv file.")
        save: Any = np.save if suffix.lower() == ".npy" else np.savez_compressed
        save(file, frame.to_numpy(np.result_type(*set(frame.dtypes))))
        return
    frame = frame.astype(dict.fromkeys(text, object)).astype(dict.fromkeys(frame.select_dtypes("bool"), np.uint8))
    frame[text] = frame[text].map(as_text)
    header = [as_text(name) for name in table.columns] if isinstance(table, pd.DataFrame) else False
    separator, compression = "\t" if suffix.lower() == ".tsv" else ",", "gzip" if suffix == ".gz" else None
    frame.to_csv(file, sep=separator, header=header, index=False, compression=compression, float_format="%.9g")
