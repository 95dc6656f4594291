"""Figures of a fitted Gaussian process."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from howsure.answers.effects import moves
from howsure.core.arithmetic import some_positions
from howsure.core.errors import InputError
from howsure.core.names import column_name
from howsure.core.streams import Stream
from howsure.figures.style import COLOURS, INK, finish, label, new_figure
from howsure.gp.kernels.series import Season

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from howsure.gp.estimator import GaussianProcess
    from howsure.inference.elpd import LeaveOneOut

_POINTS = 1500  # more would only blacken the picture
_SHOWN_PERIODS, _GROUPS = 12, 40


def _data(fit: "GaussianProcess") -> tuple[pd.DataFrame, np.ndarray]:
    spec = fit.spec_
    rows = spec.rows[some_positions(len(spec.rows), _POINTS, Stream.PLOTTED_ROWS.same_for_all())]
    return spec.inputs.decode(rows.X), rows.y


def typical_rows(fit: "GaussianProcess", rows: int) -> np.ndarray:
    """Encoded rows with each input at its median or commonest level, in a new group."""
    spec = fit.spec_
    X = spec.rows.X[:: len(spec.rows) // 20_000 + 1]
    row = np.median(X, axis=0)
    for item, place in zip(spec.inputs.items, spec.inputs.places):
        if item.kind == "categorical":
            row[place] = item.indicators(np.where(item.is_group, -1, X[:, place].sum(axis=0).argmax(keepdims=True)))
    return np.tile(row, (rows, 1))


def _line(
    fit: "GaussianProcess", name: str, points: int, margin: float = 0.0, reach: float | None = None
) -> pd.DataFrame:
    """Typical rows that run along one input, or along its last `reach`."""
    inputs = fit.spec_.inputs
    item, place = inputs.items[j := inputs.names.index(name)], inputs.places[j]
    start = item.low - margin * item.extent if reach is None else item.high - reach
    values = np.linspace(start, item.high + margin * item.extent, points)[:, None]
    if item.kind == "categorical":
        values = item.indicators(np.arange(min(len(item.levels), 12)))
    X = typical_rows(fit, len(values))
    X[:, place] = values
    return inputs.decode(X)


def by_effect(fit: "GaussianProcess") -> list[str]:
    """The inputs, from the one along which the curve swings most."""
    surface = fit._surface(None)
    ranked = fit._cached("by effect", lambda: [move.name for move in moves(surface, surface.inputs)])
    return list(dict.fromkeys([*ranked, *surface.inputs])) or fit.spec_.inputs.names


def _name_axis(axis: Any, values: pd.Series, side: str = "xaxis") -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    ruler = getattr(axis, side)
    ruler.set_label_text(label(values.name))
    if values.dtype.kind == "M":
        ruler.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
        ruler.set_major_formatter(ConciseDateFormatter(locator))


def draw_bands(axis: Any, fit: "GaussianProcess", x: pd.Series, table: pd.DataFrame) -> None:
    method, level = fit.settings_.label, f"{fit.settings_.ci_prob:.0%}"
    colour, is_level = COLOURS[method], x.dtype.kind not in "fiM"
    at = np.arange(len(x)) if is_level else x
    for part, name, alpha in (("obs", "new observation", 0.15), ("curve", "curve", 0.35)):
        if f"{part}_lower" in table:
            draw = axis.vlines if is_level else axis.fill_between
            draw(
                at,
                table[f"{part}_lower"],
                table[f"{part}_upper"],
                color=colour,
                alpha=alpha,
                lw=8 if is_level else 0,
                label=f"{level}: {name}",
            )
    axis.plot(at, table["mean"], "o" if is_level else "-", color=colour, lw=1.5, label=method)
    if is_level:
        axis.set_xticks(
            at,
            [label(value, 14) for value in x],
            rotation=30 if len(x) > 3 else 0,
            ha="right" if len(x) > 3 else "center",
        )
        axis.set_xlim(-0.5, len(x) - 0.5)
    _name_axis(axis, x)


def _along(
    axis: Any,
    fit: "GaussianProcess",
    line: pd.DataFrame,
    name: str,
    table: pd.DataFrame,
    beside: "GaussianProcess | None",
) -> None:
    draw_bands(axis, fit, line[name], table)
    if beside is not None and line[name].dtype.kind in "fiM":
        other, method = beside.predict_table(line), beside.settings_.label
        axis.plot(line[name], other["mean"], "--", color=COLOURS[method], lw=1.3, label=method)
        for side in ("lower", "upper"):
            axis.plot(
                line[name],
                other[f"curve_{side}"],
                ":",
                color=COLOURS[method],
                lw=1,
                label=f"{method}'s band for the curve",
            )


def curve(fit: "GaussianProcess", beside: "GaussianProcess | None" = None, X: Any = None, draws: int = 6) -> "Figure":
    """One input: the data, both bands and some posterior curves, with another fit's curve beside them."""
    if len(names := fit.spec_.inputs.names) != 1:
        raise InputError(f"curve needs a fit with one input, and this has {len(names)}. Use maps or slices.")
    figure, (axis,) = new_figure(height=3.8)
    data, y = _data(fit)
    line = _line(fit, names[0], 500 if len(y) > 200 else 250, 0.1) if X is None else fit._align(X, names)
    _along(axis, fit, line, names[0], fit._bands(line), beside)
    if line[names[0]].dtype.kind in "fiM":
        for drawn in fit.sample_y(line, draws).T if draws else ():
            axis.plot(
                line[names[0]], drawn, color=COLOURS[fit.settings_.label], lw=0.5, alpha=0.6, label="drawn curves"
            )
        axis.scatter(data[names[0]], y, s=np.clip(1000 / len(y), 3, 22), color=INK, lw=0, zorder=3, label="data")
    axis.set_ylabel(label(fit.table_.target))
    return finish(figure)


