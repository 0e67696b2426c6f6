//! A piece of a selection as plain offsets: which stored element goes to which output element.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::grid::Coords;
use crate::select::{Factor, Picks};

/// Moves element `from + Σ item.0` to `to + Σ item.1`, for every choice of one item per lane.
/// Offsets count elements. No lane is empty.
#[derive(Clone, Debug)]
pub(crate) struct Transfer {
    pub from: u64,
    pub to: i64,
    pub lanes: SmallVec<[Lane; 4]>,
}

#[derive(Clone, Debug)]
pub(crate) enum Lane {
    /// Item `n` is `(n * from, n * to)`.
    Even { count: u64, from: u64, to: i64 },
    /// `stride` is the factor's, and `pitches` the narrowest and the widest source stride of its axes.
    Listed { items: Arc<Vec<(u64, i64)>>, rows: Range<usize>, stride: u64, pitches: [u64; 2] },
}

impl Lane {
    #[inline]
    pub(crate) fn count(&self) -> u64 {
        match self {
            Lane::Even { count, .. } => *count,
            Lane::Listed { rows, .. } => rows.len() as u64,
        }
    }

    #[inline]
    pub(crate) fn item(&self, n: u64) -> (u64, i64) {
        match self {
            Lane::Even { from, to, .. } => (n * from, n as i64 * to),
            Lane::Listed { items, rows, .. } => items[rows.start + n as usize],
        }
    }

    #[inline]
    fn pitches(&self) -> [u64; 2] {
        match self {
            Lane::Even { from, .. } => [*from; 2],
            Lane::Listed { pitches, .. } => *pitches,
        }
    }

    /// The least and greatest of `offset` over the items.
    #[inline]
    fn bounds(&self, offset: impl Fn((u64, i64)) -> i64) -> (i64, i64) {
        let widen = |(least, most): (i64, i64), item| (least.min(offset(item)), most.max(offset(item)));
        match self {
            Lane::Even { count, .. } => widen((0, 0), self.item(count - 1)),
            Lane::Listed { items, rows, .. } => {
                items[rows.clone()].iter().copied().fold((i64::MAX, i64::MIN), widen)
            }
        }
    }
}

impl Transfer {
    /// For a chunk of `stored_shape` whose axes are stored in `order`, outermost first.
    pub(crate) fn new(factors: &[Factor], stored_shape: &[u64], order: &[usize]) -> Self {
        let mut strides = Coords::from_elem(0, stored_shape.len());
        order.iter().rev().fold(1, |stride, &axis| {
            strides[axis] = stride;
            stride * stored_shape[axis]
        });
        Self::with_strides(factors, |axis| strides[axis])
    }

    /// Sends one element to every place that `factors` select.
    pub(crate) fn repeating(factors: &[Factor]) -> Self {
        Self::with_strides(factors, |_| 0)
    }

    #[inline]
    fn with_strides(factors: &[Factor], stride_of: impl Fn(usize) -> u64) -> Self {
        let mut transfer = Self { from: 0, to: 0, lanes: SmallVec::new() };
        for factor in factors {
            let stride = factor.stride as i64;
            match &factor.picks {
                Picks::Span(span) => {
                    let pitch = span.axis.map_or(0, &stride_of);
                    transfer.shift((span.start * pitch, span.out as i64 * stride));
                    if span.count > 1 {
                        transfer.push(
                            span.count,
                            span.step * pitch,
                            if span.backwards { -stride } else { stride },
                        );
                    }
                }
                Picks::Points(points) => {
                    let pitches: Coords = points.axes().iter().map(|&axis| stride_of(axis)).collect();
                    let mut items = Vec::with_capacity(points.len());
                    points.for_each(&pitches, |from, position| items.push((from, position as i64 * stride)));
                    let rows = 0..items.len();
                    let extremes =
                        [pitches.iter().min(), pitches.iter().max()].map(|pitch| pitch.copied().unwrap_or(0));
                    match rows.len() {
                        1 => transfer.shift(items[0]),
                        _ => transfer.lanes.push(Lane::Listed {
                            items: items.into(),
                            rows,
                            stride: factor.stride,
                            pitches: extremes,
                        }),
                    }
                }
            }
        }
        transfer
    }

