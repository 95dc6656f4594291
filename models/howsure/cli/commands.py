"""What each command does. Each returns its exit status."""

import os
import re
import shlex
import sys
import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TextIO

import pandas as pd

import howsure
from howsure.core.errors import InputError
from howsure.core.parallel import progress
from howsure.storage.files import write_files
from howsure.storage.netcdf import load
from howsure.tables.reader import read_batches, read_table, reading_of

type Options = dict[str, Any]
_OUTPUTS = ("report.html", "summary.json", "fit.nc")


def say(text: str, stream: TextIO | None = None) -> None:
    """Print users' text without letting it steer the terminal or trip its encoding."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text).encode(encoding, "replace").decode(encoding), file=stream)


def classify(
    reading: Options,
    gaussian: list[str],
    count: list[str],
    text: list[str],
    weight: str | None,
    calibrate: bool,
    **shared: Any,
) -> int:
    features: dict[str, str] = {}
    for kind, names in {
        "categorical": shared.pop("categorical"),
        "gaussian": gaussian,
        "count": count,
        "text": text,
    }.items():
        for name in names:
            if features.setdefault(name, kind) != kind:
                raise InputError(f"Column {name!r} cannot be both {features[name]} and {kind}.")
    features.pop(shared["target"], None)
    kinds = {name: {"categorical": "label", "text": "text"}.get(kind, "number") for name, kind in features.items()}
    kinds |= {shared["target"]: "label"} | ({weight: "number"} if weight else {})

    def fit(source: str, target: str, ignore: list[str], settings: Options) -> Any:
        batches = read_batches(source, kinds=kinds, ignore=ignore, **reading)
        result = howsure.NaiveBayes(features, calibrate, **settings).fit_batches(batches, target, weight)
        labels = pd.Series(result.state_.classes)
        if len(labels) > 20 and (
            labels.str.fullmatch(r"-?\d*[.,]\d+").mean() > 0.5 or 2 * len(labels) > result.state_.tally.weights.sum()
        ):
            raise InputError(
                f"The target {target!r} has {len(labels)} different values. For a measurement, use howsure regress."
            )
        return result

    return _analyse(fit, **shared)


def regress(
    reading: Options, kernel: str, mean: str, known_noise: str | None, time_unit: str, approximation: str, **shared: Any
) -> int:
    categorical = shared.pop("categorical")

    def fit(source: str, target: str, ignore: list[str], settings: Options) -> Any:
        model = howsure.GaussianProcess(
            kernel,
            mean,
            approximation,
            known_noise=known_noise,
            categorical=categorical,
            time_unit=time_unit,
            **settings,
        )
        return model.fit(
            read_table(source, kinds=dict.fromkeys(categorical, "label"), ignore=ignore, **reading), target
        )

    return _analyse(fit, **shared)


def _analyse(
    make_fit: Callable[[str, str, list[str], Options], Any],
    table: str,
    target: str,
    out: str | None,
    ignore: list[str],
    prior: list[str],
    seed: int,
    no_report: bool,
    **settings: Any,
) -> int:
    from sklearn.exceptions import ConvergenceWarning

    folder = Path(out or Path("reports", "stdin" if table == "-" else Path(table).stem))
    for name in _OUTPUTS:
        _require_writable(folder / name, [table])
    priors = dict(map(_parse_prior, prior)) or None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the summary says it
        fit = make_fit(table, target, ignore, settings | {"priors": priors, "random_state": seed})
        for note in fit.table_.reading["notes"][:8]:
            say(note)
        report = howsure.report(fit, full=not no_report, command=shlex.join(["howsure", *sys.argv[1:]]))
    with progress("Writing", None):
        report.save(folder, page=not no_report)
    say(_summary(report), sys.stdout)
    say(f"\nWrote {', '.join(str(folder / name) for name in _OUTPUTS[no_report:])}", sys.stdout)
    if no_report and (folder / _OUTPUTS[0]).exists():
        say(f"{folder / _OUTPUTS[0]} is from an earlier run, and does not describe this fit.")
    return 3 if fit.convergence_.verdict == "fail" else 0


def _parse_prior(text: str) -> tuple[str, Any]:
    found = re.fullmatch(r"\s*(\w+(?:\[.*?\])?)\s*=(.+)", text, re.DOTALL)
    if not found:
        raise InputError(f'Cannot read --prior {text!r}. Write NAME=PRIOR, such as "noise=Gamma(alpha=2, beta=4)".')
    return found[1], howsure.Prior.parse(found[2])


def _summary(report: Any) -> str:
    said = [
        f
        for f in report.findings
        if f.verdict in ("warn", "fail") or f.name in ("columns left out", "convergence", "approximation")
    ]
    said += [
        f
        for f in report.findings
        if f.name in ("held-out performance", "contrast") and all(f is not other for other in said)
    ]
    lines = [f"{report.lead} Verdict: {report.verdict}."]
    lines += [report["data"].text.partition("\n")[0]] * (report["data"].verdict == "info")
    lines += [f"[{f.verdict}] {f.name}: {f.text.partition(chr(10))[0]} {f.advice}" for f in said]
    return "\n".join(textwrap.fill(line, 100, subsequent_indent="    ", break_on_hyphens=False) for line in lines)


def _require_writable(path: Path, inputs: list[str | None]) -> None:
    """Refuse before the work starts, so that none is lost."""
    for source in inputs:
        if source and os.path.isfile(source) and path.exists() and path.samefile(source):
            raise InputError(f"{path} is an input of this command. Choose another --out.")
    nearest = next(parent for parent in path.absolute().parents if parent.exists())
    if path.is_dir() or not nearest.is_dir() or not (path.exists() or os.access(nearest, os.W_OK)):
        raise InputError(
            f"Cannot write {path}: {path if path.is_dir() else nearest} is in the way or "
            "read-only. Choose another --out."
        )


def predict(reading: Options, fit: str, table: str, out: str | None) -> int:
    model = load(fit)

    def tables() -> Iterator[pd.DataFrame]:
        with progress("Predicting", None, out is not None):
            for batch in read_batches(table, like=model, **reading):
                yield model.predict_table(batch)
        for note in reading_of(batch)["notes"][:8]:
            say(note)

    return _write_csv(tables(), out, [fit, os.path.join(fit, "fit.nc"), table])


def suggest(reading: Options, fit: str, n: int, candidates: str | None, out: str | None) -> int:
    model = load(fit)
    if not hasattr(model, "suggest"):
        raise InputError(f"{fit} is a classifier. suggest needs a fit from howsure regress.")
    table = model.suggest(n, None if candidates is None else read_table(candidates, like=model, **reading))
    return _write_csv([table], out, [fit, os.path.join(fit, "fit.nc"), candidates])


def _as_text(cells: pd.Series) -> pd.Series:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    if cells.dtype.kind != "O":
        return cells
    text = cells.astype("str")
    risky = text.str.match(r"(?s)[=+\-@\t\r].") & ~text.str.fullmatch(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?|[-+]+")
    return text.mask(risky, "'" + text)


def _write_csv(tables: Iterable[pd.DataFrame], out: str | None, inputs: list[str | None]) -> int:
    def pieces() -> Iterator[bytes]:
        for number, table in enumerate(tables):
            safe = pd.concat([_as_text(column) for _, column in table.items()], axis=1)
            header = False if number else list(_as_text(table.columns.to_series()))
            yield safe.to_csv(index=False, header=header, lineterminator="\n").encode()

    if out in (None, "-"):
        sys.stdout.buffer.writelines(pieces())
        sys.stdout.buffer.flush()
    else:
        _require_writable(Path(str(out)), inputs)
        write_files({out: pieces()})
    return 0
