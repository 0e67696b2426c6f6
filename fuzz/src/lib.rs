//! Feeds arbitrary bytes to each parser, then uses what was parsed. Errors are fine; panics are findings.
//!
//! The fuzz targets and `tests/parsers.rs` both call these functions. Each tells whether any values were read.

#[path = "../../src/source/remote/content_range.rs"]
mod content_range;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use base64::prelude::*;
use memchr::memmem;
use tempfile::TempDir;
use zarrweave::{Array, ByteRange, Index, Indexing, Join, Json, Node, Options, Selection, Store};

/// Only arrays of at most this many elements are saved, checked and joined, since that work follows their size.
const SMALL: u64 = 10_000;
/// What every file holds that the references must not reach.
const SECRET: u8 = 66;

thread_local!(static ROOT: TempDir = lay_out_files().unwrap());

fn lay_out_files() -> std::io::Result<TempDir> {
    let root = tempfile::Builder::new().prefix("zarrweave").tempdir()?;
    let at = |path: &str| root.path().join(path);
    for folder in ["refs", "refs/sub", "refs/.git", "refs/p.parq", "refs/p.parq/a", "refs2", "allowed"] {
        fs::create_dir(at(folder))?;
    }
    for file in ["refs/data", "refs/sub/a b", "allowed/data"] {
        fs::write(at(file), Vec::from_iter(0..=255))?;
    }
    for file in ["secret", "refs/.secret", "refs/.git/secret", "refs2/secret"] {
        fs::write(at(file), [SECRET])?;
    }
    symlink("../refs2", at("refs/out"))?;
    symlink("../secret", at("allowed/link"))?;
    let array = r#"{"zarr_format": 2, "shape": [12], "chunks": [2], "dtype": "|u1"}"#;
    let metadata = format!(r#"{{"record_size": 8, "metadata": {{"a/.zarray": {array}}}}}"#);
    fs::write(at("refs/p.parq/.zmetadata"), metadata).map(|()| root)
}

fn path(name: &str) -> String {
    ROOT.with(|root| format!("{}/{name}", root.path().display()))
}

fn write(name: &str, contents: &[u8]) -> String {
    let file = PathBuf::from(path(name));
    // Some file systems flush a file that is truncated and written again.
    let _ = fs::remove_file(&file);
    fs::write(&file, contents).unwrap();
    path(name)
}

fn open(location: &str) -> Option<Node> {
    zarrweave::open(location, &Options { threads: Some(1), ..Options::default() }).ok()
}

fn split<'a>(mut bytes: &'a [u8], separator: &[u8]) -> Vec<&'a [u8]> {
    let mut parts = Vec::new();
    while let Some(at) = memmem::find(bytes, separator) {
        parts.push(&bytes[..at]);
        bytes = &bytes[at + separator.len()..];
    }
    parts.push(bytes);
    parts
}

/// Kerchunk JSON. Bytes after a first `\n--\n` stand for each `$` in it, so that codecs get unencoded mutations.
pub fn kerchunk(input: &[u8]) -> bool {
    let parts = split(input, b"\n--\n");
    let inline = format!("base64:{}", BASE64_STANDARD.encode(parts.get(1).unwrap_or(&&[][..])));
    let json = split(parts[0], b"$").join(inline.as_bytes());
    // A `gen` just below its limit is valid and takes seconds.
    let is_slow = memmem::find(&json, b"\"stop\"").is_some()
        && json.split(|byte| !byte.is_ascii_digit()).any(|digits| (4..=8).contains(&digits.len()));
    !is_slow && open(&write("refs/refs.json", &json)).is_some_and(|node| exercise(&node))
}

/// An index's blocks, uncompressed, between `\n--\n`; the last is the root. `<J` or `<B` and a byte stand for the
/// pointer, in JSON or binary, to that earlier block. Checksums are made here, so mutations get past them.
pub fn index(input: &[u8]) -> bool {
    if input.starts_with(b"\x89ZWX") {
        return open(&write("refs/index.zw", input)).is_some_and(|node| exercise(&node));
    }
    let (mut file, mut pointers) = (vec![0; 32], Vec::<(String, Vec<u8>)>::new());
    for block in split(input, b"\n--\n").into_iter().take(32) {
        let mut block = block.to_vec();
        for (number, (json, binary)) in (b'0'..).zip(&pointers) {
            block = split(&block, &[b'<', b'J', number]).join(json.as_bytes());
            block = split(&block, &[b'<', b'B', number]).join(binary.as_slice());
        }
        let stored = zstd::bulk::compress(&block, -7).unwrap();
        let (offset, len, crc) = (file.len() as u64, stored.len() as u32, crc32c::crc32c(&stored));
        let binary = [&offset.to_le_bytes()[..], &len.to_le_bytes(), &crc.to_le_bytes()].concat();
        pointers.push((format!("[{offset},{len},{crc}]"), binary));
        file.extend(stored);
    }
    let header = [&b"\x89ZWX\r\n\x1a\n\x01\0\0\0"[..], &pointers.last().unwrap().1].concat();
    file.splice(..32, [&header[..], &crc32c::crc32c(&header).to_le_bytes()].concat());
    index(&file)
}

