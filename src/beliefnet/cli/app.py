"""The commands. They import the library only when they run, so that --help answers at once."""

import json
import secrets
import sys
from dataclasses import asdict
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import beliefnet

app = typer.Typer(
    help="Train, sample and score Helmholtz machines, restricted Boltzmann machines and deep belief networks.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


class Kind(StrEnum):
    RBM = "rbm"
    DBN = "dbn"
    HELMHOLTZ = "helmholtz"


Data = Annotated[Path, Argument(metavar="DATA", help="Numbers in .npy or .npz, or bits in CSV.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="A file that fit wrote.")]
ArrayName = Annotated[str | None, Option("--array", metavar="NAME", help="Which array of an .npz file.")]
Seed = Annotated[int | None, Option(min=0, max=2**32 - 1, metavar="N", help="Makes the result repeatable.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON, for scripts.")]


@app.command(epilog="Example: beliefnet fit rows.csv --model dbn --hidden 500,2000 -o model.safetensors")
def fit(
    data: Data,
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    model: Annotated[Kind, Option(case_sensitive=False, help="Which model.")] = Kind.RBM,
    hidden: Annotated[str | None, Option(metavar="N,N", help="Units in each hidden layer, lowest first.")] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="Passes over the data; chosen from its size.")] = None,
    seed: Seed = None,
    array: ArrayName = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any argument of the estimator. May be repeated.")
    ] = None,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Train a model and save it."""
    from beliefnet.tables.files import read_table

    _check_output(output, data)
    estimator = {Kind.RBM: beliefnet.RBM, Kind.DBN: beliefnet.DBN, Kind.HELMHOLTZ: beliefnet.HelmholtzMachine}[model]()
    chosen = {"random_state": seed, "verbose": int(not quiet), "n_iter": "auto" if epochs is None else epochs}
    if hidden is not None:
        chosen |= _sizes(model, hidden)
    estimator.set_params(**chosen | dict(map(_setting, settings or [])))
    table = read_table(data, array)
    if not quiet:
        print(f"Read {table.shape[0]:,} rows of {table.shape[1]:,} columns from {data}.", file=sys.stderr)
    estimator.fit(table).set_params(verbose=0).save(output)


@app.command(epilog="Example: beliefnet sample model.safetensors -n 100 -o new.csv")
def sample(
    model: Model,
    n_rows: Annotated[int, Option("--rows", "-n", min=1, metavar="N", help="How many rows.")] = 10,
    output: Annotated[Path | None, Option("--output", "-o", help="A .csv, .npy or .npz file; else CSV here.")] = None,
    seed: Seed = None,
    means: Annotated[bool, Option("--means", help="Give each draw's means.")] = False,
) -> None:
    """Draw new rows from a model."""
    _check_output(output, model)
    seed = secrets.randbits(32) if seed is None else seed
    _write(output, _load(model).sample(n_rows, random_state=seed, means=means))


@app.command(epilog="Example: beliefnet score model.safetensors splits.npz --array test --json")
def score(
    model: Model,
    data: Data,
    array: ArrayName = None,
    output: Annotated[Path | None, Option("--output", "-o", help="Also write each row's score to a file.")] = None,
    as_json: AsJson = False,
) -> None:
    """Give the mean log-likelihood of rows in nats, and say how far to trust it."""
    import pandas as pd

    from beliefnet.tables.files import match_columns, read_table

    _check_output(output, model, data)
    estimator = _load(model)
    table = match_columns(read_table(data, array), getattr(estimator, "feature_names_in_", None))
    evaluation = estimator.evaluate(table)
    if output:
        _write(output, pd.DataFrame({"log_likelihood": estimator.score_samples(table)}))
    print(json.dumps(asdict(evaluation)) if as_json else evaluation)


@app.command()
def info(model: Model, as_json: AsJson = False) -> None:
    """Describe a saved model."""
    estimator = _load(model)
    facts = {
        "model": type(estimator).__name__,
        "layers": [len(bias) for bias in estimator.biases_],
        "weights": sum(matrix.size for matrix in estimator.weights_),
        "columns": list(getattr(estimator, "feature_names_in_", [])) or None,
        "training_rows": estimator.n_samples_seen_,
        "epochs": {record["stage"]: record["epoch"] for record in estimator.history_},
        "training_seconds": round(sum(record["seconds"] for record in estimator.history_), 1),
        "settings": estimator.get_params(),
    }
    if as_json:
        print(json.dumps(facts, default=lambda array: array.tolist()))
    else:
        print("\n".join(f"{name.replace('_', ' '):18}{_in_words(fact)}" for name, fact in facts.items() if fact))


@app.command()
def demo(
    output: Annotated[Path, Option("--output", "-o", help="Where to save the picture.")] = Path("beliefnet-demo.png"),
) -> None:
    """Train all three models on small digits, compare them and draw their samples."""
    from beliefnet.cli.demo import run

    _check_output(output)
    run(output)


def _load(path: Path) -> Any:
    model = beliefnet.load(path)
    if not hasattr(model, "evaluate"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which only Python can use: call beliefnet.load.")
    return model


def _sizes(model: Kind, hidden: str) -> dict[str, Any]:
    sizes = hidden.replace(",", " ").split()
    if not sizes or not all(size.isdecimal() and int(size) for size in sizes):
        raise ValueError(f"--hidden takes positive whole numbers, such as 500 or 500,2000, not {hidden!r}.")
    if model is not Kind.RBM:
        return {"hidden_layer_sizes": tuple(map(int, sizes))}
    if len(sizes) > 1:
        raise ValueError(f"An RBM has one hidden layer, but --hidden lists {len(sizes)}. Add --model dbn.")
    return {"n_components": int(sizes[0])}


def _setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"--set takes NAME=VALUE, such as n_particles=25, not {text!r}.")
    try:
        return name, json.loads(value.lower().replace("none", "null"))
    except json.JSONDecodeError:
        try:
            return name, float(value)  # such as .01, which JSON refuses
        except ValueError:
            return name, value


def _in_words(fact: Any) -> str:
    if isinstance(fact, dict):
        return ", ".join(f"{name}={value}" for name, value in fact.items())
    return ", ".join(map(repr, fact)) if isinstance(fact, list) else str(fact)


def _check_output(output: Path | None, *inputs: Path) -> None:
    """Before the work, so that none is wasted."""
    from beliefnet.storage import is_stream, writable

    if output and not is_stream(output) and writable(output).exists() and any(map(output.samefile, inputs)):
        raise ValueError(f"{output} is also an input, and would be overwritten. Choose another output.")


def _write(output: Path | None, table: Any) -> None:
    from beliefnet.storage import replacing
    from beliefnet.tables.files import write_table

    if output is None:
        write_table(sys.stdout.buffer, table)
    else:
        with replacing(output) as file:
            write_table(file, table, output.suffix)


def main() -> None:
    try:
        app(prog_name="beliefnet")
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"error: {error}")
