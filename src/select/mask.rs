//! A boolean mask as bits. Any box of it tells its points and their output positions without a list of them.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::error::Result;
use crate::grid::Coords;
use crate::limits;

/// A range of indices on each axis.
pub(super) type Region = SmallVec<[Range<u64>; 4]>;

/// The true flags within `region`, which has at least one axis.
#[derive(Clone, Debug)]
pub(super) struct Mask {
    flags: Arc<Flags>,
    pub region: Region,
}

#[derive(Debug)]
struct Flags {
    strides: Coords,
    /// In C order. There is a word for the place after the last flag too.
    words: Vec<Word>,
}

#[derive(Debug)]
struct Word {
    bits: u64,
    /// The true flags in all earlier words.
    before: u64,
}

impl Mask {
    /// `flags` fill `shape` in C order, and are not empty. Also gives how many are true.
    pub(super) fn new(shape: &[u64], flags: &[bool]) -> Result<(Self, u64)> {
        let (mut words, mut count) = (limits::with_capacity(flags.len() as u64 / 64 + 1)?, 0);
        let (full, rest) = flags.as_chunks::<64>();
        words.extend(full.iter().map(|flags| as_bits(flags)).chain([as_bits(rest)]).map(|bits| {
            let before = count;
            count += u64::from(bits.count_ones());
            Word { bits, before }
        }));
        let strides = (1..=shape.len()).map(|inner| shape[inner..].iter().product()).collect();
        let region = shape.iter().map(|&len| 0..len).collect();
        Ok((Self { flags: Flags { strides, words }.into(), region }, count))
    }

    pub(super) fn within(&self, region: Region) -> Self {
        Self { flags: self.flags.clone(), region }
    }

    pub(super) fn count(&self) -> u64 {
        let mut count = 0;
        self.for_each_row(&self.flags.strides, |row, _| {
            count += self.flags.true_before(row.end) - self.flags.true_before(row.start);
        });
        count
    }

    /// As [`Points::for_each`](super::Points::for_each), with `start` added to each offset.
    #[inline]
    pub(super) fn for_each(&self, start: u64, pitches: &[u64], mut visit: impl FnMut(u64, u64)) {
        let pitch = pitches[pitches.len() - 1];
        self.for_each_row(pitches, |row, offset| {
            let (offset, mut position) = (offset.wrapping_add(start), self.flags.true_before(row.start));
            for first in (row.start / 64..row.end.div_ceil(64)).map(|word| word * 64) {
                let mut bits = self.flags.words[first as usize / 64].bits;
                bits &= u64::MAX << row.start.saturating_sub(first);
                bits &= u64::MAX >> (first + 64).saturating_sub(row.end);
                while bits != 0 {
                    let along = first + u64::from(bits.trailing_zeros()) - row.start;
                    visit(offset.wrapping_add(along.wrapping_mul(pitch)), position);
                    (bits, position) = (bits & (bits - 1), position + 1);
                }
            }
        });
    }

    /// Calls `visit` with the flags of each row along the last axis, and with the offset of its first element.
    #[inline]
    fn for_each_row(&self, pitches: &[u64], mut visit: impl FnMut(Range<u64>, u64)) {
        let (region, strides) = (&self.region[..], &self.flags.strides[..]);
        // A part of a concatenation may be empty.
        if region.iter().any(Range::is_empty) {
            return;
        }
        let last = region.len() - 1;
        let mut at: Coords = region.iter().map(|range| range.start).collect();
        let (at, len) = (&mut at[..], region[last].end - region[last].start);
        loop {
            let flag = offset_of(at, strides);
            visit(flag..flag + len, offset_of(at, pitches));
            let Some(axis) = (0..last).rfind(|&axis| at[axis] + 1 < region[axis].end) else { return };
            at[axis] += 1;
            (axis + 1..last).for_each(|inner| at[inner] = region[inner].start);
        }
    }
}

impl Flags {
    #[inline]
    fn true_before(&self, flag: u64) -> u64 {
        let word = &self.words[flag as usize / 64];
        word.before + u64::from((word.bits & !(u64::MAX << (flag % 64))).count_ones())
    }
}

/// The sum of each index times its pitch. It wraps, so that an origin can be taken off afterwards.
#[inline(always)]
pub(super) fn offset_of(point: &[u64], pitches: &[u64]) -> u64 {
    point.iter().zip(pitches).fold(0, |sum, (index, &pitch)| sum.wrapping_add(index.wrapping_mul(pitch)))
}

/// A bit for each of up to 64 flags. One multiplication moves the low bits of eight bytes into the top byte.
#[inline]
fn as_bits(flags: &[bool]) -> u64 {
    let (eights, rest) = bytemuck::cast_slice::<bool, u8>(flags).as_chunks();
    let last = rest.iter().rev().fold(0, |bits, &flag| bits << 1 | u64::from(flag));
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    eights.iter().rev().fold(last, |bits, eight| bits << 8 | gather(eight))
}
