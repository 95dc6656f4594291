"""What a fit chose, and what it found most telling."""

from typing import TYPE_CHECKING

import pandas as pd

from howsure.core.errors import listed
from howsure.core.finding import Finding, Picture
from howsure.core.steps import CLEAR
from howsure.core.wording import count, number
from howsure.naive_bayes import plots

if TYPE_CHECKING:
    from howsure.naive_bayes.estimator import NaiveBayes


def choices(fit: "NaiveBayes") -> Finding | None:
    plan, steps = fit.spec_.plan, fit.choices_
    if not plan.steps:
        return None
    text = f"The model was not amended, because no steps together gained {CLEAR:g} in log score on held-out rows."
    if plan.is_chosen:
        kept = steps[steps["kept"]]
        text = (
            f"Held-out rows asked for {'; then '.join(kept['step'])}. That takes their log loss from the textbook "
            f"model's {number(plan.textbook_loss)} to {number(kept['log_loss'].iloc[-1])}."
        )
    start = {"step": ["the textbook model"], "gain": 0.0, "kept": True, "log_loss": plan.textbook_loss}
    table = pd.concat([pd.DataFrame(start), steps]).set_index("step")
    note = (
        f"Each step was tried on top of those kept above it, and scored on {count(round(plan.scored_rows), 'row')} "
        "that it had not seen. The gain is in log score over all of them. These scores picked the steps, so the last "
        "is a little hopeful."
    )
    caption = "From the textbook model down to the final one. Each move to the left is what an assumption had cost."
    picture = Picture(lambda: plots.ladder(table), "Held-out log loss after each step", caption)
    return Finding("choices", "info", text, table=table, table_note=note, figures=[picture] if plan.is_chosen else [])


def telling(fit: "NaiveBayes") -> Finding | None:
    table = fit.telling(12).reset_index()
    if (table := table[table["lower"] > 0]).empty:
        return None
    table.index = pd.Index(table.pop("column") + ": " + table.pop("level"), name="word or level")
    first = table.groupby("class", sort=False).head(1)
    text = f"The surest signs are {listed((f'{name} (for {own})' for name, own in first['class'].items()), 4)}."
    note = "The log ratio compares a word's or level's share in its class with that in the others: 2.3 is tenfold."
    name = "telling words" if "text" in fit.table_.kinds.values() else "telling levels"
    return Finding(name, "info", text, table=table, table_note=note)
