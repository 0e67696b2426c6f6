//! The chunks, files and byte ranges that a selection touches, without reading any data.

use std::ops::Range;

use super::{Array, Chunked, Folder};
use crate::edges::Edges;
use crate::error::{Result, bail, ensure};
use crate::grid::{Coords, Grid, Units};
use crate::manifest::{Cursor, Reference};
use crate::select::{Batch, Piece, Plan, Selection};
use crate::window::{self, Cost, Transfer, Windows};

/// What a read or write of one selection touches.
pub struct ArrayPlan {
    parts: Vec<(Array, Batch)>,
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
    /// # Errors
    /// `Index` if the selection was made for another shape.
    pub fn plan(&self, selection: &Selection, write: bool) -> Result<ArrayPlan> {
        selection.check_fits(self.shape())?;
        let mut parts = Vec::new();
        self.descend(&selection.factors, &mut |leaf, factors| {
            let units = leaf.units()?;
            let grid: &Grid = if write { Units::write_grid(&units) } else { &units.chunks };
            parts.push((leaf.clone(), Batch::new([Plan::new(grid.clone(), factors)?].into())?.in_c_order()?));
            Ok(())
        })?;
        Ok(ArrayPlan {
            edges: Edges::from_lengths(parts.iter().map(|(_, batch)| batch.len()))?,
            parts,
            write,
        })
    }

    /// For each ordinary Zarr array that a write to `selection` would change, what goes into it.
    ///
    /// # Errors
    /// `Argument` if the selection touches a part that is virtual or remote, or whose values are converted
    /// beyond their type. `Access` if it touches one that may not be read.
    pub fn split_write(&self, selection: &Selection) -> Result<Vec<(Array, Piece)>> {
        selection.check_fits(self.shape())?;
        let mut pieces = Vec::new();
        self.descend(&selection.factors, &mut |part, factors| {
            let (label, ours, theirs) = (part.label(), self.encoding(), part.encoding());
            let Some(Folder { source, .. }) = part.chunked().and_then(Chunked::folder) else {
                bail!(
                    Argument,
                    "cannot write to {label}: it is virtual, and source files are never modified"
                );
            };
            ensure!(
                !source.is_remote(),
                Argument,
                "cannot write to {label}: only local Zarr arrays are written"
            );
            source.check_permitted().map_err(|error| error.at(label))?;
            let only_widened =
                ours.markers == theirs.markers && ours.time == theirs.time && !theirs.rescales();
            ensure!(
                ours == theirs || only_widened,
                Argument,
                "cannot write to {label}: its values are converted as they are read"
            );
            let repeats = factors.iter().any(|factor| factor.axes().is_empty() && factor.count() > 1);
            ensure!(!repeats, Argument, "cannot write to {label}: its values are repeated along an axis");
            pieces.push((
                part.clone(),
                Piece { coords: Coords::from_elem(0, part.shape().len()), factors: factors.into() },
            ));
            Ok(())
        })?;
        Ok(pieces)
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
        self.parts.iter().map(|(_, batch)| batch)
    }

    /// The `n`th chunk.
    ///
    /// # Errors
    /// `Index` beyond the end, or a failure to load a stored manifest.
    pub fn get(&self, n: u64) -> Result<ChunkRead> {
        ensure!(n < self.len(), Index, "the plan has only {} chunks", self.len());
        let number = self.edges.find(n);
        let (part, batch) = &self.parts[number];
        let (plan, chunked) = (&batch.plans()[0], part.chunked().expect("leaves are chunked"));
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
        let Some(packing) = chunked.chain.bare_elements() else {
            let is_inner = !self.write && chunked.chain.shard().is_some() && chunked.chain.is_seekable();
            return Ok(range.clone().filter(|_| !is_inner).map(|range| vec![range]));
        };
        let element_size = packing.stored_size(part.dtype()) as u64;
        let (size, start) = (
            crate::limits::product(shape.iter().copied().chain([element_size]))?,
            range.as_ref().map_or(0, |range| range.start),
        );
        if self.write || size <= window::SMALL_CHUNK {
            return Ok(Some([range.clone().unwrap_or(0..size)].into()));
        }
        let cost = Cost::of(source.is_remote());
        let windows =
            Windows::new(Transfer::new(&piece.factors, shape, &chunked.chain.order), element_size, cost);
        Ok(Some(
            windows
                .fetches(element_size, cost)?
                .into_iter()
                .map(|(range, _)| start + range.start..start + range.end)
                .collect(),
        ))
    }
}
