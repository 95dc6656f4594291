"""The saved form of a Gaussian-process fit."""

import numpy as np

from howsure.core.errors import require_choice
from howsure.core.limits import check_limit
from howsure.core.settings import Settings
from howsure.core.steps import Step
from howsure.core.table import TrainingTable
from howsure.core.words import Words
from howsure.gp.estimator import GaussianProcess
from howsure.gp.inputs import Input, Inputs
from howsure.gp.kernels.base import Kernel
from howsure.gp.observations import OBSERVATIONS
from howsure.gp.rows import Rows
from howsure.gp.solvers.accuracy import Accuracy
from howsure.gp.solvers.bases import HilbertBasis, InducingBasis
from howsure.gp.solvers.frozen import Frozen
from howsure.gp.solvers.low_rank import Compression
from howsure.gp.solvers.neighbours import Blocks
from howsure.gp.solvers.sites import Sites
from howsure.gp.solvers.tiles import Tiles
from howsure.gp.spec import Spec, Time
from howsure.storage.record import STEP, Plain, Record, read_parameters, require, write_parameters

ESTIMATOR = GaussianProcess
_INPUT = Words(
    name="name",
    kind="kind",
    levels="levels",
    unit="time_unit",
    monthly="equal_months",
    centre="centre",
    low="low",
    high="high",
    sd="sd",
    distinct="distinct_values",
    log_shift="log_shift",
    has_gaps="has_gaps",
    is_group="names_groups",
)
_ROWS = Words(X="inputs", y="target", known="known_variance", empty="filled_cells")
_ACCURACY = Words(
    rows="rows",
    mean_error="mean_error",
    sd_error="sd_error",
    curve_error="curve_error",
    density_error="log_density_error_per_row",
    enlargements="enlargements",
    settled="settled",
)
_TILES = Words(lows="lows", highs="highs", weights="column_weights")
_BLOCKS = Words(given="neighbours_of_blocks", own="rows_of_blocks")
_COMPRESSION = Words(
    whitener="whitener",
    strengths="eigenvalues",
    projected="projected_targets",
    levels="known_variances",
    counts="rows_per_variance",
    residual_grams="residual_products",
)
_FROZEN = Words(targets="targets", variances="variances", shortfalls="log_density_shortfalls")

_TIME = Words(name="column", makes_series="rows_are_a_series")
_BOX = Words(corners="corner", widths="width", orders="orders")


def write_options(options: Plain) -> Plain:
    if isinstance(options["kernel"], Kernel):
        options["kernel"] = repr(options["kernel"])
    for name in ("categorical", "log_inputs"):
        if not isinstance(options[name], str | int | None):
            options[name] = list(options[name])
    return options | {"bounds": None if options["bounds"] is None else list(options["bounds"])}


def read_options(plain: Plain) -> Plain:
    return plain | {"bounds": plain["bounds"] and tuple(plain["bounds"])}


def _write_solver(record: Record, spec: Spec) -> Plain:
    found = spec.approximation
    if found is None:
        return {"kind": "exact"}
    plain: Plain = {"accuracy": _ACCURACY.write(spec.accuracy)}
    if isinstance(found, Tiles):
        record.put("solver/", _TILES.write(found) | _BLOCKS.write(found.blocks))
        return plain | {"kind": "tiles"}
    record.put("solver/", _COMPRESSION.write(found))
    plain["reference_variance"] = found.reference
    if isinstance(found.basis, InducingBasis):
        record.put("solver/", {"points": found.basis.points})
        record.put("solver/anchors/", found.basis.anchors)
        return plain | {"kind": "inducing"}
    for word, terms in _BOX.write(found.basis).items():
        record.put(f"solver/{word}_", {str(term): values for term, values in enumerate(terms)})
    return plain | {"kind": "hsgp", "terms": len(found.basis.orders)}


