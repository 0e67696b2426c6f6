//! Chunk grids: where the chunk edges lie on each axis. Pure arithmetic, with no I/O.

mod axis;
mod document;
mod units;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

pub use axis::{Axis, Run};
pub use units::Units;

use crate::error::{Result, ensure};
use crate::limits;

/// One number per axis, kept off the heap for common ranks.
pub type Coords = SmallVec<[u64; 6]>;

/// The chunk edges of an array. Cloning is cheap, and so is holding any number of regular chunks.
///
/// ```
/// use zarrweave::{Axis, Grid};
///
/// let grid = Grid::new([Axis::from_sizes(18, [10, 8])?, Axis::regular(100, 30)?])?;
/// assert_eq!(grid.chunk_of(&[12, 95])?.as_slice(), [1, 3]);
/// assert_eq!(grid.region(&[1, 3])?, [10..18, 90..100]);
/// # Ok::<(), zarrweave::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Grid(Arc<[Axis]>);

impl Grid {
    /// A grid with these axes.
    ///
    /// # Errors
    /// `Limit` for too many axes.
    pub fn new(axes: impl IntoIterator<Item = Axis>) -> Result<Self> {
        let axes: Arc<[Axis]> = axes.into_iter().collect();
        limits::check_rank(axes.len())?;
        Ok(Self(axes))
    }

    /// A grid whose chunks all have `chunk_shape`.
    ///
    /// # Errors
    /// `Format` if the ranks differ or a chunk length is 0 on an axis that is not empty.
    pub fn regular(shape: &[u64], chunk_shape: &[u64]) -> Result<Self> {
        ensure!(
            shape.len() == chunk_shape.len(),
            Format,
            "chunks {chunk_shape:?} do not fit the shape {shape:?}"
        );
        let axes = shape.iter().zip(chunk_shape).map(|(&len, &size)| Axis::regular(len, size));
        Self::new(axes.collect::<Result<Vec<_>>>()?)
    }

    /// The axes.
    pub fn axes(&self) -> &[Axis] {
        &self.0
    }

    /// The array's shape.
    pub fn shape(&self) -> Coords {
        self.0.iter().map(Axis::len).collect()
    }

    /// The number of chunks along each axis.
    pub fn grid_shape(&self) -> Coords {
        self.0.iter().map(Axis::chunk_count).collect()
    }

    /// The shape that every chunk is stored with, if the grid is regular.
    pub fn chunk_shape(&self) -> Option<Coords> {
        self.0.iter().map(Axis::regular_size).collect()
    }

    /// The chunk that holds the element at `index`.
    ///
    /// # Errors
    /// `Index` if it lies outside the array.
    pub fn chunk_of(&self, index: &[u64]) -> Result<Coords> {
        let inside = index.len() == self.0.len() && self.0.iter().zip(index).all(|(axis, &i)| i < axis.len());
        ensure!(inside, Index, "the index {index:?} is outside the shape {:?}", self.shape());
        Ok(self.0.iter().zip(index).map(|(axis, &i)| axis.chunk_of(i)).collect())
    }

    /// The elements that the chunk at `coords` holds.
    ///
    /// # Errors
    /// `Index` if it lies outside the grid.
    pub fn region(&self, coords: &[u64]) -> Result<Vec<Range<u64>>> {
        position(coords, &self.grid_shape())?;
        Ok(self.0.iter().zip(coords).map(|(axis, &chunk)| axis.span(chunk)).collect())
    }

    /// The shape that the chunk at `coords` is stored with, padding included.
    #[inline]
    pub(crate) fn stored_shape(&self, coords: &[u64]) -> Coords {
        self.0.iter().zip(coords).map(|(axis, &chunk)| axis.stored_size(chunk)).collect()
    }

    /// A copy with `change` applied to its list of axes.
    pub(crate) fn edited(&self, change: impl FnOnce(&mut Vec<Axis>)) -> Result<Self> {
        let mut axes = self.0.to_vec();
        change(&mut axes);
        Self::new(axes)
    }
}

/// The C-order position of `coords` in a grid of `shape`. It wraps in grids of 2^64 cells or more.
#[inline]
pub(crate) fn position(coords: &[u64], shape: &[u64]) -> Result<u64> {
    let inside = coords.len() == shape.len() && coords.iter().zip(shape).all(|(chunk, count)| chunk < count);
    ensure!(inside, Index, "the chunk {coords:?} is outside the grid of {shape:?} chunks");
    Ok(coords.iter().zip(shape).fold(0u64, |at, (&chunk, &count)| at.wrapping_mul(count).wrapping_add(chunk)))
}

/// The inverse of [`position`].
#[inline]
pub(crate) fn coords_at(mut position: u64, shape: &[u64]) -> Coords {
    let mut coords = Coords::from_slice(shape);
    for coord in coords.iter_mut().rev() {
        (position, *coord) = (position / *coord, position % *coord);
    }
    coords
}
