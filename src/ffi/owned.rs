//! Results that C reads through plain structs, while Rust owns the memory behind them.

use std::any::Any;
use std::ffi::{c_char, c_void};

use super::status::{boundary, zw_error, zw_status};
use super::{borrow, items, items_mut, put};
use crate::error::{Result, ensure};
use crate::read::Strings;

/// `view` comes first, so a pointer to it is a pointer to the whole.
#[repr(C)]
pub(super) struct Owned<View> {
    view: View,
    owner: Box<dyn Any>,
}

impl<View> Owned<View> {
    /// `describe` may point into heap memory that `owner` holds.
    pub(super) fn new<Owner: 'static>(owner: Owner, describe: impl FnOnce(&Owner) -> View) -> Self {
        let owner = Box::new(owner);
        Self { view: describe(&owner), owner }
    }

    pub(super) fn into_raw(self) -> *mut View {
        Box::into_raw(Box::new(self)).cast()
    }

    pub(super) unsafe fn put(out: *mut *mut View, make: impl FnOnce() -> Result<Self>) -> Result<()> {
        put(out, || Ok(std::ptr::null_mut()))?;
        put(out, || make().map(Self::into_raw))
    }

    pub(super) unsafe fn free(view: *mut View) {
        super::free(view.cast::<Self>());
    }
}

/// Bytes that the library made. Where they are text, a zero byte follows the last one.
#[repr(C)]
pub struct zw_buffer {
    /// The bytes.
    pub data: *const u8,
    /// Their number.
    pub len: usize,
}

pub(super) fn buffer<T: bytemuck::Pod>(values: impl AsRef<[T]> + 'static) -> Owned<zw_buffer> {
    Owned::new(values, |values| zw_buffer {
        data: values.as_ref().as_ptr().cast(),
        len: size_of_val(values.as_ref()),
    })
}

pub(super) fn text_buffer(content: &impl std::fmt::Display) -> Owned<zw_buffer> {
    Owned::new(format!("{content}\0"), |text| zw_buffer { data: text.as_ptr(), len: text.len() - 1 })
}

/// Releases a buffer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_buffer_free(buffer: *mut zw_buffer) {
    Owned::free(buffer);
}

/// A list of strings. Item `i` starts at `data + offsets[i]`, has `offsets[i + 1] - offsets[i] - 1` bytes,
/// and is followed by a zero byte.
#[repr(C)]
pub struct zw_strings {
    /// The number of items.
    pub count: usize,
    /// All items, one after another.
    pub data: *const c_char,
    /// `count + 1` offsets into `data`.
    pub offsets: *const u64,
    /// The least `width` for zw_strings_pad; 0 if an item ends in a zero byte, which would look like padding.
    pub width: usize,
}

pub(super) fn describe_strings(strings: &Strings) -> zw_strings {
    zw_strings {
        width: strings.padded_width().unwrap_or(0),
        count: strings.offsets.len() - 1,
        data: strings.data.as_ptr().cast(),
        offsets: strings.offsets.as_ptr(),
    }
}

pub(super) fn owned_strings(strings: Strings) -> Owned<zw_strings> {
    Owned::new(strings, describe_strings)
}

pub(super) fn strings(items: impl IntoIterator<Item = impl AsRef<str>>) -> Owned<zw_strings> {
    let mut strings = Strings::default();
    items.into_iter().for_each(|item| strings.push(item.as_ref().as_bytes()));
    owned_strings(strings)
}

/// Copies the items to `dst` as `count` fields of `width` bytes each, padded with zeros. None may be longer.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_strings_pad(
    strings: *const zw_strings,
    width: usize,
    dst: *mut c_void,
    dst_len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (&zw_strings { count, data, offsets, .. }, dst) =
            (borrow(strings, "strings")?, items_mut(dst.cast::<u8>(), dst_len, "dst")?);
        ensure!(
            width > 0 && count.checked_mul(width) == Some(dst_len),
            Argument,
            "the buffer does not hold {count} fields of {width} bytes"
        );
        let offsets = items(offsets, count + 1, "offsets")?;
        let data = items(data.cast::<u8>(), offsets[count] as usize, "data")?;
        dst.fill(0);
        offsets.windows(2).zip(dst.chunks_exact_mut(width)).try_for_each(|(bounds, field)| {
            let item = &data[bounds[0] as usize..bounds[1] as usize - 1];
            ensure!(item.len() <= width, Argument, "an item is longer than {width} bytes");
            field[..item.len()].copy_from_slice(item);
            Ok(())
        })
    })
}

/// Releases a list of strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_strings_free(strings: *mut zw_strings) {
    Owned::free(strings);
}
