"""One test for each row of docs/faults.md, natively and through zarr and xarray, which must not see fill."""

import os
import re
import zlib
from contextlib import ExitStack
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from web_server import publish, run_python

import zarrweave as zw

pytest_plugins = ["web_server"]

VALUES = np.arange(1, 1 + 8 * 2048, dtype="<i4").reshape(8, 2048)
DATA = Path("data.bin")
RIGHT = "Right values"
READERS = {
    "native": lambda root, key: root["v"][key],
    "zarr": lambda root, key: zarr.open_group(zw.Store(root), mode="r")["v"][key],
    "xarray": lambda root, key: xr.open_dataset(root, engine="zarrweave")["v"][key].values,
}
FAULTS = {}


def fault(row, outcome, message="", *, remote=False, stamped=False, codecs=(), **options):
    """Registers a function that brings about the fault, after the references have been opened."""

    def register(cause):
        FAULTS[cause.__name__] = (row, outcome, message, remote, stamped, codecs, options, cause)
        return cause

    return register


def reply(row, outcome, message="", **keywords):
    """Registers a function that changes every reply."""

    def register(script):
        def cause(web, _):
            web.script = script

        cause.__name__ = script.__name__
        return fault(row, outcome, message, remote=True, **keywords)(cause)

    return register


def rewrite(keep_time=False):
    before = DATA.stat()
    DATA.write_bytes(DATA.read_bytes()[::-1])
    if keep_time:
        os.utime(DATA, ns=(before.st_atime_ns, before.st_mtime_ns))


@fault("Source deleted", "SourceError", "does not exist")
def deleted(*_):
    DATA.unlink()


@fault("Source truncated", "SourceError", "too short")
def truncated(*_):
    os.truncate(DATA, DATA.stat().st_size - 100)


@fault("Stamped source rewritten at the same size", "StaleSourceError", "modification time", stamped=True)
def rewritten(*_):
    rewrite()


@fault("Source unreadable", "SourceError", "Permission denied")
def unreadable(_, cleanup):
    DATA.chmod(0)
    if os.geteuid() == 0:
        os.seteuid(65534)
        cleanup.callback(os.seteuid, 0)


@fault("Source is a pipe, device or folder", "SourceError", "not a regular file")
def pipe(*_):
    DATA.unlink()
    os.mkfifo(DATA)


@fault("Source replaced by a link to a forbidden file", "AccessError", "hidden")
def linked(*_):
    DATA.symlink_to(DATA.rename(".data"))


@fault("Compressed or checksummed chunk corrupt", "ChunkError", "zlib", codecs=[numcodecs.Zlib()])
def corrupt(*_):
    DATA.write_bytes(DATA.read_bytes()[:-500] + bytes(500))


@fault("Remote source truncated", "SourceError", "too short", remote=True)
def remote_truncated(*_):
    truncated()


@fault("Remote source ends before the range (416)", "SourceError", "too short", remote=True)
def remote_emptied(*_):
    os.truncate(DATA, 2)


@fault("Stamped remote source has another ETag", "StaleSourceError", "ETag", remote=True, stamped=True)
def new_etag(*_):
    rewrite(keep_time=True)


@fault(
    "Stamped remote source has another time, and no ETag",
    "StaleSourceError",
    "time",
    remote=True,
    stamped=True,
)
def new_time(web, _):
    web.script = lambda exchange: exchange.headers.pop("ETag")
    os.utime(DATA, (0, 86400))


for status in (401, 403, 404, 416):

    def refuse(exchange, status=status):
        exchange.answer(status)

    refuse.__name__ = f"status_{status}"
    reply("401, 403, 404, or 416 for a valid range", "SourceError", f"{status}|does not exist")(refuse)


@fault("429 or 503, then success", RIGHT, remote=True, retries=2)
def busy_at_first(web, _):
    statuses = [429, 503]
    web.script = lambda exchange: statuses and exchange.answer(statuses.pop())


@reply("503 on every try", "SourceError", "503")
def always_busy(exchange):
    exchange.answer(503)


@reply("Range ignored", RIGHT)
def range_ignored(exchange):
    exchange.send_whole()


@reply("Range ignored", RIGHT)
def range_ignored_without_length(exchange):
    exchange.send_whole()
    exchange.headers["Content-Length"] = None


@reply("Only the start of the range honoured", RIGHT)
def end_ignored(exchange):
    exchange.send_range(exchange.range.start, None)


