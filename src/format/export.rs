//! Arrays as Zarr v2 and references as other tools hold them, exactly or not at all.

use bytes::Bytes;
use indexmap::IndexMap;

use crate::array::{Array, Chunked, Node};
use crate::error::{Error, Result, ensure, error};
use crate::json::{Json, Object, object};
use crate::manifest::Manifest;
use crate::meta::{Attrs, Chain, DataType, Meta, NOT_A_TIME, Packing, Serializer, Step};
use crate::source::Stamp;

/// Codecs that we lack, and that take the place of `vlen-utf8` in a v2 array of objects.
const OBJECT_CODECS: [&str; 9] = [
    "json",
    "json2",
    "msgpack",
    "msgpack2",
    "pickle",
    "vlen-array",
    "categorize",
    "fill_hdf_strings",
    "FITSVarBintable",
];

/// A hierarchy as Zarr v2, which is what both Kerchunk formats hold.
#[derive(Default)]
pub(super) struct Export {
    /// By store key.
    pub documents: Vec<(String, Json)>,
    /// By path, with a final slash unless it is the root.
    pub manifests: Vec<(String, Manifest)>,
}

pub(super) fn refusal(array: &Array, format: &str, reason: &str) -> Error {
    error!(Format, "{format} cannot hold {}: {reason}. Save it as a .zw index instead", array.label())
}

pub(super) fn one_grid<'a>(array: &'a Array, format: &str) -> Result<&'a Chunked> {
    array.chunked().ok_or_else(|| refusal(array, format, "it is a view, or a concatenation of unlike parts"))
}

impl Export {
    pub(super) fn of(root: &Node) -> Result<Self> {
        let (mut export, mut coordinates) = (Self::default(), Vec::new());
        root.walk("", &mut |path, node| {
            let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
            let (file, document, attributes) = match node {
                Node::Group(group) => {
                    coordinates
                        .extend(group.coordinate_names()?.into_iter().map(|name| format!("{prefix}{name}")));
                    (".zgroup", object! { "zarr_format" => 2 }, group.attrs().values())
                }
                Node::Array(array) => {
                    let is_joined_coordinate =
                        array.chunked().is_none() && coordinates.iter().any(|known| known == path);
                    let array = if is_joined_coordinate { array.loaded()? } else { array.clone() };
                    let manifest = one_grid(&array, "Kerchunk")?.manifest()?;
                    let (document, attributes) = to_v2(&array, &manifest)?;
                    export.manifests.push((prefix.clone(), manifest));
                    (".zarray", document, attributes)
                }
            };
            export
                .documents
                .extend([(format!("{prefix}{file}"), document), (format!("{prefix}.zattrs"), attributes)]);
            Ok(())
        })?;
        Ok(export)
    }
}

/// The `.zarray` and `.zattrs`.
fn to_v2(array: &Array, manifest: &Manifest) -> Result<(Json, Json)> {
    let refuse = |reason| refusal(array, "Kerchunk", reason);
    let (meta, Chunked { grid, chain, .. }) = (array.meta(), one_grid(array, "Kerchunk")?);
    let chunk_shape = grid.chunk_shape().ok_or_else(|| refuse("its chunks differ in shape"))?;
    let order = [(chain.order.is_sorted(), "C"), (chain.order.iter().rev().is_sorted(), "F")];
    let (_, order) = order
        .into_iter()
        .find(|(fits, _)| *fits)
        .ok_or_else(|| refuse("its axes are stored in neither C nor F order"))?;
    let mut filters: Vec<_> = chain.codecs.iter().map(|codec| codec.to_v2()).collect();
    let compressor =
        filters.pop_if(|_| chain.codecs.last().is_some_and(|last| matches!(last.step, Step::Compress(_))));
    let (dtype, packing) = match &chain.serializer {
        _ if !has_v2_form(chain, &meta.dtype) => {
            return Err(refuse("it has a Zarr v3 codec with no v2 form"));
        }
        Serializer::Shard(_) => return Err(refuse("it is sharded")),
        Serializer::Elements(Packing::Fields { size, .. }) if Some(*size) != meta.dtype.size() => {
            return Err(refuse("its records have padding"));
        }
        Serializer::Elements(packing @ Packing::Fields { descr, .. }) => (descr.clone(), packing),
        Serializer::Elements(packing) => (meta.dtype.to_numpy(*packing == Packing::Big), packing),
        Serializer::Strings => {
            if !chain.codecs.first().is_some_and(|first| OBJECT_CODECS.contains(&first.id.as_str())) {
                filters.insert(0, object! { "id" => Chain::string_codec(&meta.dtype) });
            }
            (meta.dtype.to_numpy(false), &Packing::Little)
        }
    };

    let (fill, mut attrs) =
        fill_and_marker(meta, manifest.counts()?.missing_chunks > 0).ok_or_else(|| {
            refuse("it has missing chunks, and Zarr v2 would make their fill value a marker of missing data")
        })?;
    let fill = fill.map(|fill| match packing {
        Packing::Fields { moves, .. } => {
            let mut stored = fill.to_vec();
            moves.iter().for_each(|step| {
                stored[step.to..][..step.len].chunks_exact_mut(step.word).for_each(<[u8]>::reverse)
            });
            meta.dtype.fill_to_json(&stored, false)
        }
        _ => meta.dtype.fill_to_json(&fill, false),
    });
    if meta.dims.iter().any(Option::is_some) || meta.dims.is_empty() {
        attrs.insert("_ARRAY_DIMENSIONS", Json::from(meta.dims.clone()));
    }
    let mut document = object! {
        "zarr_format" => 2,
        "shape" => array.shape(),
        "chunks" => chunk_shape.as_slice(),
        "dtype" => dtype,
        "fill_value" => fill,
        "order" => order,
        "filters" => (!filters.is_empty()).then_some(filters),
        "compressor" => compressor,
    };
    // Single-precision packing decides the unpacked type. Other readers ignore this member, and unpack to double.
    let single: Object = ["scale_factor", "add_offset"]
        .into_iter()
        .filter(|name| attrs.get(name).is_some_and(|attr| attr.dtype == Some(DataType::Float32)))
        .map(|name| (name.into(), DataType::Float32.to_v3()))
        .collect();
    if !single.is_empty() {
        document.set("attribute_types", single);
    }
    Ok((document, attrs.values()))
}

