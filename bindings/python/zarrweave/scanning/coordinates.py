"""The values that the caller gives for the coordinate of a joined dimension."""

import datetime
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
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


def _with_member(group: Group, name: str, member: Array) -> Group:
    description = {key: group._description[key] for key in ("attributes", "attribute_types", "file")}
    return Group._wrap(new_group(dict(group.items()) | {name: member}, description))


def assign(groups: Sequence[Group], files: Sequence[PathLike], dim: str, given: Values) -> list[Group]:
    """Each file's group, with its share of the `given` values as the coordinate `dim`."""
    # A set has no order, and a mapping would give its keys.
    if isinstance(given, str | bytes | set | frozenset | Mapping) or not (
        callable(given) or isinstance(given, Iterable)
    ):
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


def _as_numpy(item: Any) -> NDArray[Any]:
    if np.ma.is_masked(item):
        item = np.nan
    elif hasattr(item, "to_numpy"):  # pandas' times have nanoseconds, which their base classes lack.
        item = item.to_numpy()
    elif isinstance(item, datetime.datetime) and item.tzinfo:
        item = np.datetime64(item.astimezone(datetime.UTC).replace(tzinfo=None))
    elif isinstance(item, datetime.date):
        item = np.datetime64(item)
    elif isinstance(item, datetime.timedelta):
        item = np.timedelta64(item)
    return np.asarray(item, np.dtypes.StringDType() if isinstance(item, str) else None)


def _in_one_type(items: list[NDArray[Any]]) -> NDArray[Any] | None:
    """The items as one array, unless some are missing or the type that NumPy picks would change any."""
    kinds = {item.dtype.kind for item in items}
    if kinds and all(isinstance(item.item(), str) for item in items):
        return np.array([item.item() for item in items], np.dtypes.StringDType())
    if not (kinds <= set("iuf") or kinds in ({"M"}, {"m"})):
        return None
    with suppress(OverflowError), np.errstate(invalid="ignore"):
        values = np.array(items)
        pairs = zip(values, items, strict=True)
        if all(value.astype(item.dtype) == item for value, item in pairs):
            return values
    return None


def _encoded(dim: str, items: list[Any]) -> tuple[NDArray[Any], dict[str, Any]]:
    """The values to store, and their attributes. Times are CF's, in the coarsest unit that is exact."""
    if (values := _in_one_type(list(map(_as_numpy, items)))) is None:
        raise ValueError(
            f"coords[{dim!r}] must be all numbers, all strings or all times, "
            "with none missing, and of one type that holds them all"
        )
    if values.dtype.kind not in "Mm":
        return values, {}
    for code, unit in _TIME_UNITS.items():
        ticks = values.astype(f"{values.dtype.kind}8[{code}]")
        if (ticks == values).all():
            instant = {"units": f"{unit} since 1970-01-01", "calendar": "proleptic_gregorian"}
            # xarray decodes a duration only if `dtype` says so, and its coarsest one counts seconds.
            duration = {"units": unit, "dtype": str(np.promote_types(f"m8[{code}]", "m8[s]"))}
            return ticks.astype(np.int64), instant if values.dtype.kind == "M" else duration
    raise ValueError(f"coords[{dim!r}] has times that are not whole nanoseconds")
