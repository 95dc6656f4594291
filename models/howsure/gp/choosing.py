"""Start from the textbook GP, and amend it where the data clearly ask."""

from dataclasses import dataclass, replace

from howsure.core.parallel import one_blas_thread, progress
from howsure.core.settings import Settings
from howsure.core.steps import CLEAR, Step
from howsure.gp.amendments import may_be_counts
from howsure.gp.calendar import Axis
from howsure.gp.climbing import Climber, Path
from howsure.gp.design import Design
from howsure.gp.fitting import SITE_ROWS, is_frozen, is_large
from howsure.gp.hints import Hint
from howsure.gp.judging import MOST_ROWS, Candidate, Judge
from howsure.gp.observations import OBSERVATIONS
from howsure.gp.series.amendments import JUDGED_ROWS, Series
from howsure.gp.series.choosing import as_series
from howsure.gp.training import Training

LEAST_ROWS = 12  # fewer cannot tell models apart, and Laplace's approximation is poor there
_TOLL = 2.0  # on a large table every amendment costs much time, so each must be clear by itself


@dataclass(frozen=True)
class Choice:
    design: Design
    steps: tuple[Step, ...] = ()
    hint: Hint | None = None


def _best(data: Training, design: Design, left_open: set[str], cores: int | None) -> tuple[Path, Candidate | None]:
    """The best path, and the stated model that it must clearly beat. That of a series stands without."""
    is_whole, toll = "observation" in left_open and may_be_counts(data), _TOLL if len(data.rows) > SITE_ROWS else 0.0
    series = None
    if design.time is not None and "kernel" in left_open:
        series = Series(Axis.of(data.inputs, data.rows.X, design.time.name), data)
        if design.time.makes_series and series.axis.item.kind == "date":
            return as_series(series, design, left_open, cores), None
    judge = Judge(data, cores, is_whole)
    plain = Climber(judge, left_open, toll).best(stated := judge.fit(design))
    if series is None or design.time is None or not series.axis.makes_series(data.inputs, data.rows.X):
        return plain, stated
    if not (series.axis.is_time or "matern12" in plain.end.design.kernel or series.shown_period([])):
        return plain, stated
    path, judge = as_series(series, design, left_open, cores), Judge(data, cores, is_whole, series.latest(MOST_ROWS))
    lead = judge.fit(path.end.design, path.end).score - judge.fit(plain.end.design, plain.end).score
    if lead > (-CLEAR if design.time.makes_series else CLEAR):
        return path, None
    return replace(plain, steps=(*plain.steps, Step("a series in place of these", plain.gain + lead, False))), stated


def choose(data: Training, design: Design, left_open: set[str], approximation: str, settings: Settings) -> Choice:
    def has_power(design: Design) -> bool:
        return design.transform == "box-cox" and design.power is None

    has_sites = OBSERVATIONS[design.observation].has_sites
    needs_power = has_power(design) and is_large(len(data.rows), has_sites, approximation, settings)
    left_open = left_open if len(data.rows) >= LEAST_ROWS else set()
    if not (left_open or needs_power):
        return Choice(design)
    with one_blas_thread(), progress("Choosing the model", None, settings.progressbar):
        path, stated = _best(data, design, left_open, settings.cores)
        if stated and not (needs_power or path.gain >= CLEAR or path.end.design.observation == "count"):
            hint = stated.summit.hint(None, is_thorough=stated.summit.rows == len(data.rows))
            return Choice(design, tuple(replace(step, kept=False) for step in path.steps), hint)
        design, hint = path.end.design, path.end.summit.hint()
        # A large table's solver needs targets that stay as they are, and a long series is quicker with them.
        is_long = len(data.rows) > JUDGED_ROWS and approximation != "exact" and settings.method != "nuts"
        if has_power(design) and (is_long or is_frozen(design.spec(data, None, True), approximation, settings, hint)):
            design = replace(design, power=hint.theta["power"].item())
    return Choice(design, path.steps, hint)
