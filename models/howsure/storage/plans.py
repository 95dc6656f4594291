"""The saved form of a Naive Bayes model's amendments."""

import numpy as np

from howsure.core.errors import require_choice
from howsure.core.steps import Step
from howsure.core.words import Words
from howsure.naive_bayes.blocks.added import Added
from howsure.naive_bayes.blocks.coding import KINDS, Coding
from howsure.naive_bayes.blocks.covariance import Covariance
from howsure.naive_bayes.blocks.table import Table
from howsure.naive_bayes.plan import Plan, Wishes
from howsure.storage.record import STEP, Plain, Record, require

_PLAN = Words(
    limits="wild_beyond",
    strengths="learned_prior_rows",
    groups="terms_by_weight",
    textbook_loss="textbook_log_loss",
    scored_rows="rows_scored",
)
_WISHES = Words(calibrate="calibrate", dependence="dependence", stated="columns_with_a_stated_family")
_BLOCK = Words(name="term", strength="prior_rows")
# Each kind of block, with the words for its arrays.
_BLOCKS: dict[str, tuple[type[Added], Words]] = {
    "table": (Table, Words(counts="counts")),
    "covariance": (
        Covariance,
        Words(
            origin="origin", unit="unit", rows="rows", average="average", scatter="scatter", typical="prior_covariance"
        ),
    ),
}


def _write_block(record: Record, number: int, block: Added) -> Plain:
    kind, arrays = next((kind, words) for kind, (own, words) in _BLOCKS.items() if isinstance(block, own))
    record.put(f"term_{number}/", arrays.write(block))
    columns = [{"name": each.column, "read_as": each.kind, "marks": list(each.marks)} for each in block.codings]
    return _BLOCK.write(block) | {"kind": kind, "columns": columns}


def _read_block(record: Record, number: int, plain: Plain, classes: int) -> Added:
    for column in plain["columns"]:
        require_choice("way to read a column", column["read_as"], KINDS)
    codings = tuple(Coding(each["name"], each["read_as"], tuple(each["marks"])) for each in plain["columns"])
    kind, words = _BLOCKS[plain["kind"]]
    arrays = words.read(record.under(f"term_{number}/"))
    require(all(np.isfinite(each).all() for each in arrays.values()), "a term's statistics are not numbers")
    block = kind(codings=codings, **_BLOCK.read(plain), **arrays)
    require(block.classes == classes, "a term lacks classes")
    return block


def write_plan(record: Record, plan: Plan) -> Plain:
    return _PLAN.write(plan) | {
        "stated": _WISHES.write(plan.wishes),
        "terms": [_write_block(record, number, block) for number, block in enumerate(plan.added)],
        "choices": list(map(STEP.write, plan.steps)),
    }


def read_plan(record: Record, plain: Plain, classes: int) -> Plan:
    return Plan(
        Wishes(**_WISHES.read(plain["stated"])),
        added=tuple(_read_block(record, number, each, classes) for number, each in enumerate(plain["terms"])),
        steps=tuple(Step(**STEP.read(step)) for step in plain["choices"]),
        **_PLAN.read(plain),
    )