@reply("Total size given as `*`", RIGHT)
def total_unknown(exchange):
    exchange.send_range(exchange.range.start, exchange.range.stop, "*")


@reply("Only part of the range sent", "SourceError", "Content-Range")
def half_sent(exchange):
    exchange.send_range(exchange.range.start, exchange.range.stop - 8)


@reply("Only part of the range sent", "SourceError", "too short")
def half_sent_without_total(exchange):
    exchange.send_range(exchange.range.start, exchange.range.stop - 8, "*")


@reply("Range shifted, with the right length", "SourceError", "Content-Range")
def shifted_on(exchange):
    exchange.send_range(exchange.range.start + 4, exchange.range.stop + 4)


@reply("Range shifted, with the right length", "SourceError", "Content-Range|too short")
def shifted_back(exchange):
    exchange.send_range(exchange.range.start - 4, exchange.range.stop - 4, "*")


@reply("`Content-Range` absent, invalid or unlike the body's length", "SourceError", "Content-Range")
def no_content_range(exchange):
    del exchange.headers["Content-Range"]


@reply("`Content-Range` absent, invalid or unlike the body's length", "SourceError", "Content-Range")
def invalid_content_range(exchange):
    exchange.status, exchange.headers["Content-Range"] = 200, "bytes 9-1/5"


@reply("`Content-Range` absent, invalid or unlike the body's length", "SourceError", "Content-Range")
def longer_body(exchange):
    exchange.body = b"junk" + exchange.body
    exchange.headers["Content-Length"] = None


@reply("`Content-Encoding` applied", "SourceError", "Content-Encoding")
def encoded(exchange):
    exchange.headers["Content-Encoding"] = "gzip"


@fault("Body cut, then success", RIGHT, remote=True)
def cut_at_first(web, _):
    cuts = [100]
    web.script = lambda exchange: cuts and setattr(exchange, "cut_at", cuts.pop())


@reply("Body cut on every try", "SourceError", "body")
def cut(exchange):
    exchange.cut_at = 100


@reply("Body cut on every try", "SourceError", "Content-Range")
def cut_without_length(exchange):
    exchange.cut_at, exchange.headers["Content-Length"] = 100, None


@reply("Connection closed without a reply", "SourceError", "connection")
def hung_up(exchange):
    exchange.status = None


@reply("Server stalled, before or within the body", "SourceError", "timed out", timeout=0.05)
def silent(exchange):
    exchange.status, exchange.stall = None, True


@reply("Server stalled, before or within the body", "SourceError", "timed out", timeout=0.05)
def stalled(exchange):
    exchange.cut_at, exchange.stall = 100, True


@reply("Redirects without end", "SourceError", "redirects more than")
def redirect_loop(exchange):
    exchange.answer(302, Location=exchange.path)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("name", FAULTS)
def test_fault(name, reader, web):
    _, outcome, message, remote, stamped, codecs, options, cause = FAULTS[name]
    publish(VALUES, (4, 2048), codecs, location=f"{web.url}/{DATA}" if remote else str(DATA))
    root = zw.open("refs.json", allow=web.url)
    (root.stamped() if stamped else root).save("refs.zw")
    np.testing.assert_array_equal(READERS[reader](root, ...), VALUES)
    if remote or stamped:
        root = zw.open("refs.zw", allow=web.url, **{"retries": 1} | options)
    with ExitStack() as cleanup:
        cause(web, cleanup)
        for key in np.s_[:, :], np.s_[5, 100:900]:
            if outcome == RIGHT:
                np.testing.assert_array_equal(READERS[reader](root, key), VALUES[key])
                continue
            if (name, reader) == ("corrupt", "zarr"):
                with pytest.raises((ValueError, zlib.error)):  # zarr decodes this chunk itself
                    READERS[reader](root, key)
                continue
            with pytest.raises(zw.Error, match=message) as raised:
                READERS[reader](root, key)
            assert raised.type.__name__ == outcome
            assert re.search(
                r'"v".*chunk.*\d+\.\.\d+.*data\.bin|"v".*chunk.*data\.bin.*\d+', str(raised.value)
            )


def read_or_refuse(location, reader):
    try:
        np.testing.assert_array_equal(READERS[reader](zw.open(location), ...), VALUES)
    except zw.FormatError:
        return False
    return True


