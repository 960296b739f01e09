"""Open a table in any format. The contents tell the format, so standard input serves as well as a file."""

import gzip
import io
import math
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from beliefnet.backends.primitives import Array
from beliefnet.io.alignments import AlignmentSheet, is_alignment
from beliefnet.io.delimited import TextSheet
from beliefnet.io.options import Options
from beliefnet.io.sheet import ReadAs, Sheet, blaming
from beliefnet.io.storage import PathLike
from beliefnet.io.workbooks import WorkbookSheet
from beliefnet.wording import plural

MOST_BYTES = 2**32  # of any file but a mapped .npy, once unpacked
NPY = b"\x93NUMPY"
IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
VCF_START = re.compile(rb"(\xef\xbb\xbf)?(##fileformat=VCF|#CHROM\sPOS\sID\sREF\sALT|BCF\x02)")
SHEET_OF_NOTES = 0.25  # of the cells of the largest sheet, at most


def open_sheet(path: PathLike, options: Options) -> Sheet:
    """Open a table in any format. The path "-" is standard input."""
    options = replace(options, is_named_csv=bool({".csv", ".tsv"} & set(Path(str(path).lower()).suffixes)))
    title = "standard input" if str(path) == "-" else str(path)
    with blaming(title):
        if str(path) == "-":
            sheet = _from_bytes(_read(sys.stdin.buffer), options)
        else:
            with Path(path).open("rb") as file:
                if not Path(path).is_file():
                    sheet = _from_bytes(_read(file), options)
                elif file.peek(len(NPY)).startswith(NPY):
                    with _damaged("NumPy file of numbers"):
                        sheet = _from_array(np.lib.format.open_memmap(path, mode="r"), options)
                else:
                    _check_size(Path(path).stat().st_size)
                    sheet = _from_bytes(Path(path).read_bytes(), options)
    sheet.title = title
    return sheet


def read_table(
    path: PathLike,
    *,
    part: str | None = None,
    header: bool | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    missing: str | Sequence[str] = (),
    labels: str | Sequence[str | int] = (),
    numbers: str | Sequence[str | int] = (),
    alphabet: str | None = None,
) -> Any:
    """A file as the commands read it: an array if it holds nothing but numbers, and otherwise a pandas frame.

    It may be delimited text, Excel, Parquet, .npy, .npz, IDX or an alignment, and gzipped. The arguments settle what
    the file leaves in doubt: which `part` (an array or sheet) to read, whether it has a `header`, its `separator` and
    `decimal` mark, further words for a `missing` value, columns that hold `labels` or `numbers`, and whether the
    `alphabet` of an alignment is "protein", "dna" or "rna".
    It warns of whatever it leaves out, such as a title or a row of totals.
    """
    missing = [missing] if isinstance(missing, str) else missing
    labels, numbers = ([keys] if isinstance(keys, str) else keys for keys in (labels, numbers))
    options = Options(part, header, separator, decimal, list(map(str, missing)), alphabet=alphabet, are_flags=False)
    sheet = open_sheet(path, options)
    if sheet.is_array:
        return sheet.cells
    everything, as_labels = range(sheet.width), list(map(sheet.position, labels))
    read_as: dict[int, ReadAs] = dict.fromkeys(everything, "auto")
    read_as |= dict.fromkeys(map(sheet.position, numbers), "numbers")
    read_as |= dict.fromkeys(as_labels, "labels")
    columns: dict[int, Any] = sheet.columns(read_as, {column: ["NA"] for column in as_labels})
    for column, arrow_type in sheet.arrow_types.items():
        if str(arrow_type) in ("int64", "uint64") and columns[column].dtype == object:  # too long for a float
            columns[column] = sheet.cells.iloc[:, column]
    for omission in dict.fromkeys(sheet.omissions):
        warnings.warn(f"{sheet.title}: {omission}", stacklevel=2)
    return sheet.table(columns, everything)


def _check_size(n_bytes: int) -> None:
    if n_bytes > MOST_BYTES:
        raise ValueError(
            f"it holds over {MOST_BYTES // 2**30} GB, which is the limit. Save it as .npy, which has none."
        )


def _read(file: IO[bytes] | gzip.GzipFile) -> bytes:
    """Read a stream, whose size shows only as it is read."""
    contents = io.BytesIO()
    while block := file.read(2**24):
        contents.write(block)
        _check_size(contents.tell())
    return contents.getvalue()


@contextmanager
def _damaged(kind: str) -> Iterator[None]:
    """Turn any library's error about a file that it cannot read into one ValueError."""
    try:
        yield
    except (ImportError, MemoryError, _Unsuited):
        raise
    except Exception as error:
        raise ValueError(f"it is truncated, damaged or not a {kind} ({str(error).strip():.200}).") from error


class _Unsuited(ValueError):
    """A sound file that holds no table, or more than one."""


