//! Opening, listing and saving.

use std::ffi::c_char;

use super::owned::{Owned, buffer, strings, text_buffer, zw_buffer, zw_strings};
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, handles, items, json, options, put_new, text, texts};
use crate::array::{Array, Group, Label, Node};
use crate::error::{Result, error};
use crate::json::{Json, object};
use crate::meta::Attrs;

/// An array or a group.
pub struct zw_node(pub(super) Node);

pub(super) unsafe fn node_at<'a>(node: *const zw_node) -> Result<&'a Node> {
    borrow(node, "node").map(|node| &node.0)
}

#[inline]
pub(super) unsafe fn array_at<'a>(array: *const zw_node) -> Result<&'a Array> {
    borrow(array, "array")?.0.array()
}

pub(super) unsafe fn put_node<N: Into<Node>>(
    out: *mut *mut zw_node,
    make: impl FnOnce() -> Result<N>,
) -> Result<()> {
    put_new(out, || make().map(|node| zw_node(node.into())))
}

/// Opens a Kerchunk JSON file, a Kerchunk Parquet folder, a Zarr folder or a .zw index, by path or URL.
///
/// `options_json` is NULL or an object with any of: "allow" (prefixes that references may reach beyond
/// their own folder: a list, or a map from prefix to endpoint, headers and credentials), "remap" (old
/// prefix to new), "threads", "verify", "mmap", "timeout" (seconds) and "retries".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_open(
    location: *const c_char,
    options_json: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || crate::open(text(location, "location")?, &options(options_json)?)))
}

/// Opens `len` bytes of Kerchunk JSON. Its folder, for relative locations and access, is the working directory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_open_references(
    data: *const c_char,
    len: usize,
    options_json: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || crate::open_references(items(data.cast(), len, "data")?, &options(options_json)?))
    })
}

/// Makes another handle to the same array or group, in constant time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_clone(
    node: *const zw_node,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || node_at(node).cloned()))
}

/// Releases a handle. Whatever was made from it stays valid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_free(node: *mut zw_node) {
    free(node);
}

/// True for an array; false for a group or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_is_array(node: *const zw_node) -> bool {
    node.as_ref().is_some_and(|node| node.0.as_array().is_some())
}

/// The array or group at `path`, such as "surface/temp". An empty path gives the node itself.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_child(
    group: *const zw_node,
    path: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || match (node_at(group)?, text(path, "path")?) {
            (node, "") => Ok(node.clone()),
            (node, path) => node.group()?.get(path),
        })
    })
}

/// The names of a group's members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_group_names(
    group: *const zw_node,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || node_at(group)?.group()?.names().map(strings)))
}

/// The names of a group's dimension coordinates, and those that they give for their bounds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_group_coordinate_names(
    group: *const zw_node,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || node_at(group)?.group()?.coordinate_names().map(strings)))
}

/// Makes a group of `count` members.
///
/// `metadata_json` is NULL or an object with any of "attributes", "attribute_types" (a map from attribute
/// name to data type), "file" (for messages) and "threads".
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_group_new(
    names: *const *const c_char,
    members: *const *const zw_node,
    count: usize,
    metadata_json: *const c_char,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || {
            let metadata =
                if metadata_json.is_null() { Json::Null } else { json(metadata_json, "metadata_json")? };
            let names = texts(names, count, "names")?.into_iter().map(String::from);
            let members = names.zip(handles(members, count, "members", |member| member.0.clone())?);
            Group::labelled(
                members.collect(),
                Attrs::from_document(&metadata)?,
                Label::from_document(&metadata),
            )
        })
    })
}

/// Describes a node as a JSON object, in which floats may be NaN or Infinity.
///
/// Every node has "name", "attributes", "attribute_types" and "file"; what zw_open gave also has
/// "location", "identity", a text that changes when that file does, and "consolidated", whether that file
/// holds all the metadata. An array adds "shape", "dtype"
/// (NumPy's name), "data_type" (Zarr's), "dimension_names", "fill_value", "marker" and "layout"
/// ("chunked", "folder", "concat" or "view"), then "codecs" and "folder" if it has chunks, and "axis" if
/// it has parts. "decodable" is false if its chunks have a codec that the library lacks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_describe(
    node: *const zw_node,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(text_buffer(&node_at(node)?.describe()))))
}

/// Saves the references, atomically, as the name's ending says: .zw, .json, .json.gz, .json.zst or .parq.
/// Given a Zarr group's folder, it declares there a concatenation of the arrays in that folder.
///
/// `options_json` is NULL or an object with "overwrite" (default false) and "relative" (whether locations
/// below the file's folder are written relative to it; by default only in .zw).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_save(
    node: *const zw_node,
    location: *const c_char,
    options_json: *const c_char,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let options = if options_json.is_null() { "{}" } else { text(options_json, "options_json")? };
        let options =
            serde_json::from_str(options).map_err(|cause| error!(Argument, "invalid options: {cause}"))?;
        node_at(node)?.save(text(location, "location")?, &options)
    })
}

/// The node as bytes for another process of the same user, with each location's permission.
/// Credentials given to "allow" are included only if `with_credentials`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_to_bytes(
    node: *const zw_node,
    with_credentials: bool,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || node_at(node)?.to_bytes(with_credentials).map(buffer)))
}

/// The inverse of zw_node_to_bytes. The bytes grant permissions, so they must be trusted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_from_bytes(
    data: *const u8,
    len: usize,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || Node::from_bytes(items(data, len, "data")?.into())))
}

/// The distinct locations that the node's references point to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_sources(
    node: *const zw_node,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || Ok(strings(node_at(node)?.sources()?.iter().map(|source| source.location()))))
    })
}

/// A function that replaces each of `old` by the same entry of `new`.
pub(super) unsafe fn renaming(
    old: *const *const c_char,
    new: *const *const c_char,
    count: usize,
) -> Result<impl FnMut(&str) -> String> {
    let names: foldhash::HashMap<_, _> =
        texts(old, count, "old_locations")?.into_iter().zip(texts(new, count, "new_locations")?).collect();
    Ok(move |location: &str| names.get(location).copied().unwrap_or(location).to_owned())
}

/// A node in which each of `count` locations, spelled as zw_node_sources gives it, is replaced by a new one.
/// Each keeps its stamp and its permission.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_rename(
    node: *const zw_node,
    old_locations: *const *const c_char,
    new_locations: *const *const c_char,
    count: usize,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || node_at(node)?.rename(renaming(old_locations, new_locations, count)?)))
}

/// Looks whether every source is allowed, present, long enough and unchanged; with `deep`, also decodes every chunk.
/// Gives a JSON object with the counts "sources" and "chunks", and "problems", a list of messages.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_check(
    node: *const zw_node,
    deep: bool,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let report = node_at(node)?.check(deep)?;
            let problems: Json = report.problems.iter().map(ToString::to_string).collect();
            Ok(text_buffer(
                &object! { "sources" => report.sources, "chunks" => report.chunks, "problems" => problems },
            ))
        })
    })
}

/// A node whose sources are all stamped as they are now. Save it to renew an index after a copy or upload.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_node_stamped(
    node: *const zw_node,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || node_at(node)?.stamped()))
}
