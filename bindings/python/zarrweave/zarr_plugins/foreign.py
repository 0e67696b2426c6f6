"""Lets zarr decode a v2 array's codec that only numcodecs knows, though the store shows the array as v3."""

import asyncio
import json
from dataclasses import dataclass
from typing import Any, Self

import numcodecs
from numcodecs.compat import ensure_bytes
from zarr.abc.buffer import Buffer
from zarr.abc.codec import BytesBytesCodec
from zarr.registry import get_codec_class

from ..errors import FormatError

_NAME = "zarrweave.numcodecs"


@dataclass(frozen=True)
class ForeignCodec(BytesBytesCodec):
    """Decodes with whatever numcodecs has registered under the id in its configuration."""

    configuration: dict[str, Any]
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(data["configuration"])

    def to_dict(self) -> dict[str, Any]:
        return {"name": _NAME, "configuration": self.configuration}

    def __hash__(self) -> int:
        return hash(self.configuration["id"])

    def _decode_sync(self, chunk_bytes: Buffer, chunk_spec: Any) -> Buffer:
        if self.configuration["id"] == "pickle":
            raise FormatError('the codec "pickle" can run code, and is never decoded')
        decoded = numcodecs.get_codec(self.configuration).decode(chunk_bytes.to_bytes())
        buffer: Buffer = chunk_spec.prototype.buffer.from_bytes(ensure_bytes(decoded))
        return buffer

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: Any) -> Buffer:
        return await asyncio.to_thread(self._decode_sync, chunk_data, chunk_spec)

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError


def _is_foreign(codec: Any) -> bool:
    if not isinstance(codec, dict) or not codec["name"].startswith(("numcodecs.", "imagecodecs_")):
        return False
    try:
        return not issubclass(get_codec_class(codec["name"]), BytesBytesCodec)
    except (KeyError, ValueError):
        return True


def with_foreign_codecs(document: bytes) -> bytes:
    """A `zarr.json` in which each codec after the serialiser that zarr lacks goes through `ForeignCodec`."""
    if b'"numcodecs.' not in document and b'"imagecodecs_' not in document:
        return document
    metadata = json.loads(document)
    serialized = False
    for codec in metadata.get("codecs", ()):
        if serialized and _is_foreign(codec):
            settings = codec.get("configuration", {}) | {"id": codec["name"].removeprefix("numcodecs.")}
            codec.update(name=_NAME, configuration=settings)
        serialized |= isinstance(codec, dict) and codec["name"] in ("bytes", "vlen-utf8", "vlen-bytes")
    return json.dumps(metadata).encode() if _NAME in str(metadata.get("codecs")) else document
