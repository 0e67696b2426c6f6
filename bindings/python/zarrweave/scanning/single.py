"""One file as one group."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import NamedTuple

from ..array import Array
from ..errors import Error, FormatError
from ..group import Group, new_group
from ..metadata import encode_attrs
from .choice import Choice
from .contents import Contents, Stored, Unsupported
from .source import SourceFile

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_READERS = {
    _HDF5_SIGNATURE: "hdf5",
    b"CDF\x01": "netcdf3",
    b"CDF\x02": "netcdf3",
    b"CDF\x05": "netcdf3",
    b"II*\0": "tiff",
    b"MM\0*": "tiff",
    b"II+\0": "tiff",
    b"MM\0+": "tiff",
}


class Scanned(NamedTuple):
    group: Group
    names: set[str]
    """Those of `variables` that the file has."""


@dataclass(frozen=True)
class Scanner:
    """All that a process needs to know to scan any of the files."""

    choice: Choice
    options: bytes

    def __call__(self, location: str) -> Scanned:
        source = SourceFile(location, self.options)
        with _blaming(source), import_module(f".{_format(source)}", __package__).read(source) as contents:
            if self.choice.group not in contents.groups:
                raise FormatError(f"{source.name} has no group {self.choice.group!r}")
            wanted, names = self.choice.apply(contents)
            root = _tree(source, wanted, _build(source, wanted.variables))
        source.check_unchanged()
        return Scanned(root, names)


def _format(source: SourceFile) -> str:
    start = source.read(0, min(source.size, len(_HDF5_SIGNATURE)))
    for signature, name in _READERS.items():
        if start.startswith(signature):
            return name
    # HDF5 may follow a user block, whose size is a power of two.
    offsets = (1 << power for power in range(9, max(source.size - 8, 0).bit_length()))
    if any(source.read(offset, 8) == _HDF5_SIGNATURE for offset in offsets):
        return "hdf5"
    raise FormatError(
        f"{source.name} is not NetCDF, HDF5 or TIFF: it starts with {start!r}. "
        "For other formats, see zarrweave.from_virtualizarr"
    )


@contextmanager
def _blaming(source: SourceFile) -> Iterator[None]:
    """Name the file in whatever a library raises for a damaged one."""
    try:
        yield
    except (Error, MemoryError):
        raise
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"scanning {source.name} needs {error.name}: install zarrweave[scan]"
        ) from None
    except Exception as error:
        source.check_unchanged()
        raise FormatError(f"{source.name} cannot be scanned: {str(error) or repr(error)}") from error


def _build(source: SourceFile, variables: list[Stored]) -> dict[str, Array]:
    arrays, refused = {}, {}
    for variable in variables:
        try:
            arrays[variable.path] = variable.build(variable)
        except Unsupported as reason:
            refused[variable.path] = reason
    if refused:
        reasons = "; ".join(f"{path!r}, as {reason}" for path, reason in refused.items())
        raise FormatError(f"{source.name}: cannot reference {reasons}. Pass drop={[*refused]} to go without")
    return arrays


def _tree(source: SourceFile, contents: Contents, arrays: dict[str, Array]) -> Group:
    members: dict[str, dict[str, Array | Group]] = {path: {} for path in contents.groups}
    for path, array in arrays.items():
        parent, _, name = path.rpartition("/")
        members[parent][name] = array
    below: dict[str, list[str]] = {path: [] for path in contents.groups}
    for path in filter(None, contents.groups):
        below[path.rpartition("/")[0]].append(path)

    def group(path: str) -> Group:
        groups = {inner.rpartition("/")[2]: group(inner) for inner in below[path]}
        return Group._wrap(
            new_group(members[path] | groups, encode_attrs(contents.groups[path]) | source.label)
        )

    return group("")
