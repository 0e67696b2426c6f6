//! Arrays as standard Zarr v3, exactly or not at all.

use super::export::{has_v2_form, one_grid, refusal};
use crate::array::{Array, Chunked};
use crate::error::Result;
use crate::grid::Grid;
use crate::json::{Json, object};
use crate::meta::{Codec, DataType, Filter, Meta, Packing, Serializer, Step, to_base64};

impl Array {
    /// Standard Zarr v3 metadata for the stored chunks, to go with the manifest into other tools.
    ///
    /// # Errors
    /// `Format` if Zarr v3 cannot describe them.
    pub fn zarr_metadata(&self) -> Result<Json> {
        let Chunked { grid, chain, .. } = one_grid(self, "Zarr v3")?;
        let mut codecs = chain.to_v3(self.dtype()).as_list().unwrap_or_default().to_vec();
        if has_v2_form(chain, self.dtype()) {
            // Filters on values come before the serialiser in v3, where they see only native numbers in C order.
            let on_values = |step: &Step| match step {
                Step::Filter(
                    Filter::Cast { stored, decoded }
                    | Filter::Delta { stored, decoded }
                    | Filter::Scale { stored, decoded, .. },
                ) => Some(!stored.big && !decoded.big),
                Step::Filter(Filter::PackBools) | Step::Nothing => Some(true),
                _ => None,
            };
            let leading =
                chain.codecs.iter().take_while(|codec| on_values(&codec.step) == Some(true)).count();
            let is_plain =
                chain.order.is_sorted() && chain.serializer == Serializer::Elements(Packing::Little);
            let later = chain
                .levels()
                .flat_map(|level| &level.codecs)
                .skip(leading)
                .any(|codec| on_values(&codec.step).is_some());
            if later || (leading > 0 && !is_plain) || fails_in_numcodecs(&chain.codecs) {
                return Err(refusal(self, "Zarr v3", "its filters would be read differently there"));
            }
            codecs[..=leading].rotate_left(usize::from(leading > 0));
        }
        let mut repacked = chain.has_repacked_records();
        if is_big_endian_record(&chain.serializer, self.dtype()) {
            let serializer = codecs.iter_mut().find(|codec| codec.get("name").as_str() == Some("bytes"));
            if let Some(codec) = serializer {
                codec.set("configuration", object! { "endian" => "big" });
            }
            repacked = false;
        }
        if repacked || self.dtype().has_shaped_field() {
            let reason = "its records have padding, fields of both byte orders or fields with a shape";
            return Err(refusal(self, "Zarr v3", reason));
        }
        standard_v3(self.meta(), grid, codecs.into())
    }
}

/// zarr-python forgets that `quantize` can change the type, and numcodecs shuffles only whole elements.
fn fails_in_numcodecs(codecs: &[Codec]) -> bool {
    codecs.iter().enumerate().any(|(place, codec)| match &codec.step {
        Step::Filter(Filter::Cast { stored, decoded }) => {
            codec.id == "quantize" && stored.dtype != decoded.dtype
        }
        Step::Filter(Filter::Shuffle { size }) => {
            let checksums =
                codecs[..place].iter().filter(|earlier| matches!(earlier.step, Step::Checksum { .. }));
            !(4 * checksums.count()).is_multiple_of(*size)
        }
        _ => false,
    })
}

/// Whether it stores records with every field big-endian and no padding, as v3's `bytes` codec can say.
fn is_big_endian_record(serializer: &Serializer, dtype: &DataType) -> bool {
    match (serializer, dtype.big_endian()) {
        (
            Serializer::Elements(Packing::Fields { size, moves, .. }),
            Ok(Packing::Fields { size: big_size, moves: big_moves, .. }),
        ) => (size, moves) == (&big_size, &big_moves),
        _ => false,
    }
}

/// Records get their older name, `structured`, which every zarr-python 3 reads. Its fill is base64.
fn portable_name(dtype: &DataType) -> Json {
    let DataType::Record(fields) = dtype else { return dtype.to_v3() };
    let fields = fields.iter().map(|field| vec![field.name.as_str().into(), portable_name(&field.dtype)]);
    object! { "name" => "structured", "configuration" => object! { "fields" => fields.collect::<Json>() } }
}

/// Standard v3 metadata, with the marker where xarray looks for it.
pub(crate) fn standard_v3(meta: &Meta, grid: &Grid, codecs: Json) -> Result<Json> {
    let (mut attrs, coded) = (meta.cf_attrs(), |number: f64| Json::from(to_base64(&number.to_le_bytes())));
    match attrs.get("_FillValue").map(|marker| (marker.value.clone(), marker.numbers())) {
        Some((_, Some(numbers))) if meta.dtype.is_float() && numbers.len() == 1 => {
            attrs.insert("_FillValue", coded(numbers[0].to_f64()));
        }
        Some((_, Some(numbers))) if meta.dtype.is_complex() && matches!(numbers.len(), 1 | 2) => {
            let parts = [0, 1].map(|part| coded(numbers.get(part).map_or(0.0, |number| number.to_f64())));
            attrs.insert("_FillValue", Json::from(parts.to_vec()));
        }
        Some((_, Some(numbers))) if meta.dtype.is_integer() && numbers.len() == 1 => {
            attrs.remove("_FillValue");
            if let Some(marker) = numbers[0].to_int() {
                attrs.insert("_FillValue", Json::Int(marker));
            }
        }
        _ => {}
    }
    let mut document = object! {
        "zarr_format" => 3,
        "node_type" => "array",
        "shape" => grid.shape().as_slice(),
        "data_type" => portable_name(&meta.dtype),
        "chunk_grid" => grid.to_json()?,
        "chunk_key_encoding" => object! { "name" => "default", "configuration" => object! { "separator" => "/" } },
        "fill_value" => meta.dtype.fill_to_json(&meta.fill, !matches!(meta.dtype, DataType::Record(_))),
        "codecs" => codecs,
        "attributes" => attrs.values(),
    };
    if meta.dims.iter().any(Option::is_some) || meta.dims.is_empty() {
        document.set("dimension_names", meta.dims.clone());
    }
    Ok(document)
}
