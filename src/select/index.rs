//! Index expressions with NumPy's meaning.

use std::borrow::Cow;
use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::factor::Axes;
use super::{Factor, Factors, Points, Selection};
use crate::error::{Result, ensure};
use crate::grid::Coords;
use crate::limits;

/// One item of an index expression. Negative positions count from the end.
#[derive(Clone, Debug, PartialEq)]
pub enum Index<'a> {
    /// One position; the axis is dropped.
    At(i64),
    /// A slice with Python's meaning: bounds are clamped, and a negative step runs backwards.
    Slice {
        /// The first position.
        start: Option<i64>,
        /// The position to stop before.
        stop: Option<i64>,
        /// Not 0.
        step: i64,
    },
    /// As many whole axes as the other items leave.
    Ellipsis,
    /// A new axis of length 1.
    NewAxis,
    /// An index array.
    Array {
        /// Its shape.
        shape: Vec<u64>,
        /// Its positions, in C order.
        values: Cow<'a, [i64]>,
    },
    /// A boolean mask over as many axes as it has.
    Mask {
        /// Its shape.
        shape: Vec<u64>,
        /// Its flags, in C order.
        values: Cow<'a, [bool]>,
    },
}

/// How the index arrays of one expression combine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Indexing {
    /// They are broadcast together and pick points, which NumPy's rule places in the output.
    #[default]
    NumPy,
    /// Each picks along its own axis, as `oindex` does.
    Outer,
    /// They pick points, which come first in the output, as `vindex` does.
    Points,
}

/// An array of [`Index`] items from integers, ranges, vectors or slices of positions, and `Index` values.
#[macro_export]
macro_rules! index {
    ($($item:expr),* $(,)?) => { [$($crate::Index::from($item)),*] };
}

macro_rules! index_from {
    ($($source:ty => |$value:pat_param| $index:expr;)*) => {$(
        impl<'a> From<$source> for Index<'a> {
            fn from($value: $source) -> Self {
                $index
            }
        }
    )*};
}

index_from! {
    i64 => |position| Index::At(position);
    Range<i64> => |range| Index::Slice { start: Some(range.start), stop: Some(range.end), step: 1 };
    RangeFrom<i64> => |range| Index::Slice { start: Some(range.start), stop: None, step: 1 };
    RangeTo<i64> => |range| Index::Slice { start: None, stop: Some(range.end), step: 1 };
    RangeFull => |_| Index::Slice { start: None, stop: None, step: 1 };
    Vec<i64> => |values| Index::Array { shape: vec![values.len() as u64], values: values.into() };
    &'a [i64] => |values| Index::Array { shape: vec![values.len() as u64], values: values.into() };
}

/// The indices that one item gives for its axes, before broadcasting.
struct Column<'a> {
    axes: Axes,
    shape: Vec<u64>,
    indices: Indices<'a>,
}

enum Indices<'a> {
    Listed(Cow<'a, [u64]>),
    Masked(Points),
}

impl Index<'_> {
    fn axes_used(&self) -> usize {
        match self {
            Index::Ellipsis | Index::NewAxis => 0,
            Index::Mask { shape, .. } => shape.len(),
            _ => 1,
        }
    }

    /// The column of an array or mask that starts at `axis`.
    fn column(&self, array_shape: &[u64], axis: usize) -> Result<Column<'_>> {
        let axes: Axes = (axis..axis + self.axes_used()).collect();
        let check_len = |shape: &[u64], len: usize| {
            ensure!(
                limits::product(shape.iter().copied())? == len as u64,
                Index,
                "{len} values do not fill the shape {shape:?}"
            );
            Ok(())
        };
        let (shape, indices) = match self {
            Index::Array { shape, values } => {
                check_len(shape, values.len())?;
                let as_given: &[u64] = bytemuck::cast_slice(values);
                if as_given.iter().fold(true, |inside, &index| inside & (index < array_shape[axis])) {
                    return Ok(Column {
                        axes,
                        shape: shape.clone(),
                        indices: Indices::Listed(as_given.into()),
                    });
                }
                let mut coords = limits::with_capacity(values.len() as u64)?;
                for &position in values.iter() {
                    coords.push(resolve(position, axis, array_shape)?);
                }
                (shape.clone(), Indices::Listed(coords.into()))
            }
            Index::Mask { shape, values } => {
                check_len(shape, values.len())?;
                let masked = &array_shape[axis..][..shape.len()];
                ensure!(
                    shape == masked,
                    Index,
                    "a mask of shape {shape:?} does not fit axes of shape {masked:?}"
                );
                let points = Points::masked(axes.clone(), shape, values)?;
                (vec![points.len() as u64], Indices::Masked(points))
            }
            _ => unreachable!("only arrays and masks have columns"),
        };
        Ok(Column { axes, shape, indices })
    }
}

