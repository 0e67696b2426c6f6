//! Reads one array's Zarr metadata, v2 or v3.

use std::sync::Arc;

use crate::array::{Array, Chunked, Chunks, Folder, KeyEncoding, Label, Origin};
use crate::error::{Result, bail, ensure};
use crate::grid::{Grid, Units};
use crate::json::Json;
use crate::manifest::Manifest;
use crate::meta::{Attr, Attrs, Chain, DataType, Meta, Number, Packing, from_base64};
use crate::source::{self, Options, Source};

/// The members of a v3 array's metadata that we understand. The last seven are our own.
const V3_MEMBERS: [&str; 18] = [
    "zarr_format",
    "node_type",
    "shape",
    "data_type",
    "chunk_grid",
    "chunk_key_encoding",
    "fill_value",
    "codecs",
    "attributes",
    "dimension_names",
    "storage_transformers",
    "attribute_types",
    "fill_is_marker",
    "name",
    "file",
    "threads",
    "manifest",
    "folder",
];

pub(crate) struct ArrayDocument {
    pub meta: Arc<Meta>,
    pub grid: Grid,
    pub chain: Arc<Chain>,
    pub keys: KeyEncoding,
    pub is_v3: bool,
}

impl ArrayDocument {
    /// A v2 document carries its `.zattrs` as the member `attributes`.
    pub(crate) fn parse(document: &Json) -> Result<Self> {
        let shape = document.counts("shape")?;
        crate::limits::check_rank(shape.len())?;
        match document.get("zarr_format").as_count() {
            Some(2) => Self::parse_v2(document, &shape),
            None if !document.get("dtype").is_null() => Self::parse_v2(document, &shape),
            Some(3) | None => Self::parse_v3(document, &shape),
            Some(other) => bail!(Format, "Zarr format {other} is not supported"),
        }
    }

    /// Whether the document names a data type that we lack, as opposed to being malformed.
    pub(super) fn has_foreign_type(document: &Json) -> bool {
        let name =
            [document.get("dtype"), document.get("data_type")].into_iter().find(|name| !name.is_null());
        name.is_some_and(|name| {
            DataType::parse(name).is_err_and(|error| error.kind() == crate::ErrorKind::Format)
        })
    }

    fn parse_v2(document: &Json, shape: &[u64]) -> Result<Self> {
        let (mut dtype, packing) = DataType::parse(document.field("dtype", "a type", Some)?)?;
        let chain = Chain::from_v2(document, &mut dtype, packing.clone(), shape.len())?;
        let mut meta = parse_meta(document, dtype, &packing, shape.len())?;
        if document.get("fill_value").is_null() {
            meta.fill = meta.dtype.null_fill();
        }
        meta.fill_is_marker =
            !(document.get("fill_value").is_null() || meta.is_plain_hdf5() && meta.fill == meta.dtype.zero());
        if let Some(marker) = meta.marker().filter(|_| meta.attrs.get("_FillValue").is_some()) {
            meta.attrs.insert("_FillValue", marker);
        }
        let keys =
            KeyEncoding { prefixed: false, separator: separator(document.get("dimension_separator"), '.')? };
        let grid = Grid::regular(shape, &document.counts("chunks")?)?;
        Ok(Self { meta: meta.into(), grid, chain: chain.into(), keys, is_v3: false })
    }

    fn parse_v3(document: &Json, shape: &[u64]) -> Result<Self> {
        for (name, value) in document.as_object().into_iter().flatten() {
            let is_empty = value.is_null() || value.as_list().is_some_and(<[_]>::is_empty);
            let known = V3_MEMBERS.contains(&name.as_str()) && name != "storage_transformers";
            ensure!(
                known || is_empty || *value.get("must_understand") == Json::Bool(false),
                Format,
                "the extension {name:?} is not supported"
            );
        }
        let (meta, packing) = parse_v3_meta(document, shape.len())?;
        let chain = Chain::from_v3(document.list("codecs")?, &meta.dtype, &packing, shape.len())?;
        let encoding = document.get("chunk_key_encoding");
        let given = encoding.get("configuration").get("separator");
        let keys = match encoding.as_str().or(encoding.get("name").as_str()).unwrap_or("default") {
            "default" => KeyEncoding { prefixed: true, separator: separator(given, '/')? },
            "v2" => KeyEncoding { prefixed: false, separator: separator(given, '.')? },
            other => bail!(Format, "the chunk key encoding {other:?} is not supported"),
        };
        let grid = Grid::from_json(shape, document.field("chunk_grid", "a grid", Some)?)?;
        Ok(Self { meta: meta.into(), grid, chain: chain.into(), keys, is_v3: true })
    }

    /// The array's chunks as files in the folder `source`.
    pub(super) fn folder(&self, source: &Source) -> Chunks {
        Chunks::Folder(Folder { source: source.child(""), keys: self.keys, is_v3: self.is_v3 })
    }

    pub(super) fn with_chunks(&self, chunks: Chunks, label: Label) -> Result<Array> {
        Array::from_chunks(
            self.meta.clone(),
            Chunked { grid: self.grid.clone(), chain: self.chain.clone(), chunks },
            label,
        )
    }
}

