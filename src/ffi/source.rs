//! Files that the caller names, for programs that find the chunks in them.

use std::ffi::{c_char, c_void};
use std::sync::Arc;

use super::owned::{Owned, strings, text_buffer, zw_buffer, zw_strings};
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, items_mut, options, put_new, text};
use crate::json::object;
use crate::source::Source;

/// A local or remote file, stamped with its size and its modification time or ETag.
pub struct zw_source(pub(super) Arc<Source>);

/// Stamps the file at `location` as it is now. Call it before parsing the file. `options_json` is as for zw_open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_source_open(
    location: *const c_char,
    options_json: *const c_char,
    out: *mut *mut zw_source,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            Source::open_named(text(location, "location")?, &options(options_json)?).map(zw_source)
        })
    })
}

/// Releases a source.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_source_free(source: *mut zw_source) {
    free(source);
}

/// Describes a source as a JSON object: "name" (fit for messages), "path" (null if remote) and "size" (null if unknown).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_source_describe(
    source: *const zw_source,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let source = &borrow(source, "source")?.0;
            let size = source.stamp().and_then(|stamp| stamp.size);
            Ok(text_buffer(
                &object! { "name" => source.to_string(), "path" => source.path_text(), "size" => size },
            ))
        })
    })
}

/// Reads exactly `len` bytes from `offset` into `dst`. It fails if the file no longer matches its stamp,
/// so reading 0 bytes after parsing shows whether the file changed meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_source_read(
    source: *const zw_source,
    offset: u64,
    dst: *mut c_void,
    len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (source, dst) = (&borrow(source, "source")?.0, items_mut(dst.cast(), len, "dst")?);
        let bytes = source
            .read(crate::manifest::checked_range(offset, len as u64)?)
            .map_err(|error| error.at(source))?;
        dst.copy_from_slice(&bytes);
        Ok(())
    })
}

/// `location` as it may be shown: without a user, password or query.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_redact(
    location: *const c_char,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(text_buffer(&crate::source::redact(text(location, "location")?)))))
}

/// The names in a local folder or below an object store prefix. Those of folders end in a slash.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_list(
    location: *const c_char,
    options_json: *const c_char,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let names = Source::named(text(location, "location")?, &options(options_json)?)?.list()?;
            Ok(strings(names.into_iter().map(|(name, is_folder)| if is_folder { name + "/" } else { name })))
        })
    })
}
