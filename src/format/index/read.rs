//! Opens an index. Members, parts and references each load when first used, and are checked then.

use std::sync::{Arc, Mutex};

use super::block::{Pointer, Storage, damaged};
use super::{PARTS_PER_BLOCK, pages};
use crate::array::{
    Array, Chunks, Concat, ConcatIndex, Folder, Group, Label, Layout, Members, Node, Origin, WeakArray,
};
use crate::error::{Result, ensure};
use crate::format::document::parse_v3_meta;
use crate::format::{ArrayDocument, as_format};
use crate::json::{Json, Object};
use crate::limits;
use crate::meta::Attrs;
use crate::process::{Memo, PerProcess};
use crate::select::{Factor, Factors, Points, Selection};
use crate::source::{Access, Source, Stamp};

pub(super) struct Index {
    pub storage: Storage,
    permission: Permission,
    origin: Arc<Origin>,
    sources: Memo<String, Arc<Source>>,
    /// The arrays that views are cut from, which stay shared as they were when saved.
    bases: PerProcess<Mutex<foldhash::HashMap<Pointer, WeakArray>>>,
    /// By a block's offset, where it was first pointed to from, and by which of the pointers there.
    owners: Memo<u64, (Place, u64)>,
}

/// A description: the offset of its block, and its number in that block.
pub(super) type Place = (u64, usize);

enum Permission {
    /// A file is untrusted, and every location in it gets the permission of its folder.
    OfFolder(Arc<Access>),
    /// Bytes from `to_bytes` say which permission each location had.
    Recorded(Vec<Arc<Access>>),
}

pub(crate) fn open(storage: Storage, access: Arc<Access>, label: Label) -> Result<Node> {
    let root = storage.root()?;
    let document = storage.document(root)?;
    let index = Index::new(storage, Permission::OfFolder(access), label.origin.clone());
    index.node(&document, root, label, 0).map_err(as_format)
}

impl Node {
    /// The inverse of [`Node::to_bytes`]. The bytes grant permissions, so they must come from a trusted process.
    ///
    /// # Errors
    /// `Format` if they are damaged.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self> {
        let storage = Storage::Memory(bytes.into());
        let root = storage.root()?;
        let document = storage.document(root)?;
        let accesses = document
            .list("accesses")?
            .iter()
            .map(|access| serde_json::from_str::<Access>(access.as_str()?).ok().map(Arc::new));
        let permission = Permission::Recorded(
            accesses.collect::<Option<_>>().ok_or_else(|| damaged("a permission is invalid"))?,
        );
        let (index, node) = (Index::new(storage, permission, Arc::default()), document.get("node"));
        index.node(node, root, Label::from_document(node), 0).map_err(as_format)
    }
}

impl Index {
    fn new(storage: Storage, permission: Permission, origin: Arc<Origin>) -> Arc<Self> {
        let (sources, bases, owners) = Default::default();
        Self { storage, permission, origin, sources, bases, owners }.into()
    }

    /// Refuses a second way to a block, by which a tiny file could describe a tree too large ever to walk.
    pub(super) fn claim(&self, block: Pointer, place: Place, number: u64) -> Result<Pointer> {
        if self.owners.get_or_load(block.offset, || Ok((place, number)))? == (place, number) {
            Ok(block)
        } else {
            Err(damaged(format_args!("the block at byte {} is used twice", block.offset)))
        }
    }

