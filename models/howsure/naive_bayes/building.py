"""From a tally and the user's options to a spec, with its weights fitted if they are asked for."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from howsure.core.draws import Draws
from howsure.core.errors import InputError, listed
from howsure.core.priors import PriorBook
from howsure.core.settings import Settings
from howsure.core.table import TrainingTable
from howsure.naive_bayes.counting import Counted, asked_kinds
from howsure.naive_bayes.features import choose_features, prior_names, resolve_priors
from howsure.naive_bayes.fitting import in_pymc, posterior_draws
from howsure.naive_bayes.labels import refuse_measurements
from howsure.naive_bayes.prediction import Predictor
from howsure.naive_bayes.spec import Spec, estimate_for
from howsure.naive_bayes.tally import Tally
from howsure.naive_bayes.weights import fit_weights, training_evidence, weight_parameters


@dataclass(frozen=True)
class Options:
    features: Any
    calibrate: bool
    priors: Mapping[str, Any] | None


def build(
    counted: Counted, options: Options, settings: Settings, is_final: bool
) -> tuple[TrainingTable, Spec, Draws | None]:
    """Closed forms need no draws, so exact ones wait until something asks for them. All do, while rows may follow."""
    table, tally = counted.table, counted.tally
    kinds, left_out = choose_features(tally, asked_kinds(options.features, table.names))
    if is_final:
        _require_something_to_learn(table.target, tally, kinds, left_out)
    names = prior_names(tally, kinds)
    if options.calibrate:
        names |= {"temperature": [], "relative_weight": table.names}
    book = PriorBook(options.priors, names)
    priors = resolve_priors(tally, kinds, book, settings.method != "mle")
    spec, draws = Spec(tally, kinds, priors, estimate_for(settings), settings.seed), None
    if len(tally.classes) > 1 and in_pymc(spec, settings) and is_final:
        draws = posterior_draws(spec, settings)
    if options.calibrate and kinds:
        plain = spec
        held_out = training_evidence(
            Predictor(plain, lambda: draws or posterior_draws(plain, settings), settings.cores)
        )
        spec = replace(spec, weights=fit_weights(held_out, weight_parameters(list(spec.terms), book), settings))
    table = replace(table, kinds=kinds, left_out=left_out, empty_cells=tally.empty_cells)
    return replace(table, rows_given=tally.rows_given, rows_used=tally.rows_used), spec, draws


def _require_something_to_learn(target: str, tally: Tally, kinds: dict[str, str], left_out: dict[str, str]) -> None:
    if not tally.rows_used:
        raise InputError(f"The table has no rows with a value of {target!r} and a weight above zero.")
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
