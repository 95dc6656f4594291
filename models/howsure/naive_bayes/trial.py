"""A model as far as the ladder has come, counted and weighted on part of the pool and scored on the rest."""

from dataclasses import dataclass, replace

import numpy as np

from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.base import LeftOut
from howsure.naive_bayes.candidates import Candidates, Family
from howsure.naive_bayes.codings import Codings
from howsure.naive_bayes.evidence import Evidence
from howsure.naive_bayes.grouped import WithoutOwnGroup
from howsure.naive_bayes.plan import Plan
from howsure.naive_bayes.pool import Picked, picked
from howsure.naive_bayes.prediction import Predictor, normalised
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.weights import affordable_rows, rate_for

FEATURES = "features"  # the name of the textbook terms together
_SEPARATE_CELLS = 4000  # classes x terms, up to which each term can have its own weight
_TERMS_A_COLUMN, _FAMILIES = 3, 6  # about


@dataclass(frozen=True)
class Recipe:
    learns_priors: bool = False
    is_separate: bool = False  # whether each term has its own weight, and not each family
    families: tuple[tuple[str, Family], ...] = ()


@dataclass(frozen=True)
class _Terms:
    """One family's terms, by the weight that they share."""

    groups: dict[str, list[str]]
    evidence: np.ndarray  # (n, K, groups)
    blocks: tuple[Added, ...] = ()

    def together(self, name: str) -> "_Terms":
        if len(self.groups) < 2:
            return self
        members = [term for own in self.groups.values() for term in own]
        return replace(self, groups={f"all {name}": members}, evidence=self.evidence.sum(axis=2, keepdims=True))

    def without(self, names: set[str]) -> "_Terms":
        if (kept := np.array([name not in names for name in self.groups], dtype=bool)).all():
            return self
        groups = {name: members for name, members in self.groups.items() if name not in names}
        return replace(self, groups=groups, evidence=self.evidence[..., kept])

    @property
    def rate(self) -> float:
        return rate_for(sum(map(len, self.groups.values())), any(block.is_joint for block in self.blocks))


def can_separate(spec: Spec) -> bool:
    return len(spec.classes) * len(spec.kinds) * _TERMS_A_COLUMN <= _SEPARATE_CELLS


class Trial:
    """`kept` and `held` are the weights of the pool's rows. Without them, it is the fit itself."""

    def __init__(
        self, spec: Spec, codings: Codings, kept: np.ndarray | None = None, held: np.ndarray | None = None
    ) -> None:
        self.spec = spec if kept is None else replace(spec, tally=spec.tally.of_pool(kept))
        self.candidates = Candidates(self.spec, codings)
        most = affordable_rows(spec, len(spec.kinds) * _TERMS_A_COLUMN if can_separate(spec) else _FAMILIES)
        own = self.candidates.rows
        self.fitted = picked(self.spec.tally, own.weights, most)
        self.scored = Picked(np.empty(0, dtype=int), np.empty(0)) if held is None else picked(spec.tally, held, most)
        self.rows = np.r_[self.fitted.rows, self.scored.rows]
        taken = np.r_[np.minimum(own.weights[self.fitted.rows], 1), np.zeros(len(self.scored.rows))]
        self.left_out = LeftOut(own.labels[self.rows], taken)
        self.apart = None if spec.tally.group is None else WithoutOwnGroup(self.spec.tally, self.rows)
        self._found: dict[object, _Terms] = {}
        self._weights: dict[str, float] = {}  # the last that were fitted, to start from

    def _features(self, learns_priors: bool) -> _Terms:
        if learns_priors not in self._found:
            groups = None if can_separate(self.spec) else {f"all {FEATURES}": list(self.spec.terms)}
            strengths = self.candidates.strengths() if learns_priors else {}
            spec = replace(self.spec, plan=replace(self.spec.plan, strengths=strengths, groups=groups))
            if self.apart:
                evidence = self.apart.of_model(spec)
            else:
                evidence, _ = Predictor.exact(spec).leave_one_out(spec.tally.pool.iloc[self.rows], self.left_out)
            self._found[learns_priors] = _Terms(spec.groups, evidence)
        return self._found[learns_priors]

    def family(self, name: str, family: Family) -> _Terms:
        if name not in self._found:
            found, parts = list(family(self.candidates)), [np.empty((len(self.rows), len(self.spec.classes), 0))]
            for each in found:
                if self.apart:
                    parts.append(self.apart.of_block(each.block, each.data))
                else:
                    parts.append(each.block.evidence(each.data[self.rows], self.left_out))
                if not can_separate(self.spec) and len(parts) > 2:
                    parts[1:] = [parts[1] + parts[2]]
            blocks = tuple(each.block for each in found)
            groups = {block.name: [block.name] for block in blocks}
            terms = _Terms(groups, np.concatenate(parts, axis=2), blocks)
            self._found[name] = terms if can_separate(self.spec) else terms.together(name)
        return self._found[name]

    def _weighted(self, recipe: Recipe) -> tuple[list[_Terms], np.ndarray, np.ndarray]:
        """The recipe's terms, their evidence, and their sparse weights."""
        found = {FEATURES: self._features(recipe.learns_priors)} | {
            name: self.family(name, own) for name, own in recipe.families
        }
        found[FEATURES] = found[FEATURES].without(
            self.candidates.replaced(b for terms in found.values() for b in terms.blocks)
        )
        parts = [terms if recipe.is_separate else terms.together(name) for name, terms in found.items()]
        evidence, count = np.concatenate([terms.evidence for terms in parts], axis=2), len(self.fitted.rows)
        names = [name for terms in parts for name in terms.groups]
        likelihood = Evidence.of(self.spec, evidence[:count], self.left_out.labels[:count], self.fitted.weights)
        rates = np.array([terms.rate for terms in parts for _ in terms.groups])
        weights = likelihood.sparse_mode(rates, np.array([self._weights.get(name, 0.0) for name in names]))
        self._weights |= dict(zip(names, weights))
        return parts, evidence, weights

    def score(self, recipe: Recipe | None) -> float:
        """The held rows' log probability, under the recipe or the textbook model."""
        count = len(self.fitted.rows)
        if recipe is None:
            logits = self._features(False).evidence[count:].sum(axis=2)
        else:
            _, evidence, weights = self._weighted(recipe)
            logits = evidence[count:] @ weights
        log_proba = normalised(logits + np.log(self.spec.shares.probabilities()))
        return float(self.scored.weights @ log_proba[np.arange(len(logits)), self.left_out.labels[count:]])

    def plan(self, recipe: Recipe, needed: str | None) -> Plan:
        """With the terms that get some weight. The family `needed` keeps at least one, and so does the model."""
        parts, _, weights = self._weighted(recipe)
        every = {name: members for terms in parts for name, members in terms.groups.items()}
        names = {name for name, weight in zip(every, weights) if weight > 0}
        if needed and not names & (own := dict(zip([FEATURES, *dict(recipe.families)], parts))[needed].groups).keys():
            names |= set(list(own)[:1])
        groups = {name: members for name, members in every.items() if name in names}
        groups = groups or next(terms for terms in parts if terms.groups).together(FEATURES).groups
        used = {term for members in groups.values() for term in members}
        added = tuple(block for terms in parts for block in terms.blocks if block.name in used)
        strengths = self.candidates.strengths() if recipe.learns_priors else {}
        return replace(self.spec.plan, strengths=strengths, added=added, groups=groups)
