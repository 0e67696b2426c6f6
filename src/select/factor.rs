//! One factor of a selection: some elements along its axes, each with a position in the output.

use smallvec::SmallVec;

use super::Points;
use crate::error::Result;

pub(crate) type Factors = SmallVec<[Factor; 4]>;
pub(crate) type Axes = SmallVec<[usize; 4]>;

/// Part of a selection that is independent of the other parts.
#[derive(Clone, Debug)]
pub struct Factor {
    /// The elements.
    pub picks: Picks,
    /// How many output axes its positions are spread over, in C order: 0 for an integer index, 1 for a slice.
    pub dims: usize,
    /// Output elements between one position and the next.
    pub(crate) stride: u64,
}

/// The two ways to name elements.
#[derive(Clone, Debug)]
pub enum Picks {
    /// Evenly spaced, along one axis.
    Span(Span),
    /// Listed one by one.
    Points(Points),
}

/// The elements `start`, `start + step`, ... in rising order. A reversed slice reverses their output positions.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// `None` for an output axis that the array does not have, along which values repeat.
    pub axis: Option<usize>,
    /// The lowest index.
    pub start: u64,
    /// At least 1.
    pub step: u64,
    /// The number of elements.
    pub count: u64,
    /// The output position of the element at `start`.
    pub out: u64,
    /// Whether later elements take lower positions.
    pub backwards: bool,
}

impl Span {
    /// The output position of the `n`th element.
    #[inline]
    pub fn position(&self, n: u64) -> u64 {
        if self.backwards { self.out - n } else { self.out + n }
    }

    /// The index that goes to output position `position`, in a span that fills its output axis.
    pub(crate) fn index_at(&self, position: u64) -> u64 {
        self.start + self.step * if self.backwards { self.out - position } else { position }
    }
}

impl Factor {
    /// A slice. `step` may be negative.
    #[inline]
    pub(crate) fn span(axis: Option<usize>, first: u64, step: i64, count: u64) -> Self {
        let backwards = step < 0 && count > 1;
        let step = if count > 1 { step.unsigned_abs() } else { 1 };
        let (start, out) = if backwards { (first - (count - 1) * step, count - 1) } else { (first, 0) };
        Self { picks: Picks::Span(Span { axis, start, step, count, out, backwards }), dims: 1, stride: 0 }
    }

    /// An integer index.
    pub(crate) fn at(axis: usize, index: u64) -> Self {
        Self { dims: 0, ..Self::span(Some(axis), index, 1, 1) }
    }

    pub(crate) fn points(points: Points, dims: usize) -> Self {
        Self { picks: Picks::Points(points), dims, stride: 0 }
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> u64 {
        match &self.picks {
            Picks::Span(span) => span.count,
            Picks::Points(points) => points.len() as u64,
        }
    }

    /// The array's axes that it picks along.
    #[inline]
    pub fn axes(&self) -> &[usize] {
        match &self.picks {
            Picks::Span(span) => span.axis.as_slice(),
            Picks::Points(points) => points.axes(),
        }
    }

    #[inline]
    pub(crate) fn with_picks(&self, picks: Picks) -> Self {
        Self { picks, dims: self.dims, stride: self.stride }
    }

    /// The index that goes to output position `position`, in a factor of a view.
    pub(crate) fn index_at(&self, position: u64) -> u64 {
        match &self.picks {
            Picks::Span(span) => span.index_at(position),
            Picks::Points(points) => points.coords()[position as usize],
        }
    }

    /// The same picks in the array behind a view, whose axes are `view`'s factors.
    pub(crate) fn through(&self, view: &[&Factor]) -> Result<Self> {
        Ok(self.with_picks(match &self.picks {
            Picks::Span(span) => match span.axis.map(|axis| view[axis]) {
                None => Picks::Span(*span),
                Some(Factor { picks: Picks::Span(inner), .. }) => {
                    let lowest = if inner.backwards { span.count.saturating_sub(1) } else { 0 };
                    Picks::Span(Span {
                        axis: inner.axis,
                        start: if span.count == 0 {
                            0
                        } else {
                            inner.index_at(span.start + lowest * span.step)
                        },
                        step: if span.count > 1 { span.step * inner.step } else { 1 },
                        count: span.count,
                        out: span.position(lowest),
                        backwards: span.count > 1 && span.backwards != inner.backwards,
                    })
                }
                Some(list) => {
                    // In output order, so that the result can be a view's factor in its turn.
                    let ns = (0..span.count).map(|n| if span.backwards { span.count - 1 - n } else { n });
                    let out = ns.clone().map(|n| span.position(n)).collect();
                    let coords = ns.map(|n| list.index_at(span.start + n * span.step));
                    let coords = if list.axes().is_empty() { vec![] } else { coords.collect() };
                    Picks::Points(Points::new(list.axes().into(), coords, out))
                }
            },
            Picks::Points(points) => {
                let inner: SmallVec<[&Factor; 4]> = points.axes().iter().map(|&axis| view[axis]).collect();
                let axes = inner.iter().flat_map(|factor| factor.axes()).copied().collect();
                let is_shift = |factor: &&Factor| {
                    matches!(factor.picks, Picks::Span(Span { axis: Some(_), step: 1, backwards: false, .. }))
                };
                Picks::Points(if inner.iter().all(is_shift) {
                    points.moved(axes, |n| inner[n].index_at(0))
                } else {
                    let (mut coords, mut factors) = (points.list_coords()?, inner.iter().cycle());
                    coords.retain_mut(|index| {
                        let real = factors.next().filter(|factor| !factor.axes().is_empty());
                        real.map(|factor| *index = factor.index_at(*index)).is_some()
                    });
                    Points::new(axes, coords, points.list_positions()?)
                })
            }
        }))
    }

    /// The same picks in a transposed array, whose axes are those listed in `order`.
    pub(crate) fn transposed(&self, order: &[usize]) -> Self {
        let moved = |axis: &usize| order.iter().position(|old| old == axis).unwrap_or(*axis);
        self.with_picks(match &self.picks {
            _ if order.is_sorted() => self.picks.clone(),
            Picks::Span(span) => Picks::Span(Span { axis: span.axis.as_ref().map(moved), ..*span }),
            Picks::Points(points) => {
                Picks::Points(points.moved(points.axes().iter().map(moved).collect(), |_| 0))
            }
        })
    }
}
