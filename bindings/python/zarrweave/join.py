"""Joining arrays, groups and manifests."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

from ._ffi import Handle, lib, own, text, texts, to_json
from .array import Array
from .group import Group, wrap
from .manifest import Manifest

Joinable = TypeVar("Joinable", Array, Group, Manifest)


def _handles(items: Sequence[Any], kinds: Any) -> list[Handle]:
    for item in items:
        if not isinstance(item, kinds):
            raise TypeError(
                f"parts must be all arrays, all groups or all manifests, not {type(item).__name__}"
            )
    return [item._handle for item in items]


def _joined(items: Sequence[Any], function: Any, *arguments: object) -> Any:
    handle = own("node", function, _handles(items, Array | Group), len(items), *arguments)
    return wrap(handle, writable=all(item._writable for item in items))


def _join(items: Sequence[Any], axis: int, dim: str | None, tolerance: float, is_new: bool) -> Any:
    if items and isinstance(items[0], Manifest):
        handles = _handles(items, Manifest)
        return Manifest._wrap(own("manifest", lib.zw_manifest_concat, handles, len(handles), axis, is_new))
    return _joined(items, lib.zw_stack if is_new else lib.zw_concat, axis, text(dim), tolerance)


def concat(
    items: Iterable[Joinable], axis: int = 0, dim: str | None = None, *, tolerance: float = 0
) -> Joinable:
    """Join arrays, groups or manifests lazily, along the dimension `dim` or else along `axis`.

    Arrays may differ in length, chunks, codecs, type, packing, markers and time units: each value keeps the
    meaning that it had in its own part. Groups need `dim`. Their other dimension coordinates may differ by
    `tolerance`, and a variable without `dim` gains it unless it is equal everywhere.
    """
    return cast(Joinable, _join(list(items), axis, dim, tolerance, is_new=False))


def stack(
    items: Iterable[Joinable], axis: int = 0, dim: str | None = None, *, tolerance: float = 0
) -> Joinable:
    """As `concat`, along a new axis, which `dim` names."""
    return cast(Joinable, _join(list(items), axis, dim, tolerance, is_new=True))


def block(tiles: Sequence[Any], dims: Sequence[str] = (), *, tolerance: float = 0) -> Any:
    """Make a mosaic of arrays or groups from nested lists, as `np.block` does. Tiles may differ in size.

    `dims` names one dimension for each level of nesting, outermost first. By default the last axes serve.
    """
    items: list[Any] = []

    def numbered(tile: Any) -> Any:
        if isinstance(tile, list | tuple):
            return list(map(numbered, tile))
        items.append(tile)
        return len(items) - 1

    layout = to_json(numbered(tiles))
    return _joined(items, lib.zw_block, layout, texts(dims), len(dims), tolerance)


def combine(groups: Sequence[Group], dims: Sequence[str], keep_order: bool, tolerance: float) -> Group:
    """Join groups along `dims`, placing each by its coordinates unless told to keep their order."""
    return cast(Group, _joined(groups, lib.zw_combine, texts(dims), len(dims), keep_order, tolerance))
