"""Short descriptions of arrays and groups, for terminals and notebooks. Nothing here reads a source."""

from collections.abc import Iterator
from html import escape
from itertools import islice
from reprlib import repr as short

from .array import Array
from .errors import Error
from .group import Group

_MOST_ROWS = 24


def printable(text: object) -> str:
    """Text from a file, with anything that a terminal would act on spelled out."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} PB"


def dimensions(array: Array) -> str:
    pairs = zip(array.dims, array.shape, strict=True)
    return (
        "(" + ", ".join(f"{printable(dim)}: {length}" if dim else str(length) for dim, length in pairs) + ")"
    )


def storage(array: Array) -> str:
    """How the array is stored, in a few words."""
    description = array._description
    if description["layout"] == "view":
        return "lazy view"
    if description["layout"] == "concat":
        axis = description["axis"]
        return f"{len(array.parts):,} parts along {printable(array.dims[axis] or f'axis {axis}')}"
    names = (codec if isinstance(codec, str) else codec["name"] for codec in description["codecs"])
    codecs = ", ".join(printable(name).removeprefix("numcodecs.") for name in names if name != "bytes")
    grid = array.grid
    chunks = f"chunks {grid.write_unit}" if grid.is_regular else "uneven chunks"
    return f"{chunks}, {codecs or 'uncompressed'}"


def _title(node: Array | Group) -> str:
    name = node.name or node._description["file"]
    return f"zarrweave.{type(node).__name__}" + (
        f" {printable(short(name)) if node.name else printable(name)}" if name else ""
    )


def _member_rows(group: Group) -> Iterator[tuple[str, str]]:
    for name in group:
        try:
            member = group[name]
        except Error as error:
            yield printable(name), f"unreadable: {error}"
            continue
        if isinstance(member, Array):
            yield printable(name), f"{dimensions(member)} {printable(member.dtype)}"
        else:
            yield printable(name) + "/", "group"


def _members(group: Group) -> list[tuple[str, str]]:
    try:
        more = len(group) - _MOST_ROWS
    except Error as error:
        return [("...", str(error))]
    return list(islice(_member_rows(group), _MOST_ROWS)) + [("...", f"and {more:,} more")] * (more > 0)


def _attributes(node: Array | Group) -> list[tuple[str, str]]:
    attrs = islice(node._description["attributes"].items(), _MOST_ROWS)
    return [(printable(name), printable(str(value)[:200])) for name, value in attrs]


def array_text(array: Array) -> str:
    facts = f"{dimensions(array)} {printable(array.dtype)}, {format_bytes(array.nbytes)}; {storage(array)}"
    return f"<{_title(array)} {facts}>"


def group_text(group: Group) -> str:
    rows = _members(group)
    width = max((len(name) for name, _ in rows), default=0)
    return "\n".join([f"<{_title(group)}>", *(f"  {name:{width}}  {facts}" for name, facts in rows)])


def _table(rows: list[tuple[str, str]]) -> str:
    left = 'style="text-align:left"'
    cells = (
        f"<tr><th {left}>{escape(name)}</th><td {left}>{escape(value)}</td></tr>" for name, value in rows
    )
    return f"<table>{''.join(cells)}</table>"


def _html(node: Array | Group, rows: list[tuple[str, str]]) -> str:
    attributes = (
        f"<details><summary>{len(node.attrs)} attributes</summary>{_table(_attributes(node))}</details>"
    )
    return (
        f"<div><strong>{escape(_title(node))}</strong>{_table(rows)}{attributes if node.attrs else ''}</div>"
    )


def array_html(array: Array) -> str:
    rows = [
        ("shape", dimensions(array)),
        ("type", printable(array.dtype)),
        ("size", format_bytes(array.nbytes)),
    ]
    return _html(array, [*rows, ("storage", storage(array))])


def group_html(group: Group) -> str:
    return _html(group, _members(group))
