"""What arrays and groups have in common: attributes, saving, checking, and travelling between processes."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self, cast

from ._ffi import Handle, call, get_bytes, get_json, get_strings, lib, own, text, to_json
from .caching import cached_property
from .manifest import Renaming, rename_arguments
from .metadata import Attributes, decode_attrs
from .options import PathLike, without_credentials

if TYPE_CHECKING:
    import xarray

    from .array import Array


class Address(NamedTuple):
    """How to find a node again: the options that its location was opened with, and its path there."""

    options: bytes
    path: str


@dataclass(frozen=True)
class Report:
    """What `check` found. It is true if nothing is wrong."""

    sources: int
    chunks: int
    problems: list[str]

    def __bool__(self) -> bool:
        return not self.problems


class Node:
    """The base of `Array` and `Group`. Nodes are immutable, and threads may share them."""

    _handle: Handle
    _address: Address | None = None
    _writable = False

    @classmethod
    def _wrap(cls, handle: Handle, address: Address | None = None, writable: bool = False) -> Self:
        node = cls.__new__(cls)
        node._handle, node._address, node._writable = handle, address, writable
        return node

    @cached_property
    def _description(self) -> dict[str, Any]:
        return dict(get_json(lib.zw_node_describe, self._handle))

    @property
    def name(self) -> str:
        """The node's path in the group that it came from."""
        return str(self._description["name"])

    @cached_property
    def attrs(self) -> dict[str, Any]:
        """The attributes, which cannot be edited. Numbers keep their source's type, where it gave one."""
        return Attributes(decode_attrs(self._description))

    @property
    def sources(self) -> list[str]:
        """The distinct files that the references point into."""
        return get_strings(lib.zw_node_sources, self._handle)

    def save(self, location: PathLike, overwrite: bool = False, *, relative: bool | None = None) -> None:
        """Save the references, atomically, as the name's ending says.

        The endings are `.zw`, `.json`, `.json.gz`, `.json.zst` and `.parq`.
        Only `.zw` holds every array. By default it alone writes locations below its folder `relative` to it.
        Given a Zarr group's folder, this declares there a concatenation of its arrays.
        """
        options = to_json({"overwrite": bool(overwrite), "relative": relative})
        call(lib.zw_node_save, self._handle, text(os.fspath(location)), options)

    def check(self, deep: bool = False) -> Report:
        """Look whether every source is allowed, present, long enough and unchanged.

        `deep` decodes each chunk.
        """
        return Report(**get_json(lib.zw_node_check, self._handle, deep))

    def stamped(self) -> Self:
        """The same references, with every source stamped as it is now. Save it after a copy or upload."""
        return self._wrap(own("node", lib.zw_node_stamped, self._handle))

    def rename(self, renaming: Renaming) -> Self:
        """Replace locations, by a function or by a mapping from old prefix to new."""
        return self._wrap(
            own("node", lib.zw_node_rename, self._handle, *rename_arguments(self.sources, renaming))
        )

    def to_virtualizarr(self) -> "xarray.Dataset | xarray.DataTree":
        """A VirtualiZarr dataset of the same references, with dimension coordinates loaded."""
        from .exchange import to_virtualizarr

        return to_virtualizarr(self)

    def to_icechunk(self, session: Any) -> None:
        """Write the references into an Icechunk session. Committing is left to the caller."""
        from .exchange import to_icechunk

        to_icechunk(self, session)

    def __reduce__(self) -> tuple[Any, ...]:
        from .opening import from_bytes, reopen

        if self._address:
            opened = (self._description[name] for name in ("location", "identity", "consolidated"))
            return reopen, (*opened, *self._address, self._fingerprint, self._writable)
        return from_bytes, (self._bytes, self._writable)

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __copy__(self) -> Self:
        return self

    @cached_property
    def _bytes(self) -> bytes:
        return get_bytes(lib.zw_node_to_bytes, self._handle, True)

    @cached_property
    def _fingerprint(self) -> str:
        """Changes with the metadata of the node or its parts, even if the root's stays the same."""
        described = {name: value for name, value in self._description.items() if name != "location"}
        if described.get("layout") == "concat" and not described.get("consolidated"):
            described["parts"] = [part._fingerprint for part in cast("Array", self).parts]
        return _digest(to_json(described))[:16]

    @cached_property
    def _token(self) -> str:
        """The same for the same references in any process. No credential goes into it."""
        if self._address:
            options = without_credentials(self._address.options)
            content = repr((options, self._address.path, self._fingerprint)).encode()
        else:
            content = get_bytes(lib.zw_node_to_bytes, self._handle, False)
        return _digest(content)[:32]

    def __dask_tokenize__(self) -> tuple[str, str]:
        return "zarrweave", self._token


def _digest(content: bytes) -> str:
    import hashlib  # It loads OpenSSL, which a plain read does not need.

    return hashlib.sha256(content).hexdigest()
