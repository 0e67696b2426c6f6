//! A manifest in an index: pages of references in columns, under a shallow tree of directories.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::block::{BlockWriter, Pointer, Storage, damaged};
use super::read::Index;
use crate::error::Result;
use crate::json::{Json, object};
use crate::manifest::{Manifest, Page, PageBuilder, PageLoader, Reference, cell_count, checked_range};
use crate::process::Memo;
use crate::source::Source;

/// Small enough to decode in some microseconds, and large enough to compress.
const REFERENCES_PER_PAGE: usize = 2048;
const INLINE_BYTES_PER_PAGE: usize = 1 << 20;
const ENTRIES_PER_DIRECTORY: usize = 512;
/// A first cell and a pointer.
const ENTRY_BYTES: usize = 8 + Pointer::BYTES;
const MOST_LEVELS: u64 = 8;

fn put(column: &mut Vec<u8>, mut number: u64) {
    while number >= 0x80 {
        column.push(number as u8 | 0x80);
        number >>= 7;
    }
    column.push(number as u8);
}

#[inline]
fn take(column: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *column.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}

/// A page being written. Each number is stored as its distance from what is likeliest, so most are zero.
#[derive(Default)]
struct Columns {
    first_cell: u64,
    count: usize,
    /// By address, in order of first use.
    sources: indexmap::IndexMap<usize, Arc<Source>, foldhash::fast::RandomState>,
    skips: Vec<u8>,
    kinds: Vec<u8>,
    offsets: Vec<u8>,
    lengths: Vec<u8>,
    inline: Vec<u8>,
    next_cell: u64,
    next_offset: u64,
}

impl Columns {
    fn push(&mut self, cell: u64, reference: Reference) {
        put(&mut self.skips, cell - self.next_cell);
        (self.next_cell, self.count) = (cell + 1, self.count + 1);
        if let Some(length) = reference.length() {
            put(&mut self.lengths, length);
        }
        match reference {
            Reference::Virtual { source, range } => {
                let number = self.sources.insert_full(Arc::as_ptr(&source) as usize, source).0 as u64;
                put(&mut self.kinds, 2 * number + if range.is_some() { 1 } else { 2 });
                if let Some(range) = range {
                    let distance = range.start.wrapping_sub(self.next_offset) as i64;
                    put(&mut self.offsets, (distance << 1 ^ distance >> 63) as u64);
                    self.next_offset = range.end;
                }
            }
            Reference::Inline(bytes) => {
                put(&mut self.kinds, 0);
                self.inline.extend_from_slice(&bytes);
            }
            Reference::Missing => unreachable!("missing chunks are not visited"),
        }
    }

    fn write(self, blocks: &mut BlockWriter, describe: &mut Describe) -> Result<(u64, Pointer)> {
        let sources = self.sources.values().map(describe).collect::<Result<Json>>()?.to_string().into_bytes();
        let mut page = Vec::new();
        for section in [sources, self.skips, self.kinds, self.offsets, self.lengths, self.inline] {
            put(&mut page, section.len() as u64);
            page.extend(section);
        }
        Ok((self.first_cell, blocks.block(&page)?))
    }
}

pub(super) type Describe<'a> = dyn FnMut(&Arc<Source>) -> Result<Json> + 'a;

/// Writes the manifest's blocks, and gives the description that leads to them.
pub(super) fn write(manifest: &Manifest, blocks: &mut BlockWriter, describe: &mut Describe) -> Result<Json> {
    let (mut entries, mut page) = (Vec::new(), Columns::default());
    manifest.for_each_cell(|cell, reference| {
        if page.count == REFERENCES_PER_PAGE || page.inline.len() >= INLINE_BYTES_PER_PAGE {
            let full = std::mem::replace(
                &mut page,
                Columns { first_cell: cell, next_cell: cell, ..Columns::default() },
            );
            entries.push(full.write(blocks, describe)?);
        }
        page.push(cell, reference);
        Ok(())
    })?;
    entries.push(page.write(blocks, describe)?);
    let mut levels = 0;
    while entries.len() > 1 {
        let directories = entries.chunks(ENTRIES_PER_DIRECTORY).map(|entries| {
            let bytes: Vec<u8> = entries
                .iter()
                .flat_map(|(cell, pointer)| cell.to_le_bytes().into_iter().chain(pointer.to_bytes()))
                .collect();
            Ok((entries[0].0, blocks.block(&bytes)?))
        });
        (entries, levels) = (directories.collect::<Result<_>>()?, levels + 1);
    }
    Ok(object! { "levels" => levels, "root" => entries[0].1.to_json() })
}

