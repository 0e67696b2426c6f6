"""Every format over HTTP, and what each read costs in requests and bytes."""

import json
import os
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import nullcontext
from email.utils import formatdate
from itertools import pairwise
from pathlib import Path

import h5py
import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, noise
from web_server import publish, run_python

import zarrweave as zw

pytest_plugins = ["web_server"]

VALUES = noise((40, 60), "<f4")
KIB = 1 << 10
SERVERS = {
    "honest": lambda exchange: None,
    "no ranges": lambda exchange: exchange.file and exchange.send_whole(),
    "no lengths": lambda exchange: (
        exchange.file and (exchange.send_whole(), exchange.headers.update({"Content-Length": None}))
    ),
    "no ends": lambda exchange: exchange.range and exchange.send_range(exchange.range.start, None),
    "no totals": lambda exchange: (
        exchange.range and exchange.send_range(exchange.range.start, exchange.range.stop, "*")
    ),
}


def sent(exchanges):
    return sum(len(exchange.body) for exchange in exchanges)


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize("name", ["refs.json", "a.json.zst", "a.json.gz", "a.zw", "a.parq"])
def test_references(name, server, web):
    publish(VALUES, (16, 25), [numcodecs.Zlib()], folder="a b#é")
    if name != "refs.json":
        zw.open("a b#é/refs.json").save(f"a b#é/{name}", relative=True)
    web.script = SERVERS[server]
    array = zw.open(f"{web.url}/a%20b%23é/{name}")["v"]
    assert_same(array[:], VALUES)
    assert_same(array[::-7, 30], VALUES[::-7, 30])
    assert web.log[-1].path == "/a b#é/data.bin"


@pytest.mark.parametrize("server", SERVERS)
@pytest.mark.parametrize(
    "layout",
    [
        {"zarr_format": 2},
        {"compressors": None},
        {"shards": (20, 60)},
        {"shards": {"shape": (20, 60), "index_location": "start"}, "compressors": None},
    ],
    ids=["v2", "raw", "sharded", "index first"],
)
def test_zarr_folders(layout, server, web):
    stored = zarr.create_array(
        "a.zarr", shape=VALUES.shape, dtype="f4", chunks=(10, 30), fill_value=-1, **layout
    )
    stored[:12] = VALUES[:12]
    web.script = SERVERS[server]
    array = zw.open(f"{web.url}/a.zarr")
    assert_same(array[:], stored[:])
    assert_same(array[11, 3:50], stored[11, 3:50])


def test_a_group_that_cannot_be_listed_still_opens_members_by_name(web):
    zarr.create_group("a").create_array("v", data=VALUES)
    group = zw.open(f"{web.url}/a")
    assert_same(group["v"][:], VALUES)
    with pytest.raises(zw.SourceError, match="consolidated metadata"):
        list(group)


def test_an_absent_location_is_not_found(web):
    for name in "absent.json", "absent.zarr", "absent":
        with pytest.raises(FileNotFoundError):
            zw.open(f"{web.url}/{name}")


def test_an_inner_chunk_takes_the_shards_index_and_itself(web):
    values = noise((512, 512), "<f8")
    zarr.create_array("a.zarr", data=values, chunks=(32, 32), shards=(512, 512), compressors=None)
    array = zw.open(f"{web.url}/a.zarr")
    exchanges = web.during(lambda: assert_same(array[64:96, 32:64], values[64:96, 32:64]))
    assert [len(exchange.body) for exchange in exchanges] == [16 * 256 + 4, 32 * 32 * 8]


def test_a_shard_replaced_between_its_index_and_its_chunks_is_noticed(web):
    zarr.create_array("a.zarr", data=VALUES, chunks=(10, 30), shards=(40, 60), compressors=None)
    array, shard = zw.open(f"{web.url}/a.zarr"), Path("a.zarr/c/0/0")
    web.script = lambda _: shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(zw.StaleSourceError):
        array[0, 0]


@pytest.fixture
def large_index(web):
    count, rng = 400_000, np.random.default_rng(0)
    data, offsets = rng.integers(0, 256, 1 << 22, dtype="u1"), rng.integers(0, 1 << 22, count)
    data.tofile("data.bin")
    manifest = zw.Manifest.from_arrays(np.full(count, "data.bin"), offsets, np.ones(count, int))
    metadata = {"zarr_format": 2, "shape": [count], "chunks": [1], "dtype": "|u1"}
    zw.Array.from_manifest(manifest, metadata).save("a.zw")
    return zw.open(f"{web.url}/a.zw"), data[offsets]


