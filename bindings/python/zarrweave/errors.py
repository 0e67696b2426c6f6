"""The errors. None is a KeyError or FileNotFoundError, which zarr would turn into fill values."""


class Error(Exception):
    """The base of zarrweave's own errors."""


class FormatError(Error, ValueError):
    """References or metadata are invalid, or a format cannot hold an array."""


class AccessError(Error):
    """A reference names a location that has not been allowed."""


class SourceError(Error):
    """A source is absent, short or unreadable."""


class StaleSourceError(SourceError):
    """A source has changed since its references were made."""


class ChunkError(Error):
    """A chunk cannot be decoded."""


class ConcatError(Error, ValueError):
    """Parts cannot be joined."""


class LimitError(Error):
    """A stated limit was passed, or memory ran out."""
