//! A source must hold the whole of a chunk, even when only part of that is fetched.

use std::ops::Range;

use crate::codec;
use crate::error::{Result, ensure};
use crate::manifest::Reference;
use crate::source::{self, Want};

/// For a chunk in `range` of a source, or else in all of it. `bare_size` is that of an uncompressed chunk.
#[inline]
pub(super) fn check_extent(
    range: Option<&Range<u64>>,
    source_size: Option<u64>,
    bare_size: Option<u64>,
) -> Result<()> {
    match (range, source_size, bare_size) {
        (Some(range), Some(size), _) if size < range.end => Err(source::too_short(Some(size), range.end)),
        (None, Some(size), Some(needed)) => codec::check_size(size, needed),
        _ => Ok(()),
    }
}

/// As [`check_extent`] for a whole file, on a server that tells no size.
pub(super) fn probe_size(reference: &Reference, bare_size: Option<u64>) -> Result<()> {
    if let (Reference::Virtual { source, range: None }, Some(size)) = (reference, bare_size) {
        let end = source.fetch(Want::Range(size - 1..size + 1))?.ok_or_else(source::absent)?.bytes;
        ensure!(
            end.len() == 1,
            Chunk,
            "the file does not have the {size} bytes that the chunk's shape and type need"
        );
    }
    Ok(())
}
