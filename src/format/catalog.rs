//! A whole hierarchy's metadata under its store keys, as Kerchunk and consolidated Zarr hold it.
//!
//! Documents stay as they were written until their node is asked for, so thousands of variables open at once.

use std::sync::Arc;

use indexmap::IndexMap;

use super::{ArrayDocument, declared};
use crate::array::{Chunks, Group, Label, Members, Node, is_name};
use crate::error::{Result, ensure};
use crate::json::Json;
use crate::meta::Attrs;

pub(super) const METADATA_FILES: [&str; 4] = [".zarray", ".zgroup", ".zattrs", "zarr.json"];

/// Nodes by path. Groups that have no document of their own are implied.
#[derive(Default)]
pub(super) struct Catalog(IndexMap<String, Entry, foldhash::fast::RandomState>);

/// Each document is an object, or the text of one.
#[derive(Default)]
struct Entry {
    /// The `.zarray` or `zarr.json`.
    main: Json,
    is_v2_array: bool,
    attributes: Json,
    /// The places of its members in the catalog.
    members: Vec<usize>,
}

pub(super) struct Listed<'a> {
    pub place: usize,
    pub path: &'a str,
    /// `None` for a type that we lack, which fails only when the array is used.
    pub document: Option<Arc<ArrayDocument>>,
}

pub(super) fn is_array(document: &Json) -> bool {
    document.get("node_type").as_str().map_or(!document.get("shape").is_null(), |kind| kind == "array")
}

fn parsed(document: &Json) -> Result<Json> {
    let parsed =
        document.as_str().map_or_else(|| Ok(document.clone()), |text| Json::parse(text.as_bytes()))?;
    let is_valid = parsed.as_object().is_some() || document.is_null();
    ensure!(is_valid, Format, "metadata must be a JSON object, not {}", parsed.excerpt());
    Ok(if document.is_null() {
        crate::json::object! {}
    } else {
        parsed
    })
}

impl Catalog {
    /// Takes a document under a key such as `temp/.zarray`, in any order. Other keys are ignored.
    pub(super) fn insert(&mut self, key: &str, document: Json) -> Result<()> {
        let (path, file) = key.rsplit_once('/').unwrap_or(("", key));
        if !METADATA_FILES.contains(&file) {
            return Ok(());
        }
        let path = path.trim_start_matches('/');
        crate::limits::check_nesting(path.matches('/').count())?;
        let is_valid = path.is_empty() || path.split('/').all(is_name);
        ensure!(is_valid, Format, "{key:?} is not a valid key");
        let place = self.place(path);
        let entry = &mut self.0[place];
        match file {
            ".zattrs" => entry.attributes = document,
            ".zgroup" => {}
            _ => (entry.main, entry.is_v2_array) = (document, file == ".zarray"),
        }
        Ok(())
    }

    fn place(&mut self, path: &str) -> usize {
        // The root comes first. Comparing with its empty path can cost the processor as much as a hundred others.
        let known = if path.is_empty() { self.0.first().map(|_| 0) } else { self.0.get_index_of(path) };
        known.unwrap_or_else(|| {
            let parent = (!path.is_empty())
                .then(|| self.place(path.rsplit_once('/').map_or("", |(parent, _)| parent)));
            let (place, _) = self.0.insert_full(path.into(), Entry::default());
            if let Some(parent) = parent {
                self.0[parent].members.push(place);
            }
            place
        })
    }

    /// Takes every member of an object of documents by key.
    pub(super) fn from_members(members: &Json) -> Result<Self> {
        let mut catalog = Self::default();
        let mut members = members.as_object().into_iter().flatten();
        members.try_for_each(|(key, document)| catalog.insert(key, document.clone()))?;
        Ok(catalog)
    }

    /// Every array's path and metadata, apart from v2 attributes. Equal texts are parsed once.
    pub(super) fn arrays(&self) -> Result<Vec<Listed<'_>>> {
        let (mut arrays, mut known) = (Vec::new(), foldhash::HashMap::default());
        for (place, (path, entry)) in
            self.0.iter().enumerate().filter(|(_, (_, entry))| !entry.main.is_null())
        {
            if let Some(array) = entry.main.as_str().and_then(|text| known.get(text)) {
                arrays.push(Listed { place, path, document: Option::clone(array) });
                continue;
            }
            let blame = |error: crate::Error| error.at(format_args!("the metadata of \"/{path}\""));
            let document = parsed(&entry.main).map_err(blame)?;
            if entry.is_v2_array || is_array(&document) {
                let array =
                    (!ArrayDocument::has_foreign_type(&document)).then(|| ArrayDocument::parse(&document));
                let array = array.transpose().map_err(blame)?.map(Arc::new);
                known.extend(entry.main.as_str().map(|text| (text, array.clone())));
                arrays.push(Listed { place, path, document: array });
            }
        }
        Ok(arrays)
    }

    /// The root. `chunks_of` is called with each array's place, path and metadata when that array is first used.
    pub(super) fn open(
        self,
        label: &Label,
        chunks_of: impl Fn(usize, &str, &ArrayDocument) -> Result<Chunks> + Send + Sync + 'static,
    ) -> Result<Node> {
        ensure!(
            !self.0.is_empty(),
            Format,
            "there is no Zarr metadata: no .zgroup, .zarray or zarr.json key"
        );
        Opened { tree: Arc::new((self, chunks_of)), place: 0, label: label.clone() }.into_node()
    }
}

/// One node of a catalog.
struct Opened<F> {
    tree: Arc<(Catalog, F)>,
    place: usize,
    label: Label,
}

impl<F> Opened<F> {
    fn entry(&self, place: usize) -> (&str, &Entry) {
        let (path, entry) = self.tree.0.0.get_index(place).expect("places come from the catalog");
        (path, entry)
    }
}

impl<F: Fn(usize, &str, &ArrayDocument) -> Result<Chunks> + Send + Sync + 'static> Opened<F> {
    fn into_node(self) -> Result<Node> {
        let (path, entry) = self.entry(self.place);
        let blame = |error: crate::Error| error.at(format_args!("the metadata of \"/{path}\""));
        let mut document = parsed(&entry.main).map_err(blame)?;
        if !entry.attributes.is_null() {
            document.set("attributes", parsed(&entry.attributes).map_err(blame)?);
        }
        if entry.is_v2_array || is_array(&document) {
            ensure!(entry.members.is_empty(), Format, "{} cannot have members", self.label);
            let array = ArrayDocument::parse(&document).map_err(blame)?;
            return array
                .with_chunks(self.tree.1(self.place, path, &array)?, self.label.clone())
                .map(Node::Array)
                .map_err(blame);
        }
        let (attrs, label) = (Attrs::from_document(&document).map_err(blame)?, self.label.clone());
        declared::resolve(Group::lazy(self, attrs, label), &document)
    }
}

impl<F: Fn(usize, &str, &ArrayDocument) -> Result<Chunks> + Send + Sync + 'static> Members for Opened<F> {
    fn names(&self) -> Result<Vec<String>> {
        let paths = self.entry(self.place).1.members.iter().map(|&member| self.entry(member).0);
        Ok(paths.map(|path| path.rsplit('/').next().unwrap_or(path).into()).collect())
    }

    fn open(&self, name: &str) -> Result<Option<Node>> {
        let path = format!("{}/{name}", self.entry(self.place).0);
        let place = self.tree.0.0.get_index_of(path.trim_start_matches('/'));
        place
            .map(|place| Self { tree: self.tree.clone(), place, label: self.label.child(name) }.into_node())
            .transpose()
    }
}
