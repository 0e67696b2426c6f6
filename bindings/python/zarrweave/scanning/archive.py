"""Many files as one group."""

from typing import Any

from .. import options as _options
from ..group import Group
from ..join import combine
from .choice import Choice
from .single import Scanner


def scan(
    files: Any, concat: Any = None, *, order: str = "coordinate", tolerance: float = 0, **options: Any
) -> Group:
    import glob
    import os

    listed = [files] if isinstance(files, str | os.PathLike) else files
    paths = [found for path in listed for found in sorted(glob.glob(os.fspath(path))) or [os.fspath(path)]]
    scanner = Scanner(Choice(None, frozenset(), ""), _options.encode(options))
    groups = [scanner(path).group for path in paths]
    return combine(groups, [concat] if isinstance(concat, str) else concat or [], order == "given", tolerance)
