"""Run the checks on a fit, in reading order, and answer the reader's first questions from them."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from howsure.core.draws import ROUTES
from howsure.core.errors import InputError
from howsure.core.finding import Finding, count
from howsure.core.parallel import progress
from howsure.fit import split_target
from howsure.reporting import contrast_checks as methods
from howsure.reporting import data_checks as data
from howsure.reporting import posterior_checks as sampling
from howsure.reporting.page import Report
from howsure.tables.frames import as_numbers, label_text

CONTRAST_ROWS = {"classifier": 20_000, "calibrated": 3000, "regressor": 500}

type Check = tuple[str, str, Callable[[], Finding | None]]  # section, name, the check


def _quick_checks(fit: Any) -> Iterator[Check]:
    yield "Data", "data", partial(data.as_read, fit)
    yield "Data", "columns left out", partial(data.columns_left_out, fit)
    yield "Convergence", "convergence", partial(sampling.convergence, fit)
    yield "Convergence", "point estimate", partial(sampling.point_estimate, fit)
    if not is_classifier(fit):
        from howsure.gp.checks import approximation

        yield "Convergence", "approximation", partial(approximation, fit)


def _all_checks(fit: Any, facts: dict[str, Any]) -> Iterator[Check]:
    from howsure.gp import checks as regression
    from howsure.naive_bayes import checks as classification
    from howsure.naive_bayes import independence
    from howsure.reporting.contrast import contrast_of

    classifies = is_classifier(fit)
    own: Any = classification if classifies else regression
    order = classification.by_evidence(fit) if classifies else []
    ordered = (fit, order) if classifies else (fit,)
    outcome: Any
    try:
        kind = "regressor" if not classifies else "calibrated" if fit.calibrate else "classifier"
        outcome = contrast_of(fit, most_rows=CONTRAST_ROWS[kind])
        facts["contrast"] = {name: getattr(outcome, name).to_dict("index") for name in ("scores", "differences")}
        beside = outcome.fits["full Bayes" if fit.settings_.is_point else "MAP"]
    except InputError as error:
        text = f"The model cannot be refitted on part of the rows: {error}"
        outcome, beside = Finding("contrast", "not applicable", text), None
    except Exception as error:
        outcome, beside = _broken("contrast", error), None

    quick = list(_quick_checks(fit))
    yield from quick[:2]
    yield "Model and priors", "model", partial(own.model, *ordered)
    yield "Model and priors", "prior predictive", partial(own.prior_predictive, *ordered)
    yield "Posterior", "prior against posterior", partial(sampling.prior_and_posterior, fit, order)
    yield "Posterior", "parameters", partial(sampling.parameters, fit, order)
    yield "Convergence", "convergence", partial(sampling.convergence_with_plots, fit)
    yield from quick[3:]
    yield "Predictions", "uncertainty", partial(own.predictions, fit, beside)
    if not classifies:
        yield "Predictions", "where to measure next", partial(regression.next_points, fit)
    yield "Held-out checks", "held-out performance", partial(own.performance, fit)
    yield "Held-out checks", "calibration", partial(own.calibration, fit)
    if classifies:
        yield "Assumptions", "independence", partial(independence.independence, fit, order)
        yield "Assumptions", "feature densities", partial(classification.feature_fit, fit, order)
    else:
        yield "Assumptions", "posterior predictive", partial(regression.posterior_predictive, fit)
        yield "Assumptions", "residuals", partial(regression.residuals, fit)
    yield "Prior sensitivity", "prior sensitivity", partial(sampling.power_scaling, fit, order)
    yield "Prior sensitivity", "sensitivity of predictions", partial(own.prediction_sensitivity, fit)
    section = "Full Bayes against point estimates"
    if isinstance(outcome, Finding):
        yield section, "contrast", lambda: outcome
        return
    yield section, "contrast", partial(methods.scores, outcome)
    yield section, "parameters side by side", partial(methods.parameters, outcome, order)
    yield section, "predictions side by side", partial(methods.predictions, outcome)


def _broken(name: str, error: Exception) -> Finding:
    """One broken check must neither vanish nor cost the user the fit and the other checks."""
    text = f"This check could not run ({type(error).__name__}: {error})."
    return Finding(name, "warn", text, "Treat it as not passed.")


def _run(section: str, name: str, check: Callable[[], Finding | None]) -> Finding | None:
    try:
        finding = check()
    except Exception as error:
        finding = _broken(name, error)
    if finding is not None:
        finding.section = section
    return finding


def _is_training_table(fit: Any, X: Any, y: Any) -> bool:
    _, target = split_target(X, y)
    held = fit.training_rows()[1]
    if len(target) != fit.table_.rows_given or held.index.max() >= len(target):
        return len(target) == fit.table_.rows_given
    given = target.iloc[held.index]
    if is_classifier(fit):
        return sorted(map(label_text, given)) == sorted(map(label_text, held))
    return np.array_equal(np.sort(as_numbers(given)), np.sort(held))


def report(
    fit: Any, X: Any = None, y: Any = None, *, title: str | None = None, full: bool = True, command: str | None = None
) -> Report:
    """Check a fit and lay out the results. Save it with ``.save(folder)``, or display it in a notebook.

    The checks use the rows that the fit holds. If X and y are other rows than those, they are scored as well.
    Without `full`, only the quick findings are made.
    """
    fit._require_fit()
    table, summary = fit.table_, fit.summary()
    facts: dict[str, Any] = {
        "model": type(fit).__name__,
        "target": table.target,
        "method": fit.settings_.method,
        "sampler": fit.draws_.route,
        "ci_prob": fit.settings_.ci_prob,
        "rows_used": table.rows_used,
        "rows_left_out": table.rows_given - table.rows_used,
        "columns": table.kinds,
        "columns_left_out": table.left_out,
        "convergence": {"verdict": fit.convergence_.verdict} | fit.convergence_.figures,
        "priors": {} if fit.settings_.method == "mle" else fit.prior_table()["prior"].to_dict(),
        "parameters": dict(zip(summary.index, summary.to_dict("records"))),
        "reproduce": data.provenance(fit, command),
    }
    findings = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*point estimate has seen every row")  # the findings say so
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")  # between ArviZ and xarray
        checks = list(_all_checks(fit, facts) if full else _quick_checks(fit))
        if X is not None and y is not None and not _is_training_table(fit, X, y):
            checks.append(("Held-out checks", "other rows", partial(data.new_rows, fit, *split_target(X, y))))
        checks.append(("Reproduction", "reproduction", partial(data.reproduction, facts["reproduce"])))
        with progress("Checking the fit", len(checks), fit.settings_.progressbar and full) as advance:
            for check in checks:
                findings += [finding] if (finding := _run(*check)) else []
                advance(1)
    if loo := fit._cache.get("loo", fit._cache.get(f"loo {getattr(fit, 'calibrate', False)}")):
        facts["loo"] = {"elpd": loo.elpd, "se": loo.se, "held_out": loo.held_out} | loo.scores
    model = "Naive Bayes" if is_classifier(fit) else "Gaussian process"
    lead = (
        f"{model} on "
        f"{count(table.rows_used, 'row')}{f' of {name}' if (name := table.reading.get('file')) else ''}, "
        f"by {ROUTES[fit.draws_.route]}."
    )
    return Report(
        title or f"How sure is the prediction of {table.target}?", lead, _answers(findings, full), findings, facts, fit
    )


def _answers(findings: list[Finding], full: bool) -> dict[str, str]:
    first = {finding.name: finding.text.partition("\n\n")[0] for finding in findings}
    verdict = next(finding.verdict for finding in findings if finding.name == "convergence")
    problems = [finding for finding in findings if finding.verdict in ("warn", "fail")]
    others = [finding for finding in problems if finding.name != "convergence"]
    trust = {
        "pass": "The draws passed their convergence checks.",
        "warn": "The draws narrowly missed their convergence checks, so the intervals are rough.",
        "fail": "No. Sampling failed its convergence checks, so do not use these numbers.",
        "not applicable": "Nothing was sampled, so the fit shows no doubt about its own parameters.",
    }[verdict]
    if others:
        trust = "With care. " * (verdict != "fail") + f"{trust} {count(len(others), 'other check')} raised a warning."
        trust += "".join(f"\n{f.name.capitalize()}: {f.text.partition('. ')[0].rstrip('.')}." for f in others[:3])
    elif full and verdict == "pass":
        trust = f"Yes, as far as these checks can tell. {trust} No check of the model raised a warning."
    questions = {
        "How well does it predict?": "held-out performance",
        "How sure is it?": "uncertainty",
        "Did full Bayes matter?": "contrast",
    }
    steps = [f"{finding.name.capitalize()}: {finding.advice}" for finding in problems]
    return {
        "Can this fit be trusted?": trust,
        **{question: first[name].removeprefix(f"{question} ") for question, name in questions.items() if name in first},
        "What next?": "\n".join(steps) or "Predict new rows with: howsure predict fit.nc TABLE",
    }
