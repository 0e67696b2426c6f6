"""Exit statuses."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILED = 1
    BAD_USAGE = 2
    BAD_SOURCE = 3
    INTERRUPTED = 130
    PIPE_CLOSED = 141
