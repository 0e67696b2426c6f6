//! The references of consecutive cells, at 16 bytes each.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::Reference;
use crate::edges::Edges;
use crate::error::{Result, ensure};
use crate::limits;
use crate::source::Source;

/// A reference in compact form, meaningful only beside its [`Targets`].
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    offset: u64,
    /// Or one of the markers below.
    length: u32,
    source: u32,
}

const MISSING: u32 = u32::MAX;
const WHOLE_FILE: u32 = u32::MAX - 1;
/// `offset` indexes the inline chunks.
const INLINE: u32 = u32::MAX - 2;
/// `offset` indexes the ranges too long for `length`.
const LONG: u32 = u32::MAX - 3;

impl Entry {
    pub(crate) const MISSING: Entry = Entry { offset: 0, length: MISSING, source: 0 };
}

/// What entries point at.
#[derive(Clone, Default)]
pub(crate) struct Targets {
    pub sources: Vec<Arc<Source>>,
    inline: Vec<Bytes>,
    long: Vec<Range<u64>>,
}

impl Targets {
    /// An entry for the `source`th source, which need not have been added yet.
    #[inline]
    pub(crate) fn virtual_entry(&mut self, source: usize, range: Option<Range<u64>>) -> Entry {
        let source = source as u32;
        match range {
            None => Entry { offset: 0, length: WHOLE_FILE, source },
            Some(range) if range.end - range.start < LONG.into() => {
                Entry { offset: range.start, length: (range.end - range.start) as u32, source }
            }
            Some(range) => {
                self.long.push(range);
                Entry { offset: self.long.len() as u64 - 1, length: LONG, source }
            }
        }
    }

    pub(crate) fn inline_entry(&mut self, bytes: Bytes) -> Result<Entry> {
        limits::push(&mut self.inline, bytes)?;
        Ok(Entry { offset: self.inline.len() as u64 - 1, length: INLINE, source: 0 })
    }

    /// Takes back the bytes of `entry`, if it is the inline one that was made last.
    pub(crate) fn take_last_inline(&mut self, entry: Entry) -> Option<Bytes> {
        let is_last = entry.length == INLINE && entry.offset + 1 == self.inline.len() as u64;
        self.inline.pop_if(|_| is_last)
    }

    #[inline]
    pub(crate) fn reference(&self, entry: Entry) -> Reference {
        let range = match entry.length {
            MISSING => return Reference::Missing,
            INLINE => return Reference::Inline(self.inline[entry.offset as usize].clone()),
            WHOLE_FILE => None,
            LONG => Some(self.long[entry.offset as usize].clone()),
            length => Some(entry.offset..entry.offset + u64::from(length)),
        };
        Reference::Virtual { source: self.sources[entry.source as usize].clone(), range }
    }
}

/// The cell of each entry of a sparse page. Each starts an interval, after a first that holds the cells before them.
struct Cells(Edges);

impl Cells {
    fn new(rising: impl Iterator<Item = u64>) -> Result<Self> {
        let mut last = 0;
        Edges::from_lengths(rising.map(|cell| cell - std::mem::replace(&mut last, cell)).chain([1])).map(Self)
    }

    fn get(&self, row: usize) -> u64 {
        self.0.interval(row + 1).start
    }

    #[inline]
    fn row_of(&self, cell: u64) -> Option<usize> {
        let row = (cell < self.0.total()).then(|| self.0.find(cell))?.checked_sub(1)?;
        (self.get(row) == cell).then_some(row)
    }
}

#[derive(Clone)]
pub(crate) struct Page {
    /// Absent when entry `n` is cell `n`.
    cells: Option<Arc<Cells>>,
    entries: Arc<Vec<Entry>>,
    targets: Targets,
    /// Something odd about how the page was stored, which `check` reports.
    pub oddity: Option<String>,
}

impl Page {
    #[inline]
    pub(crate) fn get(&self, cell: u64) -> Reference {
        let row = self.cells.as_ref().map_or(Some(cell as usize), |cells| cells.row_of(cell));
        self.targets.reference(row.and_then(|row| self.entries.get(row).copied()).unwrap_or(Entry::MISSING))
    }

    /// The chunks that are not missing.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, Reference)> {
        let present = self.entries.iter().enumerate().filter(|(_, entry)| entry.length != MISSING);
        present.map(|(row, &entry)| {
            (self.cells.as_ref().map_or(row as u64, |cells| cells.get(row)), self.targets.reference(entry))
        })
    }

    pub(super) fn entry_count(&self) -> u64 {
        self.entries.len() as u64
    }

    /// Its sources, which may include some that no entry uses.
    pub(crate) fn sources(&self) -> &[Arc<Source>] {
        &self.targets.sources
    }

    pub(super) fn with_sources(&self, sources: Vec<Arc<Source>>) -> Self {
        Self { targets: Targets { sources, ..self.targets.clone() }, ..self.clone() }
    }
}

