//! Selections, and how they split over chunks or parts. Pure arithmetic, with no I/O.
//!
//! Every selection is a product of [`Factor`]s. A slice or integer is one factor, so is an orthogonal
//! index array, and so are all the index arrays of a pointwise selection together. Views, concatenations,
//! chunks and shards each turn such a product into smaller ones, which is why one read path serves them all.

mod batch;
mod factor;
mod index;
mod mask;
mod plan;
mod points;
mod sorting;

pub use batch::Batch;
pub(crate) use factor::Factors;
pub use factor::{Factor, Picks, Span};
pub(crate) use index::resolve;
pub use index::{Index, Indexing};
pub use plan::{Cuts, Piece, Plan};
pub use points::Points;

use crate::error::{Result, ensure};
use crate::grid::{Coords, Grid};
use crate::limits;

/// The elements picked from an array of a known shape, and where each goes in the output.
///
/// ```
/// use zarrweave::{Indexing, Selection, index};
///
/// let selection = Selection::new(&[365, 180, 360], &index![0, 10..20, ..], Indexing::NumPy)?;
/// assert_eq!(selection.shape(), [10, 360]);
/// # Ok::<(), zarrweave::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Selection {
    array_shape: Coords,
    shape: Coords,
    /// In output order.
    pub(crate) factors: Factors,
}

/// `factors` go from the one that varies fastest in the output.
fn set_strides<'a>(factors: impl Iterator<Item = &'a mut Factor>) {
    let mut stride = 1u64;
    for factor in factors {
        factor.stride = stride;
        stride = stride.wrapping_mul(factor.count());
    }
}

impl Selection {
    /// Gives each factor its stride in a C-order output. Factors must already lie within `array_shape`.
    fn assemble(array_shape: &[u64], shape: Coords, mut factors: Factors) -> Result<Self> {
        limits::check_rank(shape.len())?;
        limits::product(shape.iter().copied())?;
        set_strides(factors.iter_mut().rev());
        Ok(Self { array_shape: array_shape.into(), shape, factors })
    }

    /// A selection whose factors give one output axis or none each.
    pub(crate) fn from_factors(array_shape: &[u64], factors: Factors) -> Result<Self> {
        let shape = factors.iter().filter(|factor| factor.dims > 0).map(Factor::count).collect();
        Self::assemble(array_shape, shape, factors)
    }

    /// On each axis, `count` elements from `start`, `step` apart. Steps may be negative, and default to 1.
    ///
    /// # Errors
    /// `Index` if the ranks differ, a step is 0, or an element lies outside the array.
    pub fn strided(array_shape: &[u64], start: &[u64], count: &[u64], step: Option<&[i64]>) -> Result<Self> {
        let rank = array_shape.len();
        let same_rank =
            start.len() == rank && count.len() == rank && step.is_none_or(|step| step.len() == rank);
        ensure!(same_rank, Index, "the array has {rank} dimensions, but the selection has {}", start.len());
        let mut factors = Factors::new();
        for (axis, &len) in array_shape.iter().enumerate() {
            let (start, count, step) = (start[axis], count[axis], step.map_or(1, |step| step[axis]));
            ensure!(step != 0, Index, "the step on axis {axis} is 0");
            let last = i128::from(start) + (i128::from(count) - 1) * i128::from(step);
            let inside =
                if count == 0 { start <= len } else { start < len && (0..len.into()).contains(&last) };
            ensure!(
                inside,
                Index,
                "{count} elements from {start} in steps of {step} pass the ends of axis {axis}, of size {len}"
            );
            factors.push(Factor::span(Some(axis), start, step, count));
        }
        Self::assemble(array_shape, count.into(), factors)
    }

    /// Every element.
    ///
    /// # Errors
    /// `Limit` if there are 2^63 or more.
    pub fn all(array_shape: &[u64]) -> Result<Self> {
        Self::strided(array_shape, &Coords::from_elem(0, array_shape.len()), array_shape, None)
    }

    /// The same elements, for an output in Fortran order: the first axis varies fastest.
    ///
    /// Only reads follow this order. Plans still describe the output by its axes.
    ///
    /// # Errors
    /// `Index` if index arrays of several dimensions pick points together.
    pub fn column_major(&self) -> Result<Self> {
        ensure!(
            self.factors.iter().all(|factor| factor.dims <= 1),
            Index,
            "points in several dimensions are read in C order only"
        );
        let mut reordered = self.clone();
        set_strides(reordered.factors.iter_mut());
        Ok(reordered)
    }

