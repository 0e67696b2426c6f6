//! Every parser, on its fuzzing seeds, on seeded mutations of them, and on what fuzzing has found.

#[path = "../fuzz/src/lib.rs"]
mod harness;

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

const EDGE_NUMBERS: [&str; 7] =
    ["0", "1", "-1", "4294967296", "4611686018427387904", "9223372036854775807", "18446744073709551615"];
const WORDS: [&str; 12] = ["../", "out/", "x/../", "%2e", "/", "link", "null", "[", "{{", "\"", "\\u", ",0"];

#[derive(Clone, Debug)]
enum Edit {
    Overwrite(u8),
    Delete(usize),
    Insert(&'static str),
    /// Replaces the next run of digits, which keeps JSON valid.
    Renumber(&'static str),
}

fn edit() -> impl Strategy<Value = Edit> {
    prop_oneof![
        2 => any::<u8>().prop_map(Edit::Overwrite),
        1 => (1..20usize).prop_map(Edit::Delete),
        1 => select(&WORDS).prop_map(Edit::Insert),
        3 => select(&EDGE_NUMBERS).prop_map(Edit::Renumber),
    ]
}

fn apply(input: &mut Vec<u8>, place: Index, edit: &Edit) {
    let at = place.index(input.len() + 1);
    let run =
        |from: usize, digits| input[from..].iter().take_while(|byte| byte.is_ascii_digit() == digits).count();
    let (start, len, new) = match edit {
        Edit::Overwrite(byte) => (at, 1, vec![*byte]),
        Edit::Delete(len) => (at, *len, vec![]),
        Edit::Insert(word) => (at, 0, word.as_bytes().into()),
        Edit::Renumber(number) => {
            (at + run(at, false), run(at + run(at, false), true), number.as_bytes().into())
        }
    };
    input.splice(start..input.len().min(start + len), new);
}

fn inputs(folder: &str, target: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz").join(folder)).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.file_name().unwrap().to_string_lossy().starts_with(target));
    paths.sort();
    paths.into_iter().map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

fn withstands_damage(target: &str, parse: fn(&[u8]) -> bool) {
    let seeds = inputs(&format!("seeds/{target}"), "");
    for (path, seed) in &seeds {
        assert!(parse(seed), "{path:?} should be readable");
    }
    for (path, finding) in inputs("findings", target) {
        println!("{path:?}");
        parse(&finding);
    }
    let config =
        Config { cases: 2000, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() };
    let cases = (0..seeds.len(), prop::collection::vec((any::<Index>(), edit()), 1..4));
    let result = TestRunner::new(config).run(&cases, |(seed, edits)| {
        let mut input = seeds[seed].1.clone();
        edits.iter().for_each(|(place, edit)| apply(&mut input, *place, edit));
        println!("{}", input.escape_ascii());
        parse(&input);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn kerchunk_json_metadata_and_chunks() {
    withstands_damage("kerchunk", harness::kerchunk);
}

#[test]
fn index() {
    withstands_damage("index", harness::index);
}

#[test]
#[cfg_attr(not(feature = "parquet"), ignore = "needs the feature \"parquet\"")]
fn parquet_partitions() {
    withstands_damage("parquet", harness::parquet);
}

#[test]
fn locations() {
    withstands_damage("location", harness::location);
}
