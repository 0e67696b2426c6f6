"""The command `zarrweave`. Here a failure becomes one line and an exit status."""

import os
import re
import sys
from collections.abc import Sequence

from ..display import printable
from ..errors import ChunkError, Error, SourceError
from .arguments import parse
from .status import Status

# The library's advice names Python's arguments.
_IN_OPTIONS = {
    'order="given"': "--order given",
    "`coords`": "--time-from-name",
    'concat="time"': "--concat time",
    "workers=1": "--workers 1",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse(sys.argv[1:] if argv is None else argv)
    try:
        status: Status = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes again on leaving, and would complain of the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.PIPE_CLOSED
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except (Error, OSError, LookupError, ValueError, TypeError, ImportError, MemoryError) as error:
        print(f"zarrweave: {_message(error)}", file=sys.stderr)
        return Status.BAD_SOURCE if isinstance(error, SourceError | ChunkError) else Status.FAILED
    return status


def _message(error: Exception) -> str:
    message = str(error.args[0] if isinstance(error, KeyError) else error) or type(error).__name__
    for argument, option in _IN_OPTIONS.items():
        message = message.replace(argument, option)
    message = re.sub(
        r"Pass drop=\[(.*)\]", lambda names: "Pass --drop " + names[1].replace("', '", "' '"), message
    )
    message = re.sub(r'pass allow=\[".*?"\] or set ZARRWEAVE_ALLOW=', "pass --allow ", message)
    return printable(message)
