"""From paths, URLs and patterns to a list of files."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from .._ffi import get_strings, lib, text
from ..group import Group
from ..options import PathLike

File = PathLike | Group

_WILDCARD = re.compile(r"[*?[]")


def expand(files: File | Iterable[File], options: bytes) -> list[File]:
    """The files in the order given, with each pattern replaced by its matches."""
    found: list[File] = []
    for file in [files] if isinstance(files, str | bytes | os.PathLike | Group) else files:
        if isinstance(file, Group):
            found.append(file)
        elif isinstance(file, str | os.PathLike):
            matches = sorted(_matches(os.fspath(file), options), key=_naturally)
            found += matches if isinstance(file, str) else map(Path, matches)
        else:
            raise TypeError(f"files must be paths, URLs or groups, not {type(file).__name__}")
    if not found:
        raise ValueError("there are no files to scan")
    return found


def _naturally(name: str) -> list[str | int]:
    """A key that puts day2 before day10."""
    return [int(piece) if n % 2 else piece for n, piece in enumerate(re.split(r"([0-9]+)", name))]


def _matches(pattern: str, options: bytes) -> list[str]:
    scheme, is_url, rest = pattern.partition("://")
    if not is_url:
        matches = _local_matches(os.path.expanduser(pattern))
    elif scheme in ("http", "https") or not (wildcard := _WILDCARD.search(rest)):
        return [pattern]
    else:
        fixed = rest.rfind("/", 0, wildcard.start()) + 1
        matches = list({*_listed(f"{scheme}://{rest[:fixed]}", rest[fixed:].split("/"), options)})
    if not matches:
        raise FileNotFoundError(
            f"no file matches {pattern}" if _WILDCARD.search(pattern) else f"{pattern} does not exist"
        )
    return matches


def _local_matches(pattern: str) -> list[str]:
    if os.path.isdir(pattern):
        raise IsADirectoryError(
            f"{pattern} is a folder; name its files, as in {os.path.join(pattern, '*.nc')}"
        )
    if os.path.exists(pattern):
        return [pattern]
    return [path for path in glob.glob(pattern, recursive=True) if not os.path.isdir(path)]


def _listed(prefix: str, patterns: list[str], options: bytes) -> Iterator[str]:
    """The objects below `prefix` whose path matches `patterns`, one for each level."""
    pattern, *deeper = patterns
    if deeper and not _WILDCARD.search(pattern):
        yield from _listed(f"{prefix}{pattern}/", deeper, options)
        return
    if pattern == "**":
        yield from _listed(prefix, deeper or ["*"], options)
    for name in get_strings(lib.zw_list, text(prefix), options):
        is_folder, is_hidden = name.endswith("/"), name.startswith(".") and not pattern.startswith(".")
        if is_hidden or not fnmatchcase(name.removesuffix("/"), pattern):
            continue
        if is_folder and (deeper or pattern == "**"):
            yield from _listed(prefix + name, patterns if pattern == "**" else deeper, options)
        elif not is_folder and not deeper:
            yield prefix + name
