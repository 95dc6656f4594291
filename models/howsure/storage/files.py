"""Write files so that they change together or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

type Content = bytes | memoryview | Iterable[bytes]


def write_files(contents: Mapping[Any, Content]) -> None:
    """Write every file aside, and only then move them all into place. Name the largest last: it is never copied."""
    with ExitStack() as cleanup:

        def beside(path: Path) -> Path:
            hidden = path.with_name(f".{path.name}.{secrets.token_hex(8)}.part")
            cleanup.callback(hidden.unlink, missing_ok=True)
            return hidden

        written = {}
        for name, content in contents.items():
            path = Path(name)
            pieces = [content] if isinstance(content, bytes | memoryview) else content
            if path.exists() and not path.is_file() and not path.is_dir():  # a pipe or a device cannot be replaced
                with path.open("wb") as stream:
                    stream.writelines(pieces)
                continue
            path = path.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.is_dir():
                raise IsADirectoryError(21, "It is a folder", str(path))
            written[path] = beside(path)
            with written[path].open("wb") as file:
                if path.exists():
                    shutil.copymode(path, written[path])
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
        earlier = {path: Path(shutil.copy2(path, beside(path))) for path in list(written)[:-1] if path.exists()}
        _move_all(written, earlier)


def _move_all(written: dict[Path, Path], earlier: dict[Path, Path]) -> None:
    """A move can fail too, as on Windows onto an open file. The files moved before it are then put back."""
    try:
        for path, aside in written.items():
            aside.replace(path)
    except BaseException:
        moved = [path for path, aside in written.items() if not aside.exists()]
        if len(moved) < len(written):
            for path in moved:
                if path in earlier:
                    earlier[path].replace(path)
                else:
                    path.unlink()
        raise
