//! The chunks, files and byte ranges that a selection touches, without reading any data.

use std::fmt;
use std::ops::Range;

use super::{Array, Chunked};
use crate::edges::Edges;
use crate::error::{Result, ensure};
use crate::grid::{Coords, Grid, Units};
use crate::manifest::{Cursor, Reference};
use crate::select::{Batch, Piece, Plan, Selection};
use crate::window::{self, Cost, Windows};

/// What a read or write of one selection touches.
pub struct ArrayPlan {
    parts: Vec<(Array, Chunked, Batch)>,
    edges: Edges,
    write: bool,
}

/// One chunk of an [`ArrayPlan`].
#[derive(Clone, Debug)]
pub struct ChunkRead {
    /// The chunked array that it belongs to.
    pub part: Array,
    /// Its coordinates there, and what is selected from it.
    pub piece: Piece,
    /// The shape that it is stored with.
    pub stored_shape: Coords,
    /// Whether all of it is selected.
    pub is_complete: bool,
    /// Where it is; for an inner chunk, where its shard is.
    pub reference: Reference,
    /// The bytes to fetch from the source. Unknown for an inner chunk, and for a compressed whole file.
    pub ranges: Option<Vec<Range<u64>>>,
}

impl Array {
    /// Plans a read, or with `write`, a write. They differ in sharded arrays, where a write touches whole shards.
    ///
    /// ```no_run
    /// use zarrweave::{Indexing, Options, Selection, index, open};
    ///
    /// let temp = open("year.zw", &Options::default())?.into_group()?.array("temp")?;
    /// let plan = temp.plan(&Selection::new(temp.shape(), &index![.., 4, 10], Indexing::NumPy)?, false)?;
    /// println!("{} chunks, the first in {:?}", plan.len(), plan.get(0)?.reference);
    /// # Ok::<(), zarrweave::Error>(())
    /// ```
    ///
    /// # Errors
    /// `Index` if the selection was made for another shape.
    pub fn plan(&self, selection: &Selection, write: bool) -> Result<ArrayPlan> {
        selection.check_fits(self.shape())?;
        let mut parts = Vec::new();
        self.descend(&selection.factors, &mut |leaf, chunked, factors| {
            let units = leaf.units()?;
            let grid: &Grid = if write { Units::write_grid(&units) } else { &units.chunks };
            let batch = Batch::new([Plan::new(grid.clone(), factors)?].into())?.in_c_order()?;
            parts.push((leaf.clone(), chunked.clone(), batch));
            Ok(())
        })?;
        Ok(ArrayPlan {
            edges: Edges::from_lengths(parts.iter().map(|(.., batch)| batch.len()))?,
            parts,
            write,
        })
    }
}

impl ArrayPlan {
    /// The number of chunks.
    pub fn len(&self) -> u64 {
        self.edges.total()
    }

    /// Whether no chunk is touched.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn batches(&self) -> impl Iterator<Item = &Batch> {
        self.parts.iter().map(|(.., batch)| batch)
    }

    /// The `n`th chunk.
    ///
    /// # Errors
    /// `Index` beyond the end, or a failure to load a stored manifest.
    pub fn get(&self, n: u64) -> Result<ChunkRead> {
        ensure!(n < self.len(), Index, "the plan has only {} chunks", self.len());
        let number = self.edges.find(n);
        let (part, chunked, batch) = &self.parts[number];
        let plan = &batch.plans()[0];
        let (_, piece) =
            batch.pieces(n - self.edges.interval(number).start).next().expect("every chunk has a piece");
        let origin: Coords = plan.cuts().region(&piece.coords)?.iter().map(|span| span.start).collect();
        let reference = chunked.reference(&chunked.grid.chunk_of(&origin)?, &mut Cursor::default())?;
        let stored_shape = plan.cuts().stored_shape(&piece.coords);
        let ranges = self.ranges(part, chunked, &piece, &stored_shape, &reference)?;
        Ok(ChunkRead {
            part: part.clone(),
            is_complete: plan.is_complete(&piece),
            piece,
            stored_shape,
            reference,
            ranges,
        })
    }

    fn ranges(
        &self,
        part: &Array,
        chunked: &Chunked,
        piece: &Piece,
        shape: &[u64],
        reference: &Reference,
    ) -> Result<Option<Vec<Range<u64>>>> {
        let Reference::Virtual { source, range } = reference else { return Ok(Some(vec![])) };
        let Some((element_size, size)) = chunked.bare_sizes(part.dtype(), &piece.coords)? else {
            let is_inner = !self.write && chunked.chain.shard().is_some() && chunked.chain.is_seekable();
            return Ok(range.clone().filter(|_| !is_inner).map(|range| vec![range]));
        };
        let start = range.as_ref().map_or(0, |range| range.start);
        if self.write || size <= window::SMALL_CHUNK {
            return Ok(Some([range.clone().unwrap_or(0..size)].into()));
        }
        let cost = Cost::of(source.is_remote());
        let windows = Windows::of(&piece.factors, shape, &chunked.chain.order, element_size, cost);
        let fetches = windows.fetches()?.into_iter();
        Ok(Some(fetches.map(|(range, _)| start + range.start..start + range.end).collect()))
    }
}

impl fmt::Debug for ArrayPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ArrayPlan({} chunks)", self.len())
    }
}
