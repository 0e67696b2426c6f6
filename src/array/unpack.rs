//! Descriptions of values that are already unpacked and masked.

use super::{Array, Conversion, Encoding};
use crate::error::{Result, bail};
use crate::json::Json;
use crate::meta::{Attr, DataType, Meta, NOT_A_TIME};
use crate::select::Selection;

impl Array {
    /// A view whose values are unpacked and masked as xarray would: `scale_factor`, `add_offset` and
    /// `_Unsigned` are applied, and markers become NaN. An array that needs none of that is returned as it is.
    ///
    /// # Errors
    /// `Format` if one of those attributes is not a number.
    pub fn unpacked(&self) -> Result<Array> {
        let encoding = self.encoding();
        if let Some((name, value)) = encoding.opaque.first().filter(|_| self.dtype().is_real()) {
            bail!(
                Format,
                "{}: the attribute {name:?} must be a number, not {}",
                self.label(),
                value.excerpt()
            );
        }
        if encoding.is_plain() {
            return Ok(self.clone());
        }
        let masked = !encoding.markers.is_empty();
        let meta = self.meta().clone().decoded(encoding.decoded_type(), encoding.rescales(), masked);
        self.view_as(&Selection::all(self.shape())?, meta.with_fill_of(self)?)
    }
}

impl Meta {
    /// For values of `dtype` that need no more decoding. If some are `masked`, it declares what those become.
    pub(crate) fn decoded(self, dtype: DataType, rescaled: bool, masked: bool) -> Self {
        let mut meta = Self { dtype, fill_is_marker: false, ..self };
        for name in Encoding::PACKING.iter().chain(Encoding::STORED_VALUES.iter().filter(|_| rescaled)) {
            meta.attrs.remove(name);
        }
        if masked {
            let value = if meta.dtype.is_float() { Json::Float(f64::NAN) } else { NOT_A_TIME.into() };
            meta.attrs.insert("_FillValue", Attr { value, dtype: Some(meta.dtype.clone()) });
        }
        meta
    }

    /// With the storage fill of `array`, converted. It is for show: each part's gaps hold its own fill.
    pub(crate) fn with_fill_of(mut self, array: &Array) -> Result<Self> {
        self.fill = array.meta().fill.clone();
        let mut fill = self.dtype.zero().to_vec();
        if let Some(conversion) = Conversion::between(array.encoding(), &Encoding::of(&self))? {
            self.fill = conversion.apply(&self.fill, &mut fill).map_or(self.dtype.zero(), |()| fill.into());
        }
        Ok(self)
    }
}
