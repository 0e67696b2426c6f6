"""The coordinates of the joined dimensions: those that the caller gives, and those of the result."""

import datetime
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..array import Array
from ..group import Group, new_group
from ..options import PathLike
from .contents import Variable
from .layout import inlined

Values = Iterable[Any] | Callable[[Any], Any]

_TIME_UNITS = {
    "D": "days",
    "h": "hours",
    "m": "minutes",
    "s": "seconds",
    "ms": "milliseconds",
    "us": "microseconds",
    "ns": "nanoseconds",
}
_MOST_GATHERED = 16 << 20


def _with_member(group: Group, name: str, member: Array) -> Group:
    description = {key: group._description[key] for key in ("attributes", "attribute_types", "file")}
    return Group._wrap(new_group(dict(group.items()) | {name: member}, description))


def gathered(group: Group, dim: str) -> Group:
    """The group with the coordinate `dim` in one inline piece, so that xarray need not visit the parts."""
    coordinate = group.get(dim)
    is_small = isinstance(coordinate, Array) and coordinate.nbytes <= _MOST_GATHERED
    return _with_member(group, dim, _loaded(coordinate)) if is_small else group


def _loaded(coordinate: Array) -> Array:
    """Integer times that met floats become integers again if all are whole, since xarray rounds floats."""
    loaded, is_time = coordinate.loaded(), " since " in str(coordinate.attrs.get("units"))
    if not (
        is_time and loaded.dtype.kind == "f" and any(part.dtype.kind in "iu" for part in coordinate.parts)
    ):
        return loaded
    values = loaded[...]
    if loaded.attrs.keys() & {"scale_factor", "add_offset"} or not np.all(
        (values == np.round(values)) & (abs(values) < 2**53)
    ):
        return loaded
    attrs = {name: value for name, value in loaded.attrs.items() if name != "_FillValue" or value == value}
    variable = Variable(loaded.name, tuple(map(str, loaded.dims)), attrs)
    return inlined(variable, values.astype(np.int64), {"file": loaded._description["file"]})


def assign(groups: Sequence[Group], files: Sequence[PathLike], dim: str, given: Values) -> list[Group]:
    """Each file's group, with its share of the `given` values as the coordinate `dim`."""
    if isinstance(given, str) or not (callable(given) or isinstance(given, Iterable)):
        raise TypeError(f"coords[{dim!r}] must be a list of values, or a function of a file's path")
    lengths = [_length(group, dim) for group in groups]
    steps = [1 if length is None else length for length in lengths]
    items = list(map(given, files) if callable(given) else given)
    if len(items) == len(files):
        shares = [list(item) if np.ndim(item) else [item] for item in items]
        items = [item for share in shares for item in share]
        _check_shares(dim, groups, shares, steps)
    elif len(items) != sum(steps):
        raise ValueError(
            f"coords[{dim!r}] has {len(items)} values for {len(files)} files with {sum(steps)} steps"
        )
    values, attrs = _encoded(dim, items)
    assigned = []
    for group, length, share in zip(groups, lengths, np.split(values, np.cumsum(steps)[:-1]), strict=True):
        # Where the dimension is new, its coordinate is a scalar until the join.
        dims, share = ((), share.reshape(())) if length is None else ((dim,), share)
        coordinate = inlined(Variable(dim, dims, attrs), share, {"file": group._description["file"]})
        assigned.append(_with_member(group, dim, coordinate))
    return assigned


def _check_shares(dim: str, groups: Sequence[Group], shares: list[list[Any]], steps: list[int]) -> None:
    for group, share, count in zip(groups, shares, steps, strict=True):
        if len(share) != count:
            file = group._description["file"]
            raise ValueError(f"coords[{dim!r}] has {len(share)} values for {file}, which has {count} steps")


def _length(group: Group, dim: str) -> int | None:
    arrays = (node for _, node in group.walk() if isinstance(node, Array))
    return next((array.shape[array.dims.index(dim)] for array in arrays if dim in array.dims), None)


def _as_numpy(item: Any) -> Any:
    if hasattr(item, "to_numpy"):  # pandas' times have nanoseconds, which their base classes lack.
        return item.to_numpy()
    if isinstance(item, datetime.datetime) and item.tzinfo:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(item, datetime.date):
        return np.datetime64(item)
    return np.timedelta64(item) if isinstance(item, datetime.timedelta) else item


def _encoded(dim: str, items: list[Any]) -> tuple[NDArray[Any], dict[str, Any]]:
    """The values to store, and their attributes. Times are CF's, in the coarsest unit that is exact."""
    if items and all(isinstance(item, str) for item in items):
        return np.array(items, np.dtypes.StringDType()), {}
    values = np.array([_as_numpy(item) for item in items])
    if values.dtype.kind in "iuf":
        return values, {}
    if values.dtype.kind in "Mm":
        for code, unit in _TIME_UNITS.items():
            ticks = values.astype(f"{values.dtype.kind}8[{code}]")
            if (ticks == values).all():
                epoch = {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
                return ticks.astype(np.int64), epoch if values.dtype.kind == "M" else {"units": unit}
    raise ValueError(f"coords[{dim!r}] must be all numbers, all strings or all times, with none missing")
