"""What the reader of a format says about one file."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..array import Array


class Unsupported(Exception):
    """Says why a variable cannot be referenced, as a phrase such as "it has an external layout"."""


@dataclass
class Variable:
    """What names and describes an array."""

    path: str
    dims: tuple[str, ...] = ()
    attrs: dict[str, Any] = field(default_factory=dict)

    @property
    def is_coordinate(self) -> bool:
        return self.dims == (self.path.rpartition("/")[2],)


@dataclass(kw_only=True)
class Stored(Variable):
    """A variable in a file. Its array is built, and perhaps refused, only if it is wanted."""

    build: Callable[[Variable], Array]

    @classmethod
    def refused(cls, path: str, reason: str) -> "Stored":
        def refuse(variable: Variable) -> Array:
            raise Unsupported(reason)

        return cls(path, build=refuse)


@dataclass
class Contents:
    """Paths have no outer slashes, and the root's is empty. A group is listed before those in it."""

    groups: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The attributes of each group."""
    variables: list[Stored] = field(default_factory=list)


def decode_text(data: bytes) -> str:
    """The text of an attribute or name. Bytes that are not UTF-8 are spelled out."""
    return data.decode(errors="backslashreplace")
