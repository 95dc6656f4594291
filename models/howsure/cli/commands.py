"""The commands that write a report. Each returns its exit status."""

import re
import shlex
import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from sklearn.exceptions import ConvergenceWarning

import howsure
from howsure.cli.output import require_writable, summary
from howsure.cli.terminal import say
from howsure.core.errors import InputError
from howsure.core.parallel import progress
from howsure.fit import Fit
from howsure.reporting.trace import read_tree
from howsure.storage.fits import load
from howsure.tables.reader import read_batches, read_table

type Options = dict[str, Any]
_OUTPUTS = ("report.html", "summary.json", "fit.nc")
_GP_OPTIONS = (
    "kernel",
    "mean",
    "approximation",
    "textbook",
    "observation",
    "transform",
    "bounds",
    "varying_noise",
    "log_inputs",
    "fill_gaps",
    "known_noise",
    "categorical",
    "time_unit",
)


def classify(
    reading: Options,
    gaussian: list[str],
    count: list[str],
    text: list[str],
    weight: str | None,
    number: list[str],
    calibrate: bool | str,
    dependence: bool | str,
    textbook: bool,
    **shared: Any,
) -> int:
    features: dict[str, str] = {}
    for kind, names in {
        "categorical": shared.pop("categorical"),
        "gaussian": gaussian,
        "count": count,
        "text": text,
        "number": number,
    }.items():
        for name in names:
            if features.setdefault(name, kind) != kind:
                raise InputError(f"Column {name!r} cannot be both {features[name]} and {kind}.")
    features.pop(shared["target"], None)
    kinds = {name: {"categorical": "label", "text": "text"}.get(kind, "number") for name, kind in features.items()}
    kinds |= dict.fromkeys(filter(None, [shared["target"], shared["group"]]), "label") | (
        {weight: "number"} if weight else {}
    )

    def fit(source: str, target: str, ignore: list[str], settings: Options) -> Fit:
        batches = read_batches(source, kinds=kinds, ignore=ignore, **reading)
        model = howsure.NaiveBayes(features, calibrate, dependence=dependence, textbook=textbook, **settings)
        return model.fit_batches(batches, target, weight)

    return _analyse(fit, **shared)


def regress(reading: Options, number: list[str], **shared: Any) -> int:
    options = {name: shared.pop(name) for name in _GP_OPTIONS}
    kinds = dict.fromkeys(filter(None, [*options["categorical"], shared["group"]]), "label")
    kinds |= dict.fromkeys(number, "number")

    def fit(source: str, target: str, ignore: list[str], settings: Options) -> Fit:
        model = howsure.GaussianProcess(**options, **settings)
        return model.fit(read_table(source, kinds=kinds, ignore=ignore, **reading), target)

    return _analyse(fit, **shared)


def _analyse(
    make_fit: Callable[[str, str, list[str], Options], Fit],
    table: str,
    target: str,
    out: str | None,
    ignore: list[str],
    prior: list[str],
    seed: int,
    no_report: bool,
    **settings: Any,
) -> int:
    folder = Path(out or Path("reports", "stdin" if table == "-" else Path(table).stem))
    for name in _OUTPUTS:
        require_writable(folder / name, [table])
    priors = dict(map(_parse_prior, prior)) or None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the summary says it
        fit = make_fit(table, target, ignore, settings | {"priors": priors, "random_state": seed})
        for note in fit.table_.reading["notes"][:8]:
            say(note)
        report = howsure.report(fit, full=not no_report, command=_command())
    with progress("Writing", None):
        report.save(folder, page=not no_report)
    say(summary(report), sys.stdout)
    say(f"\nWrote {', '.join(str(folder / name) for name in (_OUTPUTS[1:] if no_report else _OUTPUTS))}", sys.stdout)
    if no_report and (folder / _OUTPUTS[0]).exists():
        say(f"{folder / _OUTPUTS[0]} is from an earlier run, and does not describe this fit.")
    return 3 if fit.convergence_.verdict == "fail" else 0


def _command() -> str:
    return shlex.join(["howsure", *sys.argv[1:]])


def diagnose(trace: str, out: str | None) -> int:
    folder = Path(out or Path("reports", Path(trace).stem))
    for name in _OUTPUTS[:2]:
        require_writable(folder / name, [trace])
    tree = read_tree(trace)
    report = howsure.report(load(trace) if "howsure_format" in tree.attrs else tree, command=_command())
    replace(report, fit=None).save(folder)
    say(summary(report), sys.stdout)
    say(f"\nWrote {', '.join(str(folder / name) for name in _OUTPUTS[:2])}", sys.stdout)
    return 3 if report["convergence"].verdict == "fail" else 0


def _parse_prior(text: str) -> tuple[str, Any]:
    found = re.fullmatch(r"\s*(\w+(?:\[.*?\])?)\s*=(.+)", text, re.DOTALL)
    if not found:
        raise InputError(f'Cannot read --prior {text!r}. Write NAME=PRIOR, such as "noise=Gamma(alpha=2, beta=4)".')
    return found[1], howsure.Prior.parse(found[2])
