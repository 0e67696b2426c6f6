//! What one read wants from one chunked array, or from one shard of it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use smallvec::SmallVec;

use super::finish::Finish;
use crate::array::{Array, Chunked, Conversion};
use crate::error::{Error, Result, bail, ensure};
use crate::grid::{Coords, Grid};
use crate::limits;
use crate::manifest::{Cursor, Reference};
use crate::meta::{Chain, Serializer, Shard};
use crate::select::{Batch, Piece, Plan};
use crate::source::Stamp;
use crate::window::Transfer;

/// Both numbers of a shard's index entry have this value when the inner chunk is missing.
const ABSENT: u64 = u64::MAX;

pub(super) struct Leaf {
    pub array: Array,
    pub chain: Arc<Chain>,
    pub batch: Batch,
    /// The output that each plan of the batch writes to.
    outputs: SmallVec<[usize; 1]>,
    pub finish: Finish,
    pub shard: Option<Box<OpenShard>>,
    /// Whether the array's folder was seen to exist after a chunk file was not.
    pub folder_checked: AtomicBool,
}

/// What the previous round learned from a shard's index.
pub(super) struct OpenShard {
    /// Its coordinates in the array's grid.
    coords: Coords,
    /// One for each chunk of the batch.
    references: Vec<Reference>,
    /// The file as it was when the index was read; offsets mean nothing in another version.
    pub stamp: Stamp,
}

impl Leaf {
    /// For reading `part` as part of `whole`, whose values then go through `widening`. Each plan comes with the number of its output.
    pub(super) fn new(
        whole: &Array,
        part: &Array,
        widening: Option<&Conversion>,
        plans: impl IntoIterator<Item = (usize, Plan<Grid>)>,
    ) -> Result<Self> {
        let chain = part.chunked().expect("leaves are chunked").chain.clone();
        if let Some(codec) = chain.unknown_codec() {
            codec.check_harmless().map_err(|error| error.at(part.label()))?;
            bail!(
                Chunk,
                "{}: zarrweave cannot decode the codec {:?}; zarr can, through a zarrweave store, if it knows the codec",
                part.label(),
                codec.id
            );
        }
        let mut finish = Finish::new(part.dtype(), chain.levels().last().unwrap_or(&chain));
        if !whole.is(part)
            && let Some(conversion) = Conversion::between(part.encoding(), whole.encoding())?
        {
            finish.push(conversion);
        }
        if let Some(widening) = widening {
            finish.push(widening.clone());
        }
        Self::assemble(part, chain, finish, plans)
    }

    fn assemble(
        array: &Array,
        chain: Arc<Chain>,
        finish: Finish,
        plans: impl IntoIterator<Item = (usize, Plan<Grid>)>,
    ) -> Result<Self> {
        let (outputs, plans) = plans.into_iter().unzip();
        let batch = Batch::new(plans)?;
        Ok(Self {
            array: array.clone(),
            chain,
            batch,
            outputs,
            finish,
            shard: None,
            folder_checked: false.into(),
        })
    }

    pub(super) fn chunked(&self) -> &Chunked {
        self.array.chunked().expect("leaves are chunked")
    }

    #[inline]
    pub(super) fn reference(&self, chunk: u64, coords: &[u64], cursor: &mut Cursor) -> Result<Reference> {
        match &self.shard {
            Some(shard) => Ok(shard.references[chunk as usize].clone()),
            None => self.chunked().reference(coords, cursor),
        }
    }

    /// What each output takes from the `chunk`th chunk.
    #[inline]
    pub(super) fn pieces(&self, chunk: u64) -> impl Iterator<Item = (usize, Piece)> {
        self.batch.pieces(chunk).map(|(plan, piece)| (self.outputs[plan], piece))
    }

    /// As [`Self::pieces`], as offsets.
    #[inline]
    pub(super) fn transfers(&self, chunk: u64) -> impl Iterator<Item = (usize, Transfer)> {
        self.pieces(chunk).map(|(output, piece)| {
            (output, Transfer::new(&piece.factors, &self.stored_shape(&piece.coords), &self.chain.order))
        })
    }

    #[inline]
    pub(super) fn stored_shape(&self, coords: &[u64]) -> Coords {
        self.batch.plans()[0].cuts().stored_shape(coords)
    }

