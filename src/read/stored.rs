//! A chunk's bytes as they are stored, for readers that decode them themselves.

use std::ops::Range;

use bytes::Bytes;

use super::checks::{check_extent, probe_size};
use crate::array::{Array, Chunked};
use crate::codec;
use crate::error::Result;
use crate::manifest::{Cursor, Reference};
use crate::source::{self, Want};

/// Part of a value, with the meaning of a Python slice: negative bounds count from the end, and all are clamped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByteRange {
    /// The first byte.
    pub start: i64,
    /// The byte to stop before; by default, the end.
    pub end: Option<i64>,
}

impl ByteRange {
    pub(crate) fn within(self, len: u64) -> Range<u64> {
        let place = |at: i64| if at < 0 { len.saturating_sub(at.unsigned_abs()) } else { len.min(at as u64) };
        let start = place(self.start);
        start..self.end.map_or(len, place).max(start)
    }

    pub(crate) fn of(self, bytes: Bytes) -> Bytes {
        let range = self.within(bytes.len() as u64);
        bytes.slice(range.start as usize..range.end as usize)
    }
}

impl Array {
    /// Part of the chunk at `coords` of this array's layout, `chunked`; `None` if the chunk is missing.
    pub(crate) fn read_stored(
        &self,
        chunked: &Chunked,
        coords: &[u64],
        range: ByteRange,
    ) -> Result<Option<Bytes>> {
        let reference = chunked.reference(coords, &mut Cursor::default())?;
        let read = || {
            let mut codecs = chunked.chain.levels().flat_map(|level| &level.codecs);
            codecs.try_for_each(|codec| codec.check_harmless())?;
            let bare_size = chunked.bare_sizes(self.dtype(), coords)?.map(|(_, size)| size);
            fetch(chunked, &reference, bare_size, range)
        };
        read().map_err(|error| {
            error.at(format_args!("{}, chunk {coords:?}{}", self.label(), reference.place()))
        })
    }
}

/// An uncompressed chunk must have `bare_size` bytes, which a reader of only a part of it could not check.
fn fetch(
    chunked: &Chunked,
    reference: &Reference,
    bare_size: Option<u64>,
    range: ByteRange,
) -> Result<Option<Bytes>> {
    reference.length().zip(bare_size).map_or(Ok(()), |(length, size)| codec::check_size(length, size))?;
    let (source, stored) = match reference {
        Reference::Missing => return Ok(None),
        Reference::Inline(bytes) => return Ok(Some(range.of(bytes.clone()))),
        Reference::Virtual { source, range } => (source, range.as_ref()),
    };
    let want = match (stored, range) {
        (Some(stored), _) => {
            let part = range.within(stored.end - stored.start);
            Want::Range(stored.start + part.start..stored.start + part.end)
        }
        (None, ByteRange { start: start @ ..0, end: None }) => Want::Last(start.unsigned_abs()),
        (None, ByteRange { start: start @ 0.., end: Some(end @ 0..) }) => {
            Want::Range(start as u64..end.max(start) as u64)
        }
        (None, _) => Want::All(u64::MAX),
    };
    let Some(fetched) = source.fetch(want.clone())? else {
        return chunked.folder().ok_or_else(source::absent)?.check_present().map(|()| None);
    };
    check_extent(stored, fetched.stamp.size, bare_size)?;
    match (want, stored) {
        (Want::All(_), _) => return Ok(Some(range.of(fetched.bytes))),
        (Want::Range(wanted), Some(stored)) if (fetched.bytes.len() as u64) < wanted.end - wanted.start => {
            return Err(source::too_short(fetched.stamp.size, stored.end));
        }
        _ if fetched.stamp.size.is_none() => probe_size(reference, bare_size)?,
        _ => {}
    }
    Ok(Some(fetched.bytes))
}
