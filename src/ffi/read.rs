//! Reading values.

use std::ffi::c_void;
use std::ops::ControlFlow;
use std::time::Duration;

use super::array::plain_type;
use super::node::{array_at, zw_node};
use super::owned::{describe_strings, owned_strings, zw_strings};
use super::selection::{strided, zw_selection};
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, handles, items, items_mut};
use crate::error::{Result, ensure, error};
use crate::read::Progress;

/// Watches a read. The callback runs on the thread that called the read, and must not unwind or jump out.
#[repr(C)]
pub struct zw_progress {
    /// Gets `context`, the elements done and the total. Returning false cancels the read.
    pub callback: Option<unsafe extern "C" fn(context: *mut c_void, done: u64, total: u64) -> bool>,
    /// Passed to the callback.
    pub context: *mut c_void,
    /// The least time before the first call and between calls. With 0, it is called after every step.
    pub interval_ms: u32,
}

#[inline]
unsafe fn watched<T>(
    progress: *const zw_progress,
    read: impl FnOnce(Option<Progress>) -> Result<T>,
) -> Result<T> {
    let Some(&zw_progress { callback: Some(callback), context, interval_ms }) = progress.as_ref() else {
        return read(None);
    };
    let mut report = |done, total| {
        if callback(context, done, total) { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    read(Some(Progress::new(Duration::from_millis(interval_ms.into()), &mut report)))
}

/// Reads, on each of `ndim` axes, `count` elements from `start`, `step` apart, into `dst`: C order, native byte order.
///
/// Steps may be negative; NULL means 1. `dst_len` must be exactly the product of `count` and the item size.
/// Chunks that the manifest calls missing read as the fill value, and any other fault is an error, after
/// which the contents of `dst` are unspecified. The call blocks, and may use the library's own threads.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read(
    array: *const zw_node,
    start: *const u64,
    count: *const u64,
    step: *const i64,
    ndim: usize,
    dst: *mut c_void,
    dst_len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    zw_array_read_watched(array, start, count, step, ndim, dst, dst_len, std::ptr::null(), err)
}

/// As zw_array_read, watched by `progress` unless that is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read_watched(
    array: *const zw_node,
    start: *const u64,
    count: *const u64,
    step: *const i64,
    ndim: usize,
    dst: *mut c_void,
    dst_len: usize,
    progress: *const zw_progress,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (array, dst) = (array_at(array)?, items_mut(dst.cast(), dst_len, "dst")?);
        let selection = strided(array.shape(), start, count, step, ndim)?;
        watched(progress, |progress| array.read_into(&selection, dst, progress))
    })
}

/// Reads `count` whole rows of the first axis from `start`, if one small read of one local file gives them.
///
/// It is for bindings in which each argument costs time. After false, which an invalid argument gives too,
/// the contents of `dst` are unspecified, and zw_array_read gives the rows or the reason.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_try_read_rows(
    array: *const zw_node,
    start: u64,
    count: u64,
    dst: *mut c_void,
    dst_len: usize,
) -> bool {
    let mut is_read = false;
    boundary(std::ptr::null_mut(), || {
        let (array, dst) = (array_at(array)?, items_mut(dst.cast(), dst_len, "dst")?);
        is_read = array.read_rows_by_shortcut(start..start.saturating_add(count), dst).is_some();
        Ok(())
    });
    is_read
}

/// As zw_array_read_watched, for a selection of any kind. `dst_len` follows from zw_selection_shape.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read_selection(
    array: *const zw_node,
    selection: *const zw_selection,
    dst: *mut c_void,
    dst_len: usize,
    progress: *const zw_progress,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (array, selection, dst) =
            (array_at(array)?, &borrow(selection, "selection")?.0, items_mut(dst.cast(), dst_len, "dst")?);
        watched(progress, |progress| array.read_into(selection, dst, progress))
    })
}

/// As zw_array_read_selection, but gives numbers of `dtype`: a zw_dtype that holds every value of the array's.
///
/// `nan` may be NULL. For ZW_FLOAT64 and ZW_COMPLEX128, it may point at a value to write in place of every NaN.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read_as(
    array: *const zw_node,
    selection: *const zw_selection,
    dtype: u32,
    nan: *const f64,
    dst: *mut c_void,
    dst_len: usize,
    progress: *const zw_progress,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (array, selection, dst) =
            (array_at(array)?, &borrow(selection, "selection")?.0, items_mut(dst.cast(), dst_len, "dst")?);
        let (dtype, nan) = (plain_type(dtype)?, nan.as_ref().copied());
        watched(progress, |progress| array.read_as_into(selection, &dtype, nan, dst, progress))
    })
}

/// Reads `count` selections, each into its own buffer, fetching and decoding each chunk once.
/// The buffers must not overlap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read_batch(
    array: *const zw_node,
    selections: *const *const zw_selection,
    dsts: *const *mut c_void,
    dst_lens: *const usize,
    count: usize,
    progress: *const zw_progress,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let buffers = items(dsts, count, "dsts")?.iter().zip(items(dst_lens, count, "dst_lens")?);
        let requests =
            handles(selections, count, "selections", |selection| &selection.0)?.into_iter().zip(buffers);
        let mut requests = requests
            .map(|(selection, (dst, &len))| Ok((selection, items_mut(dst.cast(), len, "dsts")?)))
            .collect::<Result<Vec<_>>>()?;
        watched(progress, |progress| array_at(array)?.read_batch_into(&mut requests, progress))
    })
}

/// Reads `count` selections of a ZW_STRING or ZW_BYTES array. `out` has room for `count` lists, each in C order.
///
/// It also reads ZW_FIXED_BYTES and ZW_FIXED_STRING, without their padding and the latter as UTF-8.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_read_strings(
    array: *const zw_node,
    selections: *const *const zw_selection,
    count: usize,
    progress: *const zw_progress,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let out = items_mut(out, count, "out")?;
        out.fill(std::ptr::null_mut());
        let selections = handles(selections, count, "selections", |selection| &selection.0)?;
        let lists = watched(progress, |progress| array_at(array)?.read_strings(&selections, progress))?;
        out.iter_mut().zip(lists).for_each(|(out, list)| *out = owned_strings(list).into_raw());
        Ok(())
    })
}

/// As zw_array_read_strings, but lends the strings to `take` a slab at a time. That saves memory when one
/// selection, which starts with a rising slice, takes many strings from local files.
///
/// It gets `context`, a selection's number and that selection's next strings, on the calling thread.
/// It must not unwind or jump out. Returning false cancels the read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_stream_strings(
    array: *const zw_node,
    selections: *const *const zw_selection,
    count: usize,
    take: Option<unsafe extern "C" fn(context: *mut c_void, number: usize, slab: *const zw_strings) -> bool>,
    context: *mut c_void,
    progress: *const zw_progress,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let take = take.ok_or_else(|| error!(Argument, "take is NULL"))?;
        let selections = handles(selections, count, "selections", |selection| &selection.0)?;
        let lend = |number, slab| {
            ensure!(take(context, number, &describe_strings(&slab)), Cancelled, "the read was cancelled");
            Ok(())
        };
        watched(progress, |progress| array_at(array)?.stream_strings(&selections, progress, lend))
    })
}
