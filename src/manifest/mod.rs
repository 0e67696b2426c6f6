//! Manifests: where each chunk of a grid is.
//!
//! A manifest is a row of pages over the grid's cells in C order. Pages are shared, so joining along the
//! first axis copies nothing, and they can be loaded on demand, so opening a large index reads almost nothing.

pub(crate) mod columns;
mod ops;
mod page;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use ops::{once_per_source, renaming};
pub(crate) use page::{Entry, Page, PageBuilder, Targets};

use crate::edges::Edges;
use crate::error::{Result, ensure};
use crate::grid::{self, Coords};
use crate::limits;
use crate::process::Memo;
use crate::source::Source;

/// Where one chunk is.
#[derive(Clone, Debug)]
pub enum Reference {
    /// In a file.
    Virtual {
        /// The file.
        source: Arc<Source>,
        /// The chunk's bytes in it; `None` for the whole file.
        range: Option<Range<u64>>,
    },
    /// In the manifest itself.
    Inline(Bytes),
    /// Nowhere: it reads as the fill value.
    Missing,
}

impl Reference {
    /// A reference to `length` bytes at `offset`.
    ///
    /// # Errors
    /// `Format` if the range ends at or beyond 2^63.
    pub fn in_file(source: Arc<Source>, offset: u64, length: u64) -> Result<Self> {
        Ok(Self::Virtual { source, range: Some(checked_range(offset, length)?) })
    }

    /// The stored size, which is unknown for a whole file and for a missing chunk.
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Virtual { range, .. } => range.as_ref().map(|range| range.end - range.start),
            Self::Inline(bytes) => Some(bytes.len() as u64),
            Self::Missing => None,
        }
    }

    /// The same reference with its range spelled out, which for a whole file takes a look at that file.
    pub(crate) fn sized(self) -> Result<Self> {
        let Self::Virtual { source, range: None } = &self else { return Ok(self) };
        let size = source
            .stamp_now()
            .and_then(|stamp| stamp.and_then(|stamp| stamp.size).ok_or_else(crate::source::absent));
        Self::in_file(source.clone(), 0, size.map_err(|error| error.at(source))?)
    }

    /// Where the chunk is, to follow its name in a message.
    pub(crate) fn place(&self) -> String {
        match self {
            Self::Virtual { source, range: Some(range) } => format!(" (bytes {range:?} of {source})"),
            Self::Virtual { source, range: None } => format!(" (all of {source})"),
            Self::Inline(bytes) => format!(" ({} inline bytes)", bytes.len()),
            Self::Missing => " (missing)".into(),
        }
    }
}

#[inline]
pub(crate) fn checked_range(offset: u64, length: u64) -> Result<Range<u64>> {
    let end = offset.saturating_add(length);
    let is_possible = end <= i64::MAX as u64 && length < 1 << 56;
    ensure!(
        is_possible,
        Format,
        "the range of {length} bytes at offset {offset} overflows: no file is that large"
    );
    Ok(offset..end)
}

impl PartialEq for Reference {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Virtual { source, range }, Self::Virtual { source: other_source, range: other_range }) => {
                range == other_range
                    && (Arc::ptr_eq(source, other_source) || source.location() == other_source.location())
            }
            (Self::Inline(ours), Self::Inline(theirs)) => ours == theirs,
            (Self::Missing, Self::Missing) => true,
            _ => false,
        }
    }
}

/// Supplies the pages of a stored manifest.
pub(crate) trait PageLoader: Send + Sync {
    /// The cells of the page that holds `cell`.
    fn span(&self, cell: u64) -> Result<Range<u64>>;
    fn load(&self, span: Range<u64>) -> Result<Page>;
    fn is_remote(&self) -> bool;
}

#[derive(Clone)]
enum Section {
    Page(Arc<Page>),
    Stored(Arc<Stored>),
}

struct Stored {
    loader: Box<dyn PageLoader>,
    /// By first cell.
    pages: Memo<u64, Arc<Page>>,
}

/// For each chunk of a grid, a [`Reference`]. Immutable, and cheap to clone.
#[derive(Clone)]
pub struct Manifest {
    shape: Coords,
    sections: Arc<(Edges, Vec<Section>)>,
}

/// How many chunks of each kind a manifest has, and their bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Counts {
    /// Chunks in files.
    pub virtual_chunks: u64,
    /// Chunks in the manifest.
    pub inline_chunks: u64,
    /// Chunks that read as the fill value.
    pub missing_chunks: u64,
    /// Bytes of the chunks in files, not counting references to whole files.
    pub virtual_bytes: u64,
    /// Bytes of the inline chunks.
    pub inline_bytes: u64,
}

impl Manifest {
    /// A manifest of the listed chunks; the others are missing. A later entry replaces an earlier one.
    ///
    /// ```
    /// use zarrweave::{Manifest, Reference};
    ///
    /// let manifest = Manifest::new(&[2, 3], [([1, 2], Reference::Inline(vec![7].into()))])?;
    /// assert_eq!(manifest.get(&[0, 0])?, Reference::Missing);
    /// assert_eq!(manifest.counts()?.inline_bytes, 1);
    /// # Ok::<(), zarrweave::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Format` for coordinates outside the grid, or a range that no file can have.
    pub fn new<C: AsRef<[u64]>>(
        shape: &[u64],
        entries: impl IntoIterator<Item = (C, Reference)>,
    ) -> Result<Self> {
        let mut page = PageBuilder::default();
        for (coords, reference) in entries {
            let cell = grid::position(coords.as_ref(), shape)
                .map_err(|error| error.with_kind(crate::ErrorKind::Format))?;
            if let Reference::Virtual { range: Some(range), .. } = &reference {
                checked_range(range.start, range.end.wrapping_sub(range.start))?;
            }
            page.push(cell, reference)?;
        }
        Self::from_page(shape, page)
    }