/// A position that may count from the end, as an index on `axis`.
#[inline]
pub(crate) fn resolve(position: i64, axis: usize, array_shape: &[u64]) -> Result<u64> {
    let len = array_shape[axis];
    let index = if position < 0 { len.wrapping_add_signed(position) } else { position as u64 };
    ensure!(index < len, Index, "index {position} is out of bounds for axis {axis} with size {len}");
    Ok(index)
}

fn slice(axis: usize, len: u64, start: Option<i64>, stop: Option<i64>, step: i64) -> Result<Factor> {
    ensure!(step != 0, Index, "the step on axis {axis} is 0");
    let (len, stride) = (i128::from(len), i128::from(step));
    let (lowest, highest) = if step > 0 { (0, len) } else { (-1, len - 1) };
    let bound = |given: Option<i64>, otherwise| {
        given.map_or(otherwise, |at| (i128::from(at) + if at < 0 { len } else { 0 }).clamp(lowest, highest))
    };
    let (first, distance) = if step > 0 {
        (bound(start, lowest), bound(stop, highest) - bound(start, lowest))
    } else {
        (bound(start, highest), bound(start, highest) - bound(stop, lowest))
    };
    let count = (distance.max(0) as u64).div_ceil(stride.unsigned_abs() as u64);
    Ok(Factor::span(Some(axis), if count == 0 { 0 } else { first as u64 }, step, count))
}

/// Broadcasts columns against each other, and gives their factors and output shape.
///
/// Columns that vary along different output axes, as those of `np.ix_` do, stay separate factors,
/// so their cost is the sum of their lengths and not the product.
fn broadcast(mut columns: Vec<Column>) -> Result<(Factors, Vec<u64>)> {
    let rank = columns.iter().map(|column| column.shape.len()).max().unwrap_or(0);
    limits::check_rank(rank)?;
    let shapes: Vec<_> = columns.iter().map(|column| column.shape.clone()).collect();
    let mut shape = vec![1; rank];
    for column in &mut columns {
        column.shape.splice(..0, std::iter::repeat_n(1, rank - column.shape.len()));
        for (common, &len) in shape.iter_mut().zip(&column.shape).filter(|(_, len)| **len != 1) {
            ensure!(
                *common == 1 || *common == len,
                Index,
                "index arrays of shapes {shapes:?} cannot be broadcast together"
            );
            *common = len;
        }
    }
    let varies = |column: &Column, axes: Range<usize>| column.shape[axes].iter().any(|&len| len != 1);
    let (mut factors, mut start) = (Factors::new(), 0);
    for end in (1..rank).chain([rank]) {
        if columns.iter().any(|column| varies(column, start..end) && varies(column, end..rank)) {
            continue;
        }
        let mut own: Vec<_> = columns.extract_if(.., |column| !varies(column, end..rank)).collect();
        let count = limits::product(shape[start..end].iter().copied())?;
        let axes: Axes = own.iter().flat_map(|column| column.axes.clone()).collect();
        let block: Vec<_> =
            (0..rank).map(|axis| if (start..end).contains(&axis) { shape[axis] } else { 1 }).collect();
        let points = match own.as_mut_slice() {
            [Column { indices: Indices::Masked(points), .. }] => points.clone(),
            [Column { indices: Indices::Listed(coords), .. }] => {
                Points::in_order(axes, std::mem::take(coords).into(), count)
            }
            _ => Points::in_order(axes.clone(), interleave(&own, &block, count, axes.len())?, count),
        };
        factors.push(Factor::points(points, end - start));
        start = end;
    }
    Ok((factors, shape))
}

