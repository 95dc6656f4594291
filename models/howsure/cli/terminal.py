"""Printing users' text."""

import re
import sys
from typing import TextIO


def say(text: str, stream: TextIO | None = None) -> None:
    """Print users' text without letting it steer the terminal or trip its encoding."""
    stream = stream or sys.stderr
    encoding = stream.encoding or "utf-8"
    print(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", "?", text).encode(encoding, "replace").decode(encoding), file=stream)
