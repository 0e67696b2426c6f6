//! References as columns, which is how they cross the ABI.

use std::ffi::c_char;
use std::sync::Arc;

use indexmap::IndexSet;

use super::zw_manifest;
use crate::error::{Result, ensure, error};
use crate::ffi::items;
use crate::ffi::owned::Owned;
use crate::grid;
use crate::limits;
use crate::manifest::{Manifest, PageBuilder, Reference, cell_count, checked_range};
use crate::source::Source;

/// In `location_ids`: the chunk is missing.
pub const ZW_MISSING: u32 = 4294967295;
/// In `location_ids`: the chunk is inline, and its offset and length are in `inline_data`.
pub const ZW_INLINE: u32 = 4294967294;
/// In `lengths`: the chunk is a whole file.
pub const ZW_WHOLE_FILE: i64 = -1;

/// A table of references, one row per chunk.
#[repr(C)]
pub struct zw_references {
    /// The number of rows.
    pub count: usize,
    /// Each row's chunk, counted in C order over the grid. NULL means that row `i` is chunk `i`.
    pub positions: *const u64,
    /// Each row's number among `locations`, or ZW_MISSING or ZW_INLINE.
    pub location_ids: *const u32,
    /// Each row's first byte.
    pub offsets: *const i64,
    /// Each row's number of bytes, or ZW_WHOLE_FILE.
    pub lengths: *const i64,
    /// The distinct locations, one after another, each followed by a zero byte.
    pub locations: *const c_char,
    /// The bytes in `locations`, zeros included.
    pub locations_len: usize,
    /// The bytes of all inline chunks.
    pub inline_data: *const u8,
    /// The length of `inline_data`.
    pub inline_len: usize,
}

impl zw_references {
    pub(super) unsafe fn locations(&self) -> Result<impl Iterator<Item = &str>> {
        let text = str::from_utf8(items(self.locations.cast(), self.locations_len, "locations")?);
        Ok(text.map_err(|_| error!(Argument, "a location is not UTF-8"))?.split_terminator('\0'))
    }

    pub(super) unsafe fn to_manifest(&self, shape: &[u64], sources: Vec<Arc<Source>>) -> Result<zw_manifest> {
        let (cells, source_count, mut page) = (cell_count(shape)?, sources.len(), PageBuilder::default());
        let positions = (!self.positions.is_null())
            .then(|| items(self.positions, self.count, "positions"))
            .transpose()?;
        let (offsets, lengths) =
            (items(self.offsets, self.count, "offsets")?, items(self.lengths, self.count, "lengths")?);
        let inline = bytes::Bytes::copy_from_slice(items(self.inline_data, self.inline_len, "inline_data")?);
        let ids = items(self.location_ids, self.count, "location_ids")?;
        page.targets.sources = sources;
        page.reserve(ids.iter().filter(|&&id| id != ZW_MISSING).count() as u64)?;
        for (row, &id) in ids.iter().enumerate().filter(|(_, id)| **id != ZW_MISSING) {
            let (cell, offset, length) =
                (positions.map_or(row as u64, |positions| positions[row]), offsets[row], lengths[row]);
            ensure!(
                cell < cells,
                Format,
                "entry {row} is chunk {cell}, outside the grid of {shape:?} chunks"
            );
            let mut add = || {
                let is_whole = (offset, length) == (0, ZW_WHOLE_FILE) && id != ZW_INLINE;
                ensure!(
                    is_whole || (offset >= 0 && length >= 0),
                    Format,
                    "the offset {offset} and length {length} must be from 0 to 2^63"
                );
                let range = (!is_whole).then(|| checked_range(offset as u64, length as u64)).transpose()?;
                let entry = match range {
                    Some(range) if id == ZW_INLINE => {
                        ensure!(
                            range.end <= inline.len() as u64,
                            Format,
                            "the inline bytes end at {}, beyond their data",
                            range.end
                        );
                        page.targets.inline_entry(inline.slice(range.start as usize..range.end as usize))?
                    }
                    _ => {
                        ensure!((id as usize) < source_count, Format, "there is no location number {id}");
                        page.targets.virtual_entry(id as usize, range)
                    }
                };
                page.push_entry(cell, entry)
            };
            add().map_err(|error| error.at(format_args!("entry {:?}", grid::coords_at(cell, shape))))?;
        }
        Manifest::from_page(shape, page).map(zw_manifest)
    }
}

/// The memory behind a `zw_references`.
#[derive(Default)]
pub(super) struct Table {
    positions: Vec<u64>,
    ids: Vec<u32>,
    offsets: Vec<i64>,
    lengths: Vec<i64>,
    locations: IndexSet<Box<str>, foldhash::fast::RandomState>,
    last: Option<(Arc<Source>, u32)>,
    inline: Vec<u8>,
}

impl Table {
    pub(super) fn push(&mut self, position: u64, reference: Reference) -> Result<()> {
        let length = reference.length().map_or(ZW_WHOLE_FILE, |length| length as i64);
        let (id, offset, length) = match reference {
            Reference::Missing => (ZW_MISSING, 0, 0),
            Reference::Inline(bytes) => {
                limits::reserve(&mut self.inline, bytes.len() as u64)?;
                self.inline.extend_from_slice(&bytes);
                (ZW_INLINE, (self.inline.len() - bytes.len()) as u64, length)
            }
            Reference::Virtual { source, range } => {
                let known = self.last.take().filter(|(last, _)| Arc::ptr_eq(last, &source));
                let id = known.map_or_else(
                    || self.locations.insert_full(source.location().into()).0 as u32,
                    |(_, id)| id,
                );
                self.last = Some((source, id));
                (id, range.map_or(0, |range| range.start), length)
            }
        };
        limits::push(&mut self.positions, position)?;
        limits::push(&mut self.ids, id)?;
        limits::push(&mut self.offsets, offset as i64)?;
        limits::push(&mut self.lengths, length)
    }

    pub(super) fn into_owned(self) -> Owned<zw_references> {
        let locations: String = self.locations.iter().flat_map(|location| [location, "\0"]).collect();
        Owned::new((self, locations), |(table, locations)| zw_references {
            count: table.ids.len(),
            positions: table.positions.as_ptr(),
            location_ids: table.ids.as_ptr(),
            offsets: table.offsets.as_ptr(),
            lengths: table.lengths.as_ptr(),
            locations: locations.as_ptr().cast(),
            locations_len: locations.len(),
            inline_data: table.inline.as_ptr(),
            inline_len: table.inline.len(),
        })
    }
}
