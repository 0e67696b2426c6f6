//! Filters that rearrange or re-express values. Their arithmetic follows NumPy's, so results match to the bit,
//! except that a value past its type's range saturates and that 64-bit integers are never rounded through floats.

use bytemuck::Zeroable;

use super::compression::{Fault, invalid};
use super::element::{swap_in_place, swap_words};
use super::shuffle::unshuffle;
use crate::meta::{DataType, Filter, Numeric, Typed, with_numeric};

/// Values go through the stack in blocks, so that byte order is handled once and types only pairwise.
const BLOCK: usize = 1024;

pub(super) fn encoded_size(filter: &Filter, decoded_size: u64) -> u64 {
    match filter {
        Filter::Shuffle { .. } | Filter::Predictor { .. } => decoded_size,
        Filter::PackBools => 1 + decoded_size.div_ceil(8),
        Filter::Cast { stored, decoded }
        | Filter::Delta { stored, decoded }
        | Filter::Scale { stored, decoded, .. } => {
            decoded_size.div_ceil(decoded.size() as u64).saturating_mul(stored.size() as u64)
        }
    }
}

/// Gives the number of bytes written.
pub(super) fn undo(filter: &Filter, data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    match *filter {
        Filter::Shuffle { size } => unshuffle(size, data, out.get_mut(..data.len()).ok_or(Fault::TooLong)?),
        Filter::Predictor { ref values, row, samples, by_bytes } => {
            if !data.len().is_multiple_of(row * values.size()) {
                return Err(invalid("the data is not a whole number of rows"));
            }
            let out = out.get_mut(..data.len()).ok_or(Fault::TooLong)?;
            let rows = data.chunks_exact(row * values.size()).zip(out.chunks_exact_mut(row * values.size()));
            let mut spare = vec![0; data.len().min(row * values.size())];
            rows.for_each(|(from, to)| predict_row(values, samples, by_bytes, from, to, &mut spare));
        }
        Filter::PackBools => return unpack_bools(data, out),
        Filter::Cast { ref stored, ref decoded } => {
            return map_blocks(stored, decoded, data, out, |from, to| {
                cast(&stored.dtype, &decoded.dtype, from, to)
            });
        }
        Filter::Delta { ref stored, ref decoded } => {
            // NumPy sums in a type that holds both. Among integers, wrapping makes that the same as summing in either.
            let types = [&decoded.dtype, &stored.dtype];
            let holds_both = |working: &&DataType| {
                types.iter().all(|dtype| working.holds(dtype) || (working.is_integer() && !dtype.is_float()))
            };
            let working =
                types.into_iter().chain([&DataType::Float32]).find(holds_both).unwrap_or(&DataType::Float64);
            let mut total = [0; 8];
            // Adding to a negative zero changes nothing, not even a negative zero.
            with_numeric!(working, T => T::from_f64(-0.0).store(&mut total[..size_of::<T>()]), ());
            return map_through(stored, working, decoded, data, out, |values| {
                with_numeric!(working, T => accumulate::<T>(values, &mut total[..size_of::<T>()]), ());
            });
        }
        Filter::Scale { ref stored, ref decoded, scale, offset } => {
            // NumPy divides a float in its own precision, and an integer in double precision.
            let working = if stored.dtype.is_float() { &stored.dtype } else { &DataType::Float64 };
            return map_through(stored, working, decoded, data, out, |values| {
                with_numeric!(working, T => rescale::<T>(values, scale, offset), ());
            });
        }
    }
    Ok(data.len())
}

/// Casts blocks of values to `working`, lets `change` alter them, and casts them on.
fn map_through(
    stored: &Typed,
    working: &DataType,
    decoded: &Typed,
    data: &[u8],
    out: &mut [u8],
    mut change: impl FnMut(&mut [u8]),
) -> Result<usize, Fault> {
    let mut block = [0; 8 * BLOCK];
    map_blocks(stored, decoded, data, out, |from, to| {
        let block = &mut block[..from.len() / stored.size() * working.size().unwrap_or(8)];
        cast(&stored.dtype, working, from, block);
        change(block);
        cast(working, &decoded.dtype, block, to);
    })
}

