//! How one array appears in a store: with its stored chunks, or with chunks computed on request.

use bytes::Bytes;

use crate::array::{Array, Chunked};
use crate::codec;
use crate::error::{Result, bail};
use crate::format::standard_v3;
use crate::grid::{self, Axis, Coords, Grid};
use crate::limits;
use crate::manifest::{Cursor, Reference, cell_count};
use crate::meta::{Chain, Checksum, Compression, DataType, Filter, Meta, Step};
use crate::read::ByteRange;
use crate::select::Selection;

/// A computed chunk is not made larger than this, or than the stored ones.
const COMPUTED_BYTES: u64 = 32 << 20;
/// Local reads up to this size take less time than handing them to another thread.
const QUICK_BYTES: u64 = 512 << 10;

pub(super) struct Presented {
    array: Array,
    /// The grid of computed chunks; absent if the stored ones are shown.
    computed: Option<Grid>,
    pub grid_shape: Coords,
    pub metadata: Bytes,
}

/// Whether stock Zarr readers decode this chain to the same values as we do.
fn is_portable(chain: &Chain, dtype: &DataType) -> bool {
    let is_portable_step = |(place, codec): (usize, &crate::meta::Codec)| match codec.step {
        Step::Compress(
            Compression::Zlib | Compression::Gzip | Compression::Zstd | Compression::Blosc | Compression::Bz2,
        ) => true,
        Step::Compress(_) => matches!(codec.id.as_str(), "lz4" | "lzma"),
        Step::Checksum { kind, at_start } => {
            !at_start && matches!(kind, Checksum::Crc32c | Checksum::Fletcher32)
        }
        // numcodecs refuses bytes that are not whole elements, which any earlier codec may leave.
        Step::Filter(Filter::Shuffle { size }) => {
            place == 0 && dtype.size().is_some_and(|own| own.is_multiple_of(size))
        }
        _ => false,
    };
    !dtype.has_shaped_field()
        && !chain.has_repacked_records()
        && chain.levels().all(|level| {
            // zarr-python checks inner chunks against the shard's shape before it is transposed.
            (level.shard().is_none() || level.order.is_sorted())
                && level.codecs.iter().enumerate().all(is_portable_step)
        })
}

/// A regular chunk shape near the stored ones, such that reading all of it decodes at most about twice as much.
fn computed_shape(array: &Array) -> Result<Coords> {
    let units = array.units()?;
    let parts =
        (0..array.part_count()).map(|number| array.part(number)?.units()).collect::<Result<Vec<_>>>()?;
    let axes =
        |axis: usize| parts.iter().filter(|part| !part.by_element).map(move |part| &part.chunks.axes()[axis]);
    let largest = |axis: &Axis| axis.size_bounds().1.min(axis.len()).max(1);
    let advice = units.chunks.axes().iter().enumerate();
    let mut shape: Coords =
        advice.clone().map(|(n, axis)| axes(n).map(largest).max().unwrap_or(largest(axis))).collect();
    // A computed chunk of `m` stored ones overlaps `m + 1` on each axis where the edges do not line up.
    let is_ragged = |&(n, axis): &(usize, &Axis)| {
        axis.regular_size().is_none_or(|size| !shape[n].is_multiple_of(size))
            || axes(n).any(|own| !shape[n].is_multiple_of(largest(own)))
    };
    let ragged: Vec<usize> = advice
        .filter(is_ragged)
        .map(|(n, _)| n)
        .filter(|&n| shape[n] < array.shape()[n] && !units.by_element)
        .collect();
    let bytes = |shape: &[u64]| {
        shape.iter().fold(array.dtype().size().unwrap_or(16) as u64, |bytes, &len| bytes.saturating_mul(len))
    };
    let stored = parts
        .iter()
        .filter(|part| !part.by_element)
        .map(|part| bytes(&part.chunks.axes().iter().map(largest).collect::<Coords>()));
    let most = stored.max().unwrap_or(0).saturating_mul(8).max(COMPUTED_BYTES);
    // The least m with ((m + 1) / m)^n <= 2: m stored chunks along each of n ragged axes straddle m + 1.
    let factor = (1.0 / (2f64.powf(1.0 / ragged.len().max(1) as f64) - 1.0)).ceil() as u64;
    ragged.iter().for_each(|&n| shape[n] = shape[n].saturating_mul(factor).min(array.shape()[n]));
    while let Some(len) = (bytes(&shape) > most).then(|| shape.iter_mut().find(|len| **len > 1)).flatten() {
        *len = len.div_ceil(2);
    }
    Ok(shape)
}

impl Presented {
    pub(super) fn new(array: &Array) -> Result<Self> {
        let keeps_bytes = |Chunked { grid, chain, .. }: &&Chunked| {
            chain.unknown_codec().is_some()
                || (grid.chunk_shape().is_some() && is_portable(chain, array.dtype()))
        };
        let (grid, metadata, computed) = match array.chunked().filter(keeps_bytes) {
            // Zarr v3 cannot describe padding, and not every zarr-python heeds the byte order of records.
            Some(Chunked { chain, .. }) if chain.has_repacked_records() => bail!(
                Format,
                "{} has padded or big-endian records behind a codec that zarrweave lacks, which zarr would misread",
                array.label()
            ),
            Some(Chunked { grid, chain, .. }) => {
                (grid.clone(), standard_v3(array.meta(), grid, chain.to_v3(array.dtype()))?, false)
            }
            None => {
                let (grid, mut meta) =
                    (Grid::regular(array.shape(), &computed_shape(array)?)?, array.meta().clone());
                if meta.dtype.has_shaped_field() {
                    meta = Meta { dtype: DataType::Raw(meta.fill.len()), ..meta };
                }
                let codecs = Chain::plain(&meta.dtype, array.shape().len()).to_v3(&meta.dtype);
                (grid.clone(), standard_v3(&meta, &grid, codecs)?, true)
            }
        };
        Ok(Self {
            array: array.clone(),
            grid_shape: grid.grid_shape(),
            metadata: metadata.to_string().into(),
            computed: computed.then_some(grid),
        })
    }

