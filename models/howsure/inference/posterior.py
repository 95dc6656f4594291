"""Draws with their summary and verdict: what a fit has in common with a result from any other sampler."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import pandas as pd

from howsure.core.draws import ROUTES, Draws
from howsure.core.finding import Finding
from howsure.core.limits import LIMITS
from howsure.core.settings import DEFAULT_DRAWS, Settings
from howsure.core.wording import count, either, in_order
from howsure.inference.convergence import Convergence, combined, judge, summarise

_STRICTEST_ACCEPT = 0.99


class Posterior(ABC):
    settings_: Settings
    _cache: dict[str, Any]

    def _cached[T](self, name: str, make: Callable[[], T]) -> T:
        if name not in self._cache:
            self._cache[name] = make()
        return self._cache[name]

    @property
    @abstractmethod
    def draws_(self) -> Draws:
        """The posterior as plain arrays."""

    @property
    @abstractmethod
    def prior_draws_(self) -> Draws | None:
        """Draws from the priors, if there are any."""

    @abstractmethod
    def _power_scaling_tree(self) -> Any:
        """Thinned draws, with their `log_prior` and `log_likelihood` as a `total` each; None if they are unknown."""

    @property
    def _leading_columns(self) -> list[str]:
        """The columns whose parameters a table shows first."""
        return []

    @property
    def stages_(self) -> list[Draws]:
        """The draws of each model that the fit consists of."""
        return [self.draws_]

    def _verdicts(self) -> list[Convergence]:
        return [judge(draws, self.settings_.tails) for draws in self.stages_]

    @property
    def convergence_(self) -> Convergence:
        """The convergence verdict, with its problems and figures."""
        return combined(self._verdicts())

    def summary(self) -> pd.DataFrame:
        """Each parameter's mean, sd and equal-tailed interval, with ArviZ's ESS and R-hat.

        Returns
        -------
        DataFrame
            One row for each parameter. Tail ESS is taken at the ends of the interval.

        Examples
        --------
        >>> from howsure import NaiveBayes
        >>> days = {"sky": ["sun", "sun", "rain", "rain", "sun"], "sail": ["yes", "yes", "no", "no", "no"]}
        >>> fit = NaiveBayes(random_state=0).fit(days, "sail")
        >>> fit.summary().loc["class_share[yes]", ["mean", "lower", "upper"]].round(1).tolist()
        [0.4, 0.1, 0.8]
        """
        stages = zip(self.stages_, self._verdicts())
        return self._cached(
            "summary", lambda: pd.concat(summarise(d, self.settings_.tails, v) for d, v in stages)
        ).copy()

    def diagnose(self) -> Finding:
        """The convergence verdict, with its reasons.

        Returns
        -------
        Finding
            Its `verdict` is "pass", "warn", "fail", or "not applicable" for a point estimate.

        Examples
        --------
        >>> from howsure import GaussianProcess
        >>> table = {"x": [0, 1, 2, 3, 4, 5], "y": [0.1, 0.8, 1.0, 0.1, -0.8, -0.9]}
        >>> fit = GaussianProcess(random_state=0).fit(table, "y")
        >>> fit.diagnose().verdict
        'pass'
        """
        found, stages = self.convergence_, self.stages_
        notes = [note for draws in stages for note in (*draws.notes, *draws.warnings)]
        (chains, length), source = stages[0].shape, ROUTES[stages[0].route]
        if found.verdict == "not applicable":
            text = f"Nothing was sampled, so convergence does not apply: the fit is {source}."
            return Finding("convergence", found.verdict, " ".join([text, *notes]))
        text = f"{count(chains, 'chain')} of {length:,} draws came from {source}."
        if stages[0].route == "exact":
            text = f"The fit has {chains * length:,} independent, {source}."
        if len(stages) > 1:
            text += f" The calibration weights came from {ROUTES[stages[1].route]}."
        if found.problems:
            text += f" They fall short: {'; '.join(found.problems)}."
            return Finding("convergence", found.verdict, " ".join([text, *notes]), self._convergence_advice())
        figures = found.figures
        text += f" The largest R-hat is {figures['r_hat']:.3f}, and the smallest bulk and tail ESS are "
        text += f"{figures['ess_bulk']:,.0f} and {figures['ess_tail']:,.0f}."
        if "bfmi" in figures:
            text += f" No transition diverged, and E-BFMI is {figures['bfmi']:.2f}."
        return Finding("convergence", found.verdict, " ".join([text, *notes]))

    def _convergence_advice(self) -> str:
        narrower = "narrow the widest priors with --prior"
        if self.convergence_.figures.get("divergences"):
            retried = any(f"target_accept={_STRICTEST_ACCEPT}" in note for d in self.stages_ for note in d.notes)
            is_strict = retried or (self.settings_.target_accept or 0) >= _STRICTEST_ACCEPT
            return either(None if is_strict else f"pass --target-accept {_STRICTEST_ACCEPT}", narrower)
        longer = max(DEFAULT_DRAWS, 2 * max(draws.shape[1] for draws in self.stages_))
        is_allowed = longer * self.settings_.chains <= LIMITS["draws in all chains"]
        return either(f"run longer, with --draws {longer}" if is_allowed else narrower)


def parameters(posterior: Posterior) -> Finding:
    table = in_order(posterior.summary().drop(columns="mcse_mean"), posterior._leading_columns)
    if posterior.draws_.is_point:
        values = table["mean"].map("{:.7g}".format).to_frame("value")
        return Finding("parameters", "info", "A point estimate has no intervals.", table=values)
    text = (
        f"Posterior means and sds with {posterior.settings_.ci_prob:.0%} equal-tailed intervals, in the "
        "data's own units."
    )
    note = "ESS counts effective draws and should exceed 400; R-hat compares chains and should stay below 1.01. "
    note += "A dash marks a fixed parameter, or an exact one beyond the hundred that were checked."
    return Finding("parameters", "info", text, table=table, table_note=note)
