"""The commands' arguments and help."""

import argparse
import ast
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from .. import __version__
from ..display import printable
from . import commands
from .info import info
from .status import Status

_OVERVIEW = """\
examples:
  zarrweave scan archive/*.nc --concat time -o archive.zw
  zarrweave info archive.zw
  zarrweave read archive.zw temp '0:7, 9, 18'

exit status:
  0 done, 1 failed, 2 bad usage, 3 a source is absent, changed or corrupt
"""


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False, **settings)

    def error(self, message: str) -> NoReturn:
        self.exit(Status.BAD_USAGE, f"{self.prog}: {printable(message)} (see {self.prog} --help)\n")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(
        prog="zarrweave",
        description="Read archives of NetCDF, HDF5, TIFF and Zarr files as one array, without copying them.",
        epilog=_OVERVIEW,
    )
    parser.add_argument("--version", action="version", version=f"zarrweave {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for run, add_arguments, summary, examples in _COMMANDS:
        lines = "".join(f"  zarrweave {run.__name__} {example}\n" for example in examples)
        description = f"{summary[0].upper()}{summary[1:]}."
        command = subparsers.add_parser(
            run.__name__, help=summary, description=description, epilog=f"examples:\n{lines}"
        )
        command.set_defaults(run=run)
        add_arguments(command.add_argument)
        _opening(command.add_argument_group("reaching the sources").add_argument)
    # A space keeps a selection such as -1,: from being taken for an option.
    return parser.parse_args(
        [f" {word}" if re.fullmatch(r"-\d[-\d,:.\[\]]*", word) else word for word in argv]
    )


def _selection(text: str) -> tuple[Any, ...]:
    """A NumPy index, with or without its square brackets. Nothing is evaluated."""

    def item(node: ast.expr) -> Any:
        if isinstance(node, ast.Slice):
            return slice(
                *(bound and ast.literal_eval(bound) for bound in (node.lower, node.upper, node.step))
            )
        if isinstance(value := ast.literal_eval(node), bool):
            raise ValueError("booleans make a mask only in a list")
        return value

    for source in (f"array{text.strip()}", f"array[{text}]"):
        try:
            match ast.parse(source, mode="eval").body:
                case ast.Subscript(ast.Name("array"), key):
                    return tuple(map(item, key.elts if isinstance(key, ast.Tuple) else [key]))
        except (SyntaxError, ValueError, TypeError):
            continue
    raise argparse.ArgumentTypeError(f"{text!r} is not an index such as '0, 10:20, ::2'")


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text.strip()!r} is not a number from 1 up")
    return int(text)


def _remapping(text: str) -> tuple[str, str]:
    old, separator, new = text.partition("=")
    if not (old and separator and new):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new


Add = Callable[..., object]
_NAMES: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}


def _opening(add: Add) -> None:
    add(
        "--allow",
        action="append",
        default=[],
        metavar="PREFIX",
        help="let references reach this folder or URL",
    )
    add(
        "--remap",
        action="append",
        default=[],
        type=_remapping,
        metavar="OLD=NEW",
        help="for data that has moved",
    )
    add("--no-verify", action="store_true", help="read sources even if they have changed")
    add(
        "--threads", type=_positive, metavar="N", help="the most threads for one read (default: one per core)"
    )


def _location(add: Add) -> None:
    add("location", help="a .zw index, Kerchunk JSON or Parquet, or a Zarr folder, by path or URL")


def _overwrite(add: Add) -> None:
    add("--overwrite", action="store_true", help="replace the output if it exists")


def _json(add: Add) -> None:
    add("--json", action="store_true", help="print JSON, for scripts")


def _scan(add: Add) -> None:
    add("files", nargs="+", metavar="FILE", help="a path, URL or quoted pattern")
    add(
        "-o",
        "--output",
        required=True,
        help="the index to write: .zw, or .json or .parq if the files are alike",
    )
    add("--concat", action="append", default=[], metavar="DIM", help="join along DIM; repeat it for a mosaic")
    add("--append", action="store_true", help="add the files to the output, without scanning its own again")
    add("--order", choices=["coordinate", "given"], default="coordinate", help="how to order the files")
    add("--variables", **_NAMES, help="take only these, with their coordinates")
    add("--drop", **_NAMES, default=[], help="leave these out")
    add("--group", default="", help="the group within each file to take")
    add("--tolerance", type=float, default=0, metavar="X", help="how far other coordinates may differ")
    add("--time-from-name", metavar="FORMAT", help="take the first DIM's values from file names, by strptime")
    add(
        "--workers", type=_positive, metavar="N", help="the number of processes (default: up to one per core)"
    )
    _overwrite(add)


def _info(add: Add) -> None:
    _location(add)
    add("path", nargs="?", default="", help="one array or group; an array is shown with its parts")
    add("--sources", action="store_true", help="list every source")
    _json(add)


def _convert(add: Add) -> None:
    _location(add)
    add("output", help="its ending chooses the format: .zw, .json, .json.gz, .json.zst or .parq")
    add("--relative", action=argparse.BooleanOptionalAction, help="write nearby locations as relative paths")
    _overwrite(add)


def _check(add: Add) -> None:
    _location(add)
    add("--deep", action="store_true", help="also decode every chunk")
    add("--stamp", action="store_true", help="accept the sources as they are now; only for exact copies")
    _json(add)


def _selected(add: Add) -> None:
    _location(add)
    add("array", nargs="?", default="", help="the array's path; / if the location is itself an array")
    add("selection", nargs="?", type=_selection, default=(), help="a NumPy index (default: everything)")


def _read(add: Add) -> None:
    _selected(add)
    add("-o", "--output", metavar="FILE.npy", help="write the values there instead of printing them")
    add("--unpack", action="store_true", help="apply scale_factor and add_offset, and turn markers into NaN")
    _overwrite(add)


def _plan(add: Add) -> None:
    _selected(add)
    _json(add)


_COMMANDS: list[tuple[Callable[[argparse.Namespace], Status], Callable[[Add], None], str, list[str]]] = [
    (
        commands.scan,
        _scan,
        "index NetCDF, HDF5 or TIFF files as one data set",
        [
            "archive/*.nc --concat time -o archive.zw",
            "archive/month-13.nc --concat time -o archive.zw --append",
            "'s3://bucket/tiles/*.tif' --concat y --concat x -o mosaic.zw",
            "sst_*.tif --concat time --time-from-name 'sst_%Y%m%d.tif' -o sst.zw",
        ],
    ),
    (
        info,
        _info,
        "show the arrays, their chunks and their sources",
        ["archive.zw", "archive.zw temp --json"],
    ),
    (
        commands.convert,
        _convert,
        "save references in another format",
        ["refs.json refs.zw", "refs.zw refs.parq"],
    ),
    (
        commands.check,
        _check,
        "see that every source is present, long enough and unchanged",
        ["archive.zw", "archive.zw --deep", "copy/archive.zw --stamp"],
    ),
    (
        commands.read,
        _read,
        "print a selection, or write it to a .npy file",
        ["archive.zw temp '0, :3, :3'", "archive.zw temp '::7' --unpack -o weekly.npy"],
    ),
    (commands.plan, _plan, "list the files and bytes that a selection needs", ["archive.zw temp ':, 9, 18'"]),
]
