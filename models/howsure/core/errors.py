"""The error for anything a user can mend, and the checks that many callers share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad data or settings. The message names the cause.

    Examples
    --------
    >>> from howsure import InputError, NaiveBayes
    >>> try:
    ...     NaiveBayes(method="mapp").fit([[1], [2]], [0, 1])
    ... except InputError as error:
    ...     print(error)
    There is no method 'mapp'. Did you mean 'map'? The choices are: sample, nuts, map, mle.
    """


def listed(items: Iterable[object], most: int = 12) -> str:
    """Join names for a sentence, cutting a long list short."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def unknown(what: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a misspelt name, with the nearest right one and the full list."""
    names = [str(choice) for choice in choices]
    near = get_close_matches(str(name), names, n=1)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"There is no {what} {name!r}.{hint} The choices are: {listed(names, 40) or 'none'}.")


def require_choice(what: str, name: object, choices: Iterable[str]) -> None:
    if not isinstance(name, str) or name not in choices:
        raise unknown(what, name, choices)
