//! Consecutive intervals, and which of them holds a position.
//!
//! Chunk runs, the parts of a concatenation, and a manifest's pages and sparse cells all ask this. A table of
//! equal buckets narrows the search, so a lookup takes constant time unless the lengths are very
//! uneven, and logarithmic time at worst.

use std::ops::Range;

use crate::error::{Result, ensure};

#[derive(Clone, Debug)]
pub(crate) struct Edges {
    /// Starts at 0, and has one more entry than there are intervals.
    offsets: Vec<u64>,
    /// For each bucket of `1 << shift` positions, the last interval that starts at or before it.
    buckets: Vec<usize>,
    shift: u32,
}

impl Edges {
    /// Intervals may be empty.
    pub(crate) fn from_lengths(lengths: impl IntoIterator<Item = u64>) -> Result<Self> {
        let mut total = 0u64;
        let ends = lengths.into_iter().map(|length| {
            total = total.saturating_add(length);
            total
        });
        let offsets: Vec<u64> = std::iter::once(0).chain(ends).collect();
        ensure!(total <= i64::MAX as u64, Limit, "lengths add up to 2^63 or more");
        let shift = (total / offsets.len() as u64).checked_ilog2().map_or(0, |bits| bits + 1);
        let mut interval = 0;
        let buckets = (0..=total >> shift).map(|bucket| {
            while offsets.get(interval + 1).is_some_and(|&next| next <= bucket << shift) {
                interval += 1;
            }
            interval
        });
        Ok(Self { buckets: buckets.collect(), offsets, shift })
    }

    pub(crate) fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub(crate) fn total(&self) -> u64 {
        self.offsets[self.count()]
    }

    #[inline]
    pub(crate) fn interval(&self, number: usize) -> Range<u64> {
        self.offsets[number]..self.offsets[number + 1]
    }

    pub(crate) fn lengths(&self) -> impl Iterator<Item = u64> {
        self.offsets.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// The interval that holds `position`, which must be below the total.
    #[inline]
    pub(crate) fn find(&self, position: u64) -> usize {
        let bucket = (position >> self.shift) as usize;
        let first = self.buckets[bucket];
        let last = self.buckets.get(bucket + 1).copied().unwrap_or(self.count());
        first + self.offsets[first + 1..=last].partition_point(|&start| start <= position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn finds_the_interval_of_every_position(
            lengths in prop::collection::vec(prop_oneof![0..3u64, 0..200u64], 0..40),
        ) {
            let edges = Edges::from_lengths(lengths.iter().copied())?;
            let owners = lengths.iter().enumerate().flat_map(|(n, &length)| (0..length).map(move |_| n));
            for (position, owner) in owners.enumerate() {
                prop_assert_eq!(edges.find(position as u64), owner);
            }
        }
    }
}
