"""The howsure command: its options. The work is in commands.py and asking.py, which load only when a command runs."""

import gc
import os
import sys
from argparse import ArgumentParser, BooleanOptionalAction
from collections.abc import Sequence
from typing import Any

from howsure import __version__
from howsure.cli.terminal import say
from howsure.core.errors import InputError

_TABLE = "a CSV, TSV, Excel, Parquet or ARFF file, or - for standard input"
_FIT = "a fit.nc written by classify or regress"
_CSV = "the CSV file to write (default: standard output)"
_COLUMNS: dict[str, Any] = {"action": "append", "metavar": "COL", "default": []}
_WORDS: dict[str, Any] = {"action": "append", "metavar": "WORD", "default": []}


def _add_reading(parser: ArgumentParser) -> list[str]:
    """Returns the options' names, which are `read_table`'s."""
    add = parser.add_argument_group("reading the table").add_argument
    actions = [
        add("--sheet", help="the workbook's sheet, by name or number"),
        add("--encoding", help="if not UTF-8, UTF-16 or Windows-1252"),
        add("--delimiter", metavar="CHAR", help="the character between cells, or the word spaces"),
        add("--decimal", metavar="MARK", help="the decimal mark, . or ,"),
        add("--dayfirst", action="store_const", const=True, help="01/02/2024 is the first of February"),
        add("--monthfirst", action="store_const", const=False, dest="dayfirst", help="it is January the second"),
        add("--date-format", metavar="F", help="how dates are written, such as %%d%%b%%Y"),
        add("--missing", **_WORDS, help="a cell that means no value"),
        add("--keep", **_WORDS, help="a cell such as NA or 999 that is a real value"),
        add("--keep-case", action="store_true", help="keep labels apart that differ in letter case"),
        add("--header-line", type=int, metavar="N", help="the line with the column names"),
        add("--no-header", action="store_true", help="the first row is data; columns are named 1, 2 and so on"),
        add("--skip-footer", type=int, metavar="N", help="rows to leave out at the end"),
        add("--pad-rows", action="store_true", help="read a short row's last cells as empty"),
        add("--rename-repeats", action="store_true", help="number repeated column names"),
    ]
    return list(dict.fromkeys(action.dest for action in actions))


def _add_fitting(parser: ArgumentParser) -> Any:
    """Returns the function that adds an option of the model."""
    add = parser.add_argument
    add("table", metavar="TABLE", help=_TABLE)
    add("--target", required=True, metavar="COL", help="the column to predict")
    add("--out", metavar="DIR", help="the output folder (default: reports/<table>)")
    add("--no-report", action="store_true", help="leave out the page and the contrast; the verdict is the same")
    add_to_model = parser.add_argument_group("the model (COL and --prior may be repeated)").add_argument
    add_to_model("--ignore", **_COLUMNS, help="leave a column out")
    add_to_model("--categorical", **_COLUMNS, help="read a column as labels")
    add_to_model(
        "--group", metavar="COL", help="which rows belong together, such as a subject or one of several series"
    )
    add_to_model(
        "--prior",
        action="append",
        metavar="NAME=PRIOR",
        default=[],
        help='"variance=Gamma(alpha=2, beta=4)", "noise=0.3"',
    )
    add = parser.add_argument_group("fitting").add_argument
    add("--method", default="sample", metavar="M", help="sample (default), nuts, map or mle")
    add("--draws", type=int, metavar="N", help="draws in each chain (default: up to 1000)")
    add("--chains", type=int, default=4, metavar="N", help="chains (default: 4)")
    add("--tune", type=int, metavar="N", help="tuning steps (default: as needed)")
    add("--cores", type=int, metavar="N", help="cores to use (default: all, up to 8)")
    add("--target-accept", type=float, metavar="P", help="for NUTS (default: raised as needed)")
    add("--ci-prob", type=float, default=0.95, metavar="P", help="each interval's probability (default: 0.95)")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same numbers (default: 0)")
    return add_to_model


