//! Sorts chunks into their arrays' pages.

use std::collections::BTreeSet;
use std::ops::Range;

use indexmap::IndexMap;

use crate::array::KeyEncoding;
use crate::error::{Result, bail, ensure};
use crate::format::catalog::Listed;
use crate::grid::Coords;
use crate::manifest::{Entry, Page, PageBuilder, Targets, cell_count};

/// Arrays of at most this many chunks share a page until they are used, so that thousands of them open quickly.
const FEW_CHUNKS: u64 = 64;

/// Where an array's references are.
enum Home<P> {
    Own(Box<P>),
    Shared(Range<u64>),
}

pub(super) struct Collector<'a> {
    /// By path. An array of a type that we lack has `None`.
    arrays: IndexMap<&'a [u8], Option<Collecting>, foldhash::fast::RandomState>,
    shared: PageBuilder,
    shared_cells: u64,
}

struct Collecting {
    place: usize,
    keys: KeyEncoding,
    grid_shape: Coords,
    home: Home<PageBuilder>,
    /// Chunks past the end of the first axis.
    surplus: BTreeSet<Coords>,
}

/// The references of every array, by its place in the catalog.
pub(super) struct Collected {
    /// In the order of their places.
    homes: Vec<(usize, Home<Page>)>,
    shared: Page,
}

impl<'a> Collector<'a> {
    pub(super) fn new(listed: Vec<Listed<'a>>) -> Self {
        let mut shared_cells = 0;
        let arrays = listed.into_iter().map(|Listed { place, path, document }| {
            let collecting = document.map(|document| {
                let grid_shape = document.grid.grid_shape();
                let home = match cell_count(&grid_shape) {
                    Ok(cells @ ..=FEW_CHUNKS) => {
                        shared_cells += cells;
                        Home::Shared(shared_cells - cells..shared_cells)
                    }
                    _ => Home::Own(Box::default()),
                };
                Collecting { place, keys: document.keys, grid_shape, home, surplus: BTreeSet::new() }
            });
            (path.as_bytes(), collecting)
        });
        Self { arrays: arrays.collect(), shared: PageBuilder::default(), shared_cells }
    }

    /// The number of the array that `key` lies in, and how much of the key is that array's path and slash.
    pub(super) fn find(&self, key: &[u8]) -> Option<(usize, usize)> {
        let first = usize::from(key.starts_with(b"/"));
        let nested = memchr::memchr_iter(b'/', &key[first..]).find_map(|slash| {
            Some((self.arrays.get_index_of(&key[first..first + slash])?, first + slash + 1))
        });
        nested.or_else(|| self.arrays.get_index_of(b"".as_slice()).map(|root| (root, first)))
    }

    /// Takes a chunk of the array that [`Self::find`] gave.
    #[inline]
    pub(super) fn add(
        &mut self,
        (number, start): (usize, usize),
        key: &[u8],
        entry: Entry,
        targets: &Targets,
    ) -> Result<()> {
        let Some(array) = &mut self.arrays[number] else { return Ok(()) };
        let Some(cell) = array.keys.position(&key[start..], &array.grid_shape) else {
            return array.add_surplus(key, start);
        };
        let (page, first) = match &mut array.home {
            Home::Own(page) => (&mut **page, 0),
            Home::Shared(cells) => (&mut self.shared, cells.start),
        };
        page.push_from(first + cell, entry, targets)
    }

    pub(super) fn finish(self) -> Result<Collected> {
        let shared = self.shared.finish(self.shared_cells)?;
        let mut homes = Vec::with_capacity(self.arrays.len());
        for (path, array) in self.arrays.into_iter().filter_map(|(path, array)| Some((path, array?))) {
            let name = std::fmt::from_fn(|f| write!(f, "array {:?}", String::from_utf8_lossy(path)));
            homes.push((array.place, array.finish(&shared, &name).map_err(|error| error.at(&name))?));
        }
        Ok(Collected { homes, shared })
    }
}

impl Collecting {
    /// Takes a key that is not one of the grid's.
    #[cold]
    fn add_surplus(&mut self, key: &[u8], start: usize) -> Result<()> {
        let (keys, mut unbounded) = (self.keys, self.grid_shape.clone());
        if let [records, _, ..] = unbounded.as_mut_slice() {
            *records = u64::MAX;
        }
        let Some(coords) = keys.parse(&key[start..], &unbounded) else {
            let (key, shape, example) =
                (String::from_utf8_lossy(key), &self.grid_shape, keys.key(&vec![0; unbounded.len()]));
            bail!(
                Format,
                "the key {key:?} does not fit its array, whose grid has {shape:?} chunks and whose keys look like {example:?}"
            );
        };
        self.surplus.insert(coords);
        Ok(())
    }

    /// kerchunk leaves keys past the first axis when files have more records than their coordinate has values.
    /// Whole records after a complete grid cannot stand for anything inside it, so they are only reported.
    fn finish(self, shared: &Page, name: impl std::fmt::Display) -> Result<Home<Page>> {
        let cells = cell_count(&self.grid_shape)?;
        let home = match self.home {
            Home::Own(page) => Home::Own(page.finish(cells)?.into()),
            Home::Shared(cells) => Home::Shared(cells),
        };
        let Some((first, last)) = self.surplus.first().zip(self.surplus.last()) else { return Ok(home) };
        let what = format!("the chunk {first:?} is outside the grid of {:?} chunks", self.grid_shape);
        let whole_records =
            (last[0] + 1 - self.grid_shape[0]).saturating_mul(cell_count(&self.grid_shape[1..])?);
        let mut page = home.page(shared)?;
        ensure!(
            self.surplus.len() as u64 == whole_records && page.iter().count() as u64 == cells,
            Format,
            "{what}"
        );
        page.oddity = Some(format!("{name}: {what}, and is not read"));
        Ok(Home::Own(page.into()))
    }
}

impl Home<Page> {
    fn page(&self, shared: &Page) -> Result<Page> {
        match self {
            Home::Own(page) => Ok(Page::clone(page)),
            Home::Shared(cells) => {
                let mut page = PageBuilder::default();
                cells.clone().try_for_each(|cell| page.push(cell - cells.start, shared.get(cell)))?;
                page.finish(cells.end - cells.start)
            }
        }
    }
}

impl Collected {
    pub(super) fn page(&self, place: usize) -> Result<Page> {
        let found = self.homes.binary_search_by_key(&place, |&(place, _)| place);
        self.homes[found.expect("every array was collected")].1.page(&self.shared)
    }
}
