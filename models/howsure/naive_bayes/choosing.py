"""Start from the textbook Naive Bayes, and amend it where held-out rows clearly ask."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from howsure.core.parallel import one_blas_thread, thread_map
from howsure.core.splits import FOLDS, LEAST_GROUPS
from howsure.core.steps import CLEAR, Step
from howsure.naive_bayes.candidates import Candidates, Family
from howsure.naive_bayes.codings import Codings
from howsure.naive_bayes.plan import Plan, Wishes
from howsure.naive_bayes.pool import folds, in_fixed_order
from howsure.naive_bayes.spec import Spec
from howsure.naive_bayes.trial import Recipe, Trial, can_separate
from howsure.naive_bayes.wild import find_limits

LEAST_ROWS = 30  # fewer cannot tell models apart
_ENOUGH_SCORED = 2000  # folds are held out until this many rows have been scored
_HURDLE = 1.0  # nats, for each step
_THREADED_ROWS = 1000

# Each step's words, and the name of its family of terms.
_SHAPES: dict[str, tuple[str, Family]] = {
    "empty cells as evidence": ("gaps", Candidates.gaps),
    "histograms and log scales": ("shapes", Candidates.shapes),
}
_DEPENDENCE: dict[str, tuple[str, Family]] = {
    "a shared covariance": ("shared", Candidates.shared_covariance),
    "a covariance for each class": ("by class", Candidates.class_covariances),
    "dependent pairs": ("pairs", Candidates.pairs),
}


@dataclass
class _Ladder:
    trials: list[Trial]
    threads: int | None
    recipe: Recipe = field(default_factory=Recipe)
    gain: float = 0.0
    steps: list[Step] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.textbook = self._score(None)

    def _score(self, recipe: Recipe | None) -> float:
        return sum(thread_map(lambda trial: trial.score(recipe), self.trials, self.threads))

    def step(self, name: str, recipe: Recipe, is_needed: bool = False) -> None:
        gain = self._score(recipe) - self.textbook
        self.steps.append(Step(name, gain, is_needed or gain > self.gain + _HURDLE))
        if self.steps[-1].kept:
            self.recipe, self.gain = recipe, gain

    def add(self, name: str, family: tuple[str, Family], is_needed: bool = False) -> bool:
        """Whether the table has any such terms to try."""
        if has_any := any(thread_map(lambda trial: bool(trial.family(*family).groups), self.trials, self.threads)):
            self.step(name, replace(self.recipe, families=(*self.recipe.families, family)), is_needed)
        return has_any


def _trials(spec: Spec, codings: Codings) -> Iterator[Trial]:
    scored = 0.0
    for kept, held in folds(spec.tally, FOLDS):
        if held.any() and scored < _ENOUGH_SCORED:
            yield (trial := Trial(spec, codings, kept, held))
            scored += trial.scored.weights.sum()


def _climbed(spec: Spec, cores: int | None) -> Plan:
    codings, dependence, needed = Codings(spec), spec.plan.wishes.dependence, None
    ladder = _Ladder(list(_trials(spec, codings)), cores if len(spec.tally.pool) > _THREADED_ROWS else 1)
    ladder.step("one weight on all the evidence", ladder.recipe, is_needed=True)
    if spec.counts:
        ladder.step("priors learned from the counts", replace(ladder.recipe, learns_priors=True))
    if can_separate(spec) and len(spec.kinds) > 1:
        ladder.step("a weight for each term", replace(ladder.recipe, is_separate=True))
    for name, family in _SHAPES.items():
        ladder.add(name, family)
    for name, family in _DEPENDENCE.items() if dependence else ():
        is_needed = dependence is True and needed is None
        if ladder.add(name, family, is_needed) and is_needed:
            needed = family[0]
    has_several = any(len(ladder.trials[0].family(*family).groups) > 1 for family in ladder.recipe.families)
    if has_several and not ladder.recipe.is_separate:
        ladder.step("a weight for each of all these terms", replace(ladder.recipe, is_separate=True))
    is_amended = ladder.gain > CLEAR or needed is not None
    plan = Trial(spec, codings).plan(ladder.recipe, needed) if is_amended else spec.plan
    steps = tuple(replace(step, kept=step.kept and is_amended) for step in ladder.steps)
    scored = float(sum(trial.scored.weights.sum() for trial in ladder.trials))
    return replace(plan, steps=steps, textbook_loss=-ladder.textbook / scored, scored_rows=scored)


def _dependent(spec: Spec) -> Plan:
    """Dependence where nothing is chosen: each column is still modelled once, so no weights are needed."""
    added = tuple(each.block for each in Candidates(spec, Codings(spec)).factors())
    replaced = {name for block in added for name in block.modelled}
    terms = [*(name for name in spec.terms if name not in replaced), *(block.name for block in added)]
    return replace(spec.plan, added=added, groups={name: [name] for name in terms}) if added else spec.plan


def choose(spec: Spec, wishes: Wishes, is_open: bool, cores: int | None) -> Plan:
    """`spec` is the textbook model. The plan depends neither on the seed nor on the method."""
    plan, tally = Plan(wishes), spec.tally
    is_open = is_open and tally.weights.sum() >= LEAST_ROWS
    if tally.group is not None:  # a fold of a fold must still have some
        is_open = is_open and tally.pool[tally.group][tally.pool_marks["weight"] > 0].nunique() >= LEAST_GROUPS
    if not (is_open or wishes.dependence is True):
        return plan
    numeric = [name for name in spec.kinds if name not in spec.counts]
    if is_open:
        has_weight = tally.pool_marks["weight"].to_numpy() > 0
        shaped = tally.pool.loc[has_weight, [name for name in numeric if name not in wishes.stated]]
        plan = replace(plan, limits=find_limits(shaped, tally.pool_marks["label"].to_numpy()[has_weight]))
    else:
        plan = replace(plan, wishes=replace(wishes, stated=tuple(numeric)))
    spec = replace(spec, tally=in_fixed_order(tally, spec.kinds), estimate="predictive", plan=plan)
    with one_blas_thread():
        return _climbed(spec, cores) if is_open else _dependent(spec)
