"""Match column names and labels as people retype them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from howsure.core.errors import InputError, listed, unknown


def fold(text: str) -> str:
    """A label without its letter case, letter width and outer spaces."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _key(name: object) -> str:
    return re.sub(r"[\s_]+", " ", fold(str(name)))


def find_name(name: object, names: Iterable[str]) -> str | None:
    """The one of `names` that `name` spells, exactly or but for letter case, spaces and underscores."""
    names = list(names)
    if str(name) in names:
        return str(name)
    key = _key(name)
    matches = [candidate for candidate in names if _key(candidate) == key]
    return matches[0] if len(matches) == 1 else None


def column_name(name: object, names: Sequence[str]) -> str:
    """Like `find_name`, but also by position, and an error if there is no such column."""
    found = find_name(name, names)
    if found is None and isinstance(name, int) and 0 <= name < len(names):
        return names[name]
    if found is None:
        raise unknown("column", name, names)
    return found


def match_columns(wanted: Sequence[str], present: Sequence[str]) -> list[str]:
    """The spelling in `present` of each wanted column; an error names all that are missing."""
    exact = set(present)
    found = [name if name in exact else find_name(name, present) for name in wanted]
    if missing := [name for name, match in zip(wanted, found) if match is None]:
        raise InputError(f"The table lacks columns that the fit needs: {listed(missing)}. It has: {listed(present)}.")
    return [match for match in found if match is not None]


def looks_like_id(name: str) -> bool:
    pattern = r"(?i:(^|[\s_.])(id|uuid|index|idx)$|^(row|rownames?|rowid|no\.?|nr\.?|#)$|^unnamed)|[a-z]I[dD]$"
    return re.search(pattern, name) is not None
