"""The shape of a GP before it meets any rows: what the user states, what is left open, and the spec that follows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from howsure.core.errors import InputError, require_choice
from howsure.gp.covariance import Covariance
from howsure.gp.defaults import resolve_parameters
from howsure.gp.gaps import with_gaps_filled
from howsure.gp.kernels.parsing import parse
from howsure.gp.observations import OBSERVATIONS
from howsure.gp.observations.count import Count, are_counts
from howsure.gp.observations.noise_shape import noise_terms
from howsure.gp.observations.normal import Normal
from howsure.gp.observations.transforms import TRANSFORMS
from howsure.gp.spec import MEANS, Spec
from howsure.gp.training import Training

AUTO = "auto"
_MODEL_OPTIONS = {"kernel", "mean", "textbook", "observation", "transform", "bounds", "varying_noise", "priors"}
NOISY_LEVELS = 12  # an input with more levels than this gets no noise of its own for each


@dataclass(frozen=True)
class Design:
    kernel: str = "rbf"
    mean: str = "constant"
    observation: str = "normal"
    transform: str = "none"
    bounds: tuple[float, float] | None = None
    margins: tuple[float, float] = (0.0, 0.0)  # beyond the bounds, so that a refit allows what this fit allows
    power: float | None = None  # of the Box-Cox transform, if it is not sampled
    noisy_inputs: tuple[str, ...] | None = ()  # those that the noise varies with; None for all
    log_inputs: tuple[str, ...] = ()
    fills_gaps: bool = False

    @classmethod
    def of(cls, spec: Spec) -> "Design":
        """The same model, for other rows."""
        own, inputs = spec.observation, spec.inputs
        logged = tuple(item.name for item in inputs.items if item.is_log)
        design = cls(spec.kernel, spec.mean, own.name, log_inputs=logged, fills_gaps=spec.fills_gaps)
        if not isinstance(own, Normal):
            return design
        columns = {term.column for term in own.noise_terms}
        design = replace(
            design, noisy_inputs=tuple(i.name for i, at in zip(inputs.items, inputs.places) if at.start in columns)
        )
        if own.transform is None:
            return design
        kept = own.transform
        bounds, margins = (kept.low, kept.high), (kept.below, kept.above)
        return replace(design, transform=kept.name, bounds=bounds, margins=margins, power=own.fixed_power)

    def spec(self, data: Training, priors: Mapping[str, Any] | None, keep_priors: bool) -> Spec:
        inputs, X = data.inputs.on_log_scale(data.rows.X, self.log_inputs)
        rows, observation = with_gaps_filled(inputs, replace(data.rows, X=X)), OBSERVATIONS[self.observation]()
        gappy = tuple(inputs.names[j] for j in inputs.gappy)
        if np.ptp(rows.y) == 0 and self.transform != "none":
            raise _flat_target(data)
        if isinstance(observation, Normal):
            kind = TRANSFORMS.get(self.transform)
            transform = kind.of(rows.y, self.bounds, self.margins, data.table.target) if kind else None
            able = [item.name for item in inputs.items if len(item.levels) <= NOISY_LEVELS]
            noisy = able if self.noisy_inputs is None else list(self.noisy_inputs)
            observation = type(observation)(transform, noise_terms(inputs, rows.X, noisy), self.power, gappy)
        elif isinstance(observation, Count):
            observation = Count(gappy)
            _require_counts(data)
        covariance = Covariance(parse(self.kernel), inputs)
        parameters = resolve_parameters(covariance, inputs, observation, rows, self.mean, priors, keep_priors)
        if np.ptp(rows.y) == 0 and any(p.name.startswith("noise") and p.free.any() for p in parameters):
            raise _flat_target(data)
        return Spec(inputs, self.kernel, self.mean, observation, rows, data.skipped, parameters, self.fills_gaps)


def _flat_target(data: Training) -> InputError:
    return InputError(
        f"The target {data.table.target!r} has one value, {data.rows.y[0]:g}, so there is nothing to fit."
    )


def _require_counts(data: Training) -> None:
    y, name = data.rows.y, data.table.target
    if not are_counts(y):
        odd = y[(y < 0) | (y != y.round())][0]
        raise InputError(f"Counts are whole numbers from 0 up, but the target {name!r} has {odd:g}.")
    if data.rows.known.any():
        raise InputError("A count's noise follows from its mean. Leave out the known noise, or the count model.")


def _as_bounds(bounds: Any) -> tuple[float, float]:
    ends = list(bounds) if isinstance(bounds, list | tuple | np.ndarray) else []
    if len(ends) != 2 or not all(isinstance(end, Real) for end in ends) or not -np.inf < ends[0] < ends[1]:
        raise InputError(f"bounds must be a finite lower and a higher upper one, such as (0, 100), not {bounds!r}.")
    return float(ends[0]), float(ends[1])


def stated_design(options: Mapping[str, Any]) -> tuple[Design, set[str]]:
    """From the estimator's options: the textbook model with whatever they state, and the parts that are left open."""
    require_choice("mean", options["mean"], MEANS)
    require_choice("observation model", options["observation"], (AUTO, *OBSERVATIONS))
    require_choice("transform", options["transform"], (AUTO, "none", *TRANSFORMS))
    if options["varying_noise"] not in (AUTO, True, False):
        raise InputError(f'varying_noise must be True, False or "auto", not {options["varying_noise"]!r}.')
    left_open = {
        name
        for name in ("kernel", "observation", "transform", "varying_noise")
        if isinstance(options[name], str) and options[name] == AUTO
    }
    kernel = parse("rbf" if "kernel" in left_open else options["kernel"])
    transform = "none" if "transform" in left_open else options["transform"]
    bounds = None if options["bounds"] is None else _as_bounds(options["bounds"])
    if bounds and "transform" in left_open:
        transform = "logit" if np.isfinite(bounds[1]) else "box-cox"
        left_open.remove("transform")
    if transform == "logit" and not (bounds and np.isfinite(bounds[1])):
        raise InputError("The logit transform needs two finite bounds, such as --bounds 0 100.")
    if bounds and (transform == "none" or (transform != "logit" and np.isfinite(bounds[1]))):
        raise InputError(f"The transform {transform!r} cannot keep to the bounds {bounds}. Leave the transform open.")
    noisy = None if "varying_noise" not in left_open and options["varying_noise"] else ()
    observation = "normal" if options["observation"] == AUTO else options["observation"]
    design = Design(repr(kernel), options["mean"], observation, transform, bounds, noisy_inputs=noisy)
    kind = OBSERVATIONS[observation]
    if not issubclass(kind, Normal):
        if transform != "none" or noisy is None:
            raise InputError("A transform, bounds and varying noise need the normal or the student observation model.")
        left_open &= {"kernel"}
    if kind.hidden and not kind.has_sites:  # only PyMC can fit it, which is too slow to choose by
        return design, set()
    # Priors are in the user's units, and maximum likelihood has none to choose by: both describe a textbook model.
    has_priors = options["priors"] or any(leaf.priors for leaf in kernel.leaves())
    if options["textbook"] or has_priors or options["method"] == "mle":
        return design, set()
    if options["approximation"] in ("hsgp", "inducing"):  # the user has asked for a solver that serves the RBF as it is
        left_open -= {"kernel"}
    return replace(design, fills_gaps=True), left_open


def design_after(spec: Spec, options: Mapping[str, Any], changes: Mapping[str, Any]) -> tuple[Design, set[str]]:
    """For a refit: the spec's own design, unless the changes to the options are to the model."""
    return stated_design({**options, **changes}) if changes.keys() & _MODEL_OPTIONS else (Design.of(spec), set())
