//! What stored numbers mean, as the CF attributes say and as xarray decodes them.

use super::{Calendar, TimeUnits};
use crate::json::Json;
use crate::meta::{Attr, DataType, Meta, NOT_A_TIME, Number};

/// Two arrays with equal encodings can be joined without touching a value.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Encoding {
    pub dtype: DataType,
    /// `dtype` after `_Unsigned`.
    pub read_as: DataType,
    /// Values of `read_as` that mean "no data", in rising order. NaN always does, and is left out.
    pub markers: Vec<Number>,
    pub scale: Option<Packer>,
    pub offset: Option<Packer>,
    pub time: Option<TimeUnits>,
    /// Attributes that bear on the values but are not numbers, and so cannot be reconciled.
    pub opaque: Vec<(&'static str, Json)>,
}

/// A `scale_factor` or `add_offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Packer {
    pub value: f64,
    pub is_float32: bool,
}

impl Encoding {
    /// The attributes that say how stored values are masked and unpacked.
    pub(crate) const PACKING: [&str; 5] =
        ["_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"];

    /// Attributes that hold stored values, and are wrong once those are rescaled or if parts disagree on them.
    pub(crate) const STORED_VALUES: [&str; 7] = [
        "valid_range",
        "valid_min",
        "valid_max",
        "actual_range",
        "flag_values",
        "flag_masks",
        "flag_meanings",
    ];

    pub(crate) fn depends_on(attribute: &str) -> bool {
        Self::PACKING.contains(&attribute) || ["units", "calendar", "dtype"].contains(&attribute)
    }

    pub(crate) fn of(meta: &Meta) -> Self {
        use DataType::*;
        let signs = [(Int8, UInt8), (Int16, UInt16), (Int32, UInt32), (Int64, UInt64)];
        let read_as = signs.into_iter().find_map(|(signed, unsigned)| match meta.attrs.text("_Unsigned") {
            Some("true") if meta.dtype == signed => Some(unsigned),
            Some("false") if meta.dtype == unsigned => Some(signed),
            _ => None,
        });
        let read_as = read_as.unwrap_or(meta.dtype.clone());

        let mut opaque = Vec::new();
        let mut numbers = |name: &'static str, attr: Option<&Attr>, most: usize| {
            let attr = attr.filter(|attr| !attr.value.is_null() && attr.value.as_str() != Some(""))?;
            let numbers = attr.numbers().filter(|numbers| {
                let nans = numbers.iter().filter(|number| number.is_nan()).count();
                let is_nan =
                    nans == numbers.len() || (meta.dtype.is_complex() && name == "_FillValue" && nans > 0);
                numbers.len() <= most && (meta.dtype.is_real() || is_nan)
            });
            opaque.extend(numbers.is_none().then(|| (name, attr.value.clone())));
            numbers
        };
        let fill = numbers("_FillValue", meta.marker().as_ref(), usize::MAX).unwrap_or_default();
        let missing =
            numbers("missing_value", meta.attrs.get("missing_value"), usize::MAX).unwrap_or_default();
        let mut packer = |name| {
            let attr = meta.attrs.get(name);
            let value = numbers(name, attr, 1)?.first()?.to_f64();
            Some(Packer { value, is_float32: attr?.dtype == Some(Float32) })
        };
        let (scale, offset) = (packer("scale_factor"), packer("add_offset"));

        // As in xarray, `_FillValue` shares the values' bits, and `missing_value` is compared as it stands.
        let through = |stored: &DataType, marker| {
            stored.element(marker).and_then(|bits| read_as.number(&bits)).unwrap_or(marker)
        };
        let fill = fill.into_iter().map(|marker| through(&meta.dtype, marker));
        let missing = missing.into_iter().map(|marker| through(&read_as, marker));
        let mut markers: Vec<_> =
            fill.chain(missing).filter(|marker| !marker.is_nan() && meta.dtype.is_real()).collect();
        markers.sort_by(|a, b| a.to_f64().total_cmp(&b.to_f64()));
        markers.dedup();

        let calendar = Calendar::named(meta.attrs.text("calendar"));
        // xarray marks durations so, and picks their unit file by file.
        let is_duration = meta.attrs.text("dtype").is_some_and(|dtype| dtype.starts_with("timedelta64"));
        let parse =
            |units| if is_duration { TimeUnits::duration(units) } else { TimeUnits::parse(units, &calendar) };
        let time = meta.attrs.text("units").and_then(parse);
        Self { dtype: meta.dtype.clone(), read_as, markers, scale, offset, time, opaque }
    }

    pub(crate) fn is_packed(&self) -> bool {
        self.scale.is_some() || self.offset.is_some()
    }

    /// Whether decoding changes the numbers, beyond masking some.
    pub(crate) fn rescales(&self) -> bool {
        self.is_packed() || self.read_as != self.dtype
    }

    /// Whether the stored values are the real ones, with none standing for "no data".
    pub(crate) fn is_plain(&self) -> bool {
        !self.rescales() && self.markers.is_empty()
    }

    /// Whether 64-bit ticks have NumPy's NaT among their values, as xarray writes it with no attribute to say so.
    pub(crate) fn has_not_a_time(&self) -> bool {
        self.read_as.is_time() || (self.time.is_some() && self.read_as == DataType::Int64)
    }

    /// Whether `value`, of `read_as`, means "no data".
    pub(crate) fn is_missing(&self, value: Number) -> bool {
        value.is_nan()
            || self.markers.iter().any(|marker| marker.order(&value).is_eq())
            || (self.has_not_a_time() && value == Number::Int(NOT_A_TIME.into()))
    }

    /// The type that xarray gives the values when it unpacks and masks them.
    pub(crate) fn decoded_type(&self) -> DataType {
        let size = self.read_as.size().unwrap_or(0);
        let single = match (self.scale, self.offset) {
            (None, None) if self.markers.is_empty() || self.read_as.is_float() => {
                return self.read_as.clone();
            }
            (None, None) => size <= 2,
            (Some(scale), Some(offset)) => {
                scale.is_float32 && offset.is_float32 && !(self.read_as.is_integer() && size == 4)
            }
            (Some(scale), None) => scale.is_float32,
            (None, Some(_)) => false,
        };
        if single { DataType::Float32 } else { DataType::Float64 }
    }
}
