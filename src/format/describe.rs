//! Arrays and groups in our own terms, for the index and for bindings.

use crate::array::{Array, Layout, Node};
use crate::json::{Json, object};
use crate::meta::{Packing, Serializer};

/// The part of our own array documents that every layout has.
pub(super) fn describe_meta(array: &Array) -> Json {
    let meta = array.meta();
    let data_type = match array
        .chunked()
        .and_then(|chunked| chunked.chain.levels().last())
        .map(|chain| &chain.serializer)
    {
        Some(Serializer::Elements(Packing::Fields { descr, .. })) => descr.clone(),
        _ => meta.dtype.to_v3(),
    };
    let mut document = object! {
        "name" => array.name(),
        "shape" => array.shape(),
        "data_type" => data_type,
        "fill_value" => meta.dtype.fill_to_json(&meta.fill, true),
        "fill_is_marker" => meta.fill_is_marker,
        "dimension_names" => meta.dims.clone(),
    };
    meta.attrs.add_to(&mut document);
    document
}

impl Node {
    /// What `zw_node_describe` documents.
    pub(crate) fn describe(&self) -> Json {
        let mut description = match self {
            Node::Array(array) => describe_array(array),
            Node::Group(group) => {
                let mut description = object! { "name" => &*group.label().name };
                group.attrs().add_to(&mut description);
                description
            }
        };
        let origin = &self.label().origin;
        description.set("file", origin.file.as_deref());
        if let Some(identity) = &origin.identity {
            description.set("location", identity.location.as_str());
            description.set("identity", identity.version.as_str());
            description.set("consolidated", identity.covers_members);
        }
        description
    }
}

fn describe_array(array: &Array) -> Json {
    let mut description = describe_meta(array);
    description.set("dtype", array.dtype().to_numpy(false));
    description.set("data_type", array.dtype().to_v3());
    description.set("marker", array.meta().marker().map(|marker| marker.value));
    description
        .set("decodable", array.chunked().is_none_or(|chunked| chunked.chain.unknown_codec().is_none()));
    let layout = match array.layout() {
        Layout::Chunked(chunked) => {
            description.set("codecs", chunked.chain.to_v3(array.dtype()));
            description.set("folder", chunked.folder().map(|folder| folder.source.to_string()));
            if chunked.folder().is_some() { "folder" } else { "chunked" }
        }
        Layout::Concat(concat) => {
            description.set("axis", concat.index.axis());
            "concat"
        }
        Layout::View { .. } => "view",
    };
    description.set("layout", layout);
    description
}
