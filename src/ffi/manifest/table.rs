//! References as columns, which is how they cross the ABI.

use std::ffi::c_char;
use std::sync::Arc;

use super::zw_manifest;
use crate::error::{Result, error};
use crate::ffi::items;
use crate::ffi::owned::Owned;
use crate::manifest::Manifest;
use crate::manifest::columns::{self, Columns, Table};
use crate::source::Source;

/// In `location_ids`: the chunk is missing.
pub const ZW_MISSING: u32 = 4294967295;
/// In `location_ids`: the chunk is inline, and its offset and length are in `inline_data`.
pub const ZW_INLINE: u32 = 4294967294;
/// In `lengths`: the chunk is a whole file.
pub const ZW_WHOLE_FILE: i64 = -1;

const _: () = assert!(
    ZW_MISSING == columns::MISSING && ZW_INLINE == columns::INLINE && ZW_WHOLE_FILE == columns::WHOLE_FILE
);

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
        let positions = (!self.positions.is_null()).then(|| items(self.positions, self.count, "positions"));
        let columns = Columns {
            positions: positions.transpose()?,
            offsets: items(self.offsets, self.count, "offsets")?,
            lengths: items(self.lengths, self.count, "lengths")?,
            inline: items(self.inline_data, self.inline_len, "inline_data")?,
            ids: items(self.location_ids, self.count, "location_ids")?,
        };
        Manifest::from_columns(shape, &columns, sources).map(zw_manifest)
    }
}

pub(super) fn owned_table(table: Table) -> Owned<zw_references> {
    let locations: String = table.locations.iter().flat_map(|location| [location, "\0"]).collect();
    Owned::new((table, locations), |(table, locations)| zw_references {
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