fn separator(given: &Json, by_default: char) -> Result<char> {
    match given.as_str() {
        Some(".") => Ok('.'),
        Some("/") => Ok('/'),
        _ if given.is_null() => Ok(by_default),
        _ => bail!(Format, "the separator must be \".\" or \"/\", not {}", given.excerpt()),
    }
}

/// `data_type` may also be a NumPy name, whose byte order and padding then apply.
pub(super) fn parse_v3_meta(document: &Json, rank: usize) -> Result<(Meta, Packing)> {
    let (dtype, packing) = DataType::parse(document.field("data_type", "a type", Some)?)?;
    let meta = parse_meta(document, dtype, &Packing::Little, rank)?;
    Ok((Meta { fill_is_marker: document.flag("fill_is_marker"), ..meta }, packing))
}

/// A numeric marker that is written as text. xarray writes each float in one as the base64 of a float64.
fn spelled_marker(value: &Json, dtype: &DataType) -> Option<Attr> {
    let coded = |value: &Json| from_base64(value.as_str()?)?.try_into().ok().map(f64::from_le_bytes);
    if dtype.is_complex() {
        return value.as_list()?.iter().map(coded).collect::<Option<Json>>().map(Attr::from);
    }
    let text = value.as_str().filter(|_| dtype.is_real())?;
    let float = || text.parse().ok().or_else(|| coded(value).filter(|_| dtype.is_float()));
    let number = text.parse().map(Number::Int).ok().or_else(|| float().map(Number::Float))?;
    Some(Attr { value: number.into(), dtype: dtype.element(number).map(|_| dtype.clone()) })
}

fn parse_meta(document: &Json, dtype: DataType, packing: &Packing, rank: usize) -> Result<Meta> {
    let mut attrs = Attrs::from_document(document)?;
    let names = |list: &Json| {
        let list = list.as_list().filter(|names| names.len() == rank)?;
        Some(list.iter().map(|name| name.as_str().map(String::from)).collect::<Vec<_>>())
    };
    let from_attribute = attrs.get("_ARRAY_DIMENSIONS").and_then(|attr| names(&attr.value));
    if from_attribute.is_some() {
        attrs.remove("_ARRAY_DIMENSIONS");
    }
    let dims = names(document.get("dimension_names")).or(from_attribute).unwrap_or(vec![None; rank]);
    if let Some(marker) = attrs.get("_FillValue").and_then(|marker| spelled_marker(&marker.value, &dtype)) {
        attrs.insert("_FillValue", marker);
    }
    Ok(Meta {
        fill: dtype.parse_fill(document.get("fill_value"), packing)?,
        dtype,
        fill_is_marker: false,
        dims,
        attrs,
    })
}

impl Array {
    /// An array of the chunks in `manifest`, described by Zarr v2 or v3 metadata.
    ///
    /// Attributes go in the member `attributes`, and may be typed by `attribute_types`, a map from
    /// name to data type. The members `name` and `file` label the array in messages.
    ///
    /// ```
    /// use zarrweave::{Array, Json, Manifest, Reference};
    ///
    /// let manifest = Manifest::new(&[2], [([1], Reference::Inline(vec![7, 8].into()))])?;
    /// let metadata = Json::parse(br#"{"shape": [4], "chunks": [2], "dtype": "|u1", "fill_value": 9}"#)?;
    /// let values = Array::from_manifest(manifest, &metadata)?.read::<u8>(&[])?;
    /// assert_eq!(values, ndarray::arr1(&[9, 9, 7, 8]).into_dyn());
    /// # Ok::<(), zarrweave::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Format` if the metadata is invalid or its grid is not the manifest's.
    pub fn from_manifest(manifest: Manifest, metadata: &Json) -> Result<Self> {
        ArrayDocument::parse(metadata)?
            .with_chunks(Chunks::Manifest(manifest), Label::from_document(metadata))
    }

    /// The ordinary Zarr array in the folder at `location`, described by `metadata` instead of its own file.
    ///
    /// # Errors
    /// `Format` if the metadata is invalid.
    pub fn from_folder(location: &str, metadata: &Json, options: &Options) -> Result<Self> {
        let source = Source::named(location, options)?;
        let origin = Origin { threads: options.threads, ..Origin::default() }.into();
        let document = ArrayDocument::parse(metadata)?;
        document.with_chunks(document.folder(&source), Label { origin, ..Label::from_document(metadata) })
    }
}

impl Label {
    pub(crate) fn from_document(document: &Json) -> Self {
        let file = document.get("file").as_str().map(|file| source::redact(file).into());
        let threads = document.get("threads").as_count().map(|threads| threads.max(1) as usize);
        Self {
            name: document.get("name").as_str().unwrap_or("").into(),
            origin: Origin { file, threads, identity: None }.into(),
        }
    }
}

impl Units {
    /// The units of the array that Zarr v2 or v3 `metadata` describes. `shape` and `chunk_grid` are enough.
    ///
    /// # Errors
    /// `Format` if the metadata is invalid.
    pub fn from_metadata(metadata: &Json) -> Result<Self> {
        if metadata.get("codecs").is_null() && metadata.get("dtype").is_null() {
            return Self::new(Grid::from_json(&metadata.counts("shape")?, metadata.get("chunk_grid"))?, None);
        }
        let document = ArrayDocument::parse(metadata)?;
        Self::of(&document.grid, &document.chain)
    }
}
