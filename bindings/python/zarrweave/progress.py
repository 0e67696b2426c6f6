"""Watching a native read: for Ctrl-C, for a progress bar, or for the caller's own function."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ._ffi import NULL, Handle, callback, ffi

Progress = bool | Callable[[int, int], object] | None

_INTERVAL_MS = 100
_REPORT = "bool(void *, uint64_t, uint64_t)"

# Entering Python is what runs signal handlers, so an empty callback lets Ctrl-C stop a read.
_keep_going = callback(_REPORT, lambda context, done, total: True)
INTERRUPTIBLE = ffi.new("zw_progress *", (_keep_going, NULL, _INTERVAL_MS))


@contextmanager
def watching(progress: Progress, total: int) -> Iterator[Handle]:
    """Give the `zw_progress` for a read of `total` elements."""
    if not progress:
        yield INTERRUPTIBLE
        return
    with ExitStack() as scope:
        report = progress if callable(progress) else _bar(scope, total)

        def forward(context: Handle, done: int, total: int) -> bool:
            report(done, total)
            return True

        forwarding = callback(_REPORT, forward)
        report(0, total)
        yield ffi.new("zw_progress *", (forwarding, NULL, _INTERVAL_MS))
        report(total, total)


def _bar(scope: ExitStack, total: int) -> Callable[[int, int], object]:
    from tqdm.auto import tqdm

    bar = scope.enter_context(tqdm(total=total, unit=" values", unit_scale=True, desc="Reading"))
    return lambda done, total: bar.update(done - bar.n)
