"""Icechunk sessions, in and out."""

import asyncio
import math
import os
import threading
from datetime import UTC, datetime
from email.utils import format_datetime, parsedate_to_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from building import assert_same, described, noise, stored
from samples import assert_holds, decoded, sample

import zarrweave as zw

icechunk = pytest.importorskip("icechunk")
pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def new_repository(prefix, store, access):
    config = icechunk.RepositoryConfig.default()
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, store))
    storage = icechunk.local_filesystem_storage(str(Path(".repository").absolute()))
    return icechunk.Repository.create(storage, config, authorize_virtual_chunk_access={prefix: access})


@pytest.fixture
def repository(tmp_path):
    store = icechunk.local_filesystem_store(str(tmp_path))
    return new_repository(f"file://{tmp_path}/", store, icechunk.credentials.LocalFileSystemAccess)


def committed(node, repository):
    session = repository.writable_session("main")
    node.to_icechunk(session)
    session.commit("Add references")
    return repository.readonly_session("main")


def their_values(session, path=""):
    return zarr.open_array(session.store, path=path, mode="r")[...]


def bytes_array(manifest):
    return zw.Array.from_manifest(
        manifest, {"shape": manifest.shape, "chunks": [1] * manifest.ndim, "dtype": "|u1"}
    )


def test_kerchunk_to_icechunk_to_xarray_and_back(repository):
    root, values = sample()
    session = committed(root, repository)
    assert_holds(zarr.open_group(session.store, mode="r"), values)
    xr.testing.assert_equal(xr.open_zarr(session.store, consolidated=False, chunks=None), decoded(root))
    again = zw.from_icechunk(session)
    assert all(again[path].manifest == root[path].manifest for path in values)
    xr.testing.assert_identical(decoded(again), decoded(root))


def test_fill_and_marker_stay_apart(repository):
    attrs = {"_FillValue": -9, "missing_value": math.nan, "valid_range": [0, math.inf]}
    array = described(np.float32([0, 1, -9]), (1,), fill=7, missing=[(1,)], attrs=attrs, dims=["x"])
    session = committed(zw.Group({"a": array}), repository)
    for dataset in (xr.open_zarr(session.store, consolidated=False), decoded(zw.from_icechunk(session))):
        np.testing.assert_array_equal(dataset["a"], [0, 7, np.nan])
        assert dataset["a"].attrs == {"valid_range": [0, "Infinity"]}


def test_large_inline_chunks_become_native_ones(repository):
    values = noise(1000, "f8")
    session = committed(zw.Group({"a": stored(values).loaded()}), repository)
    assert session.chunk_type("/a", [0]) == icechunk.ChunkType.native
    assert_same(their_values(session, "a"), values)


@pytest.mark.parametrize("shards", [None, (40, 40)])
def test_native_chunks_are_copied_or_referred_to(repository, shards):
    values, session = np.random.default_rng(0).random((70, 50)), repository.writable_session("main")
    zarr.create_array(session.store, name="g/a", data=values, chunks=(20, 20), shards=shards)
    copied, referred = (zw.from_icechunk(session, location)["g/a"] for location in (None, ".repository"))
    assert_same(copied[...], values)
    assert_same(referred[...], values)
    assert copied.sources == []
    assert {Path(source).parent for source in referred.sources} == {Path(".repository/chunks").absolute()}


def test_copying_native_chunks_has_a_limit(repository, monkeypatch):
    session = committed(stored(noise(1000, "f8")).loaded(), repository)
    monkeypatch.setattr("zarrweave.exchange.icechunk_in._MOST_COPIED_BYTES", 7999)
    with pytest.raises(zw.LimitError, match="location"):
        zw.from_icechunk(session)


def test_a_branch_tag_or_snapshot_is_honoured(repository):
    first = committed(zw.Group({"a": stored(np.arange(4), (2,))}), repository).snapshot_id
    repository.create_tag("v1", first)
    repository.create_branch("shorter", first)
    session = repository.writable_session("shorter")
    theirs = zarr.open_array(session.store, path="a")
    theirs[0] = 9
    theirs.resize((2,))
    session.commit("Change it")

    def values(**version):
        return zw.from_icechunk(repository.readonly_session(**version))["a"][...].tolist()

    assert values(branch="shorter") == [9, 1]
    assert values(branch="main") == values(tag="v1") == values(snapshot_id=first) == [0, 1, 2, 3]


@pytest.mark.parametrize("name", ["a b.bin", "a%20b#?é.bin"])
def test_locations_are_percent_encoded_there(repository, name):
    Path(name).write_bytes(b"\7")
    array = bytes_array(zw.Manifest({0: [name]}))
    session = committed(array, repository)
    assert their_values(session).tolist() == [7]
    assert zw.from_icechunk(session).sources == array.sources


def test_a_huge_sparse_grid_of_interleaved_stamped_sources(repository):
    for number in range(3):
        Path(f"{number}.bin").write_bytes(bytes(range(50)))
        os.utime(f"{number}.bin", (0, 10**9 + number))
    entries = {(n * 1000, n % 7 * 10**5): (f"{n % 3}.bin", n, 1) for n in range(50)}
    array = bytes_array(zw.Manifest(entries)).stamped()
    session = committed(array, repository)
    assert zw.from_icechunk(session).manifest == array.manifest
    theirs = zarr.open_array(session.store, mode="r")
    assert [theirs[coords] for coords in entries] == list(range(50))