/// Calls `map` on blocks of values in native byte order.
fn map_blocks(
    stored: &Typed,
    decoded: &Typed,
    data: &[u8],
    out: &mut [u8],
    mut map: impl FnMut(&[u8], &mut [u8]),
) -> Result<usize, Fault> {
    if !data.len().is_multiple_of(stored.size()) {
        return Err(invalid("the data is not a whole number of values"));
    }
    let out = out.get_mut(..data.len() / stored.size() * decoded.size()).ok_or(Fault::TooLong)?;
    let (mut before, mut after) = ([0; 8 * BLOCK], [0; 8 * BLOCK]);
    for (mut from, to) in data.chunks(BLOCK * stored.size()).zip(out.chunks_mut(BLOCK * decoded.size())) {
        if stored.big {
            swap_words(stored.size(), from, &mut before[..from.len()]);
            from = &before[..from.len()];
        }
        if decoded.big {
            map(from, &mut after[..to.len()]);
            swap_words(decoded.size(), &after[..to.len()], to);
        } else {
            map(from, to);
        }
    }
    Ok(out.len())
}

/// Converts values between numeric types as NumPy's `astype` does. Booleans come out as 0 or 1, even from booleans.
pub(crate) fn cast(from_type: &DataType, to_type: &DataType, from: &[u8], to: &mut [u8]) {
    #[multiversion::multiversion(targets("x86_64+avx2"))]
    fn each<S: Numeric, D: Numeric>(from: &[u8], to: &mut [u8]) {
        let pairs = from.chunks_exact(size_of::<S>()).zip(to.chunks_exact_mut(size_of::<D>()));
        pairs.for_each(|(from, to)| S::load(from).cast::<D>().store(to));
    }
    with_numeric!(from_type, S => match to_type {
        DataType::Bool => {
            let pairs = from.chunks_exact(size_of::<S>()).zip(to);
            pairs.for_each(|(from, to)| *to = u8::from(S::load(from) != S::zeroed()));
        }
        _ if from_type == to_type => to[..from.len()].copy_from_slice(from),
        _ => with_numeric!(to_type, D => each::<S, D>(from, to), ()),
    }, ());
}

/// Replaces each value by the running sum, which `total` carries from block to block.
fn accumulate<T: Numeric>(values: &mut [u8], total: &mut [u8]) {
    let mut sum = T::load(total);
    for value in values.chunks_exact_mut(size_of::<T>()) {
        sum = sum.plus(T::load(value));
        sum.store(value);
    }
    sum.store(total);
}

#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn rescale<T: Numeric>(values: &mut [u8], scale: f64, offset: f64) {
    let (scale, offset) = (T::from_f64(scale).to_f64(), T::from_f64(offset));
    for value in values.chunks_exact_mut(size_of::<T>()) {
        T::from_f64(T::load(value).to_f64() / scale).plus(offset).store(value);
    }
}

/// The first byte counts the padding bits at the end.
fn unpack_bools(data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    let (&padding, bits) = data.split_first().ok_or_else(|| invalid("the data is empty"))?;
    let len =
        (bits.len() * 8).checked_sub(padding.into()).ok_or_else(|| invalid("the padding is invalid"))?;
    for (flags, byte) in out.get_mut(..len).ok_or(Fault::TooLong)?.chunks_mut(8).zip(bits) {
        flags.iter_mut().enumerate().for_each(|(bit, flag)| *flag = byte >> (7 - bit) & 1);
    }
    Ok(len)
}

/// Predictor 2 stores differences of integers, even of the bits of floats. Predictor 3 splits values into byte
/// planes, the most significant first, and stores differences of those bytes.
fn predict_row(values: &Typed, samples: usize, by_bytes: bool, from: &[u8], to: &mut [u8], spare: &mut [u8]) {
    let size = values.size();
    if by_bytes {
        to.copy_from_slice(from);
        sum_pixels::<u8>(to, samples);
        unshuffle(size, to, spare);
        swap_words(if values.big { 1 } else { size }, spare, to);
    } else {
        let swap = |row: &mut [u8]| {
            if values.big {
                swap_in_place(size, row)
            }
        };
        to.copy_from_slice(from);
        swap(to);
        match size {
            1 => sum_pixels::<u8>(to, samples),
            2 => sum_pixels::<u16>(to, samples),
            4 => sum_pixels::<u32>(to, samples),
            _ => sum_pixels::<u64>(to, samples),
        }
        swap(to);
    }
}

fn sum_pixels<T: Numeric>(row: &mut [u8], samples: usize) {
    let size = size_of::<T>();
    if samples == 1 {
        return accumulate::<T>(row, &mut [0; 8][..size]);
    }
    for at in (samples * size..row.len()).step_by(size) {
        let sum = T::load(&row[at..][..size]).plus(T::load(&row[at - samples * size..][..size]));
        sum.store(&mut row[at..][..size]);
    }
}