fn interleave(columns: &[Column], shape: &[u64], count: u64, width: usize) -> Result<Vec<u64>> {
    let mut coords = limits::zeroed(limits::product([count, width as u64])?)?;
    let mut first = 0;
    for column in columns.iter().filter(|column| count > 0 && !column.axes.is_empty()) {
        let indices = match &column.indices {
            Indices::Listed(indices) => Cow::Borrowed(&**indices),
            Indices::Masked(points) => points.list_coords()?.into(),
        };
        if column.shape == shape && column.axes.len() == 1 {
            coords.chunks_exact_mut(width).zip(&*indices).for_each(|(point, &index)| point[first] = index);
            first += 1;
            continue;
        }
        let own_shape: Vec<usize> = column.shape.iter().map(|&len| len as usize).collect();
        let rows: Vec<usize> = (0..own_shape.iter().product()).collect();
        let full_shape: Vec<usize> = shape.iter().map(|&len| len as usize).collect();
        let rows = ndarray::ArrayView::from_shape(own_shape, &rows).expect("the shape was checked");
        let (mut points, own_width) = (coords.chunks_exact_mut(width), column.axes.len());
        rows.broadcast(full_shape).expect("the shapes were checked").iter().for_each(|&row| {
            let point = points.next().expect("one point per broadcast row");
            point[first..][..own_width]
                .iter_mut()
                .zip(&indices[row * own_width..])
                .for_each(|(to, from)| *to = *from);
        });
        first += own_width;
    }
    Ok(coords)
}

impl Selection {
    /// Resolves an index expression against an array's shape. Axes that it leaves out are taken whole.
    ///
    /// # Errors
    /// `Index` wherever NumPy raises `IndexError`.
    pub fn new(array_shape: &[u64], indices: &[Index], indexing: Indexing) -> Result<Self> {
        let (rank, used) = (array_shape.len(), indices.iter().map(Index::axes_used).sum::<usize>());
        ensure!(
            used <= rank,
            Index,
            "too many indices: the array has {rank} dimensions, but {used} were indexed"
        );
        let ellipses = indices.iter().filter(|index| matches!(index, Index::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "an index can have only one ellipsis");
        let is_array = |index: &Index| matches!(index, Index::Array { .. } | Index::Mask { .. });
        let pointwise = indexing != Indexing::Outer && indices.iter().any(is_array);

        let (mut factors, mut shape, mut axis) = (Factors::new(), Coords::new(), 0);
        let (mut columns, mut column_items, mut place) = (Vec::new(), Vec::new(), (0, 0));
        let implied = (ellipses == 0).then_some(&Index::Ellipsis);
        for (item, index) in indices.iter().chain(implied).enumerate() {
            let mut push = |factor: Factor| {
                shape.extend((factor.dims > 0).then(|| factor.count()));
                factors.push(factor);
            };
            match *index {
                Index::Ellipsis => {
                    (axis..axis + rank - used)
                        .for_each(|axis| push(Factor::span(Some(axis), 0, 1, array_shape[axis])));
                    axis += rank - used;
                }
                Index::NewAxis => push(Factor::span(None, 0, 1, 1)),
                Index::Slice { start, stop, step } => {
                    push(slice(axis, array_shape[axis], start, stop, step)?)
                }
                Index::At(position) if !pointwise => {
                    push(Factor::at(axis, resolve(position, axis, array_shape)?))
                }
                _ if pointwise => {
                    if column_items.is_empty() {
                        place = (factors.len(), shape.len());
                    }
                    column_items.push(item);
                    match *index {
                        // An integer decides where the points go, but need not be repeated for each of them.
                        Index::At(position) => {
                            factors.push(Factor::at(axis, resolve(position, axis, array_shape)?))
                        }
                        _ => columns.push(index.column(array_shape, axis)?),
                    }
                }
                _ => {
                    let (own, own_shape) = broadcast(vec![index.column(array_shape, axis)?])?;
                    factors.extend(own);
                    shape.extend(own_shape);
                }
            }
            axis += index.axes_used();
        }
        if pointwise {
            let adjacent = column_items.windows(2).all(|pair| pair[1] == pair[0] + 1);
            let place = if adjacent && indexing == Indexing::NumPy { place } else { (0, 0) };
            let (own, own_shape) = broadcast(columns)?;
            factors.insert_many(place.0, own);
            shape.insert_from_slice(place.1, &own_shape);
        }
        Self::assemble(array_shape, shape, factors)
    }
}
