//! A Zarr group that declares its arrays to be the parts of one.

use std::hash::Hash;
use std::path::Path;

use super::as_format;
use crate::array::{Array, Encoding, Group, Layout, Node};
use crate::combine::{Join, concat};
use crate::error::{Result, bail, ensure, error};
use crate::json::{Json, object};

/// The declaration among a group's `extensions`, which are one object or a list of them.
fn declaration(document: &Json) -> Option<&Json> {
    let extensions = document.get("extensions");
    let mut all = extensions.as_list().unwrap_or(std::slice::from_ref(extensions)).iter();
    all.find(|extension| extension.get("name").as_str() == Some("concatenation"))
        .map(|extension| extension.get("configuration"))
}

/// The array that `document` declares, or else the group itself.
pub(super) fn resolve(group: Group, document: &Json) -> Result<Node> {
    let Some(configuration) = declaration(document) else { return Ok(group.into()) };
    let joined = concat(
        &parts(&group, configuration).map_err(as_format)?,
        &Join::axis(configuration.count("axis")? as i64),
    );
    let array = joined.and_then(Node::into_array).map_err(as_format)?;
    let mut meta = array.meta().clone();
    // The group's attributes describe the whole, but must not change what the parts' values mean.
    for (name, attr) in group.attrs().iter().filter(|(name, _)| !Encoding::depends_on(name)) {
        meta.attrs.insert(name, attr.clone());
    }
    Ok(array.with_meta(meta)?.with_label(group.label().clone())?.into())
}

fn parts(group: &Group, configuration: &Json) -> Result<Vec<Node>> {
    let Some(template) = configuration.get("array_name_template").as_str() else {
        let names = configuration
            .list("arrays")?
            .iter()
            .map(|name| name.as_str().filter(|name| !name.trim_matches('/').is_empty()));
        let names =
            names.collect::<Option<Vec<_>>>().ok_or_else(|| error!(Format, "\"arrays\" must list names"))?;
        let parts = names.iter().map(|name| group.get(name)).collect::<Result<Vec<_>>>()?;
        return check_distinct(parts.iter().filter_map(Node::as_array).map(Array::address)).map(|()| parts);
    };
    let (before, after) = template
        .split_once("{i}")
        .ok_or_else(|| error!(Format, "the name template {template:?} lacks \"{{i}}\""))?;
    let numbered = (0..).map(|i| group.member(&format!("{before}{i}{after}")).transpose());
    let parts = numbered.map_while(|part| part).collect::<Result<Vec<_>>>()?;
    // Where the members can be listed, a gap in the numbers must not cut the array short unnoticed.
    let number = |name: &String| name.strip_prefix(before)?.strip_suffix(after)?.parse::<usize>().ok();
    let beyond = group.names().unwrap_or_default().iter().filter_map(number).any(|i| i > parts.len());
    ensure!(!beyond && !parts.is_empty(), Format, "the part \"{before}{}{after}\" is missing", parts.len());
    Ok(parts)
}

/// With repeats, a few nested declarations could multiply into more parts than memory holds.
fn check_distinct<T: Hash + Eq>(mut parts: impl Iterator<Item = T>) -> Result<()> {
    let mut seen = foldhash::HashSet::default();
    ensure!(parts.all(|part| seen.insert(part)), Format, "a declared concatenation cannot hold a part twice");
    Ok(())
}

/// The `zarr.json` for the group in `folder` that declares `array`, whose parts must be arrays in that folder.
pub(super) fn document(array: &Array, folder: &Path, overwrite: bool) -> Result<Json> {
    let refusal = || {
        error!(
            Format,
            "only a concatenation of Zarr v3 arrays in {} can be declared there; save as .zw instead",
            folder.display()
        )
    };
    let Layout::Concat(joined) = array.layout() else { return Err(refusal()) };
    let real_folder = folder.canonicalize().map_err(|_| refusal())?;
    let name = |part: &Array| {
        let path =
            part.chunked()?.folder().filter(|folder| folder.is_v3)?.source.path()?.canonicalize().ok()?;
        Some(path.strip_prefix(&real_folder).ok()?.to_str().filter(|name| !name.is_empty())?.to_owned())
    };
    let names = joined.parts()?.iter().map(name).collect::<Option<Vec<_>>>().ok_or_else(refusal)?;
    check_distinct(names.iter())?;
    let mut document = match std::fs::read(folder.join("zarr.json")) {
        Ok(bytes) => Json::parse(&bytes)?,
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            object! { "zarr_format" => 3, "node_type" => "group" }
        }
        Err(cause) => bail!(Write, "cannot read the group's zarr.json: {cause}"),
    };
    ensure!(
        overwrite || document.get("extensions").is_null(),
        Exists,
        "{} has an extension already; pass overwrite to replace it",
        folder.display()
    );
    let configuration = object! { "axis" => joined.index.axis(), "arrays" => names };
    document.set(
        "extensions",
        object! { "name" => "concatenation", "configuration" => configuration, "must_understand" => false },
    );
    // Consolidated metadata from before a part was added would hide that part.
    if !document.get("consolidated_metadata").is_null() {
        document.set("consolidated_metadata", Json::Null);
    }
    Ok(document)
}
