"""Which variables of a file are wanted."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from .contents import Contents, Stored

# The CF attributes that name other variables which are needed to make sense of one.
_BOUNDS = ("bounds", "climatology")
_COMPANIONS = ("coordinates", *_BOUNDS, "grid_mapping")


def _lineage(path: str) -> Iterator[str]:
    """The path itself, then each group that holds it, short of the root."""
    while path:
        yield path
        path = path.rpartition("/")[0]


@dataclass(frozen=True)
class Choice:
    """The arguments `variables`, `drop` and `group`. The first two hold paths from that group."""

    variables: frozenset[str] | None
    drop: frozenset[str]
    group: str
    replaced: frozenset[str]
    """The coordinates that the caller gives other values."""

    def within(self, path: str) -> str | None:
        """A path of the file as a path from the chosen group; None if it lies outside."""
        if not self.group or path == self.group:
            return path.removeprefix(self.group)
        return path[len(self.group) + 1 :] if path.startswith(self.group + "/") else None

    def apply(self, contents: Contents) -> tuple[Contents, set[str]]:
        """The wanted contents, under their new paths, and which of `variables` the file has."""
        by_path = {variable.path: variable for variable in contents.variables}
        paths = {old: new for old in by_path if (new := self.within(old))}
        groups = {
            new: attrs for old, attrs in contents.groups.items() if (new := self.within(old)) is not None
        }
        if self.group:
            paths |= self._inherited_coordinates(paths, by_path)
        found = set(self.variables or ()) & {*paths.values(), *groups}
        paths = {old: new for old, new in paths.items() if self.drop.isdisjoint(_lineage(new))}
        groups = {path: attrs for path, attrs in groups.items() if self.drop.isdisjoint(_lineage(path))}
        if self.variables is not None:
            kept = [old for old, new in paths.items() if not self.variables.isdisjoint(_lineage(new))]
            for old in kept:
                kept += {path for path in _needs(by_path[old], by_path) if path in paths}.difference(kept)
            paths = {old: new for old, new in paths.items() if old in kept}
            needed = {"", *self.variables, *(above for new in paths.values() for above in _lineage(new))}
            groups = {path: attrs for path, attrs in groups.items() if path in needed}
        for old, variable in by_path.items():
            if old not in paths or paths[old] in self.replaced:
                _bequeath_units(variable, by_path)
        variables = [replace(by_path[old], path=new) for old, new in paths.items()]
        return Contents(groups, variables), found

    def _inherited_coordinates(self, paths: dict[str, str], by_path: dict[str, Stored]) -> dict[str, str]:
        """Coordinates of the groups above come along, since files are ordered by them."""
        needed = (path for old in paths for path in _needs(by_path[old], by_path) if path not in paths)
        names = {path: path.rpartition("/")[2] for path in needed if by_path[path].is_coordinate}
        return {path: name for path, name in names.items() if f"{self.group}/{name}" not in by_path}


def _bequeath_units(coordinate: Stored, by_path: dict[str, Stored]) -> None:
    """Bounds count in the units of their coordinate, so they need their own if that does not stay."""
    units = {name: coordinate.attrs[name] for name in ("units", "calendar") if name in coordinate.attrs}
    for path in _resolved(_named_by(coordinate, _BOUNDS), coordinate, by_path):
        by_path[path].attrs = units | by_path[path].attrs


def _needs(variable: Stored, by_path: dict[str, Stored]) -> Iterator[str]:
    """The paths of a variable's coordinates and companions."""
    return _resolved([*variable.dims, *_named_by(variable, _COMPANIONS)], variable, by_path)


def _named_by(variable: Stored, attributes: Iterable[str]) -> list[str]:
    return " ".join(str(variable.attrs.get(name, "")) for name in attributes).replace(":", " ").split()


def _resolved(names: Iterable[str], variable: Stored, by_path: dict[str, Stored]) -> Iterator[str]:
    """The paths that `variable` means by these names, each from the nearest group that has it."""
    folders = [*_lineage(variable.path), ""][1:]
    for name in names:
        candidates = (name if name.startswith("/") else f"{folder}/{name}" for folder in folders)
        yield from [path.lstrip("/") for path in candidates if path.lstrip("/") in by_path][:1]
