//! What can be read alone and what must be written whole, given a grid and its codecs.

use super::{Axis, Grid};
use crate::error::{Result, ensure};
use crate::meta::Chain;

/// An array's read and write units.
#[derive(Clone, Debug, PartialEq)]
pub struct Units {
    /// The smallest stored pieces that can be decoded alone.
    pub chunks: Grid,
    /// The stored objects that hold those pieces, if the array is sharded.
    pub shards: Option<Grid>,
    /// Whether chunks are uncompressed, so that single elements can be fetched.
    pub by_element: bool,
}

impl Units {
    /// Units of compressed `chunks`, grouped into `shards` if given.
    ///
    /// # Errors
    /// `Format` unless the chunks are regular and divide every shard.
    pub fn new(chunks: Grid, shards: Option<Grid>) -> Result<Self> {
        if let Some(shards) = &shards {
            let divides = |(inner, outer): (&Axis, &Axis)| {
                inner.regular_size().is_some_and(|size| outer.stored_runs().all(|run| run.size % size == 0))
            };
            let fits =
                chunks.shape() == shards.shape() && chunks.axes().iter().zip(shards.axes()).all(divides);
            ensure!(fits, Format, "inner chunks must be regular and divide every shard");
        }
        Ok(Self { chunks, shards, by_element: false })
    }

    /// Follows the chain into shards for as long as no codec hides their contents.
    /// It also checks that inner chunks divide their shards at every level.
    pub(crate) fn of(grid: &Grid, chain: &Chain) -> Result<Self> {
        let shards = chain.shard().map(|_| grid.clone());
        let mut units = Self { chunks: grid.clone(), shards, by_element: false };
        let (mut outer, mut axes, mut seekable) =
            (grid.clone(), (0..grid.axes().len()).collect::<Vec<_>>(), true);
        for level in chain.levels() {
            seekable &= level.is_seekable();
            units.by_element = seekable && level.bare_elements().is_some();
            let Some(shard) = level.shard() else { break };
            axes = level.order.iter().map(|&axis| axes[axis]).collect();
            let mut chunk_shape = shard.chunk_shape.clone();
            axes.iter().zip(&shard.chunk_shape).for_each(|(&axis, &size)| chunk_shape[axis] = size);
            outer = Self::new(Grid::regular(&grid.shape(), &chunk_shape)?, Some(outer))?.chunks;
            if seekable {
                units.chunks = outer.clone();
            }
        }
        Ok(units)
    }

    /// The units of the array at a new shape, with every surviving chunk stored as before.
    ///
    /// `chunk_added` is asked, as by [`Axis::resize`] but with the axis number first, how the added
    /// region is cut into write units. Inner chunks keep their shape.
    ///
    /// # Errors
    /// `Argument` if the rank differs, and `Format` if inner chunks would not divide a new shard.
    pub fn resize(
        &self,
        shape: &[u64],
        mut chunk_added: impl FnMut(usize, u64) -> Result<Option<Axis>>,
    ) -> Result<Self> {
        let axes = self.write_grid().axes();
        ensure!(
            shape.len() == axes.len(),
            Argument,
            "the shape {shape:?} does not have {} dimensions",
            axes.len()
        );
        let axes = axes
            .iter()
            .zip(shape)
            .enumerate()
            .map(|(n, (axis, &len))| axis.resize(len, |added| chunk_added(n, added)));
        let outer = Grid::new(axes.collect::<Result<Vec<_>>>()?)?;
        let units = match self.chunks.chunk_shape().filter(|_| self.chunks != *self.write_grid()) {
            Some(inner) => Self::new(Grid::regular(shape, &inner)?, Some(outer))?,
            None => {
                Self { shards: self.shards.as_ref().map(|_| outer.clone()), chunks: outer, by_element: false }
            }
        };
        Ok(Self { by_element: self.by_element, ..units })
    }

    /// The grid of what must be written whole.
    pub fn write_grid(&self) -> &Grid {
        self.shards.as_ref().unwrap_or(&self.chunks)
    }
}
