//! Data types as reads give them, and how their elements are packed in storage.

use std::fmt;
use std::sync::Arc;

use crate::json::Json;

/// The type of an array's values. Reads give native byte order, and records without padding.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "the numeric variants are their names")]
pub enum DataType {
    Bool,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float16,
    Float32,
    Float64,
    Complex64,
    Complex128,
    /// NumPy's `datetime64`: an `i64` count of units since 1970.
    DateTime(TimeUnit),
    /// NumPy's `timedelta64`: an `i64` count of units.
    TimeDelta(TimeUnit),
    /// This many bytes of text, padded with zeros.
    FixedBytes(usize),
    /// This many UTF-32 characters, padded with zeros.
    FixedString(usize),
    /// This many opaque bytes.
    Raw(usize),
    /// UTF-8 text of any length.
    String,
    /// Bytes of any length.
    Bytes,
    /// Named fields, packed in order.
    Record(Arc<[Field]>),
}

/// The tick of a datetime or timedelta type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TimeUnit {
    /// NumPy's code, such as `"s"` or `"ns"`.
    pub code: &'static str,
    /// How many of those make one tick.
    pub scale: u32,
}

/// One field of a record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// The field's name.
    pub name: String,
    /// The type of its values.
    pub dtype: DataType,
    /// Its shape; empty for a single value.
    pub shape: Vec<u64>,
}

impl Field {
    pub(crate) fn count(&self) -> usize {
        self.shape.iter().fold(1, |count, &length| count.saturating_mul(length as usize))
    }
}

impl DataType {
    pub(crate) fn is_time(&self) -> bool {
        matches!(self, Self::DateTime(_) | Self::TimeDelta(_))
    }

    /// Whether a record has a field that is itself an array, which Zarr v3 cannot describe.
    pub(crate) fn has_shaped_field(&self) -> bool {
        let Self::Record(fields) = self else { return false };
        fields.iter().any(|field| !field.shape.is_empty() || field.dtype.has_shaped_field())
    }

    /// Bytes per element; `None` for strings and bytes of any length.
    pub fn size(&self) -> Option<usize> {
        use DataType::*;
        Some(match self {
            Bool | Int8 | UInt8 => 1,
            Int16 | UInt16 | Float16 => 2,
            Int32 | UInt32 | Float32 => 4,
            Int64 | UInt64 | Float64 | Complex64 | DateTime(_) | TimeDelta(_) => 8,
            Complex128 => 16,
            FixedBytes(len) | Raw(len) => *len,
            FixedString(len) => len.saturating_mul(4),
            String | Bytes => return None,
            Record(fields) => fields.iter().try_fold(0usize, |size, field| {
                Some(size.saturating_add(field.dtype.size()?.saturating_mul(field.count())))
            })?,
        })
    }

    /// Whether this is a signed or unsigned integer type.
    pub fn is_integer(&self) -> bool {
        self.integer_range().is_some()
    }

    /// Whether this is a real floating-point type.
    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float16 | Self::Float32 | Self::Float64)
    }

    pub(crate) fn is_real(&self) -> bool {
        self.is_integer() || self.is_float()
    }

    pub(crate) fn integer_range(&self) -> Option<std::ops::RangeInclusive<i128>> {
        use DataType::*;
        let values = || 1i128 << (8 * self.size().unwrap_or(0));
        match self {
            Int8 | Int16 | Int32 | Int64 => Some(-values() / 2..=values() / 2 - 1),
            UInt8 | UInt16 | UInt32 | UInt64 => Some(0..=values() - 1),
            _ => None,
        }
    }

    /// The size of the words that byte order applies to; `None` for records.
    pub(crate) fn word_size(&self) -> Option<usize> {
        use DataType::*;
        match self {
            FixedBytes(_) | Raw(_) | String | Bytes => Some(1),
            FixedString(_) | Complex64 => Some(4),
            Complex128 => Some(8),
            Record(_) => None,
            _ => self.size(),
        }
    }
}

impl fmt::Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.to_v3(), self.to_numpy(false)) {
            (Json::Text(name), _) => f.write_str(&name),
            (_, Json::Text(name)) => {
                f.write_str(&name[1..].replace("M8", "datetime64").replace("m8", "timedelta64"))
            }
            (_, fields) => fields.fmt(f),
        }
    }
}

/// How a stored element differs from the one that reads give.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Packing {
    /// It does not.
    Little,
    /// Its words are big-endian.
    Big,
    /// A record with padding or big-endian fields. `descr` is its NumPy description.
    Fields { descr: Json, size: usize, moves: Arc<[Move]> },
}

/// Copies `len` bytes within one record, reversing each word of `word` bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Move {
    pub from: usize,
    pub to: usize,
    pub len: usize,
    pub word: usize,
}

impl Packing {
    /// Bytes per stored element of a fixed-size type.
    pub(crate) fn stored_size(&self, dtype: &DataType) -> usize {
        if let Packing::Fields { size, .. } = self { *size } else { dtype.size().unwrap_or(0) }
    }
}
