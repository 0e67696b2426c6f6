"""Calls into the C ABI: arguments in, results out, and the one place that raises its errors."""

import json
import threading
from collections.abc import Callable, Iterable, Sequence
from types import TracebackType
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import errors
from ._native import ffi as ffi
from ._native import lib as lib

Handle = Any
NULL = ffi.NULL
ERROR_SLOT = ffi.typeof("zw_error **")

_EXCEPTIONS: dict[int, type[Exception]] = {
    lib.ZW_ERROR_FORMAT: errors.FormatError,
    lib.ZW_ERROR_ACCESS: errors.AccessError,
    lib.ZW_ERROR_SOURCE: errors.SourceError,
    lib.ZW_ERROR_STALE: errors.StaleSourceError,
    lib.ZW_ERROR_CHUNK: errors.ChunkError,
    lib.ZW_ERROR_CONCAT: errors.ConcatError,
    lib.ZW_ERROR_LIMIT: errors.LimitError,
    lib.ZW_ERROR_INDEX: IndexError,
    lib.ZW_ERROR_KEY: KeyError,
    lib.ZW_ERROR_NOT_FOUND: FileNotFoundError,
    lib.ZW_ERROR_EXISTS: FileExistsError,
    lib.ZW_ERROR_WRITE: OSError,
    lib.ZW_ERROR_ARGUMENT: ValueError,
}

# What a callback raised on this thread, kept until the native call has unwound.
_interruption = threading.local()


def _keep_raised(kind: type[BaseException], raised: BaseException, trace: TracebackType) -> None:
    _interruption.raised = raised


def callback(signature: str, function: Callable[..., bool]) -> Handle:
    """Wrap a function for the library to call. Whatever it raises cancels that call and is raised from it."""
    return ffi.callback(signature, function, error=False, onerror=_keep_raised)


def failure(status: int, error: Handle) -> BaseException:
    message = ffi.string(lib.zw_error_message(error)).decode()
    lib.zw_error_free(error)
    raised: BaseException | None = vars(_interruption).pop("raised", None)
    return raised or _EXCEPTIONS.get(status, errors.Error)(message)


def call(function: Callable[..., int], *arguments: object) -> None:
    error = ffi.new(ERROR_SLOT)
    if status := function(*arguments, error):
        raise failure(status, error[0])


def get(ctype: str, function: Callable[..., int], *arguments: object) -> Any:
    """Call a function that ends in one out-argument, and return that."""
    out = ffi.new(ctype + " *")
    call(function, *arguments, out)
    return out[0]


def own(name: str, function: Callable[..., int], *arguments: object) -> Handle:
    """As `get`, for a `zw_<name>` that is released with the result. NULL gives None."""
    handle = get(f"zw_{name} *", function, *arguments)
    return ffi.gc(handle, getattr(lib, f"zw_{name}_free")) if handle else None


def get_bytes(function: Callable[..., int], *arguments: object) -> bytes:
    buffer = own("buffer", function, *arguments)
    return bytes(ffi.buffer(buffer.data, buffer.len))


def get_json(function: Callable[..., int], *arguments: object) -> Any:
    return json.loads(get_bytes(function, *arguments))


def get_counts(function: Callable[..., int], *arguments: object) -> tuple[int, ...]:
    counts, length = ffi.new("uint64_t[]", lib.ZW_MAX_DIMS), ffi.new("size_t *")
    call(function, *arguments, counts, len(counts), length)
    return tuple(ffi.unpack(counts, length[0]))


def allocate(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):
        raise errors.LimitError(f"cannot allocate an output of shape {shape} and type {dtype}") from None


def copy_array(start: Handle, count: int, dtype: DTypeLike) -> NDArray[Any]:
    return np.frombuffer(ffi.buffer(start, count * np.dtype(dtype).itemsize), dtype).copy()


def split_strings(strings: Handle, as_text: bool = True) -> list[Any]:
    """The items of a `zw_strings`, as str or bytes."""
    data = ffi.unpack(strings.data, strings.offsets[strings.count])
    if data.count(0) == strings.count:
        return list(data.decode().split("\0") if as_text else data.split(b"\0"))[:-1]
    offsets = ffi.unpack(strings.offsets, strings.count + 1)
    items = [data[offsets[n] : offsets[n + 1] - 1] for n in range(strings.count)]
    return [item.decode() for item in items] if as_text else items


def store_strings(strings: Handle, out: NDArray[Any]) -> None:
    """Put the items of a `zw_strings` in a flat array of StringDType or of objects."""
    # Fixed-width bytes convert with no Python object per item, but waste room on long outliers.
    width, is_text = strings.width, out.dtype.kind == "T"
    if is_text and 0 < width * strings.count <= 4 * strings.offsets[strings.count]:
        padded = np.empty(strings.count, f"S{width}")
        call(lib.zw_strings_pad, strings, width, ffi.from_buffer(padded), padded.nbytes)
        out[:] = padded
    else:
        out[:] = np.array(split_strings(strings, is_text), out.dtype)


def get_strings(function: Callable[..., int], *arguments: object) -> list[str]:
    return split_strings(own("strings", function, *arguments))


def text(value: str | None) -> Handle:
    if value is None:
        return NULL
    if "\0" in value:
        raise ValueError(f"{value!r} has a null character")
    return value.encode()


def texts(values: Iterable[str]) -> list[Handle]:
    return [ffi.new("char[]", text(value)) for value in values]


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def to_json(value: object) -> bytes:
    return json.dumps(value, default=_plain).encode()


def redacted(location: str) -> str:
    """A location as it may be shown: without a user, password or query."""
    return get_bytes(lib.zw_redact, text(location)).decode()


def version() -> str:
    return str(ffi.string(lib.zw_version()).decode())