/// Collects references in any order. A later one for a cell replaces an earlier one.
#[derive(Default)]
pub(crate) struct PageBuilder {
    /// Empty for as long as entry `n` is cell `n`.
    cells: Vec<u64>,
    entries: Vec<Entry>,
    pub targets: Targets,
    pub oddity: Option<String>,
    /// The number of each source that came through `number_of`, by address.
    numbers: foldhash::HashMap<usize, usize>,
    last_source: usize,
}

impl PageBuilder {
    pub(crate) fn reserve(&mut self, entries: u64) -> Result<()> {
        limits::reserve(&mut self.entries, entries)
    }

    #[inline]
    pub(crate) fn push(&mut self, cell: u64, reference: Reference) -> Result<()> {
        let entry = match reference {
            Reference::Missing => Entry::MISSING,
            Reference::Inline(bytes) => self.targets.inline_entry(bytes)?,
            Reference::Virtual { source, range } => {
                let number = self.number_of(&source);
                self.targets.virtual_entry(number, range)
            }
        };
        self.push_entry(cell, entry)
    }

    /// Adds an entry made by other `targets`.
    #[inline]
    pub(crate) fn push_from(&mut self, cell: u64, entry: Entry, targets: &Targets) -> Result<()> {
        if entry.length >= LONG {
            return self.push(cell, targets.reference(entry));
        }
        let source = self.number_of(&targets.sources[entry.source as usize]) as u32;
        self.push_entry(cell, Entry { source, ..entry })
    }

    /// The number of `source` among the targets, to which it is added if need be.
    #[inline]
    pub(crate) fn number_of(&mut self, source: &Arc<Source>) -> usize {
        let sources = &mut self.targets.sources;
        if sources.is_empty() {
            // Many arrays have one source, and need no table.
            sources.push(source.clone());
        } else if Arc::ptr_eq(&sources[0], source) {
            return 0;
        } else if !Arc::ptr_eq(&sources[self.last_source], source) {
            self.last_source = *self.numbers.entry(Arc::as_ptr(source) as usize).or_insert(sources.len());
            if self.last_source == sources.len() {
                sources.push(source.clone());
            }
        }
        self.last_source
    }

    /// Adds an entry made by this builder's own `targets`.
    #[inline(always)]
    pub(crate) fn push_entry(&mut self, cell: u64, entry: Entry) -> Result<()> {
        if !self.cells.is_empty() || cell != self.entries.len() as u64 {
            self.list_cell(cell)?;
        }
        limits::push(&mut self.entries, entry)
    }

    fn list_cell(&mut self, cell: u64) -> Result<()> {
        let implied = self.cells.len() as u64..self.entries.len() as u64;
        limits::reserve(&mut self.cells, implied.end - implied.start + 1)?;
        self.cells.extend(implied.chain([cell]));
        Ok(())
    }

    /// A page of `cell_count` cells: a plain table if a third are present, and otherwise a list of those.
    pub(crate) fn finish(self, cell_count: u64) -> Result<Page> {
        let Self { cells, mut entries, targets, oddity, .. } = self;
        ensure!(targets.sources.len() <= u32::MAX as usize, Limit, "a manifest has 2^32 locations or more");
        let mut sparse = None;
        if cell_count / 3 > entries.iter().filter(|entry| entry.length != MISSING).count() as u64 {
            let mut rows = limits::with_capacity(entries.len() as u64)?;
            rows.extend(
                entries
                    .iter()
                    .enumerate()
                    .rev()
                    .map(|(row, &entry)| (cells.get(row).copied().unwrap_or(row as u64), entry)),
            );
            rows.sort_by_key(|&(cell, _)| cell);
            rows.dedup_by_key(|&mut (cell, _)| cell);
            rows.retain(|(_, entry)| entry.length != MISSING);
            sparse = Some(Cells::new(rows.iter().map(|&(cell, _)| cell))?.into());
            entries = rows.iter().map(|&(_, entry)| entry).collect();
        } else if !cells.is_empty() {
            let mut table = limits::with_capacity(cell_count)?;
            table.resize(cell_count as usize, Entry::MISSING);
            cells.iter().zip(entries).for_each(|(&cell, entry)| table[cell as usize] = entry);
            entries = table;
        }
        entries.shrink_to_fit();
        Ok(Page { cells: sparse, entries: entries.into(), targets, oddity })
    }
}
