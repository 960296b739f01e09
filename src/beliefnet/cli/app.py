"""The commands. They import the library only when they run, so that --help answers at once."""

import atexit
import copy
import functools
import gc
import inspect
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from beliefnet.cli import options
from beliefnet.cli.options import AsJson, Data, Device, Model, Output, Seed

if TYPE_CHECKING:
    from beliefnet.cli.using import Job

app = typer.Typer(
    help="Train, sample and score Helmholtz machines, restricted Boltzmann machines and deep belief networks.",
    epilog="Example: beliefnet fit votes.csv --target party -o model; beliefnet predict model new.csv",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Command = Callable[..., None]
ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
EXTRAS = {"pyarrow": "parquet", "matplotlib": "plots", "jinja2": "plots", "logomaker": "plots"}


def _job(
    model: Model,
    data: Data,
    reading: dict[str, Any],
    output: Output = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> "Job":
    from beliefnet.cli.using import Job

    return Job(model, data, reading, device, output, as_json)


SHARED: dict[str, Callable[..., Any]] = {
    "reading": options.reading,
    "request": options.Request,
    "columns": options.Columns,
    "checking": options.Checking,
    "job": _job,
}


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """List a function's parameters, with those of the function that makes a `SHARED` one in its place."""
    listed = inspect.signature(function).parameters.items()
    return [x for name, given in listed for x in (_parameters(SHARED[name]) if name in SHARED else [given])]


def _call(function: Callable[..., Any], given: dict[str, Any]) -> Any:
    names = inspect.signature(function).parameters
    return function(**{name: _call(SHARED[name], given) if name in SHARED else given[name] for name in names})


def command(example: str) -> Callable[[Command], Command]:
    """Register a command. An argument that is named in `SHARED` stands for the options that make one."""

    def register(function: Command) -> Command:
        run: Any = functools.wraps(function)(lambda **given: _call(function, given))
        run.__signature__ = inspect.Signature([x.replace(kind=x.KEYWORD_ONLY) for x in _parameters(function)])
        run.__annotations__ = {x.name: x.annotation for x in _parameters(function)}
        app.command(epilog=f"Example: beliefnet {example}")(run)
        return function

    return register


@command("fit votes.csv --target party --drop remarks -o model.safetensors")
def fit(
    data: Data,
    reading: dict[str, Any],
    output: Annotated[Path, Option("--output", "-o", help="Where to save the model.")],
    request: options.Request,
    columns: options.Columns,
    validation: Annotated[Path | None, Option(metavar="FILE", help="Rows for the model's own choices.")] = None,
    checkpoint: Annotated[Path | None, Option(metavar="FILE", help="Keep the progress in this file.")] = None,
    resume: Annotated[bool, Option("--resume", help="Go on from the checkpoint, if there is one yet.")] = False,
    as_json: AsJson = False,
) -> None:
    """Train a model and save it."""
    from beliefnet.cli import fitting

    fitting.fit(data, reading, columns, request, validation, checkpoint, resume, output, as_json)


@command("score model.safetensors splits.npz --array test --json")
def score(
    job: "Job",
    target: Annotated[
        list[str] | None, options.column("The right answers, if they lie elsewhere than in training.")
    ] = None,
    weights: options.Weights = None,
    identity: Annotated[float | None, options.about_alignments("Weigh sequences as fit does, such as at 0.8.")] = None,
) -> None:
    """Give the mean log-likelihood in nats and how far to trust it, or how well a predictor does; -o, for each row."""
    from beliefnet.cli import using

    using.score(job, target or [], weights, identity)


@command("predict model.safetensors new.xlsx --probabilities -o predictions.xlsx")
def predict(
    job: "Job",
    probabilities: Annotated[bool, Option("--probabilities", "--proba", help="Add each label's probability.")] = False,
    interval: Annotated[float | None, Option(metavar="SHARE", help="Add an interval that covers such as 0.9.")] = None,
) -> None:
    """Predict the target of each row."""
    from beliefnet.cli import using

    using.predict(job, probabilities, interval)


@command("impute model.safetensors votes.csv -o filled.csv")
def impute(
    job: "Job",
    draws: Annotated[int | None, Option(min=1, metavar="N", help="So many random fillings, not the best.")] = None,
    seed: Seed = None,
) -> None:
    """Fill the missing cells."""
    from beliefnet.cli import using

    using.impute(job, draws, seed)


@command("surprise model.safetensors readings.csv -o surprises.csv")
def surprise(job: "Job") -> None:
    """Say how odd each cell is, given the rest of its row, in nats."""
    from beliefnet.cli import using

    using.surprise(job)


@command("flag detector.safetensors readings.csv -o flags.csv")
def flag(job: "Job") -> None:
    """Say which rows are outliers, and which cell of each is most to blame. Fit with --model outliers."""
    from beliefnet.cli import using

    using.flag(job)


@command("transform model.safetensors images.npy --layer 1 -o features.npy")
def transform(
    job: "Job",
    layer: Annotated[int | None, Option(metavar="N", help="Which hidden layer, from 1; else the top one.")] = None,
) -> None:
    """Give the probabilities of the hidden units for each row."""
    from beliefnet.cli import using

    using.transform(job, layer)


@command("sample model.safetensors -n 100 --given party=democrat -o new.csv")
def sample(
    model: Model,
    n_rows: Annotated[int, Option("--rows", "-n", min=1, metavar="N", help="How many rows.")] = 10,
    output: Output = None,
    given: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE",
            help="A value, or a range LOW..HIGH. Repeat it for more columns, or to allow more values.",
        ),
    ] = None,
    no_gaps: Annotated[
        bool, Option("--no-gaps", help="Give complete rows, though the data had missing cells.")
    ] = False,
    seed: Seed = None,
    temperature: Annotated[float, Option(metavar="T", help="Below 1, likelier rows; above, more varied.")] = 1.0,
    means: Annotated[bool, Option("--means", help="Give each draw's means.")] = False,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Draw new rows from a model."""
    from beliefnet.cli import using

    using.sample(
        using.Job(model, None, {}, device, output, as_json), n_rows, given or [], seed, means, not no_gaps, temperature
    )


@command("contacts model.safetensors family.a2m -o contacts.csv --picture contacts.png")
def contacts(
    job: "Job",
    separation: Annotated[int, Option(min=1, metavar="N", help="Leave out pairs that are fewer sites apart.")] = 5,
    picture: options.Picture = None,
) -> None:
    """List the pairs of an alignment's sites, the likeliest contacts first."""
    from beliefnet.cli import alignments

    alignments.contacts(job, separation, picture)


@command("mutations model.safetensors family.a2m -o mutations.csv --picture mutations.png")
def mutations(
    job: "Job",
    sequence: Annotated[str | None, Option(metavar="NAME", help="Which one to mutate; else the first.")] = None,
    picture: options.Picture = None,
) -> None:
    """Give the change in log-likelihood, in nats, for every substitution in a sequence."""
    from beliefnet.cli import alignments

    alignments.mutations(job, sequence, picture)


@command("logos model.safetensors -n 6 -o logos.png")
def logos(
    model: Model,
    output: Annotated[Path, Option("--output", "-o", help="A .png, .svg or .pdf file.")],
    n_units: Annotated[int, Option("--units", "-n", min=1, max=100, metavar="N", help="How many units.")] = 6,
) -> None:
    """Draw the strongest hidden units of a model of an alignment as sequence logos."""
    from beliefnet.cli import alignments, using

    alignments.logos(using.Job(model, None, {}, output=output), n_units)


@command("compress model.safetensors rows.csv -o rows.bits")
def compress(
    model: Model,
    data: Data,
    reading: dict[str, Any],
    output: Annotated[Path, Option("--output", "-o", help="Where to write the bytes; - is standard output.")],
    particles: Annotated[int | None, Option(min=1, metavar="N", help="More are slower, and pack tighter.")] = None,
    drop: Annotated[list[str] | None, options.column("One that is none of the model's, and may be lost.")] = None,
) -> None:
    """Compress a table's cells without loss, under a Helmholtz machine."""
    from beliefnet.cli import using

    using.compress(using.Job(model, data, reading, output=output), particles, drop or [])


@command("decompress model.safetensors rows.bits -o rows.csv")
def decompress(
    model: Model,
    data: Annotated[Path, Argument(metavar="FILE", help="What compress wrote; - is standard input.")],
    output: Output = None,
    as_json: AsJson = False,
) -> None:
    """Restore a table, with the model that compressed it."""
    from beliefnet.cli import using

    using.decompress(using.Job(model, data, {}, output=output, as_json=as_json))


@command("report model.safetensors new.csv --training old.csv -o report.html")
def report(
    model: Model,
    reading: dict[str, Any],
    checking: options.Checking,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="Rows that the model has not seen.")] = None,
    output: Annotated[Path | None, Option("--output", "-o", help="The page to write.")] = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Check whether a model can be used, and write one HTML page of the findings, with pictures."""
    from beliefnet.cli import reporting, using

    reporting.report(using.Job(model, data, reading, device, output, as_json), checking)


@command("explore --port 2718")
def explore(
    port: Annotated[int | None, Option(min=1, max=65535, metavar="N", help="By default, a free one.")] = None,
    headless: Annotated[bool, Option("--headless", "--no-browser", help="Open no browser.")] = False,
) -> None:
    """Open an app that shows how these networks work. Only this machine can reach it."""
    from beliefnet.explorer.serving import serve

    serve(port, headless=headless)


@command("info model.safetensors --json")
def info(model: Model, as_json: AsJson = False) -> None:
    """Describe a saved model."""
    import beliefnet
    from beliefnet.cli import facts

    facts.show(facts.of_model(beliefnet.load(model)), as_json)


@command("demo -o samples.png")
def demo(
    output: Annotated[Path, Option("--output", "-o", help="Where to save the picture.")] = Path("beliefnet-demo.png"),
) -> None:
    """Train all three models on small digits, compare them and draw their samples."""
    from beliefnet.cli.demo import run
    from beliefnet.cli.output import check_output

    check_output(output)
    run(output)


def _stop(number: int, frame: Any) -> None:
    """By an exception, so that a half-written file is cleared away."""
    print(f"\nStopped by {signal.Signals(number).name}.", file=sys.stderr)
    sys.exit(128 + number)


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would list its objects as leaks
        gc.freeze()


def _one_line(message: object) -> str:
    return " ".join(str(message).split("\n")).strip()


def app_for(words: list[str]) -> typer.Typer:
    """With only the command that is named, if any is: Typer builds the options of all that it has."""
    if not (named := [x for x in app.registered_commands if x.callback and [x.callback.__name__] == words[:1]]):
        return app
    alone = copy.copy(app)
    alone.registered_commands = named
    alone.callback()(lambda: None)  # which keeps a lone command under its name
    return alone


def main() -> None:
    # Searching the libraries' objects for cycles, as they are imported and at the exit, takes a quarter of a start.
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(_skip_last_collection)
    show_once = functools.cache(lambda text: print(f"warning: {text}", file=sys.stderr))
    earlier = {number: signal.signal(number, _stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        with warnings.catch_warnings(action="default", category=UserWarning):
            # The reader has counted those in the whole file, where the model would in each block of rows.
            warnings.filterwarnings("ignore", "Column .* but the model's labels are")
            warnings.showwarning = lambda message, *_, **__: show_once(_one_line(message))
            app_for(sys.argv[1:])(prog_name="beliefnet")
    except ModuleNotFoundError as error:
        if (package := str(error.name).split(".")[0]) not in EXTRAS:
            raise
        sys.exit(f'error: This needs {package}. Install beliefnet with its "{EXTRAS[package]}" extra.')
    except (ValueError, OSError, MemoryError) as error:
        sys.exit(f"error: {_one_line(error) or 'There is not enough memory.'}")
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
