"""The one place from which lower layers reach up: a fit saves itself, and results show themselves in a notebook."""

import os
from typing import Any


def save(fit: Any, path: str | os.PathLike[str]) -> None:
    from howsure.storage import fits

    fits.save(fit, path)


def as_html(title: str, findings: list[Any]) -> str:
    from howsure.reporting.page import fragment

    return fragment(title, findings)
