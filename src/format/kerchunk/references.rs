//! Holds references until their arrays are known, since chunks may come before their metadata.

use std::sync::Arc;

use indexmap::IndexSet;

use super::collect::Collector;
use super::template::Templates;
use crate::array::{Chunks, Label, Node};
use crate::error::{Result, ensure, error};
use crate::format::catalog::{Catalog, METADATA_FILES};
use crate::json::Json;
use crate::limits;
use crate::manifest::{Entry, Manifest, Reference, Targets};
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
        let mut collector = Collector::new(catalog.arrays()?);
        self.distribute(&mut collector)?;
        drop(self);
        let collected = collector.finish()?;
        catalog.open(&label, move |place, _, document| {
            Manifest::from_finished(&document.grid.grid_shape(), collected.page(place)?).map(Chunks::Manifest)
        })
    }

    /// Gives each chunk to its array. A key that fits none is an error, since dropping it would read as fill.
    fn distribute(&self, collector: &mut Collector) -> Result<()> {
        let (mut coded, mut key) = (self.keys.as_slice(), Vec::new());
        let mut last: Option<(usize, usize)> = None;
        for &entry in &self.entries {
            let [shared, len] = bytemuck::pod_read_unaligned::<[u16; 2]>(&coded[..4]).map(usize::from);
            key.truncate(shared);
            key.extend_from_slice(&coded[4..4 + len]);
            coded = &coded[4 + len..];
            last = last.filter(|&(_, start)| shared >= start).or_else(|| collector.find(&key));
            if let Some(array) = last {
                collector.add(array, &key, entry, &self.targets)?;
            } else {
                let name = key.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
                let (is_chunk, key) =
                    (name.iter().all(|byte| b"0123456789.c".contains(byte)), String::from_utf8_lossy(&key));
                ensure!(
                    !is_chunk,
                    Format,
                    "the chunk key {key:?} belongs to no array: its metadata is missing"
                );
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
