//! The chunk edges along one axis.

use std::ops::Range;
use std::sync::Arc;

use crate::edges::Edges;
use crate::error::{Result, ensure};

/// Consecutive chunks of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Run {
    /// The size that each is stored with.
    pub size: u64,
    /// How many there are.
    pub count: u64,
}

/// One axis of a [`Grid`](crate::Grid).
///
/// The last chunk may be stored with more elements than the axis has left: its *stored* size then
/// exceeds its *logical* one. Axes that store the same chunks are equal, however they were described.
#[derive(Clone, Debug)]
pub struct Axis {
    len: u64,
    pattern: Pattern,
}

#[derive(Clone, Debug)]
enum Pattern {
    Regular(u64),
    Runs(Arc<Runs>),
}

/// Runs that repeat until the axis ends. Only a periodic axis is longer than one repetition.
#[derive(Debug)]
struct Runs {
    sizes: Vec<u64>,
    elements: Edges,
    chunks: Edges,
    size_bounds: (u64, u64),
    periodic: bool,
}

impl Axis {
    /// Chunks of one size, the last stored in full.
    ///
    /// # Errors
    /// `Format` if `size` is 0 and `len` is not.
    pub fn regular(len: u64, size: u64) -> Result<Self> {
        ensure!(size > 0 || len == 0, Format, "a chunk length must be at least 1");
        ensure!(len.max(size) <= i64::MAX as u64, Limit, "a length reaches 2^63");
        Ok(Self { len, pattern: Pattern::Regular(size.max(1)) })
    }

    /// Chunks of one size, the last stored without padding.
    ///
    /// # Errors
    /// As for [`Axis::regular`].
    pub fn clipped(len: u64, size: u64) -> Result<Self> {
        Self::from_runs(len, Self::regular(len, size)?.logical_runs())
    }

    /// Chunks of the listed sizes. They must cover the axis, and may pass its end.
    ///
    /// # Errors
    /// `Format` if a size is 0 or the sizes fall short.
    pub fn from_sizes(len: u64, sizes: impl IntoIterator<Item = u64>) -> Result<Self> {
        Self::from_runs(len, sizes.into_iter().map(|size| Run { size, count: 1 }))
    }

    /// As [`Axis::from_sizes`], with run lengths.
    ///
    /// # Errors
    /// `Format` if a size or count is 0 or the runs fall short.
    pub fn from_runs(len: u64, runs: impl IntoIterator<Item = Run>) -> Result<Self> {
        let (runs, covered) = merged(runs, len)?;
        ensure!(covered >= len, Format, "chunk lengths add up to {covered}, but the axis has {len} elements");
        Self::with_pattern(len, runs, false)
    }

    /// A pattern of runs, such as twelve month lengths, repeated until the axis ends.
    ///
    /// # Errors
    /// `Format` if the pattern is empty, or a size or count is 0.
    pub fn periodic(len: u64, pattern: impl IntoIterator<Item = Run>) -> Result<Self> {
        let (runs, _) = merged(pattern, u64::MAX)?;
        ensure!(!runs.is_empty(), Format, "a periodic pattern needs at least one chunk length");
        Self::with_pattern(len, runs, true)
    }

    fn with_pattern(len: u64, runs: Vec<Run>, periodic: bool) -> Result<Self> {
        let regular = Self::regular(len, runs.first().map_or(1, |run| run.size))?;
        if runs.len() <= 1 {
            return Ok(regular);
        }
        let sizes: Vec<u64> = runs.iter().map(|run| run.size).collect();
        let runs = Runs {
            elements: Edges::from_lengths(runs.iter().map(|run| run.size.saturating_mul(run.count)))?,
            chunks: Edges::from_lengths(runs.iter().map(|run| run.count))?,
            size_bounds: sizes
                .iter()
                .fold((u64::MAX, 0), |(least, most), &size| (least.min(size), most.max(size))),
            sizes,
            periodic,
        };
        Ok(Self { len, pattern: Pattern::Runs(runs.into()) })
    }

    /// The number of elements.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether the axis has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of chunks that hold elements.
    pub fn chunk_count(&self) -> u64 {
        self.len.checked_sub(1).map_or(0, |last| self.chunk_of(last) + 1)
    }

    /// The size that every chunk is stored with, if there is one.
    pub fn regular_size(&self) -> Option<u64> {
        match &self.pattern {
            Pattern::Regular(size) => Some(*size),
            Pattern::Runs(runs) => (self.len <= runs.elements.interval(0).end).then_some(runs.sizes[0]),
        }
    }

    /// The least and the greatest stored size.
    pub(crate) fn size_bounds(&self) -> (u64, u64) {
        match &self.pattern {
            Pattern::Regular(size) => (*size, *size),
            Pattern::Runs(runs) => runs.size_bounds,
        }
    }

    #[inline]
    pub(crate) fn chunk_of(&self, index: u64) -> u64 {
        match &self.pattern {
            Pattern::Regular(size) => index / size,
            Pattern::Runs(runs) => {
                let (period, index) = (index / runs.elements.total(), index % runs.elements.total());
                let run = runs.elements.find(index);
                let within = (index - runs.elements.interval(run).start) / runs.sizes[run];
                period * runs.chunks.total() + runs.chunks.interval(run).start + within
            }
        }
    }

