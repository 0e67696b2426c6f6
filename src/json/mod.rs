//! JSON as scientific tools write it, which includes bare `NaN` and `Infinity`.

mod reader;

use std::fmt;

use indexmap::IndexMap;

use crate::error::{Result, ensure, error};
pub(crate) use reader::Reader;

/// The members of a JSON object, in document order.
pub type Object = IndexMap<String, Json, foldhash::fast::RandomState>;

/// A JSON value. Integers are exact, floats may be non-finite, and NaN equals NaN.
#[derive(Clone, Debug, Default)]
pub enum Json {
    /// `null`
    #[default]
    Null,
    /// `true` or `false`
    Bool(bool),
    /// A number written without a fraction or exponent.
    Int(i128),
    /// Any other number.
    Float(f64),
    /// A string.
    Text(String),
    /// An array.
    List(Vec<Json>),
    /// An object.
    Object(Box<Object>),
}

/// Builds a [`Json::Object`] from `"name" => value` pairs.
macro_rules! object {
    ($($name:expr => $value:expr),* $(,)?) => {
        $crate::json::Json::Object(Box::new(
            [$((String::from($name), $crate::json::Json::from($value))),*].into_iter().collect(),
        ))
    };
}
pub(crate) use object;

impl Json {
    /// Parses one UTF-8 document, which may start with a byte-order mark.
    ///
    /// # Errors
    /// `Format` with the line of the fault, or `Limit` for very deep nesting.
    pub fn parse(document: &[u8]) -> Result<Self> {
        let document = document.strip_prefix("\u{feff}".as_bytes()).unwrap_or(document);
        let mut reader = Reader::new(document, document.len());
        let value = reader.value()?;
        reader.end()?;
        Ok(value)
    }

    /// The member `name` of an object, or `Null` if there is none.
    pub fn get(&self, name: &str) -> &Json {
        self.as_object().and_then(|members| members.get(name)).unwrap_or(&Json::Null)
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        matches!(self, Json::Null)
    }

    /// The text of a string.
    pub fn as_str(&self) -> Option<&str> {
        if let Json::Text(text) = self { Some(text) } else { None }
    }

    /// The items of an array.
    pub fn as_list(&self) -> Option<&[Json]> {
        if let Json::List(items) = self { Some(items) } else { None }
    }

    /// The members of an object.
    pub fn as_object(&self) -> Option<&Object> {
        if let Json::Object(members) = self { Some(members) } else { None }
    }

    /// The value of any number.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Json::Int(n) => Some(n as f64),
            Json::Float(x) => Some(x),
            _ => None,
        }
    }

    /// The value of a whole number from 0 to 2^63 - 1.
    pub fn as_count(&self) -> Option<u64> {
        match *self {
            Json::Int(n) => (0..=i64::MAX.into()).contains(&n).then_some(n as u64),
            Json::Float(x) => (x.fract() == 0.0 && (0.0..9e15).contains(&x)).then_some(x as u64),
            _ => None,
        }
    }

    /// Sets a member of an object.
    pub(crate) fn set(&mut self, name: &str, value: impl Into<Json>) {
        if let Json::Object(members) = self {
            members.insert(name.into(), value.into());
        }
    }

    /// The required member `name`, converted by `read`; `expected` describes it for the error.
    pub(crate) fn field<'a, T>(
        &'a self,
        name: &str,
        expected: &str,
        read: impl FnOnce(&'a Json) -> Option<T>,
    ) -> Result<T> {
        let value = self.get(name);
        ensure!(!value.is_null(), Format, "{name:?} is missing");
        read(value).ok_or_else(|| error!(Format, "{name:?} must be {expected}, not {}", value.excerpt()))
    }

    pub(crate) fn text(&self, name: &str) -> Result<&str> {
        self.field(name, "a string", Json::as_str)
    }

    pub(crate) fn list(&self, name: &str) -> Result<&[Json]> {
        self.field(name, "a list", Json::as_list)
    }

    pub(crate) fn count(&self, name: &str) -> Result<u64> {
        self.field(name, "a whole number of at least 0", Json::as_count)
    }

    pub(crate) fn counts(&self, name: &str) -> Result<Vec<u64>> {
        self.field(name, "a list of whole numbers of at least 0", |value| {
            value.as_list()?.iter().map(Json::as_count).collect()
        })
    }

    /// Whether the member `name` is `true`.
    pub(crate) fn flag(&self, name: &str) -> bool {
        matches!(self.get(name), Json::Bool(true))
    }

    /// The start of the value's text, for messages.
    pub(crate) fn excerpt(&self) -> String {
        self.to_string().chars().take(80).collect()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Json::Null, Json::Null) => true,
            (Json::Bool(a), Json::Bool(b)) => a == b,
            (Json::Int(a), Json::Int(b)) => a == b,
            (Json::Float(a), Json::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (Json::Text(a), Json::Text(b)) => a == b,
            (Json::List(a), Json::List(b)) => a == b,
            (Json::Object(a), Json::Object(b)) => a == b,
            _ => false,
        }
    }
}

/// Text that displays as a JSON string.
pub(crate) struct Quoted<'a>(pub &'a str);

impl fmt::Display for Quoted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self.0).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |position| if position == 0 { "" } else { "," };
        match self {
            Json::Null => f.write_str("null"),
            Json::Bool(value) => write!(f, "{value}"),
            Json::Int(n) => write!(f, "{n}"),
            Json::Float(x) if x.is_infinite() => f.write_str(if *x > 0.0 { "Infinity" } else { "-Infinity" }),
            Json::Float(x) => write!(f, "{x:?}"),
            Json::Text(text) => Quoted(text).fmt(f),
            Json::List(items) => {
                f.write_str("[")?;
                for (position, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(position))?;
                }
                f.write_str("]")
            }
            Json::Object(members) => {
                f.write_str("{")?;
                for (position, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(position), Quoted(name))?;
                }
                f.write_str("}")
            }
        }
    }
}

macro_rules! json_from {
    ($($source:ty => |$value:ident| $json:expr;)*) => {$(
        impl From<$source> for Json {
            fn from($value: $source) -> Self {
                $json
            }
        }
    )*};
}

json_from! {
    bool => |value| Json::Bool(value);
    i32 => |n| Json::Int(n.into());
    i64 => |n| Json::Int(n.into());
    u64 => |n| Json::Int(n.into());
    usize => |n| Json::Int(n as i128);
    f64 => |x| Json::Float(x);
    &str => |text| Json::Text(text.into());
    String => |text| Json::Text(text);
    Object => |members| Json::Object(Box::new(members));
    &[u64] => |counts| counts.iter().copied().collect();
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Json::Null, Into::into)
    }
}

impl<T: Into<Json>> From<Vec<T>> for Json {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Json>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Json::List(items.into_iter().map(Into::into).collect())
    }
}
