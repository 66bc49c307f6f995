"""This module tells a map or a class, as typed, from the name of a file that holds one."""

import os
import re
from contextlib import suppress
from pathlib import Path

from extforge.errors import ExtforgeError
from extforge.ext.names import Vocabulary
from extforge.modules.base import SteenrodModule
from extforge.modules.files import read_limited
from extforge.modules.finite import FiniteModule
from extforge.modules.presented import PresentedModule

_MAX_BYTES = 1 << 20
_ARROW = re.compile(r"->|=>|↦|→")
_LIKE_A_PATH = re.compile(r"/|\.[A-Za-z]\w*$")


def has_arrow(text: str) -> bool:
    """Tell whether text has an arrow. A bare = is one, except in a path such as stem=20/f.map."""
    return bool(_ARROW.search(text) or ("=" in text and not _LIKE_A_PATH.search(text)))


def _is_class(text: str, module: SteenrodModule) -> bool:
    """Tell whether the text names a class of the module, or of its Ext."""
    if isinstance(module, FiniteModule | PresentedModule):
        if text.strip().lower() in map(str.lower, module.names):
            return True
    elif re.fullmatch(r"[xX]-?\d+|[mM]_-?\d+_\d+", text.strip()):
        return True
    with suppress(ExtforgeError):
        Vocabulary(module).parse(text, of_sphere=False)
        return True
    return False


def map_file(text: str, folder: Path, source: SteenrodModule) -> Path | None:
    """Return the file under `folder` that the text names, or None if it is the map itself."""
    path = folder / os.path.expanduser(text)  # noqa: PTH111 (never raises)
    # Those of Path raise on a name that is too long.
    exists = os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112
    if has_arrow(text) or _is_class(text, source):
        if exists and "/" not in text:
            raise ExtforgeError(
                f'"{text}" is both a map and a file; write "./{text}" for the file, '
                f'or "{text};" for the map'
            )
    elif not exists and _LIKE_A_PATH.search(text):
        raise ExtforgeError(f"cannot read the map {path}: there is no such file")
    return path if exists else None


def read_map(path: Path) -> str:
    """Return the text of a map file, with plain line endings."""
    data = read_limited(path, _MAX_BYTES, lambda why: ExtforgeError(f"map {path.name}: {why}"))
    return "\n".join(data.decode("utf-8-sig", errors="replace").splitlines())