    /// The chunk's first element and stored size.
    #[inline]
    fn place(&self, chunk: u64) -> (u64, u64) {
        match &self.pattern {
            Pattern::Regular(size) => (chunk * size, *size),
            Pattern::Runs(runs) => {
                let (period, chunk) = (chunk / runs.chunks.total(), chunk % runs.chunks.total());
                let run = runs.chunks.find(chunk);
                let within = (chunk - runs.chunks.interval(run).start) * runs.sizes[run];
                (period * runs.elements.total() + runs.elements.interval(run).start + within, runs.sizes[run])
            }
        }
    }

    /// The elements of the array that the chunk holds.
    #[inline]
    pub(crate) fn span(&self, chunk: u64) -> Range<u64> {
        let (start, size) = self.place(chunk);
        start..self.len.min(start + size)
    }

    #[inline]
    pub(crate) fn stored_size(&self, chunk: u64) -> u64 {
        self.place(chunk).1
    }

    /// The stored sizes of the chunks. Neighbouring runs differ in size.
    pub fn stored_runs(&self) -> impl Iterator<Item = Run> + use<> {
        let (axis, count) = (self.clone(), self.chunk_count());
        let mut chunk = 0;
        std::iter::from_fn(move || {
            let (first, size) = (chunk, (chunk < count).then(|| axis.stored_size(chunk))?);
            while chunk < count && axis.stored_size(chunk) == size {
                chunk = axis.end_of_run(chunk).min(count);
            }
            Some(Run { size, count: chunk - first })
        })
    }

    /// At least as many as [`Self::stored_runs`] gives, without walking them.
    pub(super) fn most_runs(&self) -> u64 {
        let Pattern::Runs(runs) = &self.pattern else { return 1 };
        self.len.div_ceil(runs.elements.total()).saturating_mul(runs.sizes.len() as u64)
    }

    fn end_of_run(&self, chunk: u64) -> u64 {
        let Pattern::Runs(runs) = &self.pattern else { return u64::MAX };
        let within = chunk % runs.chunks.total();
        chunk - within + runs.chunks.interval(runs.chunks.find(within)).end
    }

    /// The logical sizes of the chunks: the stored ones, with the last cut at the end of the axis.
    pub fn logical_runs(&self) -> impl Iterator<Item = Run> + use<> {
        let mut left = self.len;
        self.stored_runs().flat_map(move |Run { size, count }| {
            let whole = count.min(left / size);
            left -= whole * size;
            let runs = [Run { size, count: whole }, Run { size: left, count: u64::from(whole < count) }];
            runs.into_iter().filter(|run| run.count > 0)
        })
    }

    /// The axis at a new length, with every surviving chunk stored as before.
    ///
    /// `chunk_added` is given the number of elements that no stored chunk covers, and says how they
    /// are chunked. If it gives `None`, a regular or periodic pattern goes on, and a list gains one chunk.
    ///
    /// # Errors
    /// Those of `chunk_added`.
    pub fn resize(&self, len: u64, chunk_added: impl FnOnce(u64) -> Result<Option<Axis>>) -> Result<Self> {
        let last = self.chunk_count().checked_sub(1).map_or((0, 0), |last| self.place(last));
        let uncovered = len.saturating_sub(last.0 + last.1);
        let added = match (if uncovered > 0 { chunk_added(uncovered)? } else { None }, &self.pattern) {
            (Some(added), _) => added,
            (None, Pattern::Runs(runs)) if !runs.periodic => Self::regular(uncovered, uncovered)?,
            (None, pattern) => return Ok(Self { pattern: pattern.clone(), ..Self::regular(len, 1)? }),
        };
        Self::from_runs(len, self.stored_runs().chain(added.stored_runs()))
    }
}

impl PartialEq for Axis {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len
            && match (self.regular_size(), other.regular_size()) {
                (None, None) => self.stored_runs().eq(other.stored_runs()),
                (ours, theirs) => ours == theirs,
            }
    }
}

/// Joins neighbouring runs of one size and drops chunks that start at or after `len`. Also gives the elements covered.
fn merged(runs: impl IntoIterator<Item = Run>, len: u64) -> Result<(Vec<Run>, u64)> {
    let (mut merged, mut covered) = (Vec::<Run>::new(), 0u64);
    for Run { size, count } in runs {
        // An empty axis is often written with one chunk of length 0.
        ensure!(
            (size > 0 && count > 0) || len == 0,
            Format,
            "chunk lengths and their counts must be at least 1"
        );
        if covered >= len {
            continue;
        }
        let count = count.min((len - covered).div_ceil(size));
        covered = covered.saturating_add(size.saturating_mul(count));
        match merged.last_mut() {
            Some(last) if last.size == size => last.count += count,
            _ => crate::limits::push(&mut merged, Run { size, count })?,
        }
    }
    Ok((merged, covered))
}
