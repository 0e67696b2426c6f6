"""Calls into an Icechunk session's store."""

import asyncio
from collections.abc import Coroutine, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .stored import child_path

#: Chunks that are fetched or stored at a time.
BATCH = 64

T = TypeVar("T")


def run(work: Coroutine[Any, Any, T]) -> T:
    """Icechunk needs an event loop, and the caller's thread may be running one, as in a notebook."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(asyncio.run, work).result()


async def get(store: Any, key: str) -> bytes | None:
    from zarr.buffer import default_buffer_prototype

    value = await store.get(key, default_buffer_prototype())
    return None if value is None else bytes(value.to_bytes())


def document_key(path: str) -> str:
    return child_path(path, "zarr.json")


def chunk_key(path: str, coords: Iterable[int]) -> str:
    return child_path(path, "/".join(["c", *map(str, coords)]))
