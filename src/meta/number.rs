//! Real numbers of any stored type: one at a time, and as a trait for loops over many.

use half::f16;

use super::DataType;
use crate::json::Json;

/// One value of any integer or float type, held exactly.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    pub(crate) fn from_json(value: &Json) -> Option<Self> {
        match *value {
            Json::Int(n) => Some(Self::Int(n)),
            Json::Float(x) => Some(Self::Float(x)),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn to_f64(self) -> f64 {
        match self {
            Self::Int(n) => n as f64,
            Self::Float(x) => x,
        }
    }

    /// The value, if it is whole.
    #[inline]
    pub(crate) fn to_int(self) -> Option<i128> {
        match self {
            Self::Int(n) => Some(n),
            Self::Float(x) => (x.fract() == 0.0 && x.abs() < 1e38).then_some(x as i128),
        }
    }

    pub(crate) fn is_nan(self) -> bool {
        self.to_f64().is_nan()
    }

    pub(crate) fn is_within(self, tolerance: f64, other: Self) -> bool {
        match (self, other) {
            (a, b) if let Some((a, b)) = a.to_int().zip(b.to_int()) => a.abs_diff(b) as f64 <= tolerance,
            (a, b) => a == b || (a.to_f64() - b.to_f64()).abs() <= tolerance,
        }
    }

    /// A total order, which is exact among integers and among floats.
    pub(crate) fn order(&self, other: &Self) -> std::cmp::Ordering {
        match (self, other) {
            (Self::Int(a), Self::Int(b)) => a.cmp(b),
            (a, b) => (a.to_f64() + 0.0).total_cmp(&(b.to_f64() + 0.0)),
        }
    }
}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        Json::from(*self).fmt(f)
    }
}

/// Compares values across types. NaN equals NaN.
impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        match (*self, *other) {
            (Self::Float(a), Self::Float(b)) => a == b || (a.is_nan() && b.is_nan()),
            (a, b) => a.to_int() == b.to_int(),
        }
    }
}

impl From<Number> for Json {
    fn from(number: Number) -> Self {
        match number {
            Number::Int(n) => Json::Int(n),
            Number::Float(x) => Json::Float(x),
        }
    }
}

/// A primitive that holds one real value. Casts round and wrap as NumPy's `astype` does.
pub(crate) trait Numeric: bytemuck::Pod + PartialEq {
    fn to_f64(self) -> f64;
    fn from_f64(x: f64) -> Self;
    /// The low 64 bits of an integer.
    fn to_bits64(self) -> i64;
    fn from_bits64(bits: i64) -> Self;
    fn to_number(self) -> Number;
    /// The sum, wrapping for integers.
    fn plus(self, other: Self) -> Self;
    const IS_FLOAT: bool;

    #[inline(always)]
    fn cast<T: Numeric>(self) -> T {
        if Self::IS_FLOAT || T::IS_FLOAT {
            T::from_f64(self.to_f64())
        } else {
            T::from_bits64(self.to_bits64())
        }
    }

    #[inline(always)]
    fn load(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(bytes)
    }

    #[inline(always)]
    fn store(self, bytes: &mut [u8]) {
        bytes.copy_from_slice(bytemuck::bytes_of(&self));
    }
}

macro_rules! numeric {
    (
        $($t:ty),*; is_float: $is_float:literal, to_number: $number:expr, plus: $plus:expr,
        to_f64: $to_f64:expr, from_f64: $from_f64:expr, to_bits64: $to_bits:expr, from_bits64: $from_bits:expr
    ) => {$(
        #[allow(clippy::unnecessary_cast, clippy::useless_conversion, clippy::redundant_closure_call)]
        impl Numeric for $t {
            const IS_FLOAT: bool = $is_float;
            #[inline(always)]
            fn to_f64(self) -> f64 { $to_f64(self) }
            #[inline(always)]
            fn from_f64(x: f64) -> Self { $from_f64(x) }
            #[inline(always)]
            fn to_bits64(self) -> i64 { $to_bits(self) }
            #[inline(always)]
            fn from_bits64(bits: i64) -> Self { $from_bits(bits) }
            #[inline(always)]
            fn to_number(self) -> Number { $number(self) }
            #[inline(always)]
            fn plus(self, other: Self) -> Self { $plus(self, other) }
        }
    )*};
}

numeric!(i8, i16, i32, i64, u8, u16, u32, u64;
    is_float: false, to_number: |n: Self| Number::Int(n.into()), plus: Self::wrapping_add,
    to_f64: |n| n as f64, from_f64: |x| x as Self, to_bits64: |n| n as i64, from_bits64: |bits| bits as Self);
numeric!(f32, f64;
    is_float: true, to_number: |x: Self| Number::Float(x.into()), plus: |a, b| a + b,
    to_f64: |x| x as f64, from_f64: |x| x as Self, to_bits64: |x| x as i64, from_bits64: |bits| bits as Self);
numeric!(f16;
    is_float: true, to_number: |x: Self| Number::Float(x.into()), plus: |a, b| a + b,
    to_f64: f16::to_f64, from_f64: f16::from_f64,
    to_bits64: |x: Self| x.to_f64() as i64, from_bits64: |bits| f16::from_f64(bits as f64));

/// Evaluates `$body` with `$T` as the primitive behind `$dtype`, or `$otherwise` if there is none.
macro_rules! with_numeric {
    ($dtype:expr, $T:ident => $body:expr, $otherwise:expr) => {{
        use $crate::meta::DataType as Type;
        match $dtype {
            Type::Int8 => {
                type $T = i8;
                $body
            }
            Type::Int16 => {
                type $T = i16;
                $body
            }
            Type::Int32 => {
                type $T = i32;
                $body
            }
            Type::Int64 | Type::DateTime(_) | Type::TimeDelta(_) => {
                type $T = i64;
                $body
            }
            Type::UInt8 | Type::Bool => {
                type $T = u8;
                $body
            }
            Type::UInt16 => {
                type $T = u16;
                $body
            }
            Type::UInt32 => {
                type $T = u32;
                $body
            }
            Type::UInt64 => {
                type $T = u64;
                $body
            }
            Type::Float16 => {
                type $T = half::f16;
                $body
            }
            Type::Float32 => {
                type $T = f32;
                $body
            }
            Type::Float64 => {
                type $T = f64;
                $body
            }
            _ => $otherwise,
        }
    }};
}
pub(crate) use with_numeric;

impl DataType {
    /// The value of one element of an integer or float type.
    pub(crate) fn number(&self, element: &[u8]) -> Option<Number> {
        with_numeric!(self, T => self.is_real().then(|| T::load(element).to_number()), None)
    }

    /// The element for `number`. Floats round to the type's precision; an integer type must hold it exactly.
    pub(crate) fn element(&self, number: Number) -> Option<Vec<u8>> {
        with_numeric!(self, T => {
            let value =
                if T::IS_FLOAT { T::from_f64(number.to_f64()) } else { T::from_bits64(number.to_int()? as i64) };
            (T::IS_FLOAT || value.to_number() == number).then(|| bytemuck::bytes_of(&value).to_vec())
        }, None)
    }
}
