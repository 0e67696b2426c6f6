"""Many files as one group."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Literal, Unpack

from .. import options as _options
from ..errors import FormatError
from ..group import Group
from ..join import combine
from ..opening import as_node
from ..options import Options, PathLike
from ..progress import Progress
from .choice import Choice
from .coordinates import Values, assign
from .files import File, expand
from .single import Scanner
from .workers import scan_all

Names = str | Iterable[str]


def scan(
    files: File | Iterable[File],
    concat: Names | None = None,
    *,
    order: Literal["coordinate", "given"] = "coordinate",
    variables: Names | None = None,
    drop: Names = (),
    group: str = "",
    tolerance: float = 0,
    coords: Mapping[str, Values] | None = None,
    progress: Progress = None,
    workers: int | None = None,
    **options: Unpack[Options],
) -> Group:
    """Find the chunks in NetCDF, HDF5 and TIFF files, and return them as one `Group`. No data is copied.

    Args:
        files: A path, pattern or URL, or a list of them. A `Group` or a `.zw` index in the list is joined as
            it is, which appends to it without scanning its files again.
        concat: The dimension to join along, which may be new. Several make a mosaic. One file needs none.
        order: By default files are placed by their coordinates, which must not repeat or overlap.
            With `"given"` they are joined as listed.
        variables: The only variables or groups to take. Their coordinates come along.
        drop: Variables or groups to leave out.
        group: The group within each file to take as the root.
        tolerance: How far the coordinates of the other dimensions may differ between files.
        coords: For a joined dimension, values in place of the files' own: numbers, times or strings, one for
            each file or each step, or a function that takes a file's path and gives its value or values.
        progress: True or False for a bar, or a function of the files done and the total. By default there is
            a bar on a terminal.
        workers: The number of processes, this one included. By default, up to one per core for long scans.
        options: Those of `zarrweave.open`.
    """
    dims, coords, encoded = _listed(concat or ()), coords or {}, _options.encode(options)
    _check_arguments(dims, order, coords, workers)
    listed = expand(files, encoded)
    if len(listed) > 1 and not dims:
        raise ValueError(f'to join {len(listed)} files, name the dimension, as in concat="time"')
    indexes = {n: _opened(file, options) for n, file in enumerate(listed) if _is_index(file)}
    fresh = [file for n, file in enumerate(listed) if n not in indexes and not isinstance(file, Group)]

    wanted = None if variables is None else _paths(variables)
    choice = Choice(wanted, _paths(drop), group.strip("/"), replaced=frozenset(coords))
    scanned = _scan_each(Scanner(choice, encoded), fresh, progress, workers)
    for dim, values in coords.items() if fresh else ():
        scanned = assign(scanned, fresh, dim, values)

    in_turn = iter(scanned)
    parts = [indexes[n] if n in indexes else next(in_turn) for n in range(len(listed))]
    return combine(parts, dims, order == "given", tolerance) if dims else parts[0]


def _listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _paths(names: Names) -> frozenset[str]:
    return frozenset(name.strip("/") for name in _listed(names))


def _check_arguments(dims: list[str], order: str, coords: Mapping[str, Values], workers: int | None) -> None:
    if order not in ("coordinate", "given"):
        raise ValueError(f'order must be "coordinate" or "given", not {order!r}')
    if len(set(dims)) < len(dims) or not all(isinstance(dim, str) and dim for dim in dims):
        raise ValueError(f"concat must name distinct dimensions, not {dims}")
    if unjoined := [dim for dim in coords if dim not in dims]:
        raise ValueError(f"coords has values for {unjoined[0]!r}, which concat does not name")
    if workers is not None and workers < 1:
        raise ValueError(f"workers must be at least 1, not {workers}")


def _is_index(file: File) -> bool:
    return isinstance(file, Group) or os.fspath(file).partition("?")[0].endswith(".zw")


def _opened(file: File, options: Options) -> Group:
    node = file if isinstance(file, Group) else as_node(file, **options)
    if not isinstance(node, Group):
        raise FormatError(
            f"{node._description['file']} holds a single array, and only groups can be joined with files"
        )
    return node


def _scan_each(
    scanner: Scanner, files: list[PathLike], progress: Progress, workers: int | None
) -> list[Group]:
    groups: dict[int, Group] = {}
    unseen = set(scanner.choice.variables or ())
    results = scan_all(scanner, [os.fspath(file) for file in files], workers)
    with _reporter(progress, len(files)) as report, closing(results):
        for number, (group, names) in results:
            groups[number] = group
            unseen -= names
            report(len(groups), len(files))
    if files and unseen:
        raise KeyError(f"no file has the variable {min(unseen)!r}")
    return [groups[number] for number in range(len(files))]


@contextmanager
def _reporter(progress: Progress, total: int) -> Iterator[Callable[[int, int], object]]:
    if callable(progress):
        yield progress
    elif progress or (progress is None and total > 1 and sys.stderr and sys.stderr.isatty()):
        from tqdm.auto import tqdm

        with tqdm(total=total, unit=" files", desc="Scanning") as bar:
            yield lambda done, total: bar.update()
    else:
        yield lambda done, total: None
