"""Scanning on several cores. HDF5 lets in one thread at a time, so that takes processes.

They are fresh interpreters that run only this module. Unlike those of `multiprocessing`, they neither fork
nor import the caller's script, so they are safe in any script, notebook, thread or daemon.
"""

import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, Pipe, wait

from ..errors import Error
from .single import Scanned, Scanner

_START = f"import sys; sys.path[:] = sys.argv[2:]; from {__name__} import serve; serve(int(sys.argv[1]))"

# A worker takes a few tenths of a second to start, so there is one for each such stretch of work left.
_SECONDS_PER_WORKER = 0.5
_MOST_BY_DEFAULT = 16
# Files that a worker holds at once, so that it has the next while the caller is busy with one of its own.
_BACKLOG = 4


def serve(descriptor: int) -> None:
    """Be a worker: say so, take a scanner, then answer each location with its result or its error."""
    with suppress(EOFError, ConnectionError), Connection(descriptor) as caller:
        caller.send(None)
        scanner = caller.recv()
        while True:
            location = caller.recv()
            try:
                reply = scanner(location)
            except Exception as error:
                reply = error
            caller.send(reply)


class _Worker:
    def __init__(self, scope: ExitStack) -> None:
        self.connection, theirs = Pipe()
        self.is_ready, self.tasks = False, deque[int]()
        scope.enter_context(self.connection)
        with theirs:
            # In a session of its own, it does not see Ctrl-C. It ends when killed or left alone.
            self.process = subprocess.Popen(
                [sys.executable, "-c", _START, str(theirs.fileno()), *map(str, sys.path)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        scope.enter_context(self.process)
        scope.callback(self.process.kill)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def scan_all(
    scanner: Scanner, locations: list[str], workers: int | None
) -> Generator[tuple[int, Scanned], None, None]:
    """The number and result of each file, in any order. The caller's process is one of the `workers`."""
    waiting, pool = deque(range(len(locations))), list[_Worker]()
    most = min(workers or min(_cores(), _MOST_BY_DEFAULT), len(locations)) - 1
    own_seconds, own_files = 0.0, 0
    with ExitStack() as scope:
        while waiting or any(worker.tasks for worker in pool):
            # The first file also pays for imports, so it does not count.
            seconds_left = own_seconds / max(own_files - 1, 1) * len(waiting)
            wanted = most if workers else min(most, int(seconds_left / _SECONDS_PER_WORKER))
            pool += [_Worker(scope) for _ in range(wanted - len(pool))]
            while ready := [worker for worker in pool if worker.connection.poll()]:
                for worker in ready:
                    yield from _receive(worker, scanner, locations)
                    # Backlogs shrink towards the end, so that all finish together.
                    backlog = min(_BACKLOG, 1 + len(waiting) // (2 * len(pool) + 2))
                    while waiting and len(worker.tasks) < backlog:
                        worker.tasks.append(waiting.popleft())
                        with suppress(ConnectionError):  # Its end is noticed on receiving.
                            worker.connection.send(locations[worker.tasks[-1]])
            if waiting:
                number, started = waiting.popleft(), time.perf_counter()
                scanned = scanner(locations[number])
                own_seconds += (time.perf_counter() - started) * (own_files > 0)
                own_files += 1
                yield number, scanned
            elif busy := [worker.connection for worker in pool if worker.tasks]:
                wait(busy)


def _receive(worker: _Worker, scanner: Scanner, locations: list[str]) -> Iterator[tuple[int, Scanned]]:
    try:
        reply = worker.connection.recv()
    except (EOFError, ConnectionError):
        # The rest of a URL may hold credentials.
        names = (os.path.basename(locations[number].partition("?")[0]) for number in worker.tasks)
        doing = next((f"on {name}" for name in names), "early")
        status = worker.process.wait()
        raise Error(f"a scanning process ended {doing}, with status {status}; workers=1 uses none") from None
    if isinstance(reply, Exception):
        raise reply
    if worker.is_ready:
        yield worker.tasks.popleft(), reply
    else:
        worker.connection.send(scanner)
        worker.is_ready = True