def _from_bytes(contents: bytes, options: Options) -> Sheet:
    if contents.startswith(b"\x1f\x8b"):
        try:
            contents = _read(gzip.GzipFile(fileobj=io.BytesIO(contents)))
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"it is truncated or damaged ({error}).") from error
    if VCF_START.match(contents):
        raise ValueError(
            "it is a VCF file, which has a column for each person and notes among its genotypes. Convert it to a row "
            "for each person, such as by `plink2 --vcf FILE --export A`, and read the .raw file that this writes."
        )
    openers: dict[bytes, Callable[[bytes, Options], Sheet]] = {
        b"PK\x03\x04": _from_zip,
        b"\xd0\xcf\x11\xe0": _from_workbook,
        b"PAR1": _from_parquet,
        NPY[:4]: _from_npy,
    }
    opener = openers.get(contents[:4], _from_idx if contents[:2] == b"\0\0" else TextSheet)
    if options.part is not None and opener not in (_from_zip, _from_workbook):
        option = " or ".join(dict.fromkeys(map(options.spell, ("array", "sheet"))))
        raise ValueError(f"{option} picks a part of an .npz file or of a workbook, and this is neither.")
    return (AlignmentSheet if opener is TextSheet and is_alignment(contents) else opener)(contents, options)


def _from_array(values: Array, options: Options) -> Sheet:
    """Open an array as a table, in which each image becomes a row, and a list a column."""
    if values.dtype.names and values.ndim == 1:
        return Sheet(pd.DataFrame(values), list(values.dtype.names), options)
    if values.ndim == 0 or values.size == 0 or values.dtype.kind not in "biufUS":
        raise _Unsuited(f"it holds an array of {values.dtype} in the shape {values.shape}, which is no table.")
    values = values.astype(np.float64) if values.dtype.kind == "f" and values.itemsize > 8 else values
    return Sheet(values.reshape(len(values), -1), None, options)


def _from_npy(contents: bytes, options: Options) -> Sheet:
    with _damaged("NumPy file of numbers"):
        return _from_array(np.lib.format.read_array(io.BytesIO(contents)), options)


def _pick(names: Sequence[str], options: Options, what: str) -> str:
    if options.part is None and len(names) == 1:
        return names[0]
    if options.part not in names:
        raise _Unsuited(f"it holds the {what}s {', '.join(names)}. Pick one of them with {options.spell(what)}.")
    return str(options.part)


def _from_zip(contents: bytes, options: Options) -> Sheet:
    with _damaged("NumPy file of numbers or a workbook"):
        archive = zipfile.ZipFile(io.BytesIO(contents))
    _check_size(max((member.file_size for member in archive.infolist()), default=0))
    if not (arrays := [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]):
        return _from_workbook(contents, options)
    with _damaged("NumPy file of numbers"):
        return _from_npy(archive.read(_pick(arrays, options, "array") + ".npy"), options)


def _from_workbook(contents: bytes, options: Options) -> Sheet:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    with _damaged("workbook"):
        book = CalamineWorkbook.from_filelike(io.BytesIO(contents))
        shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
        names = book.sheet_names if options.part else shown
        sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
        sizes = {name: sheet.height * sheet.width for name, sheet in sheets.items()}
        tables = [name for name, size in sizes.items() if options.part or size >= SHEET_OF_NOTES * max(sizes.values())]
        rows = sheets[name := _pick(tables, options, "sheet")].to_python(skip_empty_area=False)
    sheet = WorkbookSheet(rows, options)
    if sum(map(bool, sizes.values())) > 1 and not options.part:
        sheet.omissions.append(f"The table is read from the sheet {name!r}; the others are left out.")
    return sheet


def _from_parquet(contents: bytes, options: Options) -> Sheet:
    with _damaged("Parquet file"):
        import pyarrow.parquet

        table = pyarrow.parquet.ParquetFile(io.BytesIO(contents)).read()
        frame = table.to_pandas(integer_object_nulls=True)
        frame = frame.reset_index(drop=not any(frame.index.names))
    for place, (_, column) in enumerate(list(frame.items())):
        if column.dtype == object and pd.api.types.infer_dtype(column) == "integer":
            frame.isetitem(place, pd.array(column.tolist()))
    if frame.empty:
        raise ValueError("there are no rows.")
    sheet = Sheet(frame, [str(name).strip() for name in frame.columns], options)
    types = {field.name: field.type for field in table.schema if not pyarrow.types.is_null(field.type)}
    sheet.arrow_types = {column: types[name] for column, name in enumerate(frame.columns) if name in types}
    return sheet


def _from_idx(contents: bytes, options: Options) -> Sheet:
    if len(contents) < 4 or contents[2] not in IDX_TYPES or len(contents) < (start := 4 + 4 * contents[3]):
        raise ValueError("it is not text, nor an IDX file, nor any other kind of table.")
    shape, dtype = np.frombuffer(contents[4:start], ">u4").tolist(), np.dtype(IDX_TYPES[contents[2]])
    if (size := math.prod(shape) * dtype.itemsize) != len(contents) - start:
        raise ValueError(
            f"its IDX header promises {plural(size, 'byte')}, but what follows it has {len(contents) - start:,}."
        )
    values = np.frombuffer(contents, dtype, offset=start).reshape(shape)
    return _from_array(values.astype(dtype.newbyteorder("="), copy=False), options)