pub(super) fn open(index: &Arc<Index>, description: &Json, shape: &[u64]) -> Result<Manifest> {
    let levels = Some(description.count("levels")?)
        .filter(|&levels| levels <= MOST_LEVELS)
        .ok_or_else(|| damaged("a manifest is too deep"))?;
    let root = Pointer::from_json(description.get("root"))?;
    Manifest::stored(
        shape,
        Pages { index: index.clone(), root, levels, cells: cell_count(shape)?, directories: Memo::default() },
    )
}

struct Pages {
    index: Arc<Index>,
    root: Pointer,
    levels: u64,
    cells: u64,
    directories: Memo<Pointer, Bytes>,
}

impl Pages {
    fn find(&self, cell: u64) -> Result<(Range<u64>, Pointer)> {
        let (mut span, mut pointer) = (0..self.cells, self.root);
        let first_cell = |entry: &[u8; ENTRY_BYTES]| bytemuck::pod_read_unaligned::<u64>(&entry[..8]);
        for _ in 0..self.levels {
            let directory = self.directories.get_or_load(pointer, || {
                let block = self.index.storage.block(pointer)?;
                let cells = || block.as_chunks().0.iter().map(first_cell);
                let is_valid = cells().next() == Some(span.start)
                    && cells().is_sorted_by(|a, b| a < b)
                    && cells().all(|cell| cell < span.end);
                if is_valid { Ok(block) } else { Err(damaged("a directory is out of order")) }
            })?;
            let entries = directory.as_chunks::<ENTRY_BYTES>().0;
            let (before, after) =
                entries.split_at(entries.partition_point(|entry| first_cell(entry) <= cell));
            let entry = before.last().ok_or_else(|| damaged("a directory is out of place"))?;
            (span, pointer) = (
                first_cell(entry).max(span.start)..after.first().map_or(span.end, first_cell).min(span.end),
                Pointer::from_bytes(&entry[8..]),
            );
        }
        Ok((span, pointer))
    }

    fn decode(&self, block: &Bytes, cells: u64) -> Result<Page> {
        let invalid = || damaged("a page of references is invalid");
        let mut rest = &block[..];
        let sections = [(); 6].map(|()| take(&mut rest).and_then(|len| rest.split_off(..len as usize)));
        let [
            Some(sources),
            Some(mut skips),
            Some(mut kinds),
            Some(mut offsets),
            Some(mut lengths),
            Some(mut inline),
        ] = sections
        else {
            return Err(invalid());
        };
        let mut page = PageBuilder::default();
        page.targets.sources = Json::parse(sources)?
            .as_list()
            .ok_or_else(invalid)?
            .iter()
            .map(|source| self.index.source(source))
            .collect::<Result<_>>()?;
        page.reserve(skips.len() as u64)?;
        let (mut next_cell, mut next_offset) = (0u64, 0u64);
        while !skips.is_empty() {
            let cell = take(&mut skips)
                .and_then(|skip| next_cell.checked_add(skip))
                .filter(|&cell| cell < cells)
                .ok_or_else(invalid)?;
            let kind = take(&mut kinds)
                .filter(|&kind| kind <= 2 * page.targets.sources.len() as u64)
                .ok_or_else(invalid)? as usize;
            let entry = if kind == 0 {
                let bytes = take(&mut lengths)
                    .and_then(|len| inline.split_off(..len as usize))
                    .ok_or_else(invalid)?;
                page.targets.inline_entry(block.slice_ref(bytes))?
            } else if kind % 2 == 1 {
                let (distance, length) = take(&mut offsets).zip(take(&mut lengths)).ok_or_else(invalid)?;
                let range = checked_range(
                    next_offset.wrapping_add(distance >> 1 ^ (distance & 1).wrapping_neg()),
                    length,
                )?;
                next_offset = range.end;
                page.targets.virtual_entry(kind / 2, Some(range))
            } else {
                page.targets.virtual_entry(kind / 2 - 1, None)
            };
            page.push_entry(cell, entry)?;
            next_cell = cell + 1;
        }
        page.finish(cells)
    }
}

impl PageLoader for Pages {
    fn is_remote(&self) -> bool {
        matches!(self.index.storage, Storage::Remote(..))
    }

    fn span(&self, cell: u64) -> Result<Range<u64>> {
        self.index.blame(self.find(cell).map(|(span, _)| span))
    }

    fn load(&self, span: Range<u64>) -> Result<Page> {
        let load = || {
            let page = self.index.claim(self.find(span.start)?.1, (self.root.offset, 0), span.start)?;
            self.decode(&self.index.storage.block(page)?, span.end - span.start)
        };
        self.index.blame(load())
    }
}