def strongest(fit: "GaussianProcess") -> "Figure":
    """The curve along the strongest input, among the data as they would be if their other inputs were typical."""
    name, (data, y), inputs = by_effect(fit)[0], _data(fit), fit.spec_.inputs
    figure, (axis,) = new_figure(height=3.6)
    line, others = _line(fit, name, 200), [item.name for item in inputs.own if item.name != name]
    draw_bands(axis, fit, line[name], fit._bands(line))
    if others:
        own, typical = (fit._surface(None).means(rows)[:, 0] for rows in (data, data.assign(**line[others].iloc[0])))
        is_ratio = not fit.spec_.observation.has_the_curves_mean and own.min() > 0
        y = y * typical / own if is_ratio else y + typical - own
    x = data[name]
    if x.dtype.kind not in "fiM":
        x = x.map({level: place for place, level in enumerate(line[name])})
        x += Stream.PLOTTED_ROWS.same_for_all().uniform(0.1, 0.3, len(x))
    elif inputs.group is not None and not others:
        for _, own in list(data.assign(**{fit.table_.target: y}).groupby(inputs.names[inputs.group]))[:_GROUPS]:
            own = own.sort_values(name)
            axis.plot(own[name], own[fit.table_.target], color=INK, lw=0.4, alpha=0.4)
    axis.scatter(x, y, s=np.clip(1000 / len(y), 3, 22), color=INK, lw=0, zorder=3, label="data")
    axis.set_ylabel(label(fit.table_.target))
    return finish(figure)


def slices(
    fit: "GaussianProcess", beside: "GaussianProcess | None" = None, names: Sequence[str] | None = None
) -> "Figure":
    """The curve along each input, with the others at their median or commonest level. By default the top nine."""
    names = [column_name(name, fit.spec_.inputs.names) for name in names or by_effect(fit)[:9]]
    figure, axes = new_figure(len(names), 2 if len(names) == 4 else 3, 2.2, sharey=True)
    lines = {name: _line(fit, name, 60) for name in names}
    tables = fit._bands(pd.concat(lines))  # together, they share each draw's factorisation
    for axis, name in zip(axes, names):
        _along(axis, fit, lines[name], name, tables.loc[name], beside)
    figure.supylabel(label(fit.table_.target), fontsize=10)
    return finish(figure)


def maps(fit: "GaussianProcess") -> "Figure":
    """Two numeric inputs: the mean, and the sd of the curve."""
    inputs = fit.spec_.inputs
    if not len(inputs.items) == len(inputs.measured) == 2:
        raise InputError("maps needs a fit with two numeric or date inputs. Use curve or slices.")
    mesh = np.meshgrid(*(np.linspace(item.low, item.high, 45) for item in inputs.items))
    grid, (data, _) = inputs.decode(np.column_stack([part.ravel() for part in mesh])), _data(fit)
    parts = fit.variance_parts(grid)
    layers = {
        "mean": fit.predict(grid),
        "sd of the curve": np.sqrt(parts["function"] + parts["hyperparameters"]).to_numpy(),
    }
    figure, axes = new_figure(2, height=3.1)
    for axis, (title, values), colours in zip(axes, layers.items(), ("viridis", "Blues")):
        filled = axis.contourf(
            *(grid[name].to_numpy().reshape(45, 45) for name in grid), values.reshape(45, 45), 12, cmap=colours
        )
        axis.scatter(*(data[name] for name in data), s=5, color="white", edgecolor=INK, lw=0.4)
        figure.colorbar(filled).ax.tick_params(labelsize=9)
        axis.set_title(f"{label(fit.table_.target)}: {title}", fontsize=10)
        for name, side in zip(grid, ("xaxis", "yaxis")):
            _name_axis(axis, grid[name], side)
    return finish(figure)


