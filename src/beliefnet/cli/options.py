"""The arguments and options that several commands share. Nothing here imports the library."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

READING, COLUMNS = "Reading the file", "Columns, by name or by position from 0"


class ModelName(StrEnum):
    RBM = "rbm"
    DBN = "dbn"
    HELMHOLTZ = "helmholtz"
    CLASSIFIER = "classifier"
    REGRESSOR = "regressor"
    GENERATIVE = "generative"
    JOINT = "joint"


Data = Annotated[Path, Argument(metavar="DATA", help="Text, Excel, Parquet, NumPy, IDX or FASTA; - is standard input.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .tsv, .xlsx, .parquet, .npy or .fasta file; else CSV here.")
]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Makes the result repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:1.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]

Part = Annotated[
    str | None,
    Option("--array", "--sheet", metavar="NAME", help="Of an .npz file or a workbook.", rich_help_panel=READING),
]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the table has names on top.", rich_help_panel=READING)
]
Separator = Annotated[
    str | None, Option(metavar="MARK", help="Between cells; also tab or space.", rich_help_panel=READING)
]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,", rich_help_panel=READING)]
Missing = Annotated[
    list[str] | None,
    Option(metavar="TEXT", help="Another word for a missing value. May be repeated.", rich_help_panel=READING),
]
