//! A node as a Zarr v3 store.

use std::ffi::c_char;

use super::node::{node_at, zw_node};
use super::owned::{Owned, buffer, strings, zw_buffer, zw_strings};
use super::selection::ZW_OMITTED;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, put, put_new, text};
use crate::read::ByteRange;
use crate::store::Store;

/// An array or group seen as the keys and values of a Zarr v3 store, for any Zarr reader.
///
/// Arrays whose stored chunks such a reader might misread appear as regular, uncompressed ones
/// whose chunks are computed on request.
pub struct zw_store(Store);

fn byte_range(start: i64, end: i64) -> ByteRange {
    ByteRange { start, end: Some(end).filter(|&end| end != ZW_OMITTED) }
}

/// Makes a store whose root is `node`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_new(
    node: *const zw_node,
    out: *mut *mut zw_store,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_new(out, || Ok(zw_store(Store::new(node_at(node)?.clone())))))
}

/// Releases a store.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_free(store: *mut zw_store) {
    free(store);
}

/// The bytes from `start` up to `end` of the value at `key`. Negative bounds count from the value's end, all
/// are clamped to it, and `end` may be ZW_OMITTED. `*out` is NULL, with ZW_OK, if there is no such key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_get(
    store: *const zw_store,
    key: *const c_char,
    start: i64,
    end: i64,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put(out, || Ok(std::ptr::null_mut()))?;
        let value = borrow(store, "store")?.0.get(text(key, "key")?, byte_range(start, end))?;
        value.map_or(Ok(()), |bytes| Owned::put(out, || Ok(buffer(bytes))))
    })
}

/// Whether the same zw_store_get would need neither a network nor more than a moment, so that an event loop may call it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_is_quick(
    store: *const zw_store,
    key: *const c_char,
    start: i64,
    end: i64,
    out: *mut bool,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put(out, || Ok(borrow(store, "store")?.0.is_quick(text(key, "key")?, byte_range(start, end))))
    })
}

/// The size of the value at `key`, or -1 if there is no such key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_size(
    store: *const zw_store,
    key: *const c_char,
    out: *mut i64,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put(out, || Ok(borrow(store, "store")?.0.size(text(key, "key")?)?.map_or(-1, |size| size as i64)))
    })
}

/// With `recursive`, every key that starts with `prefix`; without, the names directly below that folder.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_store_list(
    store: *const zw_store,
    prefix: *const c_char,
    recursive: bool,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let (store, prefix) = (&borrow(store, "store")?.0, text(prefix, "prefix")?);
            if recursive { store.list_prefix(prefix) } else { store.list_dir(prefix) }.map(strings)
        })
    })
}