def _read_solver(record: Record, plain: Plain) -> Compression | Tiles:
    arrays = record.under("solver/")
    if plain["kind"] == "tiles":
        return Tiles(**_TILES.read(arrays), blocks=Blocks(**_BLOCKS.read(arrays)))
    basis: HilbertBasis | InducingBasis
    if plain["kind"] == "inducing":
        basis = InducingBasis(arrays["points"], record.under("solver/anchors/"))
    else:
        boxes = {word: [arrays[f"{word}_{term}"] for term in range(plain["terms"])] for word in _BOX.words.values()}
        basis = HilbertBasis(**_BOX.read(boxes))
        require(all(orders.max() <= len(orders) for orders in basis.orders), "its basis has gaps")
    check_limit("rows for the exact GP", max(basis.size, len(arrays["whitener"])))
    return Compression(basis, plain["reference_variance"], **_COMPRESSION.read(arrays))


def _largest_tile(tiles: Tiles, rows: Rows) -> int:
    places = np.hstack([tiles.blocks.given, tiles.blocks.own])
    require(places.dtype.kind == "i" and places.max() < len(rows), "its blocks do not match its rows")
    return max(int(np.bincount(tiles.owners(rows.X)).max()), places.shape[1])


def _write_sites(record: Record, spec: Spec) -> Plain | None:
    if spec.sites is None:
        return None
    if isinstance(spec.sites, Frozen):
        record.put("sites/", _FROZEN.write(spec.sites))
        return {"kind": "frozen", "error": spec.site_error}
    record.put("sites/", {"cavity_gaps": spec.sites.gaps, "cavity_variances": spec.sites.variances})
    return {"kind": "renewed", "error": spec.site_error}


def _read_sites(record: Record, plain: Plain | None, rows: Rows) -> tuple[Sites | Frozen | None, float | None]:
    if plain is None:
        return None, None
    arrays = record.under("sites/")
    require(all(values.shape == rows.y.shape for values in arrays.values()), "its sites do not match its rows")
    if plain["kind"] == "frozen":
        return Frozen(**_FROZEN.read(arrays)), plain["error"]
    return Sites(arrays["cavity_gaps"], arrays["cavity_variances"]), plain["error"]


def write(record: Record, fit: GaussianProcess) -> Plain:
    spec = fit.spec_
    record.arrays |= _ROWS.write(spec.rows) | {"rows_left_out": spec.skipped}
    return {
        "inputs": [_INPUT.write(item) for item in spec.inputs.items],
        "kernel": spec.kernel,
        "mean": spec.mean,
        "observation": {"name": spec.observation.name} | spec.observation.saved(),
        "fills_gaps": spec.fills_gaps,
        "parameters": write_parameters(spec.parameters),
        "solver": _write_solver(record, spec),
        "sites": _write_sites(record, spec),
        "time": spec.time and _TIME.write(spec.time),
        "choices": list(map(STEP.write, spec.steps)),
    }


def read(record: Record, table: TrainingTable, settings: Settings) -> Spec:
    plain = record.specification
    inputs, rows = Inputs([Input(**_INPUT.read(item)) for item in plain["inputs"]]), Rows(**_ROWS.read(record.arrays))
    check_limit("GP inputs", len(inputs.items))
    require(rows.X.shape == (len(rows.y), inputs.places[-1].stop), "its inputs do not match its rows")
    require(rows.empty.shape == (len(rows), len(inputs.gappy)), "its empty cells do not match its rows")
    require_choice("observation model", plain["observation"]["name"], OBSERVATIONS)
    observation = OBSERVATIONS[plain["observation"]["name"]].restored(plain["observation"])
    approximation, accuracy, largest = None, None, len(rows)
    if (solver := plain["solver"])["kind"] != "exact":
        approximation, accuracy = _read_solver(record, solver), Accuracy(**_ACCURACY.read(solver["accuracy"]))
        largest = _largest_tile(approximation, rows) if isinstance(approximation, Tiles) else 0
    steps = tuple(Step(**STEP.read(step)) for step in plain["choices"])
    parameters, skipped = read_parameters(plain["parameters"]), record.arrays["rows_left_out"]
    spec = Spec(
        inputs,
        plain["kernel"],
        plain["mean"],
        observation,
        rows,
        skipped,
        parameters,
        plain["fills_gaps"],
        approximation,
        accuracy,
        steps,
        *_read_sites(record, plain["sites"], rows),
        plain["time"] and Time(**_TIME.read(plain["time"])),
    )
    check_limit("rows for the exact GP", 0 if spec.is_recursive else largest)
    return spec