def test_an_index_is_fetched_by_range_as_needed(web, large_index):
    array, expected = large_index
    assert array[200_000] == expected[200_000]
    fetched = [exchange for exchange in web.log if exchange.path == "/a.zw"]
    assert len(fetched) <= 3
    assert sent(fetched) <= 768 * KIB < os.path.getsize("a.zw")
    assert [exchange.path for exchange in web.during(lambda: array[200_001])] == ["/data.bin"]
    assert_same(array[::997], expected[::997])


def test_an_index_replaced_while_open_is_noticed(large_index):
    Path("a.zw").write_bytes(Path("a.zw").read_bytes()[::-1])
    with pytest.raises(zw.StaleSourceError, match=r"a\.zw"):
        large_index[0][200_000]


def test_large_json_is_fetched_whole(web):
    refs = publish(VALUES, (16, 25))
    Path("refs.json").write_text(" " * 300 * KIB + json.dumps(refs))
    assert_same(zw.open(f"{web.url}/refs.json")["v"][:], VALUES)


def test_rows_and_pencils_of_one_large_chunk(web):
    values = noise((32, 400, 400), "<f4")
    publish(values)
    array = zw.open(f"{web.url}/refs.json")["v"]
    rows = web.during(lambda: assert_same(array[3, 100:200], values[3, 100:200]))
    assert [len(exchange.body) for exchange in rows] == [100 * 400 * 4]
    pencil = web.during(lambda: assert_same(array[:, 7, 9], values[:, 7, 9]))
    assert sent(pencil) == 32 * 4 < values.nbytes / 10


def scattered(web, offsets, length):
    """An array with one chunk at each offset of a file of noise, and its values."""
    data = np.random.default_rng(0).integers(0, 256, max(offsets) + length, dtype="u1")
    data.tofile("data.bin")
    refs = {str(n): [f"{web.url}/data.bin", offset, length] for n, offset in enumerate(offsets)}
    refs[".zarray"] = {"zarr_format": 2, "shape": [len(offsets) * length], "chunks": [length], "dtype": "|u1"}
    return zw.open(refs, allow=web.url), np.concatenate(
        [data[offset : offset + length] for offset in offsets]
    )


@pytest.mark.parametrize(("gap", "requests"), [(0, 1), (256 * KIB, 1), (256 * KIB + 1, 3)])
def test_ranges_merge_across_at_most_256_kib(gap, requests, web):
    array, expected = scattered(web, [2 * (100 + gap), 0, 100 + gap], 100)
    assert len(web.during(lambda: assert_same(array[:], expected))) == requests


def test_no_request_spans_a_larger_gap(web):
    offsets = np.cumsum(np.random.default_rng(1).integers(100, 500 * KIB, 24)).tolist()
    array, expected = scattered(web, offsets, 100)
    exchanges = web.during(lambda: assert_same(array[:], expected))
    assert 1 < len(exchanges) < len(offsets)
    for exchange in exchanges:
        inside = [offset for offset in offsets if offset in exchange.range]
        assert exchange.range == range(inside[0], inside[-1] + 100)
        assert all(after - before - 100 <= 256 * KIB for before, after in pairwise(inside))


def requests_held(web, files, length, expected):
    """How many requests a read of `files` files makes while the server answers none."""
    refs = {str(n): [f"{web.url}/{n}.bin", 0, length] for n in range(files)}
    refs[".zarray"] = {"zarr_format": 2, "shape": [files * length], "chunks": [length], "dtype": "|u1"}
    refs[".zarray"]["compressor"] = {"id": "zlib"}
    release, array = threading.Event(), zw.open(refs, allow=web.url, timeout=60)
    web.script = lambda _: release.wait()
    reader = threading.Thread(target=pytest.raises, args=(zw.SourceError, lambda: array[::length]))
    reader.start()
    deadline = time.monotonic() + 30
    while len(web.log) < expected and time.monotonic() < deadline:
        time.sleep(0.01)
    time.sleep(0.2)
    held = len(web.log)
    release.set()
    reader.join()
    return held


