//! Writes an index, children before parents, so that every pointer is known when it is needed.

use std::io::{Cursor, Seek, Write};
use std::sync::Arc;

use indexmap::IndexSet;

use super::PARTS_PER_BLOCK;
use super::block::BlockWriter;
use super::pages::{self, Describe};
use crate::array::{Array, Chunks, Layout, Node};
use crate::error::{Result, error};
use crate::format::describe::describe_meta;
use crate::format::locations::Locations;
use crate::json::{Json, Object, object};
use crate::manifest::Manifest;
use crate::select::{Factor, Picks};
use crate::source::{Access, Source};

pub(crate) fn write(node: &Node, locations: &mut Locations, out: &mut (impl Write + Seek)) -> Result<()> {
    let mut describe = |source: &Arc<Source>| Ok(describe_source(source, &locations.written(source)?));
    let mut writer = Writer::new(BlockWriter::new(out)?, &mut describe, false);
    let root = writer.node(node)?;
    let root = writer.blocks.document(&root)?;
    writer.blocks.finish(root)
}

fn describe_source(source: &Source, location: &str) -> Json {
    let mut description = object! { "location" => location };
    if let Some(stamp) = source.stamp() {
        description.set("stamp", stamp.to_json());
    }
    description
}

impl Node {
    /// The node in the form of an index, with each location's permission, for another process of the same user.
    /// The same node always gives the same bytes. Credentials given to `allow` are included only if asked for.
    ///
    /// # Errors
    /// A failure to load part of a stored index or to list a Zarr folder.
    pub fn to_bytes(&self, with_credentials: bool) -> Result<Vec<u8>> {
        let (mut accesses, mut numbers) =
            (IndexSet::<String>::new(), foldhash::HashMap::<usize, (Arc<Access>, usize)>::default());
        let mut describe = |source: &Arc<Source>| {
            let (access, mut description) = (source.access(), describe_source(source, source.location()));
            let address = Arc::as_ptr(access) as usize;
            if let std::collections::hash_map::Entry::Vacant(slot) = numbers.entry(address) {
                let text = if with_credentials {
                    serde_json::to_string(&**access)
                } else {
                    serde_json::to_string(&access.without_credentials())
                };
                slot.insert((
                    access.clone(),
                    accesses.insert_full(text.map_err(|cause| error!(Write, "{cause}"))?).0,
                ));
            }
            description.set("access", numbers[&address].1);
            Ok(description)
        };
        let mut out = Cursor::new(Vec::new());
        let mut writer = Writer::new(BlockWriter::new(&mut out)?, &mut describe, true);
        let (node, mut blocks) = (writer.node(self)?, writer.blocks);
        let root = blocks
            .document(&object! { "node" => node, "accesses" => accesses.into_iter().collect::<Json>() })?;
        blocks.finish(root)?;
        Ok(out.into_inner())
    }
}

struct Writer<'a, 'b> {
    blocks: BlockWriter<'a>,
    describe: &'b mut Describe<'b>,
    /// A manifest that several arrays share is written once.
    manifests: foldhash::HashMap<usize, (Manifest, Json)>,
    /// And so is the array that several views are cut from.
    bases: foldhash::HashMap<usize, (Array, Json)>,
    /// Whether each node keeps its file's name and its bound on threads, which only this user's processes need.
    with_labels: bool,
}

impl<'a, 'b> Writer<'a, 'b> {
    fn new(blocks: BlockWriter<'a>, describe: &'b mut Describe<'b>, with_labels: bool) -> Self {
        Self { blocks, describe, manifests: Default::default(), bases: Default::default(), with_labels }
    }

    fn node(&mut self, node: &Node) -> Result<Json> {
        let group = match node {
            Node::Array(array) => return self.array(array),
            Node::Group(group) => group,
        };
        let mut members = Object::default();
        for (name, member) in group.members()? {
            let document = self.node(&member)?;
            members.insert(name, self.blocks.document(&document)?.to_json());
        }
        let mut document = object! { "members" => members };
        group.attrs().add_to(&mut document);
        Ok(self.labelled(document, group.label()))
    }

