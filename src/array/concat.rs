//! Parts along one axis, and the index that finds them.

use std::ops::Range;
use std::sync::Arc;

use super::{Array, Layout};
use crate::edges::Edges;
use crate::error::{Result, ensure};
use crate::grid::Coords;
use crate::select::{Cuts, Factor, Plan, Selection, resolve};

/// Maps positions in a concatenation to its parts, in logarithmic time at worst. Parts may be empty.
#[derive(Clone, Debug)]
pub struct ConcatIndex {
    axis: usize,
    edges: Arc<Edges>,
    shape: Coords,
}

impl ConcatIndex {
    /// For parts of `shape`, apart from their `lengths` along `axis`.
    pub(crate) fn new(shape: &[u64], axis: usize, lengths: impl IntoIterator<Item = u64>) -> Result<Self> {
        ensure!(axis < shape.len(), Index, "axis {axis} is out of bounds for {} dimensions", shape.len());
        let (edges, mut shape) = (Edges::from_lengths(lengths)?, Coords::from_slice(shape));
        shape[axis] = edges.total();
        Ok(Self { axis, edges: edges.into(), shape })
    }

    /// The joined axis.
    pub fn axis(&self) -> usize {
        self.axis
    }

    pub(crate) fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The number of parts.
    pub fn part_count(&self) -> usize {
        self.edges.count()
    }

    /// Each part's length along the joined axis.
    pub fn lengths(&self) -> impl Iterator<Item = u64> {
        self.edges.lengths()
    }

    pub(crate) fn part_shape(&self, part: usize) -> Coords {
        let (mut shape, span) = (self.shape.clone(), self.edges.interval(part));
        shape[self.axis] = span.end - span.start;
        shape
    }

    /// The part that holds `index` of the joined axis, and the index within that part.
    /// A negative index counts from the end.
    ///
    /// # Errors
    /// `Index` beyond either end.
    pub fn locate(&self, index: i64) -> Result<(usize, u64)> {
        let index = resolve(index, self.axis, &self.shape)?;
        let part = self.edges.find(index);
        Ok((part, index - self.edges.interval(part).start))
    }

    /// What `selection` takes from each part. A piece's coordinate on the joined axis is its part's number.
    ///
    /// # Errors
    /// `Index` if the selection was made for another shape.
    pub fn split(&self, selection: &Selection) -> Result<Plan<Self>> {
        selection.check_fits(&self.shape)?;
        self.split_factors(&selection.factors)
    }

    pub(super) fn split_factors(&self, factors: &[Factor]) -> Result<Plan<Self>> {
        Plan::new(self.clone(), factors)
    }
}

impl Cuts for ConcatIndex {
    fn cell_of(&self, axis: usize, index: u64) -> u64 {
        if axis == self.axis { self.edges.find(index) as u64 } else { 0 }
    }

    fn cell(&self, axis: usize, cell: u64) -> Range<u64> {
        if axis == self.axis { self.edges.interval(cell as usize) } else { 0..self.shape[axis] }
    }

    fn size_bounds(&self, _: usize) -> (u64, u64) {
        (0, u64::MAX)
    }
}

#[derive(Clone)]
pub(crate) struct Concat {
    pub index: ConcatIndex,
    /// Gives a part by number. A stored index loads it on demand.
    pub load: Arc<dyn Fn(usize) -> Result<Array> + Send + Sync>,
    /// Greater than any part's.
    pub depth: usize,
}

impl Concat {
    /// There is at least one part, and their shapes agree off `axis`.
    pub(crate) fn new(parts: Vec<Array>, axis: usize) -> Result<Self> {
        let index = ConcatIndex::new(parts[0].shape(), axis, parts.iter().map(|part| part.shape()[axis]))?;
        let depth = 1 + parts.iter().map(Array::depth).max().unwrap_or(0);
        Ok(Self { index, depth, load: Arc::new(move |part| Ok(parts[part].clone())) })
    }

    pub(crate) fn part(&self, number: usize) -> Result<Array> {
        (self.load)(number)
    }

    pub(crate) fn parts(&self) -> Result<Vec<Array>> {
        (0..self.index.part_count()).map(|number| self.part(number)).collect()
    }
}

impl Array {
    /// The index of a concatenation. Any other array counts as one part along its first axis.
    ///
    /// # Errors
    /// `Index` for an array without axes.
    pub fn concat_index(&self) -> Result<ConcatIndex> {
        match self.layout() {
            Layout::Concat(concat) => Ok(concat.index.clone()),
            _ => ConcatIndex::new(self.shape(), 0, self.shape().first().copied()),
        }
    }

    /// The number of parts. Like neighbours became one part when they were joined.
    pub fn part_count(&self) -> usize {
        if let Layout::Concat(concat) = self.layout() { concat.index.part_count() } else { 1 }
    }

    /// One part, which reads as it was stored. An array that is no concatenation is its own only part.
    ///
    /// # Errors
    /// `Index` if there is no such part, or a failure to load it from an index.
    pub fn part(&self, number: usize) -> Result<Array> {
        ensure!(
            number < self.part_count(),
            Index,
            "there is no part {number}: the array has {}",
            self.part_count()
        );
        if let Layout::Concat(concat) = self.layout() { concat.part(number) } else { Ok(self.clone()) }
    }
}
