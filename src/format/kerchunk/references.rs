//! Holds references until their arrays are known, since chunks may come before their metadata.

use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};

use super::template::Templates;
use crate::array::{Chunks, KeyEncoding, Label, Node};
use crate::error::{Result, bail, ensure, error};
use crate::format::ArrayDocument;
use crate::format::catalog::{Catalog, METADATA_FILES};
use crate::grid::{self, Coords};
use crate::json::Json;
use crate::limits;
use crate::manifest::{Entry, Manifest, Page, PageBuilder, Reference, Targets, cell_count};
use crate::source::{self, Access};

const LONGEST_KEY: usize = u16::MAX as usize;

#[derive(Default)]
pub(super) struct References {
    pub targets: Targets,
    /// As written, before templates are applied.
    locations: IndexSet<Box<[u8]>, foldhash::fast::RandomState>,
    last_location: usize,
    catalog: Catalog,
    /// Metadata that lies in files, which can be fetched only when the locations are known.
    metadata: Vec<(String, Entry)>,
    /// Each chunk key as the length that it shares with the one before, the length of the rest, and the rest.
    keys: Vec<u8>,
    last_key: Vec<u8>,
    entries: Vec<Entry>,
}

/// An array that is collecting its chunks.
struct Collecting {
    keys: KeyEncoding,
    grid_shape: Coords,
    page: PageBuilder,
    /// Chunks past the end of the first axis.
    surplus: std::collections::BTreeSet<Coords>,
}

impl Collecting {
    fn new(document: Arc<ArrayDocument>) -> Self {
        let (page, surplus) = Default::default();
        Self { keys: document.keys, grid_shape: document.grid.grid_shape(), page, surplus }
    }

    /// kerchunk leaves keys past the first axis when files have more records than their coordinate has values.
    /// Whole records after a complete grid cannot stand for anything inside it, so they are only reported.
    fn into_page(mut self, path: &str) -> Result<Page> {
        let cells = cell_count(&self.grid_shape)?;
        let Some((first, last)) = self.surplus.first().zip(self.surplus.last()) else {
            return self.page.finish(cells);
        };
        let what = format!("the chunk {first:?} is outside the grid of {:?} chunks", self.grid_shape);
        let whole_records =
            (last[0] + 1 - self.grid_shape[0]).saturating_mul(cell_count(&self.grid_shape[1..])?);
        self.page.oddity = Some(format!("array {path:?}: {what}, and is not read"));
        let page = self.page.finish(cells)?;
        ensure!(
            self.surplus.len() as u64 == whole_records && page.iter().count() as u64 == cells,
            Format,
            "{what}"
        );
        Ok(page)
    }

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
}

impl References {
    /// The number of `location` among the distinct ones.
    #[inline]
    pub(super) fn location(&mut self, location: &[u8]) -> Result<usize> {
        if self.locations.get_index(self.last_location).is_none_or(|last| **last != *location) {
            ensure!(location.len() <= LONGEST_KEY, Limit, "a location is longer than {LONGEST_KEY} bytes");
            self.locations
                .try_reserve(1)
                .map_err(|_| error!(Limit, "cannot allocate memory for more locations"))?;
            self.last_location = self
                .locations
                .get_index_of(location)
                .unwrap_or_else(|| self.locations.insert_full(location.into()).0);
        }
        Ok(self.last_location)
    }

    pub(super) fn reserve(&mut self, entries: u64) -> Result<()> {
        limits::reserve(&mut self.entries, entries)
    }

    #[inline]
    pub(super) fn push(&mut self, key: &[u8], entry: Entry) -> Result<()> {
        ensure!(key.len() <= LONGEST_KEY, Limit, "a key is longer than {LONGEST_KEY} bytes");
        if !key.last().is_some_and(u8::is_ascii_digit) {
            let key = str::from_utf8(key)
                .map_err(|_| error!(Format, "the key \"{}\" is not UTF-8", key.escape_ascii()))?;
            match key.rsplit('/').next().unwrap_or(key) {
                ".zmetadata" => return Ok(()),
                file if METADATA_FILES.contains(&file) => {
                    return match self.targets.take_last_inline(entry) {
                        Some(bytes) => add_document(&mut self.catalog, key, Reference::Inline(bytes)),
                        None => limits::push(&mut self.metadata, (key.into(), entry)),
                    };
                }
                _ => {}
            }
        }
        let shared = key.iter().zip(&self.last_key).take_while(|(a, b)| a == b).count();
        let rest = &key[shared..];
        limits::reserve(&mut self.keys, 4 + rest.len() as u64)?;
        self.keys.extend_from_slice(bytemuck::bytes_of(&[shared as u16, rest.len() as u16]));
        self.keys.extend_from_slice(rest);
        self.last_key.truncate(shared);
        self.last_key.extend_from_slice(rest);
        limits::push(&mut self.entries, entry)
    }

