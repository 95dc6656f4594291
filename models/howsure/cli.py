"""The howsure command: its options. The work is in commands.py, which loads only when a command runs."""

import inspect
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="How sure is this prediction? From a table to a checked Bayesian analysis.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)

_TABLE = "A CSV, TSV, Excel or Parquet file, or - for standard input."
_FIT = "A fit.nc written by classify or regress."


def _columns(text: str) -> Any:
    return Option(metavar="COL", help=f"{text} May be repeated.")


def _reading(
    sheet: Annotated[str | None, Option(help="The workbook's sheet, by name or number.")] = None,
    encoding: Annotated[str | None, Option(help="If not UTF-8, UTF-16 or Windows-1252.")] = None,
    delimiter: Annotated[str | None, Option(help="The character between cells.")] = None,
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.")] = None,
    missing: Annotated[list[str] | None, Option(metavar="WORD", help="A cell that means no value.")] = None,
    keep: Annotated[list[str] | None, Option(metavar="WORD", help="A word such as NA that is a real value.")] = None,
    keep_case: Annotated[bool, Option("--keep-case", help="Keep labels apart that differ in letter case.")] = False,
    header_line: Annotated[int | None, Option(help="The line with the column names.")] = None,
    skip_footer: Annotated[int | None, Option(help="Rows to leave out at the end.")] = None,
    pad_rows: Annotated[bool, Option("--pad-rows", help="Read a short row's last cells as empty.")] = False,
    rename_repeats: Annotated[bool, Option("--rename-repeats", help="Number repeated column names.")] = False,
) -> None:
    """Options of every command that reads a table."""


def _fitting(
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLE)],
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    out: Annotated[str | None, Option(metavar="DIR", help="The output folder. [default: reports/<table>]")] = None,
    ignore: Annotated[list[str] | None, _columns("Leave a column out.")] = None,
    categorical: Annotated[list[str] | None, _columns("Read a column as labels.")] = None,
    method: Annotated[str, Option(metavar="M", help="sample, nuts, map or mle.")] = "sample",
    prior: Annotated[
        list[str] | None, Option(metavar="NAME=PRIOR", help='Such as "noise=Gamma(alpha=2, beta=4)" or "noise=0.3".')
    ] = None,
    draws: Annotated[int, Option(help="Draws in each chain.")] = 1000,
    chains: Annotated[int, Option(help="Chains.")] = 4,
    tune: Annotated[int | None, Option(help="Tuning steps. [default: as needed]")] = None,
    cores: Annotated[int | None, Option(help="Cores to use. [default: all, up to 8]")] = None,
    target_accept: Annotated[float | None, Option(help="For NUTS. [default: raised as needed]")] = None,
    ci_prob: Annotated[float, Option(help="The probability of each interval.")] = 0.95,
    seed: Annotated[int, Option(help="The same seed gives the same numbers.")] = 0,
    no_report: Annotated[bool, Option("--no-report", help="Leave out the page and the costly checks.")] = False,
) -> None:
    """Options of both commands that fit."""


def _command(*shared: Callable[..., None]) -> Callable[[Callable[..., None]], None]:
    """Register the function of the same name in commands.py, with this function's options and the shared ones."""

    def register(declaration: Callable[..., None]) -> None:
        def run(**options: Any) -> None:
            from howsure import commands
            from howsure.errors import InputError

            reading = {
                name: value
                for name in inspect.signature(_reading).parameters
                if (value := options.pop(name)) is not None
            }
            try:
                status = getattr(commands, declaration.__name__)(reading=reading, **options)
            except BrokenPipeError:  # the reader, such as head, has seen enough
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
                status = 0
            except (InputError, OSError) as error:
                commands.say(f"Error: {error}")
                status = 2
            raise typer.Exit(status)

        sources = (*shared, declaration, _reading)
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for f in sources for p in inspect.signature(f).parameters.values()]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(declaration.__name__, help=declaration.__doc__)(run)

    return register


@_command(_fitting)
def classify(
    gaussian: Annotated[list[str] | None, _columns("Model a column as Normal.")] = None,
    count: Annotated[list[str] | None, _columns("Model a column as Poisson counts.")] = None,
    text: Annotated[list[str] | None, _columns("Model a column's words.")] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="How many cases each row stands for.")] = None,
    calibrate: Annotated[
        bool, Option("--calibrate", help="Weigh the features' evidence to mend overconfidence.")
    ] = False,
) -> None:
    """Fit Naive Bayes to a table, and write a report."""


@_command(_fitting)
def regress(
    kernel: Annotated[str, Option(help='Such as "matern52" or "rbf + rbf * periodic(period=1)".')] = "rbf",
    mean: Annotated[str, Option(help="zero, constant or linear.")] = "constant",
    known_noise: Annotated[str | None, Option(metavar="COL", help="Each row's known noise sd.")] = None,
    time_unit: Annotated[str, Option(help="Of dates' length scales and periods: year, month, ... second.")] = "year",
    approximation: Annotated[str, Option(help="auto, exact, hsgp or inducing.")] = "auto",
) -> None:
    """Fit a Gaussian process to a table, and write a report."""


_Out = Annotated[str | None, Option(metavar="FILE", help="The CSV file to write. [default: standard output]")]


@_command()
def predict(
    fit: Annotated[str, Argument(metavar="FIT", help=_FIT)],
    table: Annotated[str, Argument(metavar="TABLE", help=_TABLE)],
    out: _Out = None,
) -> None:
    """Predict a table's rows, with intervals, as CSV."""


@_command()
def suggest(
    fit: Annotated[str, Argument(metavar="FIT", help=_FIT)],
    n: Annotated[int, Option("-n", help="How many points.")] = 3,
    candidates: Annotated[
        str | None, Option(metavar="TABLE", help="Rows to choose from. [default: the inputs' range]")
    ] = None,
    out: _Out = None,
) -> None:
    """Say where a regression should be measured next, as CSV."""


def _show_version(asked: bool) -> None:
    if asked:
        from howsure import __version__

        print(f"howsure {__version__}")
        raise typer.Exit


@app.callback()
def _main(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    pass
