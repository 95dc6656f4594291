"""From statistics to the model: which columns are features, their final priors, and their families."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from howsure.core.codec import storable
from howsure.core.draws import Draws
from howsure.core.errors import InputError
from howsure.core.limits import LIMITS, check_limit
from howsure.core.priors import Prior, PriorBook
from howsure.core.settings import Settings
from howsure.core.streams import Stream
from howsure.inference.space import Parameter, check_scalar_prior
from howsure.naive_bayes.dirichlet import Dirichlet, LargeDirichlet
from howsure.naive_bayes.family import Family
from howsure.naive_bayes.numeric import Count, Gaussian
from howsure.naive_bayes.tally import Counts, Moments, Tally
from howsure.tables import frames

PARAMETERS = {
    "gaussian": ("mean", "mean_strength", "variance"),
    "date": ("mean", "mean_strength", "variance"),
    "count": ("rate",),
    "categorical": ("levels",),
    "text": ("words",),
}
_STORED_LEVELS, _STORED_ELEMENTS = 100, 400  # a Dirichlet beyond both is drawn on demand


def choose_features(tally: Tally, asked: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The kind of each feature, and the reason for each column left out. Both follow from the merged statistics."""
    kinds, left_out = {}, {}
    overall = tally.moments.pooled()
    pooled = {name: overall[j] for j, name in enumerate(tally.numeric)}
    for name, empty in tally.empty_cells.items():
        kind, problem = tally.kinds.get(name), None
        if kind is None:
            problem = "is empty"
        elif name in tally.counts:
            counts = tally.counts[name]
            if counts.counts is None:
                limit = LIMITS["levels of a categorical feature"]
                if name in asked or tally.sample[name].nunique() < 0.75 * tally.sample[name].count():
                    raise InputError(f"Too many levels of a categorical feature in {name!r}: the limit is {limit:,}.")
                problem = frames.label_problem(tally.sample[name].count(), list(tally.sample[name].dropna().unique()))
                problem = problem or f"has more than {limit:,} levels"
            elif len(counts.levels) < 2:
                problem = "has one value"
            elif name not in asked:
                problem = frames.label_problem(max(counts.counts.sum(), tally.rows_used - empty), counts.levels)
        elif kind != "count" and pooled[name].m2 <= (1e-15 * pooled[name].mean) ** 2 * pooled[name].n:
            problem = "has one value"
        elif name not in asked and name not in tally.not_binary:
            kind = "categorical"
        elif (
            name not in asked
            and len(tally.kinds) > 1
            and _is_row_number(name, tally.sample[name].to_numpy(), pooled[name])
        ):
            problem = "looks like a row id"
        if problem or kind is None:
            left_out[name] = str(problem)
        else:
            kinds[name] = kind
    return kinds, left_out


def _is_row_number(name: str, sample: np.ndarray, pooled: Moments) -> bool:
    """Named as an id, or with exactly the mean and variance of 0, 1, 2, ... or 1, 2, 3, ..."""
    n, first = pooled.n, pooled.mean - (pooled.n - 1) / 2
    counts_up = n >= 20 and abs(pooled.m2 / (n * (n**2 - 1) / 12) - 1) < 1e-9 and min(abs(first), abs(first - 1)) < 1e-6
    return bool(counts_up) or frames.is_numeric_id(name, sample)


def _gaussian_defaults(column: Moments) -> dict[str, Any]:
    """As much as two rows at the within-class variance, and class means a few total sds from the overall mean."""
    total = column.pooled()
    variance = total.m2 / total.n
    within = (column.m2.sum() + variance) / (np.maximum(column.n - 1, 0).sum() + 1)
    return {
        "mean": Prior("Normal", mu=float(total.mean)),
        "mean_strength": float(0.1 * min(1, within / variance)),
        "variance": Prior("InverseGamma", alpha=1, beta=float(within)),
    }


def resolve_priors(
    tally: Tally, kinds: dict[str, str], book: PriorBook, keep_priors: bool
) -> dict[str, dict[str, Any]]:
    """parameter -> column -> prior. Without `keep_priors` (maximum likelihood), only fixed values are taken."""
    flat, position = Prior("Dirichlet", a=1), {name: j for j, name in enumerate(tally.numeric)}

    def final(name: str, column: str | None, default: Any) -> Any:
        spec = book.get(name, column, default)
        return spec if keep_priors or not isinstance(spec, Prior) else default

    resolved: dict[str, dict[str, Any]] = {"class_share": {"": final("class_share", None, flat)}}
    for column, kind in kinds.items():
        if kind in ("categorical", "text"):
            defaults = {PARAMETERS[kind][0]: flat}
        elif kind == "count":
            mean = float(tally.moments[:, position[column]].pooled().mean)
            defaults = {"rate": Prior("Gamma", alpha=1, beta=1 / max(1, mean / 2))}
        else:
            defaults = _gaussian_defaults(tally.moments[:, position[column]])
        for name, default in defaults.items():
            spec = resolved.setdefault(name, {})[column] = final(name, column, default)
            centres_the_mean = name == "mean" and isinstance(spec, Prior) and spec.is_centre
            if name not in ("levels", "words") and not centres_the_mean:
                check_scalar_prior(f"{name}[{column}]", spec, positive=name != "mean")
    return resolved


