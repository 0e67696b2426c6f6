//! Attributes that remember their numeric type, which plain JSON forgets.

use indexmap::IndexMap;

use super::{DataType, Number};
use crate::error::{Result, ensure};
use crate::json::{Json, Object};

/// One attribute.
#[derive(Clone, Debug, PartialEq)]
pub struct Attr {
    /// The value.
    pub value: Json,
    /// The type of its numbers, where the source gave one.
    pub dtype: Option<DataType>,
}

impl Attr {
    /// The number or list of numbers that the value is, if it is one.
    pub(crate) fn numbers(&self) -> Option<Vec<Number>> {
        let items = self.value.as_list().unwrap_or(std::slice::from_ref(&self.value));
        items.iter().map(Number::from_json).collect()
    }
}

impl From<Json> for Attr {
    fn from(value: Json) -> Self {
        Self { value, dtype: None }
    }
}

/// Named attributes, in the source's order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attrs(IndexMap<String, Attr, foldhash::fast::RandomState>);

impl Attrs {
    /// Reads a document's `attributes`, typed by its `attribute_types` if it has them.
    ///
    /// # Errors
    /// `Format` if `attributes` is not an object or a type is unknown.
    pub fn from_document(document: &Json) -> Result<Self> {
        Self::from_json(document.get("attributes"), document.get("attribute_types"))
    }

    pub(crate) fn from_json(values: &Json, types: &Json) -> Result<Self> {
        let members = values.as_object();
        ensure!(members.is_some() || values.is_null(), Format, "attributes must be an object");
        let attrs = members.into_iter().flatten().map(|(name, value)| {
            let dtype = Some(types.get(name)).filter(|dtype| !dtype.is_null());
            let dtype = dtype.map(DataType::parse).transpose()?.map(|(dtype, _)| dtype);
            Ok((name.clone(), Attr { value: value.clone(), dtype }))
        });
        attrs.collect::<Result<_>>().map(Self)
    }

    /// Sets `attributes` and `attribute_types` in `document`.
    pub(crate) fn add_to(&self, document: &mut Json) {
        document.set("attributes", self.values());
        let types = self.iter().filter_map(|(name, attr)| Some((name.into(), attr.dtype.as_ref()?.to_v3())));
        document.set("attribute_types", types.collect::<Object>());
    }

    /// The values as one JSON object.
    pub fn values(&self) -> Json {
        self.iter().map(|(name, attr)| (name.into(), attr.value.clone())).collect::<Object>().into()
    }

    /// The attribute called `name`.
    pub fn get(&self, name: &str) -> Option<&Attr> {
        self.0.get(name)
    }

    /// The attribute called `name`, if it is a string.
    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name)?.value.as_str()
    }

    /// Sets an attribute.
    pub fn insert(&mut self, name: &str, attr: impl Into<Attr>) {
        self.0.insert(name.into(), attr.into());
    }

    /// Removes an attribute.
    pub fn remove(&mut self, name: &str) -> Option<Attr> {
        self.0.shift_remove(name)
    }

    /// The names and attributes.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attr)> {
        self.0.iter().map(|(name, attr)| (name.as_str(), attr))
    }
}