/// A v3 chain with a codec that we lack has a v2 form only if it is spelled as one that came from v2.
pub(super) fn has_v2_form(chain: &Chain, dtype: &DataType) -> bool {
    let respelled = || Chain { as_written: None, ..chain.clone() }.to_v3(dtype);
    chain.as_written.as_ref().is_none_or(|written| *written == respelled())
}

/// The `fill_value` and attributes that keep both the storage fill and the marker, if any do.
/// In v2 one value is both, and `null` stands for zeros, or for NaT, and no marker.
fn fill_and_marker(meta: &Meta, has_missing_chunks: bool) -> Option<(Option<Bytes>, Attrs)> {
    let (Meta { dtype, fill, .. }, mut attrs) = (meta, meta.cf_attrs());
    let element = |name| {
        let attr = attrs.get(name)?;
        match (attr.numbers().as_deref(), attr.value.as_str()) {
            (Some(_), _) if dtype.is_complex() => dtype.parse_fill(&attr.value, &Packing::Little).ok(),
            (Some(&[number]), _) => dtype.element(number).map(Bytes::from),
            (_, Some(text)) => (dtype.element_text(fill)? == text).then(|| fill.clone()),
            _ => None,
        }
    };
    let is_nan = |element: &[u8]| match dtype.complex_parts(element) {
        Some(parts) => parts.iter().any(|part| part.is_nan()),
        None if dtype.is_time() => element == NOT_A_TIME.to_le_bytes(),
        None => dtype.number(element).is_some_and(|number| number.is_nan()),
    };
    let is_marked_anyway = attrs.get("_FillValue").is_none()
        && (meta.fill_is_marker || is_nan(fill) || element("missing_value").as_ref() == Some(fill));
    let written = match element("_FillValue") {
        Some(marker) if !has_missing_chunks || marker == fill || (is_nan(&marker) && is_nan(fill)) => {
            // VirtualiZarr sees only the attribute, and we too need it for a zero on kerchunk's unnamed dimensions.
            if is_nan(&marker) || (meta.attrs.get("_FillValue").is_none() && !meta.is_plain_hdf5()) {
                attrs.remove("_FillValue");
            }
            Some(marker)
        }
        _ if *fill == dtype.zero() && !dtype.is_time() => None,
        _ if is_marked_anyway => Some(fill.clone()),
        _ if has_missing_chunks => return None,
        _ => None,
    };
    Some((written, attrs))
}

impl Manifest {
    /// What another tool needs to know of each location: its `path` if it is local, and its `stamp` if it is verified.
    ///
    /// # Errors
    /// `Access` if a location carries a credential, and `Stale` if references to one disagree on its stamp.
    pub fn exported_sources(&self) -> Result<Json> {
        let mut sources = IndexMap::<String, (Option<String>, Option<Stamp>)>::new();
        self.for_each_page(|_, page| {
            page.sources().iter().try_for_each(|source| {
                super::locations::check_no_credential(source)?;
                let (_, known) =
                    sources.entry(source.location().into()).or_insert_with(|| (source.path_text(), None));
                let stamp = source.stamp().filter(|_| source.access().options.verify);
                let agrees = stamp.is_none_or(|stamp| known.get_or_insert_with(|| stamp.clone()) == stamp);
                ensure!(agrees, Stale, "{source} changed between two scans of it; scan it again");
                Ok(())
            })
        })?;
        let described = sources.into_iter().map(|(location, (path, stamp))| {
            (location, object! { "path" => path, "stamp" => stamp.map(|stamp| stamp.to_json()) })
        });
        Ok(described.collect::<Object>().into())
    }
}
