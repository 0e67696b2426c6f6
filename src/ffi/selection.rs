//! Selections.

use std::borrow::Cow;
use std::ffi::c_void;

use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, items, put_counts, put_new};
use crate::error::{Result, bail};
use crate::limits;
use crate::select::{Index, Indexing, Selection};

/// The elements picked from an array of a known shape, and their order in the output.
pub struct zw_selection(pub(super) Selection);

/// `start` is one position, and the axis is dropped.
pub const ZW_INDEX_AT: u32 = 0;
/// `start`, `stop` and `step` have the meaning of a Python slice; ZW_OMITTED leaves a bound out.
pub const ZW_INDEX_SLICE: u32 = 1;
/// As many whole axes as the other items leave.
pub const ZW_INDEX_ELLIPSIS: u32 = 2;
/// A new axis of length 1.
pub const ZW_INDEX_NEW_AXIS: u32 = 3;
/// `values` is an int64_t array of positions, with `shape`, in C order.
pub const ZW_INDEX_ARRAY: u32 = 4;
/// `values` is a uint8_t mask over `ndim` axes, with `shape`, in C order.
pub const ZW_INDEX_MASK: u32 = 5;

/// Stands for a slice bound that is left out.
pub const ZW_OMITTED: i64 = -9223372036854775807;

/// Index arrays are broadcast together, and their points are placed as NumPy does.
pub const ZW_INDEXING_NUMPY: u32 = 0;
/// Each index array picks along its own axis.
pub const ZW_INDEXING_OUTER: u32 = 1;
/// Index arrays are broadcast together, and their points come first in the output.
pub const ZW_INDEXING_POINTS: u32 = 2;

/// One item of an index expression. Negative positions count from the end. Unused fields are ignored.
#[repr(C)]
pub struct zw_index {
    /// One of ZW_INDEX_*.
    pub kind: u32,
    /// The position, or the first position of a slice.
    pub start: i64,
    /// The position that a slice stops before.
    pub stop: i64,
    /// The step of a slice.
    pub step: i64,
    /// The positions of an array, or the flags of a mask.
    pub values: *const c_void,
    /// Their shape.
    pub shape: *const u64,
    /// The length of `shape`.
    pub ndim: usize,
}

impl zw_index {
    unsafe fn values<T>(&self) -> Result<(Vec<u64>, &[T])> {
        let shape = items(self.shape, self.ndim, "shape")?;
        Ok((
            shape.into(),
            items(self.values.cast(), limits::product(shape.iter().copied())? as usize, "values")?,
        ))
    }

    unsafe fn to_index(&self) -> Result<Index<'_>> {
        let bound = |bound| Some(bound).filter(|&bound| bound != ZW_OMITTED);
        Ok(match self.kind {
            ZW_INDEX_AT => Index::At(self.start),
            ZW_INDEX_SLICE => {
                Index::Slice { start: bound(self.start), stop: bound(self.stop), step: self.step }
            }
            ZW_INDEX_ELLIPSIS => Index::Ellipsis,
            ZW_INDEX_NEW_AXIS => Index::NewAxis,
            ZW_INDEX_ARRAY => {
                self.values().map(|(shape, values)| Index::Array { shape, values: values.into() })?
            }
            ZW_INDEX_MASK => {
                let (shape, flags) = self.values()?;
                Index::Mask { shape, values: as_booleans(flags)? }
            }
            other => bail!(Argument, "{other} is not a kind of index"),
        })
    }
}

/// To C, any byte but 0 is true.
unsafe fn as_booleans(flags: &[u8]) -> Result<Cow<'_, [bool]>> {
    if flags.iter().fold(0, |bits, flag| bits | flag) <= 1 {
        return Ok(std::slice::from_raw_parts(flags.as_ptr().cast::<bool>(), flags.len()).into());
    }
    let mut booleans = limits::with_capacity(flags.len() as u64)?;
    booleans.extend(flags.iter().map(|&flag| flag != 0));
    Ok(booleans.into())
}

/// Resolves `count` index items against an array of `shape`, with NumPy's meaning. Axes that are left
/// out are taken whole. `indexing` is one of ZW_INDEXING_*. Nothing that is passed in is kept.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_selection_new(
    shape: *const u64,
    ndim: usize,
    indices: *const zw_index,
    count: usize,
    indexing: u32,
    out: *mut *mut zw_selection,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let indexing = match indexing {
                ZW_INDEXING_NUMPY => Indexing::NumPy,
                ZW_INDEXING_OUTER => Indexing::Outer,
                ZW_INDEXING_POINTS => Indexing::Points,
                other => bail!(Argument, "{other} is not a kind of indexing"),
            };
            let indices = items(indices, count, "indices")?
                .iter()
                .map(|index| index.to_index())
                .collect::<Result<Vec<_>>>()?;
            Selection::new(shape_at(shape, ndim)?, &indices, indexing).map(zw_selection)
        })
    })
}

pub(super) unsafe fn shape_at<'a>(shape: *const u64, ndim: usize) -> Result<&'a [u64]> {
    limits::check_rank(ndim)?;
    let shape = items(shape, ndim, "shape")?;
    shape.iter().try_for_each(|&len| limits::product([len]).map(drop))?;
    Ok(shape)
}

#[inline]
pub(super) unsafe fn strided(
    shape: &[u64],
    start: *const u64,
    count: *const u64,
    step: *const i64,
    ndim: usize,
) -> Result<Selection> {
    crate::error::ensure!(
        ndim == shape.len(),
        Index,
        "the array has {} dimensions, but ndim is {ndim}",
        shape.len()
    );
    let step = (!step.is_null()).then(|| items(step, ndim, "step")).transpose()?;
    Selection::strided(shape, items(start, ndim, "start")?, items(count, ndim, "count")?, step)
}

/// The selection that zw_array_read makes of `start`, `count` and `step`, for an array of `shape`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_selection_strided(
    shape: *const u64,
    start: *const u64,
    count: *const u64,
    step: *const i64,
    ndim: usize,
    out: *mut *mut zw_selection,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || strided(shape_at(shape, ndim)?, start, count, step, ndim).map(zw_selection))
    })
}

/// The same selection, for reads into a buffer in Fortran order. Index arrays that pick points together may
/// have only one dimension.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_selection_column_major(
    selection: *const zw_selection,
    out: *mut *mut zw_selection,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_new(out, || borrow(selection, "selection")?.0.column_major().map(zw_selection)))
}

/// Writes the shape of the output, as zw_array_shape does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_selection_shape(
    selection: *const zw_selection,
    shape: *mut u64,
    capacity: usize,
    ndim: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_counts(borrow(selection, "selection")?.0.shape(), shape, capacity, ndim))
}

/// Releases a selection.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_selection_free(selection: *mut zw_selection) {
    free(selection);
}
