import itertools
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import zarr
from building import assert_same, bytes_read, chunk_blocks, noise, references, stored
from hypothesis import given
from hypothesis import strategies as st
from selections import any_selection, outer, pick, shapes_and_chunks

import zarrweave as zw

NUMBERS = [
    "?",
    "i1",
    "u1",
    "<i2",
    ">i2",
    ">u4",
    "<i8",
    ">u8",
    "<f2",
    ">f2",
    "<f4",
    ">f4",
    ">f8",
    "<c8",
    ">c16",
]
RECORDS = [
    [("a", "<i2"), ("b", "<f8")],
    [("a", ">i4"), ("s", "S3"), ("v", ">f4", (2,)), ("r", [("x", ">u2")])],
]
DTYPES = [*NUMBERS, "<M8[s]", ">m8[10ms]", "S3", "<U3", ">U4", *RECORDS]
CHAINS = [(), (numcodecs.Zlib(),), (numcodecs.Zstd(),), (numcodecs.Blosc(), numcodecs.Fletcher32())]

linux_only = pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="counts bytes through /proc")


@given(
    st.data(), shapes_and_chunks(), st.sampled_from(DTYPES), st.sampled_from(CHAINS), st.sampled_from("CF")
)
def test_any_selection_of_any_array_matches_numpy(data, layout, dtype, codecs, order):
    shape, chunks = layout
    values, fill = noise(shape, dtype), noise((), dtype, seed=5)
    regions = {coords: region for coords, region, _ in chunk_blocks(values, chunks)}
    missing = data.draw(st.sets(st.sampled_from(list(regions)), max_size=3)) if regions else ()
    array = stored(values, chunks, codecs, order, fill, missing)
    for coords in missing:
        values[regions[coords]] = fill
    for _ in range(4):
        key, indexing = data.draw(any_selection(shape))
        indexer = {"numpy": array, "outer": array.oindex, "points": array.vindex}[indexing]
        assert_same(indexer[key], pick(values, key, indexing))


