"""Findings from the contrast of full Bayes with the point estimates."""

from howsure.core.errors import InputError
from howsure.core.finding import Check, Finding, Section
from howsure.core.wording import count, in_order
from howsure.fit import Fit
from howsure.reporting.contrast import Contrast, contrast_of
from howsure.review import BAYES, POINTS


def contrast_for(fit: Fit) -> Contrast | str:
    """A report's contrast, or why there can be none."""

    def make() -> Contrast | str:
        try:
            return contrast_of(fit, fit._review.held_cases(), most_rows=fit._review.contrast_rows)
        except InputError as error:
            return f"The model cannot be refitted by each method on part of the rows: {error}"

    return fit._cached("contrast", make)


def made_contrast(fit: Fit) -> Contrast | None:
    """The contrast, if `scores` could make it."""
    result = fit._cache.get("contrast")
    return result if isinstance(result, Contrast) else None


def scores(fit: Fit) -> Finding:
    if isinstance(result := contrast_for(fit), str):
        return Finding("contrast", "not applicable", result)
    table = result.scores.copy()
    table.insert(1, "full Bayes' lead", result.differences["difference"])
    table.insert(2, "its standard error", result.differences["se"])
    note = result.method
    if result.differences["infinite_rows"].any():
        note += " A lead over an estimate with infinite losses counts only its finite rows."
    return Finding("contrast", "info", f"Did full Bayes matter? {result.conclusion}", table=table, table_note=note)


def parameters(fit: Fit) -> Finding | None:
    if (result := made_contrast(fit)) is None:
        return None
    table = result.parameters[result.parameters["lower"].notna()]  # a fixed one has no interval
    outside = {name: int(((table[name] < table["lower"]) | (table[name] > table["upper"])).sum()) for name in POINTS}
    text = (
        f"Of {count(len(table), 'parameter')}, MAP puts {outside['MAP']} outside the posterior interval, and MLE "
        f"{outside['MLE']}."
    )
    problems = [
        f"{name}: {' '.join(each.draws_.warnings)}" for name, each in result.fits.items() if each.draws_.warnings
    ]
    shown = in_order(table, fit._review.order).head(12)
    return Finding("parameters side by side", "info", "\n\n".join([text, *problems]), table=shown)


def predictions(fit: Fit) -> Finding | None:
    if (result := made_contrast(fit)) is None:
        return None
    table, every = result.largest(), result.predictions
    if table["difference"].max() < 1e-9:  # MAP agrees throughout, so show where MLE does not
        table = every.loc[(every[BAYES] - every["MLE"]).abs().drop_duplicates().nlargest(8).index]
    text = "The training rows on which the point estimates differ most from full Bayes, counted from 1."
    return Finding(
        "predictions side by side",
        "info",
        text,
        table=table.drop(columns="difference"),
        table_note=fit._review.side_by_side_note,
    )


CHECKS = [
    Check(Section.CONTRAST, "contrast", scores, only_informs=True),
    Check(Section.CONTRAST, "parameters side by side", parameters, only_informs=True),
    Check(Section.CONTRAST, "predictions side by side", predictions, only_informs=True),
]
