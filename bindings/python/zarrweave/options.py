"""The options that every way of opening takes."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

PathLike = str | os.PathLike[str]
Allow = PathLike | Iterable[PathLike] | Mapping[Any, Mapping[str, Any] | None]


class Options(TypedDict, total=False):
    """See `zarrweave.open`."""

    allow: Allow
    remap: Mapping[Any, PathLike] | None
    threads: int | None
    verify: bool
    mmap: bool
    timeout: float
    retries: int


NONE = b'{"allow": {}, "remap": {}}'
_DEFAULTS = {"allow": (), "verify": True, "mmap": False}


def absolute(prefix: PathLike) -> str:
    prefix = os.fspath(prefix)
    is_absolute = not prefix or "://" in prefix
    return prefix if is_absolute else os.path.join(os.getcwd(), os.path.expanduser(prefix))


def encode(options: Options) -> bytes:
    """The options as JSON that means the same in any process, whatever its folder and environment."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected option {min(unknown)!r}")
    encoded: dict[str, Any] = {
        name: value
        for name, value in options.items()
        if value is not None and value is not _DEFAULTS.get(name)
    }
    from_environment = os.environ.get("ZARRWEAVE_ALLOW", "")
    if not encoded and not from_environment:
        return NONE
    allow = encoded.get("allow", ())
    if not isinstance(allow, Mapping):
        allow = dict.fromkeys([allow] if isinstance(allow, str | os.PathLike) else allow)
    inherited = filter(None, map(str.strip, from_environment.split(",")))
    allow = dict.fromkeys(inherited) | dict(allow)
    encoded["allow"] = {absolute(prefix): dict(settings or {}) for prefix, settings in allow.items()}
    encoded["remap"] = {os.fspath(old): absolute(new) for old, new in encoded.get("remap", {}).items()}
    return json.dumps(encoded, sort_keys=True).encode()


def without_credentials(encoded: bytes) -> str:
    options = json.loads(encoded)
    return json.dumps(options | {"allow": list(options["allow"])})
