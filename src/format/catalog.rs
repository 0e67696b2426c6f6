//! A whole hierarchy's metadata under its store keys, as Kerchunk and consolidated Zarr hold it.

use indexmap::IndexMap;

use super::{ArrayDocument, declared};
use crate::array::{Array, Group, Label, Node};
use crate::error::{Result, bail, ensure};
use crate::json::{Json, object};
use crate::meta::Attrs;

pub(super) const METADATA_FILES: [&str; 4] = [".zarray", ".zgroup", ".zattrs", "zarr.json"];

/// Each node's document by path, with v2 attributes moved into it.
#[derive(Default)]
pub(super) struct Catalog(IndexMap<String, Json>);

pub(super) fn is_array(document: &Json) -> bool {
    document.get("node_type").as_str().map_or(!document.get("shape").is_null(), |kind| kind == "array")
}

impl Catalog {
    /// Takes a document under a key such as `temp/.zarray`, in any order. Other keys are ignored.
    pub(super) fn insert(&mut self, key: &str, document: Json) -> Result<()> {
        let (path, file) = key.rsplit_once('/').unwrap_or(("", key));
        if !METADATA_FILES.contains(&file) {
            return Ok(());
        }
        let document = if let Json::Text(text) = &document {
            Json::parse(text.as_bytes()).map_err(|error| error.at(key))?
        } else {
            document
        };
        ensure!(
            document.as_object().is_some(),
            Format,
            "{key}: metadata must be a JSON object, not {}",
            document.excerpt()
        );
        ensure!(file != ".zarray" || is_array(&document), Format, "{key}: \"shape\" is missing");
        let path = path.trim_start_matches('/');
        crate::limits::check_nesting(path.matches('/').count())?;
        ensure!(
            path.is_empty() || !path.split('/').any(|name| matches!(name, "" | "." | "..")),
            Format,
            "{key:?} is not a valid key"
        );
        let node = self.0.entry(path.into()).or_insert_with(|| object! {});
        match (file, node.get("attributes").clone()) {
            (".zattrs", _) => node.set("attributes", document),
            (".zgroup", _) => {}
            (".zarray", attributes) if !attributes.is_null() => {
                *node = document;
                node.set("attributes", attributes);
            }
            _ => *node = document,
        }
        Ok(())
    }

    /// Takes every member of an object of documents by key.
    pub(super) fn from_members(members: &Json) -> Result<Self> {
        let mut catalog = Self::default();
        members
            .as_object()
            .into_iter()
            .flatten()
            .try_for_each(|(key, document)| catalog.insert(key, document.clone()))?;
        Ok(catalog)
    }

    /// The arrays by path. One of a type that we lack is kept as its error, so that the others stay usable.
    pub(super) fn arrays(&self) -> Result<IndexMap<String, Result<ArrayDocument>>> {
        let arrays = self.0.iter().filter(|(_, document)| is_array(document)).map(|(path, document)| {
            match ArrayDocument::parse(document).map_err(|error| error.at(format_args!("array {path:?}"))) {
                Err(error) if !ArrayDocument::has_foreign_type(document) => Err(error),
                parsed => Ok((path.clone(), parsed)),
            }
        });
        arrays.collect()
    }

    /// Builds the hierarchy around `arrays`. Groups that have no document of their own are implied.
    pub(super) fn assemble(
        &self,
        arrays: impl IntoIterator<Item = (String, Result<Array>)>,
        label: &Label,
    ) -> Result<Node> {
        ensure!(
            !self.0.is_empty(),
            Format,
            "there is no Zarr metadata: no .zgroup, .zarray or zarr.json key"
        );
        let mut root = Tree::default();
        self.0.iter().for_each(|(path, document)| root.at(path).document = Some(document));
        arrays.into_iter().for_each(|(path, array)| root.at(&path).array = Some(array));
        root.into_node(label.clone())
    }
}

#[derive(Default)]
struct Tree<'a> {
    document: Option<&'a Json>,
    array: Option<Result<Array>>,
    members: IndexMap<String, Tree<'a>>,
}

impl Tree<'_> {
    fn at(&mut self, path: &str) -> &mut Self {
        path.split('/')
            .filter(|name| !name.is_empty())
            .fold(self, |tree, name| tree.members.entry(name.into()).or_default())
    }

    fn into_node(self, label: Label) -> Result<Node> {
        match (self.array, self.members.first()) {
            (Some(_), Some((member, _))) => bail!(Format, "{label} cannot have the member {member:?}"),
            (Some(array), None) => return array.map(Node::Array),
            (None, _) => {}
        }
        let document = self.document.unwrap_or(&Json::Null);
        let members: IndexMap<_, _> = self
            .members
            .into_iter()
            .map(|(name, tree)| (name.clone(), tree.into_node(label.child(&name))))
            .collect();
        declared::resolve(Group::lazy(members, Attrs::from_document(document)?, label), document)
    }
}

/// The label of the array at `path` below `root`.
pub(super) fn label_at(root: &Label, path: &str) -> Label {
    if path.is_empty() { root.clone() } else { root.child(path) }
}