    pub(super) fn into_node(
        mut self,
        templates: Option<&Templates>,
        access: &Arc<Access>,
        label: Label,
    ) -> Result<Node> {
        for location in std::mem::take(&mut self.locations) {
            let text = str::from_utf8(&location)
                .map_err(|_| error!(Format, "the location \"{}\" is not UTF-8", location.escape_ascii()))?;
            let rendered = templates.map(|templates| templates.render_location(text)).transpose()?;
            let text = rendered.as_deref().unwrap_or(text);
            ensure!(!text.is_empty(), Format, "a reference has an empty location");
            self.targets.sources.push(access.source(text, None));
        }
        let mut catalog = std::mem::take(&mut self.catalog);
        for (key, entry) in &self.metadata {
            add_document(&mut catalog, key, self.targets.reference(*entry))?;
        }
        let arrays = catalog.arrays()?.into_iter();
        let mut arrays =
            arrays.map(|(path, document)| (path.as_bytes(), document.map(Collecting::new))).collect();
        self.distribute(&mut arrays)?;
        drop(self);

        let mut pages = foldhash::HashMap::with_capacity_and_hasher(arrays.len(), Default::default());
        for (path, array) in arrays.into_iter().filter_map(|(path, array)| Some((path, array?))) {
            let path = String::from_utf8_lossy(path).into_owned();
            let page = array.into_page(&path).map_err(|error| error.at(format_args!("array {path:?}")))?;
            pages.insert(path, page);
        }
        catalog.open(&label, move |path, document| {
            Manifest::from_finished(&document.grid.grid_shape(), pages[path].clone()).map(Chunks::Manifest)
        })
    }

    /// Gives each chunk to its array. A key that fits none is an error, since dropping it would read as fill.
    fn distribute(
        &self,
        arrays: &mut IndexMap<&[u8], Option<Collecting>, foldhash::fast::RandomState>,
    ) -> Result<()> {
        let (mut coded, mut key) = (self.keys.as_slice(), Vec::new());
        // The array of the last key, and how much of that key was its path and slash.
        let mut last: Option<(usize, usize)> = None;
        for &entry in &self.entries {
            let [shared, len] = bytemuck::pod_read_unaligned::<[u16; 2]>(&coded[..4]).map(usize::from);
            key.truncate(shared);
            key.extend_from_slice(&coded[4..4 + len]);
            coded = &coded[4 + len..];
            last = last.filter(|&(_, start)| shared >= start).or_else(|| {
                let first = usize::from(key.starts_with(b"/"));
                let nested = memchr::memchr_iter(b'/', &key[first..]).find_map(|slash| {
                    Some((arrays.get_index_of(&key[first..first + slash])?, first + slash + 1))
                });
                nested.or(arrays.get_index_of(b"".as_slice()).map(|root| (root, first)))
            });
            let shown = || String::from_utf8_lossy(&key);
            let Some((number, start)) = last else {
                let name = key.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let is_chunk = name.iter().all(|byte| b"0123456789.c".contains(byte));
                ensure!(
                    !is_chunk,
                    Format,
                    "the chunk key {:?} belongs to no array: its metadata is missing",
                    shown()
                );
                continue;
            };
            let Some(array) = &mut arrays[number] else { continue };
            match array.keys.parse(&key[start..], &array.grid_shape) {
                Some(coords) => {
                    array.page.push_from(grid::position(&coords, &array.grid_shape)?, entry, &self.targets)?
                }
                None => array.add_surplus(&key, start)?,
            }
        }
        Ok(())
    }
}

fn add_document(catalog: &mut Catalog, key: &str, reference: Reference) -> Result<()> {
    catalog.insert(key, document(reference).map_err(|error| error.at(key))?)
}

fn document(reference: Reference) -> Result<Json> {
    let bytes = match reference {
        Reference::Inline(bytes) => bytes,
        Reference::Virtual { source, range: None } => {
            source.fetch_document()?.ok_or_else(|| source::absent().at(&source))?.bytes
        }
        Reference::Virtual { source, range: Some(range) } => {
            ensure!(
                range.end - range.start <= limits::DOCUMENT_BYTES,
                Limit,
                "the metadata is longer than 1 GiB"
            );
            source.read(range).map_err(|error| error.at(&source))?
        }
        Reference::Missing => Default::default(),
    };
    String::from_utf8(bytes.into()).map(Json::Text).map_err(|_| error!(Format, "the metadata is not UTF-8"))
}