/// The one partition of a Kerchunk Parquet folder.
pub fn parquet(input: &[u8]) -> bool {
    write("refs/p.parq/a/refs.0.parq", input);
    let array = open(&path("refs/p.parq")).and_then(|node| node.into_group().ok()?.array("a").ok());
    array.is_some_and(|array| array.read::<u8>(&[]).is_ok())
}

/// A location, with `$` for the folder above the references'. The same text is also tried as a prefix, as
/// options and as a `Content-Range`. No spelling may reach a file that the access rule forbids.
pub fn location(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input).replace('$', path("").trim_end_matches('/'));
    if let Some(range) = content_range::ContentRange::parse(&text) {
        assert!(
            range.span.is_none_or(|(first, last)| first <= last && last < range.total.unwrap_or(1 << 63))
        );
    }
    let array = r#"{"zarr_format": 2, "shape": [1], "chunks": [1], "dtype": "|u1"}"#;
    let references = format!(r#"{{".zarray": {array}, "0": [{}, 0, 1]}}"#, Json::from(text.as_str()));
    let file = write("refs/location.json", references.as_bytes());
    let options = Options::from_json(&text).unwrap_or_else(|_| Options::default().allowing(&*text));
    let _ = zarrweave::open(&file, &options);

    let mut options = Options::default().allowing(path("allowed")).allowing("http://127.0.0.1:1/data");
    options.remap.insert("/old".into(), path("allowed"));
    let Ok(node) = zarrweave::open(&file, &options) else { return false };
    let Ok(values) = node.into_array().and_then(|array| array.read::<u8>(&[])) else { return false };
    assert_ne!(values[0], SECRET, "{text:?} got past the access rule");
    true
}

/// A few elements from the start of each axis or, backwards, from its end.
fn corner(array: &Array, step: i64) -> Option<Vec<Vec<u8>>> {
    let count = if array.shape().len() <= 3 { 8 } else { 1 };
    let stop = Some(if step > 0 { count } else { -count - 1 });
    let indices = vec![Index::Slice { start: None, stop, step }; array.shape().len()];
    let selection = Selection::new(array.shape(), &indices, Indexing::NumPy).ok()?;
    let values = array.read_selection::<Vec<u8>>(&selection).ok()?;
    Some(values.into_iter().collect())
}

fn collect_arrays(node: &Node, budget: &mut u32, arrays: &mut Vec<Array>) {
    arrays.extend(node.as_array().filter(|array| array.dtype().size().unwrap_or(0) <= 1024).cloned());
    let Some(group) = node.as_group() else { return };
    for name in group.names().unwrap_or_default() {
        if *budget > 0
            && let Ok(member) = group.get(&name)
        {
            *budget -= 1;
            collect_arrays(&member, budget, arrays);
        }
    }
}

fn exercise(node: &Node) -> bool {
    let (mut arrays, mut has_read) = (Vec::new(), false);
    collect_arrays(node, &mut 8, &mut arrays);
    for array in &arrays {
        has_read |= corner(array, 1).is_some() | corner(array, -2).is_some();
    }
    let elements = |array: &Array| array.shape().iter().fold(1u64, |n, &len| n.saturating_mul(len.max(1)));
    arrays.retain(|array| elements(array) <= SMALL);
    for array in &arrays {
        let node = Node::Array(array.clone());
        let store = Store::new(node.clone());
        let _ = store.get("zarr.json", ByteRange { start: 0, end: None });
        let _ = store
            .get(&format!("c{}", "/0".repeat(array.shape().len())), ByteRange { start: 1, end: Some(9) });
        let _ = node.check(false);
        if let Some((values, bytes)) = corner(array, 1).zip(node.to_bytes(false).ok()) {
            let again =
                Node::from_bytes(bytes).and_then(Node::into_array).expect("what was written can be read");
            assert_eq!(corner(&again, 1), Some(values), "an index changed the values");
        }
    }
    // Joining parses time units, packing and markers.
    for pair in arrays.windows(2) {
        let joined = zarrweave::concat(&[pair[0].clone().into(), pair[1].clone().into()], &Join::axis(0));
        let _ = joined.and_then(Node::into_array).map(|joined| corner(&joined, 1));
    }
    has_read
}
