//! Statuses, errors, and the boundary that no panic crosses.

use std::ffi::{CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};

use crate::error::{ErrorKind, Result};

/// The outcome of a call. The numbers never change.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum zw_status {
    /// Success.
    ZW_OK = 0,
    /// A reference file, index or metadata document is invalid, or a format cannot hold an array.
    ZW_ERROR_FORMAT = 1,
    /// A reference names a location that is not allowed.
    ZW_ERROR_ACCESS = 2,
    /// A source is absent, short or unreadable.
    ZW_ERROR_SOURCE = 3,
    /// A source has changed since it was stamped.
    ZW_ERROR_STALE = 4,
    /// A chunk cannot be decoded.
    ZW_ERROR_CHUNK = 5,
    /// Parts cannot be joined.
    ZW_ERROR_CONCAT = 6,
    /// A stated limit was passed, or memory ran out.
    ZW_ERROR_LIMIT = 7,
    /// A selection does not fit the array.
    ZW_ERROR_INDEX = 8,
    /// There is no member or attribute of that name.
    ZW_ERROR_KEY = 9,
    /// The location to open does not exist.
    ZW_ERROR_NOT_FOUND = 10,
    /// The target of a save exists already.
    ZW_ERROR_EXISTS = 11,
    /// Writing a file failed.
    ZW_ERROR_WRITE = 12,
    /// An argument is NULL, too short, not UTF-8 or otherwise invalid.
    ZW_ERROR_ARGUMENT = 13,
    /// The progress callback asked to stop.
    ZW_ERROR_CANCELLED = 14,
    /// A fault in zarrweave itself. Handles stay valid.
    ZW_ERROR_PANIC = 15,
}

/// Why a call failed.
pub struct zw_error {
    status: zw_status,
    message: CString,
}

fn status_of(kind: ErrorKind) -> zw_status {
    use zw_status::*;
    match kind {
        ErrorKind::Format => ZW_ERROR_FORMAT,
        ErrorKind::Access => ZW_ERROR_ACCESS,
        ErrorKind::Source => ZW_ERROR_SOURCE,
        ErrorKind::Stale => ZW_ERROR_STALE,
        ErrorKind::Chunk => ZW_ERROR_CHUNK,
        ErrorKind::Concat => ZW_ERROR_CONCAT,
        ErrorKind::Limit => ZW_ERROR_LIMIT,
        ErrorKind::Index => ZW_ERROR_INDEX,
        ErrorKind::Key => ZW_ERROR_KEY,
        ErrorKind::NotFound => ZW_ERROR_NOT_FOUND,
        ErrorKind::Exists => ZW_ERROR_EXISTS,
        ErrorKind::Write => ZW_ERROR_WRITE,
        ErrorKind::Argument => ZW_ERROR_ARGUMENT,
        ErrorKind::Cancelled => ZW_ERROR_CANCELLED,
    }
}

/// A panic reaches the caller as an error, so it must not also be printed to a stream that is the caller's.
#[inline]
fn silence_panics() {
    static SILENT: AtomicBool = AtomicBool::new(cfg!(test));
    if !SILENT.load(Ordering::Relaxed) && !SILENT.swap(true, Ordering::Relaxed) {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

/// Runs `call`, and turns its failure or panic into a status and, unless `err` is NULL, an error.
#[inline]
pub(super) unsafe fn boundary(err: *mut *mut zw_error, call: impl FnOnce() -> Result<()>) -> zw_status {
    silence_panics();
    let err = err.as_mut().map(|slot| {
        *slot = std::ptr::null_mut();
        slot
    });
    let (status, message) = match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => return zw_status::ZW_OK,
        Ok(Err(error)) => (status_of(error.kind()), error.to_string()),
        Err(panic) => {
            let cause =
                panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            (
                zw_status::ZW_ERROR_PANIC,
                format!("internal error in zarrweave: {}", cause.unwrap_or("unknown").escape_debug()),
            )
        }
    };
    if let Some(slot) = err {
        *slot =
            Box::into_raw(Box::new(zw_error { status, message: CString::new(message).unwrap_or_default() }));
    }
    status
}

/// One line that names the cause and the place. It lives as long as `err`. For NULL, it is empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_error_message(err: *const zw_error) -> *const c_char {
    err.as_ref().map_or(c"", |err| &err.message).as_ptr()
}

/// The status that the failed call returned. For NULL, ZW_OK.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_error_status(err: *const zw_error) -> zw_status {
    err.as_ref().map_or(zw_status::ZW_OK, |err| err.status)
}

/// Releases an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_error_free(err: *mut zw_error) {
    super::free(err);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_and_a_message() {
        let mut err = std::ptr::null_mut();
        // SAFETY: `err` is a valid place for an error, which is freed once.
        unsafe {
            assert_eq!(boundary(&mut err, || panic!("lost my place")), zw_status::ZW_ERROR_PANIC);
            assert!(
                std::ffi::CStr::from_ptr(zw_error_message(err)).to_string_lossy().ends_with("lost my place")
            );
            zw_error_free(err);
        }
    }
}