def test_a_rectilinear_grid(repository):
    Path("a.bin").write_bytes(bytes(range(12)))
    grid = {"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": [[1, 2], 4]}}
    metadata = {"shape": [3, 4], "data_type": "uint8", "chunk_grid": grid, "codecs": ["bytes"]}
    array = zw.Array.from_manifest(zw.Manifest.from_arrays("a.bin", [[0], [4]], [[4], [8]]), metadata)
    session = committed(array, repository)
    assert zw.from_icechunk(session)[...].ravel().tolist() == list(range(12))
    with zarr.config.set({"array.rectilinear_chunks": True}):
        assert their_values(session).ravel().tolist() == list(range(12))


def test_each_stamp_becomes_a_checksum(repository):
    parts = [stored(np.arange(2)), stored(np.arange(2, 4))]
    os.utime(parts[0].sources[0], (0, 10**9 + 0.5))
    theirs = zarr.open_array(committed(zw.concat(parts).stamped(), repository).store, mode="r")
    assert theirs[...].tolist() == [0, 1, 2, 3]
    os.utime(parts[0].sources[0], (0, 10**9 + 2))
    assert theirs[2] == 2
    with pytest.raises(icechunk.IcechunkError, match="checksum"):
        theirs[0]


class OneByte(BaseHTTPRequestHandler):
    """Serves a byte that dates from the server's `year`, as a web server and as S3."""

    def do_GET(self):
        etag, modified = f'"{self.server.year}"', datetime(self.server.year, 1, 1, tzinfo=UTC)
        since = self.headers.get("If-Unmodified-Since")
        accepted = [None, etag, etag.strip('"')] if "Authorization" in self.headers else [None, etag]
        has_changed = self.headers.get("If-Match") not in accepted or (
            since and parsedate_to_datetime(since) < modified
        )
        self.send_response(412 if has_changed else 206 if "Range" in self.headers else 200)
        body = b"<Error><Code>PreconditionFailed</Code></Error>" if has_changed else b"\7"
        headers = {"ETag": etag, "Last-Modified": format_datetime(modified, usegmt=True)}
        for name, value in (headers | {"Content-Length": len(body), "Content-Range": "bytes 0-0/1"}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), OneByte) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("is_s3", [False, True])
def test_a_remote_stamp_becomes_a_checksum(server, is_s3):
    server.year, url = 2020, f"http://127.0.0.1:{server.server_port}"
    if is_s3:
        prefix, keys = "s3://bucket/", {"access_key_id": "id", "secret_access_key": "secret"}
        store = icechunk.s3_store(
            region="us-east-1", endpoint_url=url, allow_http=True, force_path_style=True
        )
        repository = new_repository(prefix, store, icechunk.Credentials.S3(icechunk.s3_credentials(**keys)))
        allow = {prefix: keys | {"endpoint": url, "region": "us-east-1"}}
    else:
        prefix = allow = f"{url}/"
        repository = new_repository(prefix, icechunk.http_store(), icechunk.credentials.HttpAccess)
    array = bytes_array(zw.Manifest({0: (f"{prefix}a.bin", 0, 1)}, allow=allow)).stamped()
    session = committed(array, repository)
    assert their_values(session).tolist() == zw.from_icechunk(session, allow=allow)[...].tolist() == [7]
    server.year = 2021
    with pytest.raises(icechunk.IcechunkError, match="checksum"):
        their_values(repository.readonly_session("main"))


def test_references_are_untrusted(repository, monkeypatch, tmp_path):
    session = committed(stored(np.arange(2)), repository)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    with pytest.raises(zw.AccessError):
        zw.from_icechunk(session, tmp_path / ".repository")[0]
    assert zw.from_icechunk(session, allow=tmp_path)[1] == 1


@pytest.mark.parametrize(
    ("change", "error", "reason"),
    [
        (lambda array: array.rename(lambda _: "/outside/a.bin"), zw.FormatError, "rejects.*/outside/a.bin"),
        (lambda array: array.rename(lambda _: "http://me:hunter2@127.0.0.1/a"), zw.AccessError, "credential"),
        (lambda array: array.lazy[1:], zw.FormatError, r"view.*\.zw"),
    ],
)
def test_a_refusal_comes_before_anything_is_written(repository, change, error, reason):
    session, array = repository.writable_session("main"), stored(np.arange(4))
    with pytest.raises(error, match=reason):
        zw.Group({"fine": array, "bad": change(array)}).to_icechunk(session)
    assert not session.has_uncommitted_changes


def test_a_late_rejection_is_an_error_and_is_undone(repository, monkeypatch):
    committed(zw.Group({"old": stored(np.arange(2))}, {"title": "old"}), repository)
    session = repository.writable_session("main")
    monkeypatch.setattr(icechunk.IcechunkStore, "set_virtual_refs_arr", lambda *_, **__: [(0,)])
    with pytest.raises(zw.FormatError, match=r"rejects chunk \(0,\)"):
        zw.Group({"new": stored(np.arange(2))}, {"title": "new"}).to_icechunk(session)
    after = zw.from_icechunk(session)
    assert (after.keys(), after.attrs) == (["old"], {"title": "old"})


def test_arrays_are_added_but_never_replaced(repository):
    committed(zw.Group({"a": stored(np.arange(2))}, {"one": 1}), repository)
    both = zw.from_icechunk(committed(zw.Group({"b": stored(np.arange(3))}, {"two": 2}), repository))
    assert (both.keys(), both.attrs) == (["a", "b"], {"one": 1, "two": 2})
    with pytest.raises(FileExistsError, match="/a"):
        committed(zw.Group({"a": stored(np.arange(3))}), repository)
    with pytest.raises(ValueError, match="read-only"):
        both.to_icechunk(repository.readonly_session("main"))


def test_it_works_inside_a_running_event_loop(repository):
    async def in_a_notebook():
        return zw.from_icechunk(committed(stored(np.arange(3)), repository))

    assert asyncio.run(in_a_notebook())[...].tolist() == [0, 1, 2]
