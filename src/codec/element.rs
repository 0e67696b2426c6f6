//! Stored elements to native ones: byte order, and the padding of records.

use multiversion::multiversion;

use crate::meta::{DataType, Packing};

/// Unpacks whole elements from `stored` until `out` is full.
pub(crate) fn unpack(packing: &Packing, dtype: &DataType, stored: &[u8], out: &mut [u8]) {
    match packing {
        Packing::Little => out.copy_from_slice(stored),
        Packing::Big => swap_words(dtype.word_size().unwrap_or(1), stored, out),
        Packing::Fields { size, moves, .. } => {
            let native_size = out.len() / (stored.len() / size);
            for step in moves.iter() {
                let records = stored.chunks_exact(*size).zip(out.chunks_exact_mut(native_size));
                // Checked once, so that the compiler drops the checks for each record.
                assert!(step.from <= *size && step.len <= size - step.from);
                assert!(step.to <= native_size && step.len <= native_size - step.to);
                let (from, to) = (step.from, step.to);
                let fields = records.map(|(stored, out)| (&stored[from..], &mut out[to..]));
                match (step.len, step.word) {
                    (1, _) => move_fields::<1, 1>(fields),
                    (2, 1) => move_fields::<2, 1>(fields),
                    (2, 2) => move_fields::<2, 2>(fields),
                    (4, 1) => move_fields::<4, 1>(fields),
                    (4, 4) => move_fields::<4, 4>(fields),
                    (8, 1) => move_fields::<8, 1>(fields),
                    (8, 8) => move_fields::<8, 8>(fields),
                    (len, word) => fields.for_each(|(from, to)| swap_any(word, &from[..len], &mut to[..len])),
                }
            }
        }
    }
}

/// A fixed size makes each move one instruction, and not a call.
#[inline(always)]
fn move_fields<'a, const LEN: usize, const WORD: usize>(
    fields: impl Iterator<Item = (&'a [u8], &'a mut [u8])>,
) {
    fields.for_each(|(from, to)| swap_any(WORD, &from[..LEN], &mut to[..LEN]));
}

#[multiversion(targets("x86_64+avx2"))]
pub(crate) fn swap_in_place(word: usize, bytes: &mut [u8]) {
    #[inline(always)]
    fn each<const N: usize>(bytes: &mut [u8], swap: impl Fn([u8; N]) -> [u8; N]) {
        bytes.as_chunks_mut().0.iter_mut().for_each(|word| *word = swap(*word));
    }
    match word {
        2 => each(bytes, |word| u16::from_be_bytes(word).to_le_bytes()),
        4 => each(bytes, |word| u32::from_be_bytes(word).to_le_bytes()),
        8 => each(bytes, |word| u64::from_be_bytes(word).to_le_bytes()),
        _ => {}
    }
}

#[multiversion(targets("x86_64+avx2"))]
pub(super) fn swap_words(word: usize, from: &[u8], to: &mut [u8]) {
    swap_any(word, from, to);
}

#[inline(always)]
fn swap_any(word: usize, from: &[u8], to: &mut [u8]) {
    match word {
        2 => map_words(from, to, |word| u16::from_be_bytes(word).to_le_bytes()),
        4 => map_words(from, to, |word| u32::from_be_bytes(word).to_le_bytes()),
        8 => map_words(from, to, |word| u64::from_be_bytes(word).to_le_bytes()),
        _ => to.copy_from_slice(from),
    }
}

#[inline(always)]
fn map_words<const N: usize>(from: &[u8], to: &mut [u8], map: impl Fn([u8; N]) -> [u8; N]) {
    for (to, &from) in to.as_chunks_mut().0.iter_mut().zip(from.as_chunks().0) {
        *to = map(from);
    }
}
