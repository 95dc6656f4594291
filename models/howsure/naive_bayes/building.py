"""From a tally and the user's options to a spec, with its amendments chosen and its weights fitted."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from howsure.core.draws import Draws
from howsure.core.errors import InputError, listed
from howsure.core.names import column_name
from howsure.core.parallel import progress
from howsure.core.priors import PriorBook
from howsure.core.settings import Settings
from howsure.core.table import TrainingTable
from howsure.core.wording import count
from howsure.naive_bayes.choosing import choose
from howsure.naive_bayes.counting import NUMBER, Counted, asked_families, asked_kinds
from howsure.naive_bayes.features import choose_features, prior_names, resolve_priors
from howsure.naive_bayes.fitting import in_pymc, posterior_draws
from howsure.naive_bayes.labels import refuse_measurements
from howsure.naive_bayes.plan import Plan, Wishes
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.spec import Spec, estimate_for
from howsure.naive_bayes.tally import Tally
from howsure.naive_bayes.weights import fit_weights, training_evidence, weight_parameters


@dataclass(frozen=True)
class Options:
    features: Any
    calibrate: Any
    dependence: Any
    textbook: bool
    priors: Mapping[str, Any] | None
    group: str | int | None

    def __post_init__(self) -> None:
        for name in ("calibrate", "dependence"):
            if not isinstance(value := getattr(self, name), Hashable) or value not in ("auto", True, False):
                raise InputError(f"{name} must be True, False or 'auto', not {value!r}.")

    def are_open(self, method: str) -> bool:
        """Priors are in the user's units, and maximum likelihood has none to choose by: both mean the textbook."""
        return not (self.textbook or self.priors or method == "mle" or not self.calibrate)

    def wishes(self, names: list[str]) -> Wishes:
        calibrate, dependence = ("auto" if each == "auto" else bool(each) for each in (self.calibrate, self.dependence))
        stated = (name for name, kind in asked_families(self.features, names).items() if kind != NUMBER)
        return Wishes(calibrate, dependence, tuple(stated))


@dataclass
class Unfinished:
    """The textbook model, and all that it takes to amend and weigh it. While rows may follow, that waits."""

    spec: Spec
    wishes: Wishes
    is_open: bool
    book: PriorBook
    settings: Settings
    plan: Plan | None = None  # if it is known already

    @cached_property
    def finished(self) -> tuple[Spec, Draws | None]:
        """Closed forms need no draws, so exact ones wait until something asks for them."""
        spec, settings = self.spec, self.settings
        if len(spec.classes) < 2:
            return spec, None
        if spec.kinds:
            with progress("Choosing the model", None, settings.progressbar):
                spec = replace(spec, plan=self.plan or choose(spec, self.wishes, self.is_open, settings.cores))
        draws = posterior_draws(spec, settings) if in_pymc(spec, settings) else None
        if not spec.plan.is_weighted:
            return spec, draws
        held_out = training_evidence(Predictor(spec, lambda: draws or posterior_draws(spec, settings), settings.cores))
        weights = fit_weights(held_out, weight_parameters(spec, self.book), settings, spec.plan.groups is not None)
        return replace(spec, weights=weights), draws


def build(counted: Counted, options: Options, settings: Settings, is_final: bool) -> tuple[TrainingTable, Unfinished]:
    table, tally = counted.table, counted.tally
    tally = replace(tally, group=None if options.group is None else column_name(options.group, table.names))
    if tally.group is not None:
        _require_groups(tally, tally.group, is_final)
    kinds, left_out = choose_features(tally, asked_kinds(options.features, table.names))
    if is_final:
        _require_something_to_learn(table.target, tally, kinds, left_out)
    names, wishes = prior_names(tally, kinds), options.wishes(table.names)
    if wishes.calibrate is True:
        names |= {"temperature": [], "relative_weight": table.names}
    book = PriorBook(options.priors, names)
    priors = resolve_priors(tally, kinds, book, settings.method != "mle")
    spec = Spec(tally, kinds, priors, estimate_for(settings), settings.seed)
    table = replace(table, kinds=kinds, left_out=left_out, empty_cells=tally.empty_cells)
    table = replace(table, rows_given=tally.rows_given, rows_used=tally.rows_used)
    return table, Unfinished(spec, wishes, options.are_open(settings.method), book, settings)


def _require_groups(tally: Tally, name: str, is_final: bool) -> None:
    if name in tally.forgotten:
        raise InputError(f"{name!r} was left out when this fit was saved, so it cannot name the groups.")
    if tally.empty_cells[name]:
        raise InputError(
            f"Every row needs its group, but {name!r} is empty in {count(tally.empty_cells[name], 'row')}."
        )
    if is_final and tally.rows_used and tally.pool[name].nunique() < 2:
        raise InputError(f"The groups' column {name!r} has one value, so it tells no rows apart.")


def _require_something_to_learn(target: str, tally: Tally, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not tally.rows_used:
        raise InputError(
            f"The table has no rows with a value of {target!r} (and, if rows have weights, one above zero)."
        )
    if len(tally.classes) < 2:
        raise InputError(
            f"The target {target!r} has one value, {tally.classes[0]!r}: with one class there is nothing to tell apart."
        )
    refuse_measurements(target, [label for label in tally.classes if isinstance(label, str)], tally.weights.sum())
    if not kinds and any(reason.startswith("looks") for reason in left_out.values()):
        reasons = listed(f"{name} {reason}" for name, reason in left_out.items())
        raise InputError(
            f"No column can serve as a feature: {reasons}. Name one with --text or --categorical (features=)."
        )
