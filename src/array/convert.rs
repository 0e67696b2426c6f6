//! Turns one part's stored values into those of the array that it belongs to.

use std::ops::{Add, Mul};

use super::Encoding;
use crate::codec::cast;
use crate::error::{Result, bail, ensure, error};
use crate::meta::{DataType, NOT_A_TIME, Numeric, with_numeric};

#[derive(Clone, Debug)]
pub(crate) struct Conversion {
    from: DataType,
    to: DataType,
    /// Elements of `from`, one after another.
    markers: Vec<u8>,
    kind: Kind,
}

#[derive(Clone, Debug)]
enum Kind {
    /// To a type that holds every value. Where that is made of 64-bit floats, `nan` may replace each NaN.
    Widen { nan: Option<f64> },
    /// To floats: masks, unpacks in single or double precision, then rebases.
    Unpack { single: bool, scale: f64, offset: f64, rebase: Option<(i128, i128)> },
    /// To 64-bit ticks, exactly.
    Rebase { factor: i128, shift: i128 },
}

impl Conversion {
    /// `None` if values pass unchanged.
    ///
    /// # Errors
    /// `Format` for a pair that no join gives, as a forged index might hold.
    pub(crate) fn between(source: &Encoding, target: &Encoding) -> Result<Option<Self>> {
        if source == target {
            return Ok(None);
        }
        let impossible = || {
            error!(
                Format,
                "a part's {} values cannot be converted to the array's {}", source.dtype, target.dtype
            )
        };
        let rebase = match (&source.time, &target.time) {
            (from, to) if from == to => None,
            (Some(from), Some(to)) => Some(from.rebasing(to).ok_or_else(impossible)?),
            _ => return Err(impossible()),
        };
        let (from, to) = (source.read_as.clone(), target.dtype.clone());
        let same_meaning = source.markers == target.markers && !source.is_packed() && rebase.is_none();
        let kind = match (&from, &to) {
            _ if target.is_packed() || source.opaque != target.opaque => return Err(impossible()),
            (DataType::DateTime(coarse), DataType::DateTime(fine))
            | (DataType::TimeDelta(coarse), DataType::TimeDelta(fine)) => {
                Kind::Rebase { factor: coarse.ratio(fine).ok_or_else(impossible)?, shift: 0 }
            }
            _ if same_meaning && to.holds(&from) => Kind::Widen { nan: None },
            _ if to.is_float() && (from.is_real() || from == DataType::Bool) => Kind::Unpack {
                single: source.is_packed() && source.decoded_type() == DataType::Float32,
                scale: source.scale.map_or(1.0, |scale| scale.value),
                // Adding -0.0 changes no value, not even a zero's sign.
                offset: source.offset.map_or(-0.0, |offset| offset.value),
                rebase,
            },
            (_, DataType::Int64) if from.is_integer() && !source.is_packed() => {
                let (factor, shift) = rebase.unwrap_or((1, 0));
                Kind::Rebase { factor, shift }
            }
            _ => return Err(impossible()),
        };
        let mut markers: Vec<u8> =
            source.markers.iter().filter_map(|&marker| from.element(marker)).flatten().collect();
        if source.has_not_a_time() {
            markers.extend(NOT_A_TIME.to_le_bytes());
        }
        Ok(Some(Self { from, to, markers, kind })
            .filter(|it| it.from != it.to || !matches!(it.kind, Kind::Widen { .. })))
    }

    /// To the numbers that a caller asks for; `None` if values pass unchanged.
    pub(crate) fn widening(from: &DataType, to: &DataType, nan: Option<f64>) -> Result<Option<Self>> {
        use DataType::{Complex128, Float64};
        let is_number = to.is_real() || to.is_complex();
        ensure!(
            from == to || is_number && to.holds(from),
            Argument,
            "{to} does not hold every value of {from}"
        );
        ensure!(nan.is_none() || matches!(to, Float64 | Complex128), Argument, "NaN is not replaced in {to}");
        let widen =
            || Self { from: from.clone(), to: to.clone(), markers: vec![], kind: Kind::Widen { nan } };
        Ok((from != to || nan.is_some()).then(widen))
    }

    /// Files may spell true with any byte but 0, which most languages forbid in a boolean.
    pub(crate) fn truth() -> Self {
        Self { from: DataType::Bool, to: DataType::Bool, markers: vec![], kind: Kind::Widen { nan: None } }
    }

    pub(crate) fn out_size(&self) -> usize {
        self.to.size().unwrap_or(0)
    }

