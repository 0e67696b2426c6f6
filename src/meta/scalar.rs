//! Fill values, in every spelling that Zarr writers use.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;

use super::{DataType, Number, Packing};
use crate::error::{Result, error};
use crate::json::{Json, Object};

/// The missing time, in NumPy and xarray.
pub(crate) const NOT_A_TIME: i64 = i64::MIN;

pub(crate) fn from_base64(text: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    STANDARD.decode(text).ok()
}

pub(crate) fn to_base64(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

impl DataType {
    /// Zeros, or an empty string.
    pub(crate) fn zero(&self) -> Bytes {
        vec![0; self.size().unwrap_or(0)].into()
    }

    /// What a `fill_value` of null stands for in Zarr v2, as zarr-python reads it: "not a time", or else zeros.
    pub(crate) fn null_fill(&self) -> Bytes {
        if self.is_time() { NOT_A_TIME.to_le_bytes().to_vec().into() } else { self.zero() }
    }

    /// Reads a `fill_value`. A record given in base64 is packed as `packing` says.
    pub(crate) fn parse_fill(&self, value: &Json, packing: &Packing) -> Result<Bytes> {
        if let Some(size) = self.size().filter(|&size| size > 1 << 16) {
            crate::limits::check_room(2 * size as u64)?;
        }
        let fill =
            if value.is_null() { Some(self.zero()) } else { self.fill(value, packing).map(Bytes::from) };
        fill.ok_or_else(|| error!(Format, "the fill value {} does not fit the type {self}", value.excerpt()))
    }

    fn fill(&self, value: &Json, packing: &Packing) -> Option<Vec<u8>> {
        let padded = |mut bytes: Vec<u8>, size: usize| {
            (bytes.len() <= size).then(|| bytes.resize(size, 0))?;
            Some(bytes)
        };
        let size = self.size().unwrap_or(0);
        match (self, value) {
            (Self::String, Json::Text(text)) => Some(text.clone().into()),
            // Zarr 2 wrote 0 for arrays of objects, and Zarr 3 reads that as the string "0".
            (Self::String, Json::Int(_) | Json::Float(_)) => Some(value.to_string().into()),
            (Self::Bool, Json::Bool(truth)) => Some(vec![u8::from(*truth)]),
            (_, Json::Int(0)) => Some(vec![0; size]),
            (Self::Bytes, _) => fill_bytes(value),
            (Self::FixedBytes(_) | Self::Raw(_), _) => padded(fill_bytes(value)?, size),
            (Self::FixedString(_), Json::Text(text)) => {
                padded(text.chars().flat_map(|c| u32::from(c).to_le_bytes()).collect(), size)
            }
            (Self::Complex64 | Self::Complex128, _) => {
                let half = self.complex_half();
                let parts =
                    value.as_list().filter(|parts| parts.len() == 2).unwrap_or(std::slice::from_ref(value));
                let parts: Option<Vec<_>> = parts.iter().map(|part| half.fill(part, packing)).collect();
                padded(parts?.concat(), size)
            }
            (Self::Record(fields), Json::Object(_)) => {
                let values = fields.iter().map(|field| {
                    Some(field.dtype.parse_fill(value.get(&field.name), packing).ok()?.repeat(field.count()))
                });
                Some(values.collect::<Option<Vec<_>>>()?.concat())
            }
            (Self::Record(_), _) => {
                let stored = padded(fill_bytes(value)?, packing.stored_size(self))?;
                let Packing::Fields { moves, .. } = packing else { return Some(stored) };
                let mut element = vec![0; size];
                for step in moves.iter() {
                    let field = &mut element[step.to..][..step.len];
                    field.copy_from_slice(&stored[step.from..][..step.len]);
                    field.chunks_exact_mut(step.word).for_each(<[u8]>::reverse);
                }
                Some(element)
            }
            (_, Json::Text(text)) if self.is_time() && text == "NaT" => Some(NOT_A_TIME.to_le_bytes().into()),
            (_, Json::Text(text)) => match text.strip_prefix("0x") {
                Some(hex) if hex.len() == 2 * size && size <= 8 => {
                    Some(u64::from_str_radix(hex, 16).ok()?.to_le_bytes()[..size].into())
                }
                _ => self.element(
                    text.parse().map(Number::Int).or_else(|_| text.parse().map(Number::Float)).ok()?,
                ),
            },
            (_, Json::Bool(truth)) => self.element(Number::Int((*truth).into())),
            _ => self.element(Number::from_json(value)?),
        }
    }

    /// Writes a `fill_value` that both Zarr formats read. With `exact`, an unusual NaN keeps its bits, as v3 allows.
    pub(crate) fn fill_to_json(&self, fill: &[u8], exact: bool) -> Json {
        match (self, self.number(fill)) {
            (_, Some(Number::Float(x))) if x.is_nan() => {
                if exact && self.element(Number::Float(f64::NAN)).is_some_and(|usual| usual != fill) {
                    fill.iter().rev().fold("0x".to_owned(), |hex, byte| format!("{hex}{byte:02x}")).into()
                } else {
                    "NaN".into()
                }
            }
            (_, Some(Number::Float(x))) if x.is_infinite() => Json::Float(x).to_string().into(),
            (_, Some(number)) => number.into(),
            (Self::Bool, _) => (fill[0] != 0).into(),
            _ if self.is_time() => Self::Int64.fill_to_json(fill, exact),
            (Self::Complex64 | Self::Complex128, _) => fill
                .chunks(fill.len() / 2)
                .map(|part| self.complex_half().fill_to_json(part, exact))
                .collect(),
            (Self::String | Self::FixedString(_), _) => self.element_text(fill).into(),
            (Self::Record(fields), _) if exact && fields.iter().all(|field| field.shape.is_empty()) => {
                let mut rest = fill;
                let values = fields.iter().map(|field| {
                    let element = rest.split_off(..field.dtype.size().unwrap_or(0)).unwrap_or_default();
                    (field.name.clone(), field.dtype.fill_to_json(element, exact))
                });
                // Not all bytes have a spelling: a field of text may hold something that is no character.
                let by_name = values.collect::<Object>().into();
                let is_exact = self.fill(&by_name, &Packing::Little).is_some_and(|again| again == fill);
                if is_exact { by_name } else { to_base64(fill).into() }
            }
            (Self::FixedBytes(_), _) => to_base64(without_padding(fill)).into(),
            _ => to_base64(fill).into(),
        }
    }

    /// The text of one element of a string type.
    pub(crate) fn element_text(&self, fill: &[u8]) -> Option<String> {
        String::from_utf8(self.text_bytes(fill)?.into()).ok()
    }

    /// One element of a string type without its padding, and in UTF-8 where it was in UTF-32.
    #[inline]
    pub(crate) fn text_bytes<'a>(&self, element: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        match self {
            Self::String => Some(element.into()),
            Self::FixedBytes(_) => Some(without_padding(element).into()),
            Self::FixedString(_) => {
                let words = &element.as_chunks().0[..without_padding(element).len().div_ceil(4)];
                let characters = words.iter().map(|&word| char::from_u32(u32::from_le_bytes(word)));
                Some(characters.collect::<Option<String>>()?.into_bytes().into())
            }
            _ => None,
        }
    }

    /// The real and imaginary part of one element of a complex type.
    pub(crate) fn complex_parts(&self, element: &[u8]) -> Option<[f64; 2]> {
        let (real, imaginary) = self.is_complex().then(|| element.split_at(element.len() / 2))?;
        let part = |bytes| self.complex_half().number(bytes).map(Number::to_f64);
        Some([part(real)?, part(imaginary)?])
    }

    pub(crate) fn is_complex(&self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    pub(crate) fn complex_half(&self) -> DataType {
        if *self == Self::Complex64 { Self::Float32 } else { Self::Float64 }
    }
}

fn without_padding(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

/// Bytes in base64 or as a list of numbers. Old writers left text that is not base64 as it was.
fn fill_bytes(value: &Json) -> Option<Vec<u8>> {
    match value {
        Json::Text(text) => from_base64(text).or_else(|| Some(text.clone().into())),
        _ => value.as_list()?.iter().map(|byte| byte.as_count()?.try_into().ok()).collect(),
    }
}
