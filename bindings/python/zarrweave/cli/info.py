"""The command `info`. It reads no source."""

from argparse import Namespace
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from .._ffi import redacted
from ..array import Array
from ..display import dimensions, format_bytes, printable, storage
from ..errors import FormatError
from ..group import Group
from .common import counted, opened, print_json, print_table
from .status import Status

_MOST_PARTS, _MOST_SOURCES = 24, 5

Row = tuple[str, str, str, str, str]


def info(arguments: Namespace) -> Status:
    node = opened(arguments, arguments.path)
    sources = list(map(redacted, node.sources))
    if arguments.json:
        print_json(_facts(node) | {"sources": sources})
        return Status.OK
    print_table(_tree(node, "") if isinstance(node, Group) else [_row(node.name or "/", node)])
    if isinstance(node, Array) and len(node.parts) > 1:
        _print_parts(node)
    if attributes := node._description["attributes"]:
        print("\nAttributes:")
        print_table((f"  {name}", str(value)[:200]) for name, value in attributes.items())
    print(f"\n{counted(len(sources), 'source')}{':' * bool(sources)}")
    for source in sources if arguments.sources else sources[:_MOST_SOURCES]:
        print(f"  {printable(source)}")
    if len(sources) > _MOST_SOURCES and not arguments.sources:
        print(f"  and {len(sources) - _MOST_SOURCES:,} more, which --sources lists")
    return Status.OK


def _row(name: str, array: Array) -> Row:
    return name, dimensions(array), str(array.dtype), format_bytes(array.nbytes), storage(array)


def _members(group: Group) -> Iterator[tuple[str, Array | Group | FormatError]]:
    """One array that cannot be opened does not hide the others."""
    for name in group:
        try:
            yield name, group[name]
        except FormatError as error:
            yield name, error


def _tree(group: Group, indent: str) -> Iterator[Row]:
    for name, member in _members(group):
        if isinstance(member, Array):
            yield _row(indent + name, member)
        elif isinstance(member, Group):
            yield f"{indent}{name}/", "", "", "", ""
            yield from _tree(member, indent + "  ")
        else:
            yield indent + name, "", "", "", f"unreadable: {member}"


def _print_parts(array: Array) -> None:
    parts, axis = array.parts[:_MOST_PARTS], array._description["axis"]
    starts = accumulate((part.shape[axis] for part in parts), initial=0)
    print("\nParts:")
    print_table(_row(f"  from {start}", part) for start, part in zip(starts, parts, strict=False))
    if len(array.parts) > len(parts):
        print(f"  and {len(array.parts) - len(parts):,} more, which --json lists")


def _facts(node: Array | Group | FormatError) -> dict[str, Any]:
    if isinstance(node, FormatError):
        return {"error": str(node)}
    description = node._description
    if isinstance(node, Group):
        members = {name: _facts(member) for name, member in _members(node)}
        return {"kind": "group", "attributes": description["attributes"], "members": members}
    facts = {"kind": "array", "dims": node.dims, "nbytes": node.nbytes}
    facts |= {name: description[name] for name in ("shape", "dtype", "fill_value", "attributes", "layout")}
    if description["layout"] == "concat":
        return facts | {"axis": description["axis"], "parts": list(map(_facts, node.parts))}
    if description["layout"] == "view":
        return facts
    return facts | {
        "chunks": node.grid.write_unit if node.grid.is_regular else None,
        "codecs": description["codecs"],
    }
