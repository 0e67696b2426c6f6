"""What the commands share: opening what the arguments name, and printing."""

import json
import math
from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from .._ffi import redacted
from ..array import Array
from ..display import printable
from ..group import Group
from ..opening import as_node
from ..options import Options


def options(arguments: Namespace) -> Options:
    return Options(
        allow=arguments.allow,
        remap=dict(arguments.remap),
        verify=not arguments.no_verify,
        threads=arguments.threads,
    )


def opened(arguments: Namespace, path: str = "") -> Array | Group:
    root = as_node(arguments.location, **options(arguments))
    if not path.strip("/"):
        return root
    if isinstance(root, Array):
        raise KeyError(f"{redacted(arguments.location)} is itself an array, so give / in place of {path!r}")
    node: Array | Group = root[path.strip("/")]
    return node


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def print_table(rows: Iterable[Sequence[str]]) -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_json(value: object) -> None:
    print(json.dumps(_strict(value), indent=2))


def _strict(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become text, as in Zarr."""
    if isinstance(value, dict):
        return {name: _strict(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    return json.dumps(value) if isinstance(value, float) and not math.isfinite(value) else value