def test_requests_overlap_up_to_a_bound(web):
    share = os.sysconf("SC_OPEN_MAX") // 4
    assert requests_held(web, 300, 10, min(96, share)) == min(96, share)


def test_bytes_in_flight_are_bounded(web):
    assert requests_held(web, 50, 16 << 20, 8) == 8


def test_a_server_that_ignores_ranges_costs_no_memory(web):
    with open("data.bin", "wb") as file:
        file.seek(200 << 20)
        file.write(b"\7")
    code = """
scalar = dict(zarr_format=2, shape=[], chunks=[], dtype="|u1")
array = zw.open({".zarray": scalar, "0": [sys.argv[1], 200 << 20, 1]}, allow=sys.argv[1])
peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
before = peak()
print(array[()], peak() - before < 50_000)
"""
    web.script = SERVERS["no ranges"]
    assert run_python(code, f"{web.url}/data.bin") == "7 True"


def test_retries_are_counted_and_wait_as_asked(web):
    publish(VALUES)
    array, times = zw.open(f"{web.url}/refs.json", retries=1)["v"], []
    web.script = lambda exchange: (times.append(time.monotonic()), exchange.answer(429, Retry_After=1))
    with pytest.raises(zw.SourceError, match="429"):
        array[0]
    assert len(times) == 2
    assert times[1] - times[0] >= 1
    web.script = lambda exchange: exchange.answer(403)
    web.log.clear()
    with pytest.raises(zw.SourceError, match="403"):
        array[0]
    assert len(web.log) == 1


def test_stamps_can_be_added_ignored_and_renewed(web):
    publish(VALUES)
    zw.open(f"{web.url}/refs.json").stamped().save("a.zw")
    publish(VALUES + 1)
    stale = zw.open("a.zw", allow=web.url)
    with pytest.raises(zw.StaleSourceError, match="check --stamp"):
        stale["v"][0]
    assert "ETag" in stale.check().problems[0]
    assert_same(zw.open("a.zw", allow=web.url, verify=False)["v"][:], VALUES + 1)
    stale.stamped().save("a.zw", overwrite=True)
    assert_same(zw.open("a.zw", allow=web.url)["v"][:], VALUES + 1)


@pytest.mark.parametrize("etags", [True, False])
def test_scan(etags, web):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("small", data=VALUES, chunks=(16, 25), compression="gzip")
        file["large"] = np.ones(1 << 21)
    web.script = lambda exchange: etags or exchange.headers.pop("ETag")
    root = zw.scan(f"{web.url}/a.h5")
    assert sent(web.log) < os.path.getsize("a.h5") / 4
    assert_same(root["small"][:], VALUES)
    with h5py.File("a.h5", "r+") as file:
        file["large"][0] = 2
    with pytest.raises(zw.StaleSourceError):
        root["large"][0]


