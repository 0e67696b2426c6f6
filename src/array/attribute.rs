//! An attribute as an array, so that bindings read it as they read any values.

use super::{Array, Label};
use crate::codec::encode_strings;
use crate::error::Result;
use crate::json::Json;
use crate::meta::{Attr, DataType, Meta};

impl Array {
    /// An attribute's value as an array of no dimensions or, for a list, of one. What is neither numbers,
    /// booleans nor strings becomes its JSON text.
    pub(crate) fn from_attr(attr: &Attr) -> Result<Self> {
        let items = attr.value.as_list().unwrap_or(std::slice::from_ref(&attr.value));
        let mut shape: Vec<u64> = attr.value.as_list().map(|items| items.len() as u64).into_iter().collect();
        let all = |test: fn(&Json) -> bool| items.iter().all(test);
        let whole = all(|item| matches!(item, Json::Int(_))).then_some([DataType::Int64, DataType::UInt64]);
        let mut types =
            attr.dtype.clone().into_iter().chain(whole.into_iter().flatten()).chain([DataType::Float64]);
        let numbers = attr.numbers().and_then(|numbers| {
            types.find_map(|dtype| {
                Some((
                    numbers.iter().map(|&number| dtype.element(number)).collect::<Option<Vec<_>>>()?.concat(),
                    dtype,
                ))
            })
        });
        let (values, dtype) = numbers.unwrap_or_else(|| {
            if all(|item| matches!(item, Json::Bool(_))) {
                (items.iter().map(|item| u8::from(*item == Json::Bool(true))).collect(), DataType::Bool)
            } else if all(|item| item.as_str().is_some()) {
                (
                    encode_strings(items.iter().map(|item| item.as_str().unwrap_or("").as_bytes())),
                    DataType::String,
                )
            } else {
                shape.clear();
                (encode_strings([attr.value.to_string().as_bytes()].into_iter()), DataType::String)
            }
        });
        let meta = Meta {
            fill: dtype.zero(),
            dtype,
            fill_is_marker: false,
            dims: vec![None; shape.len()],
            attrs: Default::default(),
        };
        Self::from_values(&shape, meta, Some(values.into()), Label::default())
    }
}