@storable
@dataclass
class Calibration:
    parameters: list[Parameter]
    draws: Draws


@storable
@dataclass
class NBState:
    tally: Tally
    kinds: dict[str, str]
    priors: dict[str, dict[str, Any]]
    estimate: str
    seed: int
    calibration: Calibration | None = None

    @cached_property
    def classes(self) -> list[str]:
        return [frames.label_text(label) for label in self.tally.classes]

    @cached_property
    def shares(self) -> Dirichlet:
        counts = {"": Counts(self.classes, self.tally.weights[None])}
        shares = Dirichlet("class_share", counts, [self.priors["class_share"][""]], self.estimate)
        shares.dims, shares.coords = {"class_share": ["class"]}, {"class": self.classes}
        return shares

    def _counts(self, name: str) -> Counts:
        if name in self.tally.counts:
            return self.tally.counts[name]
        column = self.tally.moments[:, self.tally.numeric.index(name)]  # numbers that are all 0 or 1
        ones = np.round(column.n * column.mean, 9)
        return Counts(["0", "1"], np.c_[np.round(column.n, 9) - ones, ones])

    @cached_property
    def families(self) -> list[Family]:
        families: list[Family] = []
        position = {name: j for j, name in enumerate(self.tally.numeric)}
        for family, parameters in ((Gaussian, PARAMETERS["gaussian"]), (Count, PARAMETERS["count"])):
            if names := list(self.priors.get(parameters[0], ())):
                priors = {parameter: list(self.priors[parameter].values()) for parameter in parameters}
                families.append(
                    family(names, self.tally.moments[:, [position[n] for n in names]], priors, self.estimate)
                )
        for variable in ("levels", "words"):
            small = {}
            for name, prior in self.priors.get(variable, {}).items():
                counts, number = self._counts(name), len(families)
                if len(counts.levels) > max(_STORED_LEVELS, _STORED_ELEMENTS / len(self.classes)):
                    seed = [self.seed, number]
                    families.append(
                        LargeDirichlet(f"{variable}_{number}", {name: counts}, [prior], self.estimate, seed)
                    )
                else:
                    small[name] = counts
            if small:
                families.append(
                    Dirichlet(variable, small, [self.priors[variable][name] for name in small], self.estimate)
                )
        return families

    @cached_property
    def features(self) -> list[str]:
        """In the order of the evidence's last axis."""
        return [name for family in self.families for name in family.names]

    def in_pymc(self, settings: Settings) -> list[Family]:
        """The families that have no closed form, or that the user wants sampled. The posterior factorises over them."""
        stored = [family for family in (self.shares, *self.families) if family.dims]
        return [
            f
            for f in stored
            if (settings.method == "nuts" or not f.conjugate) and any(m.any() for m in f.free.values())
        ]

    def draws(self, settings: Settings) -> Draws:
        families, delegated = [self.shares, *self.families], self.in_pymc(settings)
        free = {name: mask for family in families for name, mask in family.free.items()}
        elements = sum(mask.size for mask in free.values()) * len(self.classes)
        count = 1 if settings.is_point else settings.chains * settings.draws
        check_limit("stored draws x parameters", elements * count, "Ask for fewer draws, or leave columns out.")
        dims = {name: dims for family in families for name, dims in family.dims.items()}
        coords = {dim: labels for family in families if family.dims for dim, labels in family.coords.items()}
        any_free = any(mask.any() for mask in free.values()) or any(not family.dims for family in families)
        route = settings.method if settings.is_point else "nuts" if delegated else "exact" if any_free else "fixed"

        def finish(found: dict[str, np.ndarray], stats: dict[str, np.ndarray]) -> Draws:
            shape = (settings.chains, settings.draws) if route == "exact" else (1, 1)
            shape = stats["energy"].shape if stats else shape
            for number, family in enumerate(families):
                if family not in delegated:
                    found |= family.draw(settings.rng(Stream.EXACT_DRAWS, number), shape[0] * shape[1])
            values = {name: found[name].reshape(*shape, *(len(coords[dim]) for dim in dims[name])) for name in dims}
            return Draws(route, values, dims, coords, free, stats)

        if not delegated:
            return finish({}, {})
        from howsure.naive_bayes import pymc_model as model

        return model.fit(self, delegated, settings, finish)

    def collapses(self) -> list[str]:
        if self.estimate not in ("mle", "flat map"):
            return []
        return [text for family in self.families if family.conjugate for text in family.collapses(self.classes)]
