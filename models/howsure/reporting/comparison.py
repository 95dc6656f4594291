"""Fits of the same rows, ranked by how well they predict rows that they have not seen."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
import pandas as pd

from howsure.core.errors import InputError
from howsure.core.splits import FOLDS
from howsure.core.streams import Stream
from howsure.fit import Fit
from howsure.reporting.conclusion import Gap
from howsure.review import Cases
from howsure.tables import frames

type Scored = dict[str, tuple[pd.DataFrame, dict[str, float]]]


def _same_cells(one: pd.Series, other: pd.Series) -> bool:
    """A column may be numbers to one fit and labels to the other."""
    if one.dtype.kind in "fM" and other.dtype.kind in "fM":
        ours, theirs = map(frames.as_numbers, (one, other))
        return np.allclose(ours, theirs, 1e-9, 1e-9 * np.nanstd(ours), equal_nan=True)
    return bool((frames.factorize(one)[0] == frames.factorize(other)[0]).all())


def _shared_cases(fits: Mapping[str, Fit]) -> dict[str, Cases]:
    (first, fit), *others = fits.items()
    for name, other in others:
        if type(other) is not type(fit):
            raise InputError(f"{first} and {name} are a classifier and a regression, whose scores cannot be compared.")
        if (ours := fit.table_.rows_used) != (theirs := other.table_.rows_used):
            raise InputError(f"{first} and {name} are fits of different rows: {ours:,} and {theirs:,} of them.")
    cases = {name: each._review.held_cases() for name, each in fits.items()}
    common = reduce(pd.Index.intersection, (own.X.index for own in cases.values()))
    is_whole = len(common) == min(map(len, cases.values()))  # of a large table, each classifier holds its own sample
    cases = {name: own[own.X.index.get_indexer(common)] for name, own in cases.items()}
    for name, other in others:
        one, two, columns = cases[first], cases[name], fit.table_.kinds.keys() & other.table_.kinds.keys()
        same_rows = all(_same_cells(one.X[column], two.X[column]) for column in columns)
        if not (is_whole and same_rows and np.array_equal(one.weights, two.weights)):
            raise InputError(f"{first} and {name} are fits of different rows, or of the same in another order.")
        if not _same_cells(one.y, two.y):
            raise InputError(f"{first} and {name} are fits of different targets, whose scores cannot be compared.")
    return cases


def _by_loo(fits: Mapping[str, Fit]) -> Scored:
    loos = {name: fit.loo() for name, fit in fits.items()}
    common = reduce(pd.Index.intersection, (loo.table.index for loo in loos.values()))
    tables = {name: loo.table.loc[common] for name, loo in loos.items()}
    return {
        name: (table.assign(weight=table.get("weight", 1.0), cluster=common), loos[name].scores)
        for name, table in tables.items()
    }


def _by_refits(fits: Mapping[str, Fit], cases: dict[str, Cases]) -> tuple[Scored, str]:
    """All on the splits of the first fit whose rows belong together."""
    leader = max(fits, key=lambda name: fits[name]._review.holds_rows_out_together)
    review, rng = fits[leader]._review, Stream.CONTRAST.same_for_all()
    scored = review.scored_cases(cases[leader], review.contrast_rows, rng)
    splits, at = review.splits(scored, FOLDS, rng), cases[leader].X.index.get_indexer(scored.X.index)
    found = {
        name: fit._review.cross_validated(cases[name][at], splits, fit.settings_.method) for name, fit in fits.items()
    }
    return found, f"{splits.words} on {len(scored):,} rows"


def compare(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Rank fits of the same rows and target by their held-out log score.

    It is leave-one-out, unless a fit is a point estimate, a series or has groups. Then all meet the same folds.

    Parameters
    ----------
    fits : dict
        From a name to a fit.

    Returns
    -------
    DataFrame
        The best first: `log_score` per row, its `difference` from the best with the standard error `se`, a `reading`
        of that in words, and the model's other scores. ``attrs["method"]`` says how the rows were held out.

    Raises
    ------
    InputError
        If the fits are of different rows or targets.

    Examples
    --------
    >>> from howsure import GaussianProcess, compare
    >>> table = {"x": [0, 1, 2, 3, 4, 5, 6, 7], "y": [0, 0.8, 0.9, 0.1, -0.8, -1, -0.3, 0.7]}
    >>> fits = {kernel: GaussianProcess(kernel, random_state=0).fit(table, "y") for kernel in ("linear", "rbf")}
    >>> list(compare(fits).index)
    ['rbf', 'linear']
    """
    if not isinstance(fits, Mapping) or len(fits) < 2 or not all(isinstance(fit, Fit) for fit in fits.values()):
        raise InputError('compare takes two or more fits by name, such as {"smooth": one, "rough": other}.')
    cases = _shared_cases(fits)
    if any(fit.settings_.is_point or fit._review.holds_rows_out_together for fit in fits.values()):
        found, method = _by_refits(fits, cases)
    else:
        found, method = _by_loo(fits), "each fit's loo()"
    means = {name: np.average(rows["log_density"], weights=rows["weight"]) for name, (rows, _) in found.items()}
    best, table = max(means, key=means.__getitem__), {}
    for name, (rows, scores) in found.items():
        terms, weights, clusters = (rows[column].to_numpy() for column in ("log_density", "weight", "cluster"))
        gap = Gap.of(found[best][0]["log_density"].to_numpy(), terms, weights, clusters)
        reading = {"better": "worse", "same": "as good"}.get(gap.reading(name)[0], "cannot tell")
        row = {"log_score": means[name], "difference": means[name] - means[best], "se": gap.figures()["se"]}
        table[name] = row | {"reading": "best" if name == best else reading}
        table[name] |= {key: value for key, value in scores.items() if key not in ("log_density", "log_loss")}
    result = pd.DataFrame.from_dict(table, orient="index").rename_axis("fit")
    result = result.sort_values("log_score", ascending=False, kind="stable")
    result.attrs["method"] = method
    return result
