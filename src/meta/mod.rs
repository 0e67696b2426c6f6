//! What an array holds and how its chunks are encoded, as plain descriptions.

mod attrs;
mod chain;
mod codec;
mod dtype;
mod dtype_names;
mod number;
mod promotion;
mod scalar;

use bytes::Bytes;

pub use attrs::{Attr, Attrs};
pub(crate) use chain::{Chain, Serializer, Shard};
pub(crate) use codec::{Checksum, Codec, Compression, Filter, Step, Typed};
pub use dtype::{DataType, Field, TimeUnit};
pub(crate) use dtype::{Move, Packing};
pub(crate) use number::{Number, Numeric, with_numeric};
pub(crate) use scalar::{NOT_A_TIME, from_base64, to_base64};

use crate::json::Json;

/// The description of an array's values, apart from its shape and storage.
#[derive(Clone, Debug, PartialEq)]
pub struct Meta {
    /// The type of the values that reads give.
    pub dtype: DataType,
    /// What a missing chunk holds: one element in native byte order, or the bytes of one string.
    pub fill: Bytes,
    /// Whether the fill also means "no data", as a non-null `fill_value` does in Zarr v2.
    pub fill_is_marker: bool,
    /// One name, or none, per axis.
    pub dims: Vec<Option<String>>,
    /// The attributes.
    pub attrs: Attrs,
}

impl Meta {
    /// The value that means "no data", in the form of a `_FillValue` attribute. A complex one is a list of two.
    pub fn marker(&self) -> Option<Attr> {
        if !self.fill_is_marker {
            return self.attrs.get("_FillValue").filter(|attr| !attr.value.is_null()).cloned();
        }
        match (self.dtype.number(&self.fill), self.dtype.complex_parts(&self.fill)) {
            (Some(number), _) => Some(Attr { value: number.into(), dtype: Some(self.dtype.clone()) }),
            (_, Some(parts)) => Some(Json::from(parts.to_vec()).into()),
            _ => self.dtype.element_text(&self.fill).map(|text| Json::from(text).into()),
        }
    }

    /// The attributes as CF readers expect them, with the marker as `_FillValue`.
    pub fn cf_attrs(&self) -> Attrs {
        let mut attrs = self.attrs.clone();
        if let Some(marker) = self.marker() {
            attrs.insert("_FillValue", marker);
        }
        attrs
    }

    /// Whether it has the axes of plain HDF5, to which kerchunk gives a fill of zero that marks nothing.
    pub(crate) fn is_plain_hdf5(&self) -> bool {
        !self.dims.is_empty() && self.dims.iter().all(|dim| dim.as_deref().is_some_and(is_phony))
    }

    /// The name of the variable that holds this coordinate's cell bounds.
    pub(crate) fn bounds(&self) -> Option<&str> {
        self.attrs.text("bounds").or(self.attrs.text("climatology"))
    }

    /// The axis that has the dimension name `dim`.
    pub fn axis_of(&self, dim: &str) -> Option<usize> {
        self.dims.iter().position(|name| name.as_deref() == Some(dim))
    }
}

/// Whether `dim` is a name made up for an axis of plain HDF5. Those are numbered file by file, and mean nothing.
pub(crate) fn is_phony(dim: &str) -> bool {
    dim.starts_with("phony_dim_")
}

/// Whether `order` lists each of `rank` axes once.
pub(crate) fn is_permutation(order: &[usize], rank: usize) -> bool {
    order.len() == rank && (0..rank).all(|axis| order.contains(&axis))
}
