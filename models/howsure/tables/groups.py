"""Columns that seem to say which rows belong together, such as a subject or a site."""

import re

import numpy as np
import pandas as pd

from howsure.tables import frames

# A number under one of the first names is a label. Under one of the others it may be a count, such as years of school.
_UNITS = "subject|subj|participant|patient|person|individual|respondent|animal|rat|mouse|chick|tree|plant|site|station"
_UNITS += "|cluster|plot|block|batch|store|firm"
_OTHER_UNITS = "group|school|hospital|clinic|cent(er|re)|family|household|farm|herd|litter|lab|speaker|user|customer"
_CODE = "id|code|no|nr|number"
_LEAST_GROUPS, _LEAST_CODED_GROUPS = 4, 8


def _words(name: str) -> str:
    return " ".join(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_a-zA-Z]+", name)).lower()


def numbers_groups(column: pd.Series) -> bool:
    """Whole numbers that repeat, under a name such as subject or site_id."""
    if not re.fullmatch(rf"({_UNITS})( ?({_CODE}))?|({_OTHER_UNITS}) ?({_CODE})|(.+ )?id", _words(str(column.name))):
        return False
    if frames.kind_of(column) != "number":
        return False
    values = pd.Series(frames.as_numbers(column)).dropna()
    return bool((values % 1 == 0).all() and values.duplicated().any())


def looks_like_groups(column: pd.Series) -> bool:
    """Such numbers; or labels that repeat, and have such a name or are codes like s01, s02 and s03."""
    if frames.kind_of(column) != "label" and not numbers_groups(column):
        return False
    codes, levels = frames.factorize(column)
    if not _LEAST_GROUPS <= len(levels) <= np.sum(codes >= 0) / 2:
        return False
    is_named = re.fullmatch(rf"({_UNITS}|{_OTHER_UNITS})( ?({_CODE}|name))?|(.+ )?id", _words(str(column.name)))
    stems = {re.sub(r"\d+$", "#", level) for level in levels}
    return bool(is_named) or (len(levels) >= _LEAST_CODED_GROUPS and len(stems) == 1 and stems != {"#"})
