"""Run the checks, in reading order, and answer the reader's first questions from them."""

import warnings
from collections.abc import Sequence
from typing import Any

from howsure.core.draws import ROUTES
from howsure.core.errors import InputError, listed
from howsure.core.finding import FOUND, Check, Finding, Picture, Section
from howsure.core.parallel import progress
from howsure.core.wording import count
from howsure.figures.style import finish
from howsure.fit import Fit, split_target
from howsure.inference.posterior import Posterior
from howsure.reporting import contrast_checks, data_checks, effect_checks, group_checks, posterior_checks, trace_checks
from howsure.reporting.other_rows import other_rows
from howsure.reporting.page import Report
from howsure.reporting.trace import Trace, is_tree

_OPENING_INCHES = 6.2, 4.4
_FINDINGS = ("forecast", "effects", "telling words")
_QUESTIONS = {
    "How well does it predict?": "held-out performance",
    "How sure is it?": "uncertainty",
    "Did full Bayes matter?": "contrast",
}
_TRUST = {
    "pass": "The draws passed their convergence checks.",
    "warn": "The draws narrowly missed their convergence checks, so the intervals are rough.",
    "fail": "No. Sampling failed its convergence checks, so do not use these numbers.",
    "not applicable": "Nothing was sampled, so the fit shows no doubt about its own parameters.",
}


def report(
    fit: Any, X: Any = None, y: Any = None, *, title: str | None = None, full: bool = True, command: str | None = None
) -> Report:
    """Check a fit, or any PyMC or ArviZ result, and lay out the findings.

    Parameters
    ----------
    fit : NaiveBayes, GaussianProcess or DataTree
        A fit is checked on the rows that it holds. A DataTree gets whichever checks its groups allow.
    X : table, optional
        Other rows on which to score a fit as well.
    y : column or str, optional
        Their targets, or the name of that column in X.
    title : str, optional
        The page's heading.
    full : bool, default True
        False leaves out the figures and the findings that only inform, such as the contrast. Every check that can
        warn is still run, so the verdict is the same.
    command : str, optional
        What made the fit, for the section on reproducing it.

    Returns
    -------
    Report
        Write it with ``save(folder)``, or display it in a notebook.

    Examples
    --------
    >>> from howsure import GaussianProcess, report
    >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
    >>> fit = GaussianProcess(random_state=0).fit(table, "y")
    >>> report(fit, full=False)["convergence"].verdict
    'pass'
    """
    if is_tree(fit):
        if X is not None or y is not None:
            raise InputError("Only a fit can score other rows. A DataTree is checked on the groups that it has.")
        return _trace_report(Trace(fit), title, full, command)
    if not isinstance(fit, Fit):
        raise InputError(f"report takes a howsure fit or an ArviZ DataTree, not a {type(fit).__name__}.")
    review, table = fit._review, fit.table_
    provenance = data_checks.provenance(fit, command)
    checks: list[Check] = [*data_checks.CHECKS, *posterior_checks.CHECKS, *review.checks]
    checks += [*group_checks.CHECKS, *contrast_checks.CHECKS, *effect_checks.CHECKS]
    if X is not None and y is not None:
        frame, target = split_target(X, y)
        checks.append(Check(Section.HELD_OUT, "other rows", lambda fit: other_rows(fit, frame, target)))
    findings = _run_all(fit, checks, full, provenance)
    facts = {
        "model": type(fit).__name__,
        "target": table.target,
        "method": fit.settings_.method,
        "rows_used": table.rows_used,
        "rows_left_out": table.rows_given - table.rows_used,
        "columns": table.kinds,
        "columns_left_out": table.left_out,
        "priors": {} if fit.settings_.method == "mle" else fit.prior_table()["prior"].to_dict(),
        **_posterior_facts(fit),
        **_held_out_facts(fit),
        "reproduce": provenance,
    }
    source = f" of {table.reading['file']}" if table.reading.get("file") else ""
    lead = f"{review.title} on {count(table.rows_used, 'row')}{source}, by {ROUTES[fit.draws_.route]}."
    answers = _answers(findings, review.next_step, review.model_words)
    title = title or f"How sure is the prediction of {table.target}?"
    return Report(title, lead, answers, findings, facts, fit, _opening(fit, findings) if full else None)


def _opening(fit: Fit, findings: list[Finding]) -> Picture | None:
    """If it cannot be drawn, a finding says so."""
    check = Check[Fit](
        Section.PREDICTIONS, "picture", lambda _: Finding("picture", "info", "", figures=[fit._review.picture()])
    )
    with warnings.catch_warnings(action="ignore"):
        finding = _run(check, fit, True)
    assert finding is not None
    findings += [] if finding.figures else [finding]
    for picture in finding.figures:
        picture.figure.set_size_inches(_OPENING_INCHES)
        finish(picture.figure)
    return next(iter(finding.figures), None)


