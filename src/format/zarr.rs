//! Ordinary Zarr folders, v2 and v3. Without consolidated metadata, members are read only when asked for.

use std::sync::Arc;

use super::catalog::{Catalog, is_array};
use super::{ArrayDocument, declared, nothing_if_forbidden, root_label};
use crate::array::{Group, Label, Members, Node};
use crate::error::{Result, ensure};
use crate::json::Json;
use crate::limits;
use crate::meta::Attrs;
use crate::source::{Source, Stamp};

fn read_json(folder: &Source, file: &str) -> Result<Option<(Json, Stamp)>> {
    let source = folder.child(file);
    let Some(fetched) = source.fetch_document()? else { return Ok(None) };
    Ok(Some((Json::parse(&fetched.bytes).map_err(|error| error.at(&source))?, fetched.stamp)))
}

/// `None` if the folder holds no Zarr metadata.
pub(super) fn open(folder: &Arc<Source>) -> Result<Option<Node>> {
    // Some servers refuse an absent file instead of saying that it is absent, so a refusal counts only if nothing is found.
    let mut refusal = None;
    for file in ["zarr.json", ".zmetadata", ".zarray", ".zgroup"] {
        let (document, stamp) = match read_json(folder, file) {
            Ok(Some(found)) => found,
            Ok(None) => continue,
            Err(error) if error.is_forbidden && folder.is_remote() => {
                refusal.get_or_insert(error);
                continue;
            }
            Err(error) => return Err(error),
        };
        let label = root_label(
            folder,
            &stamp,
            file == ".zmetadata" || !document.get("consolidated_metadata").is_null(),
        );
        return match file {
            ".zmetadata" if !document.get("record_size").is_null() => {
                open_parquet(folder, &document, stamp, &label)
            }
            ".zmetadata" => consolidated(folder, Catalog::from_members(document.get("metadata"))?, &label),
            _ => node(folder, file, document, label, 0),
        }
        .map(Some);
    }
    refusal.map_or(Ok(None), Err)
}

#[cfg(feature = "parquet")]
use super::parquet::open as open_parquet;

#[cfg(not(feature = "parquet"))]
fn open_parquet(_: &Arc<Source>, _: &Json, _: Stamp, _: &Label) -> Result<Node> {
    crate::error::bail!(Format, "this build of zarrweave lacks the \"parquet\" feature")
}

fn consolidated(folder: &Arc<Source>, catalog: Catalog, label: &Label) -> Result<Node> {
    let folder = folder.clone();
    catalog.open(label, move |_, path, document| Ok(document.folder(&folder.child(path))))
}

/// The node whose metadata `file` holds `document`.
fn node(folder: &Arc<Source>, file: &str, mut document: Json, label: Label, depth: usize) -> Result<Node> {
    limits::check_nesting(depth)?;
    let is_v3 = file == "zarr.json";
    if !is_v3 && let Some((attributes, _)) = read_json(folder, ".zattrs")? {
        document.set("attributes", attributes);
    }
    if file == ".zarray" || is_array(&document) {
        let array = ArrayDocument::parse(&document)
            .and_then(|document| document.with_chunks(document.folder(folder), label.clone()));
        return array.map(Node::Array).map_err(|error| error.at(&label));
    }
    if let Some(members) = document.get("consolidated_metadata").get("metadata").as_object() {
        let mut catalog = Catalog::default();
        members
            .iter()
            .try_for_each(|(path, member)| catalog.insert(&format!("{path}/zarr.json"), member.clone()))?;
        catalog.insert("zarr.json", document)?;
        return consolidated(folder, catalog, &label);
    }
    let members = Subfolders { folder: folder.clone(), is_v3, label: label.clone(), depth };
    declared::resolve(Group::lazy(members, Attrs::from_document(&document)?, label), &document)
}

struct Subfolders {
    folder: Arc<Source>,
    is_v3: bool,
    label: Label,
    depth: usize,
}

impl Subfolders {
    /// A folder without metadata is a group if there are nodes below it, as drafts of Zarr v3 allowed.
    fn implied(&self, name: &str) -> Result<Option<Node>> {
        limits::check_nesting(self.depth)?;
        let (folder, label) = (self.folder.child(name), self.label.child(name));
        if name.starts_with('.') || !folder.is_plain_folder() {
            return Ok(None);
        }
        let members = Subfolders { folder, is_v3: self.is_v3, label: label.clone(), depth: self.depth + 1 };
        let names = nothing_if_forbidden(members.names())?;
        Ok((!names.is_empty()).then(|| Group::lazy(members, Attrs::default(), label).into()))
    }

    /// A group's members are in its own Zarr format, but the other is tried too, since writers mix them.
    fn metadata_files(&self) -> [&'static str; 3] {
        if self.is_v3 { ["zarr.json", ".zarray", ".zgroup"] } else { [".zarray", ".zgroup", "zarr.json"] }
    }
}

impl Members for Subfolders {
    fn names(&self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for (name, _) in self.folder.list()?.into_iter().filter(|(_, is_folder)| *is_folder) {
            let mut stamps = self
                .metadata_files()
                .into_iter()
                .map(|file| self.folder.child(&format!("{name}/{file}")).stamp_now());
            if stamps.find_map(Result::transpose).transpose()?.is_some() || self.implied(&name)?.is_some() {
                names.push(name.clone());
            }
        }
        names.sort();
        Ok(names)
    }

    fn open(&self, name: &str) -> Result<Option<Node>> {
        let folder = self.folder.child(name);
        for file in self.metadata_files() {
            if let Some((document, _)) = read_json(&folder, file)? {
                ensure!(!folder.is_link_upwards(), Format, "{folder} is a link to a folder that holds it");
                return node(&folder, file, document, self.label.child(name), self.depth + 1).map(Some);
            }
        }
        self.implied(name)
    }
}