    fn labelled(&self, mut document: Json, label: &crate::array::Label) -> Json {
        if self.with_labels {
            document.set("file", label.origin.file.as_deref());
            document.set("threads", label.origin.threads);
        }
        document
    }

    fn array(&mut self, array: &Array) -> Result<Json> {
        let mut document = self.labelled(describe_meta(array), array.label());
        match array.layout() {
            Layout::Chunked(chunked) => {
                document.set("chunk_grid", chunked.grid.to_json()?);
                document.set("codecs", chunked.chain.to_v3(array.dtype()));
                match &chunked.chunks {
                    Chunks::Manifest(manifest) => document.set("manifest", self.manifest(manifest)?),
                    Chunks::Folder(folder) => {
                        let separator = object! { "separator" => folder.keys.separator.to_string() };
                        let name = if folder.keys.prefixed { "default" } else { "v2" };
                        document.set(
                            "chunk_key_encoding",
                            object! { "name" => name, "configuration" => separator },
                        );
                        let source = (self.describe)(&folder.source)?;
                        document.set(
                            "folder",
                            object! { "source" => source, "zarr_format" => if folder.is_v3 { 3 } else { 2 } },
                        );
                    }
                }
            }
            Layout::View { base, selection } => {
                let base = self.base(base)?;
                let axes =
                    selection.factors.iter().filter(|factor| factor.dims > 0 || !factor.axes().is_empty());
                document.set(
                    "view",
                    object! { "base" => base, "axes" => axes.map(describe_factor).collect::<Json>() },
                );
            }
            Layout::Concat(concat) => {
                let mut blocks = Vec::new();
                for parts in concat.parts()?.chunks(PARTS_PER_BLOCK) {
                    let parts = parts.iter().map(|part| self.array(part)).collect::<Result<Json>>()?;
                    blocks.push(self.blocks.document(&parts)?.to_json());
                }
                let lengths: Json = concat.index.lengths().collect();
                let description = object! {
                    "axis" => concat.index.axis(),
                    "depth" => concat.depth,
                    "lengths" => lengths,
                    "parts" => blocks,
                };
                document.set("concat", description);
            }
        }
        Ok(document)
    }

    fn base(&mut self, array: &Array) -> Result<Json> {
        if let Some((_, pointer)) = self.bases.get(&array.address()) {
            return Ok(pointer.clone());
        }
        let document = self.array(array)?;
        let pointer = self.blocks.document(&document)?.to_json();
        self.bases.insert(array.address(), (array.clone(), pointer.clone()));
        Ok(pointer)
    }

    fn manifest(&mut self, manifest: &Manifest) -> Result<Json> {
        if let Some((_, description)) = self.manifests.get(&manifest.address()) {
            return Ok(description.clone());
        }
        let description = pages::write(manifest, &mut self.blocks, self.describe)?;
        self.manifests.insert(manifest.address(), (manifest.clone(), description.clone()));
        Ok(description)
    }
}

fn describe_factor(factor: &Factor) -> Json {
    match (factor.axes().first(), &factor.picks) {
        (None, _) => object! { "repeat" => factor.count() },
        (Some(&axis), _) if factor.dims == 0 => object! { "axis" => axis, "index" => factor.index_at(0) },
        (Some(&axis), Picks::Points(points)) => object! { "axis" => axis, "indices" => points.coords() },
        (Some(&axis), Picks::Span(span)) => {
            let start = if span.count == 0 { 0 } else { span.index_at(0) };
            let step = if span.backwards { -(span.step as i64) } else { span.step as i64 };
            object! { "axis" => axis, "start" => start, "step" => step, "count" => span.count }
        }
    }
}