def _trace_report(trace: Trace, title: str | None, full: bool, command: str | None) -> Report:
    provenance = {"command": command, "versions": data_checks.versions()}
    findings = _run_all(trace, [*posterior_checks.CHECKS, *trace_checks.CHECKS], full, provenance)
    chains, length = trace.draws_.shape
    lead = f"{count(chains, 'chain')} of {count(length, 'draw')} of {listed(trace.draws_.values, 6)}."
    undone = [finding.name for finding in findings if finding.verdict == "not applicable"]
    answers = _answers(
        findings, f"Add the groups for these checks: {listed(undone)}." if undone else "Use the results."
    )
    return Report(
        title or "How sure is this posterior?",
        lead,
        answers,
        findings,
        _posterior_facts(trace) | {"reproduce": provenance},
    )


def _posterior_facts(posterior: Posterior) -> dict[str, Any]:
    summary = posterior.summary()
    return {
        "sampler": posterior.draws_.route,
        "ci_prob": posterior.settings_.ci_prob,
        "convergence": {"verdict": posterior.convergence_.verdict} | posterior.convergence_.figures,
        "parameters": dict(zip(summary.index, summary.to_dict("records"))),
    }


def _held_out_facts(fit: Fit) -> dict[str, Any]:
    """Of the results that the checks have made."""
    facts: dict[str, Any] = {}
    if loo := fit._cache.get("group loo") or fit._cache.get("loo"):
        facts["loo"] = {"elpd": loo.elpd, "se": loo.se, "held_out": loo.held_out, "leaves_out": loo.leaves_out}
        facts["loo"] |= loo.scores
    facts |= fit._review.facts
    if "effects" in vars(fit._review):
        facts["effects"] = fit._review.effects.astype({"from": str, "to": str}).to_dict("index")
    if contrast := contrast_checks.made_contrast(fit):
        facts["contrast"] = {
            "scores": contrast.scores.to_dict("index"),
            "differences": contrast.differences.to_dict("index"),
        }
    return facts


def _run(check: Check, subject: Posterior, with_figures: bool) -> Finding | None:
    """One broken check must neither vanish nor cost the user the fit and the other checks."""
    try:
        if (finding := check.run(subject)) is None:
            return None
        finding.figures = [picture for picture in finding.figures if with_figures and picture.figure]
    except Exception as error:
        text = f"This check could not run ({type(error).__name__}: {error})."
        finding = Finding(check.name, "warn", text, "Treat it as not passed.")
    finding.section = check.section.value
    return finding


def _run_all(subject: Posterior, checks: Sequence[Check], full: bool, provenance: dict[str, Any]) -> list[Finding]:
    wanted = [check for check in checks if full or not check.only_informs]
    if skipped := [check.name for check in checks if check not in wanted]:
        text = f"These parts of a full report only inform, and were not run: {listed(skipped, 20)}."
        wanted.append(Check(Section.REPRODUCTION, "not run", lambda _: Finding("not run", "info", text)))
    wanted.append(Check(Section.REPRODUCTION, "reproduction", lambda _: data_checks.reproduction(provenance)))
    findings = []
    with warnings.catch_warnings(), progress("Checking the fit", len(wanted), subject.settings_.progressbar) as advance:
        warnings.filterwarnings("ignore", ".*point estimate has seen every row")  # the findings say so
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")  # between ArviZ and xarray
        for check in sorted(wanted, key=lambda check: list(Section).index(check.section)):
            if finding := _run(check, subject, full):
                findings.append(finding)
            advance(1)
    return findings


def _answers(findings: list[Finding], if_all_is_well: str, model: str | None = None) -> dict[str, str]:
    first = {finding.name: finding.text.partition("\n\n")[0] for finding in findings}
    verdict = next(finding.verdict for finding in findings if finding.name == "convergence")
    problems = [finding for finding in findings if finding.verdict in ("warn", "fail")]
    trust = _TRUST[verdict]
    if others := [finding for finding in problems if finding.name != "convergence"]:
        opening = "" if verdict == "fail" else "With care. "
        trust = f"{opening}{trust} {count(len(others), 'other check')} raised a warning."
        trust += "".join(f"\n{f.name.capitalize()}: {f.text.partition('. ')[0].rstrip('.')}." for f in others[:3])
    elif verdict == "pass":
        trust = f"Yes, as far as these checks can tell. {trust} No check of the model raised a warning."
    steps = [f"{finding.name.capitalize()}: {finding.advice}" for finding in problems]
    found = [first[name] for name in _FINDINGS if name in first]
    return {
        **({FOUND: "\n".join(found[:2])} if found else {}),
        "Can this fit be trusted?": trust,
        **({"Which model?": model} if model else {}),
        **{
            question: first[name].removeprefix(f"{question} ") for question, name in _QUESTIONS.items() if name in first
        },
        "What next?": "\n".join(steps) or if_all_is_well,
    }
