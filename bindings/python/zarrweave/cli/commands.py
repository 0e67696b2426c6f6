"""The commands `scan`, `convert`, `check`, `read` and `plan`."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from itertools import takewhile

import numpy as np

from .._ffi import redacted
from ..array import Array
from ..display import format_bytes, printable
from ..group import Group
from ..opening import as_node
from .common import counted, opened, options, print_json, print_table
from .status import Status

_MOST_PRINTED = 100_000
_MOST_FOLDERS_NAMED = 3


def _check_output(arguments: Namespace) -> None:
    """Say so before the work, not after."""
    if os.path.lexists(arguments.output) and not arguments.overwrite:
        remedy = "--overwrite or --append" if "append" in arguments else "--overwrite"
        raise FileExistsError(f"{arguments.output} exists already; pass {remedy}")
    if not os.path.isdir(folder := os.path.dirname(arguments.output) or "."):
        raise FileNotFoundError(f"there is no folder {folder}")


def scan(arguments: Namespace) -> Status:
    from .. import scanning

    if not arguments.concat and (arguments.append or arguments.time_from_name):
        raise ValueError("name the dimension to join along, as in --concat time")
    if not arguments.append:
        _check_output(arguments)
    earlier = [as_node(arguments.output, **options(arguments))] if arguments.append else []
    form = arguments.time_from_name
    root = scanning.scan(
        earlier + arguments.files,
        arguments.concat,
        order=arguments.order,
        variables=arguments.variables,
        drop=arguments.drop,
        group=arguments.group,
        tolerance=arguments.tolerance,
        coords={arguments.concat[0]: _time_from_name(form)} if form else None,
        workers=arguments.workers,
        **options(arguments),
    )
    root.save(arguments.output, overwrite=arguments.overwrite or arguments.append)
    arrays = sum(isinstance(node, Array) for _, node in root.walk())
    contents = f"{counted(arrays, 'array')} in {counted(len(root.sources), 'file')}"
    print(f"Saved {printable(arguments.output)}: {contents}. Open it with")
    print(_opening_line(arguments.output, root))
    return Status.OK


def _time_from_name(form: str) -> Callable[[str], datetime]:
    return lambda path: datetime.strptime(os.path.basename(path.partition("?")[0]), form)


def _opening_line(location: str, root: Group) -> str:
    """The Python that opens a saved index, with whatever it must allow."""
    folders = (
        [] if as_node(location).check() else sorted({os.path.dirname(file) + "/" for file in root.sources})
    )
    # Never the root of a disk or a scheme, which would allow everything.
    levels = zip(*(folder.split("/") for folder in folders), strict=False)
    shared = "/".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels)) + "/"
    if len(folders) > _MOST_FOLDERS_NAMED and shared.rpartition("://")[2] not in ("", "/"):
        folders = [shared]
    allow = f", allow={folders!r}" if folders else ""
    return f"import xarray as xr; ds = xr.open_dataset({location!r}, engine='zarrweave'{allow})"


def convert(arguments: Namespace) -> Status:
    _check_output(arguments)
    opened(arguments).save(arguments.output, arguments.overwrite, relative=arguments.relative)
    print(f"Saved {printable(arguments.output)}")
    return Status.OK


def check(arguments: Namespace) -> Status:
    if arguments.stamp and "://" in arguments.location.removeprefix("file://"):
        remedy = 'run zw.open(url).stamped().save("new.zw") in Python, and upload that'
        raise ValueError(f"--stamp rewrites only a local index; {remedy}")
    if arguments.stamp and not arguments.location.endswith(".zw"):
        raise ValueError(f"only a .zw index holds stamps; convert {arguments.location} to one first")
    root = opened(arguments).stamped() if arguments.stamp else opened(arguments)
    report = root.check(arguments.deep)
    is_stamped = arguments.stamp and bool(report)
    if is_stamped:
        root.save(arguments.location, overwrite=True)
    if arguments.json:
        print_json(asdict(report) | {"stamped": is_stamped})
    else:
        for problem in report.problems:
            print(printable(problem))
        verdict = "stamped anew" if is_stamped else counted(len(report.problems), "problem")
        print(f"{counted(report.sources, 'source')}, {counted(report.chunks, 'chunk')}: {verdict}")
    return Status.OK if report else Status.BAD_SOURCE


def _array(arguments: Namespace) -> Array:
    node = opened(arguments, arguments.array)
    if isinstance(node, Group):
        raise KeyError(f"name an array; this group holds {', '.join(node.keys()[:20]) or 'nothing'}")
    return node


def read(arguments: Namespace) -> Status:
    array = _array(arguments).unpacked() if arguments.unpack else _array(arguments)
    if not arguments.output:
        if (size := array.plan(arguments.selection).size) > _MOST_PRINTED:
            raise ValueError(f"{size:,} values are too many to print; select fewer, or pass -o FILE.npy")
        values = array.read(arguments.selection)
        print(np.array2string(values, threshold=_MOST_PRINTED, floatmode="unique"))
        return Status.OK
    _check_output(arguments)
    values = array.read(arguments.selection, progress=sys.stderr.isatty())
    # Strings of varying length would need pickle.
    if values.dtype.kind in "OT":
        values = np.array(values.tolist(), "S" if values.dtype.kind == "O" else "U").reshape(values.shape)
    with open(arguments.output, "wb") as file:
        np.save(file, values, allow_pickle=False)
    print(f"Saved {printable(arguments.output)}: {values.shape} {printable(values.dtype)}")
    return Status.OK


@dataclass
class _Need:
    """What a selection needs from one file."""

    location: str
    chunks: int = 0
    ranges: list[tuple[int, int]] | None = None
    """None if it takes a shard's index or the file's size to tell."""

    @property
    def nbytes(self) -> int | None:
        return None if self.ranges is None else sum(end - start for start, end in self.ranges)


def plan(arguments: Namespace) -> Status:
    planned, needs = _array(arguments).plan(arguments.selection), dict[str, _Need]()
    for chunk in planned:
        if chunk.location is not None:
            if chunk.location not in needs:
                needs[chunk.location] = _Need(redacted(chunk.location), ranges=[])
            need = needs[chunk.location]
            need.chunks += 1
            if chunk.ranges is None or need.ranges is None:
                need.ranges = None
            else:
                need.ranges += chunk.ranges
    if arguments.json:
        files = [vars(need) | {"nbytes": need.nbytes} for need in needs.values()]
        print_json({"values": planned.size, "chunks": len(planned), "nbytes": planned.nbytes, "files": files})
        return Status.OK
    print_table((need.location, counted(need.chunks, "chunk"), _size(need.nbytes)) for need in needs.values())
    places = f"{counted(len(planned), 'chunk')} and {counted(len(needs), 'file')}"
    print(f"{counted(planned.size, 'value')} from {places}: {_size(planned.nbytes)}")
    return Status.OK


def _size(nbytes: int | None) -> str:
    return "size unknown until read" if nbytes is None else format_bytes(nbytes)
