//! Row windows, for callers that fetch the bytes themselves.

use std::ffi::{c_char, c_void};

use super::selection::zw_selection;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, items, items_mut, put_new, text};
use crate::error::ensure;
use crate::json::Json;
use crate::read::RowWindows;
use crate::window::Cost;

/// The byte ranges of one uncompressed chunk that a selection needs, and where their values go.
pub struct zw_windows(RowWindows);

/// Works out the ranges for `selection`, which is made for the chunk's shape.
///
/// `dtype` is NumPy's name for the stored type, such as ">f4", or the JSON list of a record's fields. `order` is
/// NULL for C order, or lists every axis from the outermost stored one. Ranges at most `max_gap` bytes apart are merged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_windows_new(
    selection: *const zw_selection,
    dtype: *const c_char,
    order: *const usize,
    max_gap: u64,
    out: *mut *mut zw_windows,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let (selection, dtype) = (&borrow(selection, "selection")?.0, text(dtype, "dtype")?);
            let dtype = if dtype.starts_with('[') { Json::parse(dtype.as_bytes())? } else { dtype.into() };
            let order = (!order.is_null())
                .then(|| items(order, selection.array_shape().len(), "order"))
                .transpose()?;
            RowWindows::new(selection, &dtype, order, Cost { max_gap, max_len: i64::MAX as u64 })
                .map(zw_windows)
        })
    })
}

/// Releases windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_windows_free(windows: *mut zw_windows) {
    free(windows);
}

/// The number of ranges; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_windows_count(windows: *const zw_windows) -> usize {
    windows.as_ref().map_or(0, |windows| windows.0.ranges().len())
}

/// Writes each range as its first byte and its end, counted from the chunk's start, in rising order.
/// `len` must be twice zw_windows_count.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_windows_ranges(
    windows: *const zw_windows,
    ranges: *mut u64,
    len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let own = borrow(windows, "windows")?.0.ranges();
        ensure!(
            len == 2 * own.len(),
            Argument,
            "the buffer has room for {len} numbers, but {} are needed",
            2 * own.len()
        );
        let pairs = items_mut(ranges, len, "ranges")?.as_chunks_mut().0;
        pairs.iter_mut().zip(own).for_each(|(pair, range)| *pair = [range.start, range.end]);
        Ok(())
    })
}

/// Takes the `len` bytes of the `n`th range, and writes their values to their places in `dst`, which holds the
/// whole output in C order and native byte order. Ranges may come in any order, but one at a time for each `dst`.
/// A `len` other than the range's is ZW_ERROR_CHUNK, since it means that a fetch came back wrong.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_windows_place(
    windows: *const zw_windows,
    n: usize,
    bytes: *const c_void,
    len: usize,
    dst: *mut c_void,
    dst_len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        borrow(windows, "windows")?.0.place(
            n,
            items(bytes.cast(), len, "bytes")?,
            items_mut(dst.cast(), dst_len, "dst")?,
        )
    })
}
