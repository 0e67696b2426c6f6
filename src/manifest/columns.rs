//! References in bulk, as columns of numbers.

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexSet;

use super::{Cursor, Entry, Manifest, PageBuilder, Reference, Targets, cell_count, checked_range};
use crate::error::{Result, ensure};
use crate::grid;
use crate::limits;
use crate::source::Source;

// In place of a location's number.
pub(crate) const MISSING: u32 = u32::MAX;
pub(crate) const INLINE: u32 = u32::MAX - 1;
// In place of a length.
pub(crate) const WHOLE_FILE: i64 = -1;

/// Rows that a caller lends. All columns have one length.
pub(crate) struct Columns<'a> {
    /// Each row's chunk, in C order; without it, row `n` is chunk `n`.
    pub positions: Option<&'a [u64]>,
    pub ids: &'a [u32],
    pub offsets: &'a [i64],
    pub lengths: &'a [i64],
    /// What the offsets and lengths of inline rows point into.
    pub inline: &'a [u8],
}

/// Rows for a caller, with the distinct locations that `ids` count in.
#[derive(Default)]
pub(crate) struct Table {
    pub positions: Vec<u64>,
    pub ids: Vec<u32>,
    pub offsets: Vec<i64>,
    pub lengths: Vec<i64>,
    pub inline: Vec<u8>,
    pub locations: IndexSet<Box<str>, foldhash::fast::RandomState>,
    last: Option<(Arc<Source>, u32)>,
}

impl Manifest {
    pub(crate) fn from_columns(shape: &[u64], columns: &Columns, sources: Vec<Arc<Source>>) -> Result<Self> {
        let (cells, inline, mut page) =
            (cell_count(shape)?, Bytes::copy_from_slice(columns.inline), PageBuilder::default());
        let rows = || columns.ids.iter().enumerate().filter(|(_, id)| **id != MISSING);
        page.targets.sources = sources;
        page.reserve(rows().count() as u64)?;
        for (row, &id) in rows() {
            let cell = columns.positions.map_or(row as u64, |positions| positions[row]);
            ensure!(
                cell < cells,
                Format,
                "entry {row} is chunk {cell}, outside the grid of {shape:?} chunks"
            );
            let entry = entry(id, columns.offsets[row], columns.lengths[row], &inline, &mut page.targets)
                .map_err(|error| error.at(format_args!("entry {:?}", grid::coords_at(cell, shape))))?;
            page.push_entry(cell, entry)?;
        }
        Self::from_page(shape, page)
    }

    /// Every chunk that is not missing. With `with_sizes`, references to whole files get those files' sizes.
    pub(crate) fn to_table(&self, with_sizes: bool) -> Result<Table> {
        let mut table = Table::default();
        self.for_each_cell(|cell, reference| {
            table.push(cell, if with_sizes { reference.sized()? } else { reference })
        })?;
        Ok(table)
    }

    /// One row for each of `chunks`.
    pub(crate) fn look_up<'a>(&self, chunks: impl Iterator<Item = &'a [u64]>) -> Result<Table> {
        let (mut table, mut cursor) = (Table::default(), Cursor::default());
        for coords in chunks {
            let cell = grid::position(coords, self.shape())?;
            table.push(cell, cursor.at(self, cell)?)?;
        }
        Ok(table)
    }
}

#[inline]
fn entry(id: u32, offset: i64, length: i64, inline: &Bytes, targets: &mut Targets) -> Result<Entry> {
    let is_whole = (offset, length) == (0, WHOLE_FILE) && id != INLINE;
    ensure!(
        is_whole || (offset >= 0 && length >= 0),
        Format,
        "the offset {offset} and length {length} must be from 0 to 2^63"
    );
    match (!is_whole).then(|| checked_range(offset as u64, length as u64)).transpose()? {
        Some(range) if id == INLINE => {
            let end = range.end;
            ensure!(end <= inline.len() as u64, Format, "the inline bytes end at {end}, beyond their data");
            targets.inline_entry(inline.slice(range.start as usize..end as usize))
        }
        range => {
            ensure!((id as usize) < targets.sources.len(), Format, "there is no location number {id}");
            Ok(targets.virtual_entry(id as usize, range))
        }
    }
}

impl Table {
    fn push(&mut self, position: u64, reference: Reference) -> Result<()> {
        let length = reference.length().map_or(WHOLE_FILE, |length| length as i64);
        let (id, offset, length) = match reference {
            Reference::Missing => (MISSING, 0, 0),
            Reference::Inline(bytes) => {
                limits::reserve(&mut self.inline, bytes.len() as u64)?;
                self.inline.extend_from_slice(&bytes);
                (INLINE, (self.inline.len() - bytes.len()) as u64, length)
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
}