@pytest.mark.parametrize("remote", [False, True])
def test_many_sources_with_few_descriptors(remote, web):
    refs = {".zarray": {"zarr_format": 2, "shape": [250], "chunks": [1], "dtype": "|u1"}}
    for n in range(250):
        Path(f"{n}.bin").write_bytes(bytes([n]))
        refs[str(n)] = [f"{n}.bin", 0, 1]
    Path("refs.json").write_text(json.dumps(refs))
    code = """
resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48))
array = zw.open(sys.argv[1], retries=0)
print(all((array[:] == np.arange(250)).all() for _ in range(2)))
ours = [open(os.devnull) for _ in range(20)]
"""
    assert run_python(code, f"{web.url}/refs.json" if remote else "refs.json") == "True"


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not on PATH, so HTTPS is not tested")
def test_https_needs_a_trusted_certificate(web, monkeypatch):
    for name in "ours", "theirs":
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
        command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        subprocess.run([*command.split(), "-keyout", f"{name}.key", "-out", f"{name}.pem"], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ours.pem", "ours.key")
    web.get_request = lambda: (context.wrap_socket(web.socket.accept()[0], server_side=True), None)
    publish(np.arange(5))
    code = """
try:
    print(zw.open(sys.argv[1], retries=0)["v"][4])
except zw.SourceError as error:
    print(error)
"""
    monkeypatch.setenv("SSL_CERT_FILE", "ours.pem")
    assert run_python(code, f"https://{web.host}/refs.json") == "4"
    monkeypatch.setenv("SSL_CERT_FILE", "theirs.pem")
    assert "invalid peer certificate" in run_python(code, f"https://{web.host}/refs.json")


def test_plain_http_needs_no_certificates(web, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    publish(np.arange(5))
    assert run_python('print(zw.open(sys.argv[1])["v"][4])', f"{web.url}/refs.json") == "4"


def test_a_zarr_folder_that_cannot_be_opened_is_not_called_absent(web):
    Path("dataset").mkdir()
    Path("dataset/zarr.json").write_text('{"zarr_format": 3, "node_type": "array", "shape": "?"}')
    with pytest.raises(zw.FormatError, match="shape"):
        zw.open(f"{web.url}/dataset")


def test_references_that_differ_only_in_their_query_have_different_tokens(web):
    publish(np.arange(3))
    first, again, second = (zw.open(f"{web.url}/refs.json?member={n}")["v"] for n in (1, 1, 2))
    assert first.__dask_tokenize__() == again.__dask_tokenize__() != second.__dask_tokenize__()


@pytest.mark.parametrize("extra", [0, 4])
def test_a_whole_file_must_fit_its_chunk_even_if_no_total_is_told(extra, web):
    Path("data").write_bytes(b"x" * extra + bytes(20_000))
    web.script = lambda exchange: exchange.send_range(exchange.range.start, exchange.range.stop, "*")
    metadata = {"shape": [20_000], "chunks": [20_000], "dtype": "|u1"}
    array = zw.open({".zarray": metadata, "0": [f"{web.url}/data"]}, allow=web.url)
    with pytest.raises(zw.ChunkError, match="20000 bytes") if extra else nullcontext():
        assert array[:2].tolist() == [0, 0]


def test_a_bare_416_means_an_empty_file_only_if_the_file_is_empty(web):
    web.script = lambda exchange: exchange.range is None or exchange.answer(416)
    for content, error in [("", zw.FormatError), ("{}", zw.SourceError)]:
        Path("refs.json").write_text(content)
        with pytest.raises(error):
            zw.open(f"{web.url}/refs.json")


def test_a_failing_server_is_not_taken_for_an_absent_file(web):
    web.script = lambda exchange: exchange.path == "/refs.parq" and exchange.answer(503)
    with pytest.raises(zw.SourceError, match="503"):
        zw.open(f"{web.url}/refs.parq", retries=0)


@pytest.mark.parametrize("skew", [-50, 50])
def test_a_rewrite_right_after_stamping_shows_whatever_the_servers_clock_says(skew, web):
    def skewed(exchange):
        del exchange.headers["ETag"]
        exchange.headers["Last-Modified"] = formatdate(os.path.getmtime("data.bin") + skew, usegmt=True)
        exchange.headers["Date"] = formatdate(time.time() + skew, usegmt=True)

    refs, web.script = publish(np.arange(3), location=f"{web.url}/data.bin"), skewed
    root = zw.open(refs, allow=web.url).stamped()
    Path("data.bin").write_bytes(Path("data.bin").read_bytes()[::-1])
    with pytest.raises(zw.StaleSourceError):
        root["v"][:]


@pytest.mark.parametrize(
    "location",
    ["http://me:hunter2/x@{host}/a", "http://me:hunter2?x@{host}/a", "http://{host}/{{{{a|b}}}}?sig=hunter2"],
)
def test_a_malformed_location_keeps_its_secret(location, web):
    refs = {".zarray": {"shape": [1], "chunks": [1], "dtype": "|u1"}, "0": [location.format(host=web.host)]}
    with pytest.raises(zw.Error) as raised:
        zw.open({"version": 1, "templates": {"a": "x"}, "refs": refs}, allow=web.url)[...]
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("key", [np.s_[0:2], np.s_[0:4:2]])
def test_a_partition_that_fails_is_asked_for_only_as_often_as_allowed(key, web):
    zw.open(publish(np.arange(4))).save("a.parq")
    web.script = lambda exchange: exchange.path.endswith("refs.0.parq") and exchange.answer(503)
    with pytest.raises(zw.SourceError, match="503"):
        zw.open(f"{web.url}/a.parq", retries=0)["v"][key]
    assert sum(exchange.path.endswith("refs.0.parq") for exchange in web.log) == 1