def _parser() -> ArgumentParser:
    parser = ArgumentParser("howsure", description="How sure is this prediction? From a table to a Bayesian analysis.")
    parser.add_argument("--version", action="version", version=f"howsure {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, title="commands")

    def command(name: str, operands: str, text: str) -> ArgumentParser:
        usage = f"howsure {name} {operands} [options]"
        return commands.add_parser(name, help=text, description=text, usage=usage, allow_abbrev=False)

    add = _add_fitting(command("classify", "TABLE --target COL", "fit Naive Bayes to a table, and write a report"))
    add("--gaussian", **_COLUMNS, help="model a column as Normal")
    add("--count", **_COLUMNS, help="model a column as Poisson counts")
    add("--text", **_COLUMNS, help="model a column's words")
    add("--weight", metavar="COL", help="how many cases each row stands for")
    add("--number", **_COLUMNS, help="use a column as a number, and let the fit choose its shape")
    add("--calibrate", action=BooleanOptionalAction, default="auto", help="weigh the evidence, to mend overconfidence")
    add("--dependence", action=BooleanOptionalAction, default="auto", help="model how columns depend on each other")
    add("--textbook", action="store_true", help="choose nothing: whatever is not stated is textbook Naive Bayes")

    add = _add_fitting(
        command("regress", "TABLE --target COL", "fit a Gaussian process to a table, and write a report")
    )
    add("--kernel", default="auto", help='such as matern52 or "rbf + rbf * periodic(period=1)" (default: chosen)')
    add("--transform", default="auto", metavar="T", help="of the target: none, log, box-cox or logit (default: chosen)")
    add("--observation", default="auto", metavar="O", help="normal, student or count (default: chosen)")
    add("--bounds", type=float, nargs=2, metavar=("LOW", "HIGH"), help="what the target cannot pass, such as 0 100")
    add("--varying-noise", action=BooleanOptionalAction, default="auto", help="let the noise change with the inputs")
    add("--log-inputs", nargs="*", default="auto", metavar="COL", help="put these inputs, or none, on a log scale")
    add("--fill-gaps", action=BooleanOptionalAction, default="auto", help="use and predict rows with an empty input")
    add("--textbook", action="store_true", help="choose nothing: whatever is not stated is the textbook GP's")
    add("--number", **_COLUMNS, help="read a column as numbers, though it looks like dates or codes")
    add("--mean", default="constant", help="zero, constant (default) or linear")
    add("--known-noise", metavar="COL", help="each row's known noise sd")
    add(
        "--time-unit", default="year", metavar="UNIT", help="of dates' length scales: year (default), month, ... second"
    )
    add("--approximation", default="auto", metavar="A", help="auto (default), exact, hsgp or inducing")

    def asking(name: str, operands: str, text: str) -> ArgumentParser:
        each = command(name, f"FIT {operands}".strip(), f"{text}, as CSV")
        each.add_argument("fit", metavar="FIT", help=_FIT)
        each.add_argument("--out", metavar="FILE", help=_CSV)
        each.add_argument(
            "--method", metavar="M", help="answer by sample, map or mle, or by all three (default: the fit's)"
        )
        return each

    predict = asking("predict", "(TABLE | --ahead N)", "predict rows or a series' next steps, with intervals")
    rows = predict.add_mutually_exclusive_group(required=True)
    rows.add_argument("table", nargs="?", metavar="TABLE", help=_TABLE)
    rows.add_argument("--ahead", type=int, metavar="N", help="forecast this many steps of the series' own calendar")
    predict.add_argument("--above", type=float, metavar="X", help="add the chance that a new observation exceeds X")
    predict.add_argument("--below", type=float, metavar="X", help="add the chance that it is less than X")
    predict.add_argument(
        "--cost", action="append", default=[], metavar="CLASS=C", help="the cost of missing a class; adds decisions"
    )

    suggest = asking("suggest", "", "say where a regression should be measured next")
    suggest.add_argument("-n", type=int, default=3, help="how many points (default: 3)")
    suggest.add_argument("--candidates", metavar="TABLE", help="rows to choose from (default: the inputs' range)")
    suggest.add_argument("--aim", default="curve", help="learn the whole curve (default), or find its max or min")

    effects = asking("effects", "", "say how much each input matters")
    effects.add_argument(
        "--interactions", action="store_true", help="say instead how inputs change each other's effects"
    )
    slopes = asking("slopes", "[TABLE]", "give the rise per unit of each input")
    slopes.add_argument("table", nargs="?", metavar="TABLE", help="the rows to take it at (default: its average)")
    difference = asking("difference", "TABLE", "give a table's first row less its second")
    difference.add_argument("table", metavar="TABLE", help=_TABLE)
    for each in (effects, slopes, difference):
        each.add_argument("--of", metavar="CLASS", help="the class whose probability is meant")
    optimum = asking("optimum", "", "say where a regression's curve is highest")
    optimum.add_argument("--aim", default="max", help="max (default) or min")

    for each in commands.choices.values():
        if each not in (effects, optimum):
            each.set_defaults(reading=_add_reading(each))

    compare = command("compare", "FIT FIT ...", "rank fits of the same rows by their held-out scores, as CSV")
    compare.add_argument("fits", nargs="+", metavar="FIT", help=f"{_FIT}, or its folder")
    compare.add_argument("--out", metavar="FILE", help=_CSV)

    diagnose = command("diagnose", "TRACE", "check the draws of any PyMC or ArviZ model, and write a report")
    diagnose.add_argument("trace", metavar="TRACE", help="a NetCDF file written by idata.to_netcdf")
    diagnose.add_argument("--out", metavar="DIR", help="the output folder (default: reports/<trace>)")
    return parser


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    options = vars(_parser().parse_args(arguments or ["--help"]))
    if "reading" in options:
        options["reading"] = {name: options.pop(name) for name in options["reading"]}
    try:
        from howsure.cli import asking, commands

        name = options.pop("command")
        return getattr(commands if hasattr(commands, name) else asking, name)(**options)
    except BrokenPipeError:  # the reader, such as head, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        say(f"Error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130


def main() -> None:
    # Importing the scientific stack makes many objects and no garbage. Collecting it, then and at exit, is wasted time.
    gc.set_threshold(200_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
