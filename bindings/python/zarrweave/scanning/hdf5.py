"""HDF5 and NetCDF4: the groups, the variables and their dimensions."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from h5py import File, h5, h5d, h5f, h5fd, h5g, h5l, h5o, h5p, h5r, h5s

from .contents import Contents, Stored, Unsupported, decode_text
from .hdf5_attributes import attribute_names, read_attribute, read_attributes, read_dimension_list
from .hdf5_storage import build_array
from .source import SourceFile

# NetCDF4 stores a dimension without a variable as a data set whose NAME starts so.
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
# And it gives this prefix to a variable that is named after a dimension, but is not its coordinate.
_NOT_A_COORDINATE = "_nc4_non_coord_"


class _DataSet:
    def __init__(self, group: str, name: str, dataset: Any, is_link: bool) -> None:
        if (shape := dataset.shape) is None:
            raise Unsupported("it has a null data space")
        self.group, self.name, self.id, self.shape = group, name, dataset, shape
        self.is_link, self.creation = is_link, dataset.get_create_plist()
        self.attribute_names = attribute_names(dataset, self.creation)
        self.attrs = read_attributes(dataset, self.attribute_names)
        self.attached = _attached(dataset) if b"DIMENSION_LIST" in self.attribute_names else []
        self.is_scale, self.is_variable = False, True
        if shape and str(self.attrs.get("CLASS")) == "DIMENSION_SCALE":
            del self.attrs["CLASS"]
            self.is_scale = True
            self.is_variable = not str(self.attrs.pop("NAME", "")).startswith(_ONLY_A_DIMENSION)

    def bookkeeping(self, name: bytes) -> Any:
        return read_attribute(self.id, name) if name in self.attribute_names else None

    def is_unlimited(self, axis: int = 0) -> bool:
        return bool(self.id.get_space().get_simple_extent_dims(True)[axis] == h5s.UNLIMITED)

    def is_visible_from(self, group: str) -> bool:
        """Whether its bare name may mean it there, as NetCDF looks for dimensions in the groups above."""
        return not self.group or f"{group}/".startswith(f"{self.group}/")


def _attached(dataset: Any) -> list[Any]:
    """The data set that is attached to each axis as its scale, or None. Of several, NetCDF takes the last."""
    try:
        axes = read_dimension_list(dataset)
        return [h5r.dereference(scales[-1], dataset) if len(scales) else None for scales in axes]
    except (KeyError, ValueError, TypeError, OSError):
        raise Unsupported("its list of dimensions is damaged") from None


@contextmanager
def read(source: SourceFile) -> Iterator[Contents]:
    access = h5p.create(h5p.FILE_ACCESS)
    with ExitStack() as scope:
        if not source.path:
            access.set_fileobj_driver(h5fd.fileobj_driver, scope.enter_context(source.open()))
        file = h5f.open((source.path or source.name).encode(), h5f.ACC_RDONLY, access)
        # Unlike the identifier's own, this close also releases whatever a traceback still holds.
        scope.callback(File(file).close)
        contents, found = Contents(), list[_DataSet]()
        _walk(h5g.open(file, b"/"), "", (), contents, found)
        contents.variables += _variables(source, found)
        yield contents


def _walk(group: Any, path: str, above: tuple[Any, ...], contents: Contents, found: list[_DataSet]) -> None:
    creation = group.get_create_plist()
    contents.groups[path] = read_attributes(group, attribute_names(group, creation))
    links: list[tuple[bytes, int]] = []
    index = h5.INDEX_CRT_ORDER if creation.get_link_creation_order() else h5.INDEX_NAME
    group.links.iterate(lambda name, link: links.append((name, link.type)), info=True, idx_type=index)
    for stored, kind in links:
        name = decode_text(stored)
        below = f"{path}/{name}".lstrip("/")
        member = h5o.open(group, stored) if kind == h5l.TYPE_HARD else _follow(group, stored, kind)
        if member is None:
            contents.variables.append(Stored.refused(below, "it is a link to another file, or to nothing"))
        elif isinstance(member, h5g.GroupID):
            if member in (*above, group):
                contents.variables.append(Stored.refused(below, "it is a link to a group that holds it"))
            else:
                _walk(member, below, (*above, group), contents, found)
        elif isinstance(member, h5d.DatasetID):
            try:
                found.append(_DataSet(path, name, member, kind != h5l.TYPE_HARD))
            except Unsupported as reason:
                contents.variables.append(Stored.refused(below, str(reason)))


def _follow(group: Any, name: bytes, kind: int) -> Any:
    """What a soft link points to, if that is in the same file."""
    try:
        member = h5o.open(group, name) if kind == h5l.TYPE_SOFT else None
    except KeyError:
        return None
    return member if member and member.fileno == group.fileno else None


def _variables(source: SourceFile, found: list[_DataSet]) -> Iterator[Stored]:
    scales = _Scales(item for item in found if item.is_scale)
    axes = {item: _scales_of(item, scales) for item in found if item.is_variable}
    lengths = _lengths(axes)
    phony = _PhonyDimensions()
    for item, own_scales in axes.items():
        dims, shape, repeats = [], [], Counter[int]()
        for axis, (scale, length) in enumerate(zip(own_scales, item.shape, strict=True)):
            if scale and (lengths[scale] == length or (scale.is_unlimited() and item.is_unlimited(axis))):
                dims.append(scale.name)
                shape.append(lengths[scale])
            else:
                dims.append(phony[item.group, length, repeats[length]])
                shape.append(length)
                repeats[length] += 1
        path = f"{item.group}/{item.name.removeprefix(_NOT_A_COORDINATE)}".lstrip("/")
        build = partial(build_array, source, item.id, item.creation, item.shape, tuple(shape))
        yield Stored(path, tuple(dims), item.attrs, build=build)


class _PhonyDimensions(dict[tuple[str, int, int], str]):
    """Names for axes that have none: one for each group, length, and repeat of that length in a shape."""

    def __missing__(self, key: tuple[str, int, int]) -> str:
        return self.setdefault(key, f"phony_dim_{len(self)}")


class _Scales:
    """The dimension scales of a file. Links may give one several names, and several may share a name."""

    def __init__(self, items: Iterable[_DataSet]) -> None:
        self.all, self._by_id, self._by_name = (
            list(items),
            dict[Any, list[_DataSet]](),
            dict[str, list[_DataSet]](),
        )
        for item in self.all:
            self._by_id.setdefault(item.id, []).append(item)
            self._by_name.setdefault(item.name, []).append(item)

    def named_from(self, group: str, dataset: Any) -> _DataSet | None:
        """The scale under a name that means no other scale in `group`."""
        aliases = self._by_id.get(dataset, [])
        for alias in sorted(aliases, key=lambda alias: (not alias.is_visible_from(group), alias.is_link)):
            rivals = (other for other in self._by_name[alias.name] if other.is_visible_from(group))
            if alias.is_visible_from(group) or not any(rivals):
                return alias
        return None


def _scales_of(item: _DataSet, scales: _Scales) -> list[_DataSet | None]:
    """The dimension scale of each axis."""
    found = [scales.named_from(item.group, dataset) for dataset in item.attached]
    if item.is_scale:
        found = [item]
        if len(item.shape) > 1 and (numbers := item.bookkeeping(b"_Netcdf4Coordinates")) is not None:
            numbered = {scale.bookkeeping(b"_Netcdf4Dimid"): scale for scale in scales.all}
            found += map(numbered.get, numbers[1:])
    return (found + [None] * len(item.shape))[: len(item.shape)]


def _lengths(axes: dict[_DataSet, list[_DataSet | None]]) -> dict[_DataSet, int]:
    """The length of each dimension. An unlimited one is as long as its longest variable."""
    longest: dict[_DataSet, int] = {}
    for item, scales in axes.items():
        for scale, length in zip(scales, item.shape, strict=True):
            if scale:
                longest[scale] = max(length, longest.get(scale, 0))
    return {
        scale: length if length == scale.shape[0] or scale.is_unlimited() else scale.shape[0]
        for scale, length in longest.items()
    }
