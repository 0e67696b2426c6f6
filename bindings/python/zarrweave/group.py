"""Groups."""

from collections.abc import Iterator, Mapping
from typing import Any

from ._ffi import Handle, get_strings, lib, own, text, texts, to_json
from .array import Array
from .caching import cached_property
from .metadata import encode_attrs
from .node import Address, Node


def wrap(handle: Handle, address: Address | None = None, writable: bool = False) -> "Array | Group":
    """The array or group behind a `zw_node`."""
    return (Array if lib.zw_node_is_array(handle) else Group)._wrap(handle, address, writable)


def new_group(members: Mapping[str, Node], metadata: Mapping[str, Any]) -> Handle:
    """The `zw_node` of a group of `members`; `metadata` is as `zw_group_new` takes it."""
    handles = [member._handle for member in members.values()]
    return own("node", lib.zw_group_new, texts(members), handles, len(handles), to_json(metadata))


class Group(Node):
    """Named arrays and groups. Index it by name, or by a path such as `"surface/temp"`.

    It has the methods of a read-only dict, but is no `Mapping`, which other libraries would take for a store.
    """

    def __init__(
        self, members: Mapping[str, "Array | Group"], attrs: Mapping[str, Any] | None = None
    ) -> None:
        self._handle = new_group(members, encode_attrs(attrs or {}))

    def __getitem__(self, path: str) -> Any:
        """The `Array` or `Group` at `path`."""
        if not isinstance(path, str):
            raise KeyError(f"a group is indexed by name, not by {path!r}")
        address = self._address and Address(self._address.options, f"{self._address.path}/{path}".strip("/"))
        return wrap(own("node", lib.zw_node_child, self._handle, text(path)), address, self._writable)

    @cached_property
    def _names(self) -> list[str]:
        return get_strings(lib.zw_group_names, self._handle)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, path: object) -> bool:
        return isinstance(path, str) and self.get(path) is not None

    def get(self, path: str, default: Any = None) -> Any:
        try:
            return self[path]
        except KeyError:
            return default

    def keys(self) -> list[str]:
        return list(self)

    def values(self) -> list["Array | Group"]:
        return [self[name] for name in self]

    def items(self) -> list[tuple[str, "Array | Group"]]:
        return [(name, self[name]) for name in self]

    def walk(self) -> Iterator[tuple[str, "Array | Group"]]:
        """Every array and group below this one, with its path from here. A group comes before its members."""
        for name, member in self.items():
            yield name, member
            if isinstance(member, Group):
                yield from ((f"{name}/{path}", node) for path, node in member.walk())

    def _ipython_key_completions_(self) -> list[str]:
        return self.keys()

    def __repr__(self) -> str:
        from .display import group_text

        return group_text(self)

    def _repr_html_(self) -> str:
        from .display import group_html

        return group_html(self)
