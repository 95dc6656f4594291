"""The shape of a GP before it meets any rows: what the user states, what is left open, and the spec that follows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from howsure.core.errors import InputError, require_choice
from howsure.core.names import column_name
from howsure.gp.calendar import find_axis
from howsure.gp.covariance import Covariance
from howsure.gp.defaults import resolve_parameters
from howsure.gp.gaps import with_gaps_filled
from howsure.gp.inputs import Inputs
from howsure.gp.kernels.parsing import parse
from howsure.gp.kernels.series import Fading
from howsure.gp.observations import OBSERVATIONS
from howsure.gp.observations.count import Count, are_counts
from howsure.gp.observations.noise_shape import noise_terms
from howsure.gp.observations.normal import Normal
from howsure.gp.observations.transforms import TRANSFORMS
from howsure.gp.spec import MEANS, Spec, Time
from howsure.gp.training import Training

AUTO = "auto"
_CHOSEN = ("kernel", "observation", "transform", "varying_noise", "log_inputs", "fill_gaps")  # if they are AUTO
_MODEL_OPTIONS = {*_CHOSEN, "mean", "textbook", "bounds", "priors", "group"}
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
    time: Time | None = None

    @classmethod
    def of(cls, spec: Spec) -> "Design":
        """The same model, for other rows."""
        own, inputs = spec.observation, spec.inputs
        logged = tuple(item.name for item in inputs.items if item.is_log)
        design = cls(spec.kernel, spec.mean, own.name, log_inputs=logged, fills_gaps=spec.fills_gaps, time=spec.time)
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

    def on(self, data: Training) -> "Design":
        """With what the table itself says: that it has groups, and which input orders its rows."""
        design = replace(self, kernel=with_offsets(self.kernel, data.inputs))
        if self.time is not None or (axis := find_axis(data.inputs, data.rows.X)) is None:
            return design
        is_stated = any(isinstance(leaf, Fading) for leaf in parse(self.kernel).leaves())
        is_all = len(data.inputs.own) == 1 and axis.makes_series(data.inputs, data.rows.X)
        return replace(design, time=Time(axis.item.name, is_stated or (axis.is_time and is_all)))

    def spec(self, data: Training, priors: Mapping[str, Any] | None, keep_priors: bool) -> Spec:
        logged = {column_name(name, data.table.names) for name in self.log_inputs}
        inputs, X = data.inputs.on_log_scale(data.rows.X, logged)
        rows, observation = with_gaps_filled(inputs, replace(data.rows, X=X)), OBSERVATIONS[self.observation]()
        gaps = {inputs.names[j]: int(cells) for j, cells in zip(inputs.gappy, rows.empty.sum(axis=0))}
        if np.ptp(rows.y) == 0 and self.transform != "none":
            raise _flat_target(data)
        if isinstance(observation, Normal):
            kind = TRANSFORMS.get(self.transform)
            transform = kind.of(rows.y, self.bounds, self.margins, data.table.target) if kind else None
            able = [item.name for item in inputs.items if len(item.levels) <= NOISY_LEVELS and not item.is_group]
            noisy = able if self.noisy_inputs is None else list(self.noisy_inputs)
            observation = type(observation)(transform, noise_terms(inputs, rows.X, noisy), self.power, gaps)
        elif isinstance(observation, Count):
            observation = Count(gaps)
            _require_counts(data)
        covariance = Covariance(parse(self.kernel), inputs)
        parameters = resolve_parameters(covariance, inputs, observation, rows, self.mean, priors, keep_priors)
        if np.ptp(rows.y) == 0 and any(p.name.startswith("noise") and p.free.any() for p in parameters):
            raise _flat_target(data)
        time = self.time if self.time and self.time.name in inputs.names else None
        return Spec(
            inputs, self.kernel, self.mean, observation, rows, data.skipped, parameters, self.fills_gaps, time=time
        )


def with_offsets(kernel: str, inputs: Inputs) -> str:
    """Groups get an offset each, unless the kernel has its own terms for them."""
    if inputs.group is None or any(leaf.takes_groups for leaf in parse(kernel).leaves()):
        return kernel
    return f"{kernel} + group" if inputs.own else "group"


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


def _is_open(options: Mapping[str, Any], name: str) -> bool:
    return isinstance(options[name], str) and options[name] == AUTO


def _stated_transform(options: Mapping[str, Any]) -> tuple[str, tuple[float, float] | None]:
    require_choice("transform", options["transform"], (AUTO, "none", *TRANSFORMS))
    transform, bounds = options["transform"], None if options["bounds"] is None else _as_bounds(options["bounds"])
    is_closed = bounds is not None and np.isfinite(bounds[1])
    if transform == AUTO:
        transform = "logit" if is_closed else "box-cox" if bounds else "none"
    if transform == "logit" and not is_closed:
        raise InputError("The logit transform needs two finite bounds, such as --bounds 0 100.")
    if bounds and (transform == "none" or (transform != "logit" and is_closed)):
        raise InputError(f"The transform {transform!r} cannot keep to the bounds {bounds}. Leave the transform open.")
    return transform, bounds


def stated_design(options: Mapping[str, Any]) -> tuple[Design, set[str]]:
    """From the estimator's options: the textbook model with whatever they state, and the parts that are left open."""
    require_choice("mean", options["mean"], MEANS)
    require_choice("observation model", options["observation"], (AUTO, *OBSERVATIONS))
    for name in ("varying_noise", "fill_gaps"):
        if options[name] not in (AUTO, True, False):
            raise InputError(f'{name} must be True, False or "auto", not {options[name]!r}.')
    left_open = {name for name in _CHOSEN if _is_open(options, name)}
    stated = {name: options[name] for name in _CHOSEN if name not in left_open}
    kernel, logged = parse(stated.get("kernel", "rbf")), stated.get("log_inputs", ())
    design = Design(
        repr(kernel),
        options["mean"],
        stated.get("observation", "normal"),
        *_stated_transform(options),
        noisy_inputs=None if stated.get("varying_noise") else (),
        log_inputs=tuple(logged) if isinstance(logged, list | tuple) else (logged,),
        fills_gaps=bool(stated.get("fill_gaps")),
    )
    kind = OBSERVATIONS[design.observation]
    if not issubclass(kind, Normal):
        if design.transform != "none" or design.noisy_inputs is None:
            raise InputError("A transform, bounds and varying noise need the normal or the student observation model.")
        left_open -= {"transform", "varying_noise"}
    if kind.hidden and not kind.has_sites:  # only PyMC can fit it, which is too slow to choose by
        if design.fills_gaps:
            raise InputError(f"A GP with {kind().words} cannot fill gaps.")
        return design, set()
    # Priors are in the user's units, and maximum likelihood has none to choose by: both describe a textbook model.
    has_priors = options["priors"] or any(leaf.priors for leaf in kernel.leaves())
    if options["textbook"] or has_priors or options["method"] == "mle":
        return design, set()
    if design.bounds:
        left_open.discard("transform")
    # A kernel or a solver that the user names is meant for the inputs as they are.
    if "kernel" in stated or options["approximation"] in ("hsgp", "inducing"):
        left_open -= {"kernel", "log_inputs"}
    return replace(design, fills_gaps=design.fills_gaps or "fill_gaps" in left_open), left_open - {"fill_gaps"}


def design_after(spec: Spec, options: Mapping[str, Any], changes: Mapping[str, Any]) -> tuple[Design, set[str]]:
    """For a refit: the spec's own design, unless the changes to the options are to the model."""
    return stated_design({**options, **changes}) if changes.keys() & _MODEL_OPTIONS else (Design.of(spec), set())
