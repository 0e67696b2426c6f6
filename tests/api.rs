//! The Rust API, checked against `ndarray`'s own slicing and joining.

use std::ops::ControlFlow;
use std::time::Duration;

use ndarray::{Array2, Axis, s};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use zarrweave::{
    Array, DataType, ErrorKind, Group, Index, Join, Json, Manifest, Node, Options, Progress, Reference,
    SaveOptions, Selection, concat, index, open,
};

/// `values` as inline chunks, padded with -1.
fn stored(values: &Array2<i32>, [rows, columns]: [usize; 2], big_endian: bool) -> Array {
    let grid = [values.nrows().div_ceil(rows), values.ncols().div_ceil(columns)];
    let chunks = ndarray::indices(grid).into_iter().map(|(y, x)| {
        let elements = ndarray::indices([rows, columns]).into_iter();
        let elements =
            elements.map(|(i, j)| values.get([y * rows + i, x * columns + j]).copied().unwrap_or(-1));
        let bytes = elements.flat_map(if big_endian { i32::to_be_bytes } else { i32::to_le_bytes });
        ([y as u64, x as u64], Reference::Inline(bytes.collect()))
    });
    let manifest = Manifest::new(&grid.map(|count| count as u64), chunks).unwrap();
    let (shape, order) = (values.shape(), if big_endian { '>' } else { '<' });
    let metadata = format!(r#"{{"shape": {shape:?}, "chunks": [{rows}, {columns}], "dtype": "{order}i4"}}"#);
    Array::from_manifest(manifest, &Json::parse(metadata.as_bytes()).unwrap()).unwrap()
}

fn counting(rows: usize, first: i32) -> Array2<i32> {
    Array2::from_shape_fn([rows, 7], |(y, x)| first + (y * 7 + x) as i32)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_lazy_concatenation_reads_like_a_dense_one(
        parts in prop::collection::vec((0..6usize, [1..4usize, 1..9usize], any::<bool>()), 1..5),
        step in prop_oneof![-3..0isize, 1..4isize],
        columns in prop::collection::vec(0..7usize, 0..5),
    ) {
        let dense: Vec<_> = parts.iter().zip(0..).map(|(part, n)| counting(part.0, 100 * n)).collect();
        let lazy: Vec<Node> = parts.iter().zip(&dense).map(|(part, values)| stored(values, part.1, part.2).into()).collect();
        let joined = concat(&lazy, &Join::axis(0))?.into_array()?;
        let dense = ndarray::concatenate(Axis(0), &dense.iter().map(|part| part.view()).collect::<Vec<_>>())?;

        let rows = Index::Slice { start: None, stop: None, step: step as i64 };
        let listed: Vec<i64> = columns.iter().map(|&column| column as i64).collect();
        let expected = dense.slice(s![..;step, ..]).select(Axis(1), &columns);
        prop_assert_eq!(joined.read::<i32>(&index![rows, listed])?, expected.into_dyn());
    }
}

#[test]
fn a_saved_group_opens_with_the_same_values() {
    let (folder, values) = (tempfile::tempdir().unwrap(), counting(5, 0));
    let group = Group::new([("a".into(), stored(&values, [2, 3], true).into())], Default::default()).unwrap();
    for name in ["all.zw", "all.json.zst"] {
        let path = folder.path().join(name).into_os_string().into_string().unwrap();
        Node::from(group.clone()).save(&path, &SaveOptions::default()).unwrap();
        let array = open(&path, &Options::default()).unwrap().into_group().unwrap().array("a").unwrap();
        assert_eq!(array.read::<i32>(&index![-1, 2..]).unwrap(), values.slice(s![-1, 2..]).into_dyn());
    }
}

#[test]
fn mistakes_have_their_own_kinds() {
    let array = stored(&counting(5, 0), [2, 3], false);
    assert_eq!(array.read::<f32>(&[]).unwrap_err().kind(), ErrorKind::Argument);
    assert_eq!(array.read::<i32>(&index![5]).unwrap_err().kind(), ErrorKind::Index);
    assert_eq!(
        array.read_selection::<i32>(&Selection::all(&[5, 8]).unwrap()).unwrap_err().kind(),
        ErrorKind::Index
    );
    assert_eq!(open("/absent/all.zw", &Options::default()).unwrap_err().kind(), ErrorKind::NotFound);

    let (all, mut stop) = (Selection::all(array.shape()).unwrap(), |_, _| ControlFlow::Break(()));
    let cancelled = array.read_into(&all, &mut [0; 140], Some(Progress::new(Duration::ZERO, &mut stop)));
    assert_eq!(cancelled.unwrap_err().kind(), ErrorKind::Cancelled);
}

/// One inline chunk of `count` elements.
fn inline(bytes: &[u8], count: usize, dtype: &str) -> Array {
    let manifest = Manifest::new(&[1], [([0], Reference::Inline(bytes.to_vec().into()))]).unwrap();
    let metadata = format!(r#"{{"shape": [{count}], "chunks": [{count}], "dtype": "{dtype}"}}"#);
    Array::from_manifest(manifest, &Json::parse(metadata.as_bytes()).unwrap()).unwrap()
}

fn as_doubles(array: &Array, nan: Option<f64>) -> zarrweave::Result<Vec<f64>> {
    let all = Selection::all(array.shape())?;
    let mut values = vec![0.0; all.len() as usize];
    array.read_as_into(&all, &DataType::Float64, nan, bytemuck::cast_slice_mut(&mut values), None)?;
    Ok(values)
}

#[test]
fn values_are_read_as_a_type_that_holds_them_all() {
    let floats = inline(&[1.5, f32::NAN, -0.1].map(f32::to_be_bytes).concat(), 3, ">f4");
    let joined = concat(&[floats.into(), inline(&[0, 2], 2, "|b1").into()], &Join::axis(0)).unwrap();
    let expected = [1.5, -7.0, f64::from(-0.1f32), 0.0, 1.0];
    assert_eq!(as_doubles(&joined.into_array().unwrap(), Some(-7.0)).unwrap(), expected);
    assert_eq!(as_doubles(&inline(&[0; 8], 1, "<i8"), None).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn text_of_a_fixed_length_loses_its_padding_only() {
    let wide: Vec<u8> = "a\0\u{100}\0\0\0\0\0".chars().flat_map(|c| u32::from(c).to_be_bytes()).collect();
    let texts = |array: Array| array.read::<String>(&[]).unwrap().into_iter().collect::<Vec<_>>();
    assert_eq!(texts(inline(&wide, 2, ">U4")), ["a\0\u{100}", ""]);
    assert_eq!(texts(inline(b"a\0\0\0b\0", 2, "|S3")), ["a", "\0b"]);
}