def components(fit: "GaussianProcess", X: Any = None) -> "Figure":
    """Each term of the kernel's sum, along the first input that the term uses. A season shows its last periods."""
    covariance, inputs = fit.spec_.covariance, fit.spec_.inputs
    figure, axes = new_figure(min(len(covariance.terms), 8), 1, 1.5)
    for t, (axis, term) in enumerate(zip(axes, covariance.terms)):
        factor = covariance.factors[term[0]]
        item = inputs.items[factor.columns[0]]
        reach = min(item.extent, _SHOWN_PERIODS * factor.leaf.period) if isinstance(factor.leaf, Season) else None
        line = _line(fit, item.name, 400, reach=reach) if X is None else fit._align(X, inputs.names)
        title = covariance.term_names[t]
        if X is None and inputs.group is not None and not item.is_group:
            group = inputs.items[inputs.group]
            line[group.name] = group.levels[0]
            title += f", for {label(group.levels[0])}" * any(covariance.factors[j].leaf.takes_groups for j in term)
        draw_bands(axis, fit, line[item.name], fit._bands(line, [t]))
        axis.set_title(title, fontsize=10, loc="left")
    return finish(figure)


def prior_curves(fit: "GaussianProcess", count: int = 20) -> "Figure":
    """Curves drawn from the priors alone, along the first numeric input, behind the data."""
    inputs = fit.spec_.inputs
    name = inputs.names[(inputs.measured or [0])[0]]
    figure, (axis,) = new_figure(height=2.8)
    (data, y), line = _data(fit), _line(fit, name, 200)
    x, at = (frame[name] if inputs.measured else frame[name].map(label) for frame in (line, data))
    for drawn in fit.prior_predictive(line, count, noise=False).T:
        axis.plot(x, drawn, color=COLOURS["prior"], lw=0.7, alpha=0.8, label="curves from the priors")
    axis.scatter(at, y, s=np.clip(1000 / len(y), 3, 22), color=INK, lw=0, zorder=3, label="data")
    if not fit.spec_.observation.has_the_curves_mean:  # one curve through an exponential can dwarf all the others
        axis.set_ylim(y.min() - 0.1 * np.ptp(y), min(axis.get_ylim()[1], y.max() + 3 * np.ptp(y)))
    axis.set_ylabel(label(fit.table_.target))
    _name_axis(axis, line[name])
    return finish(figure)


def loo_pit(loo: "LeaveOneOut", method: str = "full Bayes") -> "Figure":
    """Held-out predictions against the data, and how far their PIT values are from uniform."""
    from scipy.special import betaincinv

    table, (figure, (left, right)) = loo.table, new_figure(2, height=2.9)
    left.scatter(
        table["mean"], table["observed"], s=np.clip(1500 / len(table), 4, 22), color=COLOURS[method], lw=0, alpha=0.7
    )
    left.axline((table["mean"].mean(),) * 2, slope=1, color=COLOURS["prior"], lw=0.8)
    left.set(xlabel="held-out prediction", ylabel="observed")
    order = np.unique(np.linspace(1, len(table), 200).astype(int))
    expected = order / (len(table) + 1)
    low, high = (betaincinv(order, len(table) + 1 - order, tail) - expected for tail in (0.005, 0.995))
    right.fill_between(expected, low, high, color=COLOURS["prior"], alpha=0.25, lw=0)
    right.plot(expected, np.sort(table["pit"])[order - 1] - expected, color=COLOURS[method])
    right.set(xlabel="expected LOO-PIT", ylabel="observed minus expected", xlim=(0, 1))
    return finish(figure)


def residuals(z: np.ndarray, against: Mapping[str, Any], method: str = "full Bayes") -> "Figure":
    """Standardised held-out residuals against each given quantity, and against Normal quantiles."""
    from scipy.special import ndtri

    figure, axes = new_figure(len(against) + 1, height=2.5, sharey=True)
    sides = {**against, "Normal quantile": ndtri((np.argsort(np.argsort(z)) + 0.5) / len(z))}
    for axis, (name, values) in zip(axes, sides.items()):
        x = pd.Series(np.asarray(values), name=name)
        x = x if x.dtype.kind in "fiM" else x.map(lambda value: label(value, 10))
        axis.scatter(x, z, s=np.clip(1500 / len(z), 4, 22), color=COLOURS[method], lw=0, alpha=0.7)
        _name_axis(axis, x)
    for axis in axes[:-1]:
        axis.axhspan(-2, 2, color=COLOURS["prior"], alpha=0.15, lw=0, zorder=0)
    axes[-1].axline((0, 0), slope=1, color=COLOURS["prior"], lw=0.8)
    axes[0].set_ylabel("residual / sd")
    return finish(figure)