    /// Converts native elements. `out` has room for as many as `values` holds.
    ///
    /// # Errors
    /// `Concat` for a value that the result cannot hold exactly.
    pub(crate) fn apply(&self, values: &[u8], out: &mut [u8]) -> Result<()> {
        match self.kind {
            Kind::Widen { nan } => {
                self.widen(values, out);
                nan.inspect(|&nan| replace_nan(nan, out));
            }
            Kind::Rebase { factor, shift } => {
                with_numeric!(&self.from, S => self.rebase::<S>(factor, shift, values, out)?, ())
            }
            Kind::Unpack { single, scale, offset, rebase } => with_numeric!(&self.from, S => {
                if !S::IS_FLOAT && (size_of::<S>() == 8 || rebase.is_some()) && scale == 1.0 && offset == 0.0 {
                    self.check_exact::<S>(rebase.unwrap_or((1, 0)), values)?;
                }
                let rebase = rebase.map(|(factor, shift)| (factor as f64, shift as f64));
                let mut markers = self.markers.chunks_exact(size_of::<S>()).map(S::load);
                let marker = markers.next();
                match (&self.to, single) {
                    (DataType::Float32, true) => {
                        unpack::<S, f32, f32>(scale as f32, offset as f32, rebase, marker, values, out)
                    }
                    (DataType::Float32, false) => unpack::<S, f64, f32>(scale, offset, rebase, marker, values, out),
                    (DataType::Float64, true) => {
                        unpack::<S, f32, f64>(scale as f32, offset as f32, rebase, marker, values, out)
                    }
                    (DataType::Float64, false) => unpack::<S, f64, f64>(scale, offset, rebase, marker, values, out),
                    _ => unpack::<S, f64, half::f16>(scale, offset, rebase, marker, values, out),
                }
                for marker in markers {
                    match self.to {
                        DataType::Float32 => mask(marker, f32::NAN, values, out),
                        DataType::Float64 => mask(marker, f64::NAN, values, out),
                        _ => mask(marker, half::f16::NAN, values, out),
                    }
                }
            }, ()),
        }
        Ok(())
    }

    fn widen(&self, values: &[u8], out: &mut [u8]) {
        use DataType::{Complex64, Complex128};
        let (from_size, to_size) = (self.from.size().unwrap_or(1), self.to.size().unwrap_or(1));
        match (&self.from, &self.to) {
            (from @ (Complex64 | Complex128), to) => {
                cast(&from.complex_half(), &to.complex_half(), values, out)
            }
            (from, to) if to.is_real() || *to == DataType::Bool => cast(from, to, values, out),
            (from, to) => {
                out.fill(0);
                for (value, out) in values.chunks_exact(from_size).zip(out.chunks_exact_mut(to_size)) {
                    match to {
                        Complex64 | Complex128 => cast(from, &to.complex_half(), value, out),
                        _ => out[..from_size].copy_from_slice(value),
                    }
                }
            }
        }
    }

    fn is_marker(&self, value: &[u8]) -> bool {
        self.markers.chunks_exact(value.len()).any(|marker| marker == value)
    }

    fn check_exact<S: Numeric>(&self, (factor, shift): (i128, i128), values: &[u8]) -> Result<()> {
        for value in values.chunks_exact(size_of::<S>()) {
            let stored = S::load(value).to_number();
            let float = stored.to_f64() * factor as f64 + shift as f64;
            let whole = || stored.to_int()?.checked_mul(factor)?.checked_add(shift);
            let exact = (float.abs() < 4e15 && shift.abs() < 1 << 52)
                || whole() == Some(float as i128)
                || self.is_marker(value);
            ensure!(
                exact,
                Concat,
                "the {} value {stored} has no exact float64 to be converted to",
                self.from
            );
        }
        Ok(())
    }

    fn rebase<S: Numeric>(&self, factor: i128, shift: i128, values: &[u8], out: &mut [u8]) -> Result<()> {
        for (value, out) in values.chunks_exact(size_of::<S>()).zip(out.chunks_exact_mut(8)) {
            let ticks = S::load(value).to_number().to_int().unwrap_or(0);
            match ticks.checked_mul(factor).and_then(|ticks| i64::try_from(ticks + shift).ok()) {
                _ if self.is_marker(value) => NOT_A_TIME.store(out),
                Some(ticks) if ticks != NOT_A_TIME => ticks.store(out),
                _ => bail!(Concat, "the time {ticks} does not fit 64 bits in the joined array's units"),
            }
        }
        Ok(())
    }
}

/// Computes in `W`, rounding after each step as xarray does. Most arrays have one marker, which is masked in passing.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn unpack<S: Numeric, W: Numeric + Mul<Output = W> + Add<Output = W>, D: Numeric>(
    scale: W,
    offset: W,
    rebase: Option<(f64, f64)>,
    marker: Option<S>,
    values: &[u8],
    out: &mut [u8],
) {
    let (is_marked, marker, nan) = (marker.is_some(), marker.unwrap_or(S::zeroed()), D::from_f64(f64::NAN));
    for (stored, out) in
        values.chunks_exact(size_of::<S>()).map(S::load).zip(out.chunks_exact_mut(size_of::<D>()))
    {
        let value = stored.cast::<W>() * scale + offset;
        let value =
            rebase.map_or(value.cast::<D>(), |(factor, shift)| D::from_f64(value.to_f64() * factor + shift));
        std::hint::select_unpredictable(is_marked & (stored == marker), nan, value).store(out);
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn replace_nan(nan: f64, values: &mut [u8]) {
    for bytes in values.as_chunks_mut().0 {
        let value = f64::from_ne_bytes(*bytes);
        *bytes = if value.is_nan() { nan } else { value }.to_ne_bytes();
    }
}

fn mask<S: Numeric, D: Numeric>(marker: S, nan: D, values: &[u8], out: &mut [u8]) {
    let pairs = values.chunks_exact(size_of::<S>()).map(S::load).zip(out.chunks_exact_mut(size_of::<D>()));
    pairs.filter(|(stored, _)| *stored == marker).for_each(|(_, out)| nan.store(out));
}
