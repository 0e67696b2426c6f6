//! The C ABI. It converts arguments and catches panics, and holds no logic of its own.
//!
//! The comments on public items become `include/zarrweave.h`. The contract that every function shares,
//! which is also what makes each `unsafe` block here sound, opens that header and is kept in `cbindgen.toml`.
#![allow(unsafe_code, unsafe_op_in_unsafe_fn, non_camel_case_types, clippy::missing_safety_doc)]

mod array;
mod attribute;
mod grid;
mod join;
mod manifest;
mod node;
mod owned;
mod plan;
mod read;
mod selection;
mod source;
mod status;
mod store;
mod windows;

use std::ffi::{CStr, c_char};

use crate::error::{Result, ensure, error};
use crate::json::Json;
use crate::source::Options;

/// The version of this header's ABI. It changes only when old programs would break.
pub const ZW_ABI_VERSION: u32 = 1;

/// The most dimensions that an array can have. An array of this length can receive any shape.
pub const ZW_MAX_DIMS: usize = 32;

const _: () = assert!(ZW_MAX_DIMS == crate::limits::DIMENSIONS);

/// The ABI version of the loaded library, to compare with ZW_ABI_VERSION.
#[unsafe(no_mangle)]
pub extern "C" fn zw_abi_version() -> u32 {
    ZW_ABI_VERSION
}

/// The library's version, such as "1.2.3". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn zw_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[inline]
unsafe fn borrow<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    pointer.as_ref().ok_or_else(|| error!(Argument, "the argument {name} is NULL"))
}

#[inline]
fn check_span<T>(pointer: *const T, len: usize, name: &str) -> Result<()> {
    ensure!(
        !pointer.is_null() && pointer.is_aligned(),
        Argument,
        "the argument {name} is NULL or misaligned"
    );
    ensure!(len <= isize::MAX as usize / size_of::<T>(), Argument, "the length of {name} is impossible");
    Ok(())
}

#[inline]
unsafe fn items<'a, T>(pointer: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    if len == 0 {
        Ok(&[])
    } else {
        check_span(pointer, len, name).map(|()| std::slice::from_raw_parts(pointer, len))
    }
}

#[inline]
unsafe fn items_mut<'a, T>(pointer: *mut T, len: usize, name: &str) -> Result<&'a mut [T]> {
    if len == 0 {
        Ok(&mut [])
    } else {
        check_span(pointer, len, name).map(|()| std::slice::from_raw_parts_mut(pointer, len))
    }
}

/// A list of handles, each turned into what `get` takes from it.
unsafe fn handles<'a, H: 'a, T>(
    list: *const *const H,
    len: usize,
    name: &str,
    get: impl Fn(&'a H) -> T,
) -> Result<Vec<T>> {
    items(list, len, name)?.iter().map(|&handle| borrow(handle, name).map(&get)).collect()
}

unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    CStr::from_ptr(borrow(pointer, name).map(|_| pointer)?)
        .to_str()
        .map_err(|_| error!(Argument, "the argument {name} is not UTF-8"))
}

unsafe fn texts<'a>(list: *const *const c_char, len: usize, name: &str) -> Result<Vec<&'a str>> {
    items(list, len, name)?.iter().map(|&pointer| text(pointer, name)).collect()
}

unsafe fn json(pointer: *const c_char, name: &str) -> Result<Json> {
    Json::parse(text(pointer, name)?.as_bytes()).map_err(|error| error.at(name))
}

unsafe fn options(pointer: *const c_char) -> Result<Options> {
    if pointer.is_null() {
        Ok(Options::default())
    } else {
        Options::from_json(text(pointer, "options_json")?)
    }
}

/// Stores what `make` gives at `out`, which is checked first.
#[inline]
unsafe fn put<T>(out: *mut T, make: impl FnOnce() -> Result<T>) -> Result<()> {
    check_span(out, 1, "out")?;
    make().map(|value| out.write(value))
}

/// Stores a new handle at `out`, or NULL on failure.
#[inline]
unsafe fn put_new<T>(out: *mut *mut T, make: impl FnOnce() -> Result<T>) -> Result<()> {
    put(out, || Ok(std::ptr::null_mut()))?;
    put(out, || make().map(|value| Box::into_raw(Box::new(value))))
}

/// Copies `values` to `out`, which has room for `capacity`, and stores their number at `len` unless that is NULL.
unsafe fn put_counts(values: &[u64], out: *mut u64, capacity: usize, len: *mut usize) -> Result<()> {
    if let Some(len) = len.as_mut() {
        *len = values.len();
    }
    ensure!(
        capacity >= values.len(),
        Argument,
        "the buffer has room for {capacity} numbers, but {} are needed",
        values.len()
    );
    items_mut(out, values.len(), "out").map(|out| out.copy_from_slice(values))
}

unsafe fn free<T>(handle: *mut T) {
    if !handle.is_null() {
        drop(Box::from_raw(handle));
    }
}