    /// The layout, if its stored chunks are shown.
    fn stored(&self) -> Option<&Chunked> {
        self.array.chunked().filter(|_| self.computed.is_none())
    }

    pub(super) fn for_each_chunk(&self, mut visit: impl FnMut(&[u64]) -> Result<()>) -> Result<()> {
        match self.stored() {
            Some(chunked) => chunked.manifest()?.for_each(|coords, _| visit(coords)),
            None => (0..cell_count(&self.grid_shape)?)
                .try_for_each(|cell| visit(&grid::coords_at(cell, &self.grid_shape))),
        }
    }

    pub(super) fn is_quick(&self, coords: &[u64], range: ByteRange) -> bool {
        let at_hand = self.stored().filter(|chunked| !chunked.looks_up_remotely(coords));
        match at_hand.map(|chunked| chunked.reference(coords, &mut Cursor::default())) {
            Some(Ok(Reference::Virtual { source, range: stored })) => {
                let wanted = stored.map(|stored| range.within(stored.end - stored.start));
                !source.is_remote() && wanted.is_some_and(|wanted| wanted.end - wanted.start <= QUICK_BYTES)
            }
            other => other.is_some(),
        }
    }

    pub(super) fn size(&self, coords: &[u64]) -> Result<Option<u64>> {
        let Some(chunked) = self.stored() else {
            let shape = self.computed.iter().flat_map(|grid| grid.stored_shape(coords));
            return match self.array.dtype().size() {
                Some(size) => limits::product(shape.chain([size as u64])).map(Some),
                None => Ok(self.get(coords, ByteRange::default())?.map(|bytes| bytes.len() as u64)),
            };
        };
        match chunked.reference(coords, &mut Cursor::default())? {
            Reference::Virtual { source, range: None } => {
                match source.stamp_now().map_err(|error| error.at(&source))? {
                    Some(stamp) if stamp.size.is_some() => Ok(stamp.size),
                    _ => Ok(self.get(coords, ByteRange::default())?.map(|bytes| bytes.len() as u64)),
                }
            }
            reference => Ok(reference.length()),
        }
    }

    pub(super) fn get(&self, coords: &[u64], range: ByteRange) -> Result<Option<Bytes>> {
        let chunked = match (&self.computed, self.array.chunked()) {
            (None, Some(chunked)) => chunked,
            (grid, _) => return grid.as_ref().map(|grid| self.compute(grid, coords, range)).transpose(),
        };
        self.array.read_stored(chunked, coords, range)
    }

    /// Reads only the rows of the chunk that `range` touches.
    fn compute(&self, grid: &Grid, coords: &[u64], range: ByteRange) -> Result<Bytes> {
        let (mut start, mut shape): (Coords, Coords) =
            (grid.region(coords)?.iter().map(|span| span.start).collect(), grid.stored_shape(coords));
        let Some(size) = self.array.dtype().size() else {
            let (selection, places) = self.block(&start, &shape)?;
            let strings = self.array.read_strings(&[&selection], None)?.remove(0);
            let mut items = vec![&[][..]; cell_count(&shape)? as usize];
            places.flatten().zip(strings.iter()).for_each(|(place, item)| items[place] = item);
            return Ok(range.of(codec::encode_strings(items.into_iter()).into()));
        };
        let mut stride = limits::product(shape.iter().copied().chain([size as u64]))?;
        let mut wanted = range.within(stride);
        if wanted.is_empty() {
            return Ok(Bytes::new());
        }
        for axis in 0..shape.len() {
            stride /= shape[axis];
            let rows = wanted.start / stride..wanted.end.div_ceil(stride);
            (start[axis], shape[axis]) = (start[axis] + rows.start, rows.end - rows.start);
            wanted = wanted.start - rows.start * stride..wanted.end - rows.start * stride;
            if shape[axis] > 1 {
                break;
            }
        }
        let (selection, places) = self.block(&start, &shape)?;
        let mut values = self.array.read_bytes(&selection)?;
        if selection.shape() != shape.as_slice() {
            let (mut padded, mut rest) =
                (limits::zeroed(cell_count(&shape)? * size as u64)?, values.as_slice());
            for row in places {
                padded[row.start * size..row.end * size]
                    .copy_from_slice(rest.split_off(..row.len() * size).unwrap_or_default());
            }
            values = padded;
        }
        Ok(Bytes::from(values).slice(wanted.start as usize..wanted.end as usize))
    }

    /// The part of a block that lies inside the array, and where each of its rows goes in the whole block.
    fn block(
        &self,
        start: &[u64],
        shape: &[u64],
    ) -> Result<(Selection, impl Iterator<Item = std::ops::Range<usize>> + use<>)> {
        let bounds = self.array.shape();
        let first: Coords = start.iter().zip(bounds).map(|(start, len)| *start.min(len)).collect();
        let count: Coords =
            (0..shape.len()).map(|axis| shape[axis].min(bounds[axis] - first[axis])).collect();
        let selection = Selection::strided(bounds, &first, &count, None)?;
        let (shape, row) = (Coords::from_slice(shape), count.last().copied().unwrap_or(1));
        let places = (0..selection.len()).step_by(row.max(1) as usize).filter_map(move |n| {
            let place = grid::position(&grid::coords_at(n, &count), &shape).ok()? as usize;
            Some(place..place + row as usize)
        });
        Ok((selection, places))
    }
}