@pytest.mark.parametrize("reader", READERS)
def test_damaged_index(reader, web):
    publish(VALUES, (4, 2048))
    zw.open("refs.json").save("refs.zw")
    whole = Path("refs.zw").read_bytes()
    for at in range(0, len(whole), 1 if reader == "native" else 37):
        for damaged in whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]:
            Path("refs.zw").unlink()
            Path("refs.zw").write_bytes(damaged)
            assert not read_or_refuse(f"{web.url}/refs.zw" if at % 5 == 0 else "refs.zw", reader)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("damage", ["cut", "refused"])
def test_parquet_partition_unreadable(damage, reader, web):
    publish(VALUES, (4, 2048))
    zw.open("refs.json").save("refs.parq", relative=True)
    root, partition = zw.open(f"{web.url}/refs.parq"), Path("refs.parq/v/refs.0.parq")
    if damage == "cut":
        os.truncate(partition, partition.stat().st_size // 2)
    else:
        web.script = lambda exchange: exchange.path.endswith("0.parq") and exchange.answer(403)
    with pytest.raises(zw.FormatError if damage == "cut" else zw.SourceError, match=r"refs\.0\.parq"):
        READERS[reader](root, ...)


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize("remote", [False, True])
def test_zarr_folder_moved_away(remote, reader, web):
    group = zarr.create_group("a.zarr")
    group.create_array("v", data=VALUES, chunks=(4, 2048), dimension_names=["y", "x"])
    with pytest.warns(match="onsolidated"):
        zarr.consolidate_metadata("a.zarr")
    root = zw.open(f"{web.url}/a.zarr" if remote else "a.zarr")
    Path("a.zarr/v/c/0/0").unlink()
    np.testing.assert_array_equal(READERS[reader](root, ...), np.where(VALUES > 4 * 2048, VALUES, 0))
    Path("a.zarr").rename("b.zarr")
    with pytest.raises(zw.SourceError, match="gone"):
        READERS[reader](root, ...)


@pytest.mark.parametrize("stamped", [False, True])
def test_source_cut_short_during_a_read(stamped):
    publish(np.arange(1 << 20, dtype="<i4"), (1 << 10,))
    code = """
array = zw.open("refs.json")["v"]
array = array.stamped() if sys.argv[1] == "True" else array
whole, expected, outcomes = open("data.bin", "rb").read(), np.arange(1 << 20), set()
for delay in range(20):
    with open("data.bin", "r+b") as file:
        file.write(whole)
    array = array.stamped() if sys.argv[1] == "True" else array
    cutter = threading.Timer(delay / 20_000, os.truncate, ["data.bin", 5000])
    cutter.start()
    try:
        while (array[:] == expected).all():
            pass
        outcomes.add("wrong values")
    except zw.SourceError:
        outcomes.add("error")
    cutter.join()
print(*outcomes)
"""
    assert run_python(code, stamped) == "error"


@pytest.mark.parametrize("when", ["after", "during"])
def test_fork(when, web):
    publish(VALUES, (1, 2048), [numcodecs.Zlib()])
    code = """
import signal
array, stop, results = zw.open(sys.argv[1])["v"], threading.Event(), []
is_right = lambda: (array[:].ravel() == np.arange(1, 1 + array.size)).all()
def keep_reading():
    while not stop.is_set():
        results.append(is_right())
readers = [threading.Thread(target=keep_reading) for _ in range(3 if sys.argv[2] == "during" else 0)]
results.append(is_right())
[reader.start() for reader in readers]
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(0 if is_right() else 1)
    results.append(os.waitpid(child, 0)[1] == 0)
stop.set()
[reader.join() for reader in readers]
print(all(results) and is_right())
"""
    assert run_python(code, f"{web.url}/refs.json", when) == "True"


def test_the_table_lists_exactly_these_faults():
    table = (Path(__file__).parents[2] / "docs/faults.md").read_text().split("## ")[1]
    rows = {
        (row, outcome.strip("`")) for row, outcome in re.findall(r"^\| (.+) \| (.+) \|$", table, re.M)[1:]
    }
    assert rows == {(row, outcome) for row, outcome, *_ in FAULTS.values()} | {
        ("Index damaged or cut short, at any byte", "FormatError"),
        ("Parquet partition damaged", "FormatError"),
        ("Parquet partition refused", "SourceError"),
        ("Zarr folder moved away after opening", "SourceError"),
        ("Source cut short during a read", "SourceError"),
        ("`fork` after or during a remote read", RIGHT),
    }