    /// Names the index in the error of something that was loaded late.
    pub(super) fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(as_format).map_err(|error| match &self.origin.file {
            Some(file) => error.at(file),
            None => error,
        })
    }

    pub(super) fn source(&self, description: &Json) -> Result<Arc<Source>> {
        self.sources.get_or_load(description.to_string(), || {
            let (location, stamp) =
                (description.text("location")?, Stamp::from_json(description.get("stamp")));
            match &self.permission {
                Permission::OfFolder(access) => Ok(access.source(location, stamp)),
                Permission::Recorded(accesses) => {
                    let access = accesses
                        .get(description.count("access")? as usize)
                        .ok_or_else(|| damaged("a permission is missing"))?;
                    Ok(Source::new(location.into(), stamp, access.clone()))
                }
            }
        })
    }

    fn label(&self, document: &Json, name: Arc<str>) -> Label {
        match self.permission {
            Permission::OfFolder(_) => Label { name, origin: self.origin.clone() },
            Permission::Recorded(_) => Label { name, ..Label::from_document(document) },
        }
    }

    fn node(self: &Arc<Self>, document: &Json, block: Pointer, label: Label, depth: usize) -> Result<Node> {
        limits::check_nesting(depth)?;
        let Some(members) = document.get("members").as_object() else {
            return self.array(document, (block.offset, 0), label, 0).map(Node::Array);
        };
        let members = StoredMembers {
            index: self.clone(),
            block,
            pointers: members.clone(),
            label: label.clone(),
            depth,
        };
        Ok(Group::lazy(members, Attrs::from_document(document)?, label).into())
    }

    /// An array inside another. It is no member of what was opened, so it has no identity there.
    fn inner_array(self: &Arc<Self>, document: &Json, place: Place, depth: usize) -> Result<Array> {
        let label = self.label(document, document.get("name").as_str().unwrap_or("").into());
        self.array(document, place, label.derived(), depth)
    }

    fn base(self: &Arc<Self>, block: Pointer, depth: usize) -> Result<Array> {
        if let Some(base) = self.bases.lock().get(&block).and_then(WeakArray::upgrade) {
            return Ok(base);
        }
        let base = self.inner_array(&self.storage.document(block)?, (block.offset, 0), depth)?;
        self.bases.lock().insert(block, base.downgrade());
        Ok(base)
    }

    fn array(self: &Arc<Self>, document: &Json, place: Place, label: Label, depth: usize) -> Result<Array> {
        limits::check_nesting(depth)?;
        let (view, concat, shape) = (document.get("view"), document.get("concat"), document.counts("shape")?);
        limits::check_rank(shape.len())?;
        let layout = if !view.is_null() {
            let base = self.base(Pointer::from_json(view.get("base"))?, depth + 1)?;
            let selection = parse_view(view.list("axes")?, base.shape())?;
            ensure!(
                selection.shape() == shape,
                Format,
                "the index is damaged: a view does not have its stated shape"
            );
            Layout::View { base, selection: selection.into() }
        } else if !concat.is_null() {
            Layout::Concat(self.concat(concat, place, &shape)?)
        } else {
            let (parsed, folder) = (ArrayDocument::parse(document)?, document.get("folder"));
            let chunks = if folder.is_null() {
                Chunks::Manifest(pages::open(self, document.get("manifest"), &parsed.grid.grid_shape())?)
            } else {
                Chunks::Folder(Folder {
                    source: self.source(folder.get("source"))?,
                    keys: parsed.keys,
                    is_v3: folder.count("zarr_format")? == 3,
                })
            };
            return parsed.with_chunks(chunks, label);
        };
        Array::new(&shape, parse_v3_meta(document, shape.len())?.0.into(), layout, label)
    }

    fn concat(self: &Arc<Self>, description: &Json, place: Place, shape: &[u64]) -> Result<Concat> {
        let index =
            ConcatIndex::new(shape, description.count("axis")? as usize, description.counts("lengths")?)?;
        let blocks = description.list("parts")?.iter().map(Pointer::from_json).collect::<Result<Vec<_>>>()?;
        let fits = index.shape() == shape
            && !blocks.is_empty()
            && blocks.len() == index.part_count().div_ceil(PARTS_PER_BLOCK);
        ensure!(fits, Format, "the index is damaged: a concatenation does not match its parts");
        let (file, parts, depth) = (self.clone(), index.clone(), description.count("depth")? as usize);
        let (lists, arrays) = (Memo::<usize, Arc<Json>>::default(), Memo::default());
        let load = move |number: usize| {
            let (list, item) = (number / PARTS_PER_BLOCK, number % PARTS_PER_BLOCK);
            let load_list = || file.storage.document(file.claim(blocks[list], place, list as u64)?);
            file.blame(arrays.get_or_load(number, || {
                let documents = lists.get_or_load(list, || load_list().map(Arc::new))?;
                let document = documents.as_list().and_then(|documents| documents.get(item));
                let document = document.ok_or_else(|| damaged("a part is missing"))?;
                let part = file.inner_array(document, (blocks[list].offset, item), 0)?;
                let fits = *part.shape() == *parts.part_shape(number) && part.depth() < depth;
                if fits { Ok(part) } else { Err(damaged("a part does not fit its concatenation")) }
            }))
        };
        Ok(Concat { index, load: Arc::new(load), depth })
    }
}

fn parse_view(axes: &[Json], shape: &[u64]) -> Result<Selection> {
    let (mut factors, mut unused) = (Factors::new(), shape.iter().copied().map(Some).collect::<Vec<_>>());
    for entry in axes {
        if let Some(count) = entry.get("repeat").as_count() {
            factors.push(Factor::span(None, 0, 1, count));
            continue;
        }
        let axis = entry.count("axis")? as usize;
        let len = unused
            .get_mut(axis)
            .and_then(Option::take)
            .ok_or_else(|| damaged("a view names an axis twice, or one that is not there"))?;
        let inside =
            |index: u64| if index < len { Ok(index) } else { Err(damaged("a view leaves its array")) };
        factors.push(if let Some(index) = entry.get("index").as_count() {
            Factor::at(axis, inside(index)?)
        } else if let Json::Int(step) = *entry.get("step") {
            let (start, count, step) =
                (entry.count("start")?, entry.count("count")?, i64::try_from(step).unwrap_or(0));
            Selection::strided(&[len], &[start], &[count], Some(&[step]))?;
            Factor::span(Some(axis), start, step, count)
        } else {
            let indices = entry.counts("indices")?.into_iter().map(inside).collect::<Result<Vec<_>>>()?;
            let count = indices.len() as u64;
            Factor::points(Points::in_order([axis].as_slice().into(), indices, count), 1)
        });
    }
    ensure!(unused.iter().all(Option::is_none), Format, "the index is damaged: a view leaves out an axis");
    Selection::from_factors(shape, factors)
}

struct StoredMembers {
    index: Arc<Index>,
    block: Pointer,
    pointers: Object,
    label: Label,
    depth: usize,
}

impl Members for StoredMembers {
    fn names(&self) -> Result<Vec<String>> {
        Ok(self.pointers.keys().cloned().collect())
    }

    fn open(&self, name: &str) -> Result<Option<Node>> {
        let Some((number, _, pointer)) = self.pointers.get_full(name) else { return Ok(None) };
        let load = || {
            let block =
                self.index.claim(Pointer::from_json(pointer)?, (self.block.offset, 0), number as u64)?;
            let document = self.index.storage.document(block)?;
            let label = self.index.label(&document, self.label.child(name).name);
            self.index.node(&document, block, label, self.depth + 1)
        };
        self.index.blame(load()).map(Some)
    }
}