    /// The bytes in the elements of a chunk; 0 for strings of any length.
    #[inline]
    pub(super) fn elements_size(&self, stored_shape: &[u64]) -> Result<u64> {
        limits::product(stored_shape.iter().copied().chain([self.finish.stored_size as u64]))
    }

    /// The grid of inner chunks in the `chunk`th shard, in the shard's stored axis order.
    fn inner_grid(&self, shard: &Shard, chunk: u64) -> Result<Grid> {
        let shape = self.stored_shape(&self.batch.coords(chunk));
        Grid::regular(
            &self.chain.order.iter().map(|&axis| shape[axis]).collect::<Coords>(),
            &shard.chunk_shape,
        )
    }

    /// The decoded and the stored size of the `chunk`th shard's index.
    pub(super) fn index_size(&self, shard: &Shard, chunk: u64) -> Result<(u64, u64)> {
        let size = limits::product(self.inner_grid(shard, chunk)?.grid_shape().into_iter().chain([16]))?;
        ensure!(
            size <= limits::CHUNK_BYTES,
            Limit,
            "the shard's index has {size} bytes, more than the limit of 4 GiB"
        );
        Ok((size, crate::codec::encoded_bound(&shard.index.codecs, size)))
    }

    /// The leaf for the inside of the `chunk`th shard. `index` is decoded, and `size` is the shard's if known.
    pub(super) fn open_shard(
        &self,
        shard: &Shard,
        chunk: u64,
        index: &[u8],
        reference: &Reference,
        size: Option<u64>,
        stamp: Stamp,
    ) -> Result<Leaf> {
        let grid = self.inner_grid(shard, chunk)?;
        let plans = self.pieces(chunk).map(|(output, piece)| {
            let factors: SmallVec<[_; 4]> =
                piece.factors.iter().map(|factor| factor.transposed(&self.chain.order)).collect();
            Ok((output, Plan::new(grid.clone(), &factors)?))
        });
        let mut inner = Self::assemble(
            &self.array,
            shard.chain.clone(),
            self.finish.clone(),
            plans.collect::<Result<Vec<_>>>()?,
        )?;

        let [_, data] =
            shard.index_and_data(self.index_size(shard, chunk)?.1, size.unwrap_or(i64::MAX as u64))?;
        let mut index_shape = grid.grid_shape();
        index_shape.push(2);
        let big = shard.index.serializer == Serializer::Elements(crate::meta::Packing::Big);
        let references = (0..inner.batch.len()).map(|n| {
            let coords = inner.batch.coords(n);
            let [offset, length] = [0, 1].map(|column| {
                let index_of = |axis: usize| coords.get(axis).copied().unwrap_or(column);
                let at =
                    shard.index.order.iter().fold(0, |at, &axis| at * index_shape[axis] + index_of(axis));
                let word = index.as_chunks().0[at as usize];
                if big { u64::from_be_bytes(word) } else { u64::from_le_bytes(word) }
            });
            if (offset, length) == (ABSENT, ABSENT) {
                return Ok(Reference::Missing);
            }
            let end = offset.saturating_add(length);
            ensure!(
                offset >= data.start && end <= data.end,
                Chunk,
                "the shard's index puts inner chunk {coords:?} outside the shard's data"
            );
            Ok(match reference {
                Reference::Virtual { source, range } => {
                    let start = range.as_ref().map_or(0, |range| range.start);
                    Reference::Virtual { source: source.clone(), range: Some(start + offset..start + end) }
                }
                Reference::Inline(bytes) => Reference::Inline(bytes.slice(offset as usize..end as usize)),
                Reference::Missing => Reference::Missing,
            })
        });
        let references = references.collect::<Result<_>>()?;
        let coords =
            self.shard.as_ref().map_or_else(|| self.batch.coords(chunk), |outer| outer.coords.clone());
        inner.shard = Some(OpenShard { coords, references, stamp }.into());
        Ok(inner)
    }

    /// Names the array, chunk, location and byte range in `error`.
    #[cold]
    pub(super) fn blame(&self, chunk: u64, reference: &Reference, error: Error) -> Error {
        let (label, coords) = (self.array.label(), self.batch.coords(chunk));
        match &self.shard {
            Some(shard) => error.at(format_args!(
                "{label}, shard {:?}, inner chunk {coords:?}{}",
                shard.coords,
                reference.place()
            )),
            None => error.at(format_args!("{label}, chunk {coords:?}{}", reference.place())),
        }
    }
}