    /// The shape that it selects from.
    pub fn array_shape(&self) -> &[u64] {
        &self.array_shape
    }

    /// The shape of the output.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of elements in the output.
    pub fn len(&self) -> u64 {
        self.shape.iter().fold(1, |len, &length| len.wrapping_mul(length))
    }

    /// Whether no element is selected.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub(crate) fn check_fits(&self, array_shape: &[u64]) -> Result<()> {
        let ours = &self.array_shape;
        ensure!(
            **ours == *array_shape,
            Index,
            "the selection was made for the shape {ours:?}, not {array_shape:?}"
        );
        Ok(())
    }

    /// Selections whose outputs follow one another to give this one's. Each but the last has `least` elements or
    /// more, and none shares a chunk of `grid`. Only a rising slice that varies slowest in the output is cut.
    pub(crate) fn slabs(&self, grid: &Grid, least: u64) -> Result<Vec<Self>> {
        let slowest = self.factors.iter().position(|factor| factor.count() > 1);
        let cut = slowest.and_then(|place| match &self.factors[place] {
            &Factor { picks: Picks::Span(span @ Span { backwards: false, .. }), stride, .. } => {
                (stride * span.count == self.len()).then_some((place, span, span.axis?, stride))
            }
            _ => None,
        });
        let Some((place, span, axis, row_len)) = cut.filter(|_| !self.is_empty()) else {
            return Ok(vec![self.clone()]);
        };
        let (edges, mut slabs, mut first) = (&grid.axes()[axis], Vec::new(), 0);
        while first < span.count {
            let last = span.index_at((first + least.div_ceil(row_len)).min(span.count) - 1);
            let end = (edges.span(edges.chunk_of(last)).end - span.start).div_ceil(span.step).min(span.count);
            let mut factors = self.factors.clone();
            factors[place].picks =
                Picks::Span(Span { start: span.index_at(first), count: end - first, ..span });
            limits::push(
                &mut slabs,
                Self { shape: [(end - first) * row_len][..].into(), factors, ..self.clone() },
            )?;
            first = end;
        }
        Ok(slabs)
    }

    /// Takes `factors`, which pick from this selection's output, back to the array that it picks from.
    pub(crate) fn trace(&self, factors: &[Factor]) -> Result<Factors> {
        let (axes, fixed): (smallvec::SmallVec<[_; 6]>, smallvec::SmallVec<[_; 6]>) =
            self.factors.iter().partition(|factor| factor.dims > 0);
        factors.iter().map(|factor| factor.through(&axes)).chain(fixed.into_iter().cloned().map(Ok)).collect()
    }

    /// The one selection that equals this one followed by `next`.
    pub(crate) fn then(&self, next: &Selection) -> Result<Self> {
        Self::assemble(&self.array_shape, next.shape.clone(), self.trace(&next.factors)?)
    }
}

impl Grid {
    /// The chunks that `selection` touches.
    ///
    /// # Errors
    /// `Index` if the selection was made for another shape.
    pub fn plan(&self, selection: &Selection) -> Result<Plan<Grid>> {
        selection.check_fits(&self.shape())?;
        Plan::new(self.clone(), &selection.factors)
    }

    /// The chunks that any of `selections` touches, each once, in C order.
    ///
    /// ```
    /// use zarrweave::{Grid, Indexing, Selection, index};
    ///
    /// let rows = [index![0..15], index![12..30]].map(|key| Selection::new(&[40], &key, Indexing::NumPy));
    /// let batch = Grid::regular(&[40], &[10])?.plan_batch(&rows.into_iter().collect::<Result<Vec<_>, _>>()?)?;
    /// let takers: Vec<Vec<_>> = batch.chunks().map(|pieces| pieces.map(|(n, _)| n).collect()).collect();
    /// assert_eq!(takers, [vec![0], vec![0, 1], vec![1]]);
    /// # Ok::<(), zarrweave::Error>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Grid::plan`].
    pub fn plan_batch(&self, selections: &[Selection]) -> Result<Batch> {
        let plans = selections.iter().map(|selection| self.plan(selection));
        Batch::new(plans.collect::<Result<_>>()?)?.in_c_order()
    }

    /// Whether `selection` covers every chunk that it touches, so that writing it needs no read first.
    ///
    /// # Errors
    /// As for [`Grid::plan`].
    pub fn is_aligned(&self, selection: &Selection) -> Result<bool> {
        Ok(self.plan(selection)?.is_aligned())
    }
}