@given(st.data(), st.sampled_from(["u1", ">i2", "<f8", RECORDS[1]]), st.sampled_from("CF"), st.booleans())
def test_windows_of_large_uncompressed_chunks_match_numpy(data, dtype, order, mmap):
    shape = data.draw(st.permutations([5, 70, 190]).map(tuple))
    values = noise(shape, dtype)
    chunks = data.draw(st.sampled_from([shape, tuple(n // 2 + 1 for n in shape)]))
    array = zw.open(references(values, chunks, order=order), mmap=mmap)
    for _ in range(4):
        key, indexing = data.draw(any_selection(shape))
        assert_same(array.read(key, indexing=indexing), pick(values, key, indexing))


@given(st.data(), shapes_and_chunks())
def test_views_of_views_match_numpy(data, layout):
    values = noise(layout[0], "i4")
    view = stored(values, layout[1])
    for _ in range(3):
        key = list(data.draw(outer(values.shape)))
        for axis in [axis for axis, item in enumerate(key) if isinstance(item, np.ndarray)][1:]:
            key[axis] = slice(None)
        key.insert(data.draw(st.integers(0, len(key))), data.draw(st.sampled_from([None, ...])))
        view, values = view.lazy[tuple(key)], np.asarray(values[tuple(key)])
        key, indexing = data.draw(any_selection(values.shape))
        assert_same(view.read(key, indexing=indexing), pick(values, key, indexing))
        assert tuple(map(sum, view.grid.chunks)) == values.shape
    view.save("view.zw", overwrite=True)
    assert_same(zw.open("view.zw")[...], values)


@given(st.data(), shapes_and_chunks(), st.sampled_from(CHAINS[:2]))
def test_a_batch_gives_what_single_reads_give(data, layout, codecs):
    values = noise(layout[0], ">f4")
    keys = data.draw(st.lists(outer(values.shape), max_size=4))
    batch = stored(values, layout[1], codecs).read_batch(keys, indexing="outer")
    for got, key in zip(batch, keys, strict=True):
        assert_same(got, pick(values, key, "outer"))


@linux_only
def test_a_batch_fetches_each_chunk_once():
    array = stored(noise((100, 100), "f8"), (50, 100), [numcodecs.Zlib()])
    array[0]
    assert bytes_read(lambda: array.read_batch(range(100))) == array.manifest.nbytes


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    ("codec", "make"), [(numcodecs.VLenUTF8(), str), (numcodecs.VLenBytes(), str.encode)]
)
def test_strings_of_any_length(codec, make, order):
    values = np.array([make(f"é{'x' * n}\0{n}"[: n + 1] * (n % 3)) for n in range(35)], object).reshape(5, 7)
    array = stored(values, (2, 3), [codec, numcodecs.Zlib()], order, missing=[(0, 0)])
    values[:2, :3] = make("")
    assert array[::-1, 1::2].tolist() == values[::-1, 1::2].tolist()
    assert array.vindex[[4, 0], [6, 0]].tolist() == [values[4, 6], make("")]
    assert array[3, 2] == values[3, 2]


@linux_only
@pytest.mark.parametrize(
    "key", [..., np.s_[5:-3:2, ::-1], np.s_[::-1], np.s_[None, 9:, [3, 0, 3, 6]], np.s_[:, 1]]
)
def test_strings_read_slab_by_slab(key):
    values = np.arange(7 * 70_000).astype("T").reshape(-1, 7)
    part = stored(values.astype(object), (3001, 4), [numcodecs.VLenUTF8()])
    array, values = zw.concat([part, part.lazy[50::3]]), np.concatenate([values, values[50::3]])
    np.testing.assert_array_equal(array[key], values[key], strict=True)
    np.testing.assert_array_equal(array.loaded()[key], values[key], strict=True)
    assert bytes_read(lambda: part[key]) == part.plan(key).nbytes


@given(st.data(), shapes_and_chunks(min_dims=1), st.sampled_from(["<i2", ">f8", "?"]))
def test_any_window_of_rows_matches_numpy(data, layout, dtype):
    shape, chunks = layout
    values = noise(shape, dtype)
    array = stored(values, data.draw(st.sampled_from([chunks, (chunks[0], *(n or 1 for n in shape[1:]))])))
    for start, stop in itertools.combinations(range(-1, shape[0] + 2), 2):
        assert_same(array[start:stop], values[start:stop])


def test_padded_records_lose_their_padding():
    padded = np.dtype([("a", "i1"), ("b", ">f8")], align=True)
    values = noise((3000,), padded)
    array = stored(values)
    assert array.dtype.itemsize == 9
    assert array[5:2000:7].tolist() == values[5:2000:7].tolist()


def test_results_are_scalars_where_numpy_gives_scalars():
    array = stored(np.arange(6.0).reshape(2, 3))
    assert isinstance(array[1, 2], np.float64)
    assert isinstance(array[np.int64(1), np.array(2)], np.float64)
    assert array[1, 2, ...].shape == ()
    assert array[True].shape == (1, 2, 3)
    assert array[[]].shape == (0, 3)
    assert np.asarray(array, "i2").tolist() == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    "key", [2, -3, (0, 3), (0, 0, 0), (..., ...), 1.5, "a", [0.5], [2], [True], ([0, 1], [0, 1, 2]), 2**70]
)
def test_a_bad_index_is_an_index_error(key):
    with pytest.raises(IndexError):
        stored(np.zeros((2, 3)))[key]


def test_slices_with_huge_bounds_are_clamped():
    array = stored(np.arange(5))
    assert (
        array[-(2**70) : 2**70 : 2**70].tolist()
        == array.read(np.s_[-(2**70) : 2**70 : 2**70]).tolist()
        == [0]
    )


@given(st.data(), shapes_and_chunks(min_dims=2), st.sampled_from("CF"), st.sampled_from(CHAINS[:2]))
def test_any_selection_fills_an_output_in_fortran_order(data, layout, order, codecs):
    shape, chunks = layout
    values = noise(shape, ">i2")
    array = zw.concat([stored(values, chunks, codecs, order), stored(values).lazy[::-1]])
    values = np.concatenate([values, values[::-1]])
    key, indexing = data.draw(any_selection(values.shape))
    expected = np.asarray(pick(values, key, indexing))
    assert_same(array.read(key, np.zeros(expected.shape, "i2", "F"), indexing=indexing), expected)


@pytest.mark.parametrize("shape", [(70, 131), (9, 10, 200), (5, 4, 6, 67)])
@pytest.mark.parametrize("share", [0.001, 0.05, 0.9])
def test_masks_and_points_of_any_density(shape, share):
    rng, values = np.random.default_rng(0), noise(shape, "i4")
    array = stored(values, (2,) * (len(shape) - 1) + (7,))
    mask = rng.random(shape) < share
    points = tuple(rng.integers(length // 3, length, mask.sum()) for length in shape)
    assert_same(array[mask], values[mask])
    assert_same(array[points], values[points])


@pytest.mark.parametrize("seed", range(40))
def test_masks_and_points_through_parts_views_and_shards(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(2, 12, rng.integers(3)).tolist(), int(rng.integers(60, 200)))
    values, axis = noise(shape, "i4"), int(rng.integers(len(shape)))
    chunks = [int(rng.integers(1, length)) for length in shape]
    turned = [zarr.codecs.TransposeCodec(order=rng.permutation(len(shape)).tolist())]
    zarr.create_array("a.zarr", data=values, chunks=chunks, shards=[2 * n for n in chunks], filters=turned)
    cropped = (slice(None),) * axis + (slice(1, None, int(rng.choice([1, 1, 2]))),)
    parts = [zw.open("a.zarr").lazy[cropped], stored(values, chunks[::-1], order="F"), stored(values)]
    parts.insert(1, parts[1].lazy[*cropped[:-1], :0])
    array = zw.concat(parts, axis).lazy[..., 3:-2]
    values = np.concatenate([values[cropped], values, values], axis)[..., 3:-2]
    for first, last in itertools.combinations(range(len(shape) + 1), 2):
        mask, before = rng.random(values.shape[first:last]) < rng.choice([0.01, 0.3, 1]), (np.s_[:],) * first
        assert_same(array[*before, mask], values[*before, mask])
        points = [rng.integers(length, size=mask.sum()) for length in mask.shape]
        assert_same(array[*before, *points], values[*before, *points])


@linux_only
def test_a_read_from_the_disk_gives_the_same_values():
    values = noise((300, 20_000), "i4")
    array = stored(values, (1, 20_000))
    with open(array.sources[0], "rb") as file:
        os.fsync(file)
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert_same(array[::2], values[::2])


def test_out_is_filled_in_place():
    values = noise((6, 8), "f4")
    array = stored(values, (4, 4))
    for out in (np.empty((3, 8), "f4"), np.empty((3, 8), ">f4"), np.empty((3, 16), "f4")[:, ::2]):
        assert array.read(np.s_[::2], out=out) is out
        np.testing.assert_array_equal(out, values[::2])
    for out in (np.empty((3, 7), "f4"), np.empty((3, 8), "i4"), np.broadcast_to(np.float32(0), (3, 8))):
        with pytest.raises(ValueError, match="out"):
            array.read(np.s_[::2], out=out)


@linux_only
@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (np.s_[3, 7, 100:200], 400),
        (np.s_[:, 10:12, 5:9], 20 * (2000 + 16)),
        (np.s_[[0, -1], 0], 2 * 2000),
        (np.s_[np.arange(20) == 4, 2], 2000),
        (np.s_[0, ::499], 2 * 2000),
        (np.s_[abs(np.arange(20) - 9) < 2], 3 * 10**6),
    ],
)
def test_only_the_windows_of_an_uncompressed_chunk_are_read(key, expected):
    values = noise((20, 500, 500), ">f4")
    array = stored(values)
    assert_same(array[key], values[key])
    assert bytes_read(lambda: array[key]) == array.plan(key).nbytes == expected


@pytest.mark.parametrize("change", [-4, 4])
@pytest.mark.parametrize("length", [10, 100_000])
def test_a_reference_of_the_wrong_length_is_an_error_even_if_the_window_fits(change, length):
    refs = references(np.arange(length, dtype="i4"), name="a")
    refs["a/0"][2] += change
    with pytest.raises(zw.ChunkError, match=r'array "a", chunk \[0\] \(bytes 4\.\..* of .*\.bin\)'):
        zw.open(refs)["a"][:2]


def test_a_short_source_is_an_error_even_if_the_window_fits():
    refs = references(np.arange(100_000, dtype="i4"))
    os.truncate(refs["0"][0], 200_000)
    with pytest.raises(zw.SourceError, match="too short"):
        zw.open(refs)[:2]


def test_a_huge_sparse_grid_costs_only_its_references():
    refs = references(np.arange(4, dtype="i2").reshape(2, 2), fill=7)
    refs[".zarray"]["shape"] = [2 * 10**7, 2 * 10**7]
    refs["9999999.9999999"] = refs.pop("0.0")
    assert zw.open(refs)[-3:, -2:].tolist() == [[7, 7], [0, 1], [2, 3]]
    with pytest.raises(zw.LimitError):
        zw.open(refs)[...]


def many_chunks(count):
    """An array that takes long to read, because every chunk is the same slow one."""
    refs = references(noise((1, 200_000), "f4"), codecs=[numcodecs.BZ2()])
    refs[".zarray"]["shape"] = [count, 200_000]
    return refs | {f"{n}.0": refs["0.0"] for n in range(count)}


def test_progress_is_reported_on_the_calling_thread_and_can_cancel():
    array, calls = zw.open(many_chunks(20_000)), []
    array.read(np.s_[:3, 0], progress=lambda *call: calls.append(call))
    assert calls[-1] == (3, 3)

    def stop(done, total):
        assert threading.current_thread() is threading.main_thread()
        if done:
            raise TimeoutError(done)

    with pytest.raises(TimeoutError) as stopped:
        array.read(np.s_[:, 0], progress=stop)
    assert 0 < stopped.value.args[0] < 20_000


def test_progress_true_shows_a_bar(capsys):
    stored(np.arange(10)).read(progress=True)
    assert "100%" in capsys.readouterr().err


def test_ctrl_c_stops_a_long_read():
    Path("refs.json").write_text(json.dumps(many_chunks(200_000)))
    script = """
import signal, zarrweave as zw
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIGINT as ignored.
a = zw.open('refs.json')
print(flush=True)
a[:, 0]
"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        child.stdout.readline()
        time.sleep(0.3)
        child.send_signal(signal.SIGINT)
        try:
            assert child.communicate(timeout=10)[1].decode().rstrip().endswith("KeyboardInterrupt")
        finally:
            child.kill()


@linux_only
@pytest.mark.parametrize(("threads", "workers"), [(1, 0), (3, 2)])
def test_threads_bounds_the_workers(threads, workers):
    Path("refs.json").write_text(json.dumps(many_chunks(12)))
    script = f"""
import pathlib, zarrweave as zw
before = len(list(pathlib.Path('/proc/self/task').iterdir()))
zw.open('refs.json', threads={threads})[:, 0]
print(len(list(pathlib.Path('/proc/self/task').iterdir())) - before)
"""
    assert int(subprocess.check_output([sys.executable, "-c", script])) == workers


def test_many_threads_read_at_once():
    values = noise((64, 300, 40), "f4")
    array = stored(values, (1, 100, 40), [numcodecs.Shuffle(4), numcodecs.Zlib()])
    with ThreadPoolExecutor(16) as pool:
        for n, got in enumerate(pool.map(lambda n: array[n // 2 :, ::-3], range(64))):
            assert_same(got, values[n // 2 :, ::-3])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_reads_work_in_a_child_forked_while_another_thread_reads():
    values = noise((200, 2000), "f4")
    stored(values, (1, 2000), [numcodecs.Zlib()]).save("all.zw")
    array, stop = zw.open("all.zw"), threading.Event()
    reader = threading.Thread(target=lambda: [array[...].sum() for _ in iter(stop.is_set, True)])
    reader.start()
    try:
        for _ in range(20):
            if not (child := os.fork()):
                signal.alarm(20)
                os._exit(not np.array_equal(array[...], values))
            assert os.waitpid(child, 0)[1] == 0
    finally:
        stop.set()
        reader.join()


def test_attributes_cannot_be_edited_unnoticed():
    attrs = zw.Group({}, {"title": "a"}).attrs
    for edit in (lambda: attrs.update(title="b"), lambda: attrs.__setitem__("title", "b"), attrs.clear):
        with pytest.raises(TypeError, match="cannot be edited"):
            edit()
    assert attrs == pickle.loads(pickle.dumps(attrs)) == {"title": "a"}


@linux_only
@pytest.mark.parametrize("shape", [(2, 500, 500), (5000, 20, 5)])
def test_points_on_both_sides_of_a_slice_fetch_the_chunk_about_once(shape):
    values = noise(shape, "f4")
    array, key = stored(values), np.s_[np.arange(400) % shape[0], :, np.arange(400) % shape[2]]
    assert_same(array[key], values[key])
    assert bytes_read(lambda: array[key]) <= values.nbytes


def test_any_byte_but_zero_reads_as_one_in_a_boolean():
    array = zw.open({".zarray": {"shape": [3], "chunks": [3], "dtype": "|b1"}, "0": bytes([0, 1, 255])})
    assert array[...].view("u1").tolist() == [0, 1, 1]


@pytest.mark.parametrize("threads", [1, 3])
def test_points_that_several_threads_sort_keep_their_places(threads):
    values, rng = noise((40, 3, 500), ">i4"), np.random.default_rng(2)
    array = zw.open(references(values, (9, 2, 130), [numcodecs.Zlib()], missing=[(1, 0, 2)]), threads=threads)
    values[9:18, :2, 260:390] = 0
    rows, columns = rng.integers(-40, 40, 100_003), rng.integers(0, 500, 100_003)
    assert_same(array[rows, ::-1, columns], values[rows, ::-1, columns])
    assert_same(array[7, :, columns], values[7, :, columns])


@pytest.mark.parametrize("dtype", ["<i2", ">f8", ">c8", ">U2"])
def test_every_box_within_and_across_uncompressed_chunks(dtype):
    values = noise((5, 3, 4), dtype)
    array = stored(values, (3, 2, 4))
    spans = [[slice(a, b) for b in range(n + 1) for a in range(b)] for n in values.shape]
    for key in itertools.product(*spans):
        assert_same(array[key], values[key])
        assert_same(array.read(key, np.empty(values[key].shape, array.dtype, order="F")), values[key])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_reads_work_in_a_child_forked_during_the_first_read():
    stored(np.arange(5)).save("all.zw")
    for _ in range(50):
        array = zw.open("all.zw")
        reader = threading.Thread(target=array.read)
        reader.start()
        if not (child := os.fork()):
            signal.alarm(20)
            os._exit(array[...].tolist() != [0, 1, 2, 3, 4])
        assert os.waitpid(child, 0)[1] == 0
        reader.join()
