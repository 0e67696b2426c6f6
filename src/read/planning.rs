//! Plans a read of one chunked array, on several threads where that takes as long as decoding would.

use smallvec::SmallVec;

use super::pool;
use crate::array::Chunked;
use crate::error::Result;
use crate::grid::Grid;
use crate::manifest::cell_count;
use crate::select::{Factor, Factors, Picks, Plan};

/// A thread sorts at least this many points into chunks.
const POINTS_PER_SHARE: u64 = 1 << 15;
/// With fewer points to a chunk, matching up the shares' chunks would cost more than sharing saves.
const POINTS_PER_CHUNK: u64 = 32;

/// Plans that together take what `factors` do.
#[inline]
pub(super) fn plans(
    chunked: &Chunked,
    factors: &[Factor],
    threads: Option<usize>,
) -> Result<SmallVec<[Plan<Grid>; 1]>> {
    let plan = |factors: &[Factor]| Plan::new(chunked.grid.clone(), factors);
    let listed = factors.iter().enumerate().find_map(|(place, factor)| match &factor.picks {
        Picks::Points(points) if factor.count() >= 2 * POINTS_PER_SHARE => Some((place, points)),
        _ => None,
    });
    // Each share would fetch its own windows of an uncompressed chunk.
    let Some((place, points)) = listed.filter(|_| chunked.chain.bare_elements().is_none()) else {
        return Ok([plan(factors)?].into());
    };
    let (count, chunks) =
        (factors[place].count(), cell_count(&chunked.grid.grid_shape()).unwrap_or(u64::MAX));
    let shares = (count / POINTS_PER_SHARE.max(chunks.saturating_mul(POINTS_PER_CHUNK)))
        .clamp(1, threads.unwrap_or_else(pool::cores) as u64);
    let planned = pool::map(shares as usize, |share| {
        let [start, end] = [share, share + 1].map(|edge| edge * count as usize / shares as usize);
        let mut own = Factors::from(factors);
        own[place].picks = Picks::Points(points.slice(start..end));
        plan(&own)
    });
    planned.collect()
}
