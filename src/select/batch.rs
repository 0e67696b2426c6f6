//! Several plans over one grid, grouped so that each chunk is visited once.

use smallvec::SmallVec;

use super::{Piece, Plan};
use crate::error::Result;
use crate::grid::{Coords, Grid};
use crate::limits;

/// The union of the chunks that some selections touch, and what each selection takes from each.
#[derive(Clone, Debug)]
pub struct Batch {
    plans: SmallVec<[Plan<Grid>; 1]>,
    /// Absent for a single plan, whose own order serves.
    sorted: Option<Sorted>,
}

#[derive(Clone, Debug)]
struct Sorted {
    /// A plan's number and a piece's number in it, ordered by chunk.
    pieces: Vec<(usize, u64)>,
    /// Where each chunk's pieces begin.
    starts: Vec<usize>,
}

impl Batch {
    pub(crate) fn new(plans: SmallVec<[Plan<Grid>; 1]>) -> Result<Self> {
        let batch = Self { plans, sorted: None };
        if batch.plans.len() == 1 { Ok(batch) } else { batch.sort() }
    }

    pub(crate) fn in_c_order(self) -> Result<Self> {
        if self.sorted.is_some() || self.plans[0].is_in_c_order() { Ok(self) } else { self.sort() }
    }

    fn sort(self) -> Result<Self> {
        let rank = self.plans.first().map_or(0, |plan| plan.cuts().axes().len());
        let total = self.plans.iter().map(Plan::len).fold(0, u64::saturating_add);
        let mut coords = limits::zeroed::<u64>(total.saturating_mul(rank as u64))?;
        let mut pieces = limits::with_capacity(total)?;
        for (number, plan) in self.plans.iter().enumerate() {
            let first = pieces.len();
            plan.write_coords(&mut coords[first * rank..][..plan.len() as usize * rank]);
            pieces.extend((0..plan.len()).map(|n| (first + n as usize, number, n)));
        }
        let chunk = |row: usize| &coords[row * rank..][..rank];
        pieces.sort_by_key(|&(row, ..)| chunk(row));
        let is_start =
            |&n: &usize| n == 0 || n == pieces.len() || chunk(pieces[n].0) != chunk(pieces[n - 1].0);
        let starts = (0..=pieces.len()).filter(is_start).collect();
        let pieces = pieces.into_iter().map(|(_, number, n)| (number, n)).collect();
        Ok(Self { sorted: Some(Sorted { pieces, starts }), ..self })
    }

    /// The number of distinct chunks.
    pub fn len(&self) -> u64 {
        self.sorted.as_ref().map_or_else(|| self.plans[0].len(), |sorted| sorted.starts.len() as u64 - 1)
    }

    /// Whether no chunk is touched.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The plan of each selection.
    pub fn plans(&self) -> &[Plan<Grid>] {
        &self.plans
    }

    #[inline]
    fn members(&self, chunk: u64) -> impl Iterator<Item = (usize, u64)> {
        let listed = self
            .sorted
            .as_ref()
            .map(|Sorted { pieces, starts }| &pieces[starts[chunk as usize]..starts[chunk as usize + 1]]);
        listed.unwrap_or_default().iter().copied().chain(listed.is_none().then_some((0, chunk)))
    }

    /// The coordinates of the `chunk`th chunk.
    #[inline]
    pub(crate) fn coords(&self, chunk: u64) -> Coords {
        self.members(chunk).next().map(|(plan, n)| self.plans[plan].coords(n)).unwrap_or_default()
    }

    /// Writes the coordinates of every chunk, chunk after chunk.
    pub(crate) fn write_coords(&self, out: &mut [u64]) {
        match self.sorted {
            None => self.plans[0].write_coords(out),
            Some(_) => out
                .iter_mut()
                .zip((0..self.len()).flat_map(|n| self.coords(n)))
                .for_each(|(to, from)| *to = from),
        }
    }

    /// Chunk by chunk: for each selection that touches it, that selection's number and what it takes.
    pub fn chunks(&self) -> impl Iterator<Item = impl Iterator<Item = (usize, Piece)>> {
        (0..self.len()).map(|chunk| self.pieces(chunk))
    }

    /// The `chunk`th item of [`Self::chunks`].
    #[inline]
    pub(crate) fn pieces(&self, chunk: u64) -> impl Iterator<Item = (usize, Piece)> {
        self.members(chunk).map(|(plan, n)| (plan, self.plans[plan].piece(n)))
    }
}
