"""The arguments and options of the commands. Nothing here imports the library."""

# Typer takes lists, and nothing changes their defaults.
# ruff: noqa: RUF012

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

ModelName = StrEnum("ModelName", "rbm dbn helmholtz classifier regressor generative joint outliers")
COLUMNS = "Columns, by name or by position from 0"
TWO_WEIGHTS = "--weights and --identity each give the rows their weights. Give one of them."

Data = Annotated[
    Path, Argument(metavar="DATA", help="Text, Excel, Parquet, NumPy, IDX or an alignment; - is standard input.")
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")]
Output = Annotated[
    Path | None, Option("--output", "-o", help="A .csv, .tsv, .xlsx, .parquet, .npy or .fasta file for the rows.")
]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Makes the result repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]
Device = Annotated[str, Option(metavar="NAME", help="cpu, cuda or cuda:1.")]


def _about_file(text: str, *names: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel="Reading the file")


def reading(
    part: Annotated[
        str | None, _about_file("Of an .npz file or a workbook.", "--array", "--sheet", metavar="NAME")
    ] = None,
    header: Annotated[bool | None, _about_file("Whether the table has names on top.", "--header/--no-header")] = None,
    separator: Annotated[str | None, _about_file("Between cells; also tab or space.", metavar="MARK")] = None,
    decimal: Annotated[str | None, _about_file("The decimal mark: . or ,", metavar="MARK")] = None,
    missing: Annotated[
        list[str] | None, _about_file("Another word for a missing value. May be repeated.", metavar="TEXT")
    ] = None,
    alphabet: Annotated[str | None, _about_file("Of an alignment: protein, dna or rna.", metavar="NAME")] = None,
) -> dict[str, Any]:
    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise ValueError(f"--separator takes one character, or tab or space, not {separator!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal takes . or , and not {decimal!r}.")
    return {
        "part": part,
        "header": header,
        "separator": separator,
        "decimal": decimal,
        "missing": missing or (),
        "alphabet": alphabet,
    }


def column(text: str, *names: str) -> Any:
    return Option(*names, metavar="COLUMN", help=text, rich_help_panel=COLUMNS)


def about_alignments(text: str) -> Any:
    return Option(metavar="SHARE", help=text, rich_help_panel="Alignments")


Weights = Annotated[str | None, column("How much each row counts.")]
Picture = Annotated[Path | None, Option(metavar="FILE", help="Also draw a map, as .png, .svg or .pdf.")]


class Request(NamedTuple):
    """The model that `fit` is asked for."""

    model: Annotated[
        ModelName | None,
        Option(case_sensitive=False, help="By default, the one that suits the table and any --target."),
    ] = None
    hidden: Annotated[str | None, Option(metavar="N,N", help="Units in each hidden layer, lowest first.")] = None
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data; else by its size.")] = None
    seed: Seed = None
    settings: Annotated[
        list[str], Option("--set", metavar="NAME=VALUE", help="Any argument of the estimator. May be repeated.")
    ] = []
    device: Device = "cpu"
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False


class Columns(NamedTuple):
    """The columns that the options of `fit` name."""

    target: Annotated[list[str], column("What to predict; or a file, or an array of the .npz.")] = []
    drop: Annotated[list[str], column("Leave it out.", "--drop", "--ignore")] = []
    keep: Annotated[list[str], column("Model it, although it looks like an identifier.")] = []
    labels: Annotated[list[str], column("Read it as labels, although it holds numbers.")] = []
    numbers: Annotated[list[str], column("Read it as numbers, although it looks like codes.")] = []
    weights: Weights = None
    groups: Annotated[str | None, column("Rows that belong together, and are held out together.")] = None
    no_groups: Annotated[
        bool,
        Option(
            "--no-groups", help="Take no groups from an identifier, or from similar sequences.", rich_help_panel=COLUMNS
        ),
    ] = False
    identity: Annotated[float | None, about_alignments("Sequences this alike count as one; by default 0.8.")] = None
    no_weights: Annotated[
        bool, Option("--no-weights", help="Let every sequence count the same.", rich_help_panel="Alignments")
    ] = False


class Checking(NamedTuple):
    """What `report` holds a model against, besides its DATA."""

    training: Annotated[
        Path | None, Option(metavar="FILE", help="The rows that it learned from, to show overfitting and copying.")
    ] = None
    training_part: Annotated[
        str | None,
        _about_file(
            "Where those lie, in that file or in DATA.", "--training-array", "--training-sheet", metavar="NAME"
        ),
    ] = None
    target: Annotated[list[str], column("The right answers, if they lie elsewhere than in training.")] = []
    training_target: Annotated[list[str], column("The same, for the training rows.")] = []
    weights: Weights = None
    max_rows: Annotated[int | None, Option(min=1, metavar="N", help="A longer table gives a random subset.")] = None
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Of the subsets and the samples.")] = 0
    shape: Annotated[str | None, Option(metavar="N,N", help="Height and width, if rows are pictures.")] = None
