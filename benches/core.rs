//! The core's hot paths, with no files and no Python. `benches/run.py` has the comparisons with peers.
#![allow(missing_docs)]

use std::fmt::Write;
use std::hint::black_box;

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use zarrweave::{
    Array, Axis, Grid, Index, Indexing, Join, Json, Manifest, Node, Options, Reference, Selection, concat,
    index, open_references,
};

/// An array of `count` equal inline chunks, each of `len` values stored as `stored`.
fn repeated(stored: &[u8], len: u64, count: u64, dtype: &str, filters: &str, attributes: &str) -> Array {
    let metadata = format!(
        r#"{{"zarr_format": 2, "shape": [{count}, {len}], "chunks": [1, {len}], "dtype": "{dtype}",
            "filters": [{filters}], "attributes": {{{attributes}}}}}"#
    );
    let chunk = Reference::Inline(stored.to_vec().into());
    let manifest = Manifest::new(&[count, 1], (0..count).map(|n| ([n, 0], chunk.clone()))).unwrap();
    Array::from_manifest(manifest, &Json::parse(metadata.as_bytes()).unwrap()).unwrap()
}

fn scattered(count: u64, below: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % below)
}

fn reads(c: &mut Criterion) {
    let bytes: Vec<u8> = scattered(1 << 18, 16).map(|n| n as u8).collect();
    let plain = |dtype, filters| repeated(&bytes, 1 << 16, 64, dtype, filters, "");
    let packed =
        |scale| repeated(&bytes, 1 << 17, 16, "<i2", "", &format!(r#""scale_factor": {scale}"#)).into();
    let arrays = [
        ("uncompressed", plain("<f4", "")),
        ("big-endian", plain(">f4", "")),
        ("shuffle", plain("<f4", r#"{"id": "shuffle", "elementsize": 4}"#)),
        ("delta", plain("<i4", r#"{"id": "delta", "dtype": "<i4"}"#)),
        (
            "zstd",
            repeated(&zstd::encode_all(&bytes[..], 1).unwrap(), 1 << 16, 64, "<f4", r#"{"id": "zstd"}"#, ""),
        ),
        ("unpacked", concat(&[packed(2), packed(3)], &Join::axis(0)).unwrap().into_array().unwrap()),
        ("tiny chunks", repeated(&bytes[..16], 4, 100_000, "<f4", "", "")),
    ];
    let mut group = c.benchmark_group("read");
    for (name, array) in arrays {
        let all = Selection::all(array.shape()).unwrap();
        let mut out = vec![0; all.len() as usize * array.dtype().size().unwrap()];
        group.throughput(Throughput::Bytes(out.len() as u64));
        group.bench_function(name, |b| b.iter(|| array.read_into(&all, &mut out, None).unwrap()));
    }
    group.finish();
    let array = plain("<f4", "");
    c.bench_function("read one element", |b| b.iter(|| array.read::<f32>(&index![7, 9]).unwrap()));
}

fn planning(c: &mut Criterion) {
    let sizes: Vec<u64> = scattered(50_000, 30).map(|size| size + 1).collect();
    let len = sizes.iter().sum();
    let grid = Grid::new([Axis::from_sizes(len, sizes).unwrap(), Axis::regular(900, 50).unwrap()]).unwrap();
    let rows = Index::from(scattered(30_000, len).map(|row| row as i64).collect::<Vec<_>>());
    let selection = Selection::new(&grid.shape(), &index![rows, 70..400], Indexing::Outer).unwrap();
    c.bench_function("plan scattered rows", |b| b.iter(|| grid.plan(&selection).unwrap().len()));
}

fn references(c: &mut Criterion) {
    let mut json = String::from(r#"{".zarray": {"shape": [400, 500], "chunks": [1, 1], "dtype": "<f4"}"#);
    for (file, chunk) in (0..400).flat_map(|file| (0..500).map(move |chunk| (file, chunk))) {
        write!(json, r#", "{file}.{chunk}": ["s3://bucket/run/{file}.nc", {}, 4]"#, chunk * 4).unwrap();
    }
    json.push('}');
    let open = || open_references(json.as_bytes(), &Options::default()).unwrap();
    c.bench_function("parse 200,000 references", |b| b.iter(open));
    let node = open();
    c.bench_function("write an index", |b| b.iter(|| node.to_bytes(false).unwrap()));
    let manifest = node.into_array().unwrap().manifest().unwrap().unwrap();
    c.bench_function("look up a chunk", |b| b.iter(|| manifest.get(black_box(&[123, 45])).unwrap()));
}

fn joining(c: &mut Criterion) {
    let part = |n: u64| Node::from(repeated(&[0; 4], 2, 1 + n % 3, ["<i2", ">i2"][n as usize % 2], "", ""));
    let parts: Vec<_> = (0..10_000).map(part).collect();
    c.bench_function("join 10,000 unlike parts", |b| b.iter(|| concat(&parts, &Join::axis(0)).unwrap()));
}

criterion_group!(benches, reads, planning, references, joining);
criterion_main!(benches);