    /// Adds an inner lane, folding it into the one before if together they are evenly spaced.
    #[inline]
    fn push(&mut self, count: u64, from: u64, to: i64) {
        let mut total = count;
        if let Some(&Lane::Even { count: outer, from: outer_from, to: outer_to }) = self.lanes.last()
            && outer_from == count * from
            && outer_to == count as i64 * to
        {
            total *= outer;
            self.lanes.pop();
        }
        self.lanes.push(Lane::Even { count: total, from, to });
    }

    #[inline]
    pub(crate) fn shift(&mut self, (from, to): (u64, i64)) {
        self.from += from;
        self.to += to;
    }

    pub(super) fn narrow_first_lane(&mut self, kept: Range<u64>) {
        let first = self.lanes[0].item(kept.start);
        match &mut self.lanes[0] {
            _ if kept.end - kept.start == 1 => drop(self.lanes.remove(0)),
            Lane::Even { count, .. } => *count = kept.end - kept.start,
            Lane::Listed { rows, .. } => {
                return *rows = rows.start + kept.start as usize..rows.start + kept.end as usize;
            }
        }
        self.shift(first);
    }

    /// Whether some points have axes on both sides of another lane's, so that no order of lanes is the source's.
    pub(super) fn is_interleaved(&self) -> bool {
        let encloses = |[narrow, wide]: [u64; 2]| {
            self.lanes.iter().any(|lane| (narrow + 1..wide).contains(&lane.pitches()[0]))
        };
        self.lanes.iter().any(|lane| encloses(lane.pitches()))
    }

    /// Puts the widest source stride first, and each lane's items in rising source order.
    /// Points count by the widest stride of their axes, or else by the narrowest.
    pub(super) fn order_by_source(&mut self, by_widest: bool) {
        for lane in &mut self.lanes {
            if let Lane::Listed { items, .. } = lane
                && !items.is_sorted_by_key(|item| item.0)
            {
                Arc::make_mut(items).sort_unstable_by_key(|item| item.0);
            }
        }
        self.lanes.sort_unstable_by_key(|lane| Reverse(lane.pitches()[usize::from(by_widest)]));
    }

    /// Puts the widest output stride first, so that the output is written in order.
    #[inline]
    pub(crate) fn order_by_output(&mut self) {
        self.lanes.sort_unstable_by_key(|lane| match lane {
            Lane::Even { to, .. } => Reverse(to.unsigned_abs()),
            Lane::Listed { stride, .. } => Reverse(*stride),
        });
    }

    #[inline]
    fn extent(&self, offset: impl Fn((u64, i64)) -> i64) -> Range<i64> {
        let base = offset((self.from, self.to));
        let bounds = self.lanes.iter().map(|lane| lane.bounds(&offset));
        bounds.fold(base..base + 1, |extent, (least, most)| extent.start + least..extent.end + most)
    }

    /// From the first stored byte that it takes to just past the last.
    #[inline]
    pub(crate) fn source_bytes(&self, element_size: u64) -> Range<u64> {
        let extent = self.extent(|item| item.0 as i64);
        extent.start as u64 * element_size..extent.end as u64 * element_size
    }

    #[inline]
    pub(crate) fn output_extent(&self) -> Range<i64> {
        self.extent(|item| item.1)
    }

    #[inline]
    pub(crate) fn count(&self) -> u64 {
        self.lanes.iter().map(Lane::count).product()
    }

    /// Whether it is contiguous, and moves exactly `bytes`.
    #[inline]
    pub(crate) fn is_run_of(&self, bytes: u64, element_size: usize) -> bool {
        self.is_contiguous() && self.count() * element_size as u64 == bytes
    }

    /// Whether it moves one unbroken run of elements to another.
    #[inline]
    pub(crate) fn is_contiguous(&self) -> bool {
        matches!(*self.lanes, [] | [Lane::Even { from: 1, to: 1, .. }])
    }
}