    pub(crate) fn from_page(shape: &[u64], page: PageBuilder) -> Result<Self> {
        Self::from_finished(shape, page.finish(cell_count(shape)?)?)
    }

    pub(crate) fn from_finished(shape: &[u64], page: Page) -> Result<Self> {
        Self::from_sections(shape, [cell_count(shape)?], vec![Section::Page(page.into())])
    }

    pub(crate) fn stored(shape: &[u64], loader: impl PageLoader + 'static) -> Result<Self> {
        let section = Section::Stored(Arc::new(Stored { loader: Box::new(loader), pages: Memo::default() }));
        Self::from_sections(shape, [cell_count(shape)?], vec![section])
    }

    fn from_sections(
        shape: &[u64],
        cells: impl IntoIterator<Item = u64>,
        sections: Vec<Section>,
    ) -> Result<Self> {
        limits::check_rank(shape.len())?;
        Ok(Self { shape: shape.into(), sections: (Edges::from_lengths(cells)?, sections).into() })
    }

    /// The number of chunks along each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The same for clones, and for nothing else while this one lives.
    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.sections) as usize
    }

    pub(crate) fn cells(&self) -> u64 {
        self.sections.0.total()
    }

    /// The page that holds `cell`, and its cells. A page that is loaded now stays in memory if `keep` says so.
    fn page_at(&self, cell: u64, keep: bool) -> Result<(Range<u64>, Arc<Page>)> {
        let (edges, sections) = &*self.sections;
        let number = edges.find(cell);
        let first = edges.interval(number).start;
        let Stored { loader, pages } = match &sections[number] {
            Section::Page(page) => return Ok((edges.interval(number), page.clone())),
            Section::Stored(stored) => &**stored,
        };
        let span = loader.span(cell - first)?;
        let load = || loader.load(span.clone()).map(Arc::new);
        let page = if keep {
            pages.get_or_load(span.start, load)?
        } else {
            pages.get(&span.start).map_or_else(load, Ok)?
        };
        Ok((first + span.start..first + span.end, page))
    }

    pub(crate) fn is_stored_remotely(&self, coords: &[u64]) -> bool {
        let (edges, sections) = &*self.sections;
        let section = grid::position(coords, &self.shape).map(|cell| &sections[edges.find(cell)]);
        matches!(section, Ok(Section::Stored(stored)) if stored.loader.is_remote())
    }

    /// The reference of the chunk at `coords`.
    ///
    /// # Errors
    /// `Index` outside the grid, or a failure to load a stored manifest.
    pub fn get(&self, coords: &[u64]) -> Result<Reference> {
        Cursor::default().get(self, coords)
    }

    /// Calls `visit` with each page and its first cell, in order.
    pub(crate) fn for_each_page(&self, mut visit: impl FnMut(u64, &Page) -> Result<()>) -> Result<()> {
        let mut cell = 0;
        while cell < self.cells() {
            let (span, page) = self.page_at(cell, false)?;
            visit(span.start, &page)?;
            cell = span.end;
        }
        Ok(())
    }

    /// Calls `visit` with the C-order position and reference of each chunk that is not missing.
    pub(crate) fn for_each_cell(&self, mut visit: impl FnMut(u64, Reference) -> Result<()>) -> Result<()> {
        self.for_each_page(|first, page| {
            page.iter().try_for_each(|(cell, reference)| visit(first + cell, reference))
        })
    }

    /// Calls `visit` with each chunk that is not missing, in C order.
    ///
    /// # Errors
    /// The first from `visit`, or a failure to load a stored manifest.
    pub fn for_each(&self, mut visit: impl FnMut(&[u64], Reference) -> Result<()>) -> Result<()> {
        self.for_each_cell(|cell, reference| visit(&grid::coords_at(cell, &self.shape), reference))
    }

    /// Counts the chunks and their bytes.
    ///
    /// # Errors
    /// A failure to load a stored manifest.
    pub fn counts(&self) -> Result<Counts> {
        let mut counts = Counts { missing_chunks: self.cells(), ..Counts::default() };
        self.for_each_cell(|_, reference| {
            let (chunks, bytes) = match reference {
                Reference::Inline(_) => (&mut counts.inline_chunks, &mut counts.inline_bytes),
                _ => (&mut counts.virtual_chunks, &mut counts.virtual_bytes),
            };
            (*chunks, *bytes) = (*chunks + 1, bytes.saturating_add(reference.length().unwrap_or(0)));
            counts.missing_chunks -= 1;
            Ok(())
        })?;
        Ok(counts)
    }
}

pub(crate) fn cell_count(shape: &[u64]) -> Result<u64> {
    limits::product(shape.iter().copied())
}

/// Looks up chunks of one manifest, remembering the last page.
#[derive(Default)]
pub(crate) struct Cursor(Option<(Range<u64>, Arc<Page>)>);

impl Cursor {
    #[inline]
    pub(crate) fn get(&mut self, manifest: &Manifest, coords: &[u64]) -> Result<Reference> {
        self.at(manifest, grid::position(coords, &manifest.shape)?)
    }

    #[inline]
    pub(crate) fn at(&mut self, manifest: &Manifest, cell: u64) -> Result<Reference> {
        let (span, page) = match &mut self.0 {
            Some(last) if last.0.contains(&cell) => &*last,
            other => other.insert(manifest.page_at(cell, true)?),
        };
        Ok(page.get(cell - span.start))
    }
}

impl std::fmt::Debug for Manifest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Manifest").field("shape", &self.shape).finish_non_exhaustive()
    }
}
