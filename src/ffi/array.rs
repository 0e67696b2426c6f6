//! What an array is, and arrays made from arrays.

use std::ffi::c_char;

use super::manifest::zw_manifest;
use super::node::{array_at, put_node, zw_node};
use super::owned::{Owned, buffer, strings, text_buffer, zw_buffer, zw_strings};
use super::selection::zw_selection;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, json, options, put, put_counts, text};
use crate::array::Array;
use crate::error::{Result, error};
use crate::meta::DataType;

/// The type of an array's values. Reads give native byte order.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum zw_dtype {
    /// One byte, 0 or 1.
    ZW_BOOL = 0,
    ZW_INT8 = 1,
    ZW_INT16 = 2,
    ZW_INT32 = 3,
    ZW_INT64 = 4,
    ZW_UINT8 = 5,
    ZW_UINT16 = 6,
    ZW_UINT32 = 7,
    ZW_UINT64 = 8,
    ZW_FLOAT16 = 9,
    ZW_FLOAT32 = 10,
    ZW_FLOAT64 = 11,
    /// Two floats.
    ZW_COMPLEX64 = 12,
    /// Two doubles.
    ZW_COMPLEX128 = 13,
    /// An int64_t of ticks since 1970; INT64_MIN is "not a time". zw_array_dtype_name gives the tick.
    ZW_DATETIME = 14,
    /// An int64_t of ticks.
    ZW_TIMEDELTA = 15,
    /// Text of a fixed number of bytes, padded with zeros.
    ZW_FIXED_BYTES = 16,
    /// A fixed number of UTF-32 characters, padded with zeros.
    ZW_FIXED_STRING = 17,
    /// A fixed number of opaque bytes.
    ZW_RAW = 18,
    /// UTF-8 of any length; read it with zw_array_read_strings.
    ZW_STRING = 19,
    /// Bytes of any length; read them with zw_array_read_strings.
    ZW_BYTES = 20,
    /// Named fields without padding, listed in the "dtype" of zw_node_describe.
    ZW_RECORD = 21,
}

/// The types that have no size or unit to state.
const PLAIN_TYPES: [(zw_dtype, DataType); 16] = {
    use {DataType::*, zw_dtype::*};
    [
        (ZW_BOOL, Bool),
        (ZW_INT8, Int8),
        (ZW_INT16, Int16),
        (ZW_INT32, Int32),
        (ZW_INT64, Int64),
        (ZW_UINT8, UInt8),
        (ZW_UINT16, UInt16),
        (ZW_UINT32, UInt32),
        (ZW_UINT64, UInt64),
        (ZW_FLOAT16, Float16),
        (ZW_FLOAT32, Float32),
        (ZW_FLOAT64, Float64),
        (ZW_COMPLEX64, Complex64),
        (ZW_COMPLEX128, Complex128),
        (ZW_STRING, String),
        (ZW_BYTES, Bytes),
    ]
};

impl zw_dtype {
    fn of(dtype: &DataType) -> Self {
        let plain = PLAIN_TYPES.into_iter().find(|(_, plain)| plain == dtype);
        plain.map_or_else(
            || match dtype {
                DataType::DateTime(_) => Self::ZW_DATETIME,
                DataType::TimeDelta(_) => Self::ZW_TIMEDELTA,
                DataType::FixedBytes(_) => Self::ZW_FIXED_BYTES,
                DataType::FixedString(_) => Self::ZW_FIXED_STRING,
                DataType::Record(_) => Self::ZW_RECORD,
                _ => Self::ZW_RAW,
            },
            |(code, _)| code,
        )
    }
}

/// C may pass any number for a `zw_dtype`, so it arrives as one.
pub(super) fn plain_type(code: u32) -> Result<DataType> {
    let found = PLAIN_TYPES.into_iter().find(|&(plain, _)| plain as u32 == code);
    found.map(|(_, dtype)| dtype).ok_or_else(|| error!(Argument, "{code} is not the zw_dtype of a number"))
}

/// Writes the shape to `shape`, which has room for `capacity` numbers, and the rank to `*ndim`.
/// If the room is too small, the call fails, but `*ndim` is still set. `ndim` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_shape(
    array: *const zw_node,
    shape: *mut u64,
    capacity: usize,
    ndim: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_counts(array_at(array)?.shape(), shape, capacity, ndim))
}

/// Writes the type of the values, and the bytes per element: 0 for ZW_STRING and ZW_BYTES.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_dtype(
    array: *const zw_node,
    dtype: *mut zw_dtype,
    item_size: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let own = array_at(array)?.dtype();
        put(item_size, || Ok(own.size().unwrap_or(0)))?;
        put(dtype, || Ok(zw_dtype::of(own)))
    })
}

/// The name of the type as text, such as "float32", "S8" or "datetime64[s]".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_dtype_name(
    array: *const zw_node,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || array_at(array).map(|array| text_buffer(array.dtype()))))
}

/// The name of each dimension; an empty string where there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_dims(
    array: *const zw_node,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            Ok(strings(array_at(array)?.meta().dims.iter().map(|name| name.as_deref().unwrap_or(""))))
        })
    })
}

/// What a missing chunk holds: the bytes of one element.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_fill(
    array: *const zw_node,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(buffer(array_at(array)?.meta().fill.clone()))))
}

/// A lazy slice, which is an array too. The selection may not be pointwise.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_view(
    array: *const zw_node,
    selection: *const zw_selection,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || array_at(array)?.view(&borrow(selection, "selection")?.0)))
}

/// A lazy view whose values are unpacked and masked as xarray would: scale_factor, add_offset and _Unsigned
/// are applied, and values equal to _FillValue or missing_value become NaN. Ask the view for its type.
/// Reading a masked 64-bit integer that no double holds exactly gives ZW_ERROR_CONCAT.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_unpacked(
    array: *const zw_node,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || array_at(array)?.unpacked()))
}

/// An array with the same values, read now and held as one inline chunk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_loaded(
    array: *const zw_node,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || array_at(array)?.loaded()))
}

/// An array of the chunks in `manifest`, described by Zarr v2 or v3 array metadata.
///
/// Attributes go in the member "attributes", and "attribute_types" may map their names to data types.
/// "name" and "file" label the array in messages, and "threads" bounds its reads. In v3, "data_type"
/// may be a NumPy name, whose byte order and record padding apply if the bytes codec names no order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_from_manifest(
    manifest: *const zw_manifest,
    metadata_json: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || {
            Array::from_manifest(
                borrow(manifest, "manifest")?.0.clone(),
                &json(metadata_json, "metadata_json")?,
            )
        })
    })
}

/// The ordinary Zarr array in the folder at `location`, described by `metadata_json` instead of its own file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_from_folder(
    location: *const c_char,
    metadata_json: *const c_char,
    options_json: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || {
            Array::from_folder(
                text(location, "location")?,
                &json(metadata_json, "metadata_json")?,
                &options(options_json)?,
            )
        })
    })
}

/// Standard Zarr v3 metadata for the stored chunks, as JSON. Fails if Zarr v3 cannot describe them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_zarr_metadata(
    array: *const zw_node,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(text_buffer(&array_at(array)?.zarr_metadata()?))))
}
